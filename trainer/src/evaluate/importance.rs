//! Which features a policy's decisions rest on.

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rlopt::{AlignedBytes, Model};
use rlopt_compile::corpus::Corpus;
use rlopt_compile::problem::{Advisor, Problem};
use rlopt_compile::workers::Workers;
use rlopt_export::policy::LOGITS;
use rlopt_export::{Row, Session};
use rlopt_learn::Random;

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
    let features: Vec<String> = model.inputs().map(|input| input.name().into()).collect();
    let logits = model
        .outputs()
        .position(|output| output.name() == LOGITS)
        .context("there are no logits")?;

    let (random, mut rows) = (&mut Random::seed_from_u64(0), Reservoir::<Row>::new(DECISIONS));
    let modules: Vec<_> =
        corpus.modules.iter().step_by(corpus.modules.len().div_ceil(MODULES)).collect();
    // A module that fails has been reported already.
    let rollouts = workers.map(&modules, |module| workers.rollout(problem, module, advisor));
    for episode in rollouts
        .into_iter()
        .flatten()
        .map(|rollout| rollout.episode)
        .filter(|episode| !episode.decisions.is_empty())
    {
        let columns = episode.columns(&features)?;
        episode
            .choices()
            .for_each(|step| rows.offer(random, || episode.pick(step, &columns).collect()));
    }

    let (rows, mut session) = (rows.items, Session::new(model));
    let mut decide = |row: &[f32]| Ok(rlopt::argmax(&session.run(row)?[logits]));
    let decisions: Vec<_> = rows.iter().map(|row| decide(row)).collect::<Result<_>>()?;
    let mut shares = Vec::new();
    for (column, name) in features.into_iter().enumerate() {
        let mut values: Vec<f32> = rows.iter().map(|row| row[column]).collect();
        values.shuffle(random);
        let mut changed = 0;
        for ((row, value), decision) in rows.iter().zip(values).zip(&decisions) {
            let mut row = row.clone();
            row[column] = value;
            changed += usize::from(decide(&row)? != *decision);
        }
        shares.push((name, changed as f64 / rows.len().max(1) as f64));
    }
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(shares)
}
