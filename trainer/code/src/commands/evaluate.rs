//! `trainer code evaluate`

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_code::data::Example;
use rlopt_code::evaluation::{Evaluation, Scores, translate};
use rlopt_code::run::Checkpoints;
use rlopt_support::files;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{DataOptions, RewardOptions, read_model};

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
    reward: RewardOptions,
    /// The folder for outputs.jsonl and scores.json
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let [outputs_path, scores_path] =
        ["outputs.jsonl", "scores.json"].map(|name| args.output.join(name));
    for path in [&outputs_path, &scores_path] {
        files::ensure_not_input(path, &args.data.files)?;
        files::ensure_replaceable(path, is_result, "is not the result of an evaluation")?;
    }
    let pairs = args.data.pairs(Some(args.reward.language))?;
    let policy = read_model(&args.model)?;
    let first_checkpoint = Checkpoints::new(&args.model).path(0);
    let reference = match &args.reference {
        Some(name) => Some(read_model(name)?),
        None if first_checkpoint.exists() => Some(read_model(&first_checkpoint)?),
        None => None,
    };
    let examples = args.data.examples(&pairs, &policy)?;
    let reward_function = args.reward.reward_function();
    let evaluate = |translations| Evaluation::new(translations, &examples, &reward_function);

    let max_length = args.data.lengths.max_target.into();
    let mut evaluations = vec![("policy", evaluate(translate(&policy, &examples, max_length)?)?)];
    if let Some(reference) = &reference {
        evaluations.push(("reference", evaluate(translate(reference, &examples, max_length)?)?));
    }
    let targets = examples.iter().map(|example| example.pair.target.clone());
    evaluations.push(("gold", evaluate(targets.collect())?));

    write_outputs(&outputs_path, &examples, &evaluations)?;
    let mut summary = json!({"pairs": examples.len(), "given": pairs.len(), "checker": reward_function.checker()});
    for (name, evaluation) in &evaluations {
        summary[name] = json!(evaluation.scores);
    }
    files::write(&scores_path, &serde_json::to_vec_pretty(&summary)?)?;
    Ok(writeln!(std::io::stdout(), "{}on {} pairs", table(&evaluations), examples.len())?)
}

/// Whether a file is either of the two that an evaluation writes. Both begin with an object that has
/// the policy's results and the gold ones.
fn is_result(file: &[u8]) -> bool {
    let mut objects =
        serde_json::Deserializer::from_slice(file).into_iter::<HashMap<String, IgnoredAny>>();
    let Some(Ok(first)) = objects.next() else { return false };
    let has = |key: &str| first.contains_key(key);
    has("policy") && has("gold") && (has("source") || has("checker"))
}

/// Writes a line for each example, with its source and each of its translations.
fn write_outputs(
    path: &Path,
    examples: &[Example],
    evaluations: &[(&str, Evaluation)],
) -> Result<()> {
    let mut lines = String::new();
    for (index, example) in examples.iter().enumerate() {
        let mut line = json!({"source": example.pair.source});
        for (name, evaluation) in evaluations {
            line[name] = json!(evaluation.rewards[index]);
            line[name]["code"] = json!(evaluation.translations[index]);
        }
        lines += &format!("{line}\n");
    }
    files::write(path, lines.as_bytes())
}

fn table(evaluations: &[(&str, Evaluation)]) -> String {
    let mut table = format!("{:<10} compiles    exact     BLEU   syntax data flow\n", "");
    for (name, evaluation) in evaluations {
        let Scores { compile_rate, exact_match, bleu, syntax, dataflow } = evaluation.scores;
        table += &format!("{name:<10}");
        for score in [compile_rate, exact_match, bleu, syntax, dataflow] {
            table += &format!("{:>8.1}%", 100.0 * score);
        }
        table.push('\n');
    }
    table
}
