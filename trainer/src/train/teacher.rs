//! The model that a run starts from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rlopt_export::{Graph, Precision, compile, import};
use rlopt_rollout::problem;
use rlopt_support::files;

use super::task::Task;
use crate::config::Algorithm;
use crate::run::{Policy, RunFolder};

const HEURISTIC: &str = "heuristic";
const SHIPPED: &str = "shipped";

/// A model whose decisions the warm start clones.
pub struct Teacher {
    /// Its name in messages.
    pub name: String,
    /// Its `.rlopt` file.
    pub path: PathBuf,
}

impl Teacher {
    /// The model that `--from` names: `shipped`, a run, an ONNX file or a `.rlopt` file. There is
    /// none for `heuristic`.
    pub fn find(from: Option<&Path>, algorithm: Algorithm, task: &Task) -> Result<Option<Self>> {
        // Cloning the shipped policy, and nothing more, would only copy it.
        let prefers_shipped = task.training().starts_from_shipped && algorithm != Algorithm::Bc;
        let from = from.unwrap_or(Path::new(if prefers_shipped { SHIPPED } else { HEURISTIC }));
        let problem = task.problem;
        let mut name = from.display().to_string();
        let bytes = match name.as_str() {
            HEURISTIC => return Ok(None),
            SHIPPED => {
                name = "the shipped policy".into();
                problem::shipped_policy(problem, task.compiler.frontend())?.to_vec()
            }
            _ if from.is_dir() => exact(&Policy::read(&RunFolder::new(from).best())?.graph()?)?,
            _ if name.ends_with(".onnx") => {
                exact(&import::read_path(from, &Default::default())?.graph)?
            }
            _ => {
                // Checking the user's own file makes the message name it.
                task.compiler.check_model(from)?;
                files::read(from)?
            }
        };
        let path = task.compiler.pool().folder().join("start.rlopt");
        files::write(&path, &bytes)?;
        task.compiler.check_model(&path).context(name.clone())?;
        Ok(Some(Self { name, path }))
    }
}

fn exact(graph: &Graph) -> Result<Vec<u8>> {
    Ok(compile(graph, Precision::F32, &[])?.to_vec())
}
