//! Inlining: whether to replace a call by the body of its callee.

use std::path::Path;

use anyhow::{Result, ensure};
use rlopt::AlignedBytes;
use rlopt_toolchain::corpus::Frontend;
use rlopt_toolchain::launcher::ChannelPolicy;
use rlopt_toolchain::model_file;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::inlining::{self, GuardKind};
use rlopt_toolchain::plugin::protocol::{PluginOption, common};
use serde::Deserialize;
use toml::{Table, toml};

use super::{
    ActionKind, Advisor, Exploration, Feature, FeatureKind, Problem, Training, parse_settings,
};
use crate::episode::Episode;
use crate::record::llvm_log;

const POLICY_FOR_CLANG: &[u8] = include_bytes!("../../../models/inline-size.rlopt");
const POLICY_FOR_RUSTC: &[u8] = include_bytes!("../../../models/inline-size-rust.rlopt");

/// The features that no new policy takes. The first two describe the whole module. They would let a
/// policy tell its training modules apart, and would make a decision depend on unrelated code. With
/// the last, renaming a function would change the code.
const LEFT_OUT: [&str; 3] = ["node_count", "edge_count", inlining::CALLEE_NAME_LENGTH_FEATURE];

/// The problem, with its settings.
#[derive(Deserialize)]
pub struct Inlining {
    /// What the policy may not do. Without one, each model has the guard that it was trained under.
    guard: Option<GuardKind>,
    features: FeatureSet,
}

/// The features that a policy may take.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FeatureSet {
    All,
    /// Only those of LLVM's interactive channel, which serves compilers that load no plugin.
    Llvm,
}

impl Inlining {
    /// The problem with no settings of a training run: each model brings its own guard.
    pub const DEFAULT: Self = Self { guard: None, features: FeatureSet::All };

    /// The policy with which the launcher answers LLVM's channel: the model in `file`, or the
    /// shipped one that needs only LLVM's features.
    pub fn channel_policy(file: Option<&Path>) -> Result<ChannelPolicy> {
        let model = match file {
            Some(file) => model_file::read(file)?,
            None => AlignedBytes::from(POLICY_FOR_RUSTC),
        };
        if let (Some(file), Some(problem)) =
            (file, model_file::metadata(&model, common::PROBLEM_KEY))
        {
            ensure!(
                problem == inlining::PROBLEM,
                "{}: the model is for the problem '{problem}', not '{}'",
                file.display(),
                inlining::PROBLEM
            );
        }
        // The full guard needs the plugin's features, so any guard becomes the simple one.
        let guard = model_file::metadata(&model, inlining::GUARD_KEY);
        let is_guarded = guard != Some(GuardKind::None.name());
        Ok(ChannelPolicy { model, file: file.map(Into::into), is_guarded })
    }
}

impl Problem for Inlining {
    fn name(&self) -> &str {
        inlining::PROBLEM
    }

    fn action_name(&self) -> &str {
        inlining::DECISION_TENSOR
    }

    fn action_kind(&self) -> ActionKind {
        ActionKind::Choice(2)
    }

    fn features(&self, recorded: &[String]) -> Vec<Feature> {
        let mut features = Vec::new();
        for name in recorded.iter().filter(|name| !LEFT_OUT.contains(&name.as_str())) {
            if name != inlining::DEFAULT_FEATURE {
                features.push(Feature { name: name.clone(), kind: FeatureKind::Quantity });
                continue;
            }
            features.push(Feature { name: name.clone(), kind: FeatureKind::HeuristicDecision });
            // That is the last of LLVM's features. The plugin's own follow it.
            if self.features == FeatureSet::Llvm {
                break;
            }
        }
        features
    }

    fn shipped_policy(&self, frontend: Frontend) -> Option<&'static [u8]> {
        Some(match frontend {
            Frontend::Clang => POLICY_FOR_CLANG,
            Frontend::Rustc => POLICY_FOR_RUSTC,
        })
    }

    fn options(&self, advisor: Advisor) -> Options {
        let guard = self.guard.map(GuardKind::name);
        let options = advisor.model_options(inlining::MODEL).with_some(inlining::GUARD, guard);
        // With no option at all, the plugin inlines by the shipped policy.
        match advisor {
            Advisor::Off => options.flag(inlining::KEEP_INLINER),
            Advisor::Heuristic => options.flag(inlining::HEURISTIC),
            _ => options,
        }
    }

    fn user_options(&self) -> &[PluginOption] {
        &[common::KEEP_HOT, inlining::GROWTH, common::TUNED, common::RECORD]
    }

    /// A build applies a pack's decisions with no guard. A policy that learns from them will have
    /// one, so in training they are recorded under it.
    fn recording_options(&self) -> Options {
        match self.guard {
            Some(_) => Options::default().flag(inlining::GUARD_TUNED),
            None => Options::default(),
        }
    }

    fn saving_options(&self, folder: &Path, slice: Option<u32>) -> Option<Options> {
        let options = self.options(Advisor::Heuristic).with(inlining::SAVE_LINK_MODULES, folder);
        Some(options.with_some(inlining::SLICE, slice.map(|size| size.to_string())))
    }

    fn read_episode(&self, record: &Path) -> Result<Episode> {
        llvm_log::read(record, self.action_name())
    }

    fn training(&self, frontend: Frontend) -> Training {
        let settings = match frontend {
            Frontend::Clang => toml! {
                guard = "full"
                features = "all"
            },
            Frontend::Rustc => toml! {
                guard = "simple"
                features = "llvm"
            },
        };
        let guard = self.guard.map(|guard| (inlining::GUARD_KEY, guard.name().into()));
        Training {
            algorithm: "ppo",
            settings,
            // The shipped policies were trained under a guard, so they have never decided the sites
            // that it takes. A run with no guard cannot start from them.
            starts_from_shipped: self.guard != Some(GuardKind::None),
            exploration: Exploration::Sampling,
            metadata: Vec::from_iter(guard),
        }
    }

    fn with_settings(&self, settings: &Table) -> Result<Box<dyn Problem>> {
        Ok(Box::new(parse_settings::<Self>(settings)?))
    }

    fn for_model(&self, _: &AlignedBytes, _: Frontend) -> Box<dyn Problem> {
        Box::new(Self::DEFAULT)
    }
}
