//! What a run needs of the program that makes its rollouts.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_learn::environment::Actor;
use rlopt_rollout::episode::Rollout;
use rlopt_rollout::objective::{Linkage, Sharing};
use rlopt_rollout::pool::Pool;
use rlopt_rollout::problem::Advisor;
use rlopt_support::progress::Progress;
use rlopt_toolchain::corpus::Frontend;

use super::traces::Traces;
use crate::encoder::Encoder;
use crate::mlgo::vocabulary::Vocabulary;
use crate::policy_inputs::PolicyInputs;
use crate::run::{Identity, ModuleId, Survey};

/// A compiler and its modules: [clang with the plugin](super::clang), or [the user's own
/// host](super::own_host).
pub trait Compiler: Sync {
    /// The workers that run it.
    fn pool(&self) -> &Pool;

    /// The number of modules in each corpus.
    fn corpus_sizes(&self) -> Vec<usize>;

    /// A module's name in messages.
    fn module_name(&self, module: ModuleId) -> &str;

    /// Whether all modules are known to be of one program, which a policy is then meant for.
    fn is_one_program(&self) -> bool;

    /// The front end whose defaults a run takes.
    fn frontend(&self) -> Frontend;

    /// The optimization levels of its corpora, such as `-Oz`, if it has any.
    fn levels(&self) -> &[String];

    /// What a trained model's metadata says of it.
    fn metadata(&self) -> Vec<(&'static str, String)>;

    /// Whether it has the plugin, with which a module's rollouts share a process and fail together,
    /// and which can replay and reverse decisions. Otherwise each rollout runs and fails alone.
    fn has_plugin(&self) -> bool;

    /// Whether a module that has just failed would only fail again.
    fn would_fail_again(&self, module: ModuleId) -> bool;

    /// Finds out whether it can use a model, before every module fails on that.
    fn check_model(&self, model: &Path) -> Result<()>;

    /// A module's rollouts for the survey, of which the first is the heuristic's. What
    /// [`Self::sharing`] needs of that one is kept in `folder`.
    fn survey(&self, module: ModuleId, advisors: &[Advisor], folder: &Path)
    -> Result<Vec<Rollout>>;

    /// What the modules of a surveyed corpus share.
    fn sharing(&self, corpus: usize, linkage: &Linkage, folder: &Path) -> Sharing;

    /// The features that a new policy will take, and their quantiles.
    fn policy_inputs(&self, identity: &Identity, sources: InputSources) -> Result<PolicyInputs>;

    /// A rollout for each actor. `models` are the files of the actors' networks.
    fn rollouts(
        &self,
        module: ModuleId,
        actors: &[Actor],
        models: &[PathBuf],
        progress: &Progress,
    ) -> Result<Vec<Rollout>>;

    /// Measures the run's policy as it would be deployed, and tells the result in some lines.
    /// `model` writes its file, and gives the path.
    fn measure(&self, survey: &Survey, model: &dyn Fn() -> Result<PathBuf>) -> Result<Vec<String>>;
}

/// What a policy's inputs are chosen from.
pub struct InputSources<'a> {
    pub traces: &'a Traces,
    /// Quantiles to use in place of those of the traces.
    pub vocabulary: Option<&'a Vocabulary>,
    pub encoder: Option<&'a Encoder>,
}

/// Who makes an actor's decisions.
pub fn advisor<'a>(actor: &'a Actor, models: &'a [PathBuf]) -> Advisor<'a> {
    match actor {
        Actor::Baseline => Advisor::Heuristic,
        Actor::Greedy(model) => Advisor::Greedy(&models[*model]),
        Actor::Sampling(model, seed) => Advisor::Sampling(&models[*model], *seed),
        Actor::Replay(model, actions) => Advisor::Replay(&models[*model], actions),
        Actor::Reversing(model, ids) => Advisor::Reversing(&models[*model], ids),
    }
}
