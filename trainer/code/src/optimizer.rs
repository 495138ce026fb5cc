//! Adam with clipped gradients, whose state is kept in a checkpoint.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rlopt_learn::Trainable;
use rlopt_learn::adam::Adam;
use tch::Tensor;

use crate::model::weights;

/// The name of each optimizer that a checkpoint may hold.
pub(crate) const NAMES: [&str; 2] = ["model", "value_head"];
const MAX_GRADIENT_NORM: f64 = 1.0;

/// The file of the optimizer with this name.
pub(crate) fn file(checkpoint: &Path, name: &str) -> PathBuf {
    checkpoint.join(format!("optimizer.{name}.safetensors"))
}

pub(crate) struct Optimizer {
    name: &'static str,
    adam: Adam,
}

impl Optimizer {
    pub fn new(name: &'static str, network: &impl Trainable) -> Self {
        assert!(NAMES.contains(&name), "old checkpoints would keep the state of {name}");
        Self { name, adam: Adam::new(network) }
    }

    pub fn step(
        &mut self,
        network: &impl Trainable,
        loss: &Tensor,
        learning_rate: f64,
    ) -> Result<()> {
        let mut gradients = Tensor::run_backward(&[loss], network.parameters(), false, false);
        let norms: Vec<_> = gradients.iter().map(Tensor::norm).collect();
        let norm = Tensor::stack(&norms, 0).norm().double_value(&[]);
        ensure!(norm.is_finite(), "training has diverged; lower --learning-rate");
        if norm > MAX_GRADIENT_NORM {
            for gradient in &mut gradients {
                *gradient = &*gradient * (MAX_GRADIENT_NORM / norm);
            }
        }
        self.adam.descend(network, &gradients, learning_rate);
        Ok(())
    }

    fn file(&self, checkpoint: &Path) -> PathBuf {
        file(checkpoint, self.name)
    }

    pub fn save(&self, checkpoint: &Path) -> Result<()> {
        let state = self.adam.tensors();
        weights::write(
            &self.file(checkpoint),
            state.iter().map(|(name, tensor)| (&name[..], tensor)),
        )
    }

    pub fn load(&mut self, checkpoint: &Path) -> Result<()> {
        let state = self.adam.tensors();
        weights::restore(
            &self.file(checkpoint),
            state.iter().map(|(name, tensor)| (&name[..], tensor)),
        )
    }
}
