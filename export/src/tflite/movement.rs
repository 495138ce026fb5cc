//! The operators that pick and arrange elements.

use anyhow::{Context, Result, bail, ensure};

use super::call::Call;
use crate::import::image::Border;
use crate::import::tensor::{check_rank, distinct_axes, position, to_shape};
use crate::import::{Builder, Tensor};

/// The option with this number, which has an integer for each of some axes.
pub(super) fn sizes(call: &Call, field: usize) -> Result<Vec<i64>> {
    let sizes = call.operator.options.numbers::<i32>(field)?;
    check_rank(sizes.len())?;
    Ok(sizes.map(i64::from).collect())
}

/// An input that has two integers for each of some axes.
fn pairs<'a>(call: &'a Call, index: usize) -> Result<&'a [[i64; 2]]> {
    match call.integers(index)?.as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => bail!("its input {index} must be pairs of integers"),
    }
}

pub(super) fn reshape(b: &mut Builder, call: &Call) -> Result<Tensor> {
    match call.optional(1) {
        Some(shape) if shape.rank() == 1 => b.reshape_inferring(call.input(0)?, call.integers(1)?),
        _ => b.reshape_inferring(call.input(0)?, &sizes(call, 0)?),
    }
}

pub(super) fn select(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (mut condition, yes) = (call.input(0)?.clone(), call.input(1)?);
    if call.operator.name == "SELECT" && condition.rank() == 1 && yes.rank() > 1 {
        // The older operator then chooses along the first axis.
        condition =
            b.reshape(&condition, &[&condition.shape[..], &vec![1; yes.rank() - 1]].concat())?;
    }
    b.choose(&condition, yes, call.input(2)?)
}

pub(super) fn pack(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let axis = call.int(1)?;
    let parts = call
        .all_inputs()?
        .into_iter()
        .map(|part| b.insert_axis(part, axis))
        .collect::<Result<Vec<_>>>()?;
    b.concat(&Vec::from_iter(&parts), parts.first().context("it has no inputs")?.axis(axis)?)
}

pub(super) fn unpack(b: &mut Builder, call: &Call) -> Result<Vec<Tensor>> {
    let (x, axis) = (call.input(0)?, call.int(1)?);
    let parts = b.split(x, x.axis(axis)?, call.operator.outputs.len(), None)?;
    parts.iter().map(|part| b.squeeze(part, &[axis])).collect()
}

pub(super) fn split(b: &mut Builder, call: &Call) -> Result<Vec<Tensor>> {
    let parts = call.operator.outputs.len();
    if call.operator.name == "SPLIT" {
        let x = call.input(1)?;
        return b.split(x, x.axis(call.integer(0)?)?, parts, None);
    }
    let (x, given) = (call.input(0)?, call.integers(1)?);
    let axis = x.axis(call.integer(2)?)?;
    // One size may be −1, for whatever is left.
    let rest =
        given.iter().fold(x.shape[axis] as i64, |rest, &size| rest.saturating_sub(size.max(0)));
    b.split(
        x,
        axis,
        parts,
        Some(&Vec::from_iter(given.iter().map(|&size| if size == -1 { rest } else { size }))),
    )
}

pub(super) fn slice(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, starts, sizes) = (call.input(0)?, call.integers(1)?, call.integers(2)?);
    ensure!(
        [starts.len(), sizes.len()] == [x.rank(); 2],
        "its starts and sizes do not fit the shape {:?}",
        x.shape
    );
    let end = |axis: usize| {
        if sizes[axis] < 0 { i64::MAX } else { starts[axis].saturating_add(sizes[axis]) }
    };
    let walks = (0..x.rank())
        .map(|axis| b.slice_walk(x, axis, [starts[axis], end(axis), 1]))
        .collect::<Result<_>>()?;
    b.take(x, walks)
}

/// A subscript as in Python. Each mask has a bit for each of its terms.
pub(super) fn strided_slice(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, starts, ends, steps) =
        (call.input(0)?, call.integers(1)?, call.integers(2)?, call.integers(3)?);
    check_rank(starts.len())?;
    ensure!(
        [ends.len(), steps.len()] == [starts.len(); 2],
        "its starts, ends and strides differ in number"
    );
    let masks = [call.int(0)?, call.int(1)?, call.int(2)?, call.int(3)?, call.int(4)?];
    let ends_are_lengths = call.options().flag(5)?;

    let (mut axis, mut walks, mut shape) = (0, Vec::new(), Vec::new());
    for term in 0..starts.len() {
        let [no_start, no_end, is_ellipsis, is_new, is_index] =
            masks.map(|mask| mask >> term & 1 == 1);
        if is_ellipsis {
            let later = (term + 1..starts.len()).filter(|later| masks[3] >> later & 1 == 0).count();
            let end = x.rank().saturating_sub(later).max(axis);
            shape.extend(&x.shape[axis..end]);
            axis = end;
            continue;
        }
        if is_new {
            shape.push(1);
            continue;
        }
        let size = *x
            .shape
            .get(axis)
            .with_context(|| format!("it has more terms than {:?} has axes", x.shape))?;
        if is_index {
            let index = if no_start { 0 } else { starts[term] };
            walks.push((
                axis,
                vec![position(index, size).with_context(|| {
                    format!("the index {index} is out of range for size {size}")
                })?],
            ));
        } else {
            let (first, last) = if steps[term] < 0 { (i64::MAX, i64::MIN) } else { (0, i64::MAX) };
            let end =
                if ends_are_lengths { starts[term].saturating_add(ends[term]) } else { ends[term] };
            let bounds = [
                if no_start { first } else { starts[term] },
                if no_end { last } else { end },
                steps[term],
            ];
            let walk = b.slice_walk(x, axis, bounds)?;
            shape.push(walk.1.len());
            walks.push(walk);
        }
        axis += 1;
    }
    shape.extend(&x.shape[axis..]);
    let picked = b.take(x, walks)?;
    b.reshape(&picked, &shape)
}

pub(super) fn reverse(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let backwards = |axis: usize| (axis, (0..x.shape[axis]).rev().collect());
    b.take(x, distinct_axes(call.integers(1)?, x.rank())?.into_iter().map(backwards).collect())
}

pub(super) fn gather(b: &mut Builder, call: &Call) -> Result<Tensor> {
    ensure!(call.int(1)? == 0, "batch_dims is not supported");
    let x = call.input(0)?;
    b.gather(x, call.input(1)?, x.axis(call.int(0)?)?)
}

/// Replaces the part of a tensor that starts at constant positions.
pub(super) fn update_slice(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, mut part, starts) = (call.input(0)?, call.input(1)?.clone(), call.integers(2)?);
    let fits = [part.rank(), starts.len()] == [x.rank(); 2]
        && part.shape.iter().zip(&x.shape).all(|(own, all)| own <= all);
    ensure!(fits, "{:?} is no part of {:?}", part.shape, x.shape);
    let start =
        |axis: usize| starts[axis].clamp(0, (x.shape[axis] - part.shape[axis]) as i64) as usize;
    let spans: Vec<_> =
        (0..x.rank()).map(|axis| start(axis)..start(axis) + part.shape[axis]).collect();
    // The part grows to the whole, an axis at a time.
    for (axis, span) in spans.iter().enumerate().filter(|(axis, span)| span.len() < x.shape[*axis])
    {
        let around = b.take(
            x,
            (axis + 1..x.rank()).map(|later| (later, spans[later].clone().collect())).collect(),
        )?;
        let (before, after) = (
            b.take_range(&around, axis, 0..span.start)?,
            b.take_range(&around, axis, span.end..x.shape[axis])?,
        );
        part = b.concat(&[&before, &part, &after], axis)?;
    }
    Ok(part)
}

pub(super) fn pad(b: &mut Builder, call: &Call, border: Border) -> Result<Tensor> {
    b.pad(call.input(0)?, pairs(call, 1)?, border, call.optional(2))
}

/// The block's size along each axis of pixels, and the input 2 as pads for all axes, times `sign`.
fn blocks(call: &Call, x: &Tensor, sign: i64) -> Result<(Vec<usize>, Vec<[i64; 2]>)> {
    let (block, given) = (to_shape(call.integers(1)?)?, pairs(call, 2)?);
    let fits = block.len() + 2 == x.rank() && given.len() == block.len() && !block.contains(&0);
    ensure!(fits, "the block {block:?} does not fit the shape {:?}", x.shape);
    let pads = given.iter().map(|pair| pair.map(|pad| pad.saturating_mul(sign)));
    Ok((block, [[0; 2]].into_iter().chain(pads).chain([[0; 2]]).collect()))
}

/// With [`batch_to_space`], this is how the converter writes some dilated convolutions.
pub(super) fn space_to_batch(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (block, pads) = blocks(call, call.input(0)?, 1)?;
    let x = b.pad(call.input(0)?, &pads, Border::Constant, None)?;
    let (batch, channels, axes) = (x.shape[0], x.shape[x.rank() - 1], block.len());
    let outer: Vec<usize> = (0..axes).map(|axis| x.shape[1 + axis] / block[axis]).collect();
    let split: Vec<usize> =
        outer.iter().zip(&block).flat_map(|(&outer, &inner)| [outer, inner]).collect();
    let x = b.reshape(&x, &[&[batch], &split[..], &[channels]].concat())?;
    let order =
        (0..axes).map(|axis| 2 * axis + 2).chain([0]).chain((0..=axes).map(|axis| 2 * axis + 1));
    let x = b.transpose(&x, &Vec::from_iter(order))?;
    b.reshape(&x, &[&[batch * block.iter().product::<usize>()], &outer[..], &[channels]].concat())
}

pub(super) fn batch_to_space(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let (block, crops) = blocks(call, x, -1)?;
    let (batch, channels, axes) =
        (x.shape[0] / block.iter().product::<usize>(), x.shape[x.rank() - 1], block.len());
    let parts = b.reshape(x, &[&block[..], &[batch], &x.shape[1..]].concat())?;
    let order = [axes]
        .into_iter()
        .chain((0..axes).flat_map(|axis| [axes + 1 + axis, axis]))
        .chain([2 * axes + 1]);
    let parts = b.transpose(&parts, &Vec::from_iter(order))?;
    let pixels: Vec<usize> = (0..axes).map(|axis| x.shape[1 + axis] * block[axis]).collect();
    let whole = b.reshape(&parts, &[&[batch], &pixels[..], &[channels]].concat())?;
    b.pad(&whole, &crops, Border::Constant, None)
}
