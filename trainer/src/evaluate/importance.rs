//! Which features a policy's decisions rest on.

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rlopt::{AlignedBytes, Model};
use rlopt_export::Row;
use rlopt_learn::Random;
use rlopt_rollout::corpus::Corpus;
use rlopt_rollout::problem::{Advisor, Problem};
use rlopt_rollout::workers::{Rollout, Workers};

use crate::inputs::Oracle;
use crate::reservoir::Reservoir;

const MODULES: usize = 24;
const DECISIONS: usize = 4000;

/// For each of the model's features, the share of decisions that change when its values are
/// shuffled among them. The largest comes first.
pub fn measure(
    problem: &dyn Problem,
    corpus: &Corpus,
    workers: &Workers,
    advisor: Advisor,
    model: &[u8],
) -> Result<Vec<(String, f64)>> {
    let bytes = AlignedBytes::from(model);
    let model = Model::load(&bytes)?;
    let recorded = workers.empty_episode(problem)?.features;
    let (random, mut rows) = (&mut Random::seed_from_u64(0), Reservoir::<Row>::new(DECISIONS));
    let modules: Vec<_> =
        corpus.modules.iter().step_by(corpus.modules.len().div_ceil(MODULES)).collect();
    // A module that fails has been reported already.
    let rollouts = workers.map(&modules, |module| workers.rollout(problem, module, advisor))?;
    for Rollout { episode, .. } in rollouts.into_iter().flatten() {
        episode.choices().for_each(|step| rows.offer(random, || episode.row(step).into()));
    }

    let (rows, mut oracle) = (rows.items, Oracle::new(model, &recorded, problem.decision())?);
    // A number counts as the same until it moves by about a tenth.
    let mut decide = |row: &[f32]| match &oracle.outputs(row)?[..] {
        [number] => Ok(Some((10.0 * number).round() as i64)),
        logits => Ok(rlopt::argmax(logits).map(|best| best as i64)),
    };
    let decisions: Vec<_> = rows.iter().map(|row| decide(row)).collect::<Result<_>>()?;
    let mut shares: Vec<(String, f64)> = Vec::new();
    for input in model.inputs() {
        let Some(column) = recorded.iter().position(|name| name == input.name()) else { continue };
        let mut shuffled = rows.clone();
        let mut places: Vec<&mut f32> = shuffled
            .iter_mut()
            .flat_map(|row| row.iter_mut().skip(column).step_by(recorded.len()))
            .collect();
        let mut values: Vec<f32> = places.iter().map(|value| **value).collect();
        values.shuffle(random);
        places.iter_mut().zip(values).for_each(|(place, value)| **place = value);
        let mut changed = 0;
        for (row, decision) in shuffled.iter().zip(&decisions) {
            changed += usize::from(decide(row)? != *decision);
        }
        shares.push((input.name().into(), changed as f64 / rows.len().max(1) as f64));
    }
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(shares)
}
