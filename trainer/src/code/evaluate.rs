//! `trainer code evaluate`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_code::data::{self, Example};
use rlopt_code::model::{Choice, Model};
use rlopt_code::run::Folder;
use rlopt_code::scores::Scores;
use rlopt_support::files;
use serde_json::{Value, json};

use super::{DataOptions, JudgeOptions, read_model};
use rlopt_support::progress::Progress;

/// Sources that are translated together.
const BATCH: usize = 32;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  trainer code evaluate test.java test.cpp --language cpp --model tuned -o results")]
pub struct Args {
    #[command(flatten)]
    data: DataOptions,
    /// The policy: a run, a model's folder, or a name on the Hugging Face Hub
    #[arg(long, value_name = "MODEL")]
    model: PathBuf,
    /// The model to compare it with [default: for a run, the one that it began with]
    #[arg(long, value_name = "MODEL")]
    reference: Option<PathBuf>,
    #[command(flatten)]
    judge: JudgeOptions,
    /// The folder for outputs.jsonl and scores.json
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let pairs = data::read(&args.data.files, Some(args.judge.language))?;
    let start = Some(Folder(args.model.clone()).checkpoint(0)).filter(|start| start.exists());
    let policy = read_model(&args.model)?;
    let reference = args.reference.or(start).map(|name| read_model(&name)).transpose()?;
    let (examples, judge) = (args.data.examples(&pairs, &policy)?, args.judge.judge());

    let length = args.data.lengths.max_target.into();
    let mut sides = vec![("policy", translate(&policy, &examples, length)?)];
    if let Some(reference) = &reference {
        sides.push(("reference", translate(reference, &examples, length)?));
    }
    let gold = || examples.iter().map(|example| &example.pair.target[..]);
    sides.push(("gold", gold().map(String::from).collect()));

    let mut lines: Vec<Value> =
        examples.iter().map(|it| json!({"source": it.pair.source})).collect();
    let mut summary =
        json!({"pairs": examples.len(), "given": pairs.len(), "checker": judge.checker()});
    let mut table = format!("{:<10} compiles    exact     BLEU   syntax data flow\n", "");
    for (name, texts) in &sides {
        let compared: Vec<_> = texts.iter().map(String::as_str).zip(gold()).collect();
        let rewards = judge.rewards(&compared)?;
        for ((line, text), reward) in lines.iter_mut().zip(texts).zip(&rewards) {
            line[name] = json!(reward);
            line[name]["code"] = json!(text);
        }
        let scores @ Scores { compile_rate, exact_match, bleu, syntax, dataflow } =
            Scores::of(&compared, &rewards);
        let cells = [compile_rate, exact_match, bleu, syntax, dataflow]
            .map(|it| format!("{:>8.1}%", 100.0 * it));
        table += &format!("{name:<10}{}\n", cells.concat());
        summary[name] = json!(scores);
    }
    let lines: String = lines.iter().map(|line| format!("{line}\n")).collect();
    files::write(&args.output.join("outputs.jsonl"), lines.as_bytes())?;
    files::write(&args.output.join("scores.json"), &serde_json::to_vec_pretty(&summary)?)?;
    Ok(writeln!(std::io::stdout(), "{table}on {} pairs", examples.len())?)
}

/// The likeliest token each time. Sources of like length go together.
fn translate(model: &Model, examples: &[Example], length: usize) -> Result<Vec<String>> {
    let sources = examples.iter().map(|example| model.tokenizer.encode(&example.pair.source));
    let mut sources: Vec<(Vec<i64>, usize)> =
        sources.collect::<Result<Vec<_>>>()?.into_iter().zip(0..).collect();
    sources.sort_by_key(|source| source.0.len());
    let progress = Progress::new("Translating", sources.len().div_ceil(BATCH));
    let mut texts = vec![String::new(); sources.len()];
    for batch in sources.chunks(BATCH) {
        let tokens: Vec<&[i64]> = batch.iter().map(|source| &source.0[..]).collect();
        for (output, (_, index)) in
            model.generate(&tokens, 1, length, Choice::Greedy).iter().zip(batch)
        {
            texts[*index] = model.tokenizer.decode(output)?;
        }
        progress.step();
    }
    Ok(texts)
}
