//! Each setting, its default and its range.

use std::ops::RangeInclusive;

use anyhow::{Result, anyhow, bail, ensure};
use rlopt_learn::{Quantiles, bc_max, cloning, dpi, dqn, es, ppo, self_imitation};
use rlopt_rollout::problem::{Exploration, Problem};
use rlopt_rollout::tokens;
use rlopt_toolchain::corpus::Frontend;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

/// What a module's size is taken to be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reward {
    /// Its share of the program's image, after garbage collection and code folding. Under LTO, the
    /// modules are those that the linker optimizes.
    Image,
    /// Its share of a link that keeps one copy of each inline function, and all else.
    Linked,
    /// Its whole object.
    Objects,
}

/// What a rollout's decisions are measured against.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Credit {
    /// Each decision gets the credit that the objective gives it.
    Component,
    /// All decisions get the module's cost, against its moving average.
    Module,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    /// The number of iterations to stop after. With zero, only the budget ends the run.
    pub iterations: u64,
    /// The number of modules in an iteration, and of rollouts of each.
    pub modules: usize,
    pub rollouts: usize,
    pub credit: Credit,
    pub reward: Reward,
    /// The number of instructions in a slice of the module of full LTO.
    pub slice: u32,
    /// Whether the run ends by building each program with its policy, and without.
    pub measure: bool,
    /// Whether the encoder learns with the policy.
    pub fine_tune: bool,
    /// Whether the next iteration's rollouts are compiled while this one learns.
    pub overlap: bool,
    /// The most modules that a run uses.
    pub survey: usize,
    /// The sizes of the hidden layers.
    pub hidden: Vec<usize>,
    /// Whether the network also gets each feature's square root.
    pub roots: bool,
    /// The number of iterations that the moving average of the network spans.
    pub averaging: f64,
    /// The number of boundaries for each feature.
    pub quantiles: usize,
    /// Whether those are evenly spaced on a logarithmic scale instead.
    pub log_scale: bool,
    /// The share of the modules that is held out.
    pub validation_share: f64,
    /// The number of training modules that also validate a single program's policy.
    pub validation_extra: usize,
    /// The number of iterations between validations.
    pub validation_interval: u64,
    pub cloning: cloning::Config,
    pub ppo: ppo::Config,
    pub replay: self_imitation::Config,
    pub dqn: dqn::Config,
    pub dpi: dpi::Config,
    pub es: es::Config,
    pub bc_max: bc_max::Config,
    /// Every other key is a setting of the problem's own.
    #[serde(flatten)]
    pub problem: Table,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            iterations: 0,
            modules: 4,
            rollouts: 6,
            credit: Credit::Component,
            reward: Reward::Image,
            slice: 4000,
            measure: true,
            fine_tune: false,
            overlap: true,
            survey: 4096,
            hidden: vec![64, 32],
            roots: false,
            averaging: 20.0,
            quantiles: 254,
            log_scale: false,
            validation_share: 0.1,
            validation_extra: 32,
            validation_interval: 20,
            cloning: cloning::Config::default(),
            ppo: ppo::Config::default(),
            replay: self_imitation::Config::default(),
            dqn: dqn::Config::default(),
            dpi: dpi::Config::default(),
            es: es::Config::default(),
            bc_max: bc_max::Config::default(),
            problem: Table::new(),
        }
    }
}

impl Config {
    /// The number of tokens that the problem records of each candidate.
    pub fn tokens(&self) -> usize {
        self.problem.get(tokens::SETTING).and_then(Value::as_integer).unwrap_or(0) as usize
    }

    /// The boundaries of a feature that has these values.
    pub fn boundaries(&self, values: Vec<f32>) -> Vec<f32> {
        let fit = if self.log_scale { Quantiles::logarithmic } else { Quantiles::fit };
        fit([values], self.quantiles).boundaries.concat()
    }

    /// These settings with some changed. A section of `changes` changes only the keys that it has.
    pub fn merged(&self, changes: Table) -> Result<Self> {
        let mut table = Table::try_from(self)?;
        for (key, change) in changes {
            match (table.get_mut(&key), change) {
                (Some(Value::Table(section)), Value::Table(change)) => section.extend(change),
                (_, change) => {
                    table.insert(key, change);
                }
            }
        }
        table.try_into().map_err(|error: toml::de::Error| anyhow!("{}", error.message()))
    }

    /// Refuses settings that are out of range, or that do not suit the problem.
    pub fn check(&self, problem: &dyn Problem) -> Result<()> {
        let problem = problem.with_settings(&self.problem)?;
        let fewest_rollouts = match (problem.training(Frontend::Clang).exploration, self.credit) {
            // A decision's credit comes from comparing rollouts.
            (Exploration::Sampling, Credit::Component) => 2.0,
            (Exploration::Sampling, Credit::Module) | (Exploration::Probing, Credit::Component) => {
                1.0
            }
            (Exploration::Probing, Credit::Module) => {
                bail!("probes credit single decisions, not the module")
            }
        };
        within("modules", self.modules as f64, 1.0..=4096.0)?;
        within("rollouts", self.rollouts as f64, fewest_rollouts..=64.0)?;
        within("survey", self.survey as f64, 1.0..=1e7)?;
        within("slice", self.slice.into(), 100.0..=1e9)?;
        within("averaging", self.averaging, 1.0..=1e6)?;
        within("the length of hidden", self.hidden.len() as f64, 0.0..=8.0)?;
        for &size in &self.hidden {
            within("a size in hidden", size as f64, 1.0..=1024.0)?;
        }
        within("quantiles", self.quantiles as f64, 2.0..=4095.0)?;
        within("validation_share", self.validation_share, 0.0..=0.5)?;
        within("validation_interval", self.validation_interval as f64, 1.0..=1e6)?;
        self.check_algorithms()
    }

    fn check_algorithms(&self) -> Result<()> {
        within("cloning.steps", self.cloning.steps as f64, 0.0..=1e5)?;
        within("cloning.exploration", self.cloning.exploration, 0.0..=0.5)?;
        within("replay.capacity", self.replay.capacity as f64, 0.0..=1e6)?;
        within("replay.steps", self.replay.steps as f64, 0.0..=1e4)?;
        within("replay.sharpness", self.replay.sharpness, 0.1..=100.0)?;
        within("ppo.learning_rate", self.ppo.learning_rate, 0.0..=1.0)?;
        within("ppo.half_life", self.ppo.half_life, 1.0..=1e9)?;
        within("ppo.epochs", self.ppo.epochs as f64, 1.0..=100.0)?;
        within("ppo.minibatches", self.ppo.minibatches as f64, 1.0..=1024.0)?;
        within("ppo.clip", self.ppo.clip, 0.0..=1.0)?;
        within("ppo.entropy", self.ppo.entropy, 0.0..=10.0)?;
        within("ppo.kl_target", self.ppo.kl_target, 0.0..=10.0)?;
        within("ppo.baseline_decay", self.ppo.baseline_decay, 0.0..=1.0)?;
        within("ppo.gamma", self.ppo.gamma, 0.0..=1.0)?;
        within("ppo.lambda", self.ppo.lambda, 0.0..=1.0)?;
        within("ppo.curiosity", self.ppo.curiosity, 0.0..=100.0)?;
        within("ppo.curiosity_decay", self.ppo.curiosity_decay, 0.0..=1.0)?;
        within("dqn.learning_rate", self.dqn.learning_rate, 0.0..=1.0)?;
        within("dqn.gamma", self.dqn.gamma, 0.0..=1.0)?;
        within("dqn.temperature", self.dqn.temperature, 1e-3..=100.0)?;
        within("dqn.capacity", self.dqn.capacity as f64, 1.0..=1e6)?;
        within("dqn.steps", self.dqn.steps as f64, 0.0..=1e4)?;
        within("dpi.learning_rate", self.dpi.learning_rate, 0.0..=1.0)?;
        within("dpi.capacity", self.dpi.capacity as f64, 1.0..=1e6)?;
        within("dpi.steps", self.dpi.steps as f64, 0.0..=1e4)?;
        within("es.pairs", self.es.pairs as f64, 1.0..=256.0)?;
        within("es.sigma", self.es.sigma, 0.0..=10.0)?;
        within("es.learning_rate", self.es.learning_rate, 0.0..=1.0)?;
        within("bc_max.explorations", self.bc_max.explorations as f64, 0.0..=256.0)?;
        within("bc_max.per_module", self.bc_max.per_module as f64, 1.0..=1e6)?;
        within("bc_max.capacity", self.bc_max.capacity as f64, 1.0..=1e6)?;
        within("bc_max.steps", self.bc_max.steps as f64, 0.0..=1e4)?;
        within("bc_max.learning_rate", self.bc_max.learning_rate, 0.0..=1.0)?;
        let edges = &self.bc_max.edges;
        ensure!(
            edges.iter().all(|edge| edge.is_finite()) && edges.is_sorted_by(|a, b| a < b),
            "bc_max.edges must rise"
        );
        Ok(())
    }
}

fn within(key: &str, value: f64, range: RangeInclusive<f64>) -> Result<()> {
    let (least, most) = (range.start(), range.end());
    ensure!(range.contains(&value), "{key} is {value}, but must be from {least} to {most}");
    Ok(())
}
