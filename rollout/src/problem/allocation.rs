//! The two decisions of LLVM's greedy register allocator: which live range to evict when no
//! register is free, and in which order ranges get their turn.

use std::path::Path;

use anyhow::{Result, ensure};
use rlopt::AlignedBytes;
use rlopt_toolchain::corpus::Frontend;
use rlopt_toolchain::model_file;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::PluginOption;
use rlopt_toolchain::plugin::protocol::allocation::{self, MAX_TOKENS, RecordKind};
use serde::Deserialize;
use toml::{Table, toml};

use super::{
    ActionKind, Advisor, Exploration, Feature, FeatureKind, Problem, Training, parse_settings,
};
use crate::episode::{Decision, Episode, Probe};
use crate::objective::Measure;
use crate::record::allocation::{self as record, RANGE_FEATURE};
use crate::tokens;

const MAX_PROBES: usize = 10_000;
/// LLVM numbers the stages that a range goes through. Below 2 it is on its first try. From there
/// on it is to be split, to be split again, and to be spilled.
const STAGES: FeatureKind = FeatureKind::Category(&[2.0, 3.0, 4.0]);

/// What tells the two decisions apart.
#[derive(Clone, Copy)]
struct Hook {
    name: &'static str,
    action_name: &'static str,
    action_kind: ActionKind,
    model_option: PluginOption,
    record_kind: RecordKind,
    shipped_policy: Option<&'static [u8]>,
}

#[derive(Clone, Copy, Deserialize)]
struct Settings {
    /// How many other actions a sampled rollout measures in each function.
    probes: usize,
    /// How many instructions are recorded of each candidate.
    tokens: usize,
    objective: Measure,
}

/// One of the two problems, with its settings.
#[derive(Clone, Copy)]
pub struct Allocation {
    hook: Hook,
    settings: Settings,
    /// Whether the tokens of the ranges that take part in no decision are recorded too.
    records_all_ranges: bool,
}

impl Allocation {
    /// Whom a range evicts when no register is free, if anyone.
    pub const EVICTION: Self = Self::new(Hook {
        name: allocation::EVICT_PROBLEM,
        action_name: "index_to_evict",
        action_kind: ActionKind::Candidate,
        model_option: allocation::EVICT,
        record_kind: RecordKind::Evict,
        shipped_policy: Some(include_bytes!("../../../models/regalloc-evict.rlopt")),
    });

    /// How far a range moves in the allocator's queue.
    pub const PRIORITY: Self = Self::new(Hook {
        name: allocation::PRIORITY_PROBLEM,
        action_name: allocation::PRIORITY_OUTPUT,
        action_kind: ActionKind::Number,
        model_option: allocation::PRIORITY,
        record_kind: RecordKind::Priority,
        shipped_policy: None,
    });

    const fn new(hook: Hook) -> Self {
        let settings = Settings { probes: 0, tokens: 0, objective: Measure::Allocator };
        Self { hook, settings, records_all_ranges: false }
    }

    /// The same problem, which records this many tokens of every live range. The encoder learns
    /// from those.
    pub fn recording_all_ranges(self, tokens: usize) -> Self {
        Self { settings: Settings { tokens, ..self.settings }, records_all_ranges: true, ..self }
    }
}

impl Problem for Allocation {
    fn name(&self) -> &str {
        self.hook.name
    }

    fn action_name(&self) -> &str {
        self.hook.action_name
    }

    fn action_kind(&self) -> ActionKind {
        self.hook.action_kind
    }

    fn features(&self, recorded: &[String]) -> Vec<Feature> {
        let mut features = Vec::new();
        for name in recorded {
            let kind = match name.as_str() {
                name if name == RANGE_FEATURE || tokens::is_token_feature(name) => continue,
                name if name.ends_with("stage") => STAGES,
                "is_default" => FeatureKind::HeuristicDecision,
                _ => FeatureKind::Quantity,
            };
            features.push(Feature { name: name.clone(), kind });
        }
        features
    }

    fn shipped_policy(&self, _: Frontend) -> Option<&'static [u8]> {
        self.hook.shipped_policy
    }

    fn options(&self, advisor: Advisor) -> Options {
        let options = advisor.model_options(self.hook.model_option);
        match advisor {
            // The option for a model stands for the shipped one if it names no file.
            Advisor::Shipped => options.flag(self.hook.model_option),
            Advisor::Sampling(..) => {
                options.with(allocation::PROBES, self.settings.probes.to_string())
            }
            _ => options,
        }
    }

    fn user_options(&self) -> &[PluginOption] {
        &[]
    }

    fn recording_options(&self) -> Options {
        let options = Options::default()
            .with(allocation::STUDY, self.hook.record_kind.name())
            .with(allocation::TOKENS, self.settings.tokens.to_string());
        if self.records_all_ranges {
            return options.flag(allocation::ALL_RANGES);
        }
        // LLVM's score takes a save to be free, so nothing can be learned about saves from it.
        let learns_saves = self.action_kind() == ActionKind::Candidate
            && self.settings.objective == Measure::Allocator;
        if learns_saves { options.flag(allocation::SAVES) } else { options }
    }

    fn read_episode(&self, record: &Path) -> Result<Episode> {
        let episode = record::read(record, self.settings.objective)?;
        let has_probes = episode.decisions.iter().any(|decision| decision.probe.is_some());
        if has_probes && self.action_kind() == ActionKind::Candidate {
            return Ok(with_both_sides_of_probes(episode));
        }
        Ok(episode)
    }

    /// The effect of one decision is lost in all that the allocator does differently after it, while
    /// the effect of a changed policy adds up over a function. So evolution strategies on a single
    /// layer learn the most.
    fn training(&self, _: Frontend) -> Training {
        let settings = toml! {
            objective = "allocator"
            probes = 48
            tokens = 0
            hidden = []
            modules = 12
            rollouts = 1
            quantiles = 30
            averaging = 60
            validation_interval = 40
            cloning.exploration = 0.4
            es.sigma = 0.3
            es.per_module = true
            es.learning_rate = 0.06
            replay.capacity = 200000
            ppo.epochs = 1
            ppo.minibatches = 4
        };
        Training {
            algorithm: "es",
            settings,
            starts_from_shipped: self.hook.shipped_policy.is_some(),
            exploration: Exploration::Probing,
            metadata: Vec::new(),
        }
    }

    fn settings_of_older_runs(&self) -> Table {
        toml! { objective = "score" }
    }

    fn with_settings(&self, settings: &Table) -> Result<Box<dyn Problem>> {
        let settings @ Settings { probes, tokens, .. } = parse_settings(settings)?;
        ensure!(
            (1..=MAX_PROBES).contains(&probes),
            "probes is {probes}, but must be from 1 to {MAX_PROBES}"
        );
        ensure!(tokens <= MAX_TOKENS, "tokens is {tokens}, but must be from 0 to {MAX_TOKENS}");
        Ok(Box::new(Self { settings, ..*self }))
    }

    fn for_model(&self, model: &AlignedBytes, _: Frontend) -> Box<dyn Problem> {
        let has_encoder = model_file::metadata(model, allocation::VOCABULARY_KEY).is_some();
        let tokens = if has_encoder { MAX_TOKENS } else { 0 };
        Box::new(Self { settings: Settings { tokens, ..self.settings }, ..*self })
    }
}

/// A probe between two candidates measures both, so it becomes two decisions: one for the policy's
/// candidate and one for the other. A probe that changed nothing teaches nothing, and is dropped.
fn with_both_sides_of_probes(episode: Episode) -> Episode {
    let (mut decisions, mut values) = (Vec::new(), Vec::new());
    for (step, decision) in episode.decisions.iter().enumerate() {
        let Some(probe) = decision.probe.filter(|it| it.score_with != it.score_without) else {
            continue;
        };
        let reverse = Probe { score_with: probe.score_without, score_without: probe.score_with };
        for (action, probe) in [(0.0, reverse), (1.0, probe)] {
            decisions
                .push(Decision { probe: Some(probe), ..Decision::new(decision.function, action) });
            values.extend(episode.row(step));
        }
    }
    Episode { decisions, values, ..episode }
}
