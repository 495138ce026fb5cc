//! Evolution strategies with antithetic pairs (Salimans et al., 2017).
//!
//! Each pair moves the parameters one way and the opposite way, and both compile the same modules
//! with their likeliest actions. The difference in cost estimates the slope along that direction.

use anyhow::Result;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::Trainable;
use crate::adam::Adam;
use crate::environment::{Actor, Environment, Job};
use crate::{Algorithm, Arrays, Layers, Metrics, Network, Random, metrics, tensors};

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
    /// Whether each module gets directions of its own. That tries many more for the same work.
    pub per_module: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self { pairs: 6, sigma: 0.15, learning_rate: 0.03, per_module: false }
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

/// A random sign for each of the network's parameters. Signs serve as well as normal noise.
fn random_direction(network: &Network, random: &mut Random) -> Vec<Tensor> {
    let mut direction = Vec::new();
    for parameter in network.parameters() {
        let signs: Vec<f32> =
            (0..parameter.numel()).map(|_| if random.random() { 1.0 } else { -1.0 }).collect();
        direction.push(tensors::like(parameter, &signs));
    }
    direction
}

/// The network with each parameter moved by `distance` in its direction.
fn perturbed(network: &Network, direction: &[Tensor], distance: f64) -> Layers {
    let copy = network.duplicate();
    for (parameter, direction) in copy.parameters().iter().zip(direction) {
        parameter.shallow_clone().copy_(&(parameter + direction * distance));
    }
    copy.layers()
}

impl Algorithm for Es {
    fn iterate(
        &mut self,
        network: &Network,
        environment: &mut dyn Environment,
        _: u64,
        random: &mut Random,
    ) -> Result<Metrics> {
        let (pairs, modules) = (self.config.pairs, environment.modules()?);
        let sets = if self.config.per_module { modules.len() } else { 1 };
        let directions: Vec<_> =
            (0..sets * pairs).map(|_| random_direction(network, random)).collect();
        let mut networks = Vec::new();
        for direction in &directions {
            networks.push(perturbed(network, direction, self.config.sigma));
            networks.push(perturbed(network, direction, -self.config.sigma));
        }
        let first_direction = |module: usize| {
            modules.iter().position(|&it| it == module).map_or(0, |index| index % sets * pairs)
        };
        let job = |&module: &usize| {
            let networks = (2 * first_direction(module)..).take(2 * pairs);
            Job { module, actors: networks.map(Actor::Greedy).collect() }
        };
        let groups = environment.run(&networks, &Vec::from_iter(modules.iter().map(job)))?;

        let heuristic_cost = groups.iter().map(|group| group.heuristic_cost).sum::<f64>().max(1.0);
        let mut costs = vec![0.0; networks.len()];
        for group in &groups {
            let own = &mut costs[2 * first_direction(group.module)..];
            own.iter_mut().zip(&group.trajectories).for_each(|(sum, it)| *sum += it.cost);
        }
        let slope = |pair: &[f64]| pair[0] / heuristic_cost - pair[1] / heuristic_cost;
        let slopes: Vec<f64> = costs.chunks(2).map(slope).collect();
        // Dividing by their root mean square makes the step independent of the costs' scale.
        let spread =
            (slopes.iter().map(|slope| slope * slope).sum::<f64>() / slopes.len() as f64).sqrt();
        if spread > 0.0 {
            let mut gradients = Vec::new();
            for parameter in 0..network.parameters().len() {
                let terms = directions.iter().zip(&slopes);
                gradients.push(terms.map(|(it, slope)| &it[parameter] * (slope / spread)).sum());
            }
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
