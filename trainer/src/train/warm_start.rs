//! The warm start: makes a new network clone the starting point.

use anyhow::Result;
use rand::seq::SliceRandom;
use rlopt::Model;
use rlopt_export::Row;
use rlopt_learn::cloning::{self, Examples};
use rlopt_learn::{Network, Random};
use rlopt_rollout::episode::Columns;
use rlopt_rollout::inference::PolicySession;
use rlopt_rollout::problem::ActionKind;
use rlopt_support::progress::note;
use rlopt_toolchain::model_file;

use super::compiler::InputSources;
use super::task::Task;
use super::teacher::Teacher;
use super::traces::{Example, Traces};
use crate::budget::Budget;
use crate::encoder::Encoder;
use crate::mlgo::vocabulary::Vocabulary;
use crate::policy_inputs::PolicyInputs;
use crate::run::Identity;

/// With at least this many decisions, one in twenty is held out to measure the clone on.
const MIN_DECISIONS_TO_HOLD_OUT: usize = 1000;
/// A model's finer distinctions take this many times as long to learn as the heuristic's decisions.
const STEPS_FACTOR_FOR_A_MODEL: usize = 6;
/// Cloning is cut short once this share of the budget is spent.
const SET_UP_SHARE: f64 = 2.0 / 3.0;

/// What a warm start is made from.
pub struct Sources {
    pub traces: Traces,
    /// If the traces are this model's, its probabilities are cloned and not just its decisions.
    pub teacher: Option<Teacher>,
    /// Quantiles to use in place of those of the traces.
    pub vocabulary: Option<Vocabulary>,
    pub encoder: Option<Encoder>,
}

/// A network that has cloned the starting point.
pub struct WarmStart {
    pub inputs: PolicyInputs,
    pub network: Network,
    /// The features of some decisions that it trained on.
    pub calibration: Vec<Row>,
    /// The features of some that it did not train on, if there were enough to spare.
    pub held_out: Vec<Row>,
    /// The share of those in which it repeats the decision.
    pub accuracy: f64,
    /// The teacher's name, if there was one.
    pub teacher: Option<String>,
}

impl WarmStart {
    /// A sentence for the user.
    pub fn describe(&self, is_from_traces: bool) -> String {
        let unnamed = if is_from_traces { "the traces" } else { "the heuristic" };
        format!(
            "On {} features, the warm start repeats {:.1}% of the decisions of {}.",
            self.inputs.features.len(),
            100.0 * self.accuracy,
            self.teacher.as_deref().unwrap_or(unnamed)
        )
    }
}

pub fn clone_behaviour(
    task: &Task,
    identity: &Identity,
    mut sources: Sources,
    budget: Budget,
    random: &mut Random,
) -> Result<WarmStart> {
    let config = &identity.config;
    sources.traces.examples.items.shuffle(random);
    sources.encoder = sources.encoder.map(|encoder| encoder.shortened(config.tokens()));
    let Sources { traces, vocabulary, encoder, .. } = &sources;
    let (vocabulary, encoder) = (vocabulary.as_ref(), encoder.as_ref());
    let inputs =
        task.compiler.policy_inputs(identity, InputSources { traces, vocabulary, encoder })?;
    let columns = Columns::find(&sources.traces.features, &inputs.recorded_features())?;

    let all = &sources.traces.examples.items[..];
    let (held_out, training) = if all.len() < MIN_DECISIONS_TO_HOLD_OUT {
        (all, all)
    } else {
        all.split_at(all.len() / 20)
    };
    let to_clone = |examples: &[Example]| -> Result<Examples> {
        let selected: Vec<f32> = examples.iter().flat_map(|it| columns.select(&it.row)).collect();
        let targets = targets(task, identity, &sources, &inputs, examples)?;
        Ok(Examples { inputs: inputs.normalise(&selected), targets })
    };
    let network = Network::new(inputs.network_shape(config, task.problem.action_kind()), random);
    if let Some(encoder) = &sources.encoder {
        network.set_encoder(&encoder.layers)?;
    }
    let factor = if sources.teacher.is_some() { STEPS_FACTOR_FOR_A_MODEL } else { 1 };
    let (steps, is_late) = (factor * config.cloning.steps, || budget.has_spent(SET_UP_SHARE));
    let taken = cloning::train(&network, &to_clone(training)?, steps, is_late, random);
    if taken < steps {
        note(format!(
            "note: the warm start took {taken} of its {steps} steps; a larger --budget allows more"
        ));
    }

    let sample = |examples: &[Example]| -> Vec<Row> {
        examples.iter().take(inputs.kept_decisions()).map(|it| columns.select(&it.row)).collect()
    };
    Ok(WarmStart {
        accuracy: cloning::accuracy(&network, &to_clone(held_out)?),
        calibration: sample(training),
        held_out: sample(held_out),
        teacher: sources.teacher.map(|teacher| teacher.name),
        inputs,
        network,
    })
}

/// What the clone should give for each example: a probability for each action, or a number.
fn targets(
    task: &Task,
    identity: &Identity,
    sources: &Sources,
    inputs: &PolicyInputs,
    examples: &[Example],
) -> Result<Vec<f32>> {
    let kind = task.problem.action_kind();
    if kind == ActionKind::Number {
        return Ok(examples.iter().map(|example| inputs.network_action(example.action)).collect());
    }
    let Some(teacher) = &sources.teacher else {
        let smoothed =
            |it: &Example| identity.config.cloning.target(it.action as u32, kind.outputs());
        return Ok(examples.iter().flat_map(smoothed).collect());
    };
    let bytes = model_file::read(&teacher.path)?;
    let (recorded, action_name) = (&sources.traces.features, task.problem.action_name());
    let mut session = PolicySession::new(Model::load(&bytes)?, recorded, action_name)?;
    let mut targets = Vec::new();
    for example in examples {
        let logits = session.outputs(&example.row)?;
        // This form of the softmax gives zero, and not NaN, where an exponential overflows.
        for own in &logits {
            targets.push(1.0 / logits.iter().map(|other| (other - own).exp()).sum::<f32>());
        }
    }
    Ok(targets)
}
