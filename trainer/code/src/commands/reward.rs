//! `trainer code reward`

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rlopt_code::reward::RewardFunction;
use rlopt_code::xlcost;
use rlopt_support::{files, text};
use serde::Deserialize;

use super::{FormatOption, RewardOptions};

const MAX_LINE: u64 = 16 << 20;
/// The most lines whose rewards are computed together.
const BATCH: usize = 256;

#[derive(clap::Args)]
#[command(after_help = r#"Example:
  echo '{"candidate": "int a = 1;", "reference": "int b = 1;"}' | trainer code reward --language c"#)]
pub struct Args {
    /// The lines [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    reward: RewardOptions,
    #[command(flatten)]
    text: FormatOption,
}

#[derive(Deserialize)]
struct Request {
    candidate: String,
    reference: String,
}

enum Line {
    Request(Request),
    Blank,
    End,
}

pub fn run(args: Args) -> Result<()> {
    let (name, input): (String, Box<dyn Read>) = match &args.file {
        Some(path) => {
            (path.display().to_string(), Box::new(io::Cursor::new(files::read_text(path)?)))
        }
        None => ("standard input".into(), Box::new(text::decode(io::stdin()))),
    };
    let mut input = BufReader::with_capacity(1 << 16, input);
    let reward_function = args.reward.reward_function();
    let source_code =
        |text: &str| xlcost::source_code(text, args.text.format, Some(args.reward.language));

    let mut batch = Vec::new();
    for number in 1.. {
        match read_line(&mut input) {
            Ok(Line::Request(request)) => batch.push(Request {
                candidate: source_code(&request.candidate),
                reference: source_code(&request.reference),
            }),
            Ok(Line::Blank) => {}
            Ok(Line::End) => break,
            Err(error) => {
                print_rewards(&reward_function, &batch)?;
                return Err(error.context(format!("{name}, line {number}")));
            }
        }
        // A program at the other end of a pipe may wait for this answer before it asks again.
        if input.buffer().is_empty() || batch.len() == BATCH {
            print_rewards(&reward_function, &batch)?;
            batch.clear();
        }
    }
    print_rewards(&reward_function, &batch)
}

fn read_line(input: &mut impl BufRead) -> Result<Line> {
    let mut line = String::new();
    let size = input.take(MAX_LINE).read_line(&mut line)? as u64;
    ensure!(size < MAX_LINE, "it is longer than the limit of 16 MiB");
    match line.trim() {
        "" if size == 0 => Ok(Line::End),
        "" => Ok(Line::Blank),
        json => serde_json::from_str(json)
            .map(Line::Request)
            .context(r#"it is not {"candidate": ..., "reference": ...}"#),
    }
}

fn print_rewards(reward_function: &RewardFunction, batch: &[Request]) -> Result<()> {
    let pairs: Vec<(&str, &str)> =
        batch.iter().map(|request| (&request.candidate[..], &request.reference[..])).collect();
    for reward in reward_function.rewards(&pairs)? {
        writeln!(io::stdout(), "{}", serde_json::to_string(&reward)?)?;
    }
    Ok(())
}
