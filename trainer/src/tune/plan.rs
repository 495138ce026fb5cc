//! Chooses the moves to try next, by what moves like them have gained so far.

use std::collections::{BTreeMap, HashMap};

use super::moves::{Class, Footprint, Kind, Move};

/// The gain in bytes that is expected of a class before any of its moves has been tried.
const OPTIMISM: f64 = 20.0;
/// A compilation is not worth its time below this share of the average promise for each second.
const WORTHWHILE: f64 = 0.25;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Arm {
    New(Class),
    /// A move whose surroundings have changed since it lost; with the logarithm of that loss.
    Again(Kind, u32),
}

/// The moves of one compilation of each of their modules.
pub type Trial<'a> = Vec<&'a Move>;

#[derive(Default)]
pub struct Planner {
    /// The total gain, and the number of tries.
    arms: HashMap<Arm, (f64, f64)>,
    /// Each move's context and gain when it was last tried.
    tried: HashMap<u64, (u64, i64)>,
}

impl Planner {
    fn arm(&self, candidate: &Move) -> Arm {
        match self.tried.get(&candidate.id) {
            None => Arm::New(candidate.class),
            Some((_, gain)) => Arm::Again(candidate.class.kind, (1 + gain.unsigned_abs()).ilog2()),
        }
    }

    /// The bytes that a move is expected to save. None if it is known to save none.
    fn promise(&self, candidate: &Move) -> Option<f64> {
        match self.tried.get(&candidate.id) {
            Some(&(_, gain)) if gain > 0 => Some(gain as f64),
            Some(&(context, _)) if context == candidate.context => None,
            _ => {
                let (total, tries) =
                    self.arms.get(&self.arm(candidate)).copied().unwrap_or_default();
                Some((total + OPTIMISM) / (tries + 1.0))
            }
        }
    }

    /// Notes what a move gained. One that is `pending` lost only its place, to a better one.
    pub fn learn(&mut self, tried: &Move, gain: i64, pending: bool) {
        if self.tried.get(&tried.id).is_none_or(|last| last.1 <= 0) {
            let (total, tries) = self.arms.entry(self.arm(tried)).or_default();
            (*total, *tries) = (*total + gain.max(0) as f64, *tries + 1.0);
        }
        self.tried.insert(tried.id, (tried.context, if pending { gain } else { gain.min(0) }));
    }

    /// Up to `count` trials of independent moves. `seconds` is each module's time to compile.
    pub fn plan<'a>(&self, moves: &'a [Move], count: usize, seconds: &[f64]) -> Vec<Trial<'a>> {
        let mut ranked: Vec<(f64, &Move)> = moves
            .iter()
            .filter_map(|candidate| Some((self.promise(candidate)?, candidate)))
            .collect();
        // A move that reaches many functions keeps many others out of its trial.
        let rank = |&(promise, candidate): &(f64, &Move)| promise / (candidate.reach as f64).sqrt();
        ranked.sort_by(|a, b| rank(b).total_cmp(&rank(a)).then(a.1.id.cmp(&b.1.id)));

        let mut trials: Vec<(Footprint, Vec<(f64, &Move)>)> =
            (0..count).map(|_| Default::default()).collect();
        let mut worth = BTreeMap::<_, f64>::new();
        for (promise, candidate) in ranked {
            let Some(index) = trials.iter().position(|trial| trial.0.admits(candidate)) else {
                continue;
            };
            trials[index].0.add(candidate);
            trials[index].1.push((promise, candidate));
            for part in &candidate.parts {
                *worth.entry((index, part.module)).or_default() +=
                    promise / candidate.parts.len() as f64;
            }
        }
        let time: f64 = worth.keys().map(|&(_, module)| seconds[module]).sum();
        let least = WORTHWHILE * worth.values().sum::<f64>() / time;
        let mut plan = Vec::new();
        for (index, (_, chosen)) in trials.into_iter().enumerate() {
            let pays = |&(promise, candidate): &(f64, &Move)| {
                let modules = candidate.parts.iter().map(|part| part.module);
                let idle =
                    modules.filter(|&module| worth[&(index, module)] < least * seconds[module]);
                promise >= least * idle.map(|module| seconds[module]).sum::<f64>()
            };
            plan.push(Vec::from_iter(chosen.into_iter().filter(pays).map(|chosen| chosen.1)));
        }
        plan.retain(|trial| !trial.is_empty());
        plan
    }
}
