//! Matrix products and normalisation.

use anyhow::{Result, bail, ensure};

use super::call::Call;
use crate::graph::{Binary, RowFunction, Unary};
use crate::import::tensor::{Tensor, common_type};
use crate::import::{Builder, Reduction};

pub(super) const DEFAULT_EPSILON: f32 = 1e-5;

/// The operands are given, because a quantized form of the operator has them in other places.
pub(super) fn gemm(
    b: &mut Builder,
    call: &Call,
    operands: [&Tensor; 2],
    offset: Option<&Tensor>,
) -> Result<Tensor> {
    let mut matrix = |index: usize, transposed: &str| {
        let x = operands[index];
        ensure!(x.rank() == 2, "its input {index} has the shape {:?}, not a matrix's", x.shape);
        b.transpose(x, if call.flag(transposed, false)? { &[1, 0] } else { &[0, 1] })
    };
    let (left, right) = (matrix(0, "transA")?, matrix(1, "transB")?);
    let right = b.scale(&right, call.float("alpha")?.unwrap_or(1.0))?;
    let beta = call.float("beta")?.unwrap_or(1.0);
    let Some(offset) = offset else { return b.matmul(&left, &right) };
    let offset = b.scale(offset, beta)?;

    // The optimizer would fold an addition into the layer too, but lose the sign of a zero bias.
    let cols = right.shape[1];
    if let (Some(_), Some(bias)) = (b.constants(&right), b.constants(&offset))
        && (offset.shape == [cols] || offset.shape == [1, cols])
    {
        common_type(&[&left, &right, &offset])?;
        return b.linear(&left, &right, bias.to_vec());
    }
    let product = b.matmul(&left, &right)?;
    b.adjust(Binary::Add, &product, &offset, 0.0)
}

pub(super) fn layer_normalization(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let axis = x.axis(call.int("axis")?.unwrap_or(-1))?;
    let epsilon = call.float("epsilon")?.unwrap_or(DEFAULT_EPSILON);
    call.ignore("stash_type");
    let normal =
        b.along_axes(RowFunction::Normalize, epsilon, x, &Vec::from_iter(axis..x.rank()))?;
    let scaled = b.adjust(Binary::Mul, &normal, call.input(1)?, 1.0)?;
    match call.optional(2) {
        Some(bias) => b.adjust(Binary::Add, &scaled, bias, 0.0),
        None => Ok(scaled),
    }
}

pub(super) fn batch_normalization(b: &mut Builder, call: &Call) -> Result<Tensor> {
    // Before operator set 14, only the outputs for the statistics tell the mode.
    let has_statistics = call.node.output.iter().skip(1).any(|name| !name.is_empty());
    let training = call.flag("training_mode", false)? || has_statistics;
    ensure!(!training, "training mode is not supported");
    ensure!(call.flag("spatial", true)?, "spatial = 0 is not supported");
    call.ignore("momentum");

    let x = call.input(0)?;
    let mut shape = vec![1; x.rank().saturating_sub(1)];
    if let Some(channels) = shape.first_mut() {
        *channels = x.shape[1];
    }
    let mut per_channel = |index: usize| {
        let parameter = b.reshape(call.input(index)?, &shape)?;
        b.float_value(&parameter)
    };
    let (scale, bias) = (per_channel(1)?, per_channel(2)?);
    let (mean, variance) = (per_channel(3)?, per_channel(4)?);
    let epsilon = call.float("epsilon")?.unwrap_or(DEFAULT_EPSILON);
    let variance = b.with_number(Binary::Add, variance, epsilon)?;
    let deviation = b.apply(Unary::Sqrt, variance)?;
    let factor = b.graph.binary(Binary::Div, scale, deviation)?;

    let value = b.float_value(x)?;
    let steps = [(Binary::Sub, mean), (Binary::Mul, factor), (Binary::Add, bias)];
    let result = steps.into_iter().try_fold(value, |x, (step, y)| b.graph.binary(step, x, y))?;
    b.tensor(x.ty, result)
}

pub(super) fn rms_normalization(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    call.ignore("stash_type");
    let axes = Vec::from_iter(x.axis(call.int("axis")?.unwrap_or(-1))?..x.rank());
    let squares = b.binary(Binary::Mul, x, x)?;
    let mean = b.reduce(Reduction::Mean, &squares, &axes)?;
    let root = b.map(&mean, |b, mean| {
        let mean =
            b.with_number(Binary::Add, mean, call.float("epsilon")?.unwrap_or(DEFAULT_EPSILON))?;
        b.apply(Unary::Sqrt, mean)
    })?;
    let normal = b.binary(Binary::Div, x, &root)?;
    b.adjust(Binary::Mul, &normal, call.input(1)?, 1.0)
}

/// Normalises each channel of each image, or each of some groups of channels.
pub(super) fn group_normalization(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let [batch, channels, ..] = x.shape[..] else {
        bail!("the shape {:?} has no channels", x.shape)
    };
    call.ignore("stash_type");
    let groups = call.int("num_groups")?.unwrap_or(channels as i64);
    ensure!(
        groups > 0 && channels as i64 % groups == 0,
        "{channels} channels are not {groups} groups"
    );
    let rows = b.reshape_inferring(x, &[batch as i64, groups, -1])?;
    let normal = b.along_rows(
        RowFunction::Normalize,
        call.float("epsilon")?.unwrap_or(DEFAULT_EPSILON),
        &rows,
    )?;
    let normal = b.reshape(&normal, &x.shape)?;
    let per_channel = [&[channels], &vec![1; x.rank() - 2][..]].concat();
    let (scale, bias) =
        (b.reshape(call.input(1)?, &per_channel)?, b.reshape(call.input(2)?, &per_channel)?);
    let scaled = b.adjust(Binary::Mul, &normal, &scale, 1.0)?;
    b.adjust(Binary::Add, &scaled, &bias, 0.0)
}
