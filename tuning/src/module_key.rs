//! The key under which a pack holds a module.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt_support::files;
use rlopt_toolchain::plugin::protocol::common::TUNED_WORD;

/// What the plugin says of a module when it is asked for its key.
#[derive(Clone, Debug)]
pub struct ModuleKey {
    /// A hash of the module's content, compiler, target and flags.
    pub hash: u64,
    /// Whether the plugin found rules for it.
    pub is_tuned: bool,
    /// Its target.
    pub triple: String,
}

impl ModuleKey {
    /// Reads the file that the plugin has written.
    pub fn read(path: &Path) -> Result<Self> {
        ensure!(path.exists(), "no inliner ran on it, or none with the plugin");
        Self::parse(&files::read_text(path)?).context("the plugin gave no key")
    }

    fn parse(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [hash, state, triple] = words[..] else { return None };
        let hash = u64::from_str_radix(hash, 16).ok()?;
        Some(Self { hash, is_tuned: state == TUNED_WORD, triple: triple.into() })
    }
}
