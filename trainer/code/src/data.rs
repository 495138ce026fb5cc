//! Pairs of a program and its translation.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rlopt_support::files;
use serde::{Deserialize, Serialize};

use crate::model::Tokenizer;
use crate::reward::Language;
use crate::xlcost;

/// Both sides, as source code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    /// What the model reads.
    pub source: String,
    /// What it should write.
    pub target: String,
}

/// Reads one file of JSON lines, or two files whose lines pair up. Blank lines do not count.
pub fn read(paths: &[PathBuf], language: Option<Language>) -> Result<Vec<Pair>> {
    let pairs: Vec<Pair> = match paths {
        [path] => {
            let parse = |(number, line): (usize, String)| {
                serde_json::from_str(&line).with_context(|| {
                    format!(
                        r#"{}:{number} is not {{"source": ..., "target": ...}}"#,
                        path.display()
                    )
                })
            };
            lines(path)?.into_iter().map(parse).collect::<Result<_>>()?
        }
        [first, second] => {
            let (sources, targets) = (lines(first)?, lines(second)?);
            ensure!(
                sources.len() == targets.len(),
                "{} has {} programs but {} has {}; their lines must pair up",
                first.display(),
                sources.len(),
                second.display(),
                targets.len()
            );
            let pair = |((_, source), (_, target)): ((_, String), (_, String))| Pair {
                source: xlcost::source(source.trim(), None),
                target: xlcost::source(target.trim(), language),
            };
            sources.into_iter().zip(targets).map(pair).collect()
        }
        _ => bail!("give one file of JSON lines, or a file of sources and a file of targets"),
    };
    ensure!(!pairs.is_empty(), "{} has no pairs", paths[0].display());
    Ok(pairs)
}

fn lines(path: &Path) -> Result<Vec<(usize, String)>> {
    let text = files::read_text(path)?.replace("\r\n", "\n");
    let numbered = (1..).zip(text.split(['\n', '\r']).map(String::from));
    Ok(numbered.filter(|(_, line)| !line.trim().is_empty()).collect())
}

/// The longest pairs that are used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Lengths {
    /// Leave out a pair whose source has more tokens
    #[arg(long, value_name = "TOKENS", default_value_t = 512, value_parser = clap::value_parser!(u16).range(2..=8192))]
    pub max_source: u16,
    /// Leave out a pair whose target has more tokens, and end an output there
    #[arg(long, value_name = "TOKENS", default_value_t = 512, value_parser = clap::value_parser!(u16).range(2..=8192))]
    pub max_target: u16,
}

/// A pair, and its tokens.
pub struct Example {
    /// Its text.
    pub pair: Pair,
    /// The source's tokens.
    pub source: Vec<i64>,
    /// The target's, with the end mark.
    pub target: Vec<i64>,
}

/// The pairs that fit. A program that was cut short would not compile, so none is.
pub fn encode(pairs: &[Pair], tokenizer: &Tokenizer, lengths: Lengths) -> Result<Vec<Example>> {
    let Lengths { max_source, max_target } = lengths;
    let mut examples = Vec::new();
    let could_fit = |pair: &&Pair| pair.source.len().max(pair.target.len()) <= 1 << 20;
    for pair in pairs.iter().filter(could_fit) {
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
