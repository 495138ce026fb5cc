//! Functions of one number.

use anyhow::{Context, Result, ensure};

use super::call::Call;
use crate::graph::{Binary, Unary, Value};
use crate::import::Builder;
use crate::import::tensor::{Tensor, Type};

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
        "Log1p" => |b, call, x| {
            // Rounded to `f32`, a double near −1 would give −∞.
            ensure!(call.input(0)?.ty != Type::F64, "it is not supported for f64");
            b.apply(Unary::Log1p, x)
        },
        "Sqrt" => |b, _, x| b.apply(Unary::Sqrt, x),
        "Reciprocal" => |b, _, x| b.number_with(Binary::Div, 1.0, x),
        "LeakyRelu" => |b, call, x| {
            b.graph.unary(Unary::LeakyRelu, [call.float("alpha")?.unwrap_or(0.01), 0.0], x)
        },
        "Gelu" => |b, call, x| {
            let forms = [("none", Unary::Gelu), ("tanh", Unary::GeluTanh)];
            b.apply(call.choice("approximate", &forms)?, x)
        },
        "PRelu" => |b, call, x| {
            ensure!(call.opset >= 7, "it broadcasts differently before operator set 7");
            b.prelu(x, call.input(1)?)
        },
        "Elu" => |b, call, x| b.elu(x, call.float("alpha")?.unwrap_or(1.0)),
        "Selu" => |b, call, x| {
            let unscaled = b.elu(x, call.float("alpha")?.unwrap_or(1.673_263_2))?;
            b.with_number(Binary::Mul, unscaled, call.float("gamma")?.unwrap_or(1.050_701))
        },
        "Softplus" => |b, _, x| b.softplus(x),
        "Softsign" => |b, _, x| {
            let magnitude = b.apply(Unary::Abs, x)?;
            let divisor = b.with_number(Binary::Add, magnitude, 1.0)?;
            b.graph.binary(Binary::Div, x, divisor)
        },
        "HardSigmoid" => |b, call, x| {
            let (alpha, beta) = (call.float("alpha")?, call.float("beta")?);
            b.hard_sigmoid(x, alpha.unwrap_or(0.2), beta.unwrap_or(0.5))
        },
        "HardSwish" => |b, _, x| b.apply(Unary::HardSwish, x),
        "Swish" => |b, call, x| {
            let scaled = b.with_number(Binary::Mul, x, call.float("alpha")?.unwrap_or(1.0))?;
            let gate = b.apply(Unary::Sigmoid, scaled)?;
            b.combine(Binary::Mul, x, gate)
        },
        "Celu" => |b, call, x| {
            let alpha = call.float("alpha")?.unwrap_or(1.0);
            ensure!(alpha > 0.0, "its alpha is not positive");
            let scaled = b.with_number(Binary::Div, x, alpha)?;
            let unscaled = b.elu(scaled, 1.0)?;
            b.with_number(Binary::Mul, unscaled, alpha)
        },
        "ThresholdedRelu" => |b, call, x| {
            let above = b.number_with(Binary::Less, call.float("alpha")?.unwrap_or(1.0), x)?;
            let zero = b.scalar(0.0)?;
            b.graph.choose(above, x, zero)
        },
        "Mish" => |b, _, x| {
            let soft = b.softplus(x)?;
            let gate = b.apply(Unary::Tanh, soft)?;
            b.graph.binary(Binary::Mul, x, gate)
        },
        "Floor" => |b, _, x| b.floor(x),
        "Ceil" => |b, _, x| b.ceil(x),
        "Round" => |b, _, x| b.apply(Unary::Round, x),
        "Sign" => |b, _, x| b.sign(x),
        _ => return None,
    })
}

pub(super) fn translate(
    b: &mut Builder,
    call: &Call,
    x: &Tensor,
    operator: &str,
) -> Result<Tensor> {
    let function = find(operator).context("it is not a function of one number")?;
    let keeps_integers = matches!(operator, "Relu" | "Sign");
    let value = if keeps_integers { b.value(x)? } else { b.float_value(x)? };
    let result = function(b, call, value)?;
    b.tensor(x.ty, result)
}
