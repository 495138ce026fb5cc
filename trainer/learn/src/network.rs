//! Dense layers with ReLUs between them.

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rlopt_export::graph::Dense;
use tch::Tensor;

use crate::{Arrays, Random};

/// A network from normalised features to a logit for each action.
pub struct Network {
    /// Each layer's weights (inputs × outputs), then its bias.
    parameters: Vec<Tensor>,
}

impl Network {
    /// A network with these sizes, from the inputs to the actions.
    pub fn new(sizes: &[usize], random: &mut Random) -> Self {
        // These networks are too small to gain from threads, which would also make sums, and so
        // the trained model, depend on the number of cores.
        tch::set_num_threads(1);
        let mut parameters = Vec::new();
        for layer in sizes.windows(2) {
            let (inputs, outputs) = (layer[0], layer[1]);
            let bound = (3.0 / inputs as f32).sqrt();
            let weights: Vec<f32> =
                (0..inputs * outputs).map(|_| random.random_range(-bound..bound)).collect();
            parameters.push(Tensor::from_slice(&weights).reshape([inputs as i64, outputs as i64]));
            parameters.push(Tensor::from_slice(&vec![0f32; outputs]));
        }
        Self {
            parameters: parameters
                .iter()
                .map(|parameter| parameter.set_requires_grad(true))
                .collect(),
        }
    }

    pub(crate) fn parameters(&self) -> &[Tensor] {
        &self.parameters
    }

    /// The logits for each row of inputs.
    pub(crate) fn forward(&self, inputs: &Tensor) -> Tensor {
        // Inputs lie between 0 and 1, and centred ones train faster. `layers` folds this away.
        let mut x = inputs - 0.5;
        for (index, layer) in self.parameters.chunks(2).enumerate() {
            x = layer[1].addmm(&if index == 0 { x } else { x.relu() }, &layer[0]);
        }
        x
    }

    /// The same function, as layers for export.
    pub fn layers(&self) -> Result<Vec<Dense>> {
        let count = self.parameters.len() / 2;
        let mut layers = Vec::new();
        for (index, layer) in self.parameters.chunks(2).enumerate() {
            let (weights, mut bias) = (values(&layer[0])?, values(&layer[1])?);
            if index == 0 {
                let outputs = bias.len();
                weights
                    .iter()
                    .enumerate()
                    .for_each(|(i, weight)| bias[i % outputs] -= 0.5 * weight);
            }
            layers.push(Dense { weights, bias, relu: index + 1 < count });
        }
        Ok(layers)
    }

    /// Adds the parameters to a checkpoint.
    pub fn save(&self, arrays: &mut Arrays) -> Result<()> {
        save("network", &self.parameters, arrays)
    }

    /// Takes the parameters from a checkpoint of a network with the same sizes.
    pub fn load(&mut self, arrays: &Arrays) -> Result<()> {
        load("network", &mut self.parameters, arrays)
    }
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(Vec::try_from(tensor.detach().flatten(0, -1))?)
}

pub(crate) fn save(prefix: &str, tensors: &[Tensor], arrays: &mut Arrays) -> Result<()> {
    for (index, tensor) in tensors.iter().enumerate() {
        arrays.insert(format!("{prefix}.{index}"), values(tensor)?);
    }
    Ok(())
}

pub(crate) fn load(prefix: &str, tensors: &mut [Tensor], arrays: &Arrays) -> Result<()> {
    for (index, tensor) in tensors.iter_mut().enumerate() {
        let name = format!("{prefix}.{index}");
        let stored = arrays.get(&name).with_context(|| format!("the array {name} is missing"))?;
        ensure!(stored.len() == tensor.numel(), "the array {name} has the wrong size");
        let stored = Tensor::from_slice(stored).reshape(tensor.size());
        tch::no_grad(|| tensor.copy_(&stored));
    }
    Ok(())
}
