//! Filters, pooling and padding. An image is `[batch, height, width, channels]`.

use anyhow::{Context, Result, ensure};

use super::tensor::count;
use super::{Builder, Tensor};
use crate::graph::{Binary, Filter, Padding, Value, Window};

/// The padding that gives a result of the image's size, divided by the strides. An odd pixel goes
/// after the image, or else before it.
pub(crate) fn same_padding(size: [usize; 2], window: Window, odd_after: bool) -> Padding {
    [0, 1].map(|axis| {
        let last_start = size[axis].saturating_sub(1) / window.strides[axis] * window.strides[axis];
        let total = (last_start + window.reach(axis)).saturating_sub(size[axis]);
        if odd_after { [total / 2, total.div_ceil(2)] } else { [total.div_ceil(2), total / 2] }
    })
}

/// What a tensor is padded with.
#[derive(Clone, Copy)]
pub(crate) enum Border {
    Constant,
    /// The element at the edge.
    Edge,
    /// The elements inside the edge, in reverse.
    Reflect,
    /// The same, with the edge.
    Symmetric,
    /// The elements at the other end.
    Wrap,
}

impl Builder {
    /// From weights of the shape `[outputs, height, width, inputs of a group]`.
    pub fn filter(
        &mut self,
        weights: &Tensor,
        bias: Option<&Tensor>,
        groups: usize,
    ) -> Result<Filter> {
        let outputs = *weights.shape.first().context("its weights are a scalar")?;
        let bias = bias.map_or(Ok(vec![0.0; outputs]), |bias| self.parameter(bias, "bias"))?;
        ensure!(bias.len() == outputs, "it has {} biases for {outputs} channels", bias.len());
        Ok(Filter {
            weights: self.parameter(weights, "weights")?,
            bias,
            groups,
            scales: weights.scales_along(0),
        })
    }

    /// The mean of each window. Of the padding, only the `counted` part adds to the divisor.
    pub fn average_pool(
        &mut self,
        x: Value,
        window: Window,
        padding: Padding,
        counted: Padding,
    ) -> Result<Value> {
        let sums = self.graph.sum_pool(x, window, padding)?;
        let counts = self.window_counts(x, sums, window, padding, counted)?;
        self.graph.binary(Binary::Div, sums, counts)
    }

    /// For each pixel of the `sums` over `x`, the pixels that count in its window.
    fn window_counts(
        &mut self,
        x: Value,
        sums: Value,
        window: Window,
        padding: Padding,
        counted: Padding,
    ) -> Result<Value> {
        let [down, across] = [0, 1].map(|axis| {
            let (before, size) = (padding[axis][0], self.graph.shape(x)[1 + axis]);
            let inside = before - counted[axis][0]..before + size + counted[axis][1];
            let count = |position: usize| {
                let pixels = (0..window.size[axis])
                    .map(|at| position * window.strides[axis] + at * window.dilations[axis]);
                pixels.filter(|pixel| inside.contains(pixel)).count()
            };
            Vec::from_iter((0..self.graph.shape(sums)[1 + axis]).map(count))
        });
        let counts: Vec<f32> =
            down.iter().flat_map(|a| across.iter().map(move |b| (a * b) as f32)).collect();
        ensure!(!counts.contains(&0.0), "a window has nothing but padding");
        if counts.iter().all(|&count| count == counts[0]) {
            return self.scalar(counts[0]);
        }
        self.graph.constant(counts, &[1, down.len(), across.len(), 1])
    }

    /// Adds elements before and after each axis, or removes them if their number is negative.
    /// `filling` is for a constant border, and is zero by default.
    pub fn pad(
        &mut self,
        x: &Tensor,
        pads: &[[i64; 2]],
        border: Border,
        filling: Option<&Tensor>,
    ) -> Result<Tensor> {
        ensure!(
            pads.len() == x.rank() && x.elements() > 0,
            "its pads do not fit the shape {:?}",
            x.shape
        );
        let filling = match filling {
            Some(filling) => self.reshape(filling, &[])?,
            None => self.number(x.ty, 0.0)?,
        };
        if let (Border::Constant, Some(number)) = (border, self.uniform(&filling))
            && let Some(padded) = self.pad_image(x, pads, number)?
        {
            return Ok(padded);
        }
        let mut x = x.clone();
        for (axis, pads) in pads.iter().enumerate().filter(|(_, pads)| **pads != [0; 2]) {
            // The border is that of what is left.
            let [first, removed] =
                pads.map(|pad| pad.min(0).unsigned_abs().try_into().unwrap_or(usize::MAX));
            let end = x.shape[axis].saturating_sub(removed);
            ensure!(first < end, "it removes a whole axis");
            x = self.take_range(&x, axis, first..end)?;
            let ([before, after], size) = (pads.map(|pad| pad.max(0)), x.shape[axis] as i64);
            let mut shape = x.shape.clone();
            shape[axis] = before.saturating_add(size).saturating_add(after).try_into()?;
            count(&shape)?;
            if let Border::Constant = border {
                // The filling is one more position, past the last.
                shape[axis] = 1;
                let slice = self.expand(&filling, &shape)?;
                x = self.concat(&[&x, &slice], axis)?;
            }
            let source = |at: i64| match border {
                _ if (0..size).contains(&at) => at,
                Border::Constant => size,
                Border::Edge => at.clamp(0, size - 1),
                Border::Wrap => at.rem_euclid(size),
                Border::Reflect => {
                    (size - 1) - (at.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs()
                }
                Border::Symmetric => at.rem_euclid(2 * size).min((-1 - at).rem_euclid(2 * size)),
            };
            x = self.take(
                &x,
                vec![(axis, (-before..size + after).map(|at| source(at) as usize).collect())],
            )?;
        }
        Ok(x)
    }

    /// Pads only the pixels of an image, if that is what `pads` asks for.
    fn pad_image(&mut self, x: &Tensor, pads: &[[i64; 2]], filling: f32) -> Result<Option<Tensor>> {
        const NONE: [i64; 2] = [0; 2];
        let (pixels, has_channels_first) = match *pads {
            [NONE, down, across, NONE] => ([down, across], false),
            [NONE, across, NONE] => ([NONE, across], false),
            [NONE, NONE, down, across] => ([down, across], true),
            [NONE, NONE, across] => ([NONE, across], true),
            _ => return Ok(None),
        };
        if pixels.as_flattened().iter().any(|&pad| pad < 0) || !x.ty.is_float() {
            return Ok(None);
        }
        let padding = pixels.map(|pads| pads.map(|pad| pad as usize));
        self.on_image(x, has_channels_first, |b, image| b.graph.pad(image, padding, filling))
            .map(Some)
    }

    /// Applies a function of images to a tensor that has one or two axes of pixels.
    pub fn on_image(
        &mut self,
        x: &Tensor,
        has_channels_first: bool,
        function: impl FnOnce(&mut Self, Value) -> Result<Value>,
    ) -> Result<Tensor> {
        ensure!(
            matches!(x.rank(), 3 | 4),
            "it is supported in one and two dimensions, not for the shape {:?}",
            x.shape
        );
        let mut image = self.value(x)?;
        if has_channels_first {
            image = self.graph.channels_last(image)?;
        }
        if let [batch, width, channels] = *self.graph.shape(image) {
            image = self.graph.reshape(image, &[batch, 1, width, channels])?;
        }
        let mut result = function(self, image)?;
        if let (3, &[batch, _, width, channels]) = (x.rank(), self.graph.shape(result)) {
            result = self.graph.reshape(result, &[batch, width, channels])?;
        }
        if has_channels_first {
            result = self.graph.channels_first(result)?;
        }
        self.tensor(x.ty, result)
    }
}
