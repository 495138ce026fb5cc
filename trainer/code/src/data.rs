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

/// Reads one file of JSON lines, or two files whose lines pair up.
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
    let text = files::read_text(path)?;
    for (number, line) in programs_by_line(&text) {
        let pair = serde_json::from_str(line).with_context(|| {
            format!(r#"{}:{number} is not {{"source": ..., "target": ...}}"#, path.display())
        })?;
        pairs.push(pair);
    }
    Ok(pairs)
}

/// Line N of one file goes with line N of the other. A line that is blank in only one of them could
/// be a missing program or a stray line break, and a wrong guess would shift all later pairs.
fn read_parallel_files(source_file: &Path, target_file: &Path) -> Result<Vec<Pair>> {
    let (source_text, target_text) =
        (files::read_text(source_file)?, files::read_text(target_file)?);
    let (mut sources, mut targets) =
        (programs_by_line(&source_text), programs_by_line(&target_text));
    let mut pairs = Vec::new();
    let (number, lacking_file) = loop {
        match (sources.next(), targets.next()) {
            (None, None) => return Ok(pairs),
            (Some((number, source)), Some((other, target))) if number == other => {
                pairs.push(Pair { source: source.into(), target: target.into() });
            }
            (Some((number, _)), Some((other, _))) if number < other => break (number, target_file),
            (Some((number, _)), None) => break (number, target_file),
            (_, Some((number, _))) => break (number, source_file),
        }
    };
    let cause = format!("{}:{number} has no program", lacking_file.display());
    let (source_name, target_name) = (source_file.display(), target_file.display());
    match [&source_text, &target_text].map(|text| programs_by_line(text).count()) {
        [sources, targets] if sources != targets => bail!(
            "{source_name} has {sources} programs but {target_name} has {targets}; their lines must pair up, but {cause}"
        ),
        _ => bail!("the lines of {source_name} and {target_name} must pair up, but {cause}"),
    }
}

/// The lines that are not blank, trimmed, each with its number.
fn programs_by_line(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // A carriage return inside a program does not end its line, unless no line ends otherwise.
    let ending = if text.trim_end().contains('\n') { '\n' } else { '\r' };
    // Files that were joined with `cat` have a byte-order mark in the middle.
    let lines = text.split(ending).map(|line| line.trim_start_matches('\u{feff}').trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The pairs of two files as `source=target`, or the error without the files' folder.
    fn pairs(sources: &str, targets: &str) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        let paths = [("s", sources), ("t", targets)].map(|(name, text)| {
            std::fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name)
        });
        let prefix = format!("{}/", folder.path().display());
        let pairs =
            read(&paths, None, None).map_err(|error| error.to_string().replace(&prefix, ""))?;
        Ok(Vec::from_iter(pairs.iter().map(|it| format!("{}={}", it.source, it.target))).join(" "))
    }

    #[test]
    fn line_endings_marks_and_shared_blank_lines_shift_no_pair() {
        for sources in
            ["a\n\nb", "\u{feff}a\r\n \r\nb\r\n\r\n", "a\r\rb\r", "a\r\r\n\r\r\n\u{feff}b\n"]
        {
            assert_eq!(pairs(sources, "1\n\n2\n").unwrap(), "a=1 b=2", "{sources:?}");
        }
        assert_eq!(pairs("a\rb\nc\n", "1\n2\r3\n").unwrap(), "a\rb=1 c=2\r3");
    }

    #[test]
    fn a_program_without_its_partner_is_refused() {
        for (sources, targets, message) in [
            (
                "a\n\nc\nd\n",
                "1\n2\n\n4\n",
                "the lines of s and t must pair up, but s:2 has no program",
            ),
            ("a\nb\n", "\n1\n2\n", "the lines of s and t must pair up, but t:1 has no program"),
            (
                "a\nb\n",
                "1\n",
                "s has 2 programs but t has 1; their lines must pair up, but t:2 has no program",
            ),
            (
                "a\n",
                "1\n2\n",
                "s has 1 programs but t has 2; their lines must pair up, but s:2 has no program",
            ),
        ] {
            assert_eq!(pairs(sources, targets).unwrap_err(), message);
        }
    }
}
