//! `trainer encoder`

mod examples;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use examples::Collection;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rlopt::Model;
use rlopt_export::encoder::{Shape, TOKEN};
use rlopt_export::{Precision, Session, compile, onnx};
use rlopt_learn::pretraining::{Example, Pretraining, Score};
use rlopt_learn::{Arrays, Layers, Random};
use rlopt_rollout::corpus::{Corpus, Module};
use rlopt_support::files;
use serde::{Deserialize, Serialize};

use crate::options::{RolloutOptions, duration};
use crate::run::{archive, policy};
use rlopt_support::progress::{Progress, note};

/// How far the runtime may be from libtorch.
const TOLERANCE: f32 = 1e-4;
const TASKS: [&str; 5] = [
    "masked opcodes, accuracy",
    "state, squared error",
    "action, accuracy",
    "next state, squared error",
    "next action, accuracy",
];

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  trainer corpus extract build -o corpus --level O2
  trainer encoder corpus -o encoder.onnx
  trainer train corpus --problem regalloc-evict --encoder encoder.safetensors")]
pub struct Args {
    /// The corpora to learn from
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    /// The ONNX file to write; a .rlopt and a .safetensors file go beside it
    #[arg(long, short, value_name = "FILE", default_value = "encoder.onnx")]
    output: PathBuf,
    /// Corpora to measure it on [default: a tenth of the modules]
    #[arg(long, value_name = "CORPUS", num_args = 1..)]
    validate: Vec<PathBuf>,
    /// The whole time, of which compiling takes half at most
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    budget: Duration,
    /// Train for this many steps instead, on all modules, so that a seed gives one model
    #[arg(long, value_name = "N", conflicts_with = "budget")]
    steps: Option<std::num::NonZeroUsize>,
    /// The seed of all randomness
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    compiler: RolloutOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sizes")]
struct Sizes {
    /// The most instructions of a live range
    #[arg(long, value_name = "N", default_value_t = 64)]
    tokens: usize,
    /// Blocks of attention and feed-forward
    #[arg(long, value_name = "N", default_value_t = 2)]
    layers: usize,
    /// Heads of attention
    #[arg(long, value_name = "N", default_value_t = 2)]
    heads: usize,
    /// The width of a token's state
    #[arg(long, value_name = "N", default_value_t = 32)]
    width: usize,
    /// The width of the feed-forward
    #[arg(long, value_name = "N", default_value_t = 128)]
    feed_forward: usize,
    /// The width of the encoding
    #[arg(long, value_name = "N", default_value_t = 16)]
    encoding: usize,
}

/// A trained encoder, as a policy's run takes it.
#[derive(Serialize, Deserialize)]
pub struct Encoder {
    #[serde(rename = "encoder")]
    pub shape: Shape,
    #[serde(skip)]
    pub layers: Layers,
}

impl Encoder {
    /// Any of its three files names it.
    pub fn read(path: &Path) -> Result<Self> {
        let path = &path.with_extension("safetensors");
        let (mut encoder, arrays): (Self, _) = archive::read(path)?;
        let mut check = || {
            encoder.layers = policy::load_layers("", &arrays)?;
            encoder.shape.graph(encoder.layers.clone())
        };
        check().with_context(|| format!("{} is damaged", path.display()))?;
        Ok(encoder)
    }

    /// The same for no more than this many tokens.
    pub fn shortened(mut self, tokens: usize) -> Self {
        self.shape.tokens = self.shape.tokens.min(tokens);
        self.layers[2].weights.truncate(self.shape.tokens * self.shape.width);
        self
    }
}

pub fn run(args: Args) -> Result<()> {
    let started = Instant::now();
    let Sizes { tokens, layers, heads, width, feed_forward, encoding } = args.sizes;
    let mut shape =
        Shape { opcodes: Vec::new(), tokens, layers, heads, width, feed_forward, encoding };
    shape.check()?;
    let paths = ["onnx", "rlopt", "safetensors"].map(|ending| args.output.with_extension(ending));
    let is_free = !paths[0].exists() || onnx::is_ours(&files::read(&paths[0])?);
    ensure!(is_free, "will not overwrite {}, which rlopt did not write", paths[0].display());
    let is_free = !paths[2].exists() || archive::read::<Encoder>(&paths[2]).is_ok();
    ensure!(is_free, "will not overwrite {}, which is not an encoder", paths[2].display());
    let open =
        |paths: &[PathBuf]| paths.iter().map(|path| Corpus::open(path)).collect::<Result<Vec<_>>>();
    let corpora = [open(&args.corpus)?, open(&args.validate)?];
    let workers = args.compiler.workers(&std::env::temp_dir())?;

    let random = &mut Random::seed_from_u64(args.seed);
    let [mut training, mut unseen] = corpora.each_ref().map(|corpora| {
        let mut modules: Vec<&Module> = corpora.iter().flat_map(|corpus| &corpus.modules).collect();
        modules.shuffle(random);
        modules
    });
    if unseen.is_empty() {
        ensure!(training.len() > 1, "one module is too few to hold any out: pass --validate");
        unseen = training.drain(..training.len().div_ceil(10)).collect();
    }
    let is_late =
        |share: f64| args.steps.is_none() && started.elapsed() > args.budget.mul_f64(share);
    let mut unseen = Collection::gather(&unseen, tokens, &workers, || is_late(0.2))?;
    let training = Collection::gather(&training, tokens, &workers, || is_late(0.5))?;
    unseen.leave_out(&training);
    ensure!(
        !training.is_empty(),
        "the allocator evicts nothing in these modules; extract them with --level O2"
    );
    ensure!(
        !unseen.is_empty(),
        "the allocator evicts nothing in the held-out functions; pass --validate with other code"
    );
    shape.opcodes = training.vocabulary();
    let quantiles = training.quantiles();
    let [training, unseen] = [training, unseen].map(|set| set.examples(&shape.opcodes, &quantiles));
    note(format!(
        "Training on {} live ranges with {} opcodes.",
        training.len(),
        shape.opcodes.len()
    ));

    let model = Pretraining::new(shape.clone(), quantiles.boundaries.len(), random);
    let (progress, begun) = (Progress::new("Training", 1000), Instant::now());
    let time = args.budget.saturating_sub(started.elapsed()).max(args.budget / 4);
    model.train(&training, random, |step, loss| {
        let by_time = || begun.elapsed().div_duration_f64(time);
        let done = args.steps.map_or_else(by_time, |steps| step as f64 / steps.get() as f64);
        progress.set((1000.0 * done) as usize, format!("step {step}: loss {loss:.2}"));
        done
    });
    drop(progress);

    let graph = shape.graph(model.layers()).context("training has diverged")?;
    let file = compile(&graph, Precision::F32, &[])?;
    let difference = difference(&model, Model::load(&file)?, &unseen, tokens)?;
    let mut arrays = Arrays::new();
    policy::save_layers("", &model.layers(), &mut arrays);
    archive::write(&paths[2], &Encoder { shape, layers: Vec::new() }, &arrays)?;
    files::write(&paths[0], &onnx::write(&graph)?)?;
    files::write(&paths[1], &file)?;

    let mut out = std::io::stdout().lock();
    let (candidates, ranges): (Vec<_>, Vec<_>) =
        unseen.into_iter().partition(|it| it.now.is_some());
    for (examples, name, tasks) in [(ranges, "live ranges", 1), (candidates, "candidates", 5)] {
        let count = examples.len();
        writeln!(out, "{:>8} {:>8}  on {count} {name} of unseen functions", "encoder", "constant")?;
        let scores = TASKS.into_iter().zip(model.scores(&examples, random)).take(tasks);
        for (name, Score { encoder, constant }) in scores {
            writeln!(out, "{encoder:8.4} {constant:8.4}  {name}")?;
        }
    }
    writeln!(out, "{}: at most {difference:.1e} from libtorch", paths[1].display())?;
    ensure!(difference <= TOLERANCE, "that is more than {TOLERANCE:e}");
    Ok(())
}

/// The largest difference between the runtime and libtorch, in any output on some of the examples.
fn difference(
    trained: &Pretraining,
    model: Model,
    examples: &[Example],
    length: usize,
) -> Result<f32> {
    let (mut session, mut largest) = (Session::new(model), 0.0f32);
    for example in examples.iter().step_by(examples.len().div_ceil(1000)) {
        let mut tokens = example.tokens.clone();
        tokens.resize(length, [0.0; TOKEN]);
        let row: Vec<f32> =
            (0..TOKEN).flat_map(|part| tokens.iter().map(move |token| token[part])).collect();
        let pairs = session.run(&row)?.concat().into_iter().zip(trained.outputs(&tokens).concat());
        largest = pairs
            .map(|(a, b)| (a - b).abs())
            .chain([largest])
            .max_by(f32::total_cmp)
            .unwrap_or(largest);
    }
    Ok(largest)
}
