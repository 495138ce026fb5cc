//! Supervised fine-tuning, which maximises the likelihood of each token of the targets.

use std::path::Path;

use anyhow::Result;
use rlopt_learn::Random;
use tch::Tensor;

use crate::data::Example;
use crate::model::Model;
use crate::optimizer::Optimizer;
use crate::run::{Algorithm, Metrics};

/// A model that is being fine-tuned.
pub struct Supervised {
    model: Model,
    optimizer: Optimizer,
}

impl Supervised {
    /// The state before any step.
    pub fn new(model: Model) -> Self {
        Self { optimizer: Optimizer::new("model", &model), model }
    }
}

impl Algorithm for Supervised {
    fn step(&mut self, batch: &[&Example], learning_rate: f64, _: &mut Random) -> Result<Metrics> {
        let (sources, targets): (Vec<_>, Vec<_>) =
            batch.iter().map(|example| (&example.source[..], &example.target[..])).unzip();
        let model = &self.model;
        let states = model.states(model.encode(&sources, true), &targets, true);
        let logits = model.logits(&states);
        let labels = Tensor::from_slice(&targets.concat()).to(model.device());
        let loss = logits.cross_entropy_for_logits(&labels);
        self.optimizer.step(model, &loss, learning_rate)?;
        Ok(vec![
            ("loss", loss.double_value(&[])),
            ("accuracy", logits.accuracy_for_logits(&labels).double_value(&[])),
        ])
    }

    fn save(&self, checkpoint: &Path) -> Result<()> {
        self.optimizer.save(checkpoint)?;
        self.model.write(checkpoint)
    }

    fn load(&mut self, checkpoint: &Path) -> Result<()> {
        self.optimizer.load(checkpoint)
    }
}
