//! Pairs of a program and its translation.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rlopt_support::files;
use serde::{Deserialize, Serialize};

use crate::Language;
use crate::model::Tokenizer;
use crate::xlcost::{self, Format};

/// A program of more bytes cannot fit any limit on tokens, so it is not even tokenized.
const MAX_PROGRAM_BYTES: usize = 1 << 20;

/// A program and its translation, both as source code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    /// What the model reads.
    pub source: String,
    /// What it should write.
    pub target: String,
}

/// Reads one file of JSON lines, or two files whose lines pair up. Blank lines do not count.
///
/// Without a `format`, JSON lines are plain, and the format of each line of two files is guessed.
pub fn read(
    paths: &[PathBuf],
    format: Option<Format>,
    target_language: Option<Language>,
) -> Result<Vec<Pair>> {
    let (mut pairs, format) = match paths {
        [path] => (read_json_lines(path)?, format.or(Some(Format::Plain))),
        [sources, targets] => (read_parallel_files(sources, targets)?, format),
        _ => bail!("give one file of JSON lines, or a file of sources and a file of targets"),
    };
    ensure!(!pairs.is_empty(), "{} has no pairs", paths[0].display());
    for pair in &mut pairs {
        pair.source = xlcost::source_code(&pair.source, format, None);
        pair.target = xlcost::source_code(&pair.target, format, target_language);
    }
    Ok(pairs)
}

/// Both programs of every pair.
pub fn programs(pairs: &[Pair]) -> impl Iterator<Item = &str> + Send {
    pairs.iter().flat_map(|pair| [pair.source.as_str(), pair.target.as_str()])
}

fn read_json_lines(path: &Path) -> Result<Vec<Pair>> {
    let mut pairs = Vec::new();
    for (number, line) in numbered_lines(path)? {
        let pair = serde_json::from_str(&line).with_context(|| {
            format!(r#"{}:{number} is not {{"source": ..., "target": ...}}"#, path.display())
        })?;
        pairs.push(pair);
    }
    Ok(pairs)
}

fn read_parallel_files(source_file: &Path, target_file: &Path) -> Result<Vec<Pair>> {
    let (sources, targets) = (numbered_lines(source_file)?, numbered_lines(target_file)?);
    ensure!(
        sources.len() == targets.len(),
        "{} has {} programs but {} has {}; their lines must pair up",
        source_file.display(),
        sources.len(),
        target_file.display(),
        targets.len()
    );
    let mut pairs = Vec::new();
    for ((_, source), (_, target)) in sources.iter().zip(&targets) {
        pairs.push(Pair { source: source.trim().into(), target: target.trim().into() });
    }
    Ok(pairs)
}

/// The lines of a file that are not blank, each with its number.
fn numbered_lines(path: &Path) -> Result<Vec<(usize, String)>> {
    let text = files::read_text(path)?.replace("\r\n", "\n");
    let numbered = (1..).zip(text.split(['\n', '\r']).map(String::from));
    Ok(numbered.filter(|(_, line)| !line.trim().is_empty()).collect())
}

/// The limits on the length of a pair.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct MaxLengths {
    /// Leave out a pair whose source has more tokens
    #[arg(long, value_name = "TOKENS", default_value_t = 512, value_parser = clap::value_parser!(u16).range(2..=8192))]
    pub max_source: u16,
    /// Leave out a pair whose target has more tokens, and end an output there
    #[arg(long, value_name = "TOKENS", default_value_t = 512, value_parser = clap::value_parser!(u16).range(2..=8192))]
    pub max_target: u16,
}

/// A pair with its tokens.
pub struct Example {
    /// The two programs as text.
    pub pair: Pair,
    /// The source's tokens.
    pub source: Vec<i64>,
    /// The target's tokens, which end with the end-of-sequence token.
    pub target: Vec<i64>,
}

/// Tokenizes the pairs that fit. The others are left out, because a program that was cut short
/// would not compile.
pub fn tokenize(
    pairs: &[Pair],
    tokenizer: &Tokenizer,
    lengths: MaxLengths,
) -> Result<Vec<Example>> {
    let MaxLengths { max_source, max_target } = lengths;
    let mut examples = Vec::new();
    for pair in pairs {
        if pair.source.len().max(pair.target.len()) > MAX_PROGRAM_BYTES {
            continue;
        }
        let (source, target) = (tokenizer.encode(&pair.source)?, tokenizer.encode(&pair.target)?);
        if source.len() <= max_source.into() && target.len() <= max_target.into() {
            examples.push(Example { pair: pair.clone(), source, target });
        }
    }
    ensure!(
        !examples.is_empty(),
        "none of the {} pairs fits --max-source {max_source} and --max-target {max_target}",
        pairs.len()
    );
    Ok(examples)
}
