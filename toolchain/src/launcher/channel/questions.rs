//! Reads the inliner's questions, and evens out what LLVM's releases put into them.

use std::collections::HashMap;
use std::io::{BufReader, PipeReader};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::plugin::protocol::inlining::DEFAULT_FEATURE;
use crate::training_log::{Column, Reader, Record};

const BLOCK_COUNT: &str = "callee_basic_block_count";
const CONDITIONAL_BLOCKS: &str = "callee_conditionally_executed_blocks";
const BORROWED_BODIES: [&str; 2] = ["is_callee_avail_external", "is_caller_avail_external"];
/// The features that came with LLVM 19. Earlier releases get 0 for them.
const NEWER_FEATURES: [&str; 3] =
    ["switch_default_dest_penalty", BORROWED_BODIES[0], BORROWED_BODIES[1]];

/// Where a compiler puts the decision of LLVM's own heuristic. Vendors number their releases as
/// they like, so this is found by trying.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Dialect {
    /// In the feature that is meant for it.
    Intact,
    /// By mistake, over the number of the callee's blocks. Older releases do that.
    DefaultInBlockCount,
}

pub(super) struct Questions {
    reader: Reader<BufReader<PipeReader>>,
    dialect: Dialect,
    /// The features of the current module.
    columns: HashMap<String, Column>,
    observation: Vec<u8>,
}

impl Questions {
    pub fn new(pipe: PipeReader, dialect: Dialect) -> Self {
        let reader = Reader::new(BufReader::new(pipe));
        Self { reader, dialect, columns: HashMap::new(), observation: Vec::new() }
    }

    /// The next question, or none once the compiler has closed the channel.
    pub fn next(&mut self) -> Result<Option<Question<'_>>> {
        while let Some(record) = self.reader.record().context("LLVM's channel")? {
            match record {
                Record::Header(header) => {
                    self.columns = header.integers().map(|(name, it)| (name.into(), it)).collect();
                }
                Record::Context(_) => {}
                Record::Observation(bytes) => {
                    bytes.clone_into(&mut self.observation);
                    return Ok(Some(Question(self)));
                }
            }
        }
        Ok(None)
    }
}

/// The features of one call site.
pub(super) struct Question<'a>(&'a Questions);

impl Question<'_> {
    /// A feature's value, unless it is not one of LLVM's.
    pub fn feature(&self, name: &str) -> Option<i64> {
        match (self.0.dialect, name) {
            (Dialect::DefaultInBlockCount, DEFAULT_FEATURE) => self.as_sent(BLOCK_COUNT),
            // The true number is lost. Nearly every block but the entry follows a condition.
            (Dialect::DefaultInBlockCount, BLOCK_COUNT) => {
                Some(self.as_sent(CONDITIONAL_BLOCKS)? + 1)
            }
            _ => self.as_sent(name).or(NEWER_FEATURES.contains(&name).then_some(0)),
        }
    }

    pub fn llvm_inlines(&self) -> bool {
        self.feature(DEFAULT_FEATURE).is_some_and(|value| value != 0)
    }

    /// Whether the caller or the callee has a body only for inlining, as a C99 inline function has.
    pub fn has_borrowed_body(&self) -> bool {
        BORROWED_BODIES.iter().any(|name| self.as_sent(name) == Some(1))
    }

    fn as_sent(&self, name: &str) -> Option<i64> {
        Some(self.0.columns.get(name)?.get(&self.0.observation))
    }
}
