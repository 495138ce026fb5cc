//! Random network distillation (Burda et al., 2018): a bonus for reaching unfamiliar states.
//!
//! A predictor learns to repeat a fixed random network. Its error is large for states
//! like none that it has seen.

use anyhow::Result;
use tch::{Kind, Tensor};

use crate::adam::Regression;
use crate::{Arrays, Network, Random, tensors};

const WIDTH: usize = 16;
const STEPS: usize = 8;
const LEARNING_RATE: f64 = 1e-3;

pub(crate) struct Curiosity {
    target: Network,
    predictor: Regression,
}

impl Curiosity {
    pub fn new(policy: &Network, random: &mut Random) -> Self {
        Self {
            target: policy.with_outputs(WIDTH, random),
            predictor: Regression::new(policy.with_outputs(WIDTH, random)),
        }
    }

    /// How unfamiliar each row is, in standard deviations from their mean. The predictor then
    /// trains on these rows.
    pub fn novelty(&mut self, inputs: &Tensor, random: &mut Random) -> Vec<f32> {
        let targets = tch::no_grad(|| self.target.forward(inputs));
        let errors = tch::no_grad(|| {
            (self.predictor.network.forward(inputs) - &targets).square().mean_dim(
                1,
                false,
                Kind::Float,
            )
        });
        for rows in tensors::minibatches(inputs.size()[0] as usize, STEPS, random) {
            self.predictor.step(
                &inputs.index_select(0, &rows),
                &targets.index_select(0, &rows),
                LEARNING_RATE,
            );
        }
        tensors::values(&((&errors - errors.mean(Kind::Float)) / (errors.std(false) + 1e-12)))
    }

    pub fn save(&self, arrays: &mut Arrays) {
        self.target.save("curiosity.target", arrays);
        self.predictor.save("curiosity", arrays);
    }

    pub fn load(&mut self, arrays: &Arrays) -> Result<()> {
        self.target.load("curiosity.target", arrays)?;
        self.predictor.load("curiosity", arrays)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::Shape;

    #[test]
    fn a_new_state_stands_out_until_it_is_familiar() {
        let random = &mut Random::seed_from_u64(0);
        let policy =
            Network::new(Shape { features: 2, hidden: vec![32], ..Shape::default() }, random);
        let mut curiosity = Curiosity::new(&policy, random);
        let mut visit = |rows: &[f32], times| {
            (0..times).map(|_| curiosity.novelty(&policy.inputs(rows), random)).last().unwrap()
        };
        visit(&[0.0, 0.1, 0.1, 0.0].repeat(8), 40);
        assert!(visit(&[0.0, 0.1, 0.1, 0.0, 1.0, 1.0], 1)[2] > 1.4);
        visit(&[0.0, 0.1, 1.0, 1.0].repeat(8), 80);
        assert!(visit(&[0.0, 0.1, 1.0, 0.0, 1.0, 1.0], 1)[2] < 0.0);
    }
}
