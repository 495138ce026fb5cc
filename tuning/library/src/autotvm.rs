//! AutoTVM's logs: a JSON record a line, of version 0.1 or 0.2.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::import::from_line;
use crate::{Target, Trial, Workload};

type Object = Map<String, Value>;
/// The costs, the error's number, the time taken, and the timestamp.
type Outcome = (Vec<f64>, i64, f64, f64);

/// The fields of both versions.
#[derive(Deserialize)]
#[serde(expecting = "an AutoTVM record")]
struct Record {
    #[serde(alias = "v")]
    version: f64,
    #[serde(alias = "r")]
    result: Outcome,
    input: Option<(String, String, Vec<Value>, Object)>,
    config: Option<Object>,
    /// The input and the configuration of version 0.1. Between them is a digest of the arguments.
    i: Option<(String, String, Vec<Value>, Object, IgnoredAny, Object)>,
}

pub(crate) fn parse(line: &[u8]) -> Result<Trial, String> {
    if !line.starts_with(b"{") {
        return Err("expected an AutoTVM record or an exported entry, which start with '{'".into());
    }
    let record: Record = from_line(line)?;
    let ((target, task, args, kwargs), config) = match record {
        Record { version: 0.2, input: Some(input), config: Some(config), .. } => (input, config),
        Record { version: 0.1, i: Some((target, task, args, kwargs, _, config)), .. } => {
            ((target, task, args, kwargs), config.into_iter().map(long_name).collect())
        }
        Record { version: 0.2, .. } => return Err("it lacks \"input\" or \"config\"".into()),
        Record { version: 0.1, .. } => return Err("it lacks \"i\"".into()),
        Record { version, .. } => return Err(format!("version {version} is not 0.1 or 0.2")),
    };
    let (costs, error, seconds, timestamp) = record.result;
    let (target, workload) =
        (Target::new(&target), Workload::new(task, args.into(), kwargs.into()));
    let trial = Trial { target, workload, config: config.into(), costs, error, seconds, timestamp };
    trial.fault().map_or(Ok(trial), |fault| Err(fault.into()))
}

fn long_name((name, value): (String, Value)) -> (String, Value) {
    let names = [("i", "index"), ("c", "code_hash"), ("e", "entity"), ("t", "template_key")];
    (names.iter().find(|pair| pair.0 == name).map_or(name, |pair| pair.1.into()), value)
}

impl Trial {
    /// A line of an AutoTVM log of version 0.2. A configuration that is not in AutoTVM's form
    /// becomes the value of one knob, `config`.
    pub fn to_autotvm(&self) -> String {
        let Self { target, workload, config, costs, error, seconds, timestamp } = self;
        let config = match config.get("entity") {
            Some(_) => config.clone(),
            None => json!({"index": 0, "code_hash": null, "entity": [["config", "ot", config]]}),
        };
        let input = json!([target, workload.task, workload.args, workload.kwargs]);
        let result = json!([costs, error, seconds, timestamp]);
        json!({"input": input, "config": config, "result": result, "version": 0.2}).to_string()
    }
}
