//! The steps of a run: its start, an iteration, a validation.

use anyhow::{Context, Result, ensure};
use rlopt_export::Row;
use rlopt_learn::environment::{Actor, Job};
use rlopt_learn::{Algorithm, Arrays, Network};

use super::Setting;
use super::arena::{Ahead, Arena, Ground, Turn};
use super::survey::{Survey, chunk_size};
use super::warm_start::{WarmStart, choices};
use crate::reservoir::Reservoir;
use crate::run::state::{Purpose, State, Step};
use crate::run::{archive, metrics, policy};
use rlopt_support::progress::Progress;

/// More validation modules than this would cost more than they tell.
const MAX_VALIDATION: usize = 256;

pub struct Learner<'a> {
    setting: Setting<'a>,
    ground: Ground,
    calibration: Vec<Row>,
    network: Network,
    /// A moving average of the network, which is steadier. It is what is validated and kept.
    average: Network,
    /// None for cloning, which ends with the warm start.
    algorithm: Option<Box<dyn Algorithm>>,
    ahead: Ahead,
    pub state: State,
}

impl<'a> Learner<'a> {
    pub fn start(
        setting: Setting<'a>,
        state: State,
        survey: Survey,
        start: WarmStart,
    ) -> Result<Self> {
        let ground = Ground { survey, inputs: start.inputs };
        let arrays = Arrays::from([("calibration".into(), start.calibration.concat())]);
        archive::write(&setting.folder.survey(), &ground, &arrays)?;
        Ok(Self::new(setting, ground, start.calibration, start.network, state))
    }

    /// Continues from a checkpoint.
    pub fn resume(setting: Setting<'a>, state: State, arrays: &Arrays) -> Result<Self> {
        let (ground, stored): (Ground, _) = archive::read(&setting.folder.survey())?;
        let width = ground.inputs.features.len();
        let fits = ground.survey.fits(setting.corpora)
            && width > 0
            && width == ground.inputs.quantiles.boundaries.len();
        let calibration = (stored.get("calibration").filter(|_| fits))
            .with_context(|| format!("{} is damaged", setting.folder.survey().display()))?;
        let calibration =
            calibration.chunks_exact(ground.inputs.width()).map(<[f32]>::to_vec).collect();

        let shape = ground.inputs.shape(&state.identity.config, choices(setting.problem));
        let network = Network::new(shape, &mut state.identity.random(Purpose::WarmStart, 0));
        let mut learner = Self::new(setting, ground, calibration, network, state);
        learner
            .load(arrays)
            .with_context(|| format!("{} is damaged", setting.folder.checkpoint().display()))?;
        Ok(learner)
    }

    fn new(
        setting: Setting<'a>,
        ground: Ground,
        calibration: Vec<Row>,
        network: Network,
        state: State,
    ) -> Self {
        let identity = &state.identity;
        let algorithm = identity.config.create(
            identity.algorithm,
            &network,
            &mut identity.random(Purpose::WarmStart, 1),
        );
        Self {
            setting,
            ground,
            calibration,
            average: network.duplicate(),
            network,
            algorithm,
            ahead: Ahead::default(),
            state,
        }
    }

    fn load(&mut self, arrays: &Arrays) -> Result<()> {
        ensure!(!self.state.history.is_empty(), "it has no history");
        self.network.load("network", arrays)?;
        self.average.load("average", arrays)?;
        self.ahead.policy =
            Some(policy::load_layers("ahead.", arrays)?).filter(|layers| !layers.is_empty());
        self.algorithm.iter_mut().try_for_each(|algorithm| algorithm.load(arrays))
    }

    pub fn save(&mut self, seconds: f64) -> Result<()> {
        self.state.seconds = seconds;
        let mut arrays = Arrays::new();
        self.network.save("network", &mut arrays);
        self.average.save("average", &mut arrays);
        self.ahead
            .policy
            .iter()
            .for_each(|layers| policy::save_layers("ahead.", layers, &mut arrays));
        self.algorithm.iter().for_each(|algorithm| algorithm.save(&mut arrays));
        archive::write(&self.setting.folder.checkpoint(), &self.state, &arrays)?;
        metrics::write(self.setting.folder, &self.state)
    }

    pub fn skipped(&self) -> usize {
        self.ground.survey.skipped + self.state.failed.len()
    }

    pub fn can_iterate(&self) -> bool {
        self.algorithm.is_some()
    }

    /// `clock` gives the run's time so far.
    pub fn iterate(
        &mut self,
        is_last: bool,
        progress: &Progress,
        clock: impl Fn() -> f64,
    ) -> Result<()> {
        let algorithm = self.algorithm.as_mut().context("cloning has no iterations")?;
        let iteration = self.state.iteration();
        let random = &mut self.state.identity.random(Purpose::Iteration, iteration);
        let arena = Arena { setting: self.setting, ground: &self.ground };
        let mut turn = Turn {
            arena,
            state: &mut self.state,
            ahead: &mut self.ahead,
            progress,
            is_last,
            rollouts: 0,
        };
        let mut metrics = algorithm.iterate(&self.network, &mut turn, iteration, random)?;
        let rollouts = turn.rollouts;

        // Early on, the average spans only the latest fifth of the run.
        let span = (1.0 + iteration as f64 / 5.0).min(self.state.identity.config.averaging);
        self.average.approach(&self.network, 1.0 / span);
        let costs = &self.state.costs;
        let heuristic = costs
            .keys()
            .filter_map(|&subject| Some(self.ground.survey.subjects.get(subject)?.cost));
        metrics.insert("training".into(), change(costs.values().sum(), heuristic.sum()));
        metrics.retain(|_, value| value.is_finite());
        self.state.history.push(Step { seconds: clock(), rollouts, validation: None, metrics });
        Ok(())
    }

    /// Measures the policy's likeliest decisions on the validation modules, and keeps it if it is
    /// the best so far.
    pub fn validate(&mut self, progress: &Progress) -> Result<()> {
        let (Ground { survey, inputs }, problem) = (&self.ground, self.setting.problem);
        let arena = Arena { setting: self.setting, ground: &self.ground };
        let layers = [self.average.layers()];
        let random = &mut self.state.identity.random(Purpose::Validation, self.state.iteration());
        let job = |subject| Job { subject, actors: vec![Actor::Greedy(0)] };
        let jobs: Vec<Job> = self.validation_subjects().into_iter().map(job).collect();
        let (mut cost, mut heuristic, mut start, mut rows) =
            (0.0, 0.0, 0.0, Reservoir::new(inputs.kept_decisions()));
        for jobs in jobs.chunks(chunk_size(self.setting.workers)) {
            for (index, outcome) in arena.compile(&layers, jobs, |_, rollouts| Ok(rollouts))? {
                let subject = &survey.subjects[index];
                (heuristic, start) = (heuristic + subject.cost, start + subject.starting_cost);
                let rollout = match &outcome {
                    Ok(rollouts) => &rollouts[0],
                    Err(error) => {
                        // The policy may be why it failed, so a failure counts as doubling the module.
                        arena.note_failure(&mut self.state, index, error, progress);
                        cost += 2.0 * subject.cost;
                        continue;
                    }
                };
                cost += problem.cost(rollout, &survey.sharing[subject.corpus]);
                if index < survey.held_out || survey.held_out == 0 {
                    let (episode, columns) =
                        (&rollout.episode, rollout.episode.columns(&inputs.recorded())?);
                    episode.choices().for_each(|step| {
                        rows.offer(random, || episode.pick(step, &columns).collect())
                    });
                }
            }
        }

        let validation = change(cost, heuristic);
        if self.state.best().is_none_or(|(_, best)| validation < best) {
            let [layers] = layers;
            self.state.starting_point.validation = change(start, heuristic);
            let policy = super::policy(
                self.setting,
                &self.state,
                inputs,
                layers,
                self.calibration.clone(),
                rows.items,
            );
            policy::Policy { validation: Some(validation), ..policy }
                .write(&self.setting.folder.best())?;
        }
        self.state.history.last_mut().context("there is no history")?.validation = Some(validation);
        Ok(())
    }

    /// A policy for one program is meant for all of its modules, so some that it trains on count too.
    pub fn validation_subjects(&self) -> Vec<usize> {
        let Survey { held_out, subjects, .. } = &self.ground.survey;
        let is_one_program = self
            .setting
            .corpora
            .iter()
            .all(|corpus| corpus.folder.starts_with(&self.setting.corpora[0].folder));
        let mut chosen = self.state.usable(0..*held_out);
        let extra = if chosen.is_empty() {
            MAX_VALIDATION
        } else if is_one_program {
            self.state.identity.config.validation_extra
        } else {
            0
        };
        chosen.extend(self.state.usable(*held_out..subjects.len()).into_iter().take(extra));
        chosen.truncate(MAX_VALIDATION);
        chosen
    }
}

/// `cost` against `reference`, as a share of it.
fn change(cost: f64, reference: f64) -> f64 {
    (cost - reference) / reference.max(1.0)
}
