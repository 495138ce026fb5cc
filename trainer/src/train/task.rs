//! What a run works on, and with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_learn::Layers;
use rlopt_rollout::objective::Objective;
use rlopt_rollout::problem::{Problem, Training};
use rlopt_rollout::registry::Entry;
use rlopt_rollout::workers::Workers;
use rlopt_toolchain::corpus::{Corpus, Frontend};
use rlopt_toolchain::plugin::protocol::common::PROBLEM_KEY;
use rlopt_tuning::pack::Pack;

use super::programs::Program;
use crate::config::Reward;
use crate::policy_inputs::PolicyInputs;
use crate::run::{Identity, Policy, RunFolder, State};

/// All that stays the same while a run trains.
pub struct Task<'a> {
    /// The problem, with the run's settings.
    pub problem: Box<dyn Problem>,
    pub objective: &'static dyn Objective,
    /// The modules whose decisions are learned.
    pub corpora: Vec<Corpus>,
    /// If the run learns from images, the program of each corpus. Otherwise there are none.
    pub programs: Vec<Program>,
    /// The optimization level of each corpus.
    levels: Vec<String>,
    /// A pack of the tuning library's modules, if the run has a library.
    pub pack: Option<PathBuf>,
    pub workers: &'a Workers,
    pub folder: RunFolder,
}

impl<'a> Task<'a> {
    pub fn new(
        Entry { problem, objective }: Entry,
        identity: &Identity,
        mut corpora: Vec<Corpus>,
        library: Option<&Path>,
        workers: &'a Workers,
        folder: RunFolder,
    ) -> Result<Self> {
        let mut pack = None;
        if let Some(library) = library {
            Pack::of_library(library)?.write(pack.insert(workers.folder().join("tuned.pack")))?;
        }
        let problem = problem.with_settings(&identity.config.problem)?;
        let levels = corpora.iter().map(Corpus::level).collect();
        let (config, store) = (&identity.config, folder.link_modules());
        let mut programs = Vec::new();
        if config.reward == Reward::Image && problem.saving_options(&store, None).is_some() {
            programs = Program::all(&corpora)?;
            let modules =
                |it: &mut Program| it.modules_to_learn(&*problem, config.slice, &store, workers);
            corpora = programs.iter_mut().map(modules).collect::<Result<_>>()?;
        }
        Ok(Self { problem, objective, corpora, programs, levels, pack, workers, folder })
    }

    pub fn frontend(&self) -> Frontend {
        Frontend::of(&self.corpora)
    }

    /// What the problem says about its training.
    pub fn training(&self) -> Training {
        self.problem.training(self.frontend())
    }

    /// The number of modules whose episodes are in memory at once.
    pub fn modules_at_once(&self) -> usize {
        (4 * self.workers.count()).max(64)
    }

    /// A change in cost, given as a share of the heuristic's, in words.
    pub fn describe(&self, change: f64) -> String {
        let levels: BTreeSet<&str> = self.levels.iter().map(String::as_str).collect();
        self.objective.describe(100.0 * change, &Vec::from_iter(levels).join(" and "))
    }

    /// A policy with these layers, as of the run's latest iteration. It has no samples yet.
    pub fn policy(&self, state: &State, inputs: &PolicyInputs, layers: Layers) -> Policy {
        let identity = &state.identity;
        let mut metadata = BTreeMap::from([
            (PROBLEM_KEY, identity.problem.clone()),
            ("llvm", identity.clang.clone()),
            // Traces do not tell their level. MLGO records them at -Oz.
            ("pipeline", self.levels.first().map_or("-Oz", String::as_str).into()),
            ("algorithm", identity.algorithm.to_string()),
            ("seed", identity.seed.to_string()),
            ("iteration", state.iteration().to_string()),
        ]);
        metadata.extend(self.training().metadata);
        Policy {
            action_name: self.problem.action_name().into(),
            inputs: inputs.clone(),
            metadata: metadata.into_iter().map(|(key, value)| (key.into(), value)).collect(),
            validation: None,
            starting_point: state.starting_point.clone(),
            layers,
            calibration: Vec::new(),
            held_out: Vec::new(),
        }
    }
}
