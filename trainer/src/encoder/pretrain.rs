//! Trains an encoder on the live ranges of some corpora, and measures it on others.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rlopt::Model;
use rlopt_cli::convert::ensure_model_is_ours;
use rlopt_export::encoder::{Shape, TOKEN};
use rlopt_export::{Precision, Session, compile, onnx};
use rlopt_learn::Random;
use rlopt_learn::pretraining::{Example, Pretraining, Score};
use rlopt_rollout::workers::{WorkerConfig, Workers};
use rlopt_support::progress::{Progress, note};
use rlopt_support::{archive, files};
use rlopt_toolchain::corpus::{Corpus, Module};

use super::dataset::Dataset;
use super::file::{EXTENSION, Encoder};
use crate::budget::Budget;
use crate::export::ensure_onnx_is_ours;

/// The tasks, in the order of their scores. Only the first needs no decision.
const TASKS: [&str; 5] = [
    "masked opcodes, accuracy",
    "state, squared error",
    "action, accuracy",
    "next state, squared error",
    "next action, accuracy",
];
/// The runtime is compared with libtorch on this many examples.
const COMPARED_EXAMPLES: usize = 1000;

/// An encoder to train.
pub struct Request {
    /// The corpora to learn from.
    pub corpora: Vec<PathBuf>,
    /// The corpora to measure it on. Without any, a tenth of the modules is held out.
    pub validation_corpora: Vec<PathBuf>,
    /// The ONNX file to write. A `.rlopt` and a `.safetensors` file go beside it.
    pub output: PathBuf,
    /// Its sizes. The opcodes are found in the corpora.
    pub shape: Shape,
    /// The whole time, of which compiling takes half at most.
    pub budget: Duration,
    /// A number of steps to train for, on all modules, whatever the budget is.
    pub steps: Option<NonZeroUsize>,
    /// The seed of all randomness.
    pub seed: u64,
    /// Where and how to compile.
    pub workers: WorkerConfig,
}

/// How a trained encoder does on functions that it has not seen.
pub struct Report {
    /// Its scores on all live ranges, and on the candidates of evictions.
    pub tables: [Table; 2],
    /// The `.rlopt` file.
    pub model: PathBuf,
    /// The largest difference between that file's outputs and libtorch's.
    pub difference_from_libtorch: f32,
}

/// The scores on one kind of example.
pub struct Table {
    /// The number of examples.
    pub examples: usize,
    /// What they are.
    pub kind: &'static str,
    /// Each task, and the score in it.
    pub rows: Vec<(&'static str, Score)>,
}

/// Trains the encoder, and writes its three files.
pub fn pretrain(request: &Request) -> Result<Report> {
    let budget = Budget::start(request.budget);
    request.shape.check()?;
    let [onnx_path, model_path, weights_path] =
        ["onnx", "rlopt", EXTENSION].map(|ending| request.output.with_extension(ending));
    ensure_onnx_is_ours(&onnx_path)?;
    ensure_model_is_ours(&model_path)?;
    let is_encoder = |bytes: &[u8]| archive::parse::<Encoder>(bytes).is_ok();
    files::ensure_replaceable(&weights_path, is_encoder, "is not an encoder")?;

    let random = &mut Random::seed_from_u64(request.seed);
    let (training, unseen) = datasets(request, budget, random)?;
    let shape = Shape { opcodes: training.commonest_opcodes(), ..request.shape.clone() };
    let quantiles = training.quantiles();
    let [training, unseen] =
        [training, unseen].map(|dataset| dataset.into_examples(&shape.opcodes, &quantiles));
    note(format!(
        "Training on {} live ranges with {} opcodes.",
        training.len(),
        shape.opcodes.len()
    ));

    let trained = Pretraining::new(shape.clone(), quantiles.boundaries.len(), random);
    let time = budget.left();
    if time.is_zero() && request.steps.is_none() {
        note("warning: set-up took the whole --budget, so the encoder is as good as untrained");
    }
    let (progress, training_started) = (Progress::by_share("Training"), Instant::now());
    trained.train(&training, random, |step, loss| {
        let done = match request.steps {
            Some(steps) => step as f64 / steps.get() as f64,
            None => training_started.elapsed().div_duration_f64(time),
        };
        progress.set_share(done, format!("step {step}: loss {loss:.2}"));
        done
    });
    drop(progress);

    let graph = shape.graph(trained.layers()).context("training has diverged")?;
    let model = compile(&graph, Precision::F32, &[])?;
    let difference = largest_difference(&trained, Model::load(&model)?, &unseen, shape.tokens)?;
    Encoder { shape, layers: trained.layers() }.write(&weights_path)?;
    files::write(&onnx_path, &onnx::write(&graph)?)?;
    files::write(&model_path, &model)?;

    let (candidates, ranges): (Vec<_>, Vec<_>) =
        unseen.into_iter().partition(|it| it.now.is_some());
    let tables = [(ranges, "live ranges", 1), (candidates, "candidates", TASKS.len())].map(
        |(examples, kind, tasks)| {
            let rows = TASKS.into_iter().zip(trained.scores(&examples, random)).take(tasks);
            Table { examples: examples.len(), kind, rows: rows.collect() }
        },
    );
    Ok(Report { tables, model: model_path, difference_from_libtorch: difference })
}

/// Compiles the modules. Returns the ranges to train on, and those of other functions to measure on.
fn datasets(request: &Request, budget: Budget, random: &mut Random) -> Result<(Dataset, Dataset)> {
    let open = |folders: &[PathBuf]| -> Result<Vec<Corpus>> {
        folders.iter().map(|folder| Corpus::open(folder)).collect()
    };
    let corpora = [open(&request.corpora)?, open(&request.validation_corpora)?];
    let workers = Workers::start(&request.workers, &std::env::temp_dir())?;
    let [mut training, mut unseen] = corpora.each_ref().map(|corpora| {
        let mut modules: Vec<&Module> = corpora.iter().flat_map(|corpus| &corpus.modules).collect();
        modules.shuffle(random);
        modules
    });
    if unseen.is_empty() {
        ensure!(training.len() > 1, "one module is too few to hold any out: pass --validate");
        unseen = training.drain(..training.len().div_ceil(10)).collect();
    }

    let has_spent = |share: f64| request.steps.is_none() && budget.has_spent(share);
    let tokens = request.shape.tokens;
    let mut unseen = Dataset::collect(&unseen, tokens, &workers, || has_spent(0.2))?;
    let training = Dataset::collect(&training, tokens, &workers, || has_spent(0.5))?;
    unseen.remove_functions_of(&training);
    ensure!(
        training.has_evictions(),
        "the allocator evicts nothing in these modules; extract them with --level O2"
    );
    ensure!(
        unseen.has_evictions(),
        "the allocator evicts nothing in the held-out functions; pass --validate with other code"
    );
    Ok((training, unseen))
}

/// The largest difference between the runtime and libtorch, in any output on some of the examples.
fn largest_difference(
    trained: &Pretraining,
    model: Model,
    examples: &[Example],
    length: usize,
) -> Result<f32> {
    let (mut session, mut largest) = (Session::new(model), 0.0f32);
    for example in examples.iter().step_by(examples.len().div_ceil(COMPARED_EXAMPLES)) {
        let mut tokens = example.tokens.clone();
        tokens.resize(length, [0.0; TOKEN]);
        // The model has an input for each part of a token.
        let inputs: Vec<f32> =
            (0..TOKEN).flat_map(|part| tokens.iter().map(move |token| token[part])).collect();
        let (ours, theirs) = (session.run(&inputs)?.concat(), trained.outputs(&tokens).concat());
        for (a, b) in ours.into_iter().zip(theirs) {
            // Unlike `f32::max`, this keeps a NaN.
            largest = std::cmp::max_by(largest, (a - b).abs(), f32::total_cmp);
        }
    }
    Ok(largest)
}
