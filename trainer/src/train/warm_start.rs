//! Where a run starts: whose decisions the network first clones, and on which features.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rand::seq::SliceRandom;
use rlopt::Model;
use rlopt_export::policy::Scorer;
use rlopt_export::{Precision, Row, compile, onnx};
use rlopt_learn::cloning::{self, Examples};
use rlopt_learn::{Network, Quantiles, Random};
use rlopt_rollout::episode::Episode;
use rlopt_rollout::problem::{Action, Advisor, Problem};
use rlopt_rollout::workers::Workers;
use rlopt_support::files;

use crate::config::{Config, Features};
use crate::encoder::Encoder;
use crate::inputs::{Inputs, Oracle};
use crate::mlgo::traces;
use crate::mlgo::vocabulary::Vocabulary;
use crate::reservoir::Reservoir;
use crate::run::{Policy, RunFolder};
use crate::shipped;

/// The decisions that are kept for the quantiles and the warm start.
const TRACE_ROWS: usize = 100_000;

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
                shipped(problem.name(), is_rust)?.to_vec()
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

/// A decision's features, and its action.
type Trace = (Row, f32);

/// An even sample of decisions.
pub struct Traces {
    features: Vec<String>,
    rows: Reservoir<Trace>,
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
        let Action::Choice(choices) = problem.action() else {
            bail!("{} learns only from corpora", problem.name())
        };
        for path in paths {
            traces::read(path, problem.decision(), |episode| {
                let is_valid = episode
                    .decisions
                    .iter()
                    .all(|decision| (0.0..choices as f32).contains(&decision.action));
                ensure!(is_valid, "an action is out of range");
                all.add(&episode, random)
            })?;
        }
        ensure!(!all.rows.items.is_empty(), "the traces hold no decisions");
        Ok(all)
    }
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

/// The number of actions that a decision of an episode has. A number counts as one.
pub fn choices(problem: &dyn Problem) -> usize {
    match problem.action() {
        Action::Choice(count) => count,
        Action::Candidate => 2,
        Action::Number => 1,
    }
}

/// What a warm start is made from.
pub struct Sources<'a> {
    pub problem: &'a dyn Problem,
    pub config: &'a Config,
    /// It has the plugin's features, in their order, and their shape.
    pub available: &'a Episode,
    pub vocabulary: &'a Vocabulary,
    /// If the traces are a model's, its probabilities are cloned, not just its decisions.
    pub teacher: Option<&'a Teacher>,
    pub encoder: Option<&'a Encoder>,
}

impl Sources<'_> {
    pub fn clone_traces(&self, traces: Traces, random: &mut Random) -> Result<WarmStart> {
        let Traces { features: recorded, rows: Reservoir { items: mut rows, .. } } = traces;
        rows.shuffle(random);
        let inputs = self.inputs(&recorded, &rows)?;
        let names = Episode { features: recorded, ..Episode::default() };
        let (columns, recorded) = (names.columns(&inputs.recorded())?, &names.features);
        let pick = |(row, _): &Trace| -> Row {
            row.chunks(recorded.len())
                .flat_map(|row| columns.iter().map(|&column| row[column]))
                .collect()
        };
        let examples = |rows: &[Trace]| {
            let inputs = inputs.normalise(&rows.iter().flat_map(pick).collect::<Vec<_>>());
            self.targets(recorded, rows).map(|targets| Examples { inputs, targets })
        };
        let (held_out, training) =
            rows.split_at(if rows.len() < 1000 { 0 } else { rows.len() / 20 });
        let held_out = if held_out.is_empty() { training } else { held_out };
        let network = Network::new(inputs.shape(self.config, choices(self.problem)), random);
        self.encoder.iter().try_for_each(|encoder| network.set_encoder(&encoder.layers))?;
        // A model's finer distinctions take longer to learn than the heuristic's one feature.
        let steps = self.config.cloning.steps * if self.teacher.is_some() { 6 } else { 1 };
        cloning::train(&network, &examples(training)?, steps, random);
        let kept = |rows: &[Trace]| rows.iter().take(inputs.kept_decisions()).map(pick).collect();
        Ok(WarmStart {
            accuracy: cloning::accuracy(&network, &examples(held_out)?),
            calibration: kept(training),
            held_out: kept(held_out),
            inputs,
            network,
        })
    }

    fn inputs(&self, recorded: &[String], rows: &[Trace]) -> Result<Inputs> {
        let (mut features, mut boundaries) = (Vec::new(), Vec::new());
        for column in self.columns(recorded, rows)? {
            let (name, samples) =
                (&recorded[column], values(rows, column, recorded.len()).collect());
            let lists = match (self.vocabulary.get(name), self.problem.categories(name)) {
                (Some(given), _) => vec![given.clone()],
                (_, []) => Quantiles::fit([samples], self.config.quantiles).boundaries,
                // With a step at each category, the first layer holds a vector for each.
                (_, categories) => categories.iter().map(|&least| vec![least]).collect(),
            };
            features.extend(lists.iter().map(|_| name.clone()));
            boundaries.extend(lists);
        }
        let (action, encoder) = (self.problem.action(), self.encoder.map(|it| it.shape.clone()));
        let scorer = (!matches!(action, Action::Choice(_))).then(|| Scorer {
            // Most rows are masked, and encoding those would be the larger part of the work.
            rows: if encoder.is_some() { 1 } else { self.available.study.candidates },
            chooses: action == Action::Candidate,
            encoder,
        });
        Ok(Inputs { features, quantiles: Quantiles { boundaries }, scorer })
    }

    /// The recorded features that the policy will take.
    fn columns(&self, recorded: &[String], rows: &[Trace]) -> Result<Vec<usize>> {
        let available = &self.available.features;
        let last_of_llvm =
            available.iter().position(|name| Some(&name[..]) == self.problem.last_of_llvm());
        let end = last_of_llvm
            .filter(|_| self.config.features == Features::Llvm)
            .map_or(available.len(), |last| last + 1);
        let admitted = available[..end].iter().filter(|name| self.problem.admits(name));
        let mut columns: Vec<usize> =
            admitted.filter_map(|name| recorded.iter().position(|other| other == name)).collect();
        ensure!(
            !columns.is_empty(),
            "the traces have none of the features of {}",
            self.problem.name()
        );
        let varies =
            |column: usize| values(rows, column, recorded.len()).any(|x| x != rows[0].0[column]);
        if columns.iter().copied().any(varies) {
            columns.retain(|&column| varies(column));
        }
        Ok(columns)
    }

    fn targets(&self, recorded: &[String], rows: &[Trace]) -> Result<Vec<f32>> {
        if self.problem.action() == Action::Number {
            return Ok(rows.iter().map(|row| row.1).collect());
        }
        let Some(teacher) = self.teacher else {
            let target =
                |row: &Trace| self.config.cloning.target(row.1 as u32, choices(self.problem));
            return Ok(rows.iter().flat_map(target).collect());
        };
        let bytes = rlopt::AlignedBytes::from(&files::read(&teacher.path)?[..]);
        let mut oracle = Oracle::new(Model::load(&bytes)?, recorded, self.problem.decision())?;
        let mut targets = Vec::new();
        for (row, _) in rows {
            let scores = oracle.outputs(row)?;
            // As the inverse of a sum, so that no exponential overflows into a NaN.
            let share =
                |own: &f32| 1.0 / scores.iter().map(|other| (other - own).exp()).sum::<f32>();
            targets.extend(scores.iter().map(share));
        }
        Ok(targets)
    }
}

/// One of `width` features, in every candidate of every decision.
fn values(rows: &[Trace], column: usize, width: usize) -> impl Iterator<Item = f32> {
    rows.iter().flat_map(move |(row, _)| row.iter().skip(column).step_by(width)).copied()
}
