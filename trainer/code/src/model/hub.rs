//! Fetches a model from the Hugging Face Hub, once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use rlopt_support::files;
use ureq::tls::{RootCerts, TlsConfig};

use super::{tokenizer, weights};

const MAX_FILE_SIZE: u64 = 64 << 30;

struct Hub {
    agent: ureq::Agent,
    /// The model's files are under this address.
    base: String,
}

/// The folder of a model: `name` itself, or where the Hub's model of that name is kept.
pub fn find(name: &Path, note: fn(String)) -> Result<PathBuf> {
    if name.exists() {
        return Ok(name.into());
    }
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let id = name.to_str().filter(|id| id.split('/').count() == 2 && id.split('/').all(is_part));
    let id = id.with_context(|| {
        format!("{} is neither a folder nor a name such as Salesforce/codet5-small", name.display())
    })?;
    let cache = rlopt_support::files::cache_folder()
        .context("set HOME or RLOPT_CACHE, to fetch a model")?;
    let folder = cache.join("models").join(id);
    if folder.exists() {
        return Ok(folder);
    }
    let endpoint = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    note(format!("Fetching {id} from {endpoint} into {}", folder.display()));
    let hub = Hub::new(format!("{}/{id}/resolve/main", endpoint.trim_end_matches('/')));
    let fetch = || {
        fs::create_dir_all(files::folder_of(&folder))?;
        let partial = tempfile::TempDir::with_prefix_in(files::PARTIAL, files::folder_of(&folder))?;
        hub.fetch_model(partial.path())?;
        // Another process may have been quicker.
        ensure!(fs::rename(&partial, &folder).is_ok() || folder.exists(), "cannot keep it");
        Ok(())
    };
    fetch()
        .with_context(|| format!("there is no folder {id}, and that model cannot be fetched"))?;
    Ok(folder)
}

impl Hub {
    // Its replacement, aws-lc, is a far larger build.
    #[allow(deprecated)]
    fn new(base: String) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_resolve(Some(Duration::from_secs(20)))
            .timeout_connect(Some(Duration::from_secs(20)))
            .timeout_recv_response(Some(Duration::from_secs(300)))
            .timeout_recv_body(Some(Duration::from_secs(3600)));
        Self { agent: config.build().into(), base }
    }

    fn fetch_model(&self, folder: &Path) -> Result<()> {
        ensure!(self.fetch("config.json", folder)?, "{}/config.json is not there", self.base);
        for name in tokenizer::FILES {
            self.fetch(name, folder)?;
        }
        tokenizer::Tokenizer::read(folder)?;
        for name in weights::FILES {
            if self.fetch(name, folder)? {
                for shard in weights::shards(folder, name)?.iter().filter(|shard| *shard != name) {
                    ensure!(self.fetch(shard, folder)?, "it lacks {shard}");
                }
                return Ok(());
            }
        }
        bail!("it has no weights for PyTorch")
    }

    /// False if the model has no such file.
    fn fetch(&self, name: &str, folder: &Path) -> Result<bool> {
        let url = format!("{}/{name}", self.base);
        let mut request = self.agent.get(&url);
        if let Ok(token) = env::var("HF_TOKEN") {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let response = match request.call() {
            Err(ureq::Error::StatusCode(404)) => return Ok(false),
            other => other.context(url.clone())?,
        };
        let mut body = response.into_body().into_with_config().limit(MAX_FILE_SIZE).reader();
        let mut file = File::create(folder.join(name))?;
        io::copy(&mut body, &mut file).and_then(|_| file.sync_all()).context(url).map(|()| true)
    }
}
