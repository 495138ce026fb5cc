//! BC-Max (Marinov, Agarwal and Trofin, 2024): clone, for each module, the best trace yet seen.
//!
//! The traces come from tuning or the heuristic, from each policy, and from exploring: the best
//! trace is replayed up to one of the policy's least certain steps, the other action is forced,
//! and the policy goes on from there.

mod buckets;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use buckets::Buckets;
use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use tch::Kind;

use crate::adam::Adam;
use crate::environment::{Actor, Environment, Group, Job, Trajectory};
use crate::memory::Memory;
use crate::{Algorithm, Arrays, Metrics, Network, Random, metrics, tensors};

const MINIBATCH: usize = 256;
/// A row of the memory is an action, a module's number, and from here on the inputs.
const INPUTS: usize = 2;

/// The settings of BC-Max.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Steps at which the other action is tried, on each visit to a module.
    pub explorations: usize,
    /// The sizes, in bytes and rising, that divide modules into buckets.
    pub edges: Vec<f64>,
    /// The decisions of one module that are learned from: first those that the policy gets wrong.
    pub per_module: usize,
    /// The number of decisions that are remembered.
    pub capacity: usize,
    /// Steps of the optimizer in each iteration.
    pub steps: usize,
    /// Adam's step size.
    pub learning_rate: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            explorations: 3,
            edges: vec![2e3, 8e3, 32e3],
            per_module: 512,
            capacity: 60_000,
            steps: 64,
            learning_rate: 1e-4,
        }
    }
}

/// What is known of a module.
struct Known {
    /// Its cost under the heuristic, which is also the comparator.
    reference: f32,
    /// The policy's latest cost, less that.
    regret: f32,
    visits: f32,
    /// The best trace.
    actions: Vec<u8>,
}

/// BC-Max's state.
pub struct BcMax {
    config: Config,
    adam: Adam,
    buckets: Buckets,
    modules: BTreeMap<usize, Known>,
    memory: Memory,
}

impl BcMax {
    /// The state before any iteration.
    pub fn new(network: &Network, config: Config) -> Self {
        Self {
            adam: Adam::new(network),
            buckets: Buckets::new(&config.edges),
            modules: BTreeMap::new(),
            memory: Memory::new("traces", network.shape(), 1 + network.shape().features),
            config,
        }
    }

    /// Each visit goes on to the next least certain steps, so that none is tried twice in a row.
    fn explore(&self, network: &Network, subject: usize, best: &Trajectory) -> Job {
        let mut steps: Vec<_> = alternatives(network, best).into_iter().enumerate().collect();
        steps.sort_by(|a, b| a.1.1.abs().total_cmp(&b.1.1.abs()));
        let (count, visits) = (
            self.config.explorations,
            self.modules.get(&subject).map_or(0, |known| known.visits as usize),
        );
        let force = |&(step, (other, _)): &(usize, (u8, f32))| {
            Actor::Replay(0, [&choices(&best.actions[..step])[..], &[other]].concat())
        };
        let chosen = steps
            .iter()
            .cycle()
            .skip(visits * count % steps.len().max(1))
            .take(count.min(steps.len()));
        Job { subject, actors: chosen.map(force).collect() }
    }

    fn keep(&mut self, network: &Network, group: &Group, best: &Trajectory, random: &mut Random) {
        let visits = self.modules.get(&group.subject).map_or(0.0, |known| known.visits) + 1.0;
        let regret = (group.trajectories[0].cost - group.reference) as f32;
        self.modules.insert(
            group.subject,
            Known {
                reference: group.reference as f32,
                regret,
                visits,
                actions: choices(&best.actions),
            },
        );

        let mut steps: Vec<_> = alternatives(network, best).into_iter().enumerate().collect();
        steps.shuffle(random);
        steps.sort_by_key(|(_, (_, lead))| *lead > 0.0);
        let number = group.subject as f32;
        self.memory.retain(|row| row[1] != number);
        for (step, _) in steps.into_iter().take(self.config.per_module) {
            self.memory.push(best.actions[step], &[&[number], best.row(step)]);
        }
        self.memory.limit(self.config.capacity);
    }

    /// Weighted cross-entropy. Reports on the last minibatches, as they were before their steps.
    fn learn(&mut self, network: &Network, random: &mut Random) -> Metrics {
        self.buckets.update(
            self.modules.values().map(|known| (known.reference.into(), known.regret.into())),
        );
        let weight = |row: &[f32]| {
            self.modules
                .get(&(row[1] as usize))
                .map_or(0.0, |known| self.buckets.weight(known.reference.into()))
        };
        let weights: Vec<f32> = self.memory.rows().map(weight).collect();
        let mut seen = Vec::new();
        for step in (0..self.config.steps).filter(|_| !weights.is_empty()) {
            let rows: Vec<usize> =
                (0..MINIBATCH).map(|_| random.random_range(0..weights.len())).collect();
            let weights: Vec<f32> = rows.iter().map(|&row| weights[row]).collect();
            let drawn = self.memory.select(rows.into_iter());
            let actions = drawn.narrow(1, 0, 1);
            let log_p = network
                .forward(&drawn.slice(1, INPUTS as i64, None, 1))
                .log_softmax(1, Kind::Float);
            let taken = log_p.gather(1, &actions.to_kind(Kind::Int64), false);
            let loss = -(&taken * tensors::rows(&weights, 1)).sum(Kind::Float)
                / f64::from(weights.iter().sum::<f32>()).max(1e-30);
            self.adam.step(network, &loss, self.config.learning_rate);
            if step + 8 >= self.config.steps {
                let right = log_p.argmax(1, true).eq_tensor(&actions).to_kind(Kind::Float);
                let [first, actions, right] =
                    [&log_p.narrow(1, 0, 1), &actions, &right].map(tensors::values);
                seen.extend((0..MINIBATCH).map(|i| Prediction {
                    score: -first[i],
                    positive: actions[i] != 0.0,
                    right: right[i],
                    weight: weights[i],
                }));
            }
        }
        let mean = |weight: fn(&Prediction) -> f32| {
            f64::from(
                seen.iter().map(|one| one.right * weight(one)).sum::<f32>()
                    / seen.iter().map(weight).sum::<f32>().max(1e-30),
            )
        };
        metrics([
            ("accuracy", mean(|_| 1.0)),
            ("weighted_accuracy", mean(|one| one.weight)),
            ("auc", area_under_curve(&seen)),
        ])
    }
}

impl Algorithm for BcMax {
    fn iterate(
        &mut self,
        network: &Network,
        environment: &mut dyn Environment,
        _: u64,
        random: &mut Random,
    ) -> Result<Metrics> {
        let policy = [network.layers()];
        let compare = |subject| {
            let earlier = self
                .modules
                .get(&subject)
                .map_or(Actor::Teacher, |known| Actor::Replay(0, known.actions.clone()));
            Job { subject, actors: vec![Actor::Greedy(0), earlier] }
        };
        let jobs: Vec<Job> = environment.subjects()?.into_iter().map(compare).collect();
        let mut groups = environment.roll(&policy, &jobs)?;
        let mut jobs: Vec<Job> = groups
            .iter()
            .map(|group| self.explore(network, group.subject, cheapest(group)))
            .collect();
        jobs.retain(|job| !job.actors.is_empty());
        for explored in environment.roll(&policy, &jobs)? {
            let group = groups.iter_mut().find(|group| group.subject == explored.subject);
            group
                .context("a module was explored unasked")?
                .trajectories
                .extend(explored.trajectories);
        }
        groups.iter().for_each(|group| self.keep(network, group, cheapest(group), random));
        Ok(self.learn(network, random))
    }

    fn save(&self, arrays: &mut Arrays) {
        self.adam.save("adam", arrays);
        self.buckets.save(arrays);
        self.memory.save(arrays);
        for (subject, Known { reference, regret, visits, actions }) in &self.modules {
            let values = [*reference, *regret, *visits]
                .into_iter()
                .chain(actions.iter().map(|&action| action.into()));
            arrays.insert(format!("module.{subject}"), values.collect());
        }
    }

    fn load(&mut self, arrays: &Arrays) -> Result<()> {
        for (name, values) in arrays {
            let Some(subject) = name.strip_prefix("module.") else { continue };
            let (&[reference, regret, visits], actions) = values
                .split_first_chunk()
                .with_context(|| format!("the array {name} is too short"))?;
            let actions = actions.iter().map(|&action| u8::from(action != 0.0)).collect();
            self.modules.insert(subject.parse()?, Known { reference, regret, visits, actions });
        }
        self.adam.load("adam", arrays)?;
        self.buckets.load(arrays)?;
        self.memory.load(arrays)
    }
}

fn choices(actions: &[f32]) -> Vec<u8> {
    actions.iter().map(|&action| action as u8).collect()
}

/// Of equals, the first: the policy's own.
fn cheapest(group: &Group) -> &Trajectory {
    group
        .trajectories
        .iter()
        .min_by(|a, b| a.cost.total_cmp(&b.cost))
        .expect("a group has a rollout for each actor")
}

/// For each step, the network's best other action, and the lead of the taken one's logit over it.
fn alternatives(network: &Network, trace: &Trajectory) -> Vec<(u8, f32)> {
    let alternative = |(logits, &taken): (&[f32], &f32)| {
        let others = (0..logits.len()).filter(|&action| action != taken as usize);
        let other = others.max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap_or(0);
        (other as u8, logits[taken as usize] - logits[other])
    };
    network
        .outputs(&trace.inputs)
        .chunks(network.shape().outputs)
        .zip(&trace.actions)
        .map(alternative)
        .collect()
}

struct Prediction {
    score: f32,
    /// Whether the action was any but the first.
    positive: bool,
    right: f32,
    weight: f32,
}

/// The chance that a positive example scores above a negative one; a tie counts half.
fn area_under_curve(predictions: &[Prediction]) -> f64 {
    let mut negatives: Vec<f32> =
        predictions.iter().filter(|one| !one.positive).map(|one| one.score).collect();
    negatives.sort_by(f32::total_cmp);
    let beaten = |one: &Prediction| {
        negatives.partition_point(|&x| x < one.score)
            + negatives.partition_point(|&x| x <= one.score)
    };
    match negatives.len() * (predictions.len() - negatives.len()) {
        0 => 0.5,
        pairs => {
            predictions.iter().filter(|one| one.positive).map(beaten).sum::<usize>() as f64
                / (2 * pairs) as f64
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_area_counts_pairs_in_order() {
        let scores = [(0.1, false), (0.4, false), (0.4, true), (0.8, true)];
        let predictions =
            scores.map(|(score, positive)| Prediction { score, positive, right: 0.0, weight: 0.0 });
        assert_eq!(area_under_curve(&predictions), 3.5 / 4.0);
    }
}
