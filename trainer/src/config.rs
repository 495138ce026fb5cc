//! A run's settings, from a TOML file and `--set`. `docs/training.md` describes each.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rlopt_learn::{Network, Random, bc_max, cloning, dqn, es, ppo, replay};
use rlopt_rollout::problem::{Guard, Setup};
use rlopt_support::files;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    /// Proximal policy optimization, with self-imitation
    Ppo,
    /// Behaviour cloning: only the warm start
    Bc,
    /// Clone the best trace that exploring has found for each module
    BcMax,
    /// Evolution strategies
    Es,
    /// Deep Q-learning
    Dqn,
}

impl Algorithm {
    /// Its settings, unless others are given.
    pub fn defaults(self) -> Config {
        let usual = Config::default();
        match self {
            Self::Bc => {
                Config { cloning: cloning::Config { steps: 5000, ..usual.cloning }, ..usual }
            }
            Self::BcMax => Config { hidden: vec![100; 4], roots: true, ..usual },
            Self::Es => Config { modules: 2, ..usual },
            Self::Ppo | Self::Dqn => usual,
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// What a module's size is taken to be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reward {
    /// Its share of the linked program.
    Linked,
    /// Its whole object.
    Objects,
}

/// The features that a policy may take.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Features {
    All,
    /// Those of LLVM's interactive channel, which is all that rustc gives.
    Llvm,
}

/// What a rollout's decisions are measured against.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Credit {
    /// The module's other rollouts of this iteration, component by component.
    Component,
    /// The moving average of the module's size.
    Module,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Zero runs until the budget is spent.
    pub iterations: u64,
    pub modules: usize,
    pub rollouts: usize,
    pub credit: Credit,
    pub reward: Reward,
    pub features: Features,
    pub guard: Guard,
    pub probes: usize,
    pub tokens: usize,
    pub fine_tune: bool,
    pub overlap: bool,
    pub survey: usize,
    pub hidden: Vec<usize>,
    pub roots: bool,
    pub averaging: f64,
    pub quantiles: usize,
    pub validation_share: f64,
    pub validation_extra: usize,
    pub validation_interval: u64,
    pub cloning: cloning::Config,
    pub ppo: ppo::Config,
    pub replay: replay::Config,
    pub dqn: dqn::Config,
    pub es: es::Config,
    pub bc_max: bc_max::Config,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            iterations: 0,
            modules: 4,
            rollouts: 6,
            credit: Credit::Component,
            reward: Reward::Linked,
            features: Features::All,
            guard: Guard::Full,
            probes: 0,
            tokens: 0,
            fine_tune: false,
            overlap: true,
            survey: 4096,
            roots: false,
            averaging: 20.0,
            hidden: vec![64, 32],
            quantiles: 254,
            validation_share: 0.1,
            validation_extra: 32,
            validation_interval: 20,
            cloning: cloning::Config::default(),
            ppo: ppo::Config::default(),
            replay: replay::Config::default(),
            dqn: dqn::Config::default(),
            es: es::Config::default(),
            bc_max: bc_max::Config::default(),
        }
    }
}

impl Config {
    pub fn setup(&self) -> Setup {
        Setup {
            guard: Some(self.guard),
            probes: self.probes,
            tokens: self.tokens,
            all_ranges: false,
        }
    }

    /// What goes on after the warm start, if anything does.
    pub fn create(
        &self,
        algorithm: Algorithm,
        network: &Network,
        random: &mut Random,
    ) -> Option<Box<dyn rlopt_learn::Algorithm>> {
        let Self { ppo, replay, dqn, es, bc_max, .. } = self.clone();
        Some(match algorithm {
            Algorithm::Bc => return None,
            Algorithm::Ppo => Box::new(ppo::Ppo::new(network, ppo, replay, random)),
            Algorithm::BcMax => Box::new(bc_max::BcMax::new(network, bc_max)),
            Algorithm::Es => Box::new(es::Es::new(network, es)),
            Algorithm::Dqn => Box::new(dqn::Dqn::new(network, dqn)),
        })
    }

    /// These settings, changed first by the file and then by each `key=value`.
    pub fn with(mut self, file: Option<&Path>, settings: &[String]) -> Result<Self> {
        if let Some(file) = file {
            let text = files::read_text(file)?;
            // Parsed as settings first, for errors that show the line.
            let changes = toml::from_str::<Self>(&text).and_then(|_| text.parse());
            self = changes
                .map_err(Into::into)
                .and_then(|changes| self.merged(changes))
                .with_context(|| file.display().to_string())?;
        }
        for setting in settings {
            self = parse_setting(setting)
                .and_then(|changes| self.merged(changes))
                .with_context(|| format!("--set {setting}"))?;
        }
        Ok(self)
    }

    fn merged(&self, changes: Table) -> Result<Self> {
        let mut table = Table::try_from(self)?;
        for (key, change) in changes {
            match (table.get_mut(&key), change) {
                (Some(Value::Table(section)), Value::Table(change)) => section.extend(change),
                (_, change) => drop(table.insert(key, change)),
            }
        }
        let merged: Self = table
            .try_into()
            .map_err(|error: toml::de::Error| anyhow::anyhow!("{}", error.message()))?;
        merged.check()?;
        Ok(merged)
    }

    pub fn check(&self) -> Result<()> {
        let within = |key: &str, value: f64, range: RangeInclusive<f64>| {
            ensure!(
                range.contains(&value),
                "{key} is {value}, but must be from {} to {}",
                range.start(),
                range.end()
            );
            Ok(())
        };
        let fewest_rollouts =
            if self.credit == Credit::Component && self.probes == 0 { 2.0 } else { 1.0 };
        within("probes", self.probes as f64, 0.0..=1e4)?;
        within("tokens", self.tokens as f64, 0.0..=64.0)?;
        ensure!(
            self.probes == 0 || self.credit == Credit::Component,
            "probes credit single decisions, not the module"
        );
        within("modules", self.modules as f64, 1.0..=4096.0)?;
        within("rollouts", self.rollouts as f64, fewest_rollouts..=64.0)?;
        within("survey", self.survey as f64, 1.0..=1e7)?;
        within("averaging", self.averaging, 1.0..=1e6)?;
        within("the length of hidden", self.hidden.len() as f64, 0.0..=8.0)?;
        self.hidden
            .iter()
            .try_for_each(|&size| within("a size in hidden", size as f64, 1.0..=1024.0))?;
        within("quantiles", self.quantiles as f64, 2.0..=4095.0)?;
        within("validation_share", self.validation_share, 0.0..=0.5)?;
        within("validation_interval", self.validation_interval as f64, 1.0..=1e6)?;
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

/// `key=value` as TOML, where a bare word is a string.
fn parse_setting(setting: &str) -> Result<Table> {
    let (key, value) = setting.split_once('=').context("expected key=value")?;
    let quoted = || format!("{key}={}", Value::from(value.trim())).parse();
    setting.parse().or_else(|_| quoted()).ok().context("expected key=value")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(file: &[u8], settings: &[&str]) -> Result<Config, String> {
        let path = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&path, file).unwrap();
        let settings: Vec<String> = settings.iter().map(|setting| setting.to_string()).collect();
        Config::default().with(Some(path.path()), &settings).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn settings_override_the_file_which_overrides_the_defaults() {
        let file = b"\xef\xbb\xbfmodules = 3\r\n\r\n[ppo]\r\nclip = 0.1\r\nepochs = 9\r\n";
        let config =
            with(file, &["ppo.epochs=2", "credit=module", "hidden=[8, 4]", "ppo.entropy=0"])
                .unwrap();
        let ppo = ppo::Config { clip: 0.1, epochs: 2, entropy: 0.0, ..Default::default() };
        assert_eq!(
            config,
            Config {
                modules: 3,
                credit: Credit::Module,
                hidden: vec![8, 4],
                ppo,
                ..Config::default()
            }
        );
    }

    #[test]
    fn mistakes_are_named() {
        let error = |file, settings| with(file, settings).unwrap_err();
        assert!(error(b"\nmodule = 3", &[]).contains("line 2"));
        assert!(
            error(b"", &["ppo.clips=1"]).starts_with("--set ppo.clips=1: unknown field `clips`")
        );
        assert!(error(b"", &["rollouts=1"]).ends_with("rollouts is 1, but must be from 2 to 64"));
        assert!(error(b"", &["ppo.clip=nan"]).contains("must be from 0 to 1"));
        assert!(error(b"", &["modules"]).ends_with("expected key=value"));
    }
}
