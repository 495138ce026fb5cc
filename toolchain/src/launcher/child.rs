//! Runs a compiler as a child, so that nobody can tell it from the compiler run directly.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

use anyhow::{Context, Result};

const FORWARDED: [libc::c_int; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

static CHILD: AtomicI32 = AtomicI32::new(0);
/// The last signal that was sent on to the child, or zero.
static LAST_FORWARDED: AtomicI32 = AtomicI32::new(0);

/// A running child, and the handlers that the forwarded signals had before it.
pub struct Running(Child, [libc::sighandler_t; FORWARDED.len()]);

extern "C" fn forward(signal: libc::c_int) {
    LAST_FORWARDED.store(signal, Ordering::SeqCst);
    send(signal);
}

/// Sends a signal to the child, if it is running.
pub fn send(signal: libc::c_int) {
    let child = CHILD.load(Ordering::SeqCst);
    if child > 0 {
        // SAFETY: it takes no pointers, and may be called in a signal handler.
        unsafe { libc::kill(child, signal) };
    }
}

/// Starts the child, which gets each of `descriptors` under the number that is paired with it. The
/// child dies with this process, however that ends, and this process's signals are sent on to it.
pub fn spawn(mut command: Command, descriptors: Vec<(OwnedFd, RawFd)>) -> Result<Running> {
    let parent = std::process::id() as libc::pid_t;
    let prepare = move || {
        // SAFETY: these calls take no pointers, and may be made between `fork` and `exec`.
        let succeeded = unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) == 0
                && libc::getppid() == parent
                && descriptors.iter().all(|(old, new)| libc::dup2(old.as_raw_fd(), *new) >= 0)
        };
        if succeeded { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    // SAFETY: `prepare` neither allocates nor takes a lock.
    let child = unsafe { command.pre_exec(prepare) }.spawn();
    let child = child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    CHILD.store(child.id() as libc::pid_t, Ordering::SeqCst);
    // SAFETY: the handler only uses atomics and sends a signal.
    let handlers = FORWARDED
        .map(|signal| unsafe { libc::signal(signal, forward as *const () as libc::sighandler_t) });
    Ok(Running(child, handlers))
}

/// Waits for the child. Signals then act on this process again.
pub fn wait(Running(mut child, handlers): Running) -> io::Result<ExitStatus> {
    let status = child.wait();
    CHILD.store(0, Ordering::SeqCst);
    for (signal, handler) in FORWARDED.into_iter().zip(handlers) {
        // SAFETY: this was the signal's handler before.
        unsafe { libc::signal(signal, handler) };
        // A command that cleans up on this signal must learn of it too.
        if handler != libc::SIG_DFL && LAST_FORWARDED.load(Ordering::SeqCst) == signal {
            // SAFETY: it takes no pointers.
            unsafe { libc::raise(signal) };
        }
    }
    status
}

/// Runs the child to its end.
pub fn run(command: Command) -> Result<ExitStatus> {
    Ok(wait(spawn(command, Vec::new())?)?)
}

/// Whether somebody has asked the child to stop, in which case it has not failed.
pub fn was_stopped(status: ExitStatus) -> bool {
    let is_request = |signal| signal == libc::SIGKILL || FORWARDED.contains(&signal);
    LAST_FORWARDED.load(Ordering::SeqCst) != 0 || status.signal().is_some_and(is_request)
}

/// Ends this process as the child ended.
pub fn exit_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // SAFETY: the limit is a valid value. Without it this process would leave a second core.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    std::process::exit(status.code().unwrap_or(1))
}
