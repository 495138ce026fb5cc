//! Tells a failure of the machine, such as a full disk, from a failure of the work that it was given.

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Error, Result};

use crate::process::Failure;
use crate::progress::note;

/// How SQLite and the C library describe the errors that no input causes. A compiler's error reaches us only
/// as text, so the text is what is looked for.
const SYMPTOMS: [&str; 8] = [
    "database or disk is full",
    "No space left on device",
    "Disk quota exceeded",
    "File too large",
    "Read-only file system",
    "Input/output error",
    "Too many open files",
    "Resource temporarily unavailable",
];

/// The pauses between attempts, which add up to a quarter of a minute.
const PAUSES_IN_MILLISECONDS: [u64; 6] = [250, 500, 1000, 2000, 4000, 7250];

/// The context of an error with which a program has failed to start.
#[derive(Debug)]
pub(crate) struct CannotRun(pub PathBuf);

impl fmt::Display for CannotRun {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "cannot run {}", self.0.display())
    }
}

/// Whether a message reports a failure of the machine.
pub fn is_blamed_by(message: &str) -> bool {
    SYMPTOMS.iter().any(|symptom| message.contains(symptom))
}

/// Whether the same work could succeed on a machine that is in order.
pub fn is_at_fault(error: &Error) -> bool {
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    if error.is::<CannotRun>() {
        return kind != Some(io::ErrorKind::ArgumentListTooLong);
    }
    kind == Some(io::ErrorKind::OutOfMemory)
        || matches!(error.downcast_ref(), Some(Failure::Crashed { signal: libc::SIGXFSZ, .. }))
        || is_blamed_by(&format!("{error:#}"))
}

/// Repeats some work for as long as the machine is at fault, up to a quarter of a minute.
pub fn retry<T>(mut work: impl FnMut() -> Result<T>) -> Result<T> {
    for (attempt, pause) in PAUSES_IN_MILLISECONDS.into_iter().enumerate() {
        match work() {
            Err(error) if is_at_fault(&error) => {
                if attempt == 0 {
                    note(format!("warning: {error:#}; trying again"));
                }
                std::thread::sleep(Duration::from_millis(pause));
            }
            result => return result,
        }
    }
    work()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use anyhow::Context;

    use super::*;
    use crate::process::{self, Limits};

    fn blames_machine(program: &str, args: &[&str]) -> bool {
        let mut command = Command::new(program);
        command.args(args).env("LC_ALL", "C");
        is_at_fault(&process::run(command, Limits::default()).context("a.c").unwrap_err())
    }

    #[test]
    fn a_full_disk_or_a_missing_compiler_is_not_the_fault_of_a_module() {
        assert!(is_at_fault(&std::fs::write("/dev/full", "x").context("a.o").unwrap_err()));
        assert!(blames_machine("sh", &["-c", "echo error: first; cat /etc/passwd >/dev/full"]));
        assert!(blames_machine("sh", &["-c", "kill -XFSZ $$"]));
        assert!(blames_machine("/no/such/compiler", &[]));

        assert!(!blames_machine("sh", &["-c", "echo error: bad bitcode; exit 1"]));
        assert!(!blames_machine("sh", &["-c", "kill -SEGV $$"]));
        assert!(!blames_machine("sh", &[&"x".repeat(1 << 20)]));
        let quoted = r#"echo 'a.c:1:1: error: bad'; echo '  1 | puts("File too large");'; exit 1"#;
        assert!(!blames_machine("sh", &["-c", quoted]));
    }
}
