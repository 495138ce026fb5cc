//! Options for the plugin, in the one form that clang, `opt` and lld of every release accept.

use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;

/// A list of options: `rlopt-name=value+rlopt-name`, with `%XX` for any awkward byte.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options(String);

impl Options {
    /// These options and `-rlopt-NAME`.
    pub fn flag(mut self, name: &str) -> Self {
        self.0 += if self.0.is_empty() { "rlopt-" } else { "+rlopt-" };
        self.0 += name;
        self
    }

    /// These options and, if there is a value, `-rlopt-NAME=VALUE`.
    pub fn with(self, name: &str, value: Option<impl AsRef<OsStr>>) -> Self {
        let Some(value) = value else { return self };
        let mut text = self.flag(name).0 + "=";
        for &byte in value.as_ref().as_bytes() {
            if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
                text.push(byte.into());
            } else {
                let _ = write!(text, "%{byte:02X}");
            }
        }
        Self(text)
    }

    /// The argument for `-mllvm`. It is one of LLVM's own, so it may be parsed before the plugin
    /// is loaded.
    pub fn selector(&self) -> String {
        format!("-ml-inliner-model-selector={self}")
    }
}

impl fmt::Display for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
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
