//! A trained policy as a run keeps it: all that `export` needs.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt_export::{Graph, Row};
use rlopt_learn::Layers;
use rlopt_support::archive::{self, Arrays, array};
use serde::{Deserialize, Serialize};

use super::layers;
use super::state::StartingPoint;
use crate::policy_inputs::PolicyInputs;

#[derive(Serialize, Deserialize)]
pub struct Policy {
    /// The name of the output that holds the action.
    #[serde(rename = "decision")]
    pub action_name: String,
    #[serde(flatten)]
    pub inputs: PolicyInputs,
    /// This goes into the exported files.
    pub metadata: BTreeMap<String, String>,
    /// The estimated change in the validation modules' cost, as a share of the heuristic's.
    /// A run that had no corpus has none.
    pub validation: Option<f64>,
    pub starting_point: StartingPoint,
    #[serde(skip)]
    pub layers: Layers,
    /// Features from the training modules, to quantize with.
    #[serde(skip)]
    pub calibration: Vec<Row>,
    /// Features from the validation modules, to check the quantization on.
    #[serde(skip)]
    pub held_out: Vec<Row>,
}

impl Policy {
    /// The same policy with decisions to quantize with, and to check the result on.
    pub fn with_samples(self, calibration: Vec<Row>, held_out: Vec<Row>) -> Self {
        Self { calibration, held_out, ..self }
    }

    pub fn graph(&self) -> Result<Graph> {
        self.graph_with(self.layers.clone())
    }

    /// The graph with other layers of the same shape.
    pub fn graph_with(&self, layers: Layers) -> Result<Graph> {
        let mut graph = self.inputs.graph(layers, &self.action_name, 1.0)?;
        graph.metadata.extend(self.metadata.clone());
        Ok(graph)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let mut arrays = Arrays::from([
            ("calibration".into(), self.calibration.concat()),
            ("held_out".into(), self.held_out.concat()),
        ]);
        layers::save("", &self.layers, &mut arrays);
        archive::write(path, self, &arrays)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let (policy, arrays): (Self, _) = archive::read(path)?;
        policy.with_arrays(&arrays).with_context(|| format!("{} is damaged", path.display()))
    }

    fn with_arrays(mut self, arrays: &Arrays) -> Result<Self> {
        self.layers = layers::load("", arrays)?;
        ensure!(
            !self.layers.is_empty() && !self.inputs.features.is_empty(),
            "it has no layers or no features"
        );
        let rows = |name| {
            array(arrays, name).map(|values| {
                values.chunks_exact(self.inputs.width()).map(<[f32]>::to_vec).collect()
            })
        };
        (self.calibration, self.held_out) = (rows("calibration")?, rows("held_out")?);
        self.graph()?;
        Ok(self)
    }
}
