//! The compilers, as the environment of a learning algorithm.

use anyhow::{Result, ensure};
use rand::RngExt;
use rand::seq::SliceRandom;
use rlopt_learn::Layers;
use rlopt_learn::environment::{Actor, Environment, Group, Job, Samples, Trajectory};
use rlopt_rollout::problem::{ActionKind, Exploration};

use super::collector::{Collector, Outcome};
use super::trials;
use crate::config::{Config, Credit};
use crate::run::{Identity, Purpose, State};

/// The next iteration's rollouts, which are drawn while this iteration learns.
#[derive(Default)]
pub struct Prefetch {
    /// The policy that they are drawn from. A checkpoint holds it, so that a resumed run can draw
    /// the same rollouts again.
    pub policy: Option<Layers>,
    outcomes: Option<Vec<Outcome<Trajectory>>>,
}

/// The environment for one iteration.
pub struct CompilerEnvironment<'a> {
    pub collector: Collector<'a>,
    pub state: &'a mut State,
    pub prefetch: &'a mut Prefetch,
    /// Whether the run is expected to end after this iteration, so that nothing need be prefetched.
    pub is_last_iteration: bool,
    /// The number of rollouts that the algorithm has been given.
    pub rollouts: usize,
}

impl CompilerEnvironment<'_> {
    /// An iteration's modules. Each epoch goes over the training modules in a new random order.
    fn modules_of(&self, iteration: u64) -> Result<Vec<usize>> {
        let mut modules = self.state.usable(self.collector.preparation.survey.training_modules());
        ensure!(!modules.is_empty(), "every training module has failed");
        let count = self.state.identity.config.modules.min(modules.len());
        let per_epoch = (modules.len() / count) as u64;
        let (epoch, position) = (iteration / per_epoch, (iteration % per_epoch) as usize);
        modules.shuffle(&mut self.state.identity.random(Purpose::ModuleOrder, epoch));
        Ok(modules[position * count..][..count].to_vec())
    }

    fn sampling_jobs(&self, iteration: u64) -> Result<Vec<Job>> {
        let random = &mut self.state.identity.random(Purpose::Sampling, iteration);
        let rollouts = self.state.identity.config.rollouts;
        let mut jobs = Vec::new();
        for module in self.modules_of(iteration)? {
            let actors = (0..rollouts).map(|_| Actor::Sampling(0, random.random())).collect();
            jobs.push(Job { module, actors });
        }
        Ok(jobs)
    }

    /// Notes each outcome in the run's state, and returns those of the modules that compiled.
    fn groups(&mut self, outcomes: Vec<Outcome<Trajectory>>) -> Vec<Group> {
        let mut groups = Vec::new();
        for (module, result) in outcomes {
            match result {
                Ok(trajectories) => {
                    let surveyed = &self.collector.preparation.survey.modules[module];
                    let group =
                        Group { module, heuristic_cost: surveyed.heuristic_cost, trajectories };
                    self.state.costs.insert(module, group.mean_cost());
                    self.rollouts += group.trajectories.len();
                    groups.push(group);
                }
                Err(error) => self.collector.drop_module(module, &error, self.state),
            }
        }
        groups
    }
}

impl Environment for CompilerEnvironment<'_> {
    fn modules(&mut self) -> Result<Vec<usize>> {
        self.modules_of(self.state.iteration())
    }

    fn can_replay(&self) -> bool {
        self.collector.task.compiler.has_plugin()
    }

    fn run(&mut self, networks: &[Layers], jobs: &[Job]) -> Result<Vec<Group>> {
        let outcomes = self.collector.trajectories(networks, jobs, Credit::Module)?;
        Ok(self.groups(outcomes))
    }

    fn sample(&mut self, policy: Layers, learn: &mut dyn FnMut(Samples)) -> Result<()> {
        let (collector, iteration) = (self.collector, self.state.iteration());
        let Identity { algorithm, config: Config { credit, overlap, .. }, .. } =
            self.state.identity;
        let makes_trials = algorithm.learns_from_trials()
            && credit == Credit::Component
            && collector.task.compiler.has_plugin()
            && collector.task.problem.action_kind() == ActionKind::Choice(2)
            && collector.task.training().exploration == Exploration::Sampling;
        let noise = |iteration| collector.preparation.inputs.noise(iteration);
        let draw = move |policy: &Layers, jobs: &[Job], iteration| {
            let collector = Collector { noise: noise(iteration), ..collector };
            if makes_trials {
                trials::collect(collector, policy, jobs)
            } else {
                collector.trajectories(std::slice::from_ref(policy), jobs, credit)
            }
        };

        let Prefetch { policy: earlier_policy, outcomes } = std::mem::take(self.prefetch);
        let behaviour_policy = earlier_policy.as_ref().unwrap_or(&policy);
        let outcomes = match outcomes {
            Some(prefetched) => prefetched,
            None => draw(behaviour_policy, &self.sampling_jobs(iteration)?, iteration)?,
        };
        let samples =
            Samples { behaviour_policy, noise: noise(iteration), groups: &self.groups(outcomes) };

        if overlap && !self.is_last_iteration {
            let next_jobs = self.sampling_jobs(iteration + 1)?;
            let next = std::thread::scope(|scope| {
                let drawing = scope.spawn(|| draw(&policy, &next_jobs, iteration + 1));
                learn(samples);
                drawing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            self.prefetch.outcomes = Some(next?);
        } else {
            learn(samples);
        }
        self.prefetch.policy = overlap.then_some(policy);
        Ok(())
    }
}
