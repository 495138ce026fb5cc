//! Chooses a policy's inputs among the features that the plugin gives.

use anyhow::{Result, ensure};
use rlopt_export::policy::Scorer;
use rlopt_learn::Quantiles;
use rlopt_rollout::episode::{Episode, column};
use rlopt_rollout::problem::{ActionKind, Feature, FeatureKind, Problem};

use super::compiler::InputSources;
use crate::policy_inputs::PolicyInputs;
use crate::run::Identity;

/// The features that the policy will take, and their quantiles. `available` has those that the plugin gives.
pub fn choose(
    problem: &dyn Problem,
    available: &Episode,
    identity: &Identity,
    sources: InputSources,
) -> Result<PolicyInputs> {
    let InputSources { traces, vocabulary, encoder } = sources;
    let mut features = problem.features(&available.features);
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
    ensure!(!sampled.is_empty(), "the traces have none of the features of {}", problem.name());
    // A feature that never varies teaches nothing. But a network needs some input.
    let varies = |(_, values): &(Feature, Vec<f32>)| values.iter().any(|&value| value != values[0]);
    if sampled.iter().any(varies) {
        sampled.retain(varies);
    }

    let (mut names, mut boundaries) = (Vec::new(), Vec::new());
    for (Feature { name, kind }, values) in sampled {
        let lists = match (vocabulary.and_then(|all| all.get(&name)), kind) {
            (Some(given), _) => vec![given.to_vec()],
            // With a step at each category, the first layer learns an embedding for each.
            (_, FeatureKind::Category(steps)) => steps.iter().map(|&step| vec![step]).collect(),
            _ => vec![identity.config.boundaries(values)],
        };
        names.extend(lists.iter().map(|_| name.clone()));
        boundaries.extend(lists);
    }
    let scorer = match problem.action_kind() {
        ActionKind::Choice(_) => None,
        kind => Some(Scorer {
            // Most places for candidates are empty, and encoding those would be most of the work.
            // So a model with an encoder is run once for each candidate.
            rows: if encoder.is_some() { 1 } else { available.max_candidates },
            chooses: kind == ActionKind::Candidate,
            encoder: encoder.map(|encoder| encoder.shape.clone()),
        }),
    };
    Ok(PolicyInputs { features: names, quantiles: Quantiles { boundaries }, scorer, hosted: None })
}
