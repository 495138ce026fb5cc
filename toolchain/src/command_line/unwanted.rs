//! Removes options from a command line.

use std::ffi::OsString;

use super::{options, starts};

/// Options to remove from a command line.
pub(crate) struct Unwanted {
    /// These take the next argument with them.
    pub with_value: &'static [&'static str],
    /// Any option that starts like one of these.
    pub prefixes: &'static [&'static str],
    /// Any value of `-mllvm` that starts like one of these.
    pub llvm: &'static [&'static str],
}

impl Unwanted {
    /// The arguments that are left.
    pub fn remove(&self, args: &[OsString]) -> Vec<OsString> {
        let starts_with_any =
            |arg: &OsString, prefixes: &[&str]| prefixes.iter().any(|prefix| starts(arg, prefix));
        let (mut kept, mut rest) = (Vec::new(), args);
        while let Some(option) = options(rest).next() {
            if self.with_value.iter().any(|name| option[0] == *name) {
                rest = &rest[rest.len().min(2)..];
                continue;
            }
            let is_unwanted = match option {
                [name, value] if name == "-mllvm" => starts_with_any(value, self.llvm),
                _ => starts_with_any(&option[0], self.prefixes),
            };
            if !is_unwanted {
                kept.extend_from_slice(option);
            }
            rest = &rest[option.len()..];
        }
        kept
    }
}
