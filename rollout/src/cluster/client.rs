//! The trainer's end: sends compilations to the bridge, and files to the workers that ask.

use std::collections::HashMap;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use rlopt_support::progress::note;
use rlopt_support::{files, lock};
use rlopt_toolchain::plugin::protocol::Access;
use serde_bytes::ByteBuf;

use super::python::python;
use super::wire::{self, Hash, Input, Outcome, Reply, Request, Task};
use crate::executor::{Executor, Process};

/// A file up to this size travels in its task.
const MAX_INLINE_BYTES: u64 = 2 << 10;
/// The hash of a file of this size or more is computed only once.
const MIN_BYTES_TO_KEEP_HASH: u64 = 1 << 20;

/// A connection to a Dask scheduler.
pub struct Cluster {
    bridge: Child,
    shared: Arc<Shared>,
    hashes: Mutex<HashMap<(PathBuf, u64, SystemTime), Hash>>,
}

/// What the trainer's threads share with the thread that listens to the bridge.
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

/// A task that has been sent and has no outcome yet.
struct Pending {
    /// The files that a worker may ask for.
    files: Vec<(Hash, PathBuf)>,
    outcome: Sender<ByteBuf>,
}

impl Cluster {
    /// Returns once a worker with this version of clang has joined the cluster. The version is
    /// empty if the workers need no clang.
    pub fn connect(address: &str, clang: &str) -> Result<Self> {
        let mut command = python()?;
        command.args(["bridge", address, clang, &wire::identity(clang)]);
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
            let Err(error) = listener.listen(BufReader::new(replies));
            let mut state = listener.state();
            state.broken = Some(format!("{error:#}"));
            state.pending.clear();
            listener.changed.notify_all();
        });
        let is_empty = |state: &mut State| state.slots == 0 && state.broken.is_none();
        drop(shared.changed.wait_while(shared.state(), is_empty));
        let cluster = Self { bridge, shared, hashes: Mutex::default() };
        cluster.check_health().map(|()| cluster)
    }

    fn input(&self, path: &Path) -> Result<Input> {
        let metadata =
            path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        if metadata.len() <= MAX_INLINE_BYTES {
            return Ok(Input::Inline(files::read(path)?.into()));
        }
        let key = (path.to_owned(), metadata.len(), metadata.modified()?);
        if let Some(known) = lock(&self.hashes).get(&key) {
            return Ok(Input::Cached(known.clone()));
        }
        let hash = wire::hash(&files::read(path)?);
        if metadata.len() >= MIN_BYTES_TO_KEEP_HASH {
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
        self.check_health()?;
        wire::decode(&outcome?)
    }
}

impl Executor for Cluster {
    fn run(&self, mut process: Process) -> Result<Duration> {
        let outputs = process.outputs();
        // On the worker, the files lie in an empty folder as `in.N` and `out.N`.
        let (mut paths, mut written) = (Vec::<PathBuf>::new(), 0);
        process.relocate(&mut |access, path| {
            if access == Access::Write {
                written += 1;
                return format!("out.{written}").into();
            }
            let index = paths.iter().position(|known| known == path).unwrap_or(paths.len());
            if index == paths.len() {
                paths.push(path.into());
            }
            wire::input_name(index).into()
        });
        let inputs = paths.iter().map(|path| self.input(path)).collect::<Result<_>>()?;
        let (time, contents) =
            self.submit(&Task { process, inputs }, paths)?.map_err(anyhow::Error::msg)?;
        ensure!(contents.len() == outputs.len(), "a worker answered another task");
        for (path, content) in outputs.iter().zip(contents) {
            let Some(content) = content else { continue };
            std::fs::write(path, wire::decompress(&content)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(time)
    }

    /// It is a little more than the workers have threads, so that none waits for the network.
    fn slots(&self) -> usize {
        let slots = self.shared.state().slots;
        (slots + slots / 4).max(1)
    }

    fn check_health(&self) -> Result<()> {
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

    /// Handles the bridge's replies until it fails or ends.
    fn listen(&self, mut replies: BufReader<ChildStdout>) -> Result<std::convert::Infallible> {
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
                // A task is forgotten at its first outcome, so one that ran twice counts once.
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
