//! Learning from logged bandit feedback, by the doubly robust method (Dudík, Langford and Li, 2011).
//!
//! A log tells the cost of only the action that was taken. A model of the cost fills in the others,
//! and its error on the logged action, divided by that action's probability, corrects it. The result
//! is unbiased if either the model or the probabilities are right. A number is treated as a choice
//! among numbers near the log's usual one, and a kernel says how far a logged number stands for each
//! (Kallus and Zhou, 2018).

mod costs;
mod estimate;
mod fitting;
mod options;

use costs::{CostModel, OptionCosts};
pub use estimate::{Assessment, Doubt};
use fitting::{Fitting, padded};
use options::LoggingPolicy;
use tch::{Kind, Tensor};

use crate::{Network, Random, Shape};

/// The temperature of the first policy, as a share of what a decision's options usually differ by.
const TEMPERATURE: f64 = 0.05;
/// The doubly robust costs are noisy, so they change the policy more slowly than the model's do.
const REFINING_RATE: f64 = 0.1;

/// One row of a log.
pub struct Logged {
    /// The normalised features, for each candidate if there are any.
    pub inputs: Vec<f32>,
    /// The action's index, or the number as the network's output.
    pub action: f32,
    /// What it cost.
    pub cost: f64,
    /// The chance with which it was taken. For a number, it is the density of that output.
    pub probability: f64,
}

/// A log in three parts, none of which is empty.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    /// The networks learn from these.
    pub training: &'a [Logged],
    /// These tell when a network has learned enough.
    pub stopping: &'a [Logged],
    /// These take no part in learning, and judge its result.
    pub held_back: &'a [Logged],
}

/// A policy that repeats the log's likeliest actions, and leaves `exploration` of its probability to
/// the others. Its `shape` has one candidate. `is_late` tells whether a share of the time is spent.
pub fn imitate(
    shape: &Shape,
    log: Parts,
    exploration: f64,
    is_late: &dyn Fn(f64) -> bool,
    random: &mut Random,
) -> Network {
    let fitting = Fitting { is_late: &|| is_late(0.2), rate: 1.0 };
    let loss =
        |network: &Network, rows: &[&Logged]| options::cloning_loss(network, rows, exploration);
    fitting.minimise(
        Network::new(shape.clone(), random),
        [log.training, log.stopping],
        &loss,
        random,
    )
}

/// Learns the policy with the least cost among the actions that the log has tried, and assesses it.
/// There is none if the log has only ever taken one action in each situation.
pub fn learn(
    shape: &Shape,
    log: Parts,
    is_late: &dyn Fn(f64) -> bool,
    random: &mut Random,
) -> Option<(Network, Assessment)> {
    let logging = LoggingPolicy::new(imitate(shape, log, 0.0, is_late, random), log.training);
    if !logging.explores(log.training) {
        return None;
    }
    let model = CostModel::fit(shape, &logging, log, is_late, random);
    let [training, stopping, held_back] =
        [log.training, log.stopping, log.held_back].map(|rows| model.costs(&logging, rows));

    // The policy first learns what the model thinks best. From there it follows the doubly robust
    // costs, which mend what the model has got wrong.
    let stake = training.iter().map(OptionCosts::stake).sum::<f64>() / training.len() as f64;
    let stake = stake.max(f64::MIN_POSITIVE);
    let log_probs = |network: &Network, rows: &[&OptionCosts]| logging.log_probs(network, rows);
    let follow_model = |network: &Network, rows: &[&OptionCosts]| {
        let regrets = padded(rows.iter().map(|row| row.regrets(stake)), f32::INFINITY);
        let wanted = (regrets / -TEMPERATURE).softmax(1, Kind::Float);
        mean_of_sums(-wanted * log_probs(network, rows))
    };
    let robust_cost = |network: &Network, rows: &[&OptionCosts]| {
        let regrets = padded(rows.iter().map(|row| row.robust_regrets(stake)), 0.0);
        mean_of_sums(log_probs(network, rows).exp() * regrets)
    };
    let fitting = Fitting { is_late: &|| is_late(0.8), rate: 1.0 };
    let first = Network::new(shape.clone(), random);
    let first = fitting.minimise(first, [&training, &stopping], &follow_model, random);
    let fitting = Fitting { is_late: &|| is_late(0.95), rate: REFINING_RATE };
    let first_options = logging.taken(&first, &stopping);
    let judge = |network: &Network| {
        estimate::pessimistic_change(&first_options, &logging.taken(network, &stopping), &stopping)
    };
    let policy = fitting.descend(first, &training, &robust_cost, &judge, random);

    let assessment = Assessment::new(&logging, &policy, &held_back);
    Some((policy, assessment))
}

fn mean_of_sums(rows: Tensor) -> Tensor {
    rows.sum_dim_intlist(1, false, Kind::Float).mean(Kind::Float)
}
