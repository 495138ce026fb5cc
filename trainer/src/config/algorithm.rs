//! The algorithms that a run can use.

use std::fmt;

use clap::ValueEnum;
use rlopt_learn::{Network, Random, bc_max, dpi, dqn, es, ppo};
use serde::{Deserialize, Serialize};

use super::settings::Config;

/// How a policy is improved after the warm start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    /// Proximal policy optimization, with self-imitation
    Ppo,
    /// Behaviour cloning: only the warm start
    Bc,
    /// Clone the best trace that exploring has found for each module
    BcMax,
    /// Evolution strategies
    Es,
    /// Deep Q-learning
    Dqn,
    /// Direct policy iteration: learn which action was better wherever another was tried
    Dpi,
}

impl Algorithm {
    /// The settings that suit it.
    pub(crate) fn default_config(self) -> Config {
        let mut config = Config::default();
        match self {
            Self::Bc => config.cloning.steps = 5000,
            Self::BcMax => (config.hidden, config.roots) = (vec![100; 4], true),
            Self::Es => config.modules = 2,
            Self::Dpi => config.log_scale = true,
            Self::Ppo | Self::Dqn => {}
        }
        config
    }

    /// Whether it needs a finite set of actions.
    pub(crate) fn needs_choices(self) -> bool {
        matches!(self, Self::BcMax | Self::Dqn | Self::Dpi)
    }

    /// Whether it can learn from reversed decisions, which are not drawn from its policy.
    pub(crate) fn learns_from_trials(self) -> bool {
        self == Self::Dpi
    }

    /// Whether its policy may see what the compiler's heuristic would decide. Most steps of a best
    /// trajectory agree with the heuristic, so BC-Max would learn to copy that one input.
    pub(crate) fn sees_heuristic(self) -> bool {
        self != Self::BcMax
    }

    /// Its state before the first iteration. Cloning has none, because it ends with the warm start.
    pub(crate) fn create(
        self,
        config: &Config,
        network: &Network,
        random: &mut Random,
    ) -> Option<Box<dyn rlopt_learn::Algorithm>> {
        let config = config.clone();
        Some(match self {
            Self::Bc => return None,
            Self::Ppo => Box::new(ppo::Ppo::new(network, config.ppo, config.replay, random)),
            Self::BcMax => Box::new(bc_max::BcMax::new(network, config.bc_max)),
            Self::Es => Box::new(es::Es::new(network, config.es)),
            Self::Dqn => Box::new(dqn::Dqn::new(network, config.dqn)),
            Self::Dpi => Box::new(dpi::Dpi::new(network, config.dpi)),
        })
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
