//! Functions of one number. Those that the runtime lacks are made of those that it has.

use anyhow::{Result, ensure};

use super::builder::Builder;
use super::call::Call;
use super::tensor::Tensor;
use crate::graph::{Binary, Unary, Value};

type Function = fn(&mut Builder, &Call, Value) -> Result<Value>;

pub(super) fn find(operator: &str) -> Option<Function> {
    Some(match operator {
        "Relu" => |b, _, x| b.graph.relu(x),
        "Tanh" => |b, _, x| b.apply(Unary::Tanh, x),
        "Sigmoid" => |b, _, x| b.apply(Unary::Sigmoid, x),
        "Erf" => |b, _, x| b.apply(Unary::Erf, x),
        // Not in the standard, but Keras's converter writes it for GELU.
        "Erfc" => |b, _, x| b.apply(Unary::Erf, x).and_then(|y| b.number_with(Binary::Sub, 1.0, y)),
        "Exp" => |b, _, x| b.apply(Unary::Exp, x),
        "Log" => |b, _, x| b.apply(Unary::Log, x),
        "Sqrt" => |b, _, x| b.apply(Unary::Sqrt, x),
        "Reciprocal" => |b, _, x| b.number_with(Binary::Div, 1.0, x),
        "LeakyRelu" => |b, call, x| {
            b.graph.unary(Unary::LeakyRelu, [call.float("alpha")?.unwrap_or(0.01), 0.0], x)
        },
        "Gelu" => |b, call, x| {
            let forms = [("none", Unary::Gelu), ("tanh", Unary::GeluTanh)];
            b.apply(call.choice("approximate", &forms)?, x)
        },
        "PRelu" => prelu,
        "Elu" => |b, call, x| elu(b, x, call.float("alpha")?.unwrap_or(1.0)),
        "Selu" => |b, call, x| {
            let unscaled = elu(b, x, call.float("alpha")?.unwrap_or(1.673_263_2))?;
            b.with_number(Binary::Mul, unscaled, call.float("gamma")?.unwrap_or(1.050_701))
        },
        "Softplus" => |b, _, x| softplus(b, x),
        "Softsign" => |b, _, x| {
            let magnitude = b.apply(Unary::Abs, x)?;
            let divisor = b.with_number(Binary::Add, magnitude, 1.0)?;
            b.graph.binary(Binary::Div, x, divisor)
        },
        "HardSigmoid" => |b, call, x| {
            let (alpha, beta) = (call.float("alpha")?, call.float("beta")?);
            hard_sigmoid(b, x, alpha.unwrap_or(0.2), beta.unwrap_or(0.5))
        },
        "HardSwish" => |b, _, x| {
            let gate = hard_sigmoid(b, x, 1.0 / 6.0, 0.5)?;
            b.graph.binary(Binary::Mul, x, gate)
        },
        "Mish" => |b, _, x| {
            let soft = softplus(b, x)?;
            let gate = b.apply(Unary::Tanh, soft)?;
            b.graph.binary(Binary::Mul, x, gate)
        },
        "Floor" => |b, _, x| {
            let whole = b.apply(Unary::Truncate, x)?;
            let went_up = b.graph.binary(Binary::Less, x, whole)?;
            b.graph.binary(Binary::Sub, whole, went_up)
        },
        "Ceil" => |b, _, x| {
            let whole = b.apply(Unary::Truncate, x)?;
            let went_down = b.graph.binary(Binary::Less, whole, x)?;
            b.graph.binary(Binary::Add, whole, went_down)
        },
        "Sign" => |b, _, x| {
            let positive = b.number_with(Binary::Less, 0.0, x)?;
            let negative = b.with_number(Binary::Less, x, 0.0)?;
            b.graph.binary(Binary::Sub, positive, negative)
        },
        _ => return None,
    })
}

pub(super) fn translate(b: &mut Builder, call: &Call, function: Function) -> Result<Tensor> {
    let x = call.input(0)?;
    let keeps_integers = matches!(call.operator(), "Relu" | "Sign");
    let value = if keeps_integers { b.value(x)? } else { b.float_value(x)? };
    let result = function(b, call, value)?;
    b.tensor(x.ty, result)
}

fn prelu(b: &mut Builder, call: &Call, x: Value) -> Result<Value> {
    ensure!(call.opset >= 7, "it broadcasts differently before operator set 7");
    let slope = b.float_value(call.input(1)?)?;
    let scaled = b.graph.binary(Binary::Mul, x, slope)?;
    when_negative(b, x, scaled)
}

fn elu(b: &mut Builder, x: Value, alpha: f32) -> Result<Value> {
    let exponential = b.apply(Unary::Exp, x)?;
    let shifted = b.with_number(Binary::Sub, exponential, 1.0)?;
    let scaled = b.with_number(Binary::Mul, shifted, alpha)?;
    when_negative(b, x, scaled)
}

fn when_negative(b: &mut Builder, x: Value, replacement: Value) -> Result<Value> {
    let negative = b.with_number(Binary::Less, x, 0.0)?;
    b.graph.choose(negative, replacement, x)
}

/// `max(x, 0) + log(1 + exp(-|x|))`, in which the exponential cannot overflow.
fn softplus(b: &mut Builder, x: Value) -> Result<Value> {
    let magnitude = b.apply(Unary::Abs, x)?;
    let negated = b.with_number(Binary::Mul, magnitude, -1.0)?;
    let exponential = b.apply(Unary::Exp, negated)?;
    let sum = b.with_number(Binary::Add, exponential, 1.0)?;
    let (correction, ramp) = (b.apply(Unary::Log, sum)?, b.graph.relu(x)?);
    b.graph.binary(Binary::Add, ramp, correction)
}

fn hard_sigmoid(b: &mut Builder, x: Value, alpha: f32, beta: f32) -> Result<Value> {
    let scaled = b.with_number(Binary::Mul, x, alpha)?;
    let shifted = b.with_number(Binary::Add, scaled, beta)?;
    b.clip(shifted, 0.0, 1.0)
}
