//! A module's decisions, as the plugin records them in an LLVM training log.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::files;

/// A function's identity: the FNV-1a hash of its symbol.
pub type SymbolId = u64;

/// The identity of a symbol, as the plugin computes it.
pub fn symbol_id(name: &[u8]) -> SymbolId {
    name.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

/// One answer to the compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    /// The function being compiled.
    pub caller: SymbolId,
    /// The function that might be inlined.
    pub callee: SymbolId,
    /// The answer: 1 to inline.
    pub action: u32,
}

/// All decisions in one compilation, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Episode {
    /// The features' names.
    pub features: Vec<String>,
    /// The features' values, decision by decision, as a model converts them.
    pub values: Vec<f32>,
    /// The decisions.
    pub decisions: Vec<Decision>,
}

#[derive(Deserialize)]
struct Header {
    features: Vec<Spec>,
}

#[derive(Deserialize)]
struct Spec {
    name: String,
    r#type: String,
    shape: Vec<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Record {
    Context(String),
    Observation(usize),
}

impl Episode {
    /// Reads a recording.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read(path)?)
            .with_context(|| format!("{} is not a valid episode", path.display()))
    }

    fn parse(mut log: &[u8]) -> Result<Self> {
        let header: Header = line(&mut log)?;
        match line(&mut log)? {
            Record::Context(context) if context == "rlopt-episode-1" => {}
            _ => bail!("it was not recorded by this version of the plugin"),
        }
        for spec in &header.features {
            ensure!(
                spec.r#type == "int64_t" && spec.shape == [1],
                "the feature {} is not one int64",
                spec.name
            );
        }
        let mut features: Vec<String> = header.features.into_iter().map(|spec| spec.name).collect();
        let columns = features.len();
        // The action comes last.
        let extra = features.split_off(columns.saturating_sub(3));
        ensure!(
            matches!(&extra[..], [a, b, _] if a == "caller_id" && b == "callee_id"),
            "it names no functions"
        );

        let mut episode = Self { features, ..Self::default() };
        while !log.is_empty() {
            let index = episode.decisions.len();
            ensure!(
                matches!(line(&mut log)?, Record::Observation(found) if found == index),
                "decision {index} is missing"
            );
            let record = log
                .split_off(..8 * columns + 1)
                .with_context(|| format!("decision {index} is cut short"))?;
            let (values, ids) = record.as_chunks().0.split_at(columns - 3);
            episode.values.extend(values.iter().map(|&bytes| i64::from_le_bytes(bytes) as f32));
            let [caller, callee, action] = [0, 1, 2].map(|i| u64::from_le_bytes(ids[i]));
            episode.decisions.push(Decision { caller, callee, action: action.try_into()? });
        }
        Ok(episode)
    }

    /// The features of one decision.
    pub fn row(&self, decision: usize) -> &[f32] {
        &self.values[decision * self.features.len()..][..self.features.len()]
    }
}

fn line<T: serde::de::DeserializeOwned>(log: &mut &[u8]) -> Result<T> {
    let end = log.iter().position(|&byte| byte == b'\n').context("it is cut short")?;
    Ok(serde_json::from_slice(log.split_off(..=end).unwrap_or_default())?)
}
