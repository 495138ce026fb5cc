//! The kinds of action: all that an algorithm must know of the distribution that a policy gives.

use std::f64::consts::{E, TAU};

use tch::{Kind, Reduction, Tensor};

/// What a policy's outputs mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// The logits of some choices.
    Choice,
    /// The mean of a normal distribution of variance 1.
    Number,
}

impl Action {
    /// Whether a network with this many outputs can take an action.
    pub(crate) fn is_valid(self, action: f32, outputs: usize) -> bool {
        self == Self::Number || (0.0..outputs as f32).contains(&action)
    }

    /// The distribution for each row of outputs: log-probabilities of choices, or the mean of a
    /// number. A higher temperature makes the choices more equal.
    pub(crate) fn distribution(self, outputs: Tensor, temperature: f64) -> Tensor {
        match self {
            Self::Choice => (outputs / temperature).log_softmax(1, Kind::Float),
            Self::Number => outputs,
        }
    }

    /// The log-probability of each row's action. For a number it leaves out a constant term.
    pub(crate) fn log_prob(self, policy: &Tensor, actions: &Tensor) -> Tensor {
        match self {
            Self::Choice => policy.gather(1, &actions.to_kind(Kind::Int64), false),
            Self::Number => (actions - policy).square() * -0.5,
        }
    }

    /// The mean entropy of the rows.
    pub(crate) fn entropy(self, policy: &Tensor) -> Tensor {
        match self {
            Self::Choice => -expectation(policy, policy),
            Self::Number => Tensor::from(0.5 * (TAU * E).ln()),
        }
    }

    /// The mean Kullback-Leibler divergence of the rows.
    pub(crate) fn kl_divergence(self, from: &Tensor, to: &Tensor) -> Tensor {
        match self {
            Self::Choice => expectation(from, &(from - to)),
            Self::Number => from.mse_loss(to, Reduction::Mean) * 0.5,
        }
    }

    /// The loss of behaviour cloning: cross-entropy for choices, and squared error for numbers.
    pub(crate) fn cloning_loss(self, outputs: Tensor, targets: &Tensor) -> Tensor {
        match self {
            Self::Choice => -(self.distribution(outputs, 1.0) * targets).mean(Kind::Float),
            Self::Number => outputs.mse_loss(targets, Reduction::Mean),
        }
    }

    /// Whether each row's likeliest action is the same in both. Numbers may differ by a tenth.
    pub(crate) fn agree(self, a: &Tensor, b: &Tensor) -> Tensor {
        match self {
            Self::Choice => a.argmax(1, false).eq_tensor(&b.argmax(1, false)),
            Self::Number => (a - b).abs().le(0.1),
        }
    }
}

/// The mean over decisions of the expected value under a policy's log-probabilities.
fn expectation(log_p: &Tensor, values: &Tensor) -> Tensor {
    (log_p.exp() * values).sum_dim_intlist(1, false, Kind::Float).mean(Kind::Float)
}
