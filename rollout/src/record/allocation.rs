//! The plugin's record of register allocation: a JSON line for each function, which the raw values
//! of its decisions follow. `ffi/llvm/allocation/protocol.toml` defines the lines.

use std::io::{BufRead, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt_support::files;
use rlopt_toolchain::plugin::protocol::allocation::{
    BaselineLine, FunctionLine, HeaderLine, MAX_TOKENS,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::episode::{Decision, Episode, FunctionScore, Probe, RECORDED_CANDIDATES};
use crate::objective::Measure;
use crate::tokens;

/// The name that an episode gives to the number that tells a function's live ranges apart.
pub const RANGE_FEATURE: &str = "range";
const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Function(FunctionLine),
    Baseline(BaselineLine),
}

/// Reads a record. The decisions of a function in which every range found a free register are left
/// out, because they made no difference. So are those of a function that a profile never saw run.
pub fn read(path: &Path, measure: Measure) -> Result<Episode> {
    parse(&files::read(path)?, measure)
        .with_context(|| format!("{} is not a valid record of allocation", path.display()))
}

fn parse(mut bytes: &[u8], measure: Measure) -> Result<Episode> {
    let HeaderLine { mut features, candidates, tokens } = next_line(&mut bytes)?;
    features.push(RANGE_FEATURE.into());
    features.extend(tokens::feature_names(tokens.min(MAX_TOKENS)));
    let mut episode = Episode { features, max_candidates: candidates, ..Episode::default() };
    while !bytes.is_empty() {
        match next_line(&mut bytes)? {
            Line::Function(line) => {
                let values = bytes.split_off(..line.values.saturating_mul(size_of::<f32>()));
                let (values, _) = values.context("it is cut short")?.as_chunks();
                let values: Vec<f32> = values.iter().copied().map(f32::from_le_bytes).collect();
                add_function(&mut episode, line, &values)?;
            }
            Line::Baseline(heuristic) => {
                let last = episode.scores.last_mut().context("a score has no function")?;
                if heuristic.under_pressure {
                    last.against_heuristic = measure.change(last, &heuristic);
                }
            }
        }
    }
    Ok(episode)
}

fn add_function(episode: &mut Episode, line: FunctionLine, values: &[f32]) -> Result<()> {
    let FunctionLine { function, score, cost, outcomes, .. } = line;
    let calls = line.has_profile.then_some(line.calls);
    // A decision is its action, and then a row for each recorded candidate.
    let width = 1 + episode.max_candidates.clamp(1, RECORDED_CANDIDATES) * episode.features.len();
    ensure!(
        values.len().is_multiple_of(width) && [0, values.len() / width].contains(&outcomes.len()),
        "a function does not have the header's shape"
    );
    episode.scores.push(FunctionScore { function, score, cost, calls, against_heuristic: None });
    episode.live_ranges.extend(line.ranges.into_iter().map(|tokens| (function, tokens)));
    episode.opcodes.extend(line.opcodes);
    if !line.under_pressure || calls == Some(0) {
        return Ok(());
    }
    for (step, recorded) in values.chunks(width).enumerate() {
        let probe = outcomes.get(step).map(|&score_with| Probe { score_with, score_without: cost });
        episode.decisions.push(Decision { probe, ..Decision::new(function, recorded[0]) });
        episode.values.extend(&recorded[1..]);
    }
    Ok(())
}

fn next_line<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    let mut line = Vec::new();
    bytes.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}
