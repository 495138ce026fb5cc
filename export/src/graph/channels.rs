//! The order of an image's axes.
//!
//! The runtime keeps the channels last, and ONNX has them first. Each layer's result is therefore
//! wrapped in a `ChannelsFirst` node. What follows is built inside that node where it can be, so the
//! next layer finds the wrapper on top, and the two transpositions cancel.

use anyhow::{Result, ensure};

use super::{Graph, Operation, Value};

impl Graph {
    /// From `[batch, .., channels]` to `[batch, channels, ..]`.
    pub fn channels_first(&mut self, x: Value) -> Result<Value> {
        let mut shape = self.image_shape(x)?;
        shape[1..].rotate_right(1);
        self.push(Operation::ChannelsFirst, &[x], &shape)
    }

    /// From `[batch, channels, ..]` to `[batch, .., channels]`.
    pub fn channels_last(&mut self, x: Value) -> Result<Value> {
        let mut shape = self.image_shape(x)?;
        shape[1..].rotate_left(1);
        let node = self.node(x);
        match (&node.operation, &node.args[..]) {
            (Operation::ChannelsFirst, &[inner]) => Ok(inner),
            // Converters from TensorFlow transpose an image for ONNX themselves.
            (Operation::Select(indices), &[source])
                if indices.len() == self.elements(source)
                    && *indices == channels_first_indices(&shape) =>
            {
                self.reshape(source, &shape)
            }
            // Floats are transposed before they become levels, since the runtime moves only floats.
            (operation @ (Operation::Quantize { .. } | Operation::Dequantize(_)), &[inner])
                if matches!(operation, Operation::Dequantize(_))
                    || self.scaling(inner).is_none() =>
            {
                let operation = operation.clone();
                let moved = self.channels_last(inner)?;
                self.push(operation, &[moved], &shape)
            }
            _ => self.push(Operation::ChannelsLast, &[x], &shape),
        }
    }

    fn image_shape(&self, x: Value) -> Result<Vec<usize>> {
        let shape = self.shape(x);
        ensure!(shape.len() >= 3, "the shape {shape:?} is not that of an image");
        Ok(shape.to_vec())
    }

    /// The same image with its channels last, if that is how it is computed.
    pub(crate) fn stored_channels_last(&self, x: Value) -> Option<Value> {
        let node = self.node(x);
        matches!(node.operation, Operation::ChannelsFirst).then(|| node.args[0])
    }

    /// The operands of a function of elements with their channels last, if one that has the result's
    /// `shape` is computed that way.
    pub(super) fn operands_channels_last<const N: usize>(
        &mut self,
        mut operands: [Value; N],
        shape: &[usize],
    ) -> Result<Option<[Value; N]>> {
        let is_wrapped =
            |&x: &Value| self.stored_channels_last(x).is_some() && self.shape(x) == shape;
        if !operands.iter().any(is_wrapped) {
            return Ok(None);
        }
        for operand in &mut operands {
            let mut own = vec![1; shape.len() - self.shape(*operand).len()];
            own.extend(self.shape(*operand));
            let image = self.reshape(*operand, &own)?;
            *operand = self.channels_last(image)?;
        }
        Ok(Some(operands))
    }
}

/// From an element's index in an image with its channels first, to that in this shape with them last.
pub(super) fn stored_place(shape: &[usize]) -> impl Fn(u32) -> u32 + use<> {
    let [_, pixels, channels] = batch_pixels_channels(shape).map(|size| size as u32);
    move |index| {
        let within = index % (pixels * channels);
        index - within + within % pixels * channels + within / pixels
    }
}

/// The [`stored_place`] of each element.
pub(crate) fn channels_first_indices(shape: &[usize]) -> Vec<u32> {
    (0..shape.iter().product::<usize>() as u32).map(stored_place(shape)).collect()
}

/// The extents of an image that has its channels last.
pub(crate) fn batch_pixels_channels(shape: &[usize]) -> [usize; 3] {
    let last = shape.len() - 1;
    [shape[0], shape[1..last].iter().product(), shape[last]]
}
