//! The operators that have weights or windows.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::Reader;
use super::call::Call;
use crate::graph::{Binary, Cell, Operation, Padding, Recurrent, Unary, Value, Window};
use crate::import::image::same_padding;
use crate::import::{Builder, Reduction, Tensor, Type};

pub(super) fn fully_connected(b: &mut Builder, call: &Call) -> Result<Tensor> {
    ensure!(!call.options().flag(1)?, "shuffled weights are not supported");
    let (x, weights) = (call.input(0)?, call.input(1)?);
    let &[outputs @ (1..), depth @ (1..)] = &weights.shape[..] else {
        bail!("its weights have the shape {:?}", weights.shape)
    };
    let rows = if call.options().flag(2)? {
        x.clone()
    } else {
        b.reshape(x, &[x.elements() / depth, depth])?
    };
    let (weights, bias) = (b.transpose(weights, &[1, 0])?, call.optional(2));
    let result = match (b.constants(&weights), bias.map(|bias| b.constants(bias))) {
        (Some(_), Some(Some(bias))) if bias.len() == outputs => {
            b.linear(&rows, &weights, bias.to_vec())?
        }
        _ => {
            let product = b.matmul(&rows, &weights)?;
            bias.map_or(Ok(product.clone()), |bias| b.adjust(Binary::Add, &product, bias, 0.0))?
        }
    };
    call.activate(b, &result, 0)
}

pub(super) fn batch_matmul(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let mut operand = |index: usize| {
        let x = call.input(index)?;
        let mut order: Vec<usize> = (0..x.rank()).collect();
        if call.options().flag(index)? {
            order.swap(x.axis(-2)?, x.axis(-1)?);
        }
        b.transpose(x, &order)
    };
    let (left, right) = (operand(0)?, operand(1)?);
    b.matmul(&left, &right)
}

pub(super) fn l2_normalization(b: &mut Builder, call: &Call) -> Result<Tensor> {
    const SMALLEST_NORM: f32 = 1e-6;
    let x = call.input(0)?;
    let norm = b.reduce(Reduction::L2, x, &[x.axis(-1)?])?;
    let norm = b.map(&norm, |b, norm| b.clip(norm, SMALLEST_NORM, f32::INFINITY))?;
    let result = b.binary(Binary::Div, x, &norm)?;
    call.activate(b, &result, 0)
}

/// Two options, of which the horizontal one has this number and the vertical one the next.
fn vertical_and_horizontal(call: &Call, field: usize, default: i32) -> Result<[usize; 2]> {
    let option =
        |field| Ok::<_, anyhow::Error>(call.options().number_or(field, default)?.max(0) as usize);
    Ok([option(field + 1)?, option(field)?])
}

/// The options of all windows start with the padding and the strides.
fn window(call: &Call, size: [usize; 2], dilations: [usize; 2]) -> Result<(Window, Padding)> {
    let &[_, height, width, _] = &call.input(0)?.shape[..] else {
        bail!("its input is not an image")
    };
    let window = Window { size, strides: vertical_and_horizontal(call, 1, 0)?, dilations };
    window.check()?;
    let is_valid = call.options().flag(0)?;
    Ok((
        window,
        if is_valid { Padding::default() } else { same_padding([height, width], window, true) },
    ))
}

/// `weights` are `[outputs, height, width, inputs of a group]`. The dilations follow the option
/// `activation`.
fn convolve(b: &mut Builder, call: &Call, weights: &Tensor, activation: usize) -> Result<Tensor> {
    let &[_, height, width, inputs @ (1..)] = &weights.shape[..] else {
        bail!("its weights have the shape {:?}", weights.shape)
    };
    let (window, padding) =
        window(call, [height, width], vertical_and_horizontal(call, activation + 1, 1)?)?;
    let x = call.input(0)?;
    let filter = b.filter(weights, call.optional(2), x.shape[3] / inputs)?;
    let result = b.map(x, |b, image| b.graph.convolve(image, &filter, window, padding))?;
    call.activate(b, &result, activation)
}

pub(super) fn conv(b: &mut Builder, call: &Call) -> Result<Tensor> {
    convolve(b, call, call.input(1)?, 3)
}

pub(super) fn depthwise_conv(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let weights = b.permute(call.input(1)?, &[3, 1, 2, 0])?;
    convolve(b, call, &weights, 4)
}

pub(super) fn pool(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (window, padding) = window(call, vertical_and_horizontal(call, 3, 0)?, [1; 2])?;
    let result = b.map(call.input(0)?, |b, image| {
        if call.operator.name == "MAX_POOL_2D" {
            return b.graph.max_pool(image, window, padding);
        }
        let Some((scales, zero_points, _)) = call.result.quantization()? else {
            return b.average_pool(image, window, padding, Padding::default());
        };
        // TFLite averages the integers themselves, and rounds a tie away from zero.
        let (scale, zero_point) = (scales[0], zero_points.first().map_or(0.0, |&it| it as f32));
        let levels = b.with_number(Binary::Div, image, scale)?;
        let levels = b.apply(Unary::Round, levels)?;
        let integers = b.with_number(Binary::Add, levels, zero_point)?;
        let mean = b.average_pool(integers, window, padding, Padding::default())?;
        let half = b.sign(mean).and_then(|sign| b.with_number(Binary::Mul, sign, 0.5))?;
        let rounded =
            b.graph.binary(Binary::Add, mean, half).and_then(|it| b.apply(Unary::Truncate, it))?;
        let levels = b.with_number(Binary::Sub, rounded, zero_point)?;
        b.with_number(Binary::Mul, levels, scale)
    })?;
    call.activate(b, &result, 5)
}

/// The layer's two variables become inputs, and their next values become outputs.
pub(super) fn lstm(reader: &mut Reader, call: &Call) -> Result<Vec<Tensor>> {
    const TANH: i8 = 4;
    /// Where the input, output, forget and cell gates are among each four of the inputs.
    const GATES: [usize; 4] = [0, 3, 1, 2];
    let (b, options) = (&mut reader.builder, call.options());
    let extras =
        [9..12, 16..18, 20..24].into_iter().flatten().any(|index| call.optional(index).is_some());
    ensure!(!extras, "peepholes, projections and layer normalisation are not supported");
    ensure!(
        options.number::<i8>(0)? == TANH && !options.flag(5)?,
        "only the usual activation and weights are supported"
    );

    let gates = |first: usize| -> Result<Vec<f32>> {
        let parts = GATES.into_iter().map(|gate| b.parameter(call.input(first + gate)?, "weights"));
        Ok(parts.collect::<Result<Vec<_>>>()?.concat())
    };
    let (input_weights, state_weights, input_bias) = (gates(1)?, gates(5)?, gates(12)?);
    let state_bias = vec![0.0; input_bias.len()];
    let cell_limit = Some(options.number::<f32>(1)?).filter(|&limit| limit > 0.0);
    let layer = Recurrent {
        cell: Cell::Lstm,
        reverse: false,
        input_weights,
        input_bias,
        state_weights,
        state_bias,
        cell_limit,
    };

    let order: &[i64] = if options.flag(3)? { &[1, 0, 2] } else { &[0, 1, 2] };
    let x = b.permute(call.input(0)?, order)?;
    let (hidden, cell) = (b.insert_axis(call.input(18)?, 1)?, b.insert_axis(call.input(19)?, 1)?);
    let (all, steps) = (b.recurrent(&x, &[&hidden, &cell], layer)?, x.shape[1]);
    for row in [steps - 1, steps] {
        let state = b.take_range(&all, 1, row..row + 1).and_then(|it| b.squeeze(&it, &[1]))?;
        reader.states.push((format!("next_state_{}", reader.states.len()), state));
    }
    let outputs = b.take_range(&all, 1, 0..steps)?;
    Ok(vec![b.permute(&outputs, order)?])
}

/// MLGO's policies bucketize each input apart. Taking each as a column of all inputs lets the
/// optimizer make one look-up of them.
pub(super) fn bucketize(reader: &mut Reader, call: &Call) -> Result<Vec<Tensor>> {
    let (b, boundaries) = (&mut reader.builder, call.operator.options.numbers::<f32>(0)?);
    b.spend(boundaries.len())?;
    let x = b.cast(call.input(0)?, Type::F32)?;
    let (value, shape) = (
        b.value(&x)?,
        [&x.shape[..x.rank() - usize::from(x.shape.last() == Some(&1))], &[1]].concat(),
    );
    let node = b.graph.node(value);
    let source = if matches!(node.operation, Operation::Reshape) { node.args[0] } else { value };

    if !reader.features.contains_key(&shape)
        && matches!(b.graph.node(source).operation, Operation::Input { .. })
    {
        let inputs = b.graph.inputs().iter().map(|port| port.value);
        let inputs: Vec<Value> =
            inputs.filter(|&input| b.graph.elements(input) == x.elements()).collect();
        let columns = inputs
            .iter()
            .map(|&input| b.graph.reshape(input, &shape))
            .collect::<Result<Vec<_>>>()?;
        let all = b.graph.concat(&columns, shape.len() - 1)?;
        reader
            .features
            .insert(shape.clone(), (all, HashMap::from_iter(inputs.into_iter().zip(0..))));
    }
    let shared =
        reader.features.get(&shape).and_then(|(all, columns)| Some((*all, *columns.get(&source)?)));
    let (all, column) =
        shared.map_or_else(|| b.graph.reshape(value, &shape).map(|own| (own, 0)), Ok)?;
    let counts = b.graph.bucketize_column(all, column, &Vec::from_iter(boundaries))?;
    let counts = b.graph.reshape(counts, &x.shape).context("its input is empty")?;
    Ok(vec![b.tensor(Type::I32, counts)?])
}
