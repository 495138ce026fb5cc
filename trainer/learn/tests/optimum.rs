//! Each algorithm must learn the known best policy of a small world, and resume exactly.

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rlopt_learn::environment::{Actor, Environment, Group, Job, Samples, Trajectory};
use rlopt_learn::*;

/// A module has a few sites of two features. The heuristic takes action 1 where the first is high,
/// which is no guide. Action 1 is right where the second is high, and a wrong action costs 10.
struct World {
    credit: bool,
    random: Random,
}

const MODULES: usize = 16;
const SITES: usize = 6;

fn site(module: usize, step: usize) -> [f32; 2] {
    let random = &mut Random::seed_from_u64((module * SITES + step) as u64);
    [0, 1].map(|_| [0.0, 0.2, 0.8, 1.0][random.random_range(0..4)])
}

fn logits(layers: &Layers, site: [f32; 2]) -> Vec<f32> {
    let powers = [site, site.map(|x| x * x), site.map(f32::sqrt)].concat();
    layers.iter().fold(powers[..layers[0].depth()].to_vec(), |x, layer| {
        let sum = |output: usize| {
            layer.bias[output]
                + x.iter()
                    .zip(layer.weights.chunks(layer.bias.len()))
                    .map(|(x, row)| x * row[output])
                    .sum::<f32>()
        };
        (0..layer.bias.len())
            .map(|output| if layer.relu { sum(output).max(0.0) } else { sum(output) })
            .collect()
    })
}

fn play(module: usize, networks: &[Layers], actor: &Actor) -> Trajectory {
    let mut rollout = Trajectory { cost: 100.0, ..Trajectory::default() };
    let mut random =
        Random::seed_from_u64(if let Actor::Sampling(_, seed) = actor { *seed } else { 0 });
    for step in 0..SITES {
        let site = site(module, step);
        let lead = |index: &usize| {
            logits(&networks[*index], site).into_iter().reduce(|no, yes| yes - no).unwrap()
        };
        let action = match actor {
            Actor::Baseline => site[0] > 0.5,
            Actor::Replay(_, actions) if step < actions.len() => actions[step] == 1,
            Actor::Greedy(index) | Actor::Replay(index, _) => lead(index) > 0.0,
            Actor::Reversing(..) => unreachable!("no algorithm asks for it"),
            Actor::Sampling(index, _) => {
                random.random::<f32>() < 1.0 / (1.0 + (-lead(index)).exp())
            }
        };
        rollout.cost += if action == (site[1] > 0.5) { 0.0 } else { 10.0 };
        rollout.observations.extend(site);
        rollout.actions.push(action.into());
    }
    rollout
}

impl Environment for World {
    fn modules(&mut self) -> Result<Vec<usize>> {
        let first = self.random.random_range(0..MODULES);
        Ok((first..first + 6).map(|module| module % MODULES).collect())
    }

    fn run(&mut self, networks: &[Layers], jobs: &[Job]) -> Result<Vec<Group>> {
        let group = |&Job { module, ref actors }| Group {
            module,
            heuristic_cost: play(module, &[], &Actor::Baseline).cost,
            trajectories: actors.iter().map(|actor| play(module, networks, actor)).collect(),
        };
        Ok(jobs.iter().map(group).collect())
    }

    fn sample(&mut self, policy: Layers, learn: &mut dyn FnMut(Samples)) -> Result<()> {
        let job = |module| Job {
            module,
            actors: (0..4).map(|_| Actor::Sampling(0, self.random.random())).collect(),
        };
        let jobs: Vec<Job> = (0..MODULES).step_by(2).map(job).collect();
        let mut groups = self.run(std::slice::from_ref(&policy), &jobs)?;
        for group in groups.iter_mut().filter(|_| self.credit) {
            let all = group.trajectories.clone();
            for rollout in &mut group.trajectories {
                let credit = |step: usize| {
                    let is_right =
                        (rollout.actions[step] == 1.0) == (site(group.module, step)[1] > 0.5);
                    let differing = all
                        .iter()
                        .filter(|other| other.actions[step] != rollout.actions[step])
                        .count();
                    differing as f32 * if is_right { 10.0 } else { -10.0 }
                };
                rollout.credit = Some((0..SITES).map(credit).collect());
            }
        }
        learn(Samples { behaviour_policy: &policy, noise: 1.0, groups: &groups });
        Ok(())
    }
}

/// The number of wrong decisions in all modules.
fn mistakes(network: &Network) -> f64 {
    (0..MODULES)
        .map(|module| (play(module, &[network.layers()], &Actor::Greedy(0)).cost - 100.0) / 10.0)
        .sum()
}

fn clone_of(feature: usize, roots: bool) -> Network {
    let random = &mut Random::seed_from_u64(1);
    let network =
        Network::new(Shape { features: 2, roots, hidden: vec![16], ..Shape::default() }, random);
    let sites: Vec<[f32; 2]> =
        (0..MODULES * SITES).map(|index| site(index / SITES, index % SITES)).collect();
    let target = |site: &[f32; 2]| {
        cloning::Config { exploration: 0.25, steps: 0 }.target((site[feature] > 0.5).into(), 2)
    };
    let examples = cloning::Examples {
        inputs: sites.concat(),
        targets: sites.iter().flat_map(target).collect(),
    };
    cloning::train(&network, &examples, 300, || false, random);
    assert_eq!(cloning::accuracy(&network, &examples), 1.0);
    network
}

/// Returns the last metrics. Half-way, a second copy starts from a checkpoint, and must end alike.
#[track_caller]
fn learns(
    iterations: u64,
    credit: bool,
    create: impl Fn(&Network, &mut Random) -> Box<dyn Algorithm>,
) -> Metrics {
    let run = |range: std::ops::Range<u64>, from: Option<&Arrays>| {
        let network = clone_of(0, !credit);
        assert!(mistakes(&network) > 30.0);
        let mut algorithm = create(&network, &mut Random::seed_from_u64(range.start));
        if let Some(arrays) = from {
            network.load("network", arrays).and_then(|()| algorithm.load(arrays)).unwrap();
        }
        let mut report = Metrics::new();
        for iteration in range {
            let world = &mut World { credit, random: Random::seed_from_u64(iteration) };
            report = algorithm
                .iterate(&network, world, iteration, &mut Random::seed_from_u64(!iteration))
                .unwrap();
        }
        let mut arrays = Arrays::new();
        network.save("network", &mut arrays);
        algorithm.save(&mut arrays);
        (arrays, mistakes(&network), report)
    };
    let whole = run(0..iterations, None);
    assert_eq!(whole.1, 0.0);
    assert!(run(3..6, Some(&run(0..3, None).0)).0 == run(0..6, None).0, "a resumed run differs");
    whole.2
}

fn ppo(
    config: ppo::Config,
    replay_steps: usize,
) -> impl Fn(&Network, &mut Random) -> Box<dyn Algorithm> {
    let replay = self_imitation::Config { steps: replay_steps, ..Default::default() };
    move |network, random| Box::new(ppo::Ppo::new(network, config.clone(), replay.clone(), random))
}

#[test]
fn cloning_learns_from_the_best_policy() {
    assert_eq!(mistakes(&clone_of(1, false)), 0.0);
}

#[test]
fn ppo_learns_from_credit_and_from_the_moving_baseline() {
    learns(40, true, ppo(Default::default(), 64));
    learns(80, false, ppo(Default::default(), 0));
}

#[test]
fn ppo_learns_with_a_critic_and_curiosity() {
    let report = learns(
        100,
        false,
        ppo(ppo::Config { critic: true, curiosity: 0.3, ..Default::default() }, 0),
    );
    assert!(report["critic_loss"] > 0.0);
}

#[test]
fn the_kl_penalty_holds_updates_near_its_target() {
    let config = |kl_target| ppo::Config { kl_target, learning_rate: 0.01, ..Default::default() };
    let (loose, tight) =
        (learns(30, true, ppo(config(1.0), 0)), learns(100, true, ppo(config(1e-3), 0)));
    assert!(loose["kl_weight"] < 0.01 && tight["divergence"] < 3e-3, "{loose:?} {tight:?}");
}

#[test]
fn dqn_learns() {
    learns(20, true, |network, _| Box::new(dqn::Dqn::new(network, Default::default())));
}

#[test]
fn direct_policy_iteration_learns_from_credit_and_from_whole_costs() {
    for (iterations, credit) in [(80, true), (160, false)] {
        let config = dpi::Config { learning_rate: 0.01, ..Default::default() };
        learns(iterations, credit, |network, _| Box::new(dpi::Dpi::new(network, config.clone())));
    }
}

#[test]
fn evolution_strategies_learn() {
    learns(150, false, |network, _| {
        Box::new(es::Es::new(network, es::Config { sigma: 0.1, ..Default::default() }))
    });
}

#[test]
fn bc_max_learns() {
    let config =
        bc_max::Config { edges: vec![120.0, 140.0], learning_rate: 5e-3, ..Default::default() };
    let report =
        learns(40, false, |network, _| Box::new(bc_max::BcMax::new(network, config.clone())));
    assert!(
        ["accuracy", "weighted_accuracy", "auc"].iter().all(|name| report[*name] > 0.99),
        "{report:?}"
    );
}
