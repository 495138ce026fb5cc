//! Convolutions, pooling and padding.

use anyhow::{Context, Result, bail, ensure};

use super::call::Call;
use crate::graph::{Padding, Window};
use crate::import::image::{Border, same_padding};
use crate::import::tensor::{distinct_axes, to_shape};
use crate::import::{Builder, Tensor};

#[derive(Clone, Copy)]
enum AutoPad {
    Explicit,
    None,
    Same { odd_after: bool },
}

/// Numbers for the axes of pixels of `x`. An image of one dimension gets `default` for its height.
fn per_axis(x: &Tensor, numbers: Option<&[i64]>, name: &str, default: usize) -> Result<[usize; 2]> {
    let convert = |&number: &i64| u32::try_from(number).ok().map(|number| number as usize);
    let Some(numbers) = numbers else { return Ok([default; 2]) };
    match (x.rank(), numbers) {
        (3, [across]) => convert(across).map(|across| [default, across]),
        (4, [down, across]) => convert(down).zip(convert(across)).map(Into::into),
        _ => None,
    }
    .with_context(|| format!("its {name} {numbers:?} do not fit the shape {:?}", x.shape))
}

fn image_size(x: &Tensor) -> Result<[usize; 2]> {
    match x.shape[..] {
        [_, _, width] => Ok([1, width]),
        [_, _, height, width] => Ok([height, width]),
        _ => bail!("it is supported in one and two dimensions, not for the shape {:?}", x.shape),
    }
}

fn window(call: &Call, x: &Tensor, size: &[i64]) -> Result<(Window, Padding)> {
    let image = image_size(x)?;
    let window = Window {
        size: per_axis(x, Some(size), "kernel's sizes", 1)?,
        strides: per_axis(x, call.ints("strides")?, "strides", 1)?,
        dilations: per_axis(x, call.ints("dilations")?, "dilations", 1)?,
    };
    window.check()?;
    let (before, after) = call.ints("pads")?.map(|pads| pads.split_at(pads.len() / 2)).unzip();
    let (before, after) = (per_axis(x, before, "pads", 0)?, per_axis(x, after, "pads", 0)?);
    let choices = [
        ("NOTSET", AutoPad::Explicit),
        ("VALID", AutoPad::None),
        ("SAME_UPPER", AutoPad::Same { odd_after: true }),
        ("SAME_LOWER", AutoPad::Same { odd_after: false }),
    ];
    let padding = match call.choice("auto_pad", &choices)? {
        AutoPad::Explicit => [0, 1].map(|axis| [before[axis], after[axis]]),
        AutoPad::None => Padding::default(),
        AutoPad::Same { odd_after } => same_padding(image, window, odd_after),
    };
    Ok((window, padding))
}

/// The operands are given, because the quantized forms of the operator have them in other places.
pub(super) fn conv(
    b: &mut Builder,
    call: &Call,
    x: &Tensor,
    weights: &Tensor,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    image_size(x)?;
    ensure!(
        x.ty.is_float() && weights.rank() == x.rank(),
        "weights of {:?} do not fit {} of {:?}",
        weights.shape,
        x.ty,
        x.shape
    );
    let size: Vec<i64> = weights.shape[2..].iter().map(|&size| size as i64).collect();
    ensure!(
        call.ints("kernel_shape")?.is_none_or(|given| given == size),
        "its kernel_shape is not that of its weights"
    );
    let (window, padding) = window(call, x, &size)?;
    let order: Vec<usize> = [0].into_iter().chain(2..x.rank()).chain([1]).collect();
    let weights = b.transpose(weights, &order)?;
    let filter = b.filter(&weights, bias, to_shape(&[call.int("group")?.unwrap_or(1)])?[0])?;
    b.on_image(x, true, |b, image| b.graph.convolve(image, &filter, window, padding))
}

/// The window, the padding that the node states, and that with what rounding the size up adds.
fn pooling_window(call: &Call, x: &Tensor) -> Result<(Window, Padding, Padding)> {
    let (window, stated) =
        window(call, x, call.ints("kernel_shape")?.context("it has no kernel_shape")?)?;
    let mut padding = stated;
    if call.flag("ceil_mode", false)? {
        for (axis, size) in image_size(x)?.into_iter().enumerate() {
            let ([before, after], stride) = (stated[axis], window.strides[axis]);
            let last_start =
                (before + size + after).saturating_sub(window.reach(axis)).next_multiple_of(stride);
            // No window may start after the image.
            if last_start < before + size {
                padding[axis][1] =
                    (last_start + window.reach(axis)).saturating_sub(before + size).max(after);
            }
        }
    }
    Ok((window, stated, padding))
}

pub(super) fn max_pool(b: &mut Builder, call: &Call) -> Result<Tensor> {
    // This concerns only the second output, which is refused.
    call.ignore("storage_order");
    let x = call.input(0)?;
    let (window, _, padding) = pooling_window(call, x)?;
    b.on_image(x, true, |b, image| b.graph.max_pool(image, window, padding))
}

pub(super) fn average_pool(b: &mut Builder, call: &Call, x: &Tensor) -> Result<Tensor> {
    b.float_value(x)?;
    let (window, stated, padding) = pooling_window(call, x)?;
    let counted = if call.flag("count_include_pad", false)? { stated } else { Padding::default() };
    b.on_image(x, true, |b, image| b.average_pool(image, window, padding, counted))
}

pub(super) fn pad(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, given) = (call.input(0)?, call.required_integers(1, "pads")?);
    let axes = match call.integers(3, "axes")? {
        Some(axes) => distinct_axes(axes, x.rank())?,
        None => (0..x.rank()).collect(),
    };
    ensure!(given.len() == 2 * axes.len(), "its pads do not fit the shape {:?}", x.shape);
    let mut pads = vec![[0; 2]; x.rank()];
    for (index, &axis) in axes.iter().enumerate() {
        pads[axis] = [given[index], given[axes.len() + index]];
    }
    let filling = match call.float("value")? {
        Some(number) => Some(b.number(x.ty, number)?),
        None => call.optional(2).cloned(),
    };
    let borders = [
        ("constant", Border::Constant),
        ("edge", Border::Edge),
        ("reflect", Border::Reflect),
        ("wrap", Border::Wrap),
    ];
    b.pad(x, &pads, call.choice("mode", &borders)?, filling.as_ref())
}
