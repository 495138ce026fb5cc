//! Supervised fine-tuning: the likelihood of each target, token by token.

use std::path::Path;

use anyhow::Result;
use rlopt_learn::Random;
use tch::Tensor;

use crate::data::Example;
use crate::model::Model;
use crate::run::{Method, Optimizer, Row};

/// Its state.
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

impl Method for Supervised {
    fn step(&mut self, batch: &[&Example], rate: f64, _: &mut Random) -> Result<Row> {
        let (sources, targets): (Vec<_>, Vec<_>) =
            batch.iter().map(|example| (&example.source[..], &example.target[..])).unzip();
        let model = &self.model;
        let logits = model.logits(&model.states(model.encode(&sources, true), &targets, true));
        let tokens = Tensor::from_slice(&targets.concat()).to(model.device());
        let loss = logits.cross_entropy_for_logits(&tokens);
        self.optimizer.step(model, &loss, rate)?;
        Ok(vec![
            ("loss", loss.double_value(&[])),
            ("accuracy", logits.accuracy_for_logits(&tokens).double_value(&[])),
        ])
    }

    fn save(&self, folder: &Path) -> Result<()> {
        self.optimizer.save(folder)?;
        self.model.write(folder)
    }

    fn load(&mut self, folder: &Path) -> Result<()> {
        self.optimizer.load(folder)
    }
}
