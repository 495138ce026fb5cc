//! Functions of elements that take integers as well as floats.

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};

use super::quantiles::Comparison;
use super::{Builder, Tensor, Type, common_type};
use crate::graph::{Binary, Unary, Value, common_shape};

pub(crate) fn check_arithmetic(ty: Type) -> Result<()> {
    ensure!(!ty.wraps(), "arithmetic in {ty} is not supported: cast to i32, i64 or a float first");
    Ok(())
}

fn exactly(function: Binary, a: i64, b: i64) -> Option<i64> {
    match function {
        Binary::Add => a.checked_add(b),
        Binary::Sub => a.checked_sub(b),
        Binary::Mul => a.checked_mul(b),
        Binary::Div => a.checked_div(b),
        Binary::Min => Some(a.min(b)),
        Binary::Max => Some(a.max(b)),
        Binary::Less => Some((a < b).into()),
        Binary::LessOrEqual => Some((a <= b).into()),
        Binary::Equal => Some((a == b).into()),
    }
}

impl Builder {
    pub fn binary(&mut self, function: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let ty = match (function, common_type(&[a, b])?) {
            (Binary::Less | Binary::LessOrEqual | Binary::Equal, _) => Type::Bool,
            (Binary::Min | Binary::Max, ty) => ty,
            (_, ty) => check_arithmetic(ty).map(|()| ty)?,
        };
        if let Some((shape, [a, b])) = self.broadcast_exact([a, b])? {
            let values = a.iter().zip(b).map(|(&a, b)| exactly(function, a, b));
            let values: Option<Vec<i64>> = values.collect();
            return self.exact(ty, &shape, values.context("it overflows or divides by zero")?);
        }
        // All strings that the network does not know have one index, so only a constant tells them apart.
        let (a, b) = if a.ty == Type::String
            && function == Binary::Equal
            && a.exact().or(b.exact()).is_some()
        {
            (self.value_to_move(a)?, self.value_to_move(b)?)
        } else {
            (self.value(a)?, self.value(b)?)
        };
        let mut result = self.combine(function, a, b)?;
        if function == Binary::Div && !ty.is_float() {
            result = self.apply(Unary::Truncate, result)?;
        }
        let comparison = Comparison::recognise(&self.graph, function, a, b);
        Ok(Tensor { comparison, ..self.tensor(ty, result)? })
    }

    pub fn choose(&mut self, condition: &Tensor, yes: &Tensor, no: &Tensor) -> Result<Tensor> {
        let ty = common_type(&[yes, no])?;
        if let Some((shape, [condition, yes, no])) = self.broadcast_exact([condition, yes, no])? {
            let options = condition.into_iter().zip(yes.into_iter().zip(no));
            return self.exact(ty, &shape, options.map(|(c, (y, n))| if c != 0 { y } else { n }));
        }
        let input = self.common_input(&[yes, no]);
        let (condition, yes, no) =
            (self.value(condition)?, self.value_to_move(yes)?, self.value_to_move(no)?);
        let result = self.graph.choose(condition, yes, no)?;
        Ok(Tensor { input, ..self.tensor(ty, result)? })
    }

    /// The common shape and each tensor's elements in it, if all are exact.
    fn broadcast_exact<const N: usize>(
        &mut self,
        tensors: [&Tensor; N],
    ) -> Result<Option<Broadcast<N>>> {
        if tensors.iter().any(|tensor| tensor.exact().is_none()) {
            return Ok(None);
        }
        let shape = tensors.iter().try_fold(vec![], |shape, x| broadcast(&shape, &x.shape))?;
        let mut elements = [const { Vec::new() }; N];
        for (elements, tensor) in elements.iter_mut().zip(tensors) {
            elements.extend(self.expand(tensor, &shape)?.exact().unwrap_or_default());
        }
        Ok(Some((shape, elements)))
    }

    /// A scalar of any type.
    pub fn number(&mut self, ty: Type, number: f32) -> Result<Tensor> {
        let value = self.scalar(number)?;
        self.tensor(ty, value)
    }

    pub fn negate(&mut self, x: &Tensor) -> Result<Tensor> {
        check_arithmetic(x.ty)?;
        let minus_one = self.number(x.ty, -1.0)?;
        self.binary(Binary::Mul, x, &minus_one)
    }

    pub fn abs(&mut self, x: &Tensor) -> Result<Tensor> {
        check_arithmetic(x.ty)?;
        if let Some(values) = x.exact() {
            return self.exact(x.ty, &x.shape, values.iter().map(|x| x.wrapping_abs()));
        }
        let value = self.value(x)?;
        let value = self.apply(Unary::Abs, value)?;
        self.tensor(x.ty, value)
    }

    pub fn not(&mut self, x: &Tensor) -> Result<Tensor> {
        let zero = self.number(x.ty, 0.0)?;
        self.binary(Binary::Equal, x, &zero)
    }

    pub fn not_equal(&mut self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let equal = self.binary(Binary::Equal, a, b)?;
        self.not(&equal)
    }

    /// The remainder with the sign of the divisor, or with `truncates`, of the dividend.
    pub fn remainder(&mut self, a: &Tensor, b: &Tensor, truncates: bool) -> Result<Tensor> {
        // A quotient in floats is not exact enough to take a remainder from.
        ensure!(!a.ty.is_float(), "it is supported for integers, not for {}", a.ty);
        let quotient = self.binary(Binary::Div, a, b)?;
        let multiple = self.binary(Binary::Mul, &quotient, b)?;
        let rest = self.binary(Binary::Sub, a, &multiple)?;
        if truncates {
            return Ok(rest);
        }
        let (product, zero) = (self.binary(Binary::Mul, &rest, b)?, self.number(a.ty, 0.0)?);
        let (signs_differ, shifted) =
            (self.binary(Binary::Less, &product, &zero)?, self.binary(Binary::Add, &rest, b)?);
        self.choose(&signs_differ, &shifted, &rest)
    }

    /// `function` over any number of tensors, from the left.
    pub fn fold(&mut self, function: Binary, tensors: &[&Tensor]) -> Result<Tensor> {
        let (&first, rest) = tensors.split_first().context("it has no inputs")?;
        rest.iter().try_fold(first.clone(), |result, x| self.binary(function, &result, x))
    }

    pub fn cast(&mut self, x: &Tensor, to: Type) -> Result<Tensor> {
        if x.ty == to {
            return Ok(x.clone());
        }
        ensure!(
            x.ty != Type::String && to != Type::String,
            "a cast from {} to {to} is not supported",
            x.ty
        );
        if to == Type::Bool {
            let is_zero = self.not(&Tensor { input: None, ..x.clone() })?;
            return self.not(&is_zero);
        }
        let round = |x: f32| match to {
            Type::F16 => f16::from_f32(x).to_f32(),
            Type::Bf16 => bf16::from_f32(x).to_f32(),
            _ => x,
        };
        match x.exact() {
            Some(values) if to.is_float() => {
                return self.floats(
                    to,
                    &x.shape,
                    values.iter().map(|&x| round(x as f32)).collect(),
                );
            }
            Some(values) => return self.exact(to, &x.shape, values.iter().copied()),
            None => {}
        }
        let value = self.value_to_move(x)?;
        match self.graph.as_constant(value) {
            Some(values) if !to.is_float() => {
                let values = values.to_vec();
                return self.exact(to, &x.shape, values.into_iter().map(|x| x as i64));
            }
            Some(values) if to.size() == 2 => {
                return self.floats(to, &x.shape, values.iter().map(|&x| round(x)).collect());
            }
            _ => {}
        }
        // ONNX leaves a float that is out of range undefined, but an integer must wrap around.
        let fits = x.ty.is_float() || x.ty == Type::Bool || (x.ty == Type::U8 && to.size() > 1);
        ensure!(fits || !to.wraps(), "a cast from {} to {to} is not supported", x.ty);
        if to.is_float() || x.whole {
            let is_rounded = to.is_float() && to != Type::F64;
            return Ok(Tensor { ty: to, input: x.input.filter(|_| !is_rounded), ..x.clone() });
        }
        self.rounded_inputs.extend(x.input);
        let truncated = self.apply(Unary::Truncate, value)?;
        self.tensor(to, truncated)
    }
}

/// A shape, and the elements of several tensors in it.
type Broadcast<const N: usize> = (Vec<usize>, [Vec<i64>; N]);

/// The shape that both broadcast to, which may be empty.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    match (a, b) {
        _ if a == b => Ok(a.to_vec()),
        ([], other) | (other, []) | ([1], other) | (other, [1]) if other.contains(&0) => {
            Ok(other.to_vec())
        }
        _ if a.contains(&0) || b.contains(&0) => bail!("cannot broadcast {a:?} with {b:?}"),
        _ => common_shape(a, b),
    }
}

pub(crate) fn power(b: &mut Builder, x: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    if let (Some(base), None) = (
        b.uniform(x).filter(|&base| base > 0.0 && base != 1.0 && base.is_finite()),
        b.uniform(exponent),
    ) && x.ty == exponent.ty
    {
        let exponent = b.expand(exponent, &broadcast(&x.shape, &exponent.shape)?)?;
        return b.map(&exponent, |b, exponent| {
            let scaled = b.with_number(Binary::Mul, exponent, libm::logf(base))?;
            b.apply(Unary::Exp, scaled)
        });
    }
    let number = b.uniform(exponent).filter(|number| number.abs() < (1 << 24) as f32);
    let number = number
        .context("its exponent must be one constant number, below 2^24, unless its base is")?;
    let x = b.expand(x, &broadcast(&x.shape, &exponent.shape)?)?;
    let magnitude = if number.fract() == 0.0 {
        whole_power(b, &x, number.abs() as u32)?
    } else {
        let value = b.float_value(&x)?;
        let value = fractional_power(b, value, number.abs())?;
        b.tensor(x.ty, value)?
    };
    if number >= 0.0 {
        return Ok(magnitude);
    }
    let magnitude = b.float_value(&magnitude)?;
    let inverse = b.number_with(Binary::Div, 1.0, magnitude)?;
    b.tensor(x.ty, inverse)
}

/// By squaring, which unlike a logarithm also serves negative numbers.
fn whole_power(b: &mut Builder, x: &Tensor, exponent: u32) -> Result<Tensor> {
    match exponent {
        0 => b.number(x.ty, 1.0).and_then(|one| b.expand(&one, &x.shape)),
        1 => Ok(x.clone()),
        _ => {
            let root = whole_power(b, x, exponent / 2)?;
            let even = b.binary(Binary::Mul, &root, &root)?;
            if exponent % 2 == 1 { b.binary(Binary::Mul, &even, x) } else { Ok(even) }
        }
    }
}

fn fractional_power(b: &mut Builder, x: Value, exponent: f32) -> Result<Value> {
    if exponent == 0.5 {
        return b.apply(Unary::Sqrt, x);
    }
    let logarithm = b.apply(Unary::Log, x)?;
    let scaled = b.with_number(Binary::Mul, logarithm, exponent)?;
    b.apply(Unary::Exp, scaled)
}
