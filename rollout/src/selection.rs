//! The policies that a user has asked for in a build.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::launcher::{ChannelPolicy, Policies};
use rlopt_toolchain::model_file;
use rlopt_toolchain::plugin::protocol::common;
use rlopt_toolchain::plugin::{self, Flags, Options};

use crate::problem::inlining::Inlining;
use crate::problem::{Advisor, Problem};
use crate::registry;

/// The problems that get a policy, and the user's further options for the plugin.
pub struct Selection {
    /// By problem: the absolute path of its model, or none for the shipped policy.
    policies: BTreeMap<&'static str, Option<PathBuf>>,
    user_options: Options,
    /// Whether the user has named no problem and no model.
    is_default: bool,
}

impl Selection {
    /// Selects the shipped policy for each of `problems`, and each of `models` for the problem that
    /// it names. With neither, every shipped policy for size is selected. So is a problem that takes
    /// one of `user_options`.
    pub fn new(problems: &[String], models: &[PathBuf], user_options: Options) -> Result<Self> {
        let mut policies = BTreeMap::new();
        for name in problems {
            policies.insert(registry::find(name)?.problem.name(), None);
        }
        for model in models {
            let path = std::path::absolute(model)?;
            let problem = registry::of_model(&model_file::read(&path)?).problem.name();
            if let Some(Some(other)) = policies.insert(problem, Some(path.clone())) {
                bail!("{} and {} are both for {problem}", other.display(), path.display());
            }
        }
        let is_default = policies.is_empty();
        if is_default {
            policies
                .extend(registry::names_with_size_policy().into_iter().map(|name| (name, None)));
        }
        for entry in registry::ALL {
            if user_options.names().any(|name| takes_option(entry.problem, name)) {
                policies.entry(entry.problem.name()).or_default();
            }
        }
        Ok(Self { policies, user_options, is_default })
    }

    /// Selects every shipped policy for size, except for the problems that have one of `models`.
    pub fn for_size(models: &[PathBuf], user_options: Options) -> Result<Self> {
        let names = registry::names_with_size_policy().into_iter().map(String::from);
        Self::new(&Vec::from_iter(names), models, user_options)
    }

    /// The plugin's options.
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        for entry in registry::ALL {
            options = options.and(entry.problem.options(self.advisor(entry.problem)));
        }
        options.and(self.user_options.clone())
    }

    /// Each selected problem's name, and its model unless it has the shipped one.
    pub fn models(&self) -> impl Iterator<Item = (&str, Option<&Path>)> {
        self.policies.iter().map(|(&problem, model)| (problem, model.as_deref()))
    }

    /// Who makes a problem's decisions.
    pub fn advisor(&self, problem: &dyn Problem) -> Advisor<'_> {
        self.policies.get(problem.name()).map_or(Advisor::Off, |it| Advisor::greedy(it.as_deref()))
    }

    /// Tries the policies in a compiler, to find a fault before a build does. Nothing is recorded.
    pub fn check(&self, toolchain: &Toolchain, plugin: &Path) -> Result<()> {
        plugin::check(toolchain, plugin, &self.options().without(common::RECORD))
    }
}

impl Policies for Selection {
    fn flags(&self, plugin: &Path) -> Result<Flags> {
        let uses_shipped_policy = self.policies.values().any(Option::is_none);
        Flags::new(plugin, self.options(), uses_shipped_policy)
    }

    /// LLVM's channel asks about inlining alone, so it is an error to have asked for more.
    fn for_channel(&self) -> Result<ChannelPolicy> {
        if let Some(option) = self.user_options.names().next() {
            bail!("--{option} needs the plugin");
        }
        let inlining = Inlining::DEFAULT.name();
        for &name in self.policies.keys() {
            ensure!(name == inlining || self.is_default, "policies for {name} need the plugin");
        }
        Inlining::channel_policy(self.policies[inlining].as_deref())
    }
}

/// Whether users may give a problem the plugin's option with this name.
pub fn takes_option(problem: &dyn Problem, name: &str) -> bool {
    problem.user_options().iter().any(|option| option.name == name)
}
