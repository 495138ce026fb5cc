//! Permutation importance: which features a policy's decisions rest on.

use std::path::Path;

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rlopt::Model;
use rlopt_rollout::episode::{Rollout, column};
use rlopt_rollout::inference::PolicySession;
use rlopt_rollout::pool::Pool;
use rlopt_rollout::problem::{Advisor, Problem};
use rlopt_rollout::workers::Workers;
use rlopt_support::Random;
use rlopt_support::reservoir::Reservoir;
use rlopt_toolchain::corpus::{Corpus, Module};
use rlopt_toolchain::model_file;

/// At most this many modules are compiled again, and this many of their decisions are used.
const MAX_MODULES: usize = 24;
const MAX_DECISIONS: usize = 4000;

/// For each of the model's features, the share of decisions that change when its values are
/// shuffled among them. The largest share comes first.
pub(super) fn measure(
    problem: &dyn Problem,
    model_path: &Path,
    corpus: &Corpus,
    workers: &Workers,
) -> Result<Vec<(String, f64)>> {
    let random = &mut Random::seed_from_u64(0);
    let recorded = workers.empty_episode(problem)?.features;
    let run = |module: &Module| workers.rollout(problem, module, Advisor::Greedy(model_path));
    let (rows, _) = sample_decisions(&corpus.modules, workers, &run, random)?;
    of_decisions(problem, model_path, &recorded, &rows, 1.0, random)
}

/// The same for these rows of `recorded` features. An action that is a number counts as changed if it
/// moves by a tenth of `unit`.
pub(super) fn of_decisions(
    problem: &dyn Problem,
    model_path: &Path,
    recorded: &[String],
    rows: &[Vec<f32>],
    unit: f32,
    random: &mut Random,
) -> Result<Vec<(String, f64)>> {
    let bytes = model_file::read(model_path)?;
    let model = Model::load(&bytes)?;
    let mut session = PolicySession::new(model, recorded, problem.action_name())?;
    let original = actions(&mut session, rows, unit)?;

    let mut shares = Vec::new();
    for input in model.inputs() {
        let Ok(column) = column(recorded, input.name()) else { continue };
        let shuffled = with_shuffled_column(rows, column, recorded.len(), random);
        let actions = actions(&mut session, &shuffled, unit)?;
        let changed = actions.iter().zip(&original).filter(|(new, old)| new != old).count();
        shares.push((input.name().to_owned(), changed as f64 / rows.len().max(1) as f64));
    }
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(shares)
}

/// The features and the actions of some of the decisions that `run` makes in these modules.
pub(super) fn sample_decisions<M: Sync>(
    modules: &[M],
    pool: &Pool,
    run: &(dyn Fn(&M) -> Result<Rollout> + Sync),
    random: &mut Random,
) -> Result<(Vec<Vec<f32>>, Vec<f32>)> {
    let modules: Vec<_> = modules.iter().step_by(modules.len().div_ceil(MAX_MODULES)).collect();
    let mut sample = Reservoir::new(MAX_DECISIONS);
    // A module that fails has been reported already.
    for Rollout { episode, .. } in pool.map(&modules, |module| run(module))?.into_iter().flatten() {
        for step in episode.choices() {
            sample.offer(random, || (episode.row(step).to_vec(), episode.decisions[step].chosen));
        }
    }
    Ok(sample.items.into_iter().unzip())
}

/// The model's action for each row. One that is a number is rounded to a tenth of `unit`, so that a smaller
/// change does not count.
fn actions(session: &mut PolicySession, rows: &[Vec<f32>], unit: f32) -> Result<Vec<Option<i64>>> {
    let mut actions = Vec::new();
    for row in rows {
        actions.push(match &session.outputs(row)?[..] {
            [number] => Some((10.0 * number / unit).round() as i64),
            logits => rlopt::argmax(logits).map(|best| best as i64),
        });
    }
    Ok(actions)
}

/// Shuffles one feature among all candidates of all rows. Each candidate has `width` features.
fn with_shuffled_column(
    rows: &[Vec<f32>],
    column: usize,
    width: usize,
    random: &mut Random,
) -> Vec<Vec<f32>> {
    let candidates = rows.iter().flat_map(|row| row.chunks(width));
    let mut values: Vec<f32> = candidates.map(|candidate| candidate[column]).collect();
    values.shuffle(random);
    let mut shuffled = rows.to_vec();
    let candidates = shuffled.iter_mut().flat_map(|row| row.chunks_mut(width));
    for (candidate, value) in candidates.zip(values) {
        candidate[column] = value;
    }
    shuffled
}
