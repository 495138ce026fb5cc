//! `trainer code new`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rlopt_code::data;
use rlopt_code::model::{Model, Tokenizer};
use rlopt_learn::adam::Trainable;
use rlopt_support::files;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trainer code new pairs.jsonl -o untrained")]
pub struct Args {
    /// The pairs that its vocabulary is learned from, as for `finetune`
    #[arg(required = true, num_args = 1..=2, value_name = "PAIRS")]
    files: Vec<PathBuf>,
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
    let pairs = data::read(&args.files, None)?;
    let texts = pairs.iter().flat_map(|pair| [&pair.source[..], &pair.target]);
    let tokenizer = Tokenizer::learn(texts, args.vocabulary as usize)?;
    let model = Model::new(tokenizer, args.width, args.layers, args.seed);

    let write = || {
        let parent = files::folder_of(&args.output);
        std::fs::create_dir_all(parent)?;
        let partial = tempfile::TempDir::with_prefix_in(files::PARTIAL, parent)?;
        model.write(&partial.path().join("model"))?;
        anyhow::Ok(std::fs::rename(partial.path().join("model"), &args.output)?)
    };
    write().with_context(|| format!("cannot write {output}"))?;
    let size: usize = model.parameters().iter().map(|parameter| parameter.numel()).sum();
    Ok(writeln!(
        std::io::stdout(),
        "{output}: {size} parameters, {} tokens",
        model.tokenizer.size()
    )?)
}
