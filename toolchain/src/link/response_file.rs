//! Response files, which hand a program more arguments than a command line can hold.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;

use crate::compiler::joined;

/// Writes `args` into `file`, and returns the argument `@FILE` that stands for them.
pub(super) fn write(file: &Path, args: &[OsString]) -> Result<OsString> {
    let mut text = Vec::new();
    for arg in args {
        for &byte in arg.as_bytes() {
            if !byte.is_ascii_alphanumeric() {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.push(b'\n');
    }
    std::fs::write(file, text)?;
    Ok(joined("@", file))
}
