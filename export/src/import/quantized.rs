//! Between the integers of a quantized network and the numbers that they stand for.

use anyhow::{Result, bail, ensure};

use super::tensor::Scales;
use super::{Builder, Tensor, Type};
use crate::graph::{Binary, Scaling, Unary, Value};

/// A number is `(integer − zero_point) × scale`. Both are single numbers, or lists along `axis`.
#[derive(Clone)]
pub(crate) struct Quantization {
    pub scale: Tensor,
    pub zero_point: Tensor,
    pub axis: i64,
}

impl Type {
    /// The lowest and the highest integer of a type that numbers are quantized to.
    fn quantized_range(self) -> Result<[f32; 2]> {
        Ok(match self {
            Self::I8 => [i8::MIN, i8::MAX].map(f32::from),
            Self::U8 => [u8::MIN, u8::MAX].map(f32::from),
            Self::I16 => [i16::MIN, i16::MAX].map(f32::from),
            Self::U16 => [u16::MIN, u16::MAX].map(f32::from),
            _ => bail!("numbers cannot be quantized to {self}"),
        })
    }
}

impl Builder {
    /// The nearest integers, in the type of the zero point.
    pub fn quantize(&mut self, x: &Tensor, quantization: &Quantization) -> Result<Tensor> {
        let (ty, value) = (quantization.zero_point.ty, self.float_value(x)?);
        let [low, high] = ty.quantized_range()?;
        let integers = if let Some([numbers, integers]) = self.scalings(quantization) {
            self.graph.requantize(value, numbers, integers)?
        } else {
            let [scale, zero_point] = self.broadcast_along(x, quantization)?;
            let steps = self.graph.binary(Binary::Div, value, scale)?;
            let rounded = self.apply(Unary::Round, steps)?;
            let shifted = self.graph.binary(Binary::Add, rounded, zero_point)?;
            self.clip(shifted, low, high)?
        };
        self.tensor(ty, integers)
    }

    /// The numbers that integers stand for.
    pub fn dequantize(&mut self, x: &Tensor, quantization: &Quantization) -> Result<Tensor> {
        let Quantization { scale, zero_point, axis } = quantization;
        ensure!(
            !x.ty.is_float() && x.ty == zero_point.ty,
            "it has {} and a zero point of {}",
            x.ty,
            zero_point.ty
        );
        // A bias has 32 bits, of which a float keeps enough.
        let floats = self.cast(x, Type::F32)?;
        let value = self.value(&floats)?;
        if let Some([numbers, integers]) =
            self.scalings(quantization).filter(|_| x.exact().is_none())
        {
            let result = self.graph.requantize(value, integers, numbers)?;
            return self.tensor(Type::F32, result);
        }
        let [factor, zero] = self.broadcast_along(x, quantization)?;
        let levels = self.graph.binary(Binary::Sub, value, zero)?;
        let result = match self.constants(scale) {
            // The zero point is computed, as in dynamic quantization.
            Some(&[scale])
                if x.ty.size() == 1 && x.exact().is_none() && scale.is_normal() && scale > 0.0 =>
            {
                let whole = Scaling {
                    scale: 1.0,
                    offset: 0.0,
                    range: [-crate::graph::MAX_LEVEL, crate::graph::MAX_LEVEL],
                };
                self.graph.requantize(levels, whole, Scaling { scale, ..whole })?
            }
            _ => self.graph.binary(Binary::Mul, levels, factor)?,
        };
        let values = self.constants(scale).filter(|_| x.exact().is_some() && x.ty.size() == 1);
        let scales =
            values.map(|values| Scales { values: values.into(), axis: x.axis(*axis).unwrap_or(0) });
        Ok(Tensor { scales, ..self.tensor(Type::F32, result)? })
    }

    /// What the levels stand for as numbers, and as integers, if one 8-bit constant quantization
    /// covers the whole tensor.
    fn scalings(
        &self,
        Quantization { scale, zero_point, .. }: &Quantization,
    ) -> Option<[Scaling; 2]> {
        let is_single =
            scale.elements() == 1 && zero_point.elements() == 1 && zero_point.ty.size() == 1;
        let (scale, zero) = (self.uniform(scale).filter(|_| is_single)?, self.uniform(zero_point)?);
        let range = zero_point.ty.quantized_range().ok()?.map(|bound| bound - zero);
        Some([Scaling { scale, offset: 0.0, range }, Scaling { scale: 1.0, offset: zero, range }])
    }

    /// The scale and the zero point, in shapes that broadcast to that of `x`.
    fn broadcast_along(&mut self, x: &Tensor, quantization: &Quantization) -> Result<[Value; 2]> {
        let mut along = |list: &Tensor| {
            let mut shape = vec![1; x.rank()];
            if list.elements() > 1 {
                let axis = x.axis(quantization.axis)?;
                ensure!(
                    list.shape == [x.shape[axis]],
                    "{:?} scales or zero points do not fit axis {axis} of {:?}",
                    list.shape,
                    x.shape
                );
                shape[axis] = x.shape[axis];
            }
            let list = self.reshape(list, &shape)?;
            self.value(&list)
        };
        Ok([along(&quantization.scale)?, along(&quantization.zero_point)?])
    }
}
