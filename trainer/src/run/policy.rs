//! A trained policy as a run keeps it: all that `export` needs.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt_export::graph::Dense;
use rlopt_export::{Graph, Row};
use rlopt_learn::{Arrays, Layers};
use serde::{Deserialize, Serialize};

use super::archive;
use super::state::StartingPoint;
use crate::inputs::Inputs;

#[derive(Serialize, Deserialize)]
pub struct Policy {
    /// The name of the output that holds the action.
    pub decision: String,
    #[serde(flatten)]
    pub inputs: Inputs,
    /// Goes into the exported files.
    pub metadata: BTreeMap<String, String>,
    /// The estimated change in the validation modules' cost, as a share of the heuristic's.
    /// None if there was no corpus.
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
    pub fn graph(&self) -> Result<Graph> {
        let mut graph = self.inputs.graph(self.layers.clone(), &self.decision)?;
        graph.metadata.extend(self.metadata.clone());
        Ok(graph)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let mut arrays = Arrays::from([
            ("calibration".into(), self.calibration.concat()),
            ("held_out".into(), self.held_out.concat()),
        ]);
        save_layers("", &self.layers, &mut arrays);
        archive::write(path, self, &arrays)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let (policy, arrays): (Self, _) = archive::read(path)?;
        policy.with_arrays(&arrays).with_context(|| format!("{} is damaged", path.display()))
    }

    fn with_arrays(mut self, arrays: &Arrays) -> Result<Self> {
        self.layers = load_layers("", arrays)?;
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

fn array<'a>(arrays: &'a Arrays, name: &str) -> Result<&'a Vec<f32>> {
    arrays.get(name).with_context(|| format!("the array {name} is missing"))
}

pub fn save_layers(prefix: &str, layers: &Layers, arrays: &mut Arrays) {
    for (index, layer) in layers.iter().enumerate() {
        arrays.insert(format!("{prefix}weights.{index}"), layer.weights.clone());
        arrays.insert(format!("{prefix}bias.{index}"), layer.bias.clone());
    }
}

pub fn load_layers(prefix: &str, arrays: &Arrays) -> Result<Layers> {
    let count = arrays.keys().filter(|name| name.starts_with(&format!("{prefix}weights."))).count();
    let part =
        |kind: &str, index: usize| array(arrays, &format!("{prefix}{kind}.{index}")).cloned();
    let layer = |index| {
        Ok(Dense {
            weights: part("weights", index)?,
            bias: part("bias", index)?,
            relu: index + 1 < count,
        })
    };
    (0..count).map(layer).collect()
}
