//! From a host's log to an episode.

use std::path::Path;

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rlopt::Model;
use rlopt_support::{Random, fingerprint};
use rlopt_toolchain::model_file;

use crate::episode::{Decision, Episode};
use crate::inference::PolicySession;
use crate::problem::hosted::HostProblem;
use crate::problem::{ActionKind, Problem};
use crate::record::decision_log::{self, LoggedDecision};

/// Of a decision's candidates, the episode keeps the chosen one and a rival. If `model` made the
/// decisions, the rival is drawn by its scores, so that it learns most about its close calls.
pub(crate) fn read_episode(
    problem: &HostProblem,
    log: &Path,
    model: Option<&Path>,
) -> Result<Episode> {
    let (log, features) = (decision_log::read_rollout(log, problem)?, problem.features.clone());
    let has_candidates = problem.action_kind() == ActionKind::Candidate;
    let model = model.filter(|_| has_candidates).map(model_file::read).transpose()?;
    let mut session = match &model {
        Some(bytes) => {
            Some(PolicySession::new(Model::load(bytes)?, &features, problem.action_name())?)
        }
        None => None,
    };
    let random = &mut Random::seed_from_u64(log.total.to_bits());

    let (mut decisions, mut all_values) = (Vec::new(), Vec::new());
    for LoggedDecision { values, action, cost, .. } in &log.decisions {
        let site = fingerprint(bytemuck::cast_slice(values));
        let mut decision = Decision { cost: *cost, ..Decision::new(site, *action as f32) };
        if has_candidates {
            let (chosen, width) = (*action as usize, features.len());
            let mut scores = match &mut session {
                Some(session) => session.outputs(values)?,
                None => vec![0.0; values.len() / width],
            };
            scores[chosen] = f32::NEG_INFINITY;
            let rival = rlopt::sample(&scores, &mut random.random()).unwrap_or(chosen);
            for candidate in [chosen.min(rival), chosen.max(rival)] {
                all_values.extend(&values[candidate * width..][..width]);
            }
            (decision.chosen, decision.forced) = (f32::from(chosen > rival), chosen == rival);
        } else {
            all_values.extend(values);
        }
        decisions.push(decision);
    }
    let reported_cost = log.total;
    Ok(Episode { features, values: all_values, decisions, reported_cost, ..Episode::default() })
}
