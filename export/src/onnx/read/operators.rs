//! The standard operators that are supported.

use anyhow::{Context, Result, bail, ensure};

use super::builder::Builder;
use super::call::Call;
use super::tensor::{Tensor, Type};
use super::{activation, arithmetic, constant, index, layer, reduce, shape};
use crate::graph::{Binary, RowFunction};
use reduce::Reduction;

pub(super) const UNSUPPORTED: &str = "the operator is not supported";

/// The results of a node. Optional results that only training needs are left out.
pub(super) fn standard(b: &mut Builder, call: &Call) -> Result<Vec<Tensor>> {
    let (x, y) = (|| call.input(0), || call.input(1));
    let result = match call.operator() {
        "Constant" => constant::constant(b, call),
        "ConstantOfShape" => constant::of_shape(b, call),
        "Range" => constant::range(b, call),
        "Identity" => x().cloned(),
        "Dropout" => dropout(b, call),
        "Cast" | "CastLike" => cast(b, call),

        "Add" | "Sum" => arithmetic::fold(b, call, Binary::Add),
        "Sub" => b.binary(Binary::Sub, x()?, y()?),
        "Mul" => b.binary(Binary::Mul, x()?, y()?),
        "Div" => b.binary(Binary::Div, x()?, y()?),
        "Min" | "And" => arithmetic::fold(b, call, Binary::Min),
        "Max" | "Or" => arithmetic::fold(b, call, Binary::Max),
        "Mean" => arithmetic::mean(b, call),
        "Pow" => arithmetic::power(b, x()?, y()?),
        "Neg" => b.negate(x()?),
        "Abs" => b.abs(x()?),
        "Clip" => arithmetic::clip(b, call),
        "Less" => b.binary(Binary::Less, x()?, y()?),
        "Greater" => b.binary(Binary::Less, y()?, x()?),
        "LessOrEqual" => b.binary(Binary::LessOrEqual, x()?, y()?),
        "GreaterOrEqual" => b.binary(Binary::LessOrEqual, y()?, x()?),
        "Equal" => b.binary(Binary::Equal, x()?, y()?),
        "Xor" => b.not_equal(x()?, y()?),
        "IsNaN" => b.not_equal(x()?, x()?),
        "Not" => b.not(x()?),
        "Where" => b.choose(x()?, y()?, call.input(2)?),

        "Shape" => shape::shape(b, call),
        "Size" => b.exact(Type::I64, &[], [x()?.elements() as i64]),
        "Reshape" => shape::reshape(b, call),
        "Flatten" => shape::flatten(b, call),
        "Squeeze" => shape::squeeze(b, call),
        "Unsqueeze" => shape::unsqueeze(b, call),
        "Transpose" => shape::transpose(b, call),
        "Expand" => shape::expand(b, call),
        "Concat" => shape::concat(b, call),
        "Gather" => b.gather(x()?, y()?, x()?.axis(call.int("axis")?.unwrap_or(0))?),
        "Slice" => index::slice(b, call),
        "Tile" => index::tile(b, call),
        "Split" => return index::split(b, call),

        "Softmax" => reduce::softmax(b, call, RowFunction::Softmax),
        "LogSoftmax" => reduce::softmax(b, call, RowFunction::LogSoftmax),
        "ArgMax" => reduce::arg_max(b, call, x()?),
        "ArgMin" => b.negate(x()?).and_then(|negated| reduce::arg_max(b, call, &negated)),
        "ReduceSum" => reduce::reduce(b, call, Reduction::Sum),
        "ReduceMean" => reduce::reduce(b, call, Reduction::Mean),
        "ReduceL1" => reduce::reduce(b, call, Reduction::L1),
        "ReduceL2" => reduce::reduce(b, call, Reduction::L2),
        "ReduceSumSquare" => reduce::reduce(b, call, Reduction::SumSquare),
        "ReduceMax" => reduce::reduce(b, call, Reduction::Pairwise(Binary::Max)),
        "ReduceMin" => reduce::reduce(b, call, Reduction::Pairwise(Binary::Min)),
        "ReduceProd" => reduce::reduce(b, call, Reduction::Pairwise(Binary::Mul)),
        "GlobalAveragePool" => b.reduce(Reduction::Mean, x()?, &Vec::from_iter(2..x()?.rank())),

        "Gemm" => layer::gemm(b, call),
        "MatMul" => b.matmul(x()?, y()?),
        "LayerNormalization" => layer::layer_normalization(b, call),
        "BatchNormalization" => layer::batch_normalization(b, call),
        name => activation::translate(b, call, activation::find(name).context(UNSUPPORTED)?),
    };
    Ok(vec![result?])
}

fn dropout(b: &Builder, call: &Call) -> Result<Tensor> {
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
        ("Cast", Some(code)) => Type::from_code(code)?,
        _ => bail!("it does not name one type to cast to"),
    };
    b.cast(call.input(0)?, to)
}
