//! The Adam optimizer (Kingma and Ba, 2015).
//!
//! `tch` has one, but cannot save its state, and a resumed run must continue exactly.

use anyhow::Result;
use tch::Tensor;

use crate::{Arrays, Network, Trainable, scalar, tensors};

const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

/// The optimizer's state for one network.
pub struct Adam {
    means: Vec<Tensor>,
    squares: Vec<Tensor>,
    /// The number of steps so far, as a tensor so that it can be saved with the others.
    steps: Tensor,
}

impl Adam {
    /// The state before any step.
    pub fn new(network: &impl Trainable) -> Self {
        let zeros = || network.parameters().iter().map(Tensor::zeros_like).collect();
        Self { means: zeros(), squares: zeros(), steps: Tensor::from_slice(&[0f32]) }
    }

    /// Moves the network's parameters down the gradient of `loss`.
    pub fn step(&mut self, network: &impl Trainable, loss: &Tensor, rate: f64) {
        self.descend(
            network,
            &Tensor::run_backward(&[loss], network.parameters(), false, false),
            rate,
        );
    }

    /// Moves the network's parameters down gradients that are already known.
    pub fn descend(&mut self, network: &impl Trainable, gradients: &[Tensor], rate: f64) {
        self.steps += 1.0;
        let steps = self.steps.double_value(&[0]);
        let [mean_correction, square_correction] = DECAYS.map(|decay| 1.0 - decay.powf(steps));
        tch::no_grad(|| {
            for (index, gradient) in gradients.iter().enumerate() {
                let (mean, square) = (&mut self.means[index], &mut self.squares[index]);
                let _ = mean.lerp_(gradient, 1.0 - DECAYS[0]);
                let _ = square.lerp_(&gradient.square(), 1.0 - DECAYS[1]);
                let mut parameter = network.parameters()[index].shallow_clone();
                parameter -= &*mean * (rate / mean_correction)
                    / ((&*square / square_correction).sqrt() + EPSILON);
            }
        });
    }

    /// All of its state, by name. To write into these is to change it.
    pub fn tensors(&self) -> Vec<(String, Tensor)> {
        let mut all = vec![("steps".into(), self.steps.shallow_clone())];
        for (name, tensors) in [("mean", &self.means), ("square", &self.squares)] {
            let named = |(index, tensor): (usize, &Tensor)| {
                (format!("{name}.{index}"), tensor.shallow_clone())
            };
            all.extend(tensors.iter().enumerate().map(named));
        }
        all
    }

    pub(crate) fn save(&self, name: &str, arrays: &mut Arrays) {
        arrays.insert(format!("{name}.steps"), tensors::values(&self.steps));
        tensors::save(&format!("{name}.mean"), &self.means, arrays);
        tensors::save(&format!("{name}.square"), &self.squares, arrays);
    }

    pub(crate) fn load(&mut self, name: &str, arrays: &Arrays) -> Result<()> {
        self.steps = Tensor::from_slice(&[scalar(arrays, &format!("{name}.steps"))?]);
        tensors::load(&format!("{name}.mean"), &self.means, arrays)?;
        tensors::load(&format!("{name}.square"), &self.squares, arrays)
    }
}

/// A network that an algorithm fits to targets of its own.
pub(crate) struct Regression {
    pub network: Network,
    adam: Adam,
}

impl Regression {
    pub fn new(network: Network) -> Self {
        Self { adam: Adam::new(&network), network }
    }

    /// One step down the mean squared error, which it returns.
    pub fn step(&mut self, inputs: &Tensor, targets: &Tensor, rate: f64) -> f64 {
        let loss = self.network.forward(inputs).mse_loss(targets, tch::Reduction::Mean);
        self.adam.step(&self.network, &loss, rate);
        loss.double_value(&[])
    }

    pub fn save(&self, name: &str, arrays: &mut Arrays) {
        self.network.save(name, arrays);
        self.adam.save(&format!("{name}.adam"), arrays);
    }

    pub fn load(&mut self, name: &str, arrays: &Arrays) -> Result<()> {
        self.network.load(name, arrays)?;
        self.adam.load(&format!("{name}.adam"), arrays)
    }
}
