//! A module's decisions, as the plugin records them in an LLVM training log.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::log::{Column, Reader, Record};
use crate::study::Study;
use rlopt_support::files;

/// A function's identity: the FNV-1a hash of its symbol.
pub type SymbolId = u64;

/// The identity of a symbol, as the plugin computes it.
pub fn symbol_id(name: &[u8]) -> SymbolId {
    name.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

/// One answer to the compiler.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Decision {
    /// The function being compiled.
    pub caller: SymbolId,
    /// The function that might be inlined.
    pub callee: SymbolId,
    /// The answer, such as 1 to inline.
    pub action: f32,
    /// Whether it was so obvious that no policy is asked.
    pub forced: bool,
}

/// All decisions in one compilation, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Episode {
    /// The features' names.
    pub features: Vec<String>,
    /// The features' values, decision by decision, as a model converts them. A choice among
    /// candidates has them for each.
    pub values: Vec<f32>,
    /// The decisions.
    pub decisions: Vec<Decision>,
    /// What a study of register allocation adds.
    pub study: Study,
}

impl Episode {
    /// Reads the plugin's recording.
    pub fn read(path: &Path) -> Result<Self> {
        let read = |bytes: &[u8]| {
            let (episode, context) = Self::parse(bytes, "inlining_decision")?;
            ensure!(
                context == "rlopt-episode-1",
                "it was not recorded by this version of the plugin"
            );
            Ok(episode)
        };
        read(&files::read(path)?)
            .with_context(|| format!("{} is not a valid episode", path.display()))
    }

    /// Reads any LLVM training log, in which `action` names the decision, and returns its last
    /// context too. Only tensors of one 64-bit integer are features.
    pub fn parse(log: &[u8], action: &str) -> Result<(Self, String)> {
        let mut reader = Reader::new(log);
        let Some(Record::Header(header)) = reader.record()? else { bail!("it is empty") };
        let action_column = header
            .column(action)
            .with_context(|| format!("it has no tensor {action} of one int64"))?;
        let ids = ["caller_id", "callee_id", "forced"];
        let [caller, callee, forced] = ids.map(|name| header.column(name));
        let is_feature = |(name, _): &(&str, _)| *name != action && !ids.contains(name);
        let (features, columns): (Vec<_>, Vec<_>) = header
            .integers()
            .filter(is_feature)
            .map(|(name, column)| (name.to_owned(), column))
            .unzip();

        let (mut episode, mut context) = (Self { features, ..Self::default() }, String::new());
        while let Some(record) = reader
            .record()
            .with_context(|| format!("after decision {}", episode.decisions.len()))?
        {
            match record {
                Record::Header(_) => bail!("it has two headers"),
                Record::Context(name) => context = name,
                Record::Observation(bytes) => {
                    episode.values.extend(columns.iter().map(|column| column.get(bytes) as f32));
                    let id = |column: Option<Column>| {
                        column.map_or(0, |column| column.get(bytes) as u64)
                    };
                    let action = action_column.get(bytes) as f32;
                    episode.decisions.push(Decision {
                        caller: id(caller),
                        callee: id(callee),
                        action,
                        forced: id(forced) != 0,
                    });
                }
            }
        }
        Ok((episode, context))
    }

    /// The indices of the decisions that were not forced.
    pub fn choices(&self) -> impl Iterator<Item = usize> {
        (0..self.decisions.len()).filter(|&step| !self.decisions[step].forced)
    }

    /// Where each of these features is in a row.
    pub fn columns(&self, names: &[String]) -> Result<Vec<usize>> {
        let column = |name| {
            self.features
                .iter()
                .position(|other| other == name)
                .with_context(|| format!("the feature {name} was not recorded"))
        };
        names.iter().map(column).collect()
    }

    /// Some features of one decision, candidate by candidate.
    pub fn pick(&self, decision: usize, columns: &[usize]) -> impl Iterator<Item = f32> {
        let candidates = self.row(decision).chunks(self.features.len().max(1));
        candidates.flat_map(|row| columns.iter().map(|&column| row[column]))
    }

    /// The features of one decision.
    pub fn row(&self, decision: usize) -> &[f32] {
        let width = self.values.len() / self.decisions.len();
        &self.values[decision * width..][..width]
    }
}
