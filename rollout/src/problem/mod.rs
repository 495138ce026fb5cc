//! The interface of a problem: one decision of the compiler that a policy can take over.
//!
//! `docs/problems.md` shows how to add one.

pub mod allocation;
pub mod functions;
pub mod hosted;
pub mod inlining;

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use rlopt::AlignedBytes;
use rlopt_toolchain::corpus::Frontend;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::{PluginOption, common};
use serde::de::DeserializeOwned;
use toml::Table;

use crate::episode::{Episode, RECORDED_CANDIDATES};

/// A decision of the compiler: what a policy sees and answers, how the plugin is told to use one,
/// and how its record is read. What a policy should achieve is up to an
/// [objective](crate::objective::Objective).
pub trait Problem: Sync {
    /// Its name in commands and in a model's metadata.
    fn name(&self) -> &str;

    /// The name of the action in a model's outputs and in training logs.
    fn action_name(&self) -> &str;

    /// What a policy answers.
    fn action_kind(&self) -> ActionKind;

    /// Those of the `recorded` features that a policy may take as inputs.
    fn features(&self, recorded: &[String]) -> Vec<Feature>;

    /// The policy that comes with rlopt for code from this front end, if there is one.
    fn shipped_policy(&self, frontend: Frontend) -> Option<&'static [u8]>;

    /// The plugin's options that hand the decisions to `advisor`.
    fn options(&self, advisor: Advisor) -> Options;

    /// The further options of the plugin that users may give it in a build.
    fn user_options(&self) -> &[PluginOption];

    /// The further options with which rollouts are recorded. All rollouts of a batch share them.
    fn recording_options(&self) -> Options;

    /// If under LTO the decisions are made in the link, the options with which a link saves its
    /// modules into `folder`. With a `slice`, a large module is cut into parts of so many instructions.
    fn saving_options(&self, _folder: &Path, _slice: Option<u32>) -> Option<Options> {
        None
    }

    /// Reads what the plugin has recorded.
    fn read_episode(&self, record: &Path) -> Result<Episode>;

    /// How it is trained on code from this front end, unless the user says otherwise.
    fn training(&self, frontend: Frontend) -> Training;

    /// The value of each setting in runs that began before it existed, if that is not its default.
    fn settings_of_older_runs(&self) -> Table {
        Table::new()
    }

    /// The same problem for a training run, with the values of its own settings.
    fn with_settings(&self, settings: &Table) -> Result<Box<dyn Problem>>;

    /// The same problem, with the settings that a build by this front end would run `model` under.
    fn for_model(&self, model: &AlignedBytes, frontend: Frontend) -> Box<dyn Problem>;
}

/// What a policy answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ActionKind {
    /// One of this many actions.
    Choice(usize),
    /// The best of some candidates, by one score for each. An episode records only
    /// [`RECORDED_CANDIDATES`] of them for a decision, so its action is 0 or 1.
    Candidate,
    /// Any number. Sampling draws it from a normal distribution of variance 1.
    Number,
}

impl ActionKind {
    /// The number of outputs that a network in training has for one decision.
    pub fn outputs(self) -> usize {
        match self {
            Self::Choice(actions) => actions,
            Self::Candidate => RECORDED_CANDIDATES,
            Self::Number => 1,
        }
    }
}

/// An input of a policy.
pub struct Feature {
    /// Its name in records and in models.
    pub name: String,
    /// How its values are to be understood.
    pub kind: FeatureKind,
}

/// How a feature's values are to be understood.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FeatureKind {
    /// A quantity, which a policy sees as its quantile.
    Quantity,
    /// A category. The values are thresholds: a feature that reaches one is in the next category.
    Category(&'static [f32]),
    /// What the compiler's heuristic would decide.
    HeuristicDecision,
}

/// Who makes a problem's decisions in a compilation.
#[derive(Clone, Copy, Debug)]
pub enum Advisor<'a> {
    /// The compiler does, and the plugin stays out of it.
    Off,
    /// The compiler's heuristic does, but through the plugin, which can record its decisions.
    Heuristic,
    /// The shipped policy takes its likeliest actions.
    Shipped,
    /// A model takes its likeliest actions.
    Greedy(&'a Path),
    /// Actions are drawn from a model, with this seed.
    Sampling(&'a Path, u64),
    /// These actions come first, and then a model takes its likeliest.
    Replay(&'a Path, &'a [u8]),
    /// A model takes its likeliest actions, except at the [sites](crate::episode::site_ids) with
    /// these ids.
    Reversing(&'a Path, &'a [u64]),
}

impl<'a> Advisor<'a> {
    /// The likeliest actions of a model, or without one those of the shipped policy.
    pub fn greedy(model: Option<&'a Path>) -> Self {
        model.map_or(Self::Shipped, Self::Greedy)
    }

    /// The plugin's options that name its model, and that tell how actions are taken from that.
    /// `model_option` is the problem's option for a model's file. Without a file there are none.
    pub fn model_options(self, model_option: PluginOption) -> Options {
        let options = Options::default();
        match self {
            Self::Off | Self::Heuristic | Self::Shipped => options,
            Self::Greedy(model) => options.with(model_option, model),
            Self::Sampling(model, seed) => {
                options.with(model_option, model).with(common::SAMPLE, seed.to_string())
            }
            Self::Replay(model, actions) => {
                let digits = actions.iter().map(|&action| char::from(b'0' + action));
                options.with(model_option, model).with(common::REPLAY, String::from_iter(digits))
            }
            Self::Reversing(model, ids) => options.with(model_option, model).and(reversal(ids)),
        }
    }
}

/// The plugin's option that reverses the decisions at the sites with these ids.
pub fn reversal(ids: &[u64]) -> Options {
    let ids = Vec::from_iter(ids.iter().map(u64::to_string));
    Options::default().with(common::REVERSE, ids.join(","))
}

/// What the trainer must know of a problem.
pub struct Training {
    /// The default algorithm, by its name in `--algo`.
    pub algorithm: &'static str,
    /// The default of each of the problem's own settings, and of any common setting whose usual
    /// default does not suit it.
    pub settings: Table,
    /// Whether a run starts from the shipped policy by default, and not from the heuristic.
    pub starts_from_shipped: bool,
    /// How a sampled rollout tries other actions.
    pub exploration: Exploration,
    /// What a trained model's metadata must say for the plugin to use it rightly.
    pub metadata: Vec<(&'static str, String)>,
}

/// How a sampled rollout tries other actions than the policy's likeliest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exploration {
    /// Every action is drawn from the policy, or some are reversed in [trials](crate::trials). What
    /// one was worth shows only against other rollouts.
    Sampling,
    /// The rollout takes the likeliest actions, and measures others one at a time as
    /// [probes](crate::episode::Probe).
    Probing,
}

/// The shipped policy of a problem that must have one.
pub fn shipped_policy(problem: &dyn Problem, frontend: Frontend) -> Result<&'static [u8]> {
    let policy = problem.shipped_policy(frontend);
    policy.with_context(|| format!("no policy is shipped for {}", problem.name()))
}

/// Reads a problem's own settings from a table, which may also hold others.
fn parse_settings<T: DeserializeOwned>(settings: &Table) -> Result<T> {
    settings.clone().try_into().map_err(|error: toml::de::Error| anyhow!("{}", error.message()))
}
