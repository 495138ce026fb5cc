//! What a run was started with.

use anyhow::{Context, Result};
use rand::SeedableRng;
use rlopt_learn::Random;
use rlopt_support::fingerprint;
use rlopt_toolchain::corpus::Corpus;
use serde::{Deserialize, Serialize};

use crate::config::{Algorithm, Config};

/// What must stay the same for a run to be resumed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub problem: String,
    pub algorithm: Algorithm,
    /// clang's version. It is empty for the user's own host.
    pub clang: String,
    pub seed: u64,
    pub config: Config,
    /// Each corpus's [fingerprint](Self::fingerprint_of).
    pub corpora: Vec<u64>,
}

/// What random numbers are drawn for. The values are part of the seed, and must not change.
pub enum Purpose {
    Survey = 0,
    WarmStart = 1,
    Iteration = 2,
    Validation = 3,
    ModuleOrder = 4,
    Sampling = 5,
}

impl Identity {
    /// A hash of a corpus's module names and sizes. It stays the same if the corpus is moved.
    pub fn fingerprint_of(corpus: &Corpus) -> Result<u64> {
        let mut listing = String::new();
        for module in &corpus.modules {
            let file = module.bitcode();
            let size = file.metadata().with_context(|| file.display().to_string())?.len();
            listing += &format!("{size} {}\n", module.name);
        }
        Ok(fingerprint(listing.as_bytes()))
    }

    /// The first thing that this run was started with and `other` has not, in words. The number of
    /// iterations, whether the run measures its programs, and clang's minor version may differ.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let Config { iterations, measure, .. } = self.config;
        let other_config = Config { iterations, measure, ..other.config.clone() };
        if self.problem != other.problem {
            Some(format!("the problem {}", self.problem))
        } else if self.algorithm != other.algorithm {
            Some(format!("--algo {}", self.algorithm))
        } else if self.corpora != other.corpora && self.clang.is_empty() {
            Some("other features, actions or modules".into())
        } else if self.corpora != other.corpora {
            Some("other corpora".into())
        } else if self.clang.split('.').next() != other.clang.split('.').next() {
            Some(format!("clang {}", self.clang))
        } else if self.seed != other.seed {
            Some(format!("the seed {}", self.seed))
        } else if self.config != other_config {
            Some("other settings".into())
        } else {
            None
        }
    }

    /// An independent generator for each purpose and iteration, so that no state needs saving.
    pub fn random(&self, purpose: Purpose, iteration: u64) -> Random {
        Random::from_seed(bytemuck::cast([self.seed, purpose as u64, iteration, 0]))
    }
}
