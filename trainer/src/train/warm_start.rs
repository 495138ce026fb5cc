//! The warm start: chooses a policy's inputs, and makes a new network clone the starting point.

use anyhow::{Result, ensure};
use rand::seq::SliceRandom;
use rlopt::Model;
use rlopt_export::Row;
use rlopt_export::policy::Scorer;
use rlopt_learn::cloning::{self, Examples};
use rlopt_learn::{Network, Quantiles, Random};
use rlopt_rollout::episode::{Columns, column};
use rlopt_rollout::inference::PolicySession;
use rlopt_rollout::problem::{ActionKind, Feature, FeatureKind};
use rlopt_support::progress::note;
use rlopt_toolchain::model_file;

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
    let inputs = choose_inputs(task, identity, &sources)?;
    let columns = Columns::find(&sources.traces.features, &inputs.recorded_features())?;

    let all = &sources.traces.examples.items[..];
    let (held_out, training) = if all.len() < MIN_DECISIONS_TO_HOLD_OUT {
        (all, all)
    } else {
        all.split_at(all.len() / 20)
    };
    let to_clone = |examples: &[Example]| -> Result<Examples> {
        let selected: Vec<f32> = examples.iter().flat_map(|it| columns.select(&it.row)).collect();
        let targets = targets(task, identity, &sources, examples)?;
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

/// The features that the policy will take, and their quantiles.
fn choose_inputs(task: &Task, identity: &Identity, sources: &Sources) -> Result<PolicyInputs> {
    let Sources { traces, vocabulary, encoder, .. } = sources;
    let available = task.workers.empty_episode(&*task.problem)?;
    let mut features = task.problem.features(&available.features);
    if let Some(vocabulary) = vocabulary {
        let names = features.iter().map(|feature| &feature.name);
        vocabulary
            .warn_of_unmatched(&Vec::from_iter(names.filter(|it| traces.features.contains(it))));
    }
    if !identity.algorithm.sees_heuristic() {
        features.retain(|feature| feature.kind != FeatureKind::HeuristicDecision);
    }
    let mut sampled: Vec<(Feature, Vec<f32>)> = Vec::new();
    for feature in features {
        // Another compiler's traces may lack some of the plugin's features.
        if let Ok(column) = column(&traces.features, &feature.name) {
            let rows = traces.examples.items.iter().map(|example| &example.row);
            let candidates = rows.flat_map(|row| row.chunks(traces.features.len()));
            sampled.push((feature, candidates.map(|candidate| candidate[column]).collect()));
        }
    }
    ensure!(!sampled.is_empty(), "the traces have none of the features of {}", task.problem.name());
    // A feature that never varies teaches nothing. But a network needs some input.
    let varies = |(_, values): &(Feature, Vec<f32>)| values.iter().any(|&value| value != values[0]);
    if sampled.iter().any(varies) {
        sampled.retain(varies);
    }

    let fit = if identity.config.log_scale { Quantiles::logarithmic } else { Quantiles::fit };
    let (mut names, mut boundaries) = (Vec::new(), Vec::new());
    for (Feature { name, kind }, values) in sampled {
        let lists = match (vocabulary.as_ref().and_then(|all| all.get(&name)), kind) {
            (Some(given), _) => vec![given.to_vec()],
            // With a step at each category, the first layer learns an embedding for each.
            (_, FeatureKind::Category(steps)) => steps.iter().map(|&step| vec![step]).collect(),
            _ => fit([values], identity.config.quantiles).boundaries,
        };
        names.extend(lists.iter().map(|_| name.clone()));
        boundaries.extend(lists);
    }
    let scorer = match task.problem.action_kind() {
        ActionKind::Choice(_) => None,
        kind => Some(Scorer {
            // Most places for candidates are empty, and encoding those would be most of the work.
            // So a model with an encoder is run once for each candidate.
            rows: if encoder.is_some() { 1 } else { available.max_candidates },
            chooses: kind == ActionKind::Candidate,
            encoder: encoder.as_ref().map(|encoder| encoder.shape.clone()),
        }),
    };
    Ok(PolicyInputs { features: names, quantiles: Quantiles { boundaries }, scorer })
}

/// What the clone should give for each example: a probability for each action, or a number.
fn targets(
    task: &Task,
    identity: &Identity,
    sources: &Sources,
    examples: &[Example],
) -> Result<Vec<f32>> {
    let kind = task.problem.action_kind();
    if kind == ActionKind::Number {
        return Ok(examples.iter().map(|example| example.action).collect());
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
