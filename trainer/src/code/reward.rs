//! `trainer code reward`

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rlopt_code::xlcost;
use rlopt_support::files;
use serde::Deserialize;

use super::JudgeOptions;

const MAX_LINE: u64 = 16 << 20;
/// The most lines that are judged together.
const BATCH: usize = 256;

#[derive(clap::Args)]
#[command(after_help = r#"Example:
  echo '{"candidate": "int a = 1;", "reference": "int b = 1;"}' | trainer code reward --language c"#)]
pub struct Args {
    /// The lines [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    judge: JudgeOptions,
}

#[derive(Deserialize)]
struct Line {
    candidate: String,
    reference: String,
}

pub fn run(args: Args) -> Result<()> {
    let (name, input): (String, Box<dyn Read>) = match &args.file {
        Some(path) => {
            (path.display().to_string(), Box::new(io::Cursor::new(files::read_text(path)?)))
        }
        None => ("standard input".into(), Box::new(io::stdin())),
    };
    let (judge, mut input) = (args.judge.judge(), BufReader::with_capacity(1 << 16, input));
    let mut waiting: Vec<[String; 2]> = Vec::new();
    for number in 1.. {
        let next = next_line(&mut input).with_context(|| format!("{name}, line {number}"));
        if let Ok(Some(Some(Line { candidate, reference }))) = &next {
            waiting.push(
                [candidate, reference].map(|it| xlcost::source(it, Some(args.judge.language))),
            );
        }
        // A program at the other end of a pipe may wait for this answer before it asks again.
        if next.is_err() || input.buffer().is_empty() || waiting.len() == BATCH {
            let pairs: Vec<_> = waiting.iter().map(|[a, b]| (&a[..], &b[..])).collect();
            for reward in judge.rewards(&pairs)? {
                writeln!(io::stdout(), "{}", serde_json::to_string(&reward)?)?;
            }
            waiting.clear();
        }
        if next?.is_none() {
            break;
        }
    }
    Ok(())
}

/// None at the end, and nothing for a blank line.
fn next_line(input: &mut impl BufRead) -> Result<Option<Option<Line>>> {
    let mut line = String::new();
    let size = input.take(MAX_LINE).read_line(&mut line)? as u64;
    ensure!(size < MAX_LINE, "it is longer than the limit of 16 MiB");
    let text = line.trim_start_matches('\u{feff}').trim();
    let parsed = (!text.is_empty()).then(|| serde_json::from_str(text)).transpose();
    let parsed = parsed.context(r#"it is not {"candidate": ..., "reference": ...}"#)?;
    Ok((size > 0).then_some(parsed))
}
