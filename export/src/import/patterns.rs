//! Recognises functions that an exporter has taken apart, and builds them whole. The steps that led
//! there then fall out of use.

use anyhow::Result;

use super::tensor::Data;
use super::{Builder, Reduction, Tensor, Type};
use crate::evaluate;
use crate::graph::{Binary, Graph, Operation, RowFunction, Unary, Value};

/// A value, and a bit for each of the axes that a function of it goes along.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Along {
    x: Value,
    axes: u16,
}

/// A step towards a layer normalisation or a log-softmax. The floats are epsilons.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Exponential(Value),
    SumOfExponentials(Along),
    LogSumExp(Along),
    Mean(Along),
    Centered(Along),
    /// The mean of the centered values, or its square. Keras subtracts that from the variance.
    Zero(Along),
    Squared(Along),
    Variance(Along, f32),
    Deviation(Along, f32),
    /// The inverse of the deviation, times any scale.
    Gain(Gain),
    /// The value times the gain, its mean times the gain, and a bias less the latter.
    Scaled(Gain),
    ScaledMean(Gain),
    Shift(Gain, Value),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Gain {
    along: Along,
    epsilon: f32,
    scale: Option<Value>,
}

impl Builder {
    /// `function(a, b)`, or the whole of which it is the last step.
    pub fn combine(&mut self, function: Binary, a: Value, b: Value) -> Result<Value> {
        let result = self.graph.binary(function, a, b)?;
        let commutes = matches!(function, Binary::Add | Binary::Mul | Binary::Max);
        for (a, b) in [(a, b), (b, a)].into_iter().take(1 + usize::from(commutes)) {
            if let Some(whole) = self.complete(function, a, b)? {
                // Broadcasting may have made more of the parts than the whole is.
                return Ok(if self.graph.shape(whole) == self.graph.shape(result) {
                    whole
                } else {
                    result
                });
            }
            if let Some(meaning) = self.advance(function, a, b) {
                self.meanings.insert(result, meaning);
                return Ok(result);
            }
        }
        match gated_activation(&self.graph, result) {
            Some((activation, x)) => {
                let whole = self.apply(activation, x)?;
                match self.graph.stored_channels_last(result) {
                    Some(_) => self.graph.channels_first(whole),
                    None => Ok(whole),
                }
            }
            None => Ok(result),
        }
    }

    /// The logarithm of `x`, if that is a softmax. The runtime's softmax has no subnormal results, so
    /// the logarithms of those would be −∞.
    pub(super) fn log_of_softmax(&mut self, x: Value) -> Result<Option<Value>> {
        /// Below this a probability rounds to zero, as that of a masked action is meant to.
        const LOWEST: f32 = -103.972_08;
        let node = self.graph.node(x);
        let Operation::Row(RowFunction::Softmax, _) = node.operation else { return Ok(None) };
        let logarithm = self.graph.row(RowFunction::LogSoftmax, 0.0, node.args[0])?;
        let (is_zero, none) =
            (self.with_number(Binary::Less, logarithm, LOWEST)?, self.scalar(f32::NEG_INFINITY)?);
        self.graph.choose(is_zero, none, logarithm).map(Some)
    }

    /// A `Clip` must be a ReLU.
    pub(super) fn follow_unary(&mut self, function: Unary, x: Value, result: Value) {
        let meaning = match (function, self.meanings.get(&x)) {
            (Unary::Exp, _) => Meaning::Exponential(x),
            (Unary::Log, Some(&Meaning::SumOfExponentials(along))) => Meaning::LogSumExp(along),
            (Unary::Sqrt, Some(&Meaning::Variance(along, epsilon))) => {
                Meaning::Deviation(along, epsilon)
            }
            (Unary::Clip, Some(&same @ Meaning::Variance(..))) => same,
            _ => return,
        };
        self.meanings.insert(result, meaning);
    }

    /// `result` has kept the `axes`, with size 1.
    pub(super) fn follow_reduction(
        &mut self,
        reduction: Reduction,
        x: &Tensor,
        axes: &[usize],
        result: &Tensor,
    ) {
        let (&Data::Node(x), &Data::Node(value), true) = (&x.data, &result.data, x.ty.is_float())
        else {
            return;
        };
        let axes = axes.iter().fold(0, |bits, axis| bits | 1 << axis);
        let meaning = match (reduction, self.meanings.get(&x)) {
            _ if value == x => return,
            (Reduction::Sum, Some(&Meaning::Exponential(x))) => {
                Meaning::SumOfExponentials(Along { x, axes })
            }
            (Reduction::Mean, Some(&Meaning::Squared(along))) if along.axes == axes => {
                Meaning::Variance(along, 0.0)
            }
            (Reduction::Mean, Some(&Meaning::Centered(along))) if along.axes == axes => {
                Meaning::Zero(along)
            }
            (Reduction::Mean, _) => Meaning::Mean(Along { x, axes }),
            _ => return,
        };
        self.meanings.insert(value, meaning);
    }

    /// What `function(a, b)` means, if it is one more step.
    fn advance(&self, function: Binary, a: Value, b: Value) -> Option<Meaning> {
        use Meaning::*;
        let constant = |value| self.graph.as_constant(value);
        let number = |value| {
            constant(value).and_then(|all| <[f32; 1]>::try_from(all).ok()).map(|[number]| number)
        };
        Some(match (function, self.meanings.get(&a).copied(), self.meanings.get(&b).copied()) {
            (Binary::Sub, _, Some(Mean(along))) if along.x == a => Centered(along),
            (Binary::Mul, Some(Centered(along)), Some(Centered(other))) if along == other => {
                Squared(along)
            }
            (Binary::Mul, Some(Zero(along)), _) if a == b => Zero(along),
            (Binary::Sub, Some(same @ Variance(along, _)), Some(Zero(other))) if along == other => {
                same
            }
            (Binary::Max, Some(same @ Variance(..)), _) if number(b)? == 0.0 => same,
            (Binary::Add, Some(Variance(along, epsilon)), _) if number(b)? >= 0.0 => {
                Variance(along, epsilon + number(b)?)
            }
            (Binary::Div, _, Some(Deviation(along, epsilon))) if number(a)? == 1.0 => {
                Gain(self::Gain { along, epsilon, scale: None })
            }
            (Binary::Mul, Some(Gain(gain)), _) if b == gain.along.x => Scaled(gain),
            (Binary::Mul, Some(Gain(gain)), Some(Mean(along))) if along == gain.along => {
                ScaledMean(gain)
            }
            (Binary::Mul, Some(Gain(gain)), _) if gain.scale.is_none() && constant(b).is_some() => {
                Gain(self::Gain { scale: Some(b), ..gain })
            }
            (Binary::Sub, _, Some(ScaledMean(gain))) => Shift(gain, a),
            _ => return None,
        })
    }

    /// The whole function, if `function(a, b)` is its last step.
    fn complete(&mut self, function: Binary, a: Value, b: Value) -> Result<Option<Value>> {
        use Meaning::*;
        let (gain, bias) =
            match (function, self.meanings.get(&a).copied(), self.meanings.get(&b).copied()) {
                (Binary::Sub, _, Some(LogSumExp(along))) if along.x == a => {
                    return self.along(RowFunction::LogSoftmax, 0.0, along).map(Some);
                }
                (Binary::Div, Some(Centered(along)), Some(Deviation(other, epsilon)))
                    if along == other =>
                {
                    (self::Gain { along, epsilon, scale: None }, None)
                }
                (Binary::Mul, Some(Centered(along)), Some(Gain(gain))) if along == gain.along => {
                    (gain, None)
                }
                (Binary::Add, Some(Scaled(gain)), Some(Shift(other, bias))) if gain == other => {
                    (gain, Some(bias))
                }
                _ => return Ok(None),
            };
        let mut whole = self.along(RowFunction::Normalize, gain.epsilon, gain.along)?;
        for (function, operand) in [(Binary::Mul, gain.scale), (Binary::Add, bias)] {
            if let Some(operand) = operand {
                whole = self.graph.binary(function, whole, operand)?;
            }
        }
        Ok(Some(whole))
    }

    fn along(
        &mut self,
        function: RowFunction,
        epsilon: f32,
        Along { x, axes }: Along,
    ) -> Result<Value> {
        let x = self.tensor(Type::F32, x)?;
        let axes: Vec<usize> = (0..x.rank()).filter(|axis| axes >> axis & 1 == 1).collect();
        let result = self.along_axes(function, epsilon, &x, &axes)?;
        self.value(&result)
    }
}

/// The most nodes in a spelled-out activation, counting each as often as it is used.
const MAX_ACTIVATION_NODES: usize = 40;
/// Where a formula is compared with an activation.
const PROBES: [f32; 14] =
    [-1e4, -30.0, -3.1, -2.3, -1.4, -0.7, -0.1, 0.0, 0.3, 0.9, 1.8, 2.7, 12.0, 1e4];

/// The activation and its argument, if a product is GELU or SiLU.
///
/// Exporters order the factors and fold the constants in many ways. So instead of matching each way,
/// this takes a short formula of smooth functions of one factor, and compares its values.
fn gated_activation(graph: &Graph, product: Value) -> Option<(Unary, Value)> {
    let product = graph.stored_channels_last(product).unwrap_or(product);
    let factors = |&x: &Value| match graph.node(x).operation {
        Operation::Binary(Binary::Mul) => &graph.node(x).args[..],
        _ => &[],
    };
    let own = factors(&product);
    let candidates = own.iter().chain(own.iter().flat_map(factors));
    candidates.copied().filter(|&x| graph.shape(x) == graph.shape(product)).find_map(|x| {
        let found = formula(graph, product, x, &mut { MAX_ACTIVATION_NODES })?;
        let agrees = |&activation: &Unary| {
            let expected = PROBES.map(|probe| evaluate::unary(activation, [0.0; 2], probe));
            found
                .iter()
                .zip(expected)
                .all(|(found, expected)| (found - expected).abs() <= 1e-6 * expected.abs().max(1.0))
        };
        Some(([Unary::Gelu, Unary::GeluTanh, Unary::Silu].into_iter().find(agrees)?, x))
    })
}

/// The values at the [`PROBES`], if `value` is a smooth function of `x` alone.
fn formula(
    graph: &Graph,
    value: Value,
    x: Value,
    budget: &mut usize,
) -> Option<[f32; PROBES.len()]> {
    *budget = budget.checked_sub(1)?;
    let node = graph.node(value);
    match node.operation {
        _ if value == x => Some(PROBES),
        Operation::Constant(ref numbers) if numbers.len() == 1 => Some([numbers[0]; PROBES.len()]),
        Operation::Unary(function @ (Unary::Erf | Unary::Tanh | Unary::Sigmoid), params) => Some(
            formula(graph, node.args[0], x, budget)?
                .map(|it| evaluate::unary(function, params, it)),
        ),
        Operation::Binary(function @ (Binary::Add | Binary::Sub | Binary::Mul | Binary::Div)) => {
            let (a, b) = (
                formula(graph, node.args[0], x, budget)?,
                formula(graph, node.args[1], x, budget)?,
            );
            Some(std::array::from_fn(|at| evaluate::binary(function, a[at], b[at])))
        }
        _ => None,
    }
}
