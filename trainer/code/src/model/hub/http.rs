//! Requests to the Hub, with the redirects and the retries of its Python client.
//!
//! The crate `hf-hub` does not do: it follows only relative redirects, ignores `Retry-After`,
//! never times out, and stores a page of errors as if it were the file.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail};
use reqwest::header::{LOCATION, RANGE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Method, Response, StatusCode, Url};
use rlopt_support::progress::note;
use tokio::runtime::Runtime;

use super::environment;

/// Besides the endpoint, these get the token. A mirror may redirect to them.
const HUB_ORIGINS: [&str; 2] = ["https://huggingface.co", "https://hf.co"];
const MAX_REDIRECTS: usize = 20;
const TRANSIENT_STATUSES: [u16; 6] = [408, 429, 500, 502, 503, 504];
/// The pause before each retry, unless the server asks for another.
const PAUSES_IN_SECONDS: [u64; 5] = [1, 2, 4, 8, 8];
/// A server that asks for a longer pause is not waited for.
const MAX_PAUSE_SECONDS: u64 = 600;

/// A redirect with this header describes a large file, and points to where that is stored.
pub const LINKED_ETAG: &str = "x-linked-etag";
pub const COMMIT: &str = "x-repo-commit";

/// A failure that may pass, so that another attempt is worth making.
#[derive(Debug)]
pub struct Transient {
    cause: String,
    /// The seconds that the server asks us to wait.
    retry_after: Option<u64>,
}

impl Transient {
    pub fn error(cause: String) -> Error {
        Self { cause, retry_after: None }.into()
    }
}

impl fmt::Display for Transient {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.cause)
    }
}

impl std::error::Error for Transient {}

/// Repeats an attempt for as long as it fails with a [`Transient`] error, five times at most.
pub fn retry<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for usual_pause in PAUSES_IN_SECONDS {
        let result = attempt();
        let failure = result.as_ref().err().and_then(Error::downcast_ref);
        let Some(Transient { cause, retry_after }) = failure else { return result };
        // The server has rounded its time, so a second is added.
        let pause = retry_after.map_or(usual_pause, |seconds| seconds.saturating_add(1));
        if pause > MAX_PAUSE_SECONDS {
            return result.context(format!("the Hub asks us to wait for {pause} seconds"));
        }
        note(format!("warning: {cause}; trying again in {pause}s"));
        std::thread::sleep(Duration::from_secs(pause));
    }
    attempt()
}

pub struct Client {
    runtime: Runtime,
    http: reqwest::Client,
    endpoint: Url,
    token: Option<String>,
}

impl Client {
    pub fn new(endpoint: &str) -> Result<Self> {
        let http = reqwest::Client::builder()
            .redirect(Policy::none())
            .user_agent(concat!("rlopt/", env!("CARGO_PKG_VERSION")));
        Ok(Self {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            http: http.build()?,
            endpoint: endpoint.parse().context("HF_ENDPOINT is not an address")?,
            token: environment::token(),
        })
    }

    /// The address of a file of the model `owner/name`.
    pub fn url(&self, model: &str, file: &str) -> Result<Url> {
        let mut url = self.endpoint.clone();
        let path = model.split('/').chain(["resolve", "main", file]);
        let segments = url.path_segments_mut().ok();
        segments.context("HF_ENDPOINT is not an address")?.pop_if_empty().extend(path);
        Ok(url)
    }

    /// The response that describes a file, unless there is no such file.
    pub fn head(&self, url: &Url) -> Result<Option<Response>> {
        self.send(Method::HEAD, url.clone(), 0, environment::metadata_timeout())
    }

    /// Asks for a file's bytes from `offset` on. The server may send them all instead.
    pub fn get(&self, url: &Url, offset: u64) -> Result<Response> {
        let response = self.send(Method::GET, url.clone(), offset, environment::download_timeout());
        response?.context("it has disappeared")
    }

    /// The next part of a response's body, unless that has ended.
    pub fn read(&self, response: &mut Response) -> Result<Option<impl AsRef<[u8]> + use<>>> {
        let url = response.url().clone();
        self.wait(&url, environment::download_timeout(), || response.chunk())
    }

    fn send(
        &self,
        method: Method,
        mut url: Url,
        offset: u64,
        timeout: Duration,
    ) -> Result<Option<Response>> {
        for _ in 0..MAX_REDIRECTS {
            let mut request = self.http.request(method.clone(), url.clone());
            if let Some(token) = self.token.as_ref().filter(|_| is_hub(&url, &self.endpoint)) {
                request = request.bearer_auth(token);
            }
            if offset > 0 {
                request = request.header(RANGE, format!("bytes={offset}-"));
            }
            let response = self.wait(&url, timeout, || request.send())?;
            let location = header(&response, LOCATION.as_str());
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                return check_status(response);
            };
            url = url.join(location).context("a redirect leads nowhere")?;
            // Where a file is stored, nothing is known of the repository that it belongs to.
            let has = |name| header(&response, name).is_some();
            let describes_file =
                has(LINKED_ETAG) || (has(COMMIT) && has("etag") && !is_hub(&url, &self.endpoint));
            if method == Method::HEAD && describes_file {
                return Ok(Some(response));
            }
        }
        bail!("there are more than {MAX_REDIRECTS} redirects")
    }

    /// Waits for the network. A message names only the host, since an address may hold a signature.
    fn wait<T, F: Future<Output = reqwest::Result<T>>>(
        &self,
        url: &Url,
        timeout: Duration,
        start: impl FnOnce() -> F,
    ) -> Result<T> {
        let host = url.host_str().unwrap_or_default();
        match self.runtime.block_on(async { tokio::time::timeout(timeout, start()).await }) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) if error.is_builder() => Err(error.without_url().into()),
            Ok(Err(error)) => {
                Err(Transient::error(format!("{host}: {}", Error::from(error).root_cause())))
            }
            Err(_) => Err(Transient::error(format!("{host} was silent for {timeout:?}"))),
        }
    }
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Whether an address belongs to the Hub, and so may see the token.
fn is_hub(url: &Url, endpoint: &Url) -> bool {
    let origin = url.origin().ascii_serialization();
    let own = endpoint.origin().ascii_serialization();
    origin == own || origin == own.replace("http://", "https://") || HUB_ORIGINS.contains(&&*origin)
}

fn check_status(response: Response) -> Result<Option<Response>> {
    let status = response.status();
    let cause = format!("{} answered {status}", response.url().host_str().unwrap_or_default());
    match status {
        _ if status.is_success() => Ok(Some(response)),
        StatusCode::NOT_FOUND => Ok(None),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            bail!("{cause}; check the name, and give a private or gated model HF_TOKEN")
        }
        _ if TRANSIENT_STATUSES.contains(&status.as_u16()) => {
            Err(Transient { cause, retry_after: retry_after(&response) }.into())
        }
        _ => bail!(cause),
    }
}

/// The Hub gives the end of a rate limit as in `RateLimit: "resolvers";r=0;t=55`.
fn retry_after(response: &Response) -> Option<u64> {
    let limit = header(response, "ratelimit").unwrap_or_default();
    let field = |name| limit.split(';').find_map(|field| field.trim().strip_prefix(name));
    let reset = field("t=").filter(|_| field("r=") == Some("0"));
    reset.or(header(response, RETRY_AFTER.as_str()))?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_endpoint_and_the_hub_itself_may_see_the_token() {
        let may =
            |url: &str, endpoint: &str| is_hub(&url.parse().unwrap(), &endpoint.parse().unwrap());
        for url in ["https://mirror.test:443/a", "https://huggingface.co/a", "https://hf.co/a"] {
            assert!(may(url, "https://mirror.test/hub") && may(url, "http://mirror.test"), "{url}");
        }
        for url in [
            "http://mirror.test/a",
            "https://mirror.test:8443/a",
            "https://cdn.mirror.test/a",
            "https://cdn.hf.co/a",
            "http://huggingface.co/a",
            "https://huggingface.co.test/a",
        ] {
            assert!(!may(url, "https://mirror.test"), "{url}");
        }
    }
}
