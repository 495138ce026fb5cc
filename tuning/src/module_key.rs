//! The key under which a pack holds a module, and how well a pack fits that module.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt_support::files;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::common::{self, TUNED_WORD};
use rlopt_toolchain::symbol::SymbolId;
use serde::{Deserialize, Serialize};

/// What the plugin says of a module when it is asked for its key.
#[derive(Clone, Debug)]
pub struct ModuleKey {
    /// A hash of the module's content, compiler, target and flags.
    pub hash: u64,
    /// Whether the plugin found rules for this very module.
    pub is_tuned: bool,
    /// Its target.
    pub triple: String,
    pub details: Details,
}

/// The second line of a key's file.
#[derive(Clone, Debug, Deserialize)]
pub struct Details {
    /// A `PackFunction` for each of the module's functions, in hexadecimal.
    pub functions: String,
    /// The size of the functions that it defines.
    pub instructions: u64,
    /// This is there if the module is an edit of one that the pack has.
    pub edits: Option<Edits>,
}

/// How a module differs from one that was tuned.
#[derive(Clone, Debug, Deserialize)]
pub struct Edits {
    /// That module's key.
    pub origin: u64,
    /// The functions whose tuned switches no longer hold.
    pub rewritten: HashSet<SymbolId>,
    /// The size of the functions that are the same in both.
    pub unchanged_instructions: u64,
    /// The size of all that are not rewritten.
    pub kept_instructions: u64,
}

impl ModuleKey {
    /// The options that make the plugin write the key to this file, or each module's into this
    /// folder.
    pub fn options(path: &Path) -> Options {
        Options::default().with(common::KEY, path).flag(common::KEY_DETAILS)
    }

    /// Reads the file that the plugin has written.
    pub fn read(path: &Path) -> Result<Self> {
        ensure!(path.exists(), "no inliner ran on it, or none with the plugin");
        Self::parse(&files::read_text(path)?).context("the plugin gave no key")
    }

    fn parse(text: &str) -> Option<Self> {
        let (line, details) = text.split_once('\n')?;
        let words: Vec<&str> = line.split_whitespace().collect();
        let [hash, state, triple] = words[..] else { return None };
        let hash = u64::from_str_radix(hash, 16).ok()?;
        let details = serde_json::from_str(details).ok()?;
        Some(Self { hash, is_tuned: state == TUNED_WORD, triple: triple.into(), details })
    }
}

/// How well a pack fits some modules, in shares of their code from 0 to 1.
#[derive(Serialize)]
pub struct Fit {
    /// The code that is as it was tuned.
    unchanged: f64,
    /// The code that keeps its tuned decisions, which also has the functions with small edits.
    share: f64,
}

impl Fit {
    pub fn of(keys: &[ModuleKey]) -> Self {
        let all: u64 = keys.iter().map(|key| key.details.instructions).sum();
        let share = |of_edited: fn(&Edits) -> u64| {
            let instructions = keys.iter().map(|key| match &key.details.edits {
                Some(edits) => of_edited(edits),
                None if key.is_tuned => key.details.instructions,
                None => 0,
            });
            instructions.sum::<u64>() as f64 / all.max(1) as f64
        };
        Self {
            unchanged: share(|it| it.unchanged_instructions),
            share: share(|it| it.kept_instructions),
        }
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [unchanged, kept] = [self.unchanged, self.share].map(|it| (100.0 * it).floor());
        write!(out, "{unchanged}% of the code is unchanged, and {kept}% keeps its tuned decisions")
    }
}
