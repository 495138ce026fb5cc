//! What the plugin records of register allocation. `ffi/llvm/Study.cpp` writes it.

use std::io::{BufRead, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::episode::{Decision, Episode, SymbolId, symbol_id};
use rlopt_support::files;
use rlopt_toolchain::plugin::Options;

/// The recorded feature that tells a function's live ranges apart.
pub const RANGE: &str = "range";

/// What an episode of register allocation has besides its decisions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Study {
    /// The most candidates of a decision.
    pub candidates: usize,
    /// Each function's allocation score. A batch has only those with decisions.
    pub scores: Vec<(SymbolId, f64)>,
    /// From a batch: for each function that LLVM cannot give all its registers, the score as a
    /// multiple of LLVM's own.
    pub ratios: Vec<f64>,
    /// If the decisions are probes: for each, its function's score, and that with the probe's action.
    pub probes: Vec<[f64; 2]>,
    /// If they were asked for: the tokens of each live range before allocation, by function.
    pub ranges: Vec<(SymbolId, Vec<f32>)>,
    /// The names of the opcodes in its tokens.
    pub opcodes: Vec<String>,
}

impl Study {
    /// The module's allocation score.
    pub fn score(&self) -> f64 {
        self.scores.iter().map(|function| function.1).sum()
    }
}

/// Options that record only the scores, with a policy's options or as stock clang compiles.
pub fn scoring(policy: Option<&Options>, record: &Path) -> Options {
    let options = policy.cloned().unwrap_or_else(|| Options::default().flag("keep-inliner"));
    options.with("study", Some("scores")).with("record", Some(record))
}

/// The recorded features that hold this many tokens: `opcodes.0`, `is_use.0` and so on.
pub fn token_features(tokens: usize) -> impl Iterator<Item = String> {
    let parts =
        |index| ["opcodes", "is_use", "is_def", "frequency"].map(|part| format!("{part}.{index}"));
    (0..tokens).flat_map(parts)
}

/// How a token records an opcode. Zero is padding.
pub fn opcode_id(name: &str) -> u32 {
    1 + (symbol_id(name.as_bytes()) % 0xff_ffff) as u32
}

#[derive(Deserialize)]
struct Header {
    features: Vec<String>,
    candidates: usize,
    tokens: usize,
}

/// In a batch, the line after a function's: what LLVM's heuristic made of it.
#[derive(Deserialize)]
struct Usual {
    usual: f64,
    under_pressure: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Function(Function),
    Usual(Usual),
}

/// A line, which `values` floats follow.
#[derive(Deserialize)]
struct Function {
    function: SymbolId,
    score: f64,
    under_pressure: bool,
    outcomes: Vec<f64>,
    ranges: Vec<Vec<f32>>,
    opcodes: Vec<String>,
    values: usize,
}

/// Reads a record. The decisions of a function in which every range found a free register are left out.
pub fn read(path: &Path) -> Result<Episode> {
    parse(&files::read(path)?).with_context(|| format!("{} is not a valid study", path.display()))
}

fn parse(mut bytes: &[u8]) -> Result<Episode> {
    let Header { mut features, candidates, tokens } = line(&mut bytes)?;
    features.extend([RANGE.into()].into_iter().chain(token_features(tokens.min(64))));
    let width = 1 + candidates.clamp(1, 2) * features.len();
    let mut episode =
        Episode { features, study: Study { candidates, ..Study::default() }, ..Episode::default() };
    while !bytes.is_empty() {
        let Function { function, score, under_pressure, outcomes, ranges, opcodes, values } =
            match line(&mut bytes)? {
                Line::Function(function) => function,
                Line::Usual(Usual { usual, under_pressure }) => {
                    let own = episode.study.scores.last().context("a score has no function")?.1;
                    episode
                        .study
                        .ratios
                        .extend((under_pressure && usual > 0.0).then(|| own / usual));
                    continue;
                }
            };
        let floats = bytes.split_off(..values.saturating_mul(4)).context("it is cut short")?;
        let count = values / width;
        ensure!(
            count * width == values && [0, count].contains(&outcomes.len()),
            "a function does not have the header's shape"
        );
        episode.study.scores.push((function, score));
        episode.study.ranges.extend(ranges.into_iter().map(|tokens| (function, tokens)));
        episode.study.opcodes.extend(opcodes);
        if !under_pressure {
            continue;
        }
        episode.study.probes.extend(outcomes.iter().map(|&outcome| [score, outcome]));
        for record in floats.as_chunks().0.chunks(width) {
            let action = f32::from_le_bytes(record[0]);
            episode.decisions.push(Decision { caller: function, action, ..Decision::default() });
            episode.values.extend(record[1..].iter().map(|&bytes| f32::from_le_bytes(bytes)));
        }
    }
    Ok(episode)
}

fn line<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    let mut line = Vec::new();
    bytes.take(16 << 20).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}
