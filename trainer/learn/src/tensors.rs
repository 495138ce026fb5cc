//! Moves numbers to libtorch and back.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use rand::RngExt;
use rand::seq::SliceRandom;
use rlopt_export::graph::Dense;
use tch::{Device, Kind, Tensor};

use crate::{Arrays, Random, array};

/// A network as it is exported.
pub type Layers = Vec<Dense>;

/// A model that has parameters to learn.
pub trait Trainable {
    /// The parameters that an optimizer changes.
    fn parameters(&self) -> &[Tensor];
}

static DEVICE: LazyLock<Device> = LazyLock::new(|| {
    // These networks are too small to gain from threads, which would also make sums, and so the
    // trained model, depend on the number of cores.
    tch::set_num_threads(1);
    Device::cuda_if_available()
});

/// Whether networks train on a GPU.
pub fn uses_cuda() -> bool {
    DEVICE.is_cuda()
}

/// A matrix with `width` columns.
pub(crate) fn rows(values: &[f32], width: usize) -> Tensor {
    Tensor::from_slice(values).reshape([(values.len() / width) as i64, width as i64]).to(*DEVICE)
}

/// A tensor of another one's shape.
pub(crate) fn like(other: &Tensor, values: &[f32]) -> Tensor {
    rows(values, 1).reshape(other.size())
}

/// A new layer's random weights (inputs × outputs) and its bias.
pub(crate) fn layer(inputs: usize, outputs: usize, random: &mut Random) -> [Tensor; 2] {
    let bound = (3.0 / inputs as f32).sqrt();
    let weights: Vec<f32> =
        (0..inputs * outputs).map(|_| random.random_range(-bound..bound)).collect();
    [weights, vec![0.0; outputs]].map(|values| rows(&values, outputs).set_requires_grad(true))
}

/// Applies pairs of weights and bias as dense layers, with ReLUs between them.
pub(crate) fn perceptron(parameters: &[Tensor], x: &Tensor) -> Tensor {
    parameters.chunks(2).enumerate().fold(x.shallow_clone(), |x, (index, layer)| {
        layer[1].addmm(&if index == 0 { x } else { x.relu() }, &layer[0])
    })
}

/// Pairs of weights and bias as layers for export, without their ReLUs.
pub(crate) fn layers(parameters: &[Tensor]) -> Layers {
    let dense =
        |pair: &[Tensor]| Dense { weights: values(&pair[0]), bias: values(&pair[1]), relu: false };
    parameters.chunks(2).map(dense).collect()
}

/// Every element, row by row.
pub(crate) fn values(tensor: &Tensor) -> Vec<f32> {
    Vec::try_from(tensor.detach().flatten(0, -1).to(Device::Cpu)).expect("it is a vector of floats")
}

/// The mean of all elements.
pub(crate) fn mean(tensor: &Tensor) -> f64 {
    tensor.mean(Kind::Double).double_value(&[])
}

/// The indices below `total`, shuffled and split into `count` minibatches.
pub(crate) fn minibatches(total: usize, count: usize, random: &mut Random) -> Vec<Tensor> {
    let mut order: Vec<i64> = (0..total as i64).collect();
    order.shuffle(random);
    order
        .chunks(total.div_ceil(count).max(1))
        .map(|part| Tensor::from_slice(part).to(*DEVICE))
        .collect()
}

pub(crate) fn save(prefix: &str, tensors: &[Tensor], arrays: &mut Arrays) {
    for (index, tensor) in tensors.iter().enumerate() {
        arrays.insert(format!("{prefix}.{index}"), values(tensor));
    }
}

pub(crate) fn load(prefix: &str, tensors: &[Tensor], arrays: &Arrays) -> Result<()> {
    for (index, tensor) in tensors.iter().enumerate() {
        let name = format!("{prefix}.{index}");
        let stored = array(arrays, &name)?;
        ensure!(stored.len() == tensor.numel(), "the array {name} has the wrong size");
        tch::no_grad(|| tensor.shallow_clone().copy_(&like(tensor, stored)));
    }
    Ok(())
}
