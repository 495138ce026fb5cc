//! The recorded decisions that a warm start learns from.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use rlopt_export::Row;
use rlopt_learn::Random;
use rlopt_rollout::episode::Episode;
use rlopt_rollout::problem::{ActionKind, Problem};
use rlopt_support::reservoir::Reservoir;

use crate::mlgo;

const MAX_DECISIONS: usize = 100_000;

/// One recorded decision.
pub struct Example {
    /// Every recorded feature, for each candidate.
    pub row: Row,
    pub action: f32,
}

/// A uniform sample of decisions.
pub struct Traces {
    /// The names of the recorded features.
    pub features: Vec<String>,
    pub examples: Reservoir<Example>,
}

impl Default for Traces {
    fn default() -> Self {
        Self { features: Vec::new(), examples: Reservoir::new(MAX_DECISIONS) }
    }
}

impl Traces {
    /// Reads TFRecord files and LLVM training logs.
    pub fn read(paths: &[PathBuf], problem: &dyn Problem, random: &mut Random) -> Result<Self> {
        let ActionKind::Choice(actions) = problem.action_kind() else {
            bail!("{} learns only from corpora", problem.name())
        };
        let valid_actions = 0.0..actions as f32;
        let mut traces = Self::default();
        for path in paths {
            mlgo::traces::read(path, problem.action_name(), |episode| {
                let are_valid =
                    episode.decisions.iter().all(|it| valid_actions.contains(&it.chosen));
                ensure!(are_valid, "an action is out of range");
                traces.add(&episode, random)
            })?;
        }
        ensure!(!traces.examples.items.is_empty(), "the traces hold no decisions");
        Ok(traces)
    }

    /// Offers an episode's decisions to the sample. It must have the features of the first one.
    pub fn add(&mut self, episode: &Episode, random: &mut Random) -> Result<()> {
        if episode.decisions.is_empty() {
            return Ok(());
        }
        if self.examples.items.is_empty() {
            self.features.clone_from(&episode.features);
        }
        let columns = episode.columns(&self.features)?;
        for step in episode.choices() {
            let action = episode.decisions[step].chosen;
            self.examples
                .offer(random, || Example { row: columns.select(episode.row(step)), action });
        }
        Ok(())
    }
}
