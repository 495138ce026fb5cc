//! Convolutions and pooling, on images of the shape `[batch, height, width, channels]`.

use anyhow::{Context, Result, bail, ensure};

use super::levels::MAX_LEVEL;
use super::{Graph, Operation, Value, element_count};

/// The most pixels in a window.
const MAX_TAPS: usize = 1 << 16;
const UNBOUNDED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// The pixels that make one pixel of a result. Each pair is the vertical and the horizontal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// Its pixels.
    pub size: [usize; 2],
    /// From one window to the next.
    pub strides: [usize; 2],
    /// From one of its pixels to the next.
    pub dilations: [usize; 2],
}

impl Window {
    /// A window of one pixel, at every pixel.
    pub const POINT: Self = Self { size: [1; 2], strides: [1; 2], dilations: [1; 2] };

    /// Its number of pixels.
    pub fn taps(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// From its first pixel to just past its last, along an axis.
    pub fn reach(&self, axis: usize) -> usize {
        (self.size[axis] - 1) * self.dilations[axis] + 1
    }

    /// Refuses a window that the other methods could not take.
    pub fn check(&self) -> Result<()> {
        let all = [self.size, self.strides, self.dilations];
        let fits = all.as_flattened().iter().all(|number| (1..=MAX_TAPS).contains(number));
        ensure!(fits, "a window's size, strides and dilations must be from 1 to {MAX_TAPS}");
        ensure!(self.taps() <= MAX_TAPS, "a window has more than {MAX_TAPS} pixels");
        Ok(())
    }

    /// The height and the width of the result, on an image that the window fits in.
    pub(crate) fn positions(&self, image: &[usize]) -> [usize; 2] {
        [0, 1].map(|axis| (image[1 + axis] - self.reach(axis)) / self.strides[axis] + 1)
    }

    /// The distance in pixels from its start to each of its pixels, in an image of this width.
    pub(crate) fn offsets(&self, width: usize) -> impl Iterator<Item = usize> + use<> {
        let Self { size: [height, own_width], dilations: [down, across], .. } = *self;
        (0..height).flat_map(move |y| (0..own_width).map(move |x| y * down * width + x * across))
    }
}

/// The pixels to add before and after an image, vertically and horizontally.
pub type Padding = [[usize; 2]; 2];

/// The constants of a convolution.
#[derive(Clone, Debug)]
pub struct Filter {
    /// For each channel of the result, each pixel of the window, and each input of its group.
    pub weights: Vec<f32>,
    /// For each channel of the result.
    pub bias: Vec<f32>,
    /// The channels fall into this many groups, each of which sees only its own inputs.
    pub groups: usize,
    /// If the weights are quantized, the scale of each channel's.
    pub scales: Option<Vec<f32>>,
}

/// A convolution without padding or groups, unless each channel is a group.
#[derive(Clone, Debug)]
pub(crate) struct Conv {
    pub window: Window,
    pub is_depthwise: bool,
    /// For each pixel of the window, each input unless it is depthwise, and each result.
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
    /// If there are any, the input is levels and the weights are integers. Each channel's sum, with
    /// its bias, is multiplied by its scale.
    pub scales: Option<Vec<f32>>,
    /// Applied last, after the residual that a second argument is.
    pub clip: [f32; 2],
    /// Whether the result is then rounded to levels.
    pub rounds: bool,
}

impl Graph {
    /// Surrounds an image with a number.
    pub fn pad(&mut self, x: Value, padding: Padding, filling: f32) -> Result<Value> {
        let [batch, height, width, channels] = self.image(x)?;
        ensure!(!filling.is_nan(), "the padding is NaN");
        if padding == [[0; 2]; 2] {
            return Ok(x);
        }
        let grown = |size: usize, [before, after]: [usize; 2]| {
            size.saturating_add(before).saturating_add(after)
        };
        let shape = [batch, grown(height, padding[0]), grown(width, padding[1]), channels];
        let pad = |graph: &mut Self, x| graph.push(Operation::Pad(padding, filling), &[x], &shape);
        let is_level_zero = self
            .scaling(x)
            .is_some_and(|it| it.offset == filling && it.range[0] <= 0.0 && 0.0 <= it.range[1]);
        if is_level_zero && filling == 0.0 { self.move_elements(x, pad) } else { pad(self, x) }
    }

    /// The largest value of each window. The padding takes no part.
    pub fn max_pool(&mut self, x: Value, window: Window, padding: Padding) -> Result<Value> {
        window.check()?;
        let has_empty_windows =
            (0..2).any(|axis| padding[axis].iter().any(|&it| it >= window.reach(axis)));
        ensure!(!has_empty_windows, "its padding is as large as its window");
        self.move_elements(x, |graph, x| {
            let padded = graph.pad(x, padding, f32::NEG_INFINITY)?;
            graph.pool(padded, window, true)
        })
    }

    /// The sum of each window.
    pub fn sum_pool(&mut self, x: Value, window: Window, padding: Padding) -> Result<Value> {
        let padded = self.pad(x, padding, 0.0)?;
        self.pool(padded, window, false)
    }

    fn pool(&mut self, x: Value, window: Window, maximum: bool) -> Result<Value> {
        let shape = self.result_shape(x, window, self.node(x).cols())?;
        self.spend_work(element_count(&shape)? * window.taps())?;
        self.push(Operation::Pool { window, maximum }, &[x], &shape)
    }

    /// A convolution, which is in integers if both the image and the weights are quantized.
    pub fn convolve(
        &mut self,
        x: Value,
        filter: &Filter,
        window: Window,
        padding: Padding,
    ) -> Result<Value> {
        let x = self.pad(x, padding, 0.0)?;
        let (inputs, outputs, groups) = (self.node(x).cols(), filter.bias.len(), filter.groups);
        let shape = self.result_shape(x, window, outputs)?;
        let divides = |channels: usize| channels.checked_rem(groups) == Some(0);
        ensure!(
            divides(inputs)
                && divides(outputs)
                && filter.weights.len()
                    == element_count(&[outputs, window.taps(), inputs / groups])?,
            "{} weights in {groups} groups do not map {inputs} channels to {outputs}",
            filter.weights.len()
        );
        ensure!(
            filter.scales.as_ref().is_none_or(|it| it.len() == outputs),
            "its scales do not fit its weights"
        );
        ensure!(
            filter.weights.iter().chain(&filter.bias).all(|x| x.is_finite()),
            "a weight or bias is infinite or NaN"
        );
        self.spend(filter.weights.len())?;
        self.spend_work(element_count(&shape[..3])? * filter.weights.len())?;

        if groups > 1 && groups == inputs {
            // With a depth multiplier, several results have the same input.
            let x = self.pick_channels(
                x,
                (0..outputs).map(|output| output / (outputs / inputs)).collect(),
            )?;
            return self.convolve_group(x, filter, 0..outputs, window, true);
        }
        let mut parts = Vec::new();
        for group in 0..groups {
            let share =
                |channels: usize| group * channels / groups..(group + 1) * channels / groups;
            let x = self.pick_channels(x, share(inputs).collect())?;
            parts.push(self.convolve_group(x, filter, share(outputs), window, false)?);
        }
        self.concat(&parts, 3)
    }

    fn convolve_group(
        &mut self,
        mut x: Value,
        filter: &Filter,
        outputs: std::ops::Range<usize>,
        window: Window,
        is_depthwise: bool,
    ) -> Result<Value> {
        let depth = filter.weights.len() / filter.bias.len();
        let of_input =
            |input| outputs.clone().map(move |output| filter.weights[output * depth + input]);
        let mut conv = Conv {
            window,
            is_depthwise,
            weights: (0..depth).flat_map(of_input).collect(),
            bias: filter.bias[outputs.clone()].to_vec(),
            scales: None,
            clip: UNBOUNDED,
            rounds: false,
        };
        if let (Some(input), Some(scales)) =
            (self.scaling(x).filter(|it| it.offset == 0.0), &filter.scales)
            && let Some(integers) = in_integers(&conv, input.scale, &scales[outputs.clone()])
        {
            (conv, x) = (integers, self.node(x).args[0]);
        }
        let shape = self.result_shape(x, window, outputs.len())?;
        self.push(Operation::Conv(conv), &[x], &shape)
    }

    fn pick_channels(&mut self, x: Value, channels: Vec<usize>) -> Result<Value> {
        let (rows, cols) = (self.node(x).rows(), self.node(x).cols());
        if channels.iter().copied().eq(0..cols) {
            return Ok(x);
        }
        let shape = self.with_cols(x, channels.len());
        element_count(&shape)?;
        let of_pixel =
            |pixel: usize| channels.iter().map(move |channel| (pixel * cols + channel) as u32);
        self.move_elements(x, |graph, x| {
            graph.select(x, (0..rows).flat_map(of_pixel).collect(), &shape)
        })
    }

    fn image(&self, x: Value) -> Result<[usize; 4]> {
        let shape = self.shape(x);
        shape
            .try_into()
            .ok()
            .with_context(|| format!("the shape {shape:?} is not that of an image"))
    }

    fn result_shape(&self, x: Value, window: Window, channels: usize) -> Result<[usize; 4]> {
        let image = self.image(x)?;
        window.check()?;
        if (0..2).any(|axis| window.reach(axis) > image[1 + axis]) {
            bail!("a window of {:?} does not fit in an image of {:?}", window.size, &image[1..3]);
        }
        let [height, width] = window.positions(&image);
        Ok([image[0], height, width, channels])
    }
}

/// The same convolution on levels of this scale, unless a sum could be too large to be exact.
fn in_integers(conv: &Conv, input_scale: f32, weight_scales: &[f32]) -> Option<Conv> {
    let weights = conv.weights.iter().zip(weight_scales.iter().cycle());
    let weights: Vec<f32> = weights.map(|(weight, scale)| (weight / scale).round()).collect();
    let scales: Vec<f32> = weight_scales.iter().map(|scale| input_scale * scale).collect();
    // The division recovers a bias that was an integer, but for the rounding of its float.
    let in_steps = |(bias, scale): (&f32, &f32)| {
        let steps = bias / scale;
        if (steps - steps.round()).abs() <= 4.0 * f32::EPSILON * steps.abs() {
            steps.round()
        } else {
            steps
        }
    };
    let bias: Vec<f32> = conv.bias.iter().zip(&scales).map(in_steps).collect();

    // A depthwise kernel sums in floats, and the others in 32-bit integers.
    let limit = f64::from(if conv.is_depthwise { 1 << f32::MANTISSA_DIGITS } else { i32::MAX });
    let largest_sum = |channel| {
        let own = weights[channel..].iter().step_by(scales.len());
        own.map(|weight| f64::from(weight.abs() * MAX_LEVEL)).sum::<f64>()
    };
    let is_exact = weights.iter().all(|weight| weight.abs() <= MAX_LEVEL)
        && bias.iter().chain(&scales).all(|x| x.is_finite())
        && (0..scales.len()).all(|channel| largest_sum(channel) <= limit);
    is_exact.then_some(Conv { weights, bias, scales: Some(scales), ..*conv })
}
