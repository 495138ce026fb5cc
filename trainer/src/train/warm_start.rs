//! Where a run starts: whose decisions the network first clones, and on which features.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rand::seq::SliceRandom;
use rlopt::Model;
use rlopt_compile::episode::Episode;
use rlopt_compile::files;
use rlopt_compile::problem::{Advisor, Problem};
use rlopt_compile::workers::Workers;
use rlopt_export::policy::LOGITS;
use rlopt_export::{Precision, Row, Session, compile, onnx};
use rlopt_learn::cloning::{self, Examples};
use rlopt_learn::{Network, Quantiles, Random};
use serde::{Deserialize, Serialize};

use crate::config::{Config, Features};
use crate::mlgo::traces;
use crate::mlgo::vocabulary::Vocabulary;
use crate::reservoir::Reservoir;
use crate::run::{Policy, RunFolder};
use crate::shipped;

/// The decisions that are kept for the quantiles and the warm start.
const TRACE_ROWS: usize = 100_000;
/// Rows of features that a policy keeps for calibration, and again for checking.
pub const RECORDED_ROWS: usize = 10_000;

/// A model whose decisions a run starts from.
pub struct Teacher {
    pub name: String,
    pub path: PathBuf,
}

impl Teacher {
    /// What `--from` names: `heuristic`, `shipped`, a run, an ONNX file or a model.
    pub fn find(
        from: &Path,
        is_rust: bool,
        problem: &dyn Problem,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let exact = |graph| Ok::<_, anyhow::Error>(compile(&graph, Precision::F32, &[])?.to_vec());
        let mut name = from.display().to_string();
        let bytes = match &name[..] {
            "heuristic" => return Ok(None),
            "shipped" => {
                name = "the shipped policy".into();
                shipped(is_rust).to_vec()
            }
            _ if from.is_dir() => exact(Policy::read(&RunFolder(from.into()).best())?.graph()?)?,
            _ if name.ends_with(".onnx") => exact(onnx::read_file(from)?)?,
            _ => {
                workers.check(&problem.options(Advisor::Greedy(Some(from)), None))?;
                files::read(from)?
            }
        };
        let path = workers.folder().join("start.rlopt");
        files::write(&path, &bytes)?;
        workers
            .check(&problem.options(Advisor::Greedy(Some(&path)), None))
            .context(name.clone())?;
        Ok(Some(Self { name, path }))
    }
}

/// An even sample of decisions.
pub struct Traces {
    features: Vec<String>,
    rows: Reservoir<(Row, u32)>,
}

impl Default for Traces {
    fn default() -> Self {
        Self { features: Vec::new(), rows: Reservoir::new(TRACE_ROWS) }
    }
}

impl Traces {
    /// Every later episode must have the first one's features.
    pub fn add(&mut self, episode: &Episode, random: &mut Random) -> Result<()> {
        if episode.decisions.is_empty() {
            return Ok(());
        }
        if self.rows.items.is_empty() {
            self.features.clone_from(&episode.features);
        }
        let columns = episode.columns(&self.features)?;
        for step in episode.choices() {
            self.rows.offer(random, || {
                (episode.pick(step, &columns).collect(), episode.decisions[step].action)
            });
        }
        Ok(())
    }

    /// Reads TFRecord files and training logs.
    pub fn read(paths: &[PathBuf], problem: &dyn Problem, random: &mut Random) -> Result<Self> {
        let mut all = Self::default();
        for path in paths {
            traces::read(path, problem.decision(), |episode| {
                let is_valid = episode
                    .decisions
                    .iter()
                    .all(|decision| (decision.action as usize) < problem.actions());
                ensure!(is_valid, "an action is out of range");
                all.add(&episode, random)
            })?;
        }
        ensure!(!all.rows.items.is_empty(), "the traces hold no decisions");
        Ok(all)
    }
}

/// A policy's inputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Inputs {
    pub features: Vec<String>,
    pub quantiles: Quantiles,
}

/// A network that has cloned its traces.
pub struct WarmStart {
    pub inputs: Inputs,
    pub network: Network,
    /// Rows of features that it trained on.
    pub calibration: Vec<Row>,
    /// Rows that it did not train on, if there were enough to spare some.
    pub held_out: Vec<Row>,
    /// The share of those in which it repeats the decision.
    pub accuracy: f64,
}

/// What a warm start is made from.
pub struct Sources<'a> {
    pub problem: &'a dyn Problem,
    pub config: &'a Config,
    /// The features that the plugin has, in its order.
    pub available: &'a [String],
    pub vocabulary: &'a Vocabulary,
    /// If the traces are a model's, its probabilities are cloned, not just its decisions.
    pub teacher: Option<&'a Teacher>,
}

impl Sources<'_> {
    pub fn clone_traces(&self, traces: Traces, random: &mut Random) -> Result<WarmStart> {
        let Traces { features: recorded, rows: Reservoir { items: mut rows, .. } } = traces;
        rows.shuffle(random);
        let columns = self.columns(&recorded, &rows)?;
        let features: Vec<String> =
            columns.iter().map(|&column| recorded[column].clone()).collect();
        let samples = |&column: &usize| rows.iter().map(|(row, _)| row[column]).collect();
        let mut quantiles = Quantiles::fit(columns.iter().map(samples), self.config.quantiles);
        for (name, boundaries) in features.iter().zip(&mut quantiles.boundaries) {
            self.vocabulary.get(name).inspect(|given| boundaries.clone_from(given));
        }

        let pick =
            |(row, _): &(Row, u32)| columns.iter().map(|&column| row[column]).collect::<Row>();
        let examples = |rows: &[(Row, u32)]| {
            let mut inputs = Vec::new();
            rows.iter().for_each(|row| quantiles.normalise(pick(row), &mut inputs));
            self.targets(&recorded, rows).map(|targets| Examples { inputs, targets })
        };
        let (held_out, training) =
            rows.split_at(if rows.len() < 1000 { 0 } else { rows.len() / 20 });
        let held_out = if held_out.is_empty() { training } else { held_out };
        let network =
            Network::new(self.config.shape(features.len(), self.problem.actions()), random);
        // A model's finer distinctions take longer to learn than the heuristic's one feature.
        let steps = self.config.cloning.steps * if self.teacher.is_some() { 6 } else { 1 };
        cloning::train(&network, &examples(training)?, steps, random);
        Ok(WarmStart {
            accuracy: cloning::accuracy(&network, &examples(held_out)?),
            calibration: training.iter().take(RECORDED_ROWS).map(pick).collect(),
            held_out: held_out.iter().map(pick).collect(),
            inputs: Inputs { features, quantiles },
            network,
        })
    }

    /// The recorded features that the policy will take.
    fn columns(&self, recorded: &[String], rows: &[(Row, u32)]) -> Result<Vec<usize>> {
        let last_of_llvm =
            self.available.iter().position(|name| name == self.problem.default_decision());
        let end = last_of_llvm
            .filter(|_| self.config.features == Features::Llvm)
            .map_or(self.available.len(), |last| last + 1);
        let admitted = self.available[..end].iter().filter(|name| self.problem.admits(name));
        let mut columns: Vec<usize> =
            admitted.filter_map(|name| recorded.iter().position(|other| other == name)).collect();
        ensure!(
            !columns.is_empty(),
            "the traces have none of the features of {}",
            self.problem.name()
        );
        let varies = |column: usize| rows.iter().any(|(row, _)| row[column] != rows[0].0[column]);
        if columns.iter().copied().any(varies) {
            columns.retain(|&column| varies(column));
        }
        Ok(columns)
    }

    fn targets(&self, recorded: &[String], rows: &[(Row, u32)]) -> Result<Vec<f32>> {
        let Some(teacher) = self.teacher else {
            return Ok(rows
                .iter()
                .flat_map(|row| self.config.cloning.target(row.1, self.problem.actions()))
                .collect());
        };
        let bytes = rlopt::AlignedBytes::from(&files::read(&teacher.path)?[..]);
        let model = Model::load(&bytes)?;
        let column = |input: rlopt::Tensor| recorded.iter().position(|name| name == input.name());
        let columns: Vec<usize> = model
            .inputs()
            .map(column)
            .collect::<Option<_>>()
            .context("a feature was not recorded")?;
        let logits = model
            .outputs()
            .position(|output| output.name() == LOGITS)
            .context("there are no logits")?;
        let (mut session, mut targets) = (Session::new(model), Vec::new());
        for (row, _) in rows {
            let scores =
                &session.run(&columns.iter().map(|&column| row[column]).collect::<Row>())?[logits];
            // As the inverse of a sum, so that no exponential overflows into a NaN.
            targets.extend(
                scores
                    .iter()
                    .map(|own| 1.0 / scores.iter().map(|other| (other - own).exp()).sum::<f32>()),
            );
        }
        Ok(targets)
    }
}
