//! Recognises the count of boundaries that a value has reached.
//!
//! ONNX has no search, so files compare a value with every boundary and sum the results. As a
//! look-up, the count costs a few comparisons, and absorbs the functions that follow it.

use anyhow::Result;
use rlopt::format::MAX_KEYS;

use super::builder::Builder;
use super::tensor::Tensor;
use crate::Graph;
use crate::graph::{Binary, Value};

/// Each list costs allocations of its own, which the limits on elements do not see.
const LIST_COST: usize = 256;

/// `table ≤ column`, where `column` is `[.., features, 1]` and the constant `table` has one list of
/// boundaries for each feature, or one for all.
#[derive(Clone, Copy)]
pub(crate) struct Comparison {
    table: Value,
    column: Value,
}

impl Comparison {
    pub fn recognise(graph: &Graph, function: Binary, table: Value, column: Value) -> Option<Self> {
        let (&[.., features, 1], Some(_)) = (graph.shape(column), graph.as_constant(table)) else {
            return None;
        };
        let fits = match graph.shape(table) {
            [] | [_] => true,
            [leading @ .., lists, _] => {
                leading.iter().all(|&size| size == 1) && [1, features].contains(lists)
            }
        };
        (function == Binary::LessOrEqual && fits).then_some(Self { table, column })
    }
}

/// The sum of `x` over its last axis, which keeps size 1, if that is such a count.
pub(crate) fn count(b: &mut Builder, x: &Tensor) -> Result<Option<Value>> {
    let (Some(Comparison { table, column }), &[.., features, length]) =
        (x.comparison, &x.shape[..])
    else {
        return Ok(None);
    };
    b.spend(features * LIST_COST)?;
    // A NaN is never reached; it pads the shorter lists.
    let numbers = |list: &[f32]| list.iter().copied().filter(|x| !x.is_nan()).collect();
    let lists = b.graph.as_constant(table).unwrap_or_default().chunks(length);
    let boundaries: Vec<Vec<f32>> = lists.cycle().take(features).map(numbers).collect();
    // Runs of equal boundaries share a key. Too many keys for the runtime stay comparisons.
    if boundaries.iter().any(|list| list.chunk_by(|a, b| a == b).count() > MAX_KEYS) {
        return Ok(None);
    }
    let leading = &x.shape[..x.rank() - 1];
    let row = b.graph.reshape(column, leading)?;
    let counts = b.graph.bucketize(row, boundaries)?;
    b.graph.reshape(counts, &[leading, &[1]].concat()).map(Some)
}
