//! Adam with clipped gradients, and its file.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rlopt_learn::adam::{Adam, Trainable};
use tch::Tensor;

use crate::model::weights;

/// Starts the name of its file in a checkpoint.
pub(super) const PREFIX: &str = "optimizer.";
const MAX_NORM: f64 = 1.0;

pub(crate) struct Optimizer {
    name: &'static str,
    adam: Adam,
}

impl Optimizer {
    pub fn new(name: &'static str, network: &impl Trainable) -> Self {
        Self { name, adam: Adam::new(network) }
    }

    pub fn step(&mut self, network: &impl Trainable, loss: &Tensor, rate: f64) -> Result<()> {
        let mut gradients = Tensor::run_backward(&[loss], network.parameters(), false, false);
        let norms: Vec<_> = gradients.iter().map(Tensor::norm).collect();
        let norm = Tensor::stack(&norms, 0).norm().double_value(&[]);
        ensure!(norm.is_finite(), "training has diverged; lower --learning-rate");
        if norm > MAX_NORM {
            gradients.iter_mut().for_each(|gradient| *gradient = &*gradient * (MAX_NORM / norm));
        }
        self.adam.descend(network, &gradients, rate);
        Ok(())
    }

    fn file(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{PREFIX}{}.safetensors", self.name))
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let state = self.adam.tensors();
        weights::write(&self.file(folder), state.iter().map(|(name, it)| (&name[..], it)))
    }

    pub fn load(&mut self, folder: &Path) -> Result<()> {
        let state = self.adam.tensors();
        weights::restore(&self.file(folder), state.iter().map(|(name, it)| (&name[..], it)))
    }
}
