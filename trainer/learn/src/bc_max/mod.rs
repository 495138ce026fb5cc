//! BC-Max (Marinov, Agarwal and Trofin, 2024): clone, for each module, the best trajectory yet seen.
//!
//! The trajectories come from tuning or the heuristic, from each policy, and from exploring: the best
//! trajectory is replayed up to one of the policy's least certain steps, another action is forced,
//! and the policy goes on from there. `docs/algorithms.md` lists where this departs from the paper.
//! A compiler that cannot replay explores by sampling from the policy instead.

mod buckets;
mod predictions;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use buckets::Buckets;
use predictions::Prediction;
use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use tch::Kind;

use crate::adam::Adam;
use crate::environment::{Actor, Environment, Group, Job, Trajectory};
use crate::replay_buffer::ReplayBuffer;
use crate::{Algorithm, Arrays, Metrics, Network, Random, tensors};

const MINIBATCH: usize = 256;
/// The metrics are taken on this many of an iteration's last minibatches.
const REPORTED_MINIBATCHES: usize = 8;
/// A row of the buffer is an action, a module's number, and then the observation.
const MODULE_COLUMN: usize = 1;
const OBSERVATION_COLUMN: usize = 2;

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
struct ModuleState {
    heuristic_cost: f32,
    /// The policy's latest cost, less the heuristic's.
    regret: f32,
    visits: f32,
    /// The best trajectory so far.
    best_actions: Vec<u8>,
    best_cost: f32,
}

/// How the network sees one step of a trajectory.
struct Margin {
    step: usize,
    /// The likeliest of the actions that were not taken.
    other_action: u8,
    /// The logit of the action that was taken, less that of the other. It is negative where the
    /// network would decide otherwise.
    margin: f32,
}

/// BC-Max's state.
pub struct BcMax {
    config: Config,
    adam: Adam,
    buckets: Buckets,
    modules: BTreeMap<usize, ModuleState>,
    /// Steps of each module's best trajectory.
    buffer: ReplayBuffer,
}

impl BcMax {
    /// The state before any iteration.
    pub fn new(network: &Network, config: Config) -> Self {
        Self {
            adam: Adam::new(network),
            buckets: Buckets::new(&config.edges),
            modules: BTreeMap::new(),
            buffer: ReplayBuffer::new("traces", network.shape(), 1 + network.shape().features),
            config,
        }
    }

    /// Runs the policy on a module, and then the best trajectory that is known of it.
    fn comparison(&self, module: usize) -> Job {
        let best_so_far = match self.modules.get(&module) {
            Some(state) => Actor::Replay(0, state.best_actions.clone()),
            None => Actor::Baseline,
        };
        Job { module, actors: vec![Actor::Greedy(0), best_so_far] }
    }

    /// Leaves the group's best trajectory at the steps where the network is least certain. Each
    /// visit goes on to the next such steps, so that none is tried twice in a row.
    fn exploration(&self, network: &Network, group: &Group) -> Job {
        let best = cheapest(group);
        let mut margins = margins(network, best);
        margins.sort_by(|a, b| a.margin.abs().total_cmp(&b.margin.abs()));
        let visits = self.modules.get(&group.module).map_or(0, |state| state.visits as usize);
        let first = visits * self.config.explorations % margins.len().max(1);
        let count = self.config.explorations.min(margins.len());

        let mut actors = Vec::new();
        for &Margin { step, other_action, .. } in margins.iter().cycle().skip(first).take(count) {
            let mut actions = as_indices(&best.actions[..step]);
            actions.push(other_action);
            actors.push(Actor::Replay(0, actions));
        }
        Job { module: group.module, actors }
    }

    /// Runs the policy on a module, and then samples from it. The heuristic comes in on the first visit.
    fn sampling(&self, module: usize, random: &mut Random) -> Job {
        let mut actors = vec![Actor::Greedy(0)];
        actors.extend((!self.modules.contains_key(&module)).then_some(Actor::Baseline));
        actors.extend((0..self.config.explorations).map(|_| Actor::Sampling(0, random.random())));
        Job { module, actors }
    }

    /// Keeps each module's best trajectory, unless an earlier visit has found a better one.
    fn explore_by_sampling(
        &mut self,
        network: &Network,
        environment: &mut dyn Environment,
        modules: Vec<usize>,
        random: &mut Random,
    ) -> Result<()> {
        let jobs = Vec::from_iter(modules.into_iter().map(|it| self.sampling(it, random)));
        for group in environment.run(&[network.layers()], &jobs)? {
            match self.modules.get_mut(&group.module) {
                Some(state) if state.best_cost < cheapest(&group).cost as f32 => {
                    state.regret = (group.trajectories[0].cost - group.heuristic_cost) as f32;
                }
                _ => self.remember(network, &group, random),
            }
        }
        Ok(())
    }

    /// Makes the group's best trajectory the one that is cloned of its module.
    fn remember(&mut self, network: &Network, group: &Group, random: &mut Random) {
        let (policy, best) = (&group.trajectories[0], cheapest(group));
        let state = ModuleState {
            heuristic_cost: group.heuristic_cost as f32,
            regret: (policy.cost - group.heuristic_cost) as f32,
            visits: self.modules.get(&group.module).map_or(0.0, |state| state.visits) + 1.0,
            best_actions: as_indices(&best.actions),
            best_cost: best.cost as f32,
        };
        self.modules.insert(group.module, state);

        // The steps that the network gets wrong come first.
        let mut margins = margins(network, best);
        margins.shuffle(random);
        margins.sort_by_key(|it| it.margin > 0.0);
        let module = group.module as f32;
        self.buffer.retain(|row| row[MODULE_COLUMN] != module);
        for Margin { step, .. } in margins.into_iter().take(self.config.per_module) {
            self.buffer.push(best.actions[step], &[&[module], best.observation(step)]);
        }
        self.buffer.truncate(self.config.capacity);
    }

    /// Plays a round of the buckets, and returns the weight of each row of the buffer. A regret goes
    /// to the bucket of the policy's cost, and a row is weighted by the cost of its own trajectory.
    fn reweigh(&mut self) -> Vec<f32> {
        self.buckets.update(self.modules.values().map(|state| {
            (f64::from(state.heuristic_cost + state.regret), f64::from(state.regret))
        }));
        let mut weights = Vec::new();
        for row in self.buffer.rows() {
            let state = self.modules.get(&(row[MODULE_COLUMN] as usize));
            weights.push(state.map_or(0.0, |state| self.buckets.weight(state.best_cost.into())));
        }
        weights
    }

    /// Clones the buffer by weighted cross-entropy.
    fn learn(&mut self, network: &Network, random: &mut Random) -> Metrics {
        let all_weights = self.reweigh();
        let steps = if all_weights.is_empty() { 0 } else { self.config.steps };
        let mut predictions = Vec::new();
        for step in 0..steps {
            let rows: Vec<usize> =
                (0..MINIBATCH).map(|_| random.random_range(0..all_weights.len())).collect();
            let weights: Vec<f32> = rows.iter().map(|&row| all_weights[row]).collect();
            let minibatch = self.buffer.select(rows.into_iter());
            let actions = minibatch.narrow(1, 0, 1);
            let observations = minibatch.slice(1, OBSERVATION_COLUMN as i64, None, 1);

            let log_probs = network.forward(&observations).log_softmax(1, Kind::Float);
            let taken = log_probs.gather(1, &actions.to_kind(Kind::Int64), false);
            let total_weight = f64::from(weights.iter().sum::<f32>()).max(1e-30);
            let loss = -(taken * tensors::rows(&weights, 1)).sum(Kind::Float) / total_weight;
            self.adam.step(network, &loss, self.config.learning_rate);

            if step + REPORTED_MINIBATCHES >= steps {
                let likeliest = log_probs.argmax(1, true).to_kind(Kind::Float);
                let [first_log_probs, likeliest, actions] =
                    [&log_probs.narrow(1, 0, 1), &likeliest, &actions].map(tensors::values);
                predictions.extend((0..MINIBATCH).map(|row| Prediction {
                    score: -first_log_probs[row],
                    is_positive: actions[row] != 0.0,
                    is_right: likeliest[row] == actions[row],
                    weight: weights[row],
                }));
            }
        }
        predictions::summarise(&predictions)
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
        let modules = environment.modules()?;
        if !environment.can_replay() {
            self.explore_by_sampling(network, environment, modules, random)?;
            return Ok(self.learn(network, random));
        }
        let policy = [network.layers()];
        let jobs: Vec<Job> = modules.into_iter().map(|module| self.comparison(module)).collect();
        let mut groups = environment.run(&policy, &jobs)?;

        let mut jobs: Vec<Job> = groups.iter().map(|it| self.exploration(network, it)).collect();
        jobs.retain(|job| !job.actors.is_empty());
        for explored in environment.run(&policy, &jobs)? {
            let group = groups.iter_mut().find(|group| group.module == explored.module);
            let group = group.context("a module was explored unasked")?;
            group.trajectories.extend(explored.trajectories);
        }

        for group in &groups {
            self.remember(network, group, random);
        }
        Ok(self.learn(network, random))
    }

    fn save(&self, arrays: &mut Arrays) {
        self.adam.save("adam", arrays);
        self.buckets.save(arrays);
        self.buffer.save(arrays);
        for (module, state) in &self.modules {
            let mut values = vec![state.heuristic_cost, state.regret, state.visits];
            values.extend(state.best_actions.iter().copied().map(f32::from));
            arrays.insert(format!("module.{module}"), values);
        }
        let best_costs = self.modules.values().map(|state| state.best_cost);
        arrays.insert("best_costs".into(), best_costs.collect());
    }

    fn load(&mut self, arrays: &Arrays) -> Result<()> {
        for (name, values) in arrays {
            let Some(module) = name.strip_prefix("module.") else { continue };
            let (&[heuristic_cost, regret, visits], actions) = values
                .split_first_chunk()
                .with_context(|| format!("the array {name} is too short"))?;
            // A checkpoint need not have the best costs. The lesser of the heuristic's and the
            // policy's then stands in until the module's next visit.
            let best_cost = heuristic_cost + regret.min(0.0);
            let best_actions = as_indices(actions);
            let state = ModuleState { heuristic_cost, regret, visits, best_actions, best_cost };
            self.modules.insert(module.parse()?, state);
        }
        let best_costs = arrays.get("best_costs").into_iter().flatten();
        for (state, &cost) in self.modules.values_mut().zip(best_costs) {
            state.best_cost = cost;
        }
        self.adam.load("adam", arrays)?;
        self.buckets.load(arrays)?;
        self.buffer.load(arrays)
    }
}

fn as_indices(actions: &[f32]) -> Vec<u8> {
    actions.iter().map(|&action| action as u8).collect()
}

/// The trajectory with the least cost. Of equals it is the first, which is the policy's own.
fn cheapest(group: &Group) -> &Trajectory {
    let cheapest = group.trajectories.iter().min_by(|a, b| a.cost.total_cmp(&b.cost));
    cheapest.expect("a group has a rollout for each actor")
}

fn margins(network: &Network, trajectory: &Trajectory) -> Vec<Margin> {
    let outputs = network.outputs(&trajectory.observations);
    let mut margins = Vec::new();
    for (step, logits) in outputs.chunks(network.shape().outputs).enumerate() {
        let taken = trajectory.actions[step] as usize;
        let others = (0..logits.len()).filter(|&action| action != taken);
        let other = others.max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap_or(0);
        margins.push(Margin {
            step,
            other_action: other as u8,
            margin: logits[taken] - logits[other],
        });
    }
    margins
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::Shape;

    fn network() -> Network {
        let shape = Shape { features: 1, outputs: 3, ..Shape::default() };
        Network::new(shape, &mut Random::seed_from_u64(0))
    }

    /// Lets it see a module on which the policy, and then another actor, had these costs.
    fn visit(bc_max: &mut BcMax, module: usize, heuristic_cost: f64, costs: [f64; 2]) {
        let (observations, actions) = (vec![0.1, 0.5, 0.9], vec![2.0, 0.0, 1.0]);
        let trajectory = Trajectory { observations, actions, ..Trajectory::default() };
        let trajectories = costs.map(|cost| Trajectory { cost, ..trajectory.clone() }).into();
        let group = Group { module, heuristic_cost, trajectories };
        bc_max.remember(&network(), &group, &mut Random::seed_from_u64(0));
    }

    fn resumed(bc_max: &BcMax) -> BcMax {
        let (mut arrays, mut copy) = (Arrays::new(), BcMax::new(&network(), bc_max.config.clone()));
        bc_max.save(&mut arrays);
        copy.load(&arrays).unwrap();
        copy
    }

    #[test]
    fn a_resumed_run_replays_the_same_actions() {
        let mut bc_max = BcMax::new(&network(), Config::default());
        visit(&mut bc_max, 7, 100.0, [100.0, 90.0]);
        let actors = resumed(&bc_max).comparison(7).actors;
        assert!(
            matches!(&actors[1], Actor::Replay(0, actions) if actions == &[2, 0, 1]),
            "{actors:?}"
        );
    }

    #[test]
    fn modules_are_bucketed_by_the_costs_of_trajectories_and_not_by_the_heuristics() {
        let mut bc_max = BcMax::new(&network(), Config { edges: vec![100.0], ..Config::default() });
        // The only regret is that of module 0, and the policy's cost puts it in the upper bucket.
        visit(&mut bc_max, 0, 90.0, [110.0, 90.0]);
        // Module 1 is in the lower bucket by its best trajectory alone, and module 2 is not.
        visit(&mut bc_max, 1, 120.0, [120.0, 80.0]);
        visit(&mut bc_max, 2, 120.0, [120.0, 120.0]);
        let after_resuming = resumed(&bc_max).reweigh();
        let weights = bc_max.reweigh();
        let [first, second, third] = [0, 3, 6].map(|row| weights[row]);
        assert!(first == second && second < third && third == 1.0, "{weights:?}");
        assert_eq!(after_resuming, weights);
    }
}
