//! A problem of the user's own, which a `problem.toml` describes and their own host decides.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rlopt::AlignedBytes;
use rlopt_export::policy::{HostPolicy, LOGITS, MASK, NumberScale, SPREAD};
use rlopt_support::files;
use rlopt_toolchain::corpus::Frontend;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::PluginOption;
use serde::Deserialize;
use toml::{Table, Value, toml};

use super::{ActionKind, Advisor, Exploration, Feature, FeatureKind, Problem, Training};
use crate::episode::Episode;
use crate::host::{self, Template};
use crate::record::decision_log::{ACTION, KEYS};
use crate::registry;

/// The runtime's advisor holds this many features.
const MAX_FEATURES: usize = 256;
/// BC-Max stores an action in a byte.
const MAX_ACTIONS: i64 = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProblemFile {
    name: String,
    features: Vec<String>,
    actions: Value,
    spread: Option<f32>,
    rollout: Option<RolloutSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RolloutSection {
    command: Vec<String>,
    modules: Value,
    #[serde(default)]
    noisy: bool,
}

/// How a problem's host is run.
#[derive(Clone, Debug)]
pub struct RolloutConfig {
    /// Its command line.
    pub command: Template,
    /// The patterns that match the modules, relative to the problem's folder.
    pub modules: Vec<String>,
    /// Whether equal runs may differ in their costs, as times do.
    pub is_noisy: bool,
}

/// The contents of a `problem.toml`.
#[derive(Clone, Debug)]
pub struct HostProblem {
    /// The file, as the user has named it.
    pub path: PathBuf,
    name: String,
    /// The features' names.
    pub features: Vec<String>,
    kind: ActionKind,
    /// The standard deviation with which a number is sampled, if the user has chosen one.
    pub spread: Option<f32>,
    /// A problem without them is learned from logs.
    pub rollouts: Option<RolloutConfig>,
}

impl HostProblem {
    /// Whether the value of `--problem` names a file, and not one of rlopt's own problems.
    pub fn is_file(problem: &str) -> bool {
        let is_own = registry::names().contains(&problem);
        problem.to_lowercase().ends_with(".toml") || (!is_own && Path::new(problem).is_file())
    }

    /// Reads a file, and checks all that can be checked without running the host.
    pub fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(path)?;
        Self::parse(&text, path).with_context(|| path.display().to_string())
    }

    pub(crate) fn parse(text: &str, path: &Path) -> Result<Self> {
        let ProblemFile { name, features, actions, spread, rollout } = toml::from_str(text)?;
        check_name(&name).context("name")?;
        ensure!(registry::find(&name).is_err(), "{name} is one of rlopt's own problems");
        check_features(&features).context("features")?;
        let kind = match actions {
            Value::Integer(count @ 2..=MAX_ACTIONS) => ActionKind::Choice(count as usize),
            Value::String(word) if word.eq_ignore_ascii_case("candidates") => ActionKind::Candidate,
            Value::String(word) if word.eq_ignore_ascii_case("number") => ActionKind::Number,
            other => bail!(
                "actions is {other}, but must be from 2 to {MAX_ACTIONS}, \"candidates\" or \"number\""
            ),
        };
        if let Some(spread) = spread {
            ensure!(kind == ActionKind::Number, "spread is only for actions = \"number\"");
            ensure!(spread.is_normal() && spread > 0.0, "spread is {spread}, but must be above 0");
        }
        let rollouts = rollout.map(RolloutSection::check).transpose().context("[rollout]")?;
        Ok(Self { path: path.into(), name, features, kind, spread, rollouts })
    }

    /// All that a policy depends on, as text.
    pub fn signature(&self) -> String {
        format!("{:?} {} {:?}", self.features, self.describe_actions(), self.spread)
    }

    /// The number of logits that one run of its model gives.
    pub fn logits(&self) -> usize {
        match self.kind {
            ActionKind::Choice(actions) => actions,
            ActionKind::Candidate | ActionKind::Number => 1,
        }
    }

    /// The form of its policies. A number is scaled around `actions`, of which there must be one.
    pub fn policy_form(&self, actions: &[f32]) -> HostPolicy {
        let is_number = self.kind == ActionKind::Number;
        HostPolicy {
            has_candidates: self.kind == ActionKind::Candidate,
            number: is_number.then(|| NumberScale::around(actions, self.spread)),
        }
    }

    /// Its actions as the file has them.
    pub fn describe_actions(&self) -> String {
        match self.kind {
            ActionKind::Choice(actions) => format!("actions = {actions}"),
            ActionKind::Candidate => "actions = \"candidates\"".into(),
            ActionKind::Number => "actions = \"number\"".into(),
        }
    }
}

impl RolloutSection {
    fn check(self) -> Result<RolloutConfig> {
        let patterns = match self.modules {
            Value::Array(patterns) => patterns,
            pattern => vec![pattern],
        };
        let modules: Option<Vec<_>> = patterns.iter().map(|it| Some(it.as_str()?.into())).collect();
        let modules = modules.filter(|patterns| !patterns.is_empty());
        Ok(RolloutConfig {
            command: Template::parse(&self.command).context("command")?,
            modules: modules.context("modules must be a pattern of files, or a list of them")?,
            is_noisy: self.noisy,
        })
    }
}

fn check_name(name: &str) -> Result<()> {
    ensure!(!name.is_empty() && name.len() <= 200, "{name:?} must have from 1 to 200 bytes");
    let is_plain = name.trim() == name && !name.contains(char::is_control);
    ensure!(is_plain, "{name:?} has a control character, or a space at an end");
    Ok(())
}

/// Logs are read without regard to letter case, so names must differ in more than that.
fn check_features(features: &[String]) -> Result<()> {
    let count = features.len();
    ensure!(
        (1..=MAX_FEATURES).contains(&count),
        "there are {count}, but must be from 1 to {MAX_FEATURES}"
    );
    let mut seen = HashSet::new();
    for name in features {
        check_name(name)?;
        let lower = name.to_lowercase();
        let is_reserved = KEYS.iter().chain(&[LOGITS, SPREAD, MASK]).any(|key| *key == lower);
        ensure!(!is_reserved, "`{name}` has a meaning of its own in logs or models; rename it");
        ensure!(seen.insert(lower), "`{name}` is listed twice");
    }
    Ok(())
}

impl Problem for HostProblem {
    fn name(&self) -> &str {
        &self.name
    }

    fn action_name(&self) -> &str {
        ACTION
    }

    fn action_kind(&self) -> ActionKind {
        self.kind
    }

    fn features(&self, recorded: &[String]) -> Vec<Feature> {
        let quantity = |name: &String| Feature { name: name.clone(), kind: FeatureKind::Quantity };
        recorded.iter().map(quantity).collect()
    }

    fn shipped_policy(&self, _: Frontend) -> Option<&'static [u8]> {
        None
    }

    /// The plugin takes no part. A host learns of its advisor from its command line.
    fn options(&self, _: Advisor) -> Options {
        Options::default()
    }

    fn user_options(&self) -> &[PluginOption] {
        &[]
    }

    fn recording_options(&self) -> Options {
        Options::default()
    }

    fn read_episode(&self, record: &Path) -> Result<Episode> {
        host::read_episode(self, record, None)
    }

    fn training(&self, _: Frontend) -> Training {
        // Self-imitation is off because it reinforces actions whose credit was high by chance, and a
        // host's credit is noisy. That credit holds a decision's later effects already, so DQN need
        // not look ahead.
        let mut settings = toml! {
            modules = 8
            validation_share = 0.2
            replay.steps = 0
            dqn.gamma = 0.0
            dqn.temperature = 1.0
        };
        if self.kind != ActionKind::Number {
            // An action that is poor on average must stay in play until the policy finds where it is good.
            settings.extend(toml! {
                ppo.entropy = 0.3
                ppo.learning_rate = 0.002
            });
        }
        Training {
            algorithm: "ppo",
            settings,
            starts_from_shipped: false,
            exploration: Exploration::Sampling,
            metadata: Vec::new(),
        }
    }

    fn with_settings(&self, _: &Table) -> Result<Box<dyn Problem>> {
        Ok(Box::new(self.clone()))
    }

    fn for_model(&self, _: &AlignedBytes, _: Frontend) -> Box<dyn Problem> {
        Box::new(self.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        format!("{:#}", HostProblem::parse(text, Path::new("problem.toml")).unwrap_err())
    }

    #[test]
    fn mistakes_in_the_file_are_named() {
        let with = |features: &str, rest: &str| {
            error(&format!("name = 'a'\nfeatures = [{features}]\n{rest}"))
        };
        assert!(with("'x'", "actions = 1").starts_with("actions is 1, but must be from 2 to 256"));
        assert!(with("'x'", "action = 2").contains("unknown field `action`"));
        assert!(with("", "actions = 2").starts_with("features: there are 0"));
        assert_eq!(with("'x', 'X'", "actions = 2"), "features: `X` is listed twice");
        assert!(with("'Cost'", "actions = 2").contains("`Cost` has a meaning of its own"));
        assert!(with("'x'", "actions = 2\nspread = 1.0").starts_with("spread is only for"));
        assert!(with("'x'", "actions = 'number'\nspread = nan").starts_with("spread is NaN"));
        let own = format!("name = '{}'\nfeatures = ['x']\nactions = 2", registry::names()[0]);
        assert!(error(&own).ends_with("is one of rlopt's own problems"));
    }
}
