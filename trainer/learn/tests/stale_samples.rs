//! While one iteration learns, the next one's rollouts are drawn. So PPO gets rollouts of a policy
//! that is one update old, and must measure its steps from that one.

use anyhow::{Result, bail};
use rand::SeedableRng;
use rlopt_learn::environment::{Environment, Group, Job, Samples, Trajectory};
use rlopt_learn::ppo::{self, Ppo};
use rlopt_learn::{Algorithm, Layers, Network, Random, Shape, self_imitation};

const OBSERVATION: [f32; 2] = [0.2, 0.9];

/// One decision in which action 1 paid off. It was drawn from a policy whose logit for that action
/// was lower than the learner's by `lag`.
struct Lagging {
    lag: f32,
}

impl Environment for Lagging {
    fn modules(&mut self) -> Result<Vec<usize>> {
        bail!("PPO only samples")
    }

    fn run(&mut self, _: &[Layers], _: &[Job]) -> Result<Vec<Group>> {
        bail!("PPO only samples")
    }

    fn sample(&mut self, mut policy: Layers, learn: &mut dyn FnMut(Samples)) -> Result<()> {
        policy.last_mut().unwrap().bias[1] -= self.lag;
        let trajectory = Trajectory {
            observations: OBSERVATION.into(),
            actions: vec![1.0],
            credit: Some(vec![1.0]),
            cost: 1.0,
        };
        let group = Group { module: 0, heuristic_cost: 1.0, trajectories: vec![trajectory] };
        learn(Samples { behaviour_policy: &policy, noise: 1.0, groups: &[group] });
        Ok(())
    }
}

/// How far an iteration raises the lead of action 1. The clip is so tight that it would stop the
/// update if the ratio did not start at 1 for a policy without lag.
fn step(lag: f32) -> f32 {
    let random = &mut Random::seed_from_u64(0);
    let network = Network::new(Shape { features: 2, hidden: vec![8], ..Shape::default() }, random);
    let lead = || network.outputs(&OBSERVATION).into_iter().reduce(|no, yes| yes - no).unwrap();
    let config = ppo::Config { entropy: 0.0, clip: 1e-4, ..Default::default() };
    let no_imitation = self_imitation::Config { steps: 0, ..Default::default() };
    let before = lead();
    let mut ppo = Ppo::new(&network, config, no_imitation, random);
    ppo.iterate(&network, &mut Lagging { lag }, 0, random).unwrap();
    lead() - before
}

#[test]
fn an_action_that_is_already_past_the_clip_is_pushed_no_further() {
    assert!(step(0.0) > 0.0);
    assert_eq!(step(0.01), 0.0);
}
