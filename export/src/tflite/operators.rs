//! The builtin operators that are supported. The numbers are those of inputs, and of the fields of
//! each operator's options in `schema.fbs`.

use anyhow::Result;

use super::call::Call;
use super::schema::Operator;
use super::{Reader, control, layers, movement};
use crate::graph::{Binary, RowFunction, Unary, Value};
use crate::import::arithmetic::power;
use crate::import::image::Border;
use crate::import::tensor::to_shape;
use crate::import::{Builder, Reduction, Tensor, Type};

/// Gives the results of an operator.
type Translate = fn(&mut Reader, &Call) -> Result<Vec<Tensor>>;

pub(super) fn find(operator: &Operator) -> Option<Translate> {
    macro_rules! one {
        ($function:expr) => {
            |reader, call| {
                let function: fn(&mut Builder, &Call) -> Result<Tensor> = $function;
                Ok(vec![function(&mut reader.builder, call)?])
            }
        };
    }
    macro_rules! binary {
        ($function:ident, $first:literal, $second:literal) => {
            one!(|b, call| b.binary(Binary::$function, call.input($first)?, call.input($second)?))
        };
    }
    macro_rules! arithmetic {
        ($function:ident) => {
            one!(|b, call| {
                let result = b.binary(Binary::$function, call.input(0)?, call.input(1)?)?;
                call.activate(b, &result, 0)
            })
        };
    }
    macro_rules! reduction {
        ($reduction:expr) => {
            one!(|b, call| reduce(b, call, $reduction))
        };
    }
    let name = Some(&*operator.name).filter(|_| operator.is_builtin)?;
    Some(match name {
        // Each result is brought to the type and the quantization that the file gives it.
        "CAST" | "QUANTIZE" | "DEQUANTIZE" => one!(|_, call| call.input(0).cloned()),

        "ADD" => arithmetic!(Add),
        "SUB" => arithmetic!(Sub),
        "MUL" => arithmetic!(Mul),
        "DIV" => arithmetic!(Div),
        "ADD_N" => one!(|b, call| b.fold(Binary::Add, &call.all_inputs()?)),
        "MINIMUM" | "LOGICAL_AND" => binary!(Min, 0, 1),
        "MAXIMUM" | "LOGICAL_OR" => binary!(Max, 0, 1),
        "SQUARE" => binary!(Mul, 0, 0),
        "SQUARED_DIFFERENCE" => one!(|b, call| {
            let difference = b.binary(Binary::Sub, call.input(0)?, call.input(1)?)?;
            b.binary(Binary::Mul, &difference, &difference)
        }),
        "FLOOR_MOD" => one!(|b, call| b.remainder(call.input(0)?, call.input(1)?, false)),
        "FLOOR_DIV" => one!(floor_divide),
        "POW" => one!(|b, call| power(b, call.input(0)?, call.input(1)?)),
        "NEG" => one!(|b, call| b.negate(call.input(0)?)),
        "ABS" => one!(|b, call| b.abs(call.input(0)?)),
        "LESS" => binary!(Less, 0, 1),
        "GREATER" => binary!(Less, 1, 0),
        "LESS_EQUAL" => binary!(LessOrEqual, 0, 1),
        "GREATER_EQUAL" => binary!(LessOrEqual, 1, 0),
        "EQUAL" => binary!(Equal, 0, 1),
        "NOT_EQUAL" => one!(|b, call| b.not_equal(call.input(0)?, call.input(1)?)),
        "LOGICAL_NOT" => one!(|b, call| b.not(call.input(0)?)),
        "SELECT" | "SELECT_V2" => one!(movement::select),

        "SHAPE" => one!(|b, call| {
            let x = call.input(0)?;
            b.exact(Type::I64, &[x.rank()], x.shape.iter().map(|&size| size as i64))
        }),
        "RANGE" => one!(|b, call| b.range([call.input(0)?, call.input(1)?, call.input(2)?])),
        "FILL" => one!(|b, call| b.expand(call.input(1)?, &to_shape(call.integers(0)?)?)),
        "ZEROS_LIKE" => one!(|b, call| {
            let x = call.input(0)?;
            b.number(x.ty, 0.0).and_then(|zero| b.expand(&zero, &x.shape))
        }),
        "BROADCAST_TO" => one!(|b, call| b.expand(call.input(0)?, &to_shape(call.integers(1)?)?)),
        "RESHAPE" => one!(movement::reshape),
        "SQUEEZE" => one!(|b, call| b.squeeze(call.input(0)?, &movement::sizes(call, 0)?)),
        "EXPAND_DIMS" => one!(|b, call| b.insert_axis(call.input(0)?, call.integer(1)?)),
        "TRANSPOSE" => one!(|b, call| b.permute(call.input(0)?, call.integers(1)?)),
        "CONCATENATION" => one!(|b, call| {
            let joined = b.concat(&call.all_inputs()?, call.input(0)?.axis(call.int(0)?)?)?;
            call.activate(b, &joined, 1)
        }),
        "PACK" => one!(movement::pack),
        "UNPACK" => |reader, call| movement::unpack(&mut reader.builder, call),
        "SPLIT" | "SPLIT_V" => |reader, call| movement::split(&mut reader.builder, call),
        "SLICE" => one!(movement::slice),
        "STRIDED_SLICE" => one!(movement::strided_slice),
        "REVERSE_V2" => one!(movement::reverse),
        "TILE" => one!(|b, call| b.tile(call.input(0)?, call.integers(1)?)),
        "GATHER" => one!(movement::gather),
        "GATHER_ND" => one!(|b, call| b.gather_nd(call.input(0)?, call.input(1)?)),
        "DYNAMIC_UPDATE_SLICE" => one!(movement::update_slice),
        "EMBEDDING_LOOKUP" => {
            one!(|b, call| b.gather(call.input(1)?, call.input(0)?, call.input(1)?.axis(0)?))
        }
        "ONE_HOT" => one!(|b, call| b.one_hot(
            call.input(0)?,
            call.integer(1)?,
            call.int(0)?,
            [call.input(3)?, call.input(2)?]
        )),
        "PAD" | "PADV2" => one!(|b, call| movement::pad(b, call, Border::Constant)),
        "MIRROR_PAD" => one!(|b, call| {
            movement::pad(
                b,
                call,
                if call.options().flag(0)? { Border::Symmetric } else { Border::Reflect },
            )
        }),
        "SPACE_TO_BATCH_ND" => one!(movement::space_to_batch),
        "BATCH_TO_SPACE_ND" => one!(movement::batch_to_space),

        "SOFTMAX" => one!(|b, call| {
            let scaled = b.scale(call.input(0)?, call.options().number(0)?)?;
            b.along_rows(RowFunction::Softmax, 0.0, &scaled)
        }),
        "LOG_SOFTMAX" => one!(|b, call| b.along_rows(RowFunction::LogSoftmax, 0.0, call.input(0)?)),
        "L2_NORMALIZATION" => one!(layers::l2_normalization),
        "ARG_MAX" => one!(|b, call| arg_max(b, call, call.input(0)?)),
        "ARG_MIN" => {
            one!(|b, call| b.negate(call.input(0)?).and_then(|negated| arg_max(b, call, &negated)))
        }
        "SUM" => reduction!(Reduction::Sum),
        "MEAN" => reduction!(Reduction::Mean),
        "REDUCE_MAX" | "REDUCE_ANY" => reduction!(Reduction::Pairwise(Binary::Max)),
        "REDUCE_MIN" | "REDUCE_ALL" => reduction!(Reduction::Pairwise(Binary::Min)),
        "REDUCE_PROD" => reduction!(Reduction::Pairwise(Binary::Mul)),

        "FULLY_CONNECTED" => one!(layers::fully_connected),
        "BATCH_MATMUL" => one!(layers::batch_matmul),
        "CONV_2D" => one!(layers::conv),
        "DEPTHWISE_CONV_2D" => one!(layers::depthwise_conv),
        "MAX_POOL_2D" | "AVERAGE_POOL_2D" => one!(layers::pool),
        "UNIDIRECTIONAL_SEQUENCE_LSTM" => layers::lstm,
        "WHILE" => control::unroll,
        "BUCKETIZE" => layers::bucketize,
        _ if activation(name).is_some() => one!(|b, call| {
            let function = activation(&call.operator.name).expect("it was found above");
            b.map(call.input(0)?, |b, x| function(b, call, x))
        }),
        _ => return None,
    })
}

type Activation = fn(&mut Builder, &Call, Value) -> Result<Value>;

fn activation(name: &str) -> Option<Activation> {
    Some(match name {
        "RELU" => |b, _, x| b.graph.relu(x),
        "RELU6" => |b, _, x| b.clip(x, 0.0, 6.0),
        "RELU_0_TO_1" => |b, _, x| b.clip(x, 0.0, 1.0),
        "RELU_N1_TO_1" => |b, _, x| b.clip(x, -1.0, 1.0),
        "LEAKY_RELU" => {
            |b, call, x| b.graph.unary(Unary::LeakyRelu, [call.options().number(0)?, 0.0], x)
        }
        "PRELU" => |b, call, x| b.prelu(x, call.input(1)?),
        "ELU" => |b, _, x| b.elu(x, 1.0),
        "GELU" => |b, call, x| {
            b.apply(if call.options().flag(0)? { Unary::GeluTanh } else { Unary::Gelu }, x)
        },
        "HARD_SWISH" => |b, _, x| b.apply(Unary::HardSwish, x),
        "TANH" => |b, _, x| b.apply(Unary::Tanh, x),
        "LOGISTIC" => |b, _, x| b.apply(Unary::Sigmoid, x),
        "EXP" => |b, _, x| b.apply(Unary::Exp, x),
        "LOG" => |b, _, x| b.apply(Unary::Log, x),
        "SQRT" => |b, _, x| b.apply(Unary::Sqrt, x),
        "RSQRT" => {
            |b, _, x| b.apply(Unary::Sqrt, x).and_then(|root| b.number_with(Binary::Div, 1.0, root))
        }
        "FLOOR" => |b, _, x| b.floor(x),
        "CEIL" => |b, _, x| b.ceil(x),
        "ROUND" => |b, _, x| b.apply(Unary::Round, x),
        "SIGN" => |b, _, x| b.sign(x),
        _ => return None,
    })
}

fn floor_divide(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (dividend, divisor) = (call.input(0)?, call.input(1)?);
    if dividend.ty.is_float() {
        let quotient = b.binary(Binary::Div, dividend, divisor)?;
        return b.map(&quotient, Builder::floor);
    }
    let rest = b.remainder(dividend, divisor, false)?;
    let multiple = b.binary(Binary::Sub, dividend, &rest)?;
    b.binary(Binary::Div, &multiple, divisor)
}

fn arg_max(b: &mut Builder, call: &Call, x: &Tensor) -> Result<Tensor> {
    let axis = call.integer(1)?;
    let index = b.arg_max(x, x.axis(axis)?, false)?;
    b.squeeze(&index, &[axis])
}

fn reduce(b: &mut Builder, call: &Call, reduction: Reduction) -> Result<Tensor> {
    let x = call.input(0)?;
    // An axis may be named twice.
    let mut axes =
        call.integers(1)?.iter().map(|&axis| x.axis(axis)).collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    b.reduce_keeping(reduction, x, &axes, call.options().flag(0)?)
}
