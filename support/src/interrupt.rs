//! Ends a command on Ctrl-C, SIGTERM or SIGHUP, and leaves no compiler or temporary file behind.
//!
//! A compiler runs in a process group of its own, so the terminal's signal does not reach it. Inside
//! [`guard`], a signal has two effects:
//!
//! 1. Each thread that waits for a child kills it, and then unwinds as in a panic. That drops the
//!    callers' temporary folders. An error would not do, because callers take an error for the
//!    fault of one module and go on.
//! 2. A command may also be computing, or waiting for its input, so that nothing unwinds. A
//!    watching thread then removes every [`Temporary`] path.
//!
//! Either way the process dies of the signal, so that a shell or `make` stops too.

use std::fs;
use std::io::{self, Read};
use std::os::fd::IntoRawFd;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use libc::c_int;

const SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// How long a command that is between two children has to start the next one, and so to unwind.
const GRACE: Duration = Duration::from_millis(250);
/// The longest wait for operations that are under way.
const PATIENCE: Duration = Duration::from_secs(10);
/// How often a thread that waits for something else should look whether it must stop.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);

static IS_GUARDED: AtomicBool = AtomicBool::new(false);
static IS_STOPPING: AtomicBool = AtomicBool::new(false);
/// The first signal that came, or zero.
static SIGNAL: AtomicI32 = AtomicI32::new(0);
/// The pipe through which the signal handler wakes the watching thread, or -1.
static WAKE_UP: AtomicI32 = AtomicI32::new(-1);
/// The number of [`Operation`]s that are alive.
static OPERATIONS: AtomicUsize = AtomicUsize::new(0);
static TEMPORARY_PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Does some work, and cleans up after it if a signal comes meanwhile. In that case it does not
/// return. Afterwards the signals are handled as they were before.
///
/// Calls may be nested. The outermost one must span all threads that run children, because its end
/// kills any that are left.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    if IS_GUARDED.load(SeqCst) {
        return work();
    }
    start_watching().context("cannot watch for signals")?;
    IS_GUARDED.store(true, SeqCst);
    let previous_handlers = SIGNALS.map(catch);

    let mut outcome = panic::catch_unwind(AssertUnwindSafe(work));
    if SIGNAL.load(SeqCst) != 0 {
        // The outcome may hold the operation that has unwound.
        outcome = Err(Box::new(()));
    }
    // A thread that the work has not joined may still have a child.
    IS_STOPPING.store(true, SeqCst);
    wait_for_operations(Duration::ZERO);
    for (signal, handler) in SIGNALS.into_iter().zip(previous_handlers) {
        // SAFETY: this was the signal's handler before.
        unsafe { libc::signal(signal, handler) };
    }
    if SIGNAL.load(SeqCst) != 0 {
        clean_up_and_die();
    }
    IS_STOPPING.store(false, SeqCst);
    IS_GUARDED.store(false, SeqCst);
    outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Whether the caller runs inside [`guard`].
pub(crate) fn is_guarded() -> bool {
    IS_GUARDED.load(SeqCst)
}

/// Whether every child must be killed now.
pub(crate) fn is_stopping() -> bool {
    IS_STOPPING.load(SeqCst)
}

/// Something that must be finished or undone before the process dies, such as a running child or a
/// file that is half written.
pub(crate) struct Operation(());

impl Operation {
    /// Unwinds instead, if the command is stopping.
    pub fn begin() -> Self {
        OPERATIONS.fetch_add(1, SeqCst);
        Self(()).unwind_if_stopping()
    }

    /// The operation is the payload of the unwinding, so it lasts until the callers have cleaned up.
    pub fn unwind_if_stopping(self) -> Self {
        if is_stopping() && !std::thread::panicking() {
            panic::resume_unwind(Box::new(self));
        }
        self
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        OPERATIONS.fetch_sub(1, SeqCst);
    }
}

/// A file or a folder that is removed when this is dropped, or when a signal ends the command.
///
/// A plain temporary folder is enough for code that only waits for children. This is for one that
/// is kept while its owner computes, or waits for anything else.
pub struct Temporary(PathBuf);

impl Temporary {
    /// Takes charge of a path, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        temporary_paths().push(path.clone());
        Self(path)
    }

    /// Creates a new folder under `parent`. Its path is absolute.
    pub fn folder_in(parent: &Path) -> Result<Self> {
        Ok(Self::new(crate::files::temporary_folder_in(parent)?.keep()))
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove(&self.0);
        temporary_paths().retain(|path| *path != self.0);
    }
}

fn temporary_paths() -> MutexGuard<'static, Vec<PathBuf>> {
    crate::lock(&TEMPORARY_PATHS)
}

/// Another thread may still be adding files to a folder, so one attempt is not always enough.
fn remove(path: &Path) {
    for _ in 0..10 {
        let result = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        if !result.is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty) {
            return;
        }
    }
}

/// Handles a signal, unless it is ignored, as under `nohup`. Returns its previous handler.
fn catch(signal: c_int) -> libc::sighandler_t {
    // SAFETY: zeros are a valid `sigaction`, and the handler does only what a handler may do.
    unsafe {
        let mut previous = std::mem::zeroed::<libc::sigaction>();
        libc::sigaction(signal, std::ptr::null(), &mut previous);
        if previous.sa_sigaction != libc::SIG_IGN {
            libc::signal(signal, on_signal as *const () as libc::sighandler_t);
        }
        previous.sa_sigaction
    }
}

extern "C" fn on_signal(signal: c_int) {
    if SIGNAL.compare_exchange(0, signal, SeqCst, SeqCst).is_ok() {
        IS_STOPPING.store(true, SeqCst);
        // SAFETY: the pointer is to one byte. The pipe is open and empty, so `errno` is not changed.
        unsafe { libc::write(WAKE_UP.load(SeqCst), b"!".as_ptr().cast(), 1) };
    }
}

/// Starts the watching thread, unless it has been started.
fn start_watching() -> io::Result<()> {
    if WAKE_UP.load(SeqCst) >= 0 {
        return Ok(());
    }
    let (mut reader, writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || {
        if reader.read_exact(&mut [0]).is_ok() {
            wait_for_operations(GRACE);
            clean_up_and_die();
        }
    })?;
    WAKE_UP.store(writer.into_raw_fd(), SeqCst);

    // A thread that joins one that has unwound may panic, which is no news to the user.
    let report_panic = panic::take_hook();
    panic::set_hook(Box::new(move |details| {
        if SIGNAL.load(SeqCst) == 0 {
            report_panic(details);
        }
    }));
    Ok(())
}

/// Returns once there has been no operation for the time `quiet`.
fn wait_for_operations(quiet: Duration) {
    let started = Instant::now();
    let mut last_seen = started;
    while started.elapsed() < PATIENCE {
        if OPERATIONS.load(SeqCst) > 0 {
            last_seen = Instant::now();
        } else if last_seen.elapsed() >= quiet {
            return;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn clean_up_and_die() -> ! {
    // The lock is never released, so no other thread can add a path or begin to clean up.
    let paths = temporary_paths();
    for path in paths.iter() {
        remove(path);
    }
    let signal = SIGNAL.load(SeqCst);
    // SAFETY: none of these takes a pointer.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        // The first process of a container survives its own signals.
        libc::_exit(128 + signal)
    }
}
