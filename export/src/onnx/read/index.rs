//! Operators that pick elements.

use anyhow::{Context, Result, bail, ensure};

use super::call::Call;
use crate::import::Builder;
use crate::import::tensor::{Tensor, Type, distinct_axes};

pub(super) fn slice(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let (starts, ends) = (call.required_integers(1, "starts")?, call.required_integers(2, "ends")?);
    ensure!(starts.len() <= x.rank(), "it has more starts than {:?} has axes", x.shape);
    let axes = match call.integers(3, "axes")? {
        Some(axes) => distinct_axes(axes, x.rank())?,
        None => (0..starts.len()).collect(),
    };
    let ones = vec![1; starts.len()];
    let steps = call.integers(4, "steps")?.unwrap_or(&ones);
    ensure!(
        [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
        "its starts, ends, axes and steps differ in number"
    );

    let walk = |(i, &axis): (usize, &usize)| b.slice_walk(x, axis, [starts[i], ends[i], steps[i]]);
    let walks = axes.iter().enumerate().map(walk).collect::<Result<_>>()?;
    b.take(x, walks)
}

pub(super) fn split(b: &mut Builder, call: &Call) -> Result<Vec<Tensor>> {
    let (x, parts) = (call.input(0)?, call.node.output.len());
    let axis = x.axis(call.int("axis")?.unwrap_or(0))?;
    let agrees = call.int("num_outputs")?.is_none_or(|number| number == parts as i64);
    ensure!(agrees, "its {parts} outputs are not the number of its parts");
    b.split(x, axis, parts, call.integers(1, "split")?)
}

pub(super) fn one_hot(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let depth = b.uniform(call.input(1)?).context("its depth must be a constant")? as i64;
    let values = b.reshape(call.input(2)?, &[2])?;
    let values = b.split(&values, 0, 2, None)?;
    let mut indices = b.cast(call.input(0)?, Type::I64)?;
    if call.opset >= 11 {
        indices = b.positions(&indices, depth.max(0) as usize)?;
    }
    b.one_hot(&indices, depth, call.int("axis")?.unwrap_or(-1), [&values[0], &values[1]])
}

/// Keeps one triangle of each matrix, and sets the rest to zero.
pub(super) fn triangle(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, is_upper) = (call.input(0)?, call.flag("upper", true)?);
    let (&[.., rows, cols], &[diagonal]) = (&x.shape[..], call.integers(1, "k")?.unwrap_or(&[0]))
    else {
        bail!("it needs matrices, and a single diagonal")
    };
    let is_kept = |at: usize| {
        let own = (at % cols) as i64 - (at / cols) as i64;
        i64::from(if is_upper { own >= diagonal } else { own <= diagonal })
    };
    let (kept, zero) =
        (b.exact(Type::Bool, &[rows, cols], (0..rows * cols).map(is_kept))?, b.number(x.ty, 0.0)?);
    b.choose(&kept, x, &zero)
}

/// Converters write this for a recurrent layer that goes backwards, with whole sequences.
pub(super) fn reverse_sequence(b: &mut Builder, call: &Call) -> Result<Tensor> {
    call.ignore("batch_axis");
    let x = call.input(0)?;
    let axis = x.axis(call.int("time_axis")?.unwrap_or(0))?;
    let is_whole = b.uniform(call.input(1)?) == Some(x.shape[axis] as f32);
    ensure!(is_whole, "its sequence_lens must be constants that cover all steps");
    b.take(x, vec![(axis, (0..x.shape[axis]).rev().collect())])
}
