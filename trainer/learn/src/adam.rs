//! The Adam optimizer (Kingma and Ba, 2015).
//!
//! `tch` has one, but cannot save its state, and a resumed run must continue exactly.

use anyhow::Result;
use tch::Tensor;

use crate::{Arrays, Network, scalar, tensors};

const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

/// What has parameters to learn.
pub(crate) trait Trainable {
    fn parameters(&self) -> &[Tensor];
}

/// The optimizer's state for one network.
pub(crate) struct Adam {
    means: Vec<Tensor>,
    squares: Vec<Tensor>,
    steps: f32,
}

impl Adam {
    pub fn new(network: &impl Trainable) -> Self {
        let zeros = || network.parameters().iter().map(Tensor::zeros_like).collect();
        Self { means: zeros(), squares: zeros(), steps: 0.0 }
    }

    /// Moves the network's parameters down the gradient of `loss`.
    pub fn step(&mut self, network: &impl Trainable, loss: &Tensor, rate: f64) {
        self.descend(
            network,
            &Tensor::run_backward(&[loss], network.parameters(), false, false),
            rate,
        );
    }

    pub fn descend(&mut self, network: &impl Trainable, gradients: &[Tensor], rate: f64) {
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

    pub fn save(&self, name: &str, arrays: &mut Arrays) {
        arrays.insert(format!("{name}.steps"), vec![self.steps]);
        tensors::save(&format!("{name}.mean"), &self.means, arrays);
        tensors::save(&format!("{name}.square"), &self.squares, arrays);
    }

    pub fn load(&mut self, name: &str, arrays: &Arrays) -> Result<()> {
        self.steps = scalar(arrays, &format!("{name}.steps"))?;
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
