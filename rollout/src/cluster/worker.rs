//! The process that compiles for a Dask worker.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use rlopt_support::interrupt::Temporary;
use rlopt_support::process::{Failure, Limits};
use rlopt_support::{files, machine};
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::runner::Runner;
use tempfile::TempDir;

use super::cache::Cache;
use super::wire::{self, Hash, Input, Outcome, Reply, Request, Task};
use crate::executor::Process;

/// How long a task waits for a file that it has asked for.
const FILE_TIMEOUT: Duration = Duration::from_secs(120);

struct Worker {
    runner: Option<Runner>,
    folder: PathBuf,
    cache: Mutex<Cache>,
}

/// Runs the tasks on standard input until it closes. Keeps its files in a new folder under
/// `parent`, where at most `cache_bytes` of them stay between tasks. Without a toolchain it runs only
/// the hosts of users' own problems.
pub fn serve(toolchain: Option<Toolchain>, parent: &Path, cache_bytes: i64) -> Result<()> {
    // Threads that are still compiling at the end keep the worker alive, but not its folder.
    let temporary = Temporary::folder_in(parent)?;
    let folder = temporary.path().to_owned();
    let runner = toolchain.map(|it| Runner::new(it, Limits::default(), &folder)).transpose()?;
    runner.as_ref().map(Runner::plugin).transpose()?;
    let clang = runner.as_ref().map_or("", |runner| &runner.toolchain().version);
    reply(&Reply::Ready { identity: wire::identity(clang) })?;
    let cache = Mutex::new(Cache::new(folder.clone(), cache_bytes));
    Arc::new(Worker { runner, folder, cache }).serve()
}

fn reply(message: &Reply) -> Result<()> {
    wire::send(&mut io::stdout().lock(), message)
}

impl Worker {
    fn serve(self: &Arc<Self>) -> Result<()> {
        while let Some(request) = wire::receive(&mut io::stdin().lock())
            .context("standard input does not come from the trainer's bridge")?
        {
            match request {
                Request::File { hash, data, .. } => {
                    self.store(&hash, data.as_ref().map(|it| &it[..]))
                }
                Request::Run { id, task } => {
                    let worker = self.clone();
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

    fn store(&self, hash: &Hash, data: Option<&[u8]>) {
        self.cache.lock().expect("the cache does not panic").store(hash, data);
    }

    /// A failure of the compiler is an outcome. An error means that this worker is at fault, and
    /// that another should try.
    fn run(&self, task: &[u8]) -> Result<Outcome> {
        let Task { process, inputs } = wire::decode(task)?;
        let folder = TempDir::new_in(&self.folder)?;
        self.fetch_inputs(inputs, folder.path())?;
        let time = match process.run(self.runner.as_ref(), folder.path()) {
            Ok(time) => time,
            Err(error) if is_fault_of_machine(&error, &process) => return Err(error),
            Err(error) => return Ok(Err(format!("{error:#}"))),
        };
        let output = |name: PathBuf| {
            let path = folder.path().join(name);
            path.exists().then(|| Ok(wire::compress(&files::read(&path)?))).transpose()
        };
        Ok(Ok((time, process.outputs().into_iter().map(output).collect::<Result<_>>()?)))
    }

    /// Puts a task's inputs into its folder, and asks for those that are not in the cache.
    fn fetch_inputs(&self, inputs: Vec<Input>, folder: &Path) -> Result<()> {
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
            arrival.recv_timeout(FILE_TIMEOUT).unwrap_or_else(|_| {
                // The next task to need it asks again.
                self.store(&hash, None);
                Err(format!("a file did not come within {FILE_TIMEOUT:?}"))
            })
        };
        let results: Vec<_> = arrivals.into_iter().map(wait).collect();
        results.into_iter().collect::<Result<(), String>>().map_err(anyhow::Error::msg)
    }
}

/// Whether the compiler could not start, had no room to write, or was killed from outside. A user's
/// host may kill itself, or be killed for its memory, so there a signal blames no worker.
fn is_fault_of_machine(error: &anyhow::Error, process: &Process) -> bool {
    match error.downcast_ref() {
        Some(Failure::Crashed { signal: libc::SIGKILL | libc::SIGTERM, .. }) => {
            matches!(process, Process::Clang(_))
        }
        Some(_) => machine::is_at_fault(error),
        None => error.root_cause().is::<io::Error>(),
    }
}
