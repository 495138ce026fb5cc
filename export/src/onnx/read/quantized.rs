//! The operators of quantized networks.
//!
//! Each is built as its float form between a dequantization and a quantization, as a QDQ file spells
//! it out. The graph then finds the layers that can stay in integers.

use anyhow::{Result, ensure};

use super::call::Call;
use super::constant::element_type;
use super::operators::{Translate, one};
use super::{activation, layer, reduce, windows};
use crate::graph::{Binary, RowFunction, Unary};
use crate::import::quantized::Quantization;
use crate::import::{Builder, Reduction, Tensor, Type};

pub(super) fn find(operator: &str) -> Option<Translate> {
    Some(match operator {
        "QuantizeLinear" => one!(quantize_linear),
        "DequantizeLinear" => one!(dequantize_linear),
        "DynamicQuantizeLinear" => dynamic_quantize,
        "QLinearMatMul" => one!(|b, call| {
            let (left, right) = (operand(b, call, 0, -2)?, operand(b, call, 3, -1)?);
            let product = b.matmul(&left, &right)?;
            result(b, call, &product, 6)
        }),
        "QLinearConv" => one!(|b, call| {
            let (x, weights, bias) =
                (operand(b, call, 0, 1)?, operand(b, call, 3, 0)?, bias(b, call, 8)?);
            let sums = windows::conv(b, call, &x, &weights, bias.as_ref())?;
            result(b, call, &sums, 6)
        }),
        "MatMulInteger" => one!(|b, call| {
            let (left, right) = (levels(b, call, 0, -2)?, levels(b, call, 1, -1)?);
            let product = b.matmul(&left, &right)?;
            b.cast(&Tensor { whole: true, ..product }, Type::I32)
        }),
        "ConvInteger" => one!(|b, call| {
            let (x, weights) = (levels(b, call, 0, 1)?, levels(b, call, 1, 0)?);
            let sums = windows::conv(b, call, &x, &weights, None)?;
            b.cast(&Tensor { whole: true, ..sums }, Type::I32)
        }),
        _ => return None,
    })
}

/// Those of the domain `com.microsoft`, which ONNX Runtime's quantizer writes.
pub(super) fn find_contributed(operator: &str) -> Option<Translate> {
    Some(match operator {
        "QuantizeLinear" | "DequantizeLinear" => return find(operator),
        "QLinearAdd" | "QLinearMul" => one!(|b, call| {
            let (left, right) = (operand(b, call, 0, 0)?, operand(b, call, 3, 0)?);
            let function = if call.operator() == "QLinearAdd" { Binary::Add } else { Binary::Mul };
            let combined = b.binary(function, &left, &right)?;
            result(b, call, &combined, 6)
        }),
        "QGemm" => one!(|b, call| {
            let axis = if call.flag("transB", false)? { 0 } else { 1 };
            let (left, right, bias) =
                (operand(b, call, 0, 0)?, operand(b, call, 3, axis)?, bias(b, call, 6)?);
            let alpha = call.float("alpha")?.unwrap_or(1.0);
            let bias = bias.map(|bias| b.scale(&bias, alpha)).transpose()?;
            let sums = layer::gemm(b, call, [&left, &right], bias.as_ref())?;
            if call.optional(7).is_some() { result(b, call, &sums, 7) } else { Ok(sums) }
        }),
        "QLinearSigmoid"
        | "QLinearLeakyRelu"
        | "QLinearSoftmax"
        | "QLinearAveragePool"
        | "QLinearGlobalAveragePool" => one!(|b, call| {
            ensure!(!call.flag("channels_last", false)?, "channels_last is not supported");
            let x = operand(b, call, 0, 0)?;
            let y = match call.operator().trim_start_matches("QLinear") {
                "Softmax" => reduce::softmax(
                    b,
                    call,
                    &x,
                    call.int("opset")?.unwrap_or(call.opset),
                    RowFunction::Softmax,
                ),
                "AveragePool" => windows::average_pool(b, call, &x),
                "GlobalAveragePool" => reduce::global_pool(b, &x, Reduction::Mean),
                function => activation::translate(b, call, &x, function),
            }?;
            result(b, call, &y, 3)
        }),
        "QLinearConcat" => one!(|b, call| {
            let parts = (2..call.node.input.len().max(3))
                .step_by(3)
                .map(|first| operand(b, call, first, 0));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            let joined =
                b.concat(&Vec::from_iter(&parts), parts[0].axis(call.int("axis")?.unwrap_or(0))?)?;
            let quantization = quantization(b, call, 0, call.input(2)?.ty, 0)?;
            b.quantize(&joined, &quantization)
        }),
        _ => return None,
    })
}

/// From the input `first`, which is the scale, and the next one. `ty` is for a missing zero point.
fn quantization(
    b: &mut Builder,
    call: &Call,
    first: usize,
    ty: Type,
    axis: i64,
) -> Result<Quantization> {
    let scale = call.input(first)?.clone();
    // Halves would round every quotient and product.
    ensure!(scale.ty == Type::F32, "a scale of {} is not supported", scale.ty);
    let zero_point = call.optional(first + 1).cloned().map_or_else(|| b.number(ty, 0.0), Ok)?;
    Ok(Quantization { scale, zero_point, axis })
}

/// The numbers of the input `first`, whose scale and zero point follow it.
fn operand(b: &mut Builder, call: &Call, first: usize, axis: i64) -> Result<Tensor> {
    let x = call.input(first)?;
    let quantization = quantization(b, call, first + 1, x.ty, axis)?;
    b.dequantize(x, &quantization)
}

/// `y` in the quantization that starts at the input `first`.
fn result(b: &mut Builder, call: &Call, y: &Tensor, first: usize) -> Result<Tensor> {
    let quantization = quantization(b, call, first, call.input(0)?.ty, 0)?;
    b.quantize(y, &quantization)
}

/// An input less its zero point, which is two inputs further on.
fn levels(b: &mut Builder, call: &Call, index: usize, axis: i64) -> Result<Tensor> {
    let (x, scale) = (call.input(index)?, b.number(Type::F32, 1.0)?);
    let zero_point = call.optional(index + 2).cloned().map_or_else(|| b.number(x.ty, 0.0), Ok)?;
    b.dequantize(x, &Quantization { scale, zero_point, axis })
}

/// A bias whose scale is the product of those of the two operands.
fn bias(b: &mut Builder, call: &Call, index: usize) -> Result<Option<Tensor>> {
    let Some(integers) = call.optional(index) else { return Ok(None) };
    let (floats, scale) =
        (b.cast(integers, Type::F32)?, b.binary(Binary::Mul, call.input(1)?, call.input(4)?)?);
    b.binary(Binary::Mul, &floats, &scale).map(Some)
}

/// The type that the node states for its result, if it does.
fn stated_type(call: &Call) -> Result<Option<Type>> {
    ensure!(!call.flag("block_size", false)?, "quantization in blocks is not supported");
    call.int("output_dtype")?.filter(|&code| code != 0).map(element_type).transpose()
}

fn quantize_linear(b: &mut Builder, call: &Call) -> Result<Tensor> {
    // This concerns only the 8-bit floats, which are refused.
    call.ignore("saturate");
    let (ty, axis) = (stated_type(call)?.unwrap_or(Type::U8), call.int("axis")?.unwrap_or(1));
    let quantization = quantization(b, call, 1, ty, axis)?;
    b.quantize(call.input(0)?, &quantization)
}

fn dequantize_linear(b: &mut Builder, call: &Call) -> Result<Tensor> {
    ensure!(stated_type(call)?.is_none_or(|ty| ty == Type::F32), "its result must be f32");
    operand(b, call, 0, call.int("axis")?.unwrap_or(1))
}

/// Quantizes to the range of the values and zero, and also gives the scale and the zero point.
fn dynamic_quantize(b: &mut Builder, call: &Call) -> Result<Vec<Tensor>> {
    let (x, top) = (call.input(0)?, f32::from(u8::MAX));
    let mut bound = |function| {
        let extreme = b.reduce_keeping(
            Reduction::Pairwise(function),
            x,
            &Vec::from_iter(0..x.rank()),
            false,
        )?;
        let extreme = b.float_value(&extreme)?;
        b.with_number(function, extreme, 0.0)
    };
    let (lowest, highest) = (bound(Binary::Min)?, bound(Binary::Max)?);
    let range = b.graph.binary(Binary::Sub, highest, lowest)?;
    let (scale, one) = (b.with_number(Binary::Div, range, top)?, b.scalar(1.0)?);
    // Values that are all zero have the scale 1.
    let scale = b.graph.choose(range, scale, one)?;
    let steps = b.graph.binary(Binary::Div, lowest, scale)?;
    let steps = b.apply(Unary::Abs, steps)?;
    let zero_point = b.apply(Unary::Round, steps)?;
    let zero_point = b.clip(zero_point, 0.0, top)?;
    let quantization = Quantization {
        scale: b.tensor(Type::F32, scale)?,
        zero_point: b.tensor(Type::U8, zero_point)?,
        axis: 0,
    };
    Ok(vec![b.quantize(x, &quantization)?, quantization.scale, quantization.zero_point])
}
