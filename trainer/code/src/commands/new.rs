//! `trainer code new`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rlopt_code::data;
use rlopt_code::model::{Model, Tokenizer};

use super::FormatOption;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trainer code new pairs.jsonl -o untrained")]
pub struct Args {
    /// The pairs that its vocabulary is learned from, as for `finetune`
    #[arg(required = true, num_args = 1..=2, value_name = "PAIRS")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    text: FormatOption,
    /// The new folder to write
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// The size of its states, a multiple of 32
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = 32..=1024)]
    width: i64,
    /// The layers of the encoder, and of the decoder
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = 1..=24)]
    layers: i64,
    /// The most tokens in its vocabulary
    #[arg(long, value_name = "N", default_value_t = 2048, value_parser = 261..=65536)]
    vocabulary: i64,
    /// The seed of its weights
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub fn run(args: Args) -> Result<()> {
    let output = args.output.display();
    ensure!(args.width % 32 == 0, "--width must be a multiple of 32");
    ensure!(!args.output.exists(), "{output} exists already");
    let pairs = data::read(&args.files, args.text.format, None)?;
    let tokenizer = Tokenizer::learn(data::programs(&pairs), args.vocabulary as usize)?;
    let model = Model::new(tokenizer, args.width, args.layers, args.seed);
    model.write_new_folder(&args.output).with_context(|| format!("cannot write {output}"))?;

    let (parameters, tokens) = (model.parameter_count(), model.tokenizer.size());
    Ok(writeln!(std::io::stdout(), "{output}: {parameters} parameters, {tokens} tokens")?)
}
