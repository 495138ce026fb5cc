//! The trainer's end: sends compilations to the bridge, and files to the workers that ask.

use std::collections::HashMap;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use serde_bytes::ByteBuf;

use super::wire::{self, Hash, Input, Outcome, Reply, Request, Task};
use crate::compilation::{Compilation, Executor};
use rlopt_support::files;
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::plugin::Access;

/// A file up to this size travels in its task.
const INLINE: u64 = 2 << 10;
/// From this size, a file's hash is remembered.
const REMEMBERED: u64 = 1 << 20;

/// A connection to a Dask scheduler.
pub struct Cluster {
    bridge: Child,
    shared: Arc<Shared>,
    hashes: Mutex<HashMap<(PathBuf, u64, SystemTime), Hash>>,
}

struct Shared {
    address: String,
    requests: Mutex<Option<ChildStdin>>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    slots: usize,
    tasks: u64,
    pending: HashMap<u64, Pending>,
    /// Why the cluster is of no more use.
    broken: Option<String>,
}

struct Pending {
    files: Vec<(Hash, PathBuf)>,
    outcome: Sender<ByteBuf>,
}

impl Cluster {
    /// Returns once a worker with this compiler's version is there. `note` gets the news.
    pub fn connect(address: &str, toolchain: &Toolchain, note: fn(String)) -> Result<Self> {
        let mut command = super::python()?;
        command.args(["bridge", address, &toolchain.version, &wire::identity(&toolchain.version)]);
        let bridge = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut bridge = bridge.with_context(|| {
            format!("--cluster needs Python, but cannot run {}", command.get_program().display())
        })?;
        let replies = bridge.stdout.take().context("the bridge has no output")?;
        let shared = Arc::new(Shared {
            address: address.into(),
            requests: Mutex::new(bridge.stdin.take()),
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let listener = shared.clone();
        std::thread::spawn(move || {
            let Err(error) = listener.listen(BufReader::new(replies), note);
            let mut state = listener.state();
            state.broken = Some(format!("{error:#}"));
            state.pending.clear();
            listener.changed.notify_all();
        });
        let is_empty = |state: &mut State| state.slots == 0 && state.broken.is_none();
        drop(shared.changed.wait_while(shared.state(), is_empty));
        let cluster = Self { bridge, shared, hashes: Mutex::default() };
        cluster.healthy().map(|()| cluster)
    }

    fn input(&self, path: &Path) -> Result<Input> {
        let metadata =
            path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        if metadata.len() <= INLINE {
            return Ok(Input::Inline(files::read(path)?.into()));
        }
        let key = (path.to_owned(), metadata.len(), metadata.modified()?);
        if let Some(known) = lock(&self.hashes).get(&key) {
            return Ok(Input::Cached(known.clone()));
        }
        let hash = wire::hash(&files::read(path)?);
        if metadata.len() >= REMEMBERED {
            lock(&self.hashes).insert(key, hash.clone());
        }
        Ok(Input::Cached(hash))
    }

    fn submit(&self, task: &Task, paths: Vec<PathBuf>) -> Result<Outcome> {
        let hashed = task.inputs.iter().zip(paths).filter_map(|(input, path)| match input {
            Input::Cached(hash) => Some((hash.clone(), path)),
            Input::Inline(_) => None,
        });
        let (outcome, arrival) = channel();
        let id = {
            let mut state = self.shared.state();
            state.tasks += 1;
            let id = state.tasks;
            if state.broken.is_none() {
                state.pending.insert(id, Pending { files: hashed.collect(), outcome });
            } else {
                drop(outcome);
            }
            id
        };
        // A bridge that has ended says why on its other pipe.
        let _ = self.shared.send(&Request::Run { id, task: wire::encode(task)? });
        let outcome = arrival.recv();
        self.healthy()?;
        wire::decode(&outcome?)
    }
}

impl Executor for Cluster {
    fn run(&self, mut compilation: Compilation) -> Result<Duration> {
        let (products, mut paths, mut outputs) = (compilation.products(), Vec::<PathBuf>::new(), 0);
        compilation.relocate(&mut |access, path| {
            if access == Access::Write {
                outputs += 1;
                return format!("out.{outputs}").into();
            }
            let index = paths.iter().position(|known| known == path).unwrap_or(paths.len());
            paths.extend((index == paths.len()).then(|| path.into()));
            wire::input_name(index).into()
        });
        let inputs = paths.iter().map(|path| self.input(path)).collect::<Result<_>>()?;
        let (time, contents) =
            self.submit(&Task { compilation, inputs }, paths)?.map_err(anyhow::Error::msg)?;
        ensure!(contents.len() == products.len(), "a worker answered another task");
        for (path, content) in products.iter().zip(contents) {
            let Some(content) = content else { continue };
            std::fs::write(path, wire::decompress(&content)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(time)
    }

    /// A few more than the workers' threads, so that none waits for the network.
    fn slots(&self) -> usize {
        let slots = self.shared.state().slots;
        (slots + slots / 4).max(1)
    }

    fn healthy(&self) -> Result<()> {
        match &self.shared.state().broken {
            Some(cause) => bail!("the cluster {}: {cause}", self.shared.address),
            None => Ok(()),
        }
    }
}

impl Drop for Cluster {
    /// The bridge takes its tasks off the cluster when its input closes.
    fn drop(&mut self) {
        lock(&self.shared.requests).take();
        let _ = self.bridge.wait();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn send(&self, request: &Request) -> Result<()> {
        wire::send(lock(&self.requests).as_mut().context("the bridge is closed")?, request)
    }

    fn listen(
        &self,
        mut replies: BufReader<ChildStdout>,
        note: fn(String),
    ) -> Result<std::convert::Infallible> {
        loop {
            match wire::receive(&mut replies)?.context("its Python bridge has ended")? {
                Reply::Slots { count } => {
                    self.state().slots = count;
                    self.changed.notify_all();
                }
                Reply::Note { text } => note(text),
                Reply::Want { worker, hash } => {
                    let path = (self.state().pending.values().flat_map(|task| &task.files))
                        .find_map(|(known, path)| (*known == hash).then(|| path.clone()));
                    let data = path.and_then(|path| files::read(&path).ok());
                    let data = data.map(|bytes| wire::compress(&bytes));
                    let _ = self.send(&Request::File { worker, hash, data });
                }
                // A task's entry goes with its first outcome, so none can count twice.
                Reply::Done { id, outcome } => {
                    let task = self.state().pending.remove(&id);
                    let _ = task.map(|task| task.outcome.send(outcome));
                }
                Reply::Broken { cause, .. } => bail!(cause),
                Reply::Ready { .. } => bail!("its bridge answers as a worker"),
            }
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
