//! Runs a compiler or a linker under limits of time and memory.

use std::fmt;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::interrupt::{self, Operation};
use crate::machine::{self, CannotRun};

/// Output past this is dropped.
const MAX_OUTPUT: usize = 1 << 20;

/// What one process may use.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Limits {
    /// Wall-clock time.
    pub time: Duration,
    /// Address space, in bytes.
    pub memory: u64,
    /// How many forks of the process run one after another. Each may take the whole time.
    pub processes: u32,
}

impl Limits {
    /// The default limits, with another time.
    pub fn of_time(time: Duration) -> Self {
        Self { time, memory: 8 << 30, processes: 1 }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::of_time(Duration::from_secs(120))
    }
}

/// How a process failed after it had started.
#[derive(Debug)]
pub enum Failure {
    /// It ran past this limit of time.
    TimedOut(Duration),
    /// It could not allocate memory, under this limit in bytes.
    OutOfMemory(u64),
    /// A signal ended it.
    Crashed {
        /// The signal's number.
        signal: i32,
        /// The line of its output that best tells why.
        message: String,
    },
    /// It exited with a status other than zero.
    Exited {
        /// That status.
        status: i32,
        /// The line of its output that best tells why.
        message: String,
    },
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TimedOut(time) => write!(out, "timed out after {time:?}"),
            Self::OutOfMemory(u64::MAX) => write!(out, "ran out of memory"),
            Self::OutOfMemory(limit) => {
                write!(out, "ran out of memory at the limit of {} MiB", limit >> 20)
            }
            Self::Crashed { signal, message } => {
                write!(out, "crashed with signal {signal}: {message}")
            }
            Self::Exited { status, message } => {
                write!(out, "exited with status {status}: {message}")
            }
        }
    }
}

impl std::error::Error for Failure {}

/// A program's absolute path, as a shell would find it.
pub fn locate(program: &Path) -> Option<PathBuf> {
    which::which(program).ok()
}

/// Runs a command to its end, and returns what it wrote to standard output and error.
/// If it starts and then fails, the error is a [`Failure`]. If a signal
/// [interrupts](crate::interrupt) us, the command is killed and the caller unwinds.
pub fn run(command: Command, limits: Limits) -> Result<String> {
    Ok(timed(command, limits)?.0)
}

/// Runs a command as [`run`] does, and also returns the CPU time that it took.
pub fn timed(mut command: Command, limits: Limits) -> Result<(String, Duration)> {
    let operation = Operation::begin();
    let _temporary_files = give_temporary_folder(&mut command);
    let result = supervise(command, limits);
    operation.unwind_if_stopping();
    result
}

/// A compiler's driver that is killed cannot remove its own temporary files, so it keeps them in a
/// folder that we remove. Most children need none, so a failure to make it is no reason to stop.
fn give_temporary_folder(command: &mut Command) -> Option<TempDir> {
    if !interrupt::is_guarded() || command.get_envs().any(|(name, _)| name == "TMPDIR") {
        return None;
    }
    let folder = TempDir::with_prefix("rlopt").ok()?;
    command.env("TMPDIR", folder.path());
    Some(folder)
}

fn supervise(mut command: Command, limits: Limits) -> Result<(String, Duration)> {
    let (mut reader, writer) = io::pipe()?;
    // It gets a process group of its own, so that whatever it starts can be killed with it.
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
    let child = command.spawn().with_context(|| CannotRun(command.get_program().into()));
    // The command holds the pipe's other end, which would keep it open.
    drop(command);
    let mut child = child?;
    restrict(&child, limits);

    let started = Instant::now();
    let time_limit = limits.time.saturating_mul(limits.processes);
    let left = || time_limit.checked_sub(started.elapsed()).filter(|_| !interrupt::is_stopping());
    let mut output = Vec::new();
    let status = drain(&mut reader, &mut output, left).and_then(|()| {
        // Even if the child has ended, what it started may not have.
        if interrupt::is_stopping() { Ok(None) } else { wait(&child, left) }
    });
    let output = String::from_utf8_lossy(&output);
    match status {
        Ok(Some((status, time))) if status.success() => Ok((output.into_owned(), time)),
        Ok(Some((status, _))) => bail!(diagnose(status, &output, limits)),
        unfinished => {
            // SAFETY: the child has not been waited for, so its group's number is still its own.
            unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGKILL) };
            child.wait()?;
            unfinished?;
            bail!(Failure::TimedOut(limits.time))
        }
    }
}

/// Sets the limits after the start, because setting them before would force a `fork` of this whole
/// process.
/// The limit on CPU time ends a spinning compiler even if this process is killed first.
fn restrict(child: &Child, limits: Limits) {
    let cpu_seconds = limits.time.as_secs().saturating_add(2);
    for (resource, value) in
        [(libc::RLIMIT_AS, limits.memory), (libc::RLIMIT_CPU, cpu_seconds), (libc::RLIMIT_CORE, 0)]
    {
        // The soft limit on CPU time sends SIGXCPU, which tells the cause. The hard one would send
        // SIGKILL, so it comes a little later.
        let slack = if resource == libc::RLIMIT_CPU { 2 } else { 0 };
        let limit = libc::rlimit { rlim_cur: value, rlim_max: value.saturating_add(slack) };
        // SAFETY: the pointers are valid. It fails only if the child has ended or has a lower limit.
        unsafe { libc::prlimit(child.id() as libc::pid_t, resource, &limit, std::ptr::null_mut()) };
    }
}

/// Reads until the pipe closes or no time is left.
fn drain(
    pipe: &mut io::PipeReader,
    output: &mut Vec<u8>,
    left: impl Fn() -> Option<Duration>,
) -> io::Result<()> {
    let mut buffer = [0; 8192];
    while let Some(left) = left() {
        let mut poll = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let milliseconds = left.min(interrupt::POLL_INTERVAL).as_millis().max(1) as i32;
        // SAFETY: `poll` is one valid entry.
        if unsafe { libc::poll(&mut poll, 1, milliseconds) } > 0 {
            match pipe.read(&mut buffer)? {
                0 => break,
                size => output.extend(&buffer[..size.min(MAX_OUTPUT - output.len())]),
            }
        }
    }
    Ok(())
}

/// Waits for the child while time is left. Polling is cheap here, because a process that has closed
/// its output has nearly always ended.
fn wait(
    child: &Child,
    left: impl Fn() -> Option<Duration>,
) -> io::Result<Option<(ExitStatus, Duration)>> {
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, 1000 * time.tv_usec as u32);
    // SAFETY: it holds only integers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    loop {
        // SAFETY: the pointers are valid, and the child has not been waited for.
        match unsafe {
            libc::wait4(child.id() as libc::pid_t, &mut status, libc::WNOHANG, &mut usage)
        } {
            -1 => return Err(io::Error::last_os_error()),
            0 if left().is_some() => std::thread::sleep(Duration::from_micros(300)),
            0 => return Ok(None),
            _ => {
                let time = duration(usage.ru_utime) + duration(usage.ru_stime);
                return Ok(Some((ExitStatus::from_raw(status), time)));
            }
        }
    }
}

/// The lines with which LLVM, libstdc++ and libc++ end a process that cannot allocate. Only a whole
/// line counts, because a diagnostic may quote the same words from a user's source.
const OUT_OF_MEMORY: [&str; 3] = [
    "LLVM ERROR: out of memory",
    "terminate called after throwing an instance of 'std::bad_alloc'",
    "libc++abi: terminating due to uncaught exception of type std::bad_alloc: std::bad_alloc",
];

/// Tells from a process's status and output how it failed.
fn diagnose(status: ExitStatus, output: &str, limits: Limits) -> Failure {
    if output.lines().any(|line| OUT_OF_MEMORY.contains(&line)) {
        return Failure::OutOfMemory(limits.memory);
    }
    let mut lines = output.lines().map(str::trim).filter(|line| !line.is_empty());
    // A failure of the machine explains any other error. A line with a bar is quoted source code.
    let cause = lines.clone().find(|line| machine::is_blamed_by(line) && !line.contains("| "));
    let first_error = lines.clone().find(|line| line.to_lowercase().contains("error"));
    let message = match cause {
        Some(line) => line.into(),
        None => first_error.or(lines.next()).unwrap_or("no message").chars().take(400).collect(),
    };
    match status.signal() {
        Some(libc::SIGXCPU) => Failure::TimedOut(limits.time),
        Some(signal) => Failure::Crashed { signal, message },
        None => Failure::Exited { status: status.code().unwrap_or(-1), message },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, limits: Limits) -> Result<String, String> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        run(command, limits).map_err(|error| error.to_string())
    }

    #[test]
    fn output_and_failures_are_reported() {
        let limits = Limits::default();
        assert_eq!(shell("echo out; echo err >&2", limits).unwrap(), "out\nerr\n");
        assert_eq!(
            shell("echo note; echo 'x: error: bad'; exit 3", limits).unwrap_err(),
            "exited with status 3: x: error: bad"
        );
        assert_eq!(
            shell("kill -SEGV $$", limits).unwrap_err(),
            "crashed with signal 11: no message"
        );
        assert_eq!(shell("head -c 3000000 /dev/zero", limits).unwrap().len(), MAX_OUTPUT);
    }

    #[test]
    fn only_a_failed_allocation_is_lack_of_memory() {
        let limits = Limits { memory: 300 << 20, ..Limits::default() };
        for message in [
            "a.cpp:1:7: error: no member named bad_alloc in namespace std",
            "a.c:2:2: error: out of memory",
            "ld.lld: error: undefined symbol: std::bad_alloc::~bad_alloc()",
        ] {
            let error = shell(&format!("echo '{message}'; exit 1"), limits).unwrap_err();
            assert_eq!(error, format!("exited with status 1: {message}"));
        }
        for message in [
            "LLVM ERROR: out of memory",
            "terminate called after throwing an instance of 'std::bad_alloc'",
        ] {
            let error = shell(&format!("echo \"{message}\"; kill -ABRT $$"), limits).unwrap_err();
            assert_eq!(error, "ran out of memory at the limit of 300 MiB");
        }
    }

    #[test]
    fn a_hang_ends_with_or_without_output() {
        let limits = Limits { time: Duration::from_millis(200), ..Limits::default() };
        for script in ["sleep 1000", "exec >&- 2>&-; sleep 1000", "yes"] {
            assert_eq!(shell(script, limits).unwrap_err(), "timed out after 200ms");
        }
    }

    #[test]
    fn memory_is_limited() {
        let limits = Limits { memory: 300 << 20, ..Limits::default() };
        let limit = shell("until [ $(ulimit -v) != unlimited ]; do :; done; ulimit -v", limits);
        assert_eq!(limit.unwrap().trim(), (300 << 10).to_string());
    }
}
