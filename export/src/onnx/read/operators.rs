//! The operators that are supported.

use anyhow::{Result, bail, ensure};

use super::call::Call;
use super::constant::element_type;
use super::{
    activation, arithmetic, classical, constant, index, layer, quantized, recurrent, reduce, shape,
    windows,
};
use crate::graph::{Binary, RowFunction};
use crate::import::{Builder, Reduction, Tensor, Type};

/// Gives the results of a node. Optional results that only training needs are left out.
pub(super) type Translate = fn(&mut Builder, &Call) -> Result<Vec<Tensor>>;

/// The [`Translate`] of a function that has a single result.
macro_rules! one {
    ($function:expr) => {
        |b, call| {
            let function: fn(&mut Builder, &Call) -> Result<Tensor> = $function;
            Ok(vec![function(b, call)?])
        }
    };
}
pub(super) use one;

pub(super) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

pub(super) fn find(domain: &str, operator: &str) -> Option<Translate> {
    match domain {
        "ai.onnx.ml" => classical::find(operator),
        "com.microsoft" => quantized::find_contributed(operator),
        _ if is_standard(domain) => standard(operator).or_else(|| quantized::find(operator)),
        _ => None,
    }
}

fn standard(operator: &str) -> Option<Translate> {
    macro_rules! binary {
        ($function:ident, $first:literal, $second:literal) => {
            one!(|b, call| b.binary(Binary::$function, call.input($first)?, call.input($second)?))
        };
    }
    macro_rules! reduction {
        ($reduction:expr) => {
            one!(|b, call| reduce::reduce(b, call, $reduction))
        };
    }
    Some(match operator {
        "Constant" => one!(constant::constant),
        "ConstantOfShape" => one!(constant::of_shape),
        "Range" => one!(constant::range),
        "Identity" => one!(|_, call| call.input(0).cloned()),
        "Dropout" => one!(dropout),
        "Cast" | "CastLike" => one!(cast),

        "Add" | "Sum" => one!(|b, call| b.fold(Binary::Add, &call.all_inputs()?)),
        "Min" | "And" => one!(|b, call| b.fold(Binary::Min, &call.all_inputs()?)),
        "Max" | "Or" => one!(|b, call| b.fold(Binary::Max, &call.all_inputs()?)),
        "Sub" => binary!(Sub, 0, 1),
        "Mul" => binary!(Mul, 0, 1),
        "Div" => binary!(Div, 0, 1),
        "Mod" => {
            one!(|b, call| b.remainder(call.input(0)?, call.input(1)?, call.flag("fmod", false)?))
        }
        "Mean" => one!(arithmetic::mean),
        "Pow" => {
            one!(|b, call| crate::import::arithmetic::power(b, call.input(0)?, call.input(1)?))
        }
        "Neg" => one!(|b, call| b.negate(call.input(0)?)),
        "Abs" => one!(|b, call| b.abs(call.input(0)?)),
        "Clip" => one!(arithmetic::clip),
        "Less" => binary!(Less, 0, 1),
        "Greater" => binary!(Less, 1, 0),
        "LessOrEqual" => binary!(LessOrEqual, 0, 1),
        "GreaterOrEqual" => binary!(LessOrEqual, 1, 0),
        "Equal" => binary!(Equal, 0, 1),
        "Xor" => one!(|b, call| b.not_equal(call.input(0)?, call.input(1)?)),
        "IsNaN" => one!(|b, call| b.not_equal(call.input(0)?, call.input(0)?)),
        "Not" => one!(|b, call| b.not(call.input(0)?)),
        "Where" => one!(|b, call| b.choose(call.input(0)?, call.input(1)?, call.input(2)?)),

        "Shape" => one!(shape::shape),
        "Size" => one!(|b, call| b.exact(Type::I64, &[], [call.input(0)?.elements() as i64])),
        "Reshape" => one!(shape::reshape),
        "Flatten" => one!(shape::flatten),
        "Squeeze" => {
            one!(|b, call| b.squeeze(call.input(0)?, call.integers(1, "axes")?.unwrap_or_default()))
        }
        "Unsqueeze" => one!(shape::unsqueeze),
        "Transpose" => one!(shape::transpose),
        "Expand" => one!(shape::expand),
        "Concat" => one!(shape::concat),
        "Gather" => one!(|b, call| {
            let x = call.input(0)?;
            b.gather(x, call.input(1)?, x.axis(call.int("axis")?.unwrap_or(0))?)
        }),
        "GatherElements" => one!(|b, call| {
            let x = call.input(0)?;
            b.gather_elements(x, call.input(1)?, x.axis(call.int("axis")?.unwrap_or(0))?)
        }),
        "GatherND" => one!(|b, call| {
            ensure!(!call.flag("batch_dims", false)?, "batch_dims is not supported");
            b.gather_nd(call.input(0)?, call.input(1)?)
        }),
        "ReverseSequence" => one!(index::reverse_sequence),
        "Trilu" => one!(index::triangle),
        "Slice" => one!(index::slice),
        "Tile" => one!(|b, call| b.tile(call.input(0)?, call.required_integers(1, "repeats")?)),
        "OneHot" => one!(index::one_hot),
        "Pad" => one!(windows::pad),
        "Split" => index::split,

        "Softmax" => one!(|b, call| reduce::softmax(
            b,
            call,
            call.input(0)?,
            call.opset,
            RowFunction::Softmax
        )),
        "LogSoftmax" => one!(|b, call| reduce::softmax(
            b,
            call,
            call.input(0)?,
            call.opset,
            RowFunction::LogSoftmax
        )),
        "ArgMax" => one!(|b, call| reduce::arg_max(b, call, call.input(0)?)),
        "ArgMin" => one!(|b, call| b
            .negate(call.input(0)?)
            .and_then(|negated| reduce::arg_max(b, call, &negated))),
        "ReduceSum" => reduction!(Reduction::Sum),
        "ReduceMean" => reduction!(Reduction::Mean),
        "ReduceL1" => reduction!(Reduction::L1),
        "ReduceL2" => reduction!(Reduction::L2),
        "ReduceSumSquare" => reduction!(Reduction::SumSquare),
        "ReduceMax" => reduction!(Reduction::Pairwise(Binary::Max)),
        "ReduceMin" => reduction!(Reduction::Pairwise(Binary::Min)),
        "ReduceLogSumExp" => one!(reduce::log_sum_exp),
        "ReduceProd" => reduction!(Reduction::Pairwise(Binary::Mul)),

        "Conv" => {
            one!(|b, call| windows::conv(b, call, call.input(0)?, call.input(1)?, call.optional(2)))
        }
        "MaxPool" => one!(windows::max_pool),
        "AveragePool" => one!(|b, call| windows::average_pool(b, call, call.input(0)?)),
        "GlobalAveragePool" => {
            one!(|b, call| reduce::global_pool(b, call.input(0)?, Reduction::Mean))
        }
        "GlobalMaxPool" => {
            one!(|b, call| reduce::global_pool(b, call.input(0)?, Reduction::Pairwise(Binary::Max)))
        }
        "RNN" | "GRU" | "LSTM" => recurrent::translate,

        "Gemm" => {
            one!(|b, call| layer::gemm(b, call, [call.input(0)?, call.input(1)?], call.optional(2)))
        }
        "MatMul" => one!(|b, call| b.matmul(call.input(0)?, call.input(1)?)),
        "LayerNormalization" => one!(layer::layer_normalization),
        "RMSNormalization" => one!(layer::rms_normalization),
        "InstanceNormalization" | "GroupNormalization" => one!(layer::group_normalization),
        "BatchNormalization" => one!(layer::batch_normalization),
        _ if activation::find(operator).is_some() => {
            one!(|b, call| activation::translate(b, call, call.input(0)?, call.operator()))
        }
        _ => return None,
    })
}

fn dropout(b: &mut Builder, call: &Call) -> Result<Tensor> {
    call.ignore("ratio");
    call.ignore("seed");
    let (_ratio, training) = (call.optional(1), call.optional(2));
    ensure!(training.is_none_or(|on| b.uniform(on) == Some(0.0)), "training mode is not supported");
    call.input(0).cloned()
}

fn cast(b: &mut Builder, call: &Call) -> Result<Tensor> {
    // These concern only the 8-bit floats, which are refused.
    call.ignore("saturate");
    call.ignore("round_mode");
    let to = match (call.operator(), call.int("to")?) {
        ("CastLike", None) => call.input(1)?.ty,
        ("Cast", Some(code)) => element_type(code)?,
        _ => bail!("it does not name one type to cast to"),
    };
    b.cast(call.input(0)?, to)
}
