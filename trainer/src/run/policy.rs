//! A trained policy as a run keeps it: all that `export` needs.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt_export::graph::Dense;
use rlopt_export::{Graph, Row, policy};
use rlopt_learn::{Arrays, Quantiles};
use serde::{Deserialize, Serialize};

use super::archive;

#[derive(Serialize, Deserialize)]
pub struct Policy {
    /// The name of the output that holds the action.
    pub decision: String,
    pub features: Vec<String>,
    pub quantiles: Quantiles,
    /// Goes into the exported files.
    pub metadata: BTreeMap<String, String>,
    /// The estimated change in the validation modules' size, as a share of the heuristic's.
    pub validation: f64,
    #[serde(skip)]
    pub layers: Vec<Dense>,
    /// Features from the training modules, to quantize with.
    #[serde(skip)]
    pub calibration: Vec<Row>,
    /// Features from the validation modules, to check the quantization on.
    #[serde(skip)]
    pub held_out: Vec<Row>,
}

impl Policy {
    pub fn graph(&self) -> Result<Graph> {
        let mut graph = policy::graph(
            &self.features,
            &self.quantiles.boundaries,
            self.layers.clone(),
            &self.decision,
        )?;
        graph.metadata = self.metadata.clone();
        Ok(graph)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let mut arrays = Arrays::from([
            ("calibration".into(), self.calibration.concat()),
            ("held_out".into(), self.held_out.concat()),
        ]);
        for (index, layer) in self.layers.iter().enumerate() {
            arrays.insert(format!("weights.{index}"), layer.weights.clone());
            arrays.insert(format!("bias.{index}"), layer.bias.clone());
        }
        archive::write(path, self, &arrays)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let (policy, arrays): (Self, _) = archive::read(path)?;
        policy.with_arrays(&arrays).with_context(|| format!("{} is damaged", path.display()))
    }

    fn with_arrays(mut self, arrays: &Arrays) -> Result<Self> {
        let array =
            |name: &str| arrays.get(name).with_context(|| format!("the array {name} is missing"));
        let count = arrays.keys().filter(|name| name.starts_with("weights.")).count();
        ensure!(count > 0 && !self.features.is_empty(), "it has no layers or no features");
        for index in 0..count {
            let (weights, bias) =
                (array(&format!("weights.{index}"))?, array(&format!("bias.{index}"))?);
            self.layers.push(Dense {
                weights: weights.clone(),
                bias: bias.clone(),
                relu: index + 1 < count,
            });
        }
        let rows = |name| {
            array(name)
                .map(|values| values.chunks(self.features.len()).map(<[f32]>::to_vec).collect())
        };
        (self.calibration, self.held_out) = (rows("calibration")?, rows("held_out")?);
        self.graph()?;
        Ok(self)
    }
}
