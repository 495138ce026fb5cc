//! What an algorithm may ask of the compiler.

use anyhow::Result;

use crate::Layers;

/// Who decides in a rollout. A number is the index of a network among those that the request has.
#[derive(Clone, Debug)]
pub enum Actor {
    /// The best that was known before the run: tuned decisions, or else the compiler's heuristic.
    Baseline,
    /// A network takes its likeliest actions.
    Greedy(usize),
    /// Actions are drawn from a network, with this seed.
    Sampling(usize, u64),
    /// These actions come first, and then a network takes its likeliest.
    Replay(usize, Vec<u8>),
    /// A network takes its likeliest actions, except at the decisions with these ids.
    Reversing(usize, Vec<u64>),
}

/// A module, and who is to try it.
pub struct Job {
    /// The module's number.
    pub module: usize,
    /// An actor for each rollout.
    pub actors: Vec<Actor>,
}

/// One rollout, as an algorithm sees it.
#[derive(Clone, Default)]
pub struct Trajectory {
    /// The normalised features, decision by decision.
    pub observations: Vec<f32>,
    /// The actions that the actor chose, whether or not the compiler's guard let them happen.
    pub actions: Vec<f32>,
    /// What each decision saved against another action, if that is known.
    pub credit: Option<Vec<f32>>,
    /// What is to be minimised.
    pub cost: f64,
}

impl Trajectory {
    /// The features of one decision.
    pub fn observation(&self, step: usize) -> &[f32] {
        let width = self.observations.len() / self.actions.len();
        &self.observations[step * width..][..width]
    }
}

/// The result of a job: several rollouts of one module.
pub struct Group {
    /// The module's number.
    pub module: usize,
    /// Its cost under the heuristic.
    pub heuristic_cost: f64,
    /// A trajectory for each actor.
    pub trajectories: Vec<Trajectory>,
}

impl Group {
    /// The mean cost of its rollouts.
    pub fn mean_cost(&self) -> f64 {
        let total: f64 = self.trajectories.iter().map(|trajectory| trajectory.cost).sum();
        total / self.trajectories.len().max(1) as f64
    }
}

/// Rollouts whose actions were drawn from a policy.
pub struct Samples<'a> {
    /// The policy that they were drawn from.
    pub behaviour_policy: &'a Layers,
    /// The standard deviation with which actions that are numbers were drawn. For choices it is 1.
    pub noise: f64,
    /// The rollouts of each module.
    pub groups: &'a [Group],
}

/// Modules, and a way to try policies on them.
pub trait Environment {
    /// The modules of this iteration.
    fn modules(&mut self) -> Result<Vec<usize>>;

    /// Whether a job may have an [`Actor::Replay`].
    fn can_replay(&self) -> bool {
        true
    }

    /// Runs the jobs. Those that fail are left out of the result. Where a rollout can fail alone, its
    /// trajectory has no decisions, and the cost of the worst in its group.
    fn run(&mut self, networks: &[Layers], jobs: &[Job]) -> Result<Vec<Group>>;

    /// Draws a group of rollouts of each of this iteration's modules, and hands them to `learn`.
    ///
    /// The environment may compile while `learn` runs. It then draws the next iteration's rollouts
    /// from `policy`, and `learn` gets those that were drawn from the policy of the call before.
    fn sample(&mut self, policy: Layers, learn: &mut dyn FnMut(Samples)) -> Result<()>;
}
