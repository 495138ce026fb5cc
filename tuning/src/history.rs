//! A training run's history, which the trainer writes and a report draws.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rlopt_support::archive;
use serde::{Deserialize, Serialize};

/// The file of a run's folder that holds its history, among much else.
pub const CHECKPOINT_FILE: &str = "checkpoint.safetensors";
/// The metric that holds the change in cost of the latest training rollouts.
pub const TRAINING_METRIC: &str = "training";

/// One iteration of a run. Costs are given as changes, in shares of the heuristic's cost.
#[derive(Default, Serialize, Deserialize)]
pub struct Iteration {
    /// The run's time so far.
    pub seconds: f64,
    /// The number of rollouts that the iteration made.
    pub rollouts: usize,
    /// The change in the validation modules' cost, if the policy was validated after it.
    pub validation: Option<f64>,
    /// What the algorithm reported, by name.
    pub metrics: BTreeMap<String, f64>,
}

/// The history of the run in `folder`. The warm start is iteration 0.
pub fn read(folder: &Path) -> Result<Vec<Iteration>> {
    #[derive(Deserialize)]
    struct Checkpoint {
        history: Vec<Iteration>,
    }
    let (Checkpoint { history }, _) = archive::read(&folder.join(CHECKPOINT_FILE))?;
    Ok(history)
}
