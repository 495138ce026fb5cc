//! `trainer code` fetches models from servers that behave, and misbehave, as the Hub does.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use rlopt_tests::{Sandbox, checkout};

const TINY: &str = "trainer/code/tests/fixtures/codet5";
const FILES: [&str; 4] = ["config.json", "vocab.json", "merges.txt", "pytorch_model.bin"];

struct Request {
    is_get: bool,
    path: String,
    /// In lower case.
    headers: Vec<String>,
}

impl Request {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    fn has_token(&self) -> bool {
        self.header("authorization") == Some("bearer secret")
    }

    fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap()
    }

    fn file(&self) -> Option<Vec<u8>> {
        std::fs::read(checkout(TINY).join(self.file_name())).ok()
    }

    /// Each of the `headers` ends its own line.
    fn reply(&self, status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
        let length = body.len();
        let head = format!(
            "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n"
        );
        [head.as_bytes(), if self.is_get { body } else { &[] }].concat()
    }

    fn description(&self, etag_header: &str) -> String {
        format!("{etag_header}: \"{}\"\r\nX-Repo-Commit: {}\r\n", self.file_name(), "0".repeat(40))
    }

    /// The tiny model's file, as the Hub would send it.
    fn reply_with_file(&self) -> Vec<u8> {
        match self.file() {
            Some(body) => self.reply(200, &self.description("ETag"), &body),
            None => self.reply(404, "", &[]),
        }
    }
}

/// Starts a server. Returns its address, and the requests that it gets.
fn serve(
    mut answer: impl FnMut(&Request) -> Vec<u8> + Send + 'static,
) -> (String, Receiver<Request>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let request = Request {
                is_get: head[0].starts_with("GET"),
                path: head[0].split(' ').nth(1).unwrap().into(),
                headers: head[1..].iter().map(|line| line.to_lowercase()).collect(),
            };
            let reply = answer(&request);
            let _ = sender.send(request);
            let _ = stream.write_all(&reply);
        }
    });
    (address, requests)
}

/// A command that needs a model, with these variables and none of the user's.
fn fetch(hub: &str, variables: &str, model: &str) -> String {
    format!(
        r#"echo a >lines; rm -rf run; unset ${{!HF_*}} ${{!HUGGING*}} TRANSFORMERS_OFFLINE
        NO_PROXY=127.0.0.1 HF_ENDPOINT={hub} HF_TOKEN=secret HF_HOME="$PWD/hf" RLOPT_CACHE=cache {variables} \
        trainer code finetune lines lines --model {model} --run run --epochs 0"#
    )
}

#[track_caller]
fn assert_is_cached(sandbox: &Sandbox) {
    for name in FILES {
        let cached =
            sandbox.read(&format!("hf/hub/models--us--tiny/snapshots/{}/{name}", "0".repeat(40)));
        assert!(cached == std::fs::read(checkout(TINY).join(name)).unwrap(), "{name}");
    }
    assert_eq!(sandbox.ok("ls -A hf/hub/models--us--tiny/blobs | wc -l"), "4\n");
}

#[test]
fn a_model_is_fetched_by_name_once() {
    let (hub, requests) =
        serve(|request| match request.path.starts_with("/us/tiny/resolve/main/") {
            true => request.reply_with_file(),
            false => request.reply(404, "", &[]),
        });
    let sandbox = Sandbox::default();
    for offline in ["HF_HUB_OFFLINE=1", "HF_HUB_OFFLINE= TRANSFORMERS_OFFLINE=yes"] {
        sandbox.fails(&fetch(&hub, offline, "us/tiny"), &["config.json is not cached"]);
    }
    assert_eq!(requests.try_iter().count(), 0);

    sandbox.ok(&fetch(&hub, "HF_HUB_OFFLINE=0 HF_HUB_DISABLE_IMPLICIT_TOKEN=0", "us/tiny"));
    let downloads = requests.try_iter().filter(|request| request.is_get);
    assert_eq!(Vec::from_iter(downloads.map(|request| request.has_token())), [true; 4]);
    assert_is_cached(&sandbox);

    // A model in the Hub's cache, or one that release 0.1 downloaded, needs no further request.
    sandbox.ok(&fetch(&hub, "", "us/tiny"));
    sandbox.ok(&fetch(&hub, "HF_HUB_OFFLINE=1", "us/tiny"));
    sandbox
        .ok(&format!(r#"mkdir -p cache/models/us; cp -r "$CHECKOUT/{TINY}" cache/models/us/old"#));
    sandbox.ok(&fetch(&hub, "", "us/old"));
    assert_eq!(requests.try_iter().count(), 0);

    sandbox.fails(&fetch(&hub, "", "us/other"), &["us/other", "config.json is not there"]);
}

#[test]
fn the_token_follows_redirects_within_the_hub_and_no_others() {
    let (storage, stored) = serve(|request| request.reply(200, "", &request.file().unwrap()));
    let (hub, _) = serve(move |request| {
        let (host, name) = (request.header("host").unwrap(), request.file_name());
        let redirect = |status, to: String, more: &str| {
            request.reply(status, &format!("Location: {to}\r\n{more}"), &[])
        };
        match request.path.split('/').nth(1).unwrap() {
            _ if !request.has_token() => request.reply(401, "", &[]),
            "us" => redirect(308, format!("http://{host}/renamed/{name}"), ""),
            "renamed" => redirect(307, format!("/cache/{name}"), ""),
            _ if name == FILES[3] => {
                redirect(302, format!("{storage}/{name}"), &request.description("X-Linked-ETag"))
            }
            _ => request.reply_with_file(),
        }
    });
    let sandbox = Sandbox::default();
    sandbox.fails(&fetch(&hub, "HF_TOKEN=", "us/tiny"), &["401 Unauthorized", "HF_TOKEN"]);
    sandbox.write("hf/token", "secret\r\n");
    sandbox.ok(&fetch(&hub, "HF_TOKEN=", "us/tiny"));
    assert_is_cached(&sandbox);
    let is_authorized = stored.try_iter().map(|request| request.header("authorization").is_some());
    assert_eq!(Vec::from_iter(is_authorized), [false]);
}

#[test]
fn passing_failures_are_retried_and_a_refusal_is_not_cached_as_the_file() {
    let mut downloads = 0;
    let (hub, requests) = serve(move |request| {
        if !request.is_get || request.file_name() != FILES[0] {
            return request.reply_with_file();
        }
        downloads += 1;
        let (whole, file) = (request.reply_with_file(), request.file().unwrap());
        match downloads {
            1 => request.reply(403, "", b"forbidden"),
            2 => request.reply(503, "", b"busy"),
            3 => request.reply(429, "Retry-After: 0\r\n", b"slow down"),
            4 => whole[..whole.len() - file.len() + 10].to_vec(),
            _ => request.reply(206, "", &file[10..]),
        }
    });
    let sandbox = Sandbox::default();
    sandbox.fails(&fetch(&hub, "", "us/tiny"), &["config.json", "403 Forbidden"]);
    let (_, said) = sandbox.outputs(&fetch(&hub, "", "us/tiny"));
    // The second pause would be twice the first, had the server not asked for another.
    for cause in ["503 Service Unavailable", "429 Too Many Requests"] {
        assert!(said.contains(&format!("{cause}; trying again in 1s")), "{said}");
    }
    assert_is_cached(&sandbox);
    let ranges =
        requests.try_iter().filter_map(|request| request.header("range").map(String::from));
    assert_eq!(Vec::from_iter(ranges), ["bytes=10-"]);
}
