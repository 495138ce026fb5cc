//! A network in training, and the three things that happen to it: an iteration, a validation and a
//! checkpoint.

use anyhow::{Context, Result, ensure};
use rlopt_learn::{Algorithm, Network};
use rlopt_support::archive::{self, Arrays};
use rlopt_support::machine;
use rlopt_support::progress::Progress;
use rlopt_tuning::history::{Iteration, TRAINING_METRIC};

use super::collector::Collector;
use super::environment::{CompilerEnvironment, Prefetch};
use super::task::Task;
use super::validation::{self, relative_change};
use crate::run::{Policy, Preparation, Purpose, State, Survey, layers, metrics};

// The names of the networks in a checkpoint.
const NETWORK: &str = "network";
const AVERAGE: &str = "average";
const PREFETCH_POLICY: &str = "ahead.";

pub struct Learner<'a> {
    pub task: &'a Task<'a>,
    pub state: State,
    preparation: Preparation,
    network: Network,
    /// A moving average of the network. It is steadier, so it is what is validated and kept.
    average: Network,
    /// Cloning has none, because it ends with the warm start.
    algorithm: Option<Box<dyn Algorithm>>,
    prefetch: Prefetch,
}

impl<'a> Learner<'a> {
    /// Begins with the network of a warm start.
    pub fn start(
        task: &'a Task,
        preparation: Preparation,
        network: Network,
        state: State,
    ) -> Result<Self> {
        machine::retry(|| preparation.write(&task.folder.survey()))?;
        Ok(Self::new(task, preparation, network, state))
    }

    /// Continues from a checkpoint.
    pub fn resume(task: &'a Task, mut state: State, arrays: &Arrays) -> Result<Self> {
        // Release 0.1 also blamed a module for a full disk.
        state.failed.retain(|_, reason| !machine::is_blamed_by(reason));
        if !task.compiler.has_plugin() {
            // The user may have mended their host.
            state.failed.clear();
        }
        let preparation = Preparation::read(&task.folder.survey(), &task.compiler.corpus_sizes())?;
        let identity = &state.identity;
        let shape = preparation.inputs.network_shape(&identity.config, task.problem.action_kind());
        let network = Network::new(shape, &mut identity.random(Purpose::WarmStart, 0));
        let mut learner = Self::new(task, preparation, network, state);
        let checkpoint = task.folder.checkpoint();
        learner.load(arrays).with_context(|| format!("{} is damaged", checkpoint.display()))?;
        Ok(learner)
    }

    fn new(task: &'a Task, preparation: Preparation, network: Network, state: State) -> Self {
        let identity = &state.identity;
        let random = &mut identity.random(Purpose::WarmStart, 1);
        let algorithm = identity.algorithm.create(&identity.config, &network, random);
        let (average, prefetch) = (network.duplicate(), Prefetch::default());
        Self { task, state, preparation, network, average, algorithm, prefetch }
    }

    pub fn can_iterate(&self) -> bool {
        self.algorithm.is_some()
    }

    pub fn survey(&self) -> &Survey {
        &self.preparation.survey
    }

    pub fn skipped_modules(&self) -> usize {
        self.preparation.survey.skipped + self.state.failed.len()
    }

    /// Lets the algorithm compile some modules and update the network. `clock` gives the run's time.
    pub fn iterate(
        &mut self,
        is_last: bool,
        progress: &Progress,
        clock: impl Fn() -> f64,
    ) -> Result<()> {
        let algorithm = self.algorithm.as_mut().context("cloning has no iterations")?;
        let iteration = self.state.iteration();
        let random = &mut self.state.identity.random(Purpose::Iteration, iteration);
        let mut environment = CompilerEnvironment {
            collector: Collector::new(self.task, &self.preparation, progress),
            state: &mut self.state,
            prefetch: &mut self.prefetch,
            is_last_iteration: is_last,
            rollouts: 0,
        };
        let mut metrics = algorithm.iterate(&self.network, &mut environment, iteration, random)?;
        let rollouts = environment.rollouts;

        // Early on, the average spans only the latest fifth of the run.
        let span = (1.0 + iteration as f64 / 5.0).min(self.state.identity.config.averaging);
        self.average.move_towards(&self.network, 1.0 / span);
        metrics.insert(TRAINING_METRIC.into(), self.training_change());
        metrics.retain(|_, value| value.is_finite());
        self.state.history.push(Iteration {
            seconds: clock(),
            rollouts,
            validation: None,
            metrics,
        });
        Ok(())
    }

    /// The change in the cost of the training modules, each at its latest visit.
    fn training_change(&self) -> f64 {
        let (costs, modules) = (&self.state.costs, &self.preparation.survey.modules);
        let visited = costs.keys().filter_map(|&module| modules.get(module));
        relative_change(costs.values().sum(), visited.map(|module| module.heuristic_cost).sum())
    }

    /// Measures the averaged network, and keeps it as the run's policy if it is the best so far.
    pub fn validate(&mut self, progress: &Progress) -> Result<()> {
        let collector = Collector::new(self.task, &self.preparation, progress);
        let layers = self.average.layers();
        let result = validation::measure(collector, &layers, &mut self.state)?;
        if self.state.best_validation().is_none_or(|(_, best)| result.change < best) {
            self.state.starting_point.validation = result.starting_change;
            let policy = self.task.policy(&self.state, &self.preparation.inputs, layers);
            let policy = policy.with_samples(self.preparation.calibration.clone(), result.held_out);
            let policy = Policy { validation: Some(result.change), ..policy };
            machine::retry(|| policy.write(&self.task.folder.best()))?;
        }
        let latest = self.state.history.last_mut().context("there is no history")?;
        latest.validation = Some(result.change);
        Ok(())
    }

    /// Writes the checkpoint, at this time of the run.
    pub fn save(&mut self, seconds: f64) -> Result<()> {
        self.state.seconds = seconds;
        let mut arrays = Arrays::new();
        self.network.save(NETWORK, &mut arrays);
        self.average.save(AVERAGE, &mut arrays);
        if let Some(policy) = &self.prefetch.policy {
            layers::save(PREFETCH_POLICY, policy, &mut arrays);
        }
        if let Some(algorithm) = &self.algorithm {
            algorithm.save(&mut arrays);
        }
        machine::retry(|| {
            archive::write(&self.task.folder.checkpoint(), &self.state, &arrays)?;
            metrics::write(self.task.folder, &self.state)
        })
    }

    fn load(&mut self, arrays: &Arrays) -> Result<()> {
        ensure!(!self.state.history.is_empty(), "it has no history");
        self.network.load(NETWORK, arrays)?;
        self.average.load(AVERAGE, arrays)?;
        let policy = layers::load(PREFETCH_POLICY, arrays)?;
        if !policy.is_empty() {
            ensure!(self.network.fits(&policy), "its sampling policy has another shape");
            self.prefetch.policy = Some(policy);
        }
        if let Some(algorithm) = &mut self.algorithm {
            algorithm.load(arrays)?;
        }
        Ok(())
    }
}
