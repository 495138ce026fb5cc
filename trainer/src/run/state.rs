//! What a checkpoint holds besides the network and its optimizer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use rand::SeedableRng;
use rlopt_learn::{Metrics, Random};
use rlopt_rollout::corpus::Corpus;
use rlopt_rollout::episode::symbol_id;
use rlopt_rollout::problem::Problem;
use rlopt_toolchain::compiler::Toolchain;
use serde::{Deserialize, Serialize};

use crate::config::{Algorithm, Config};

/// What must stay the same for a run to be resumed.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub problem: String,
    pub algorithm: Algorithm,
    pub clang: String,
    pub seed: u64,
    pub config: Config,
    /// A hash of each corpus's module names and sizes. A corpus may be moved.
    corpora: Vec<u64>,
}

impl Identity {
    pub fn new(
        problem: &str,
        algorithm: Algorithm,
        corpora: &[Corpus],
        toolchain: &Toolchain,
        seed: u64,
        config: Config,
    ) -> Result<Self> {
        let fingerprint = |corpus: &Corpus| {
            let mut listing = String::new();
            for module in &corpus.modules {
                let file = module.bitcode();
                listing += &format!(
                    "{} {}\n",
                    file.metadata().with_context(|| file.display().to_string())?.len(),
                    module.name
                );
            }
            Ok(symbol_id(listing.as_bytes()))
        };
        config.check()?;
        let corpora = corpora.iter().map(fingerprint).collect::<Result<_>>()?;
        Ok(Self {
            problem: problem.into(),
            algorithm,
            clang: toolchain.version.clone(),
            seed,
            config,
            corpora,
        })
    }

    /// What this has that `other` has not. The number of iterations and clang's minor version may
    /// differ.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let differences = [
            (self.problem != other.problem, format!("the problem {}", self.problem)),
            (self.algorithm != other.algorithm, format!("--algo {}", self.algorithm)),
            (self.corpora != other.corpora, "other corpora".into()),
            (
                self.clang.split('.').next() != other.clang.split('.').next(),
                format!("clang {}", self.clang),
            ),
            (self.seed != other.seed, format!("the seed {}", self.seed)),
            (
                self.config
                    != Config { iterations: self.config.iterations, ..other.config.clone() },
                "other settings".into(),
            ),
        ];
        differences.into_iter().find(|difference| difference.0).map(|difference| difference.1)
    }

    /// An independent generator for each purpose and iteration, so that no state needs saving.
    pub fn random(&self, purpose: Purpose, iteration: u64) -> Random {
        Random::from_seed(bytemuck::cast([self.seed, purpose as u64, iteration, 0]))
    }
}

pub enum Purpose {
    Survey = 0,
    WarmStart = 1,
    Iteration = 2,
    Validation = 3,
    ModuleOrder = 4,
    Sampling = 5,
}

/// One row of `metrics.csv`. Sizes are changes, as a share of the heuristic's.
#[derive(Default, Serialize, Deserialize)]
pub struct Step {
    pub seconds: f64,
    pub rollouts: usize,
    pub validation: Option<f64>,
    pub metrics: Metrics,
}

/// The policy that a run started from.
#[derive(Clone, Serialize, Deserialize)]
pub struct StartingPoint {
    /// None for the heuristic, and for traces.
    pub name: Option<String>,
    /// Its change on the validation modules.
    pub validation: f64,
}

impl StartingPoint {
    /// What a policy with this validation is no better than, if anything.
    pub fn unbeaten(&self, validation: f64) -> Option<String> {
        match &self.name {
            Some(name) if validation >= self.validation => {
                Some(format!("its starting point, {name}"))
            }
            _ => (validation >= 0.0).then(|| "the compiler's heuristic".into()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct State {
    pub identity: Identity,
    pub starting_point: StartingPoint,
    /// When it began, in seconds since 1970.
    pub started: f64,
    /// The time used so far.
    pub seconds: f64,
    /// The mean cost of each module's latest rollouts, by its index in the survey.
    pub costs: BTreeMap<usize, f64>,
    /// Why each module that failed after the survey did so.
    pub failed: BTreeMap<usize, String>,
    /// From the warm start, which is iteration 0.
    pub history: Vec<Step>,
}

impl State {
    /// After a warm start from the policy with this name, which it repeats with this accuracy.
    pub fn new(identity: Identity, name: Option<String>, accuracy: f64) -> Self {
        Self {
            identity,
            starting_point: StartingPoint { name, validation: 0.0 },
            started: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as f64,
            seconds: 0.0,
            costs: BTreeMap::new(),
            failed: BTreeMap::new(),
            history: vec![Step {
                metrics: [("accuracy".into(), accuracy)].into(),
                ..Step::default()
            }],
        }
    }

    /// Those of the modules that have not failed.
    pub fn usable(&self, subjects: Range<usize>) -> Vec<usize> {
        subjects.filter(|subject| !self.failed.contains_key(subject)).collect()
    }

    pub fn iteration(&self) -> u64 {
        self.history.len().saturating_sub(1) as u64
    }

    pub fn rollouts(&self) -> usize {
        self.history.iter().map(|step| step.rollouts).sum()
    }

    pub fn is_validated(&self) -> bool {
        self.history.last().is_some_and(|step| step.validation.is_some())
    }

    /// The iteration with the best validation, and that result.
    pub fn best(&self) -> Option<(usize, f64)> {
        let validated = self
            .history
            .iter()
            .enumerate()
            .filter_map(|(index, step)| Some((index, step.validation?)));
        validated.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// A line for the progress bar.
    pub fn status(&self, problem: &dyn Problem) -> String {
        let latest = self.history.iter().rev().find_map(|step| step.validation).unwrap_or(0.0);
        let best = self.best().map_or(0.0, |best| best.1);
        format!(
            "iteration {}: {} (best {:+.2}%)",
            self.iteration(),
            problem.describe(100.0 * latest),
            100.0 * best
        )
    }
}
