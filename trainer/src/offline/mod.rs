//! Learns a problem of the user's own from logs alone, without running its host.

mod verdict;

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rlopt_export::Row;
use rlopt_learn::bandit::{self, Assessment, Logged, Parts};
use rlopt_learn::{Network, Random, Shape};
use rlopt_rollout::problem::hosted::HostProblem;
use rlopt_rollout::problem::{ActionKind, Problem};
use rlopt_rollout::record::decision_log::{self, LoggedDecision};
use rlopt_support::progress::note;
use rlopt_toolchain::corpus::Frontend;
use rlopt_toolchain::plugin::protocol::common::PROBLEM_KEY;

use crate::budget::Budget;
use crate::config::{Algorithm, Config};
use crate::policy_inputs::PolicyInputs;
use crate::run::{Policy, RunFolder, StartingPoint};
use crate::train::{Request, Summary};

/// Fewer decisions cannot be divided into the three [`Parts`].
const MIN_DECISIONS: usize = 20;
/// Of more decisions than this, a random sample is used.
const MAX_DECISIONS: usize = 1_000_000;
/// One in so many of the decisions that are not held back tells when to stop, up to a number.
const STOPPING_ONE_IN: usize = 8;
const MAX_STOPPING: usize = 20_000;

/// Learns a policy from the request's logs, and keeps it as the run's best.
pub fn train(request: &Request, problem: &HostProblem, budget: Budget) -> Result<Summary> {
    let only_clones = check_request(request)?;
    let defaults = Config::default().merged(problem.training(Frontend::Clang).settings)?;
    let config = request.overrides.apply(defaults, problem)?;
    let seed = request.seed.unwrap_or(0);
    let random = &mut Random::seed_from_u64(seed);
    let decisions = read_logs(request, problem, random)?;

    let folder = RunFolder::new(&request.run);
    let _lock = folder.lock()?;
    ensure!(
        !folder.checkpoint().exists(),
        "the run {} learns from rollouts; to learn from logs, pass another --run",
        request.run.display()
    );

    let [held_back, _, training] = divide(&decisions, &config);
    let samples = training.iter().map(|it| (&it.values[..], it.action as f32));
    let inputs = PolicyInputs::of_host(problem, samples, &config);
    let (learned_from, count) = (decisions.len() - held_back.len(), held_back.len());
    note(format!("Learning from {learned_from} decisions, and holding back {count}."));
    let (network, assessment) = {
        let log = Vec::from_iter(decisions.iter().map(|decision| normalised(decision, &inputs)));
        let [held_back, stopping, training] = divide(&log, &config);
        let log = Parts { training, stopping, held_back };
        learn(&network_shape(problem, &inputs, &config), log, &config, only_clones, budget, random)
    };

    let algorithm =
        if assessment.is_some() { "doubly-robust".into() } else { Algorithm::Bc.to_string() };
    let metadata = [
        (PROBLEM_KEY, problem.name().into()),
        ("algorithm", algorithm),
        ("seed", seed.to_string()),
    ];
    let samples = |decisions: &[LoggedDecision]| {
        decisions.iter().take(inputs.kept_decisions()).map(|it| as_recorded(it, problem)).collect()
    };
    let policy = Policy {
        action_name: problem.action_name().into(),
        metadata: BTreeMap::from(metadata.map(|(key, value)| (key.into(), value))),
        validation: (!only_clones).then(|| assessment.as_ref().map_or(0.0, verdict::sure_change)),
        starting_point: StartingPoint { name: None, validation: 0.0 },
        layers: network.layers(),
        calibration: samples(training),
        held_out: samples(held_back),
        inputs,
    };
    policy.write(&folder.best())?;
    Ok(Summary::from(match assessment {
        Some(assessment) => verdict::describe(&assessment, count),
        None if only_clones => verdict::CLONED.into(),
        None => format!("{}\n{}", verdict::UNEXPLORED, verdict::CLONED),
    }))
}

/// The rows that are held back, those that tell when to stop, and those to train on.
fn divide<'a, T>(rows: &'a [T], config: &Config) -> [&'a [T]; 3] {
    let held_back = ((rows.len() as f64 * config.validation_share) as usize).max(2);
    let (held_back, rest) = rows.split_at(held_back);
    let (stopping, training) = rest.split_at((rest.len() / STOPPING_ONE_IN).clamp(2, MAX_STOPPING));
    [held_back, stopping, training]
}

/// This network takes any number of candidates, one at a time. Its layers are those of a pair's.
fn network_shape(problem: &HostProblem, inputs: &PolicyInputs, config: &Config) -> Shape {
    let (features, outputs) = (problem.features.len(), problem.logits());
    Shape {
        features,
        outputs,
        candidates: 1,
        ..inputs.network_shape(config, problem.action_kind())
    }
}

/// The best policy and its assessment. If the log does not explore, it is a clone, which has none.
fn learn(
    shape: &Shape,
    log: Parts,
    config: &Config,
    only_clones: bool,
    budget: Budget,
    random: &mut Random,
) -> (Network, Option<Assessment>) {
    let was_late = Cell::new(false);
    let is_late = |share| {
        let is_late = budget.has_spent(share);
        if is_late && !was_late.replace(true) {
            note("note: learning is cut short; a larger --budget allows more");
        }
        is_late
    };
    let learned = (!only_clones).then(|| bandit::learn(shape, log, &is_late, random)).flatten();
    let (network, assessment) = learned.unzip();
    let clone = || bandit::imitate(shape, log, config.cloning.exploration, &is_late, random);
    (network.unwrap_or_else(clone), assessment)
}

/// Refuses the options that need rollouts, and returns whether the log is only to be cloned.
fn check_request(request: &Request) -> Result<bool> {
    ensure!(request.from.is_none(), "a run starts from logs or from --from, not from both");
    ensure!(
        request.workers.cluster.is_none(),
        "learning from logs runs no host, so it needs no --cluster"
    );
    match request.algorithm {
        None => Ok(false),
        Some(Algorithm::Bc) => Ok(true),
        Some(other) => bail!("--algo {other} needs rollouts; leave it out to learn from logs"),
    }
}

/// The decisions of all logs, in a random order.
fn read_logs(
    request: &Request,
    problem: &HostProblem,
    random: &mut Random,
) -> Result<Vec<LoggedDecision>> {
    let mut decisions = Vec::new();
    for path in request.corpora.iter().chain(&request.traces) {
        decisions.append(&mut decision_log::read_offline(path, problem)?);
    }
    let count = decisions.len();
    ensure!(
        count >= MIN_DECISIONS,
        "{} has {count} decisions, which is too few to learn from; it takes at least {MIN_DECISIONS}",
        Vec::from_iter(request.traces.iter().map(|it| it.display().to_string())).join(" with ")
    );
    decisions.shuffle(random);
    if count > MAX_DECISIONS {
        note(format!("note: of {count} decisions, a sample of {MAX_DECISIONS} is used"));
        decisions.truncate(MAX_DECISIONS);
    }
    Ok(decisions)
}

fn normalised(decision: &LoggedDecision, inputs: &PolicyInputs) -> Logged {
    let spread = inputs.number_scale().map_or(1.0, |scale| f64::from(scale.spread));
    Logged {
        inputs: inputs.normalise(&decision.values),
        action: inputs.network_action(decision.action as f32),
        cost: decision.cost.unwrap_or_default(),
        probability: decision.probability.unwrap_or(1.0) * spread,
    }
}

/// A decision's features as a policy keeps them. Of its candidates, those are the chosen one and the
/// next.
fn as_recorded(decision: &LoggedDecision, problem: &HostProblem) -> Row {
    let (width, values) = (problem.features.len(), decision.values.iter().copied());
    match problem.action_kind() {
        ActionKind::Candidate => {
            values.cycle().skip(decision.action as usize * width).take(2 * width).collect()
        }
        _ => values.collect(),
    }
}
