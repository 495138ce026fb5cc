//! Register allocation: which range to evict, and in which order ranges get their turn.

use std::path::Path;

use anyhow::Result;

use super::{Action, Advisor, Problem, Setup, digits};
use crate::episode::{Decision, Episode};
use crate::size::Sharing;
use crate::study;
use crate::workers::Rollout;
use rlopt_toolchain::plugin::Options;

/// The most that one function's change counts for.
const MOST_CHANGE: f64 = 0.2;

/// Both lower LLVM's allocation score.
pub enum Allocation {
    /// Whom a range evicts when no register is free, if anyone.
    Evict(Setup),
    /// How far a range moves in the queue.
    Priority(Setup),
}

impl Allocation {
    fn parts(&self) -> (&'static str, &Setup) {
        match self {
            Self::Evict(setup) => ("evict", setup),
            Self::Priority(setup) => ("priority", setup),
        }
    }
}

impl Problem for Allocation {
    fn name(&self) -> &'static str {
        match self {
            Self::Evict(_) => "regalloc-evict",
            Self::Priority(_) => "regalloc-priority",
        }
    }

    fn decision(&self) -> &'static str {
        match self {
            Self::Evict(_) => "index_to_evict",
            Self::Priority(_) => "priority",
        }
    }

    fn action(&self) -> Action {
        match self {
            Self::Evict(_) => Action::Candidate,
            Self::Priority(_) => Action::Number,
        }
    }

    fn describe(&self, percent: f64) -> String {
        format!("allocation score {percent:+.2}% a function against LLVM's")
    }

    /// One decision's effect is lost in the chaos that follows it, while that of a changed policy adds
    /// up over a function. So evolution strategies on a single layer learn the most.
    fn algorithm(&self) -> &'static str {
        "es"
    }

    fn settings(&self) -> &'static [&'static str] {
        &[
            "hidden=[]",
            "modules=12",
            "quantiles=30",
            "cloning.exploration=0.4",
            "es.sigma=0.3",
            "es.learning_rate=0.06",
            "validation_interval=40",
            "averaging=60",
            "probes=48",
            "rollouts=1",
            "replay.capacity=200000",
            "ppo.epochs=1",
            "ppo.minibatches=4",
        ]
    }

    fn admits(&self, feature: &str) -> bool {
        feature != study::RANGE && !feature.contains('.')
    }

    /// LLVM's stages: a first try, to be split, split again, and to be spilled.
    fn categories(&self, feature: &str) -> &'static [f32] {
        if feature.ends_with("stage") { &[2.0, 3.0, 4.0] } else { &[] }
    }

    fn shared_options(&self) -> Options {
        Options::default().flag("keep-inliner").with("study", Some(self.parts().0))
    }

    fn options(&self, advisor: Advisor, record: Option<&Path>) -> Options {
        let (policy, Setup { probes, tokens, all_ranges, .. }) = self.parts();
        let options =
            self.shared_options().with("record", record).with("tokens", Some(tokens.to_string()));
        let options = if *all_ranges { options.flag("all-ranges") } else { options };
        match advisor {
            Advisor::Heuristic | Advisor::Rules(_) | Advisor::Tuned(_) => options,
            Advisor::Greedy(None) => options.flag(policy),
            Advisor::Greedy(model) => options.with(policy, model),
            Advisor::Sampling(model, seed) => options
                .with(policy, Some(model))
                .with("sample", Some(seed.to_string()))
                .with("probes", Some(probes.to_string())),
            Advisor::Replay(model, actions) => {
                options.with(policy, Some(model)).with("replay", Some(digits(actions)))
            }
        }
    }

    fn deployment(&self, model: &Path) -> Options {
        Options::default().flag("keep-inliner").with(self.parts().0, Some(model))
    }

    /// A probe of a candidate measures both of its actions, so it becomes two decisions. One that
    /// changed nothing teaches nothing.
    fn read(&self, record: &Path) -> Result<Episode> {
        let mut found = study::read(record)?;
        if found.study.probes.is_empty() || self.action() == Action::Number {
            return Ok(found);
        }
        let probes = std::mem::take(&mut found.study.probes);
        let mut both = Episode {
            features: found.features.clone(),
            study: found.study.clone(),
            ..Episode::default()
        };
        for (step, [usual, other]) in probes.into_iter().enumerate().filter(|(_, [a, b])| a != b) {
            for (action, scores) in [(0.0, [other, usual]), (1.0, [usual, other])] {
                both.decisions.push(Decision { action, ..found.decisions[step] });
                both.values.extend(found.row(step));
                both.study.probes.push(scores);
            }
        }
        Ok(both)
    }

    /// Every function counts alike: without a profile, one deep nest of loops would outweigh them all.
    fn cost(&self, rollout: &Rollout, _: &Sharing) -> f64 {
        let ratios = rollout.episode.study.ratios.iter();
        ratios.map(|ratio| 1.0 + ratio.ln().clamp(-MOST_CHANGE, MOST_CHANGE)).sum()
    }

    /// What a probe saved, as a share of its function's score.
    fn credit(&self, rollouts: &[Rollout], _: &Sharing) -> Vec<Vec<f32>> {
        let saved =
            |&[without, with]: &[f64; 2]| ((without - with) / without.max(with).max(1e-9)) as f32;
        let credit = |Rollout { episode, .. }: &Rollout| {
            let probes = &episode.study.probes;
            (0..episode.decisions.len()).map(|step| probes.get(step).map_or(0.0, saved)).collect()
        };
        rollouts.iter().map(credit).collect()
    }
}
