//! What a run finds out before its first iteration, and never changes.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use rlopt_export::Row;
use rlopt_rollout::objective::Sharing;
use rlopt_support::archive::{self, Arrays};
use serde::{Deserialize, Serialize};

use crate::policy_inputs::PolicyInputs;

const CALIBRATION: &str = "calibration";

/// The index of a module's corpus, and its index in that corpus.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ModuleId {
    pub corpus: usize,
    pub module: usize,
}

/// A module that has decisions to make.
#[derive(Serialize, Deserialize)]
pub struct SurveyedModule {
    #[serde(flatten)]
    pub id: ModuleId,
    /// The number of its decisions under the heuristic, which stands for how long it compiles.
    pub decisions: usize,
    #[serde(rename = "cost")]
    pub heuristic_cost: f64,
    /// Its cost under the policy that the run started from.
    pub starting_cost: f64,
}

/// The modules that a run works on.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    /// They are in a random order, and the first `held_out` are only for validation.
    #[serde(rename = "subjects")]
    pub modules: Vec<SurveyedModule>,
    pub held_out: usize,
    /// The number of modules that did not compile.
    pub skipped: usize,
    /// Whether modules were left out, for lack of time or by the settings.
    #[serde(default)]
    pub is_partial: bool,
    /// What the modules of each corpus share.
    pub sharing: Vec<Sharing>,
}

impl Survey {
    pub fn held_out_modules(&self) -> Range<usize> {
        0..self.held_out
    }

    pub fn training_modules(&self) -> Range<usize> {
        self.held_out..self.modules.len()
    }

    /// What a module shares with the others of its corpus.
    pub fn sharing_of(&self, module: usize) -> &Sharing {
        &self.sharing[self.modules[module].id.corpus]
    }

    /// Whether the indices of a stored survey are valid in corpora of these sizes.
    fn fits(&self, corpora: &[usize]) -> bool {
        let exists = |id: ModuleId| corpora.get(id.corpus).is_some_and(|&size| id.module < size);
        self.modules.iter().all(|it| exists(it.id))
            && self.held_out < self.modules.len()
            && self.sharing.len() == corpora.len()
    }
}

/// What the survey and the warm start have settled for the whole run. It is the survey's file.
#[derive(Serialize, Deserialize)]
pub struct Preparation {
    pub survey: Survey,
    pub inputs: PolicyInputs,
    /// The features of some training decisions, to quantize with.
    #[serde(skip)]
    pub calibration: Vec<Row>,
}

impl Preparation {
    pub fn write(&self, path: &Path) -> Result<()> {
        archive::write(path, self, &Arrays::from([(CALIBRATION.into(), self.calibration.concat())]))
    }

    /// Reads the file of a run on corpora of these sizes.
    pub fn read(path: &Path, corpora: &[usize]) -> Result<Self> {
        let (Self { survey, inputs, .. }, arrays) = archive::read(path)?;
        let is_valid = survey.fits(corpora)
            && !inputs.features.is_empty()
            && inputs.features.len() == inputs.quantiles.boundaries.len();
        let values = arrays.get(CALIBRATION).filter(|_| is_valid);
        let values = values.with_context(|| format!("{} is damaged", path.display()))?;
        let calibration = values.chunks_exact(inputs.width()).map(Row::from).collect();
        Ok(Self { survey, inputs, calibration })
    }
}
