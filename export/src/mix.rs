//! Mixes precisions by layer: finds the few layers of a w8a8 model that need 16-bit activations.

use anyhow::Result;
use rlopt::{AlignedBytes, Model};

use crate::Row;
use crate::calibrate::{MAX_ROWS, thinned};
use crate::compare::{Agreement, answers, compare};

/// Fewer decisions than this cannot tell a share of 99.5% from one of 99%.
const MIN_DECISIONS: usize = 200;
/// Neighbouring layers of a deeper network are tried together, so that the trials stay few.
const MAX_GROUPS: usize = 8;

/// The file with the fewest int8 layers that was found to keep this share of the exact model's
/// decisions on the rows. `compile` takes the list of those layers. If no mix keeps enough, none is
/// made.
pub(crate) fn search(
    compile_exact: impl FnOnce() -> Result<AlignedBytes>,
    rows: &[Row],
    keep: f64,
    layers: &[usize],
    compile: impl Fn(&[usize]) -> Result<AlignedBytes>,
) -> Result<AlignedBytes> {
    let unmixed = compile(&[])?;
    if keep <= 0.0 || layers.len() < 2 {
        return Ok(unmixed);
    }
    let rows: Vec<Row> = thinned(rows, MAX_ROWS).cloned().collect();
    let expected = answers(Model::load(&compile_exact()?)?, &rows)?;
    let measure = |file: &[u8]| compare(Model::load(file)?, &rows, &expected);
    let is_enough = |found: Agreement| found.share().is_some_and(|share| share >= keep);
    let found = measure(&unmixed)?;
    if found.decisions < MIN_DECISIONS || is_enough(found) {
        return Ok(unmixed);
    }

    // The layers that help most on their own are widened first.
    let mut groups = Vec::new();
    for group in layers.chunks(layers.len().div_ceil(MAX_GROUPS)) {
        groups.push((measure(&compile(group)?)?, group));
    }
    groups.sort_by(|(a, _), (b, _)| b.same.cmp(&a.same).then(a.error.total_cmp(&b.error)));
    let mut widened = Vec::new();
    for (_, group) in &groups[..groups.len() - 1] {
        widened.extend_from_slice(group);
        let mixed = compile(&widened)?;
        if is_enough(measure(&mixed)?) {
            return Ok(mixed);
        }
    }
    Ok(unmixed)
}
