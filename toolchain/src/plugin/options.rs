//! Options for the plugin, in the one form that clang, `opt` and lld of every release accept.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What a compilation does with a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// The file must be there before.
    Read,
    /// It may be there afterwards.
    Write,
}

/// The options that name a file to read, and a file to write.
const READ: [&str; 5] = ["model", "evict", "priority", "rules", "tuned"];
const WRITTEN: [&str; 2] = ["record", "key"];

/// A list of options: `rlopt-name=value+rlopt-name`, with `%XX` for any awkward byte.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options(Vec<(String, Option<OsString>)>);

impl Options {
    /// These options and `-rlopt-NAME`.
    pub fn flag(mut self, name: &str) -> Self {
        self.0.push((name.into(), None));
        self
    }

    /// These options and, if there is a value, `-rlopt-NAME=VALUE`.
    pub fn with(mut self, name: &str, value: Option<impl AsRef<OsStr>>) -> Self {
        self.0.extend(value.map(|value| (name.into(), Some(value.as_ref().into()))));
        self
    }

    /// Replaces the path of every file that they name.
    pub fn relocate(&mut self, place: &mut dyn FnMut(Access, &Path) -> PathBuf) {
        for (name, value) in &mut self.0 {
            let access = match &name[..] {
                name if READ.contains(&name) => Access::Read,
                name if WRITTEN.contains(&name) => Access::Write,
                _ => continue,
            };
            value.iter_mut().for_each(|path| *path = place(access, path.as_ref()).into());
        }
    }

    /// The argument for `-mllvm`. It is one of LLVM's own, so it may be parsed before the plugin
    /// is loaded.
    pub fn selector(&self) -> String {
        format!("-ml-inliner-model-selector={self}")
    }
}

impl fmt::Display for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (index, (name, value)) in self.0.iter().enumerate() {
            write!(formatter, "{}rlopt-{name}", if index == 0 { "" } else { "+" })?;
            let Some(value) = value else { continue };
            formatter.write_char('=')?;
            for &byte in value.as_bytes() {
                if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
                    formatter.write_char(byte.into())?;
                } else {
                    write!(formatter, "%{byte:02X}")?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_path_is_one_plain_word() {
        let options = Options::default().flag("keep-hot").with("record", None::<&str>);
        assert_eq!(
            options.with("model", Some("/c++/a b,%.rlopt")).to_string(),
            "rlopt-keep-hot+rlopt-model=/c%2B%2B/a%20b%2C%25.rlopt"
        );
    }
}
