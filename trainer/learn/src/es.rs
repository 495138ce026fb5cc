//! Evolution strategies with antithetic pairs (Salimans et al., 2017).
//!
//! Each pair moves the parameters one way and the opposite way, and both compile the same modules
//! with their likeliest actions. The difference in cost estimates the slope along that direction.

use anyhow::Result;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::adam::{Adam, Trainable};
use crate::environment::{Actor, Environment, Job};
use crate::{Algorithm, Arrays, Metrics, Network, Random, metrics, tensors};

/// The settings of evolution strategies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Directions that are tried in an iteration, each both ways.
    pub pairs: usize,
    /// How far each parameter moves.
    pub sigma: f64,
    /// Adam's step size.
    pub learning_rate: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { pairs: 6, sigma: 0.15, learning_rate: 0.03 }
    }
}

/// The state of evolution strategies.
pub struct Es {
    config: Config,
    adam: Adam,
}

impl Es {
    /// The state before any iteration.
    pub fn new(network: &Network, config: Config) -> Self {
        Self { config, adam: Adam::new(network) }
    }
}

impl Algorithm for Es {
    fn iterate(
        &mut self,
        network: &Network,
        environment: &mut dyn Environment,
        _: u64,
        random: &mut Random,
    ) -> Result<Metrics> {
        // Random signs serve as well as normal noise.
        let mut noise = |parameter: &Tensor| {
            let signs: Vec<f32> =
                (0..parameter.numel()).map(|_| if random.random() { 1.0 } else { -1.0 }).collect();
            tensors::rows(&signs, 1).reshape(parameter.size())
        };
        let directions: Vec<Vec<Tensor>> = (0..self.config.pairs)
            .map(|_| network.parameters().iter().map(&mut noise).collect())
            .collect();
        let moved = |direction: &[Tensor], distance: f64| {
            let copy = network.duplicate();
            for (parameter, direction) in copy.parameters().iter().zip(direction) {
                parameter.shallow_clone().copy_(&(parameter + direction * distance));
            }
            copy.layers()
        };
        let sigma = self.config.sigma;
        let networks: Vec<_> = directions
            .iter()
            .flat_map(|direction| [moved(direction, sigma), moved(direction, -sigma)])
            .collect();
        let job =
            |subject| Job { subject, actors: (0..networks.len()).map(Actor::Greedy).collect() };
        let jobs: Vec<Job> = environment.subjects()?.into_iter().map(job).collect();
        let groups = environment.roll(&networks, &jobs)?;

        let reference = groups.iter().map(|group| group.reference).sum::<f64>().max(1.0);
        let cost = |index: usize| {
            groups.iter().map(|group| group.trajectories[index].cost).sum::<f64>() / reference
        };
        let slopes: Vec<f64> =
            (0..directions.len()).map(|pair| cost(2 * pair) - cost(2 * pair + 1)).collect();
        let spread =
            (slopes.iter().map(|slope| slope * slope).sum::<f64>() / slopes.len() as f64).sqrt();
        if spread > 0.0 {
            let gradient = |index: usize| {
                directions
                    .iter()
                    .zip(&slopes)
                    .map(|(direction, slope)| &direction[index] * (slope / spread))
                    .sum()
            };
            let gradients: Vec<Tensor> = (0..network.parameters().len()).map(gradient).collect();
            self.adam.descend(network, &gradients, self.config.learning_rate);
        }
        Ok(metrics([("spread", spread)]))
    }

    fn save(&self, arrays: &mut Arrays) {
        self.adam.save("adam", arrays);
    }

    fn load(&mut self, arrays: &Arrays) -> Result<()> {
        self.adam.load("adam", arrays)
    }
}
