//! Inlining decisions by the names of their sites, which is how tuning keeps them.
//!
//! A list of decisions in order would be shorter, but one change would shift all that follow it.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::episode::{Decision, symbol_id};
use rlopt_support::files;

/// The id of each decision's site: a hash of its caller, its callee, and how often that pair has
/// come up before.
pub fn site_ids(decisions: &[Decision]) -> Vec<u64> {
    let mut turns = HashMap::new();
    let id = |&Decision { caller, callee, .. }: &Decision| {
        let turn = turns.entry((caller, callee)).and_modify(|turn| *turn += 1).or_insert(0);
        symbol_id([caller, callee, *turn].map(u64::to_le_bytes).as_flattened())
    };
    decisions.iter().map(id).collect()
}

/// Whether to inline, for some sites and for all other sites of some callees. The rest is left to
/// LLVM's heuristic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules(BTreeMap<u64, bool>);

impl Rules {
    /// Sets the rule for a site or a callee.
    pub fn set(&mut self, id: u64, inline: bool) {
        self.0.insert(id & !1, inline);
    }

    /// Leaves a site to its callee's rule.
    pub fn clear(&mut self, id: u64) {
        self.0.remove(&(id & !1));
    }

    /// As the plugin reads them.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|(id, &inline)| (id | u64::from(inline)).to_le_bytes()).collect()
    }

    /// Sixteen hexadecimal digits for each.
    pub fn to_text(&self) -> String {
        self.0.iter().map(|(id, &inline)| format!("{:016x}", id | u64::from(inline))).collect()
    }

    /// The reverse of [`Self::to_text`].
    pub fn from_text(text: &str) -> Result<Self> {
        let (numbers, rest) = text.as_bytes().as_chunks::<16>();
        ensure!(rest.is_empty(), "its rules are cut short");
        let mut rules = Self::default();
        for digits in numbers {
            let rule = u64::from_str_radix(str::from_utf8(digits)?, 16)?;
            rules.set(rule, rule % 2 == 1);
        }
        Ok(rules)
    }
}

/// What the plugin says of a module when it is given `rlopt-key`.
#[derive(Clone, Debug)]
pub struct Identity {
    /// A hash of its content, compiler, target and flags.
    pub key: u64,
    /// Whether there were rules for it.
    pub is_tuned: bool,
    /// Its target.
    pub triple: String,
}

impl Identity {
    /// Reads the plugin's line.
    pub fn read(path: &Path) -> Result<Self> {
        let parse = |line: &str| {
            let [key, state, triple] =
                line.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
            let key = u64::from_str_radix(key, 16).ok()?;
            Some(Self { key, is_tuned: state == "tuned", triple: triple.into() })
        };
        ensure!(path.exists(), "no inliner ran on it, or none with the plugin");
        parse(&files::read_text(path)?).context("the plugin gave no key")
    }
}

const MAGIC: &[u8] = b"RLOPTPAK";

/// Whether a file is a pack of any version.
pub fn is_pack(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// A pack: the file in which the plugin finds each module's rules by its key.
pub fn pack(modules: &BTreeMap<u64, Rules>) -> Vec<u8> {
    const HEADER: usize = 32;
    const ENTRY: usize = 24;
    const VERSION: u32 = 1;
    let (start, mut index, mut data) = (HEADER + ENTRY * modules.len(), Vec::new(), Vec::new());
    for (key, rules) in modules {
        let bytes = rules.to_bytes();
        index.extend([*key, (start + data.len()) as u64].map(u64::to_le_bytes).as_flattened());
        index.extend([bytes.len() as u32, crc32fast::hash(&bytes)].map(u32::to_le_bytes).concat());
        data.extend(bytes);
    }
    [
        MAGIC,
        [VERSION, modules.len() as u32].map(u32::to_le_bytes).as_flattened(),
        &((start + data.len()) as u64).to_le_bytes(),
        [crc32fast::hash(&index), 0].map(u32::to_le_bytes).as_flattened(),
        &index,
        &data,
    ]
    .concat()
}
