//! Moves numbers to libtorch and back.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use rand::seq::SliceRandom;
use tch::{Device, Kind, Tensor};

use crate::{Arrays, Random, array};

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

/// A column of indices.
pub(crate) fn indices(values: &[u8]) -> Tensor {
    Tensor::from_slice(values).to_kind(Kind::Int64).unsqueeze(1).to(*DEVICE)
}

/// Every element, row by row.
pub(crate) fn values(tensor: &Tensor) -> Vec<f32> {
    Vec::try_from(tensor.detach().flatten(0, -1).to(Device::Cpu)).expect("it is a vector of floats")
}

/// The mean of all elements.
pub(crate) fn mean(tensor: &Tensor) -> f64 {
    tensor.mean(Kind::Double).double_value(&[])
}

/// The indices below `total`, shuffled and dealt into `count` parts.
pub(crate) fn deal(total: usize, count: usize, random: &mut Random) -> Vec<Tensor> {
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
        tch::no_grad(|| tensor.shallow_clone().copy_(&rows(stored, 1).reshape(tensor.size())));
    }
    Ok(())
}
