//! What a checkpoint holds besides the network and its optimizer.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rand::SeedableRng;
use rlopt_compile::corpus::Corpus;
use rlopt_compile::episode::symbol_id;
use rlopt_compile::toolchain::Toolchain;
use rlopt_learn::{Random, ppo};
use serde::{Deserialize, Serialize};

use crate::config::Config;

/// What must stay the same for a run to be resumed.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub problem: String,
    pub clang: String,
    pub seed: u64,
    pub config: Config,
    /// A hash of each corpus's module names and sizes. A corpus may be moved.
    corpora: Vec<u64>,
}

impl Identity {
    pub fn new(
        problem: &str,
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
}

/// One row of `metrics.csv`. Sizes are changes, as a share of the heuristic's.
#[derive(Default, Serialize, Deserialize)]
pub struct Step {
    pub seconds: f64,
    pub rollouts: usize,
    pub training: f64,
    pub validation: Option<f64>,
    pub update: ppo::Update,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    pub identity: Identity,
    /// The time used so far.
    pub seconds: f64,
    /// The moving average of the cost of each module's rollouts, by its index in the survey.
    pub baselines: BTreeMap<usize, f64>,
    /// Why each module that failed after the survey did so.
    pub failed: BTreeMap<usize, String>,
    /// From the warm start, which is iteration 0.
    pub history: Vec<Step>,
}

impl State {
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

    pub fn csv(&self) -> String {
        let row = |(iteration, step): (usize, &Step)| {
            let Step {
                seconds,
                rollouts,
                training,
                validation,
                update: ppo::Update { entropy, divergence },
            } = step;
            let validation = validation.map(|change| format!("{change:.5}")).unwrap_or_default();
            format!(
                "{iteration},{seconds:.1},{rollouts},{training:.5},{validation},{entropy:.4},{divergence:.5}\n"
            )
        };
        let header =
            "iteration,seconds,rollouts,training,validation,entropy,divergence\n".to_owned();
        header + &self.history.iter().enumerate().map(row).collect::<String>()
    }
}
