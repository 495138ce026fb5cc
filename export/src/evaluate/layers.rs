//! What convolutions, pooling, recurrent layers and trees mean.

use crate::graph::{Cell, Conv, Forest, Padding, Recurrent, Test, TreeNode, Window};

/// Clamps to a range, in which NaN becomes the lowest level, and rounds.
pub(crate) fn level(x: f32, [low, high]: [f32; 2]) -> f32 {
    x.max(low).min(high).round_ties_even() + 0.0
}

pub(super) fn pad(
    image: &[f32],
    shape: &[usize],
    [[top, bottom], [left, right]]: Padding,
    filling: f32,
) -> Vec<f32> {
    let (height, width, channels) = (shape[1], shape[2], shape[3]);
    let mut padded = Vec::new();
    let fill = |padded: &mut Vec<f32>, pixels: usize| {
        padded.resize(padded.len() + pixels * channels, filling)
    };
    for one in image.chunks(height * width * channels) {
        fill(&mut padded, top * (left + width + right));
        for line in one.chunks(width * channels) {
            fill(&mut padded, left);
            padded.extend(line);
            fill(&mut padded, right);
        }
        fill(&mut padded, bottom * (left + width + right));
    }
    padded
}

/// For each pixel of the result, the pixels of its window.
fn windows<'a>(
    image: &'a [f32],
    shape: &[usize],
    window: Window,
) -> impl Iterator<Item = Vec<&'a [f32]>> {
    let ([lines, pixels], &[_, height, width, channels]) = (window.positions(shape), shape) else {
        unreachable!("a window is only built on an image")
    };
    image.chunks(height * width * channels).flat_map(move |one| {
        (0..lines * pixels).map(move |at| {
            let start = at / pixels * window.strides[0] * width + at % pixels * window.strides[1];
            window
                .offsets(width)
                .map(|offset| &one[(start + offset) * channels..][..channels])
                .collect()
        })
    })
}

pub(super) fn pool(image: &[f32], shape: &[usize], window: Window, maximum: bool) -> Vec<f32> {
    let mut result = Vec::new();
    for pixels in windows(image, shape, window) {
        for channel in 0..shape[3] {
            let values = pixels.iter().map(|pixel| pixel[channel]);
            result.push(if maximum {
                values.fold(f32::NEG_INFINITY, f32::max)
            } else {
                values.sum()
            });
        }
    }
    result
}

pub(super) fn convolve(
    conv: &Conv,
    image: &[f32],
    shape: &[usize],
    residual: Option<&[f32]>,
) -> Vec<f32> {
    let (cols, mut result) = (conv.bias.len(), Vec::new());
    for pixels in windows(image, shape, conv.window) {
        let mut sums = vec![0.0f64; cols];
        let mut lines = conv.weights.chunks(cols);
        for pixel in pixels {
            if conv.is_depthwise {
                let products = pixel.iter().zip(lines.next().unwrap_or_default());
                sums.iter_mut()
                    .zip(products)
                    .for_each(|(sum, (&x, &weight))| *sum += f64::from(x) * f64::from(weight));
                continue;
            }
            for (&x, weights) in pixel.iter().zip(&mut lines) {
                sums.iter_mut()
                    .zip(weights)
                    .for_each(|(sum, &weight)| *sum += f64::from(x) * f64::from(weight));
            }
        }
        for (col, sum) in sums.into_iter().enumerate() {
            let scale = conv.scales.as_ref().map_or(1.0, |scales| scales[col]);
            let y =
                (sum as f32 + conv.bias[col]) * scale + residual.map_or(0.0, |it| it[result.len()]);
            result.push(if conv.rounds {
                level(y, conv.clip)
            } else {
                super::unary(super::Unary::Clip, conv.clip, y)
            });
        }
    }
    result
}

/// `inputs` is what each step's inputs add to the gates.
pub(super) fn recurrent(layer: &Recurrent, inputs: &[f32], state: &[f32]) -> Vec<f32> {
    let (cell, units) = (layer.cell, state.len() / layer.cell.states());
    let state: Vec<f64> = state.iter().map(|&x| x.into()).collect();
    let (mut hidden, mut memory) = (state[..units].to_vec(), state[units..].to_vec());
    let steps: Vec<&[f32]> = inputs.chunks(cell.gates() * units).collect();
    let mut result = vec![Vec::new(); steps.len()];
    let sigmoid = |x: f64| 1.0 / (1.0 + libm::exp(-x));
    for index in 0..steps.len() {
        let step = if layer.reverse { steps.len() - 1 - index } else { index };
        let input = |gate: usize, unit: usize| f64::from(steps[step][gate * units + unit]);
        let product = |gate: usize, unit: usize, state: &[f64]| {
            let weights = &layer.state_weights[(gate * units + unit) * units..][..units];
            let products = weights.iter().zip(state).map(|(&weight, x)| f64::from(weight) * x);
            f64::from(layer.state_bias[gate * units + unit]) + products.sum::<f64>()
        };
        let gate = |gate, unit| input(gate, unit) + product(gate, unit, &hidden);
        let reset: Vec<f64> = match cell {
            Cell::Gru => (0..units).map(|unit| sigmoid(gate(1, unit)) * hidden[unit]).collect(),
            _ => Vec::new(),
        };
        let next = |unit: usize| match cell {
            Cell::Plain => libm::tanh(gate(0, unit)),
            Cell::Relu => gate(0, unit).clamp(0.0, f64::INFINITY),
            Cell::Lstm => {
                memory[unit] = sigmoid(gate(2, unit)) * memory[unit]
                    + sigmoid(gate(0, unit)) * libm::tanh(gate(3, unit));
                memory[unit] = layer.cell_limit.map_or(memory[unit], |limit| {
                    memory[unit].clamp((-limit).into(), limit.into())
                });
                sigmoid(gate(1, unit)) * libm::tanh(memory[unit])
            }
            Cell::Gru | Cell::GruResetAfter => {
                let recalled = match cell {
                    Cell::Gru => product(2, unit, &reset),
                    _ => sigmoid(gate(1, unit)) * product(2, unit, &hidden),
                };
                let update = sigmoid(gate(0, unit));
                (1.0 - update) * libm::tanh(input(2, unit) + recalled) + update * hidden[unit]
            }
        };
        hidden = (0..units).map(next).collect();
        result[step].clone_from(&hidden);
    }
    result.concat().into_iter().chain(memory).map(|x| x as f32).collect()
}

pub(super) fn forest(forest: &Forest, row: &[f32]) -> Vec<f32> {
    let mut sums: Vec<f64> = forest.base.iter().map(|&x| x.into()).collect();
    for tree in &forest.trees {
        let mut node = &tree[tree.len() - 1];
        loop {
            let split = match node {
                TreeNode::Split(split) => split,
                TreeNode::Leaf(values) => {
                    break values.iter().for_each(|&(col, y)| sums[col] += f64::from(y));
                }
            };
            let value = row[split.column];
            let passes = match &split.test {
                _ if value.is_nan() => split.missing_passes,
                Test::AtMost(threshold) => value <= *threshold,
                Test::Among(values) => values.contains(&value),
            };
            node = &tree[split.next[usize::from(!passes)]];
        }
    }
    sums.into_iter().map(|sum| sum as f32).collect()
}
