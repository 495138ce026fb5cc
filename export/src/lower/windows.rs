//! Convolutions, pooling, and the padding and transposition of their images.

use anyhow::Result;
use rlopt::format::{Kind, Margins, Op, PANEL, QUAD, Sweep, TILE, flags};

use super::dense::{in_order, pack};
use super::{Lowering, Place, op};
use crate::graph::{Conv, Node, Padding, Window};

fn padded<T: Copy + Default>(values: &[T]) -> Vec<T> {
    let mut values = values.to_vec();
    values.resize(values.len().next_multiple_of(PANEL), T::default());
    values
}

/// The weights of each `width` outputs together, in the order of [`pack`].
fn pack_apart<T: Copy + Default>(
    weights: &[T],
    cols: usize,
    slots: &[Option<usize>],
    width: usize,
    group: usize,
) -> Vec<T> {
    let all = cols.next_multiple_of(PANEL);
    let packed = pack(weights, [cols, all], slots, group);
    let part = |first: usize| {
        packed.chunks(all * group).flat_map(move |line| &line[first * group..][..width * group])
    };
    (0..all).step_by(width).flat_map(part).copied().collect()
}

/// What a window covers of an image, as runs of elements that lie side by side.
struct Runs {
    /// The distance from the window's start to each.
    taps: Vec<u32>,
    length: usize,
}

impl Runs {
    fn of_pixels(window: Window, image: &[usize]) -> Self {
        Self {
            taps: window.offsets(image[2]).map(|pixel| (pixel * image[3]) as u32).collect(),
            length: image[3],
        }
    }

    /// As few runs as there can be.
    fn longest(window: Window, image: &[usize]) -> Self {
        let Self { taps, length } = Self::of_pixels(window, image);
        let joined = |count: &usize| {
            taps.chunks(*count).all(|run| run.windows(2).all(|it| it[1] - it[0] == length as u32))
        };
        let pixels = [window.taps(), window.size[1]].into_iter().find(joined).unwrap_or(1);
        Self { taps: taps.iter().step_by(pixels).copied().collect(), length: pixels * length }
    }
}

impl Lowering<'_> {
    pub(super) fn conv(&mut self, node: &Node, conv: &Conv) -> Result<Place> {
        let (image, cols) = (self.graph.shape(node.args[0]), node.cols());
        let mut runs = if conv.is_depthwise {
            Runs::of_pixels(conv.window, image)
        } else {
            Runs::longest(conv.window, image)
        };
        let mut layer = Op { params: conv.clip, ..Op::default() };
        layer.args[3] = self.file.weights(&padded(&conv.bias))?;
        let depthwise_weights = || conv.weights.chunks(cols).flat_map(padded);

        let kind;
        if let Some(scales) = &conv.scales {
            layer.args[0] = self.levels(node.args[0])?;
            layer.args[4] = self.file.weights(&padded(scales))?;
            layer.flags = if conv.rounds { flags::REQUANTIZE } else { 0 };
            (kind, layer.args[2]) = if conv.is_depthwise {
                let weights: Vec<i16> = depthwise_weights().map(|weight| weight as i16).collect();
                (Kind::DepthwiseI8, self.file.weights(&weights)?)
            } else {
                (Kind::ConvI8, self.file.weights(&integer_weights(conv, &mut runs))?)
            };
        } else {
            layer.args[0] = self.address(node.args[0])?;
            if let Some(&residual) = node.args.get(1) {
                (layer.flags, layer.args[4]) = (flags::RESIDUAL, self.address(residual)?);
            }
            let slots = in_order(conv.weights.len() / cols);
            let is_one_row = node.rows() == 1 && slots.len() == runs.length && !conv.is_depthwise;
            if is_one_row && layer.flags == 0 && conv.clip[1] == f32::INFINITY {
                // The kernels of convolutions would compute a whole block of pixels.
                let weights = pack(&conv.weights, [cols, cols.next_multiple_of(PANEL)], &slots, 1);
                let args = [layer.args[0], self.file.weights(&weights)?, layer.args[3]];
                let dense = Op {
                    flags: flags::FUSED,
                    params: [conv.clip[0], 0.0],
                    ..op(Kind::DenseF32, 1, cols, slots.len())
                };
                return self.emit(dense, &args, 4 * cols).map(Place::Floats);
            }
            (kind, layer.args[2]) = if conv.is_depthwise {
                (Kind::Depthwise, self.file.weights(&depthwise_weights().collect::<Vec<_>>())?)
            } else {
                (Kind::Conv, self.file.weights(&pack_apart(&conv.weights, cols, &slots, PANEL, 1))?)
            };
        }
        layer.kind = kind as u32;
        let input_size = if conv.scales.is_some() { 2 } else { 4 };
        let address = self.sweep(
            layer,
            node,
            conv.window,
            &runs,
            [input_size, if conv.rounds { 2 } else { 4 }],
        )?;
        Ok(if conv.rounds { Place::Levels(address) } else { Place::Floats(address) })
    }

    pub(super) fn pool(&mut self, node: &Node, window: Window, maximum: bool) -> Result<u32> {
        let mut pool = Op {
            kind: Kind::Pool as u32,
            flags: if maximum { flags::MAXIMUM } else { 0 },
            ..Op::default()
        };
        pool.args[0] = self.address(node.args[0])?;
        self.sweep(
            pool,
            node,
            window,
            &Runs::of_pixels(window, self.graph.shape(node.args[0])),
            [4, 4],
        )
    }

    /// Emits `layer` for each image of the batch. The sizes are of an input and of a result.
    fn sweep(
        &mut self,
        layer: Op,
        node: &Node,
        window: Window,
        runs: &Runs,
        [input_size, size]: [usize; 2],
    ) -> Result<u32> {
        let image = self.graph.shape(node.args[0]);
        let (mut images, mut width) = (image[0], window.positions(image)[1]);
        if window == Window::POINT {
            (images, width) = (1, node.rows());
        }
        let sweep = Sweep {
            width: width as u32,
            pixel_step: (window.strides[1].min(image[2]) * image[3]) as u32,
            line_step: (window.strides[0].min(image[1]) * image[2] * image[3]) as u32,
        };
        let table = [bytemuck::cast_slice(&[sweep]), &runs.taps[..]].concat();
        let out = self.file.buffer(size * node.elements())?;
        for index in 0..images {
            let start = |address: u32, size: usize, elements: usize| {
                address + (index * size * elements / images) as u32
            };
            let mut op = Op {
                variant: runs.taps.len() as u32,
                out: start(out, size, node.elements()),
                ..layer
            };
            (op.rows, op.cols, op.depth) =
                ((node.rows() / images) as u32, node.cols() as u32, runs.length as u32);
            op.args[0] = start(op.args[0], input_size, self.graph.elements(node.args[0]));
            op.args[1] = self.file.table(&table)?;
            if node.args.len() > 1 {
                op.args[4] = start(op.args[4], 4, node.elements());
            }
            self.file.push(op)?;
        }
        Ok(out)
    }

    pub(super) fn pad(
        &mut self,
        node: &Node,
        [[top, bottom], [left, right]]: Padding,
        filling: f32,
    ) -> Result<Place> {
        let (image, x) = (self.graph.shape(node.args[0]), node.args[0]);
        let levels = self.level_addresses.get(&x).copied().filter(|_| filling == 0.0);
        let (input, size) = match levels {
            Some(address) => (address, 2),
            None => (self.address(x)?, 4),
        };
        let (channels, line) = (image[3], node.shape[2] * image[3]);
        let margins = Margins {
            before: (top * line + left * channels) as u32,
            after: (bottom * line + right * channels) as u32,
        };
        let out = self.file.buffer(size * node.elements())?;
        for index in 0..image[0] {
            let start = |address: u32, elements: usize| {
                address + (index * size * elements / image[0]) as u32
            };
            let args =
                [start(input, self.graph.elements(x)), self.file.table(&[margins])?, 0, 0, 0];
            self.file.push(Op {
                flags: levels.map_or(0, |_| flags::LEVELS),
                out: start(out, node.elements()),
                args,
                params: [filling, 0.0],
                ..op(Kind::Pad, image[1], image[2] * channels, line)
            })?;
        }
        Ok(if levels.is_some() { Place::Levels(out) } else { Place::Floats(out) })
    }

    /// Transposes each of the matrices in a node's argument.
    pub(super) fn transpose(
        &mut self,
        node: &Node,
        [matrices, rows, cols]: [usize; 3],
    ) -> Result<Place> {
        if rows == 1 || cols == 1 {
            return self.place(node.args[0]);
        }
        let input = self.address(node.args[0])?;
        self.emit(op(Kind::Transpose, rows, cols, matrices), &[input], 4 * node.elements())
            .map(Place::Floats)
    }
}

/// The weights in the order of `ConvI8`. Without its zero point a weight may have nine bits. It is
/// then the sum of several, and the runs are repeated for those.
fn integer_weights(conv: &Conv, runs: &mut Runs) -> Vec<i8> {
    let (mut rest, mut parts) = (conv.weights.clone(), Vec::<i8>::new());
    while parts.is_empty() || rest.iter().any(|&weight| weight != 0.0) {
        for weight in &mut rest {
            parts.push(*weight as i8);
            *weight -= f32::from(*weight as i8);
        }
    }
    runs.taps = runs.taps.repeat(parts.len() / rest.len());
    let length = runs.length;
    let of_run = |run: usize| {
        (0..length.next_multiple_of(QUAD)).map(move |at| (at < length).then_some(run * length + at))
    };
    let slots: Vec<_> = (0..runs.taps.len()).flat_map(of_run).collect();
    pack_apart(&parts, conv.bias.len(), &slots, TILE, QUAD)
}
