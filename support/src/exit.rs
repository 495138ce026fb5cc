//! How a command ends.

use std::io;
use std::process::ExitCode;

use anyhow::{Error, Result};

use crate::progress::note;

/// Reports a command's error, if it has one, and gives the program's exit status.
pub fn finish(result: Result<()>) -> ExitCode {
    match result {
        Err(error) if !is_broken_pipe(&error) => {
            note(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Whether the program that reads our output has closed it, as `head` does. Only the outermost
/// error counts: one that has been given a context is about some other pipe.
fn is_broken_pipe(error: &Error) -> bool {
    let outermost = error.chain().next().and_then(|error| error.downcast_ref::<io::Error>());
    outermost.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
