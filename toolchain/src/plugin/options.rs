//! Options for the plugin, in the one form that clang, `opt` and lld of every release accept.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::protocol::common::{CARRIER_OPTION, OPTION_PREFIX};
use super::protocol::{Access, PluginOption};

/// A list of options. As text it is `rlopt-name=value+rlopt-name`, with `%XX` for any byte that a
/// shell or a linker's command line might take apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    name: String,
    value: Option<OsString>,
    /// Set if the value is the path of a file.
    file: Option<Access>,
}

impl Options {
    /// These options and one that takes no value.
    pub fn flag(self, option: PluginOption) -> Self {
        self.add(option, None)
    }

    /// These options and one with a value.
    pub fn with(self, option: PluginOption, value: impl AsRef<OsStr>) -> Self {
        self.add(option, Some(value.as_ref().into()))
    }

    /// These options and, if there is a value, one more.
    pub fn with_some(self, option: PluginOption, value: Option<impl AsRef<OsStr>>) -> Self {
        match value {
            Some(value) => self.with(option, value),
            None => self,
        }
    }

    /// These options, followed by `others`.
    pub fn and(mut self, others: Self) -> Self {
        self.0.extend(others.0);
        self
    }

    fn add(mut self, option: PluginOption, value: Option<OsString>) -> Self {
        self.0.push(Entry { name: option.name.into(), value, file: option.file });
        self
    }

    /// These options, except for one.
    pub fn without(mut self, option: PluginOption) -> Self {
        self.0.retain(|entry| entry.name != option.name);
        self
    }

    /// The options' names, without their prefix.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|entry| entry.name.as_str())
    }

    /// The files that the plugin will read.
    pub(crate) fn input_files(&self) -> impl Iterator<Item = PathBuf> {
        let inputs = self.0.iter().filter(|entry| entry.file == Some(Access::Read));
        inputs.filter_map(|entry| entry.value.as_ref().map(PathBuf::from))
    }

    /// Replaces the path of every file that the options name.
    pub(crate) fn relocate(&mut self, new_path: &mut dyn FnMut(Access, &Path) -> PathBuf) {
        for entry in &mut self.0 {
            if let (Some(access), Some(path)) = (entry.file, &mut entry.value) {
                *path = new_path(access, path.as_ref()).into();
            }
        }
    }

    /// The argument for `-mllvm`. The list travels in one of LLVM's own options, because lld,
    /// rustc and older clangs parse their options before they load a plugin.
    pub fn llvm_argument(&self) -> String {
        format!("-{CARRIER_OPTION}={self}")
    }
}

impl fmt::Display for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (index, Entry { name, value, .. }) in self.0.iter().enumerate() {
            write!(formatter, "{}{OPTION_PREFIX}{name}", if index == 0 { "" } else { "+" })?;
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
    use super::super::protocol::{common, inlining};
    use super::*;

    #[test]
    fn any_path_is_one_plain_word() {
        let options =
            Options::default().flag(common::KEEP_HOT).with_some(common::RECORD, None::<&str>);
        assert_eq!(
            options.with(inlining::MODEL, "/c++/a b,%.rlopt").to_string(),
            "rlopt-keep-hot+rlopt-model=/c%2B%2B/a%20b%2C%25.rlopt"
        );
    }
}
