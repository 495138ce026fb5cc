//! A model of what each option of a logged decision would have cost.

use tch::{Reduction, Tensor};

use super::fitting::{Fitting, Scores, in_batches, outputs_of};
use super::options::{LoggingPolicy, Options, inputs_of};
use super::{Logged, Parts};
use crate::{Network, Random, Shape, tensors};

/// The model of the cost has hidden layers even if the policy has none, since it is never deployed.
const HIDDEN: [usize; 2] = [64, 64];

/// Most of a cost often comes from the situation, and not from the action. So one network learns the
/// situation's usual cost, and a second what each option adds to that.
pub(super) struct CostModel {
    situation: Regression,
    option: Regression,
}

/// A network whose outputs are in standard deviations from the mean of its targets.
struct Regression {
    network: Network,
    mean: f64,
    deviation: f64,
}

/// What a regression learns from.
struct Example {
    inputs: Vec<f32>,
    /// The index of the output whose target is known. Without one, it is that of the outputs' mean.
    output: Option<usize>,
    target: f64,
}

impl Regression {
    fn fit(
        shape: Shape,
        parts: [Vec<Example>; 2],
        is_late: &dyn Fn() -> bool,
        random: &mut Random,
    ) -> Self {
        let count = parts[0].len() as f64;
        let mean = parts[0].iter().map(|it| it.target).sum::<f64>() / count;
        let variance = parts[0].iter().map(|it| (it.target - mean).powi(2)).sum::<f64>() / count;
        let deviation = variance.sqrt().max(f64::MIN_POSITIVE);
        let loss = |network: &Network, rows: &[&Example]| -> Tensor {
            let scores =
                Scores::new(network, &Vec::from_iter(rows.iter().map(|it| &it.inputs[..])));
            let found = match rows[0].output {
                Some(_) => scores.at(rows.iter().filter_map(|it| it.output)),
                None => scores.mean(),
            };
            let wanted =
                Vec::from_iter(rows.iter().map(|it| ((it.target - mean) / deviation) as f32));
            found.mse_loss(&tensors::rows(&wanted, 1), Reduction::Mean)
        };
        let network = Network::new(Shape { hidden: HIDDEN.into(), ..shape }, random);
        let network =
            Fitting { is_late, rate: 1.0 }.minimise(network, [&parts[0], &parts[1]], &loss, random);
        Self { network, mean, deviation }
    }

    fn predict(&self, inputs: &[&[f32]]) -> Vec<Vec<f64>> {
        let cost = |output: f32| self.mean + self.deviation * f64::from(output);
        let outputs = outputs_of(&self.network, inputs).into_iter();
        outputs.map(|outputs| outputs.into_iter().map(cost).collect()).collect()
    }

    fn predict_mean(&self, rows: &[&Logged]) -> Vec<f64> {
        let mean = |costs: Vec<f64>| costs.iter().sum::<f64>() / costs.len() as f64;
        self.predict(&inputs_of(rows)).into_iter().map(mean).collect()
    }
}

impl CostModel {
    pub fn fit(
        policy: &Shape,
        logging: &LoggingPolicy,
        log: Parts,
        is_late: &dyn Fn(f64) -> bool,
        random: &mut Random,
    ) -> Self {
        let parts = [log.training, log.stopping];
        let whole =
            |row: &Logged| Example { inputs: row.inputs.clone(), output: None, target: row.cost };
        let examples = parts.map(|rows| rows.iter().map(whole).collect());
        let shape = Shape { outputs: 1, ..policy.clone() };
        let situation = Regression::fit(shape, examples, &|| is_late(0.4), random);
        let rests =
            |rows: &[&Logged]| rest_of_costs(&situation, logging, rows, &logging.options(rows));
        let examples = parts.map(|rows| in_batches(rows, rests));
        let option =
            Regression::fit(logging.cost_shape(policy), examples, &|| is_late(0.6), random);
        Self { situation, option }
    }

    pub fn costs<'a>(&self, logging: &LoggingPolicy, log: &'a [Logged]) -> Vec<OptionCosts<'a>> {
        in_batches(log, |rows| {
            let all_options = logging.options(rows);
            let rests = rest_of_costs(&self.situation, logging, rows, &all_options);
            let of_logged =
                self.option.predict(&Vec::from_iter(rests.iter().map(|it| &it.inputs[..])));
            let inputs = rows
                .iter()
                .zip(&all_options)
                .map(|(row, it)| logging.cost_inputs(row, it, &it.numbers));
            let inputs = Vec::from_iter(inputs);
            let added = self.option.predict(&Vec::from_iter(inputs.iter().map(AsRef::as_ref)));

            let mut costs = Vec::new();
            for (index, (options, added)) in all_options.into_iter().zip(added).enumerate() {
                let (logged, Example { output, target: rest, .. }) = (rows[index], &rests[index]);
                let error = rest - of_logged[index][output.unwrap_or(0)];
                costs.push(OptionCosts {
                    logged,
                    options,
                    situation: logged.cost - rest,
                    added,
                    error,
                });
            }
            costs
        })
    }
}

/// What is left of each logged cost after the situation's usual one.
fn rest_of_costs(
    situation: &Regression,
    logging: &LoggingPolicy,
    rows: &[&Logged],
    all_options: &[Options],
) -> Vec<Example> {
    let example = |((row, own), usual): ((&&Logged, &Options), f64)| Example {
        inputs: logging.cost_inputs(row, own, &[row.action]).into_owned(),
        output: Some(if logging.takes_numbers() { 0 } else { row.action as usize }),
        target: row.cost - usual,
    };
    rows.iter().zip(all_options).zip(situation.predict_mean(rows)).map(example).collect()
}

/// A logged decision, with what each of its options would have cost.
pub(super) struct OptionCosts<'a> {
    pub logged: &'a Logged,
    pub options: Options,
    /// The model's cost of the situation, and what it says that each option adds.
    situation: f64,
    added: Vec<f64>,
    /// The logged cost, less the model's for that action.
    error: f64,
}

impl OptionCosts<'_> {
    /// The doubly robust estimate of an option's cost.
    pub fn robust(&self, option: usize) -> f64 {
        self.situation + self.added[option] + f64::from(self.options.weights[option]) * self.error
    }

    /// The model's least and largest addition among the options that the log has tried.
    fn extremes(&self) -> [f64; 2] {
        let tried =
            || self.added.iter().zip(&self.options.is_tried).filter(|it| *it.1).map(|it| *it.0);
        [tried().fold(f64::MAX, f64::min), tried().fold(f64::MIN, f64::max)]
    }

    /// What the model thinks that the best option saves against the worst.
    pub fn stake(&self) -> f64 {
        let [least, most] = self.extremes();
        most - least
    }

    /// What the model thinks that each option costs more than the best, in some `unit`. One that the
    /// log has not tried counts as worse than any, because nothing is known of it.
    pub fn regrets(&self, unit: f64) -> Vec<f32> {
        let [least, most] = self.extremes();
        let regret = |(added, &is_tried): (&f64, &bool)| match is_tried {
            true => ((added - least) / unit) as f32,
            false => ((most - least) / unit) as f32 + 1.0,
        };
        self.added.iter().zip(&self.options.is_tried).map(regret).collect()
    }

    /// The same with the doubly robust correction.
    pub fn robust_regrets(&self, unit: f64) -> Vec<f32> {
        let corrected =
            |(regret, weight): (f32, &f32)| regret + weight * (self.error / unit) as f32;
        self.regrets(unit).into_iter().zip(&self.options.weights).map(corrected).collect()
    }
}
