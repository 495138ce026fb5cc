//! Collects trials: a policy's own rollout of a module, and then others that reverse some of its
//! decisions.

use anyhow::{Result, bail};
use rand::{RngExt, SeedableRng};
use rlopt::Model;
use rlopt_learn::environment::{Actor, Job, Trajectory};
use rlopt_learn::{Layers, Random};
use rlopt_rollout::episode::{Rollout, site_ids};
use rlopt_rollout::inference::PolicySession;
use rlopt_rollout::trials;

use super::collector::{Collector, Outcome};

/// Even a decision that the policy is sure of is wanted this much, where a toss-up gets 1.
const LEAST_DOUBT: f64 = 0.02;

/// A module's trials, before they are compiled.
struct Plan {
    baseline: Rollout,
    /// For each trial, the steps of the baseline that it reverses.
    reversed: Vec<Vec<usize>>,
}

/// Takes the place of jobs that sample. Each gets the policy's own rollout, and then a trial for
/// each of its other actors.
///
/// A trial's trajectory has only the reversed decisions, each with what it saved. All have the cost
/// of the policy's own rollout, since that is what tells how good the policy is.
pub fn collect(
    collector: Collector,
    policy: &Layers,
    jobs: &[Job],
) -> Result<Vec<Outcome<Trajectory>>> {
    let (networks, model) = (std::slice::from_ref(policy), collector.model(policy)?);
    let own = |job: &Job| Job { module: job.module, actors: vec![Actor::Greedy(0)] };
    let baselines = collector.rollouts(networks, &Vec::from_iter(jobs.iter().map(own)))?;

    let (mut outcomes, mut plans, mut trial_jobs) = (Vec::new(), Vec::new(), Vec::new());
    for (job, (module, result)) in jobs.iter().zip(baselines) {
        let model = Model::load(&model)?;
        match result.and_then(|mut it| plan(collector, job, it.remove(0), model)) {
            Ok(plan) => {
                let ids = site_ids(&plan.baseline.episode.decisions);
                let actor = |steps: &Vec<usize>| {
                    Actor::Reversing(0, steps.iter().map(|&it| ids[it]).collect())
                };
                trial_jobs.push(Job { module, actors: plan.reversed.iter().map(actor).collect() });
                plans.push(plan);
            }
            Err(error) => outcomes.push((module, Err(error))),
        }
    }
    for (plan, (module, result)) in plans.iter().zip(collector.rollouts(networks, &trial_jobs)?) {
        outcomes.push((module, result.and_then(|it| trajectories(collector, module, plan, &it))));
    }
    Ok(outcomes)
}

/// Prefers the decisions that the policy is least sure of.
fn plan(collector: Collector, job: &Job, baseline: Rollout, model: Model) -> Result<Plan> {
    let [Actor::Sampling(_, seed), others @ ..] = &job.actors[..] else {
        bail!("a job has no seed")
    };
    let random = &mut Random::seed_from_u64(*seed);
    let episode = &baseline.episode;
    let mut session =
        PolicySession::new(model, &episode.features, collector.task.problem.action_name())?;
    let mut wanted = Vec::new();
    for step in episode.choices() {
        let logits = session.outputs(episode.row(step))?;
        let doubt = (-0.5 * f64::from(logits[0] - logits[1]).abs()).exp().max(LEAST_DOUBT);
        // Sorting by this draws the steps one by one, each in proportion to its doubt.
        wanted.push((step, doubt / -random.random::<f64>().ln()));
    }
    let sharing = collector.preparation.survey.sharing_of(job.module);
    let mut reversed = trials::plan(&baseline, sharing, &wanted, others.len());
    reversed.retain(|steps| !steps.is_empty());
    Ok(Plan { baseline, reversed })
}

fn trajectories(
    collector: Collector,
    module: usize,
    Plan { baseline, reversed }: &Plan,
    trials: &[Rollout],
) -> Result<Vec<Trajectory>> {
    let objective = collector.task.objective;
    let sharing = collector.preparation.survey.sharing_of(module);
    let (episode, cost) = (&baseline.episode, objective.cost(baseline, sharing));
    let mut trajectories = vec![Trajectory { cost, ..Trajectory::default() }];
    for (steps, trial) in reversed.iter().zip(trials) {
        trajectories.push(Trajectory {
            observations: collector.observations(episode, steps)?,
            actions: steps.iter().map(|&step| 1.0 - episode.decisions[step].chosen).collect(),
            credit: Some(objective.savings_in_trial(baseline, trial, steps, sharing)),
            cost,
        });
    }
    Ok(trajectories)
}
