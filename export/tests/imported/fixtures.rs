//! Loads the fixtures.

use std::fs;
use std::path::{Path, PathBuf};

use rlopt_export::compare::Answers;
use rlopt_export::import::{self, Options, STRINGS};
use rlopt_export::{Graph, Row};
use serde_json::Value;

/// Each folder, with the number of its models.
pub const GROUPS: [(&str, usize); 5] =
    [("onnx", 28), ("trees", 39), ("layers", 50), ("quantized", 10), ("tflite", 33)];

pub struct Fixture {
    pub name: String,
    pub path: PathBuf,
    pub graph: Graph,
    pub record: Value,
    pub rows: Vec<Row>,
    pub answers: Answers,
}

pub fn folder(group: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(group)
}

/// The models of a group, without those that use something that is not supported.
pub fn group(group: &str) -> Vec<Fixture> {
    let mut paths: Vec<_> =
        fs::read_dir(folder(group)).unwrap().map(|e| e.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "onnx" || it == "tflite"));
    paths.sort();
    assert!(GROUPS.contains(&(group, paths.len())), "{group} has {} models", paths.len());
    let (mut fixtures, mut errors) = (Vec::new(), Vec::new());
    for path in paths {
        let refusal = REFUSED
            .iter()
            .find(|(name, _)| path.file_stem().unwrap() == *name)
            .map(|(_, cause)| cause);
        match (import::read_path(&path, &Options::default()), refusal) {
            (Ok(imported), None) => fixtures.push(Fixture::new(path, imported.graph)),
            (Err(error), Some(cause)) if format!("{error:#}").contains(cause) => {}
            (result, _) => errors.push(format!(
                "{}: {:?}",
                path.display(),
                result.map(drop).map_err(|it| format!("{it:#}"))
            )),
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
    fixtures
}

/// The models that must be refused, with words of the message.
const REFUSED: [(&str, &str); 1] = [("lstm_fused_int8", "a state of i8 is not supported")];

pub fn all() -> Vec<Fixture> {
    GROUPS.iter().flat_map(|(name, _)| group(name)).collect()
}

impl Fixture {
    pub fn new(path: PathBuf, graph: Graph) -> Self {
        let record: Value =
            serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap();
        let strings: Vec<String> = graph
            .metadata
            .get(STRINGS)
            .map(|list| serde_json::from_str(list).unwrap())
            .unwrap_or_default();
        let number = |value: &Value| match value {
            Value::String(text) => {
                strings.iter().position(|it| it == text).map_or(-1.0, |at| at as f32)
            }
            _ => value.as_f64().map_or(f32::NAN, |number| number as f32),
        };
        let list = |value: &Value| value.as_array().unwrap().clone();
        let numbers = |value: &Value| list(value).iter().map(number).collect::<Vec<f32>>();
        Self {
            name: path.file_stem().unwrap().display().to_string(),
            rows: list(&record["rows"]).iter().map(numbers).collect(),
            answers: list(&record["answers"])
                .iter()
                .map(|row| list(row).iter().map(numbers).collect())
                .collect(),
            path,
            graph,
            record,
        }
    }
}
