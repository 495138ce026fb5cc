//! Dense layers with ReLUs between them.

use anyhow::Result;
use rand::RngExt;
use rlopt_export::graph::Dense;
use tch::Tensor;

use crate::{Arrays, Random, tensors};

/// A network as it is exported.
pub type Layers = Vec<Dense>;

/// A network's sizes.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Normalised features. Each `x` enters as `x` and `x²`.
    pub features: usize,
    /// Whether it also enters as `√x`.
    pub roots: bool,
    /// The hidden layers.
    pub hidden: Vec<usize>,
    /// The outputs: for a policy, its actions.
    pub outputs: usize,
}

/// A function of normalised features.
pub struct Network {
    shape: Shape,
    /// Each layer's weights (inputs × outputs), then its bias.
    parameters: Vec<Tensor>,
}

impl Network {
    /// A network with random weights.
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let inputs = shape.features * (2 + usize::from(shape.roots));
        let mut parameters = Vec::new();
        for layer in [&[inputs], &shape.hidden[..], &[shape.outputs]].concat().windows(2) {
            let (inputs, outputs) = (layer[0], layer[1]);
            let bound = (3.0 / inputs as f32).sqrt();
            let weights: Vec<f32> =
                (0..inputs * outputs).map(|_| random.random_range(-bound..bound)).collect();
            parameters.push(tensors::rows(&weights, outputs).set_requires_grad(true));
            parameters.push(tensors::rows(&vec![0.0; outputs], outputs).set_requires_grad(true));
        }
        Self { shape, parameters }
    }

    /// Another network of the same inputs, with other outputs.
    pub(crate) fn sibling(&self, outputs: usize, random: &mut Random) -> Self {
        Self::new(Shape { outputs, ..self.shape.clone() }, random)
    }

    /// The same function, with parameters of its own.
    pub fn duplicate(&self) -> Self {
        let parameters =
            self.parameters.iter().map(|parameter| parameter.detach().copy()).collect();
        Self { shape: self.shape.clone(), parameters }
    }

    /// Moves the parameters this share of the way to those of a network of the same shape.
    pub fn approach(&self, other: &Self, share: f64) {
        tch::no_grad(|| {
            for (ours, theirs) in self.parameters.iter().zip(&other.parameters) {
                ours.shallow_clone().copy_(&ours.lerp(theirs, share));
            }
        });
    }

    /// Its sizes.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub(crate) fn parameters(&self) -> &[Tensor] {
        &self.parameters
    }

    /// A matrix of normalised features.
    pub(crate) fn inputs(&self, values: &[f32]) -> Tensor {
        tensors::rows(values, self.shape.features)
    }

    /// The outputs for each row of normalised features.
    pub(crate) fn forward(&self, x: &Tensor) -> Tensor {
        let powers =
            [Some(x.shallow_clone()), Some(x.square()), self.shape.roots.then(|| x.sqrt())];
        // These lie between 0 and 1, and centred inputs train faster. `layers` folds this away.
        let mut x = Tensor::cat(&powers.into_iter().flatten().collect::<Vec<_>>(), 1) - 0.5;
        for (index, layer) in self.parameters.chunks(2).enumerate() {
            x = layer[1].addmm(&if index == 0 { x } else { x.relu() }, &layer[0]);
        }
        x
    }

    /// The same without gradients, row by row.
    pub fn outputs(&self, inputs: &[f32]) -> Vec<f32> {
        tensors::values(&tch::no_grad(|| self.forward(&self.inputs(inputs))))
    }

    /// The same function, for export.
    pub fn layers(&self) -> Layers {
        let count = self.parameters.len() / 2;
        let layer = |(index, layer): (usize, &[Tensor])| {
            let (weights, mut bias) = (tensors::values(&layer[0]), tensors::values(&layer[1]));
            let outputs = bias.len();
            if index == 0 {
                weights
                    .iter()
                    .enumerate()
                    .for_each(|(i, weight)| bias[i % outputs] -= 0.5 * weight);
            }
            Dense { weights, bias, relu: index + 1 < count }
        };
        self.parameters.chunks(2).enumerate().map(layer).collect()
    }

    /// Adds the parameters to a checkpoint, under a name.
    pub fn save(&self, name: &str, arrays: &mut Arrays) {
        tensors::save(name, &self.parameters, arrays);
    }

    /// Takes them from a checkpoint of a network with the same shape.
    pub fn load(&self, name: &str, arrays: &Arrays) -> Result<()> {
        tensors::load(name, &self.parameters, arrays)
    }
}
