//! The Adam optimizer (Kingma and Ba, 2015).
//!
//! `tch` has one, but cannot save its state, and a resumed run must continue exactly.

use anyhow::{Context, Result};
use tch::Tensor;

use crate::Arrays;
use crate::network::{self, Network};

const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

/// The optimizer's state for one network.
pub struct Adam {
    means: Vec<Tensor>,
    squares: Vec<Tensor>,
    steps: f32,
}

impl Adam {
    /// The state before any step.
    pub fn new(network: &Network) -> Self {
        let zeros = || network.parameters().iter().map(Tensor::zeros_like).collect();
        Self { means: zeros(), squares: zeros(), steps: 0.0 }
    }

    /// Moves the network's parameters down the gradient of `loss`.
    pub(crate) fn step(&mut self, network: &Network, loss: &Tensor, rate: f64) {
        let gradients = Tensor::run_backward(&[loss], network.parameters(), false, false);
        self.steps += 1.0;
        let [mean_share, square_share] = DECAYS.map(|decay| 1.0 - decay.powf(self.steps.into()));
        tch::no_grad(|| {
            for (index, gradient) in gradients.iter().enumerate() {
                let (mean, square) = (&mut self.means[index], &mut self.squares[index]);
                *mean = mean.lerp(gradient, 1.0 - DECAYS[0]);
                *square = square.lerp(&gradient.square(), 1.0 - DECAYS[1]);
                let mut parameter = network.parameters()[index].shallow_clone();
                parameter -=
                    &*mean * (rate / mean_share) / ((&*square / square_share).sqrt() + EPSILON);
            }
        });
    }

    /// Adds the state to a checkpoint.
    pub fn save(&self, arrays: &mut Arrays) -> Result<()> {
        arrays.insert("adam.steps".into(), vec![self.steps]);
        network::save("adam.mean", &self.means, arrays)?;
        network::save("adam.square", &self.squares, arrays)
    }

    /// Takes the state from a checkpoint.
    pub fn load(&mut self, arrays: &Arrays) -> Result<()> {
        self.steps = *arrays
            .get("adam.steps")
            .and_then(|steps| steps.first())
            .context("the array adam.steps is missing")?;
        network::load("adam.mean", &mut self.means, arrays)?;
        network::load("adam.square", &mut self.squares, arrays)
    }
}
