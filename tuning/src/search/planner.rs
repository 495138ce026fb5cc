//! Chooses the moves to try next, by what moves like them have gained so far. It is a multi-armed
//! bandit, with an arm for each class of moves.

use std::collections::{BTreeMap, HashMap};

use super::moves::{Class, Footprint, Kind, Move};

/// The gain in bytes that is expected of an arm before any of its moves has been tried.
const PRIOR_GAIN: f64 = 20.0;
/// A compilation is not worth its time if it is expected to gain less for each second than this
/// share of the round's average.
const MIN_SHARE_OF_AVERAGE_GAIN: f64 = 0.25;

/// The moves that are compiled together. They are independent of each other.
pub type Trial<'a> = Vec<&'a Move>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Arm {
    /// A move that has not been tried.
    New(Class),
    /// A move that has lost, but whose surroundings have changed since.
    Retry { kind: Kind, log2_of_loss: u32 },
}

#[derive(Clone, Copy, Default)]
struct Statistics {
    total_gain: f64,
    tries: f64,
}

/// What a move did when it was last tried.
#[derive(Clone, Copy)]
struct LastTry {
    context: u64,
    /// The bytes that it saved. This is positive only if the move has not been made since.
    gain: i64,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    proposed: &'a Move,
    expected_gain: f64,
}

#[derive(Default)]
pub struct Planner {
    arms: HashMap<Arm, Statistics>,
    /// By the move's id.
    last_tries: HashMap<u64, LastTry>,
}

impl Planner {
    /// Notes what a move gained. One that `is_postponed` did gain, but was in a better one's way.
    pub fn learn(&mut self, tried: &Move, gain: i64, is_postponed: bool) {
        // A postponed move has been counted already.
        if self.last_tries.get(&tried.id).is_none_or(|last| last.gain <= 0) {
            let statistics = self.arms.entry(self.arm(tried)).or_default();
            statistics.total_gain += gain.max(0) as f64;
            statistics.tries += 1.0;
        }
        let gain = if is_postponed { gain } else { gain.min(0) };
        self.last_tries.insert(tried.id, LastTry { context: tried.context, gain });
    }

    /// Up to `count` trials. `seconds` is the time that each module takes to compile.
    pub fn plan<'a>(&self, moves: &'a [Move], count: usize, seconds: &[f64]) -> Vec<Trial<'a>> {
        let mut candidates = Vec::new();
        for proposed in moves {
            if let Some(expected_gain) = self.expected_gain(proposed) {
                candidates.push(Candidate { proposed, expected_gain });
            }
        }
        // A move that reaches many functions keeps many other moves out of its trial.
        let rank = |it: &Candidate| it.expected_gain / (it.proposed.reach as f64).sqrt();
        candidates
            .sort_by(|a, b| rank(b).total_cmp(&rank(a)).then(a.proposed.id.cmp(&b.proposed.id)));

        // Each move goes into the first trial in which it is independent of the others.
        let mut footprints: Vec<Footprint> = (0..count).map(|_| Footprint::default()).collect();
        let mut trials = vec![Vec::new(); count];
        for candidate in candidates {
            if let Some(index) = footprints.iter().position(|it| it.admits(candidate.proposed)) {
                footprints[index].add(candidate.proposed);
                trials[index].push(candidate);
            }
        }
        without_poor_compilations(trials, seconds)
    }

    fn arm(&self, proposed: &Move) -> Arm {
        match self.last_tries.get(&proposed.id) {
            None => Arm::New(proposed.class),
            Some(last) => Arm::Retry {
                kind: proposed.class.kind,
                log2_of_loss: (1 + last.gain.unsigned_abs()).ilog2(),
            },
        }
    }

    /// The bytes that a move is expected to save, unless it is known to save none.
    fn expected_gain(&self, proposed: &Move) -> Option<f64> {
        match self.last_tries.get(&proposed.id) {
            Some(last) if last.gain > 0 => Some(last.gain as f64),
            Some(last) if last.context == proposed.context => None,
            _ => {
                let statistics = self.arms.get(&self.arm(proposed)).copied().unwrap_or_default();
                Some((statistics.total_gain + PRIOR_GAIN) / (statistics.tries + 1.0))
            }
        }
    }
}

/// A trial compiles every module that one of its moves touches. This drops the moves that cannot pay
/// for the modules that would be compiled only for their sake, and then the empty trials.
fn without_poor_compilations<'a>(
    trials: Vec<Vec<Candidate<'a>>>,
    seconds: &[f64],
) -> Vec<Trial<'a>> {
    // What each compilation, of one module in one trial, is expected to gain.
    let mut gains = BTreeMap::<(usize, usize), f64>::new();
    for (trial, candidates) in trials.iter().enumerate() {
        for Candidate { proposed, expected_gain } in candidates {
            for module in proposed.modules() {
                *gains.entry((trial, module)).or_default() +=
                    expected_gain / proposed.parts.len() as f64;
            }
        }
    }
    let total_seconds: f64 = gains.keys().map(|&(_, module)| seconds[module]).sum();
    let min_rate = MIN_SHARE_OF_AVERAGE_GAIN * gains.values().sum::<f64>() / total_seconds;

    let mut plan = Vec::new();
    for (trial, candidates) in trials.into_iter().enumerate() {
        let is_poor = |&module: &usize| gains[&(trial, module)] < min_rate * seconds[module];
        let mut kept = Vec::new();
        for Candidate { proposed, expected_gain } in candidates {
            let extra_seconds: f64 =
                proposed.modules().filter(is_poor).map(|module| seconds[module]).sum();
            if expected_gain >= min_rate * extra_seconds {
                kept.push(proposed);
            }
        }
        if !kept.is_empty() {
            plan.push(kept);
        }
    }
    plan
}
