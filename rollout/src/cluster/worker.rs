//! The process that compiles for a Dask worker.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::cache::Cache;
use super::wire::{self, Hash, Input, Outcome, Reply, Request, Task};
use rlopt_support::files;
use rlopt_toolchain::compiler::Toolchain;

/// How long a file may take to come.
const PATIENCE: Duration = Duration::from_secs(120);

struct Worker {
    toolchain: Toolchain,
    folder: PathBuf,
    cache: Mutex<Cache>,
}

/// Runs the tasks on standard input until it closes. Keeps its files in a new folder under
/// `parent`, and of them at most `cache` bytes between tasks.
pub fn serve(toolchain: Toolchain, parent: &Path, cache: i64) -> Result<()> {
    toolchain.plugin()?;
    let folder = TempDir::with_prefix_in("rlopt", std::path::absolute(parent)?)
        .with_context(|| format!("cannot create a folder in {}", parent.display()))?;
    reply(&Reply::Ready { identity: wire::identity(&toolchain.version) })?;
    let cache = Mutex::new(Cache::new(folder.path().into(), cache));
    let worker = Arc::new(Worker { toolchain, folder: folder.path().into(), cache });
    while let Some(request) = wire::receive(&mut io::stdin().lock())
        .context("standard input does not come from the trainer's bridge")?
    {
        match request {
            Request::File { hash, data, .. } => {
                worker.store(&hash, data.as_ref().map(|it| &it[..]))
            }
            Request::Run { id, task } => {
                let worker = worker.clone();
                std::thread::spawn(move || {
                    let outcome = worker.run(&task).and_then(|outcome| wire::encode(&outcome));
                    let done = outcome.and_then(|outcome| reply(&Reply::Done { id, outcome }));
                    done.or_else(|error| {
                        reply(&Reply::Broken { id: Some(id), cause: format!("{error:#}") })
                    })
                });
            }
        }
    }
    Ok(())
}

fn reply(message: &Reply) -> Result<()> {
    wire::send(&mut io::stdout().lock(), message)
}

impl Worker {
    fn store(&self, hash: &Hash, data: Option<&[u8]>) {
        self.cache.lock().expect("the cache does not panic").store(hash, data);
    }

    /// An error is the worker's own. The compiler's is an outcome.
    fn run(&self, task: &[u8]) -> Result<Outcome> {
        let Task { compilation, inputs } = wire::decode(task)?;
        let folder = TempDir::new_in(&self.folder)?;
        self.gather(inputs, folder.path())?;
        let time = match compilation.run(&self.toolchain, folder.path()) {
            Ok(time) => time,
            Err(error) if is_own_fault(&error) => return Err(error),
            Err(error) => return Ok(Err(format!("{error:#}"))),
        };
        let product = |name: PathBuf| {
            let path = folder.path().join(name);
            path.exists().then(|| Ok(wire::compress(&files::read(&path)?))).transpose()
        };
        Ok(Ok((time, compilation.products().into_iter().map(product).collect::<Result<_>>()?)))
    }

    fn gather(&self, inputs: Vec<Input>, folder: &Path) -> Result<()> {
        let mut arrivals = Vec::new();
        for (index, input) in inputs.into_iter().enumerate() {
            let place = folder.join(wire::input_name(index));
            match input {
                Input::Inline(bytes) => fs::write(&place, bytes)
                    .with_context(|| format!("cannot write {}", place.display()))?,
                Input::Cached(hash) => {
                    let (arrival, is_first) =
                        self.cache.lock().expect("the cache does not panic").link(&hash, place);
                    if is_first {
                        reply(&Reply::Want { worker: String::new(), hash: hash.clone() })?;
                    }
                    arrivals.push((hash, arrival));
                }
            }
        }
        let wait = |(hash, arrival): (Hash, std::sync::mpsc::Receiver<_>)| {
            arrival.recv_timeout(PATIENCE).unwrap_or_else(|_| {
                // The next task to need it asks again.
                self.store(&hash, None);
                Err(format!("a file did not come within {PATIENCE:?}"))
            })
        };
        let results: Vec<_> = arrivals.into_iter().map(wait).collect();
        results.into_iter().collect::<Result<(), String>>().map_err(anyhow::Error::msg)
    }
}

/// A compiler that could not start, had no room to write, or was killed from outside.
fn is_own_fault(error: &anyhow::Error) -> bool {
    let text = error.to_string();
    let signals = [libc::SIGKILL, libc::SIGTERM].map(|signal| format!("with signal {signal}:"));
    error.root_cause().is::<io::Error>()
        || text.contains("No space left on device")
        || signals.iter().any(|signal| text.contains(signal))
}
