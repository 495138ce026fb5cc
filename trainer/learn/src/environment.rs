//! What an algorithm may ask of the world.

use anyhow::Result;

use crate::Layers;

/// Who decides in a rollout. A number is an index among the networks of the request.
#[derive(Clone, Debug)]
pub enum Actor {
    /// The best that was known before the run: tuned decisions, or else the compiler's heuristic.
    Teacher,
    /// A network's likeliest actions.
    Greedy(usize),
    /// Actions drawn from a network, with a seed.
    Sampling(usize, u64),
    /// These actions, and then a network's likeliest.
    Replay(usize, Vec<u8>),
}

/// A module, and who is to try it.
pub struct Job {
    /// The module's number.
    pub subject: usize,
    /// One for each rollout.
    pub actors: Vec<Actor>,
}

/// One rollout.
#[derive(Clone, Default)]
pub struct Trajectory {
    /// The normalised features, decision by decision.
    pub inputs: Vec<f32>,
    /// The actions.
    pub actions: Vec<f32>,
    /// What each decision saved against the group's other rollouts, if that is known.
    pub credit: Option<Vec<f32>>,
    /// What is to be minimised.
    pub cost: f64,
}

impl Trajectory {
    /// The features of one decision.
    pub fn row(&self, decision: usize) -> &[f32] {
        let width = self.inputs.len() / self.actions.len();
        &self.inputs[decision * width..][..width]
    }
}

/// The result of a job.
pub struct Group {
    /// The module's number.
    pub subject: usize,
    /// Its cost under the heuristic.
    pub reference: f64,
    /// One for each actor.
    pub trajectories: Vec<Trajectory>,
}

impl Group {
    /// The mean cost of its rollouts.
    pub fn mean_cost(&self) -> f64 {
        let total: f64 = self.trajectories.iter().map(|rollout| rollout.cost).sum();
        total / self.trajectories.len().max(1) as f64
    }
}

/// Modules, and a way to try policies on them.
pub trait Environment {
    /// The modules whose turn it is.
    fn subjects(&mut self) -> Result<Vec<usize>>;

    /// Runs the jobs. Those that fail are left out.
    fn roll(&mut self, networks: &[Layers], jobs: &[Job]) -> Result<Vec<Group>>;

    /// Draws a group of rollouts of each module whose turn it is, and hands them to `learn`.
    /// They may come from the policy of the call before, drawn while that one was learning.
    fn sample(&mut self, policy: Layers, learn: &mut dyn FnMut(&[Group])) -> Result<()>;
}
