//! A run's settings, from a TOML file and `--set`. `docs/training.md` describes each.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt_compile::files;
use rlopt_learn::{cloning, ppo, replay};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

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
    pub baseline_decay: f64,
    pub hidden: Vec<usize>,
    pub quantiles: usize,
    pub validation_share: f64,
    pub validation_interval: u64,
    pub cloning: cloning::Config,
    pub ppo: ppo::Config,
    pub replay: replay::Config,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            iterations: 0,
            modules: 6,
            rollouts: 4,
            credit: Credit::Component,
            baseline_decay: 0.5,
            hidden: vec![64, 32],
            quantiles: 254,
            validation_share: 0.1,
            validation_interval: 10,
            cloning: cloning::Config::default(),
            ppo: ppo::Config::default(),
            replay: replay::Config::default(),
        }
    }
}

impl Config {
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
        let fewest_rollouts = if self.credit == Credit::Component { 2.0 } else { 1.0 };
        within("modules", self.modules as f64, 1.0..=4096.0)?;
        within("rollouts", self.rollouts as f64, fewest_rollouts..=64.0)?;
        within("baseline_decay", self.baseline_decay, 0.0..=1.0)?;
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
        within("ppo.entropy", self.ppo.entropy, 0.0..=10.0)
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
