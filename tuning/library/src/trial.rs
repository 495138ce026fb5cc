//! A measurement, and the key that it is kept under.

use std::fmt;
use std::time::UNIX_EPOCH;

use serde::Serialize;
use serde_json::{Value, json};

use crate::JobId;

/// A kind of machine or compiler and its options, such as `llvm -mcpu=znver4 -opt-level=3`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Target(String);

impl Target {
    /// The options are sorted by name. An option that is repeated keeps the order of its values,
    /// and a word without a dash stays with the word before it.
    pub fn new(text: &str) -> Self {
        let mut quote = None;
        let is_gap = move |c: char| {
            match quote {
                None if c == '"' || c == '\'' => quote = Some(c),
                Some(open) if c == open => quote = None,
                _ => {}
            }
            quote.is_none() && c.is_whitespace()
        };
        let mut parts: Vec<Vec<&str>> = vec![Vec::new()];
        for word in text.split(is_gap).filter(|word| !word.is_empty()) {
            match parts.last_mut() {
                Some(last) if !word.starts_with('-') => last.push(word),
                _ => parts.push(vec![word]),
            }
        }
        parts[1..].sort_by_key(|option| option[0].split('=').next());
        Self(parts.concat().join(" "))
    }

    /// Its text, with the options in order.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// What is tuned: a task and its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Workload {
    /// Such as `conv2d_NCHWc.x86`.
    pub task: String,
    /// Its positional arguments.
    pub args: Value,
    /// Its named arguments. Their order does not matter.
    pub kwargs: Value,
}

impl Workload {
    /// A task with its arguments.
    pub fn new(task: impl Into<String>, args: Value, kwargs: Value) -> Self {
        Self { task: task.into(), args, kwargs }
    }

    /// The same text for equal arguments.
    pub(crate) fn arguments(&self) -> String {
        let mut both = json!([self.args, self.kwargs]);
        both.sort_all_objects();
        both.to_string()
    }
}

/// One configuration, measured on a target and a workload.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// Where it ran.
    pub target: Target,
    /// What ran.
    pub workload: Workload,
    /// What was tried.
    pub config: Value,
    /// One cost for each repeat. Lower is better.
    pub costs: Vec<f64>,
    /// Zero, or the number of the error with which it failed.
    pub error: i64,
    /// The time that measuring took.
    pub seconds: f64,
    /// When it was measured, in seconds since 1970.
    pub timestamp: f64,
}

impl Trial {
    /// A trial that has just succeeded.
    pub fn new(target: Target, workload: Workload, config: Value, costs: Vec<f64>) -> Self {
        Self { target, workload, config, costs, error: 0, seconds: 0.0, timestamp: now() }
    }

    /// The mean of its costs, unless it failed.
    pub fn cost(&self) -> Option<f64> {
        let mean = self.costs.iter().sum::<f64>() / self.costs.len() as f64;
        (self.error == 0 && mean.is_finite()).then_some(mean)
    }

    /// Why it cannot be stored, if so.
    pub(crate) fn fault(&self) -> Option<&'static str> {
        let mut numbers = self.costs.iter().chain([&self.seconds, &self.timestamp]);
        let values = [&self.config, &self.workload.args, &self.workload.kwargs];
        let faults = [
            (self.target.0.is_empty(), "its target is empty"),
            (!numbers.all(|number| number.is_finite()), "a cost or a time is not finite"),
            (self.error == 0 && self.cost().is_none(), "it succeeded, but has no mean cost"),
            (values.iter().any(|value| nests_past(value, 64)), "it nests over 64 deep"),
        ];
        faults.into_iter().find(|fault| fault.0).map(|fault| fault.1)
    }
}

/// JSON that nests without limit could be written, and then never be read.
fn nests_past(value: &Value, depth: usize) -> bool {
    let is_too_deep = |inner| depth == 0 || nests_past(inner, depth - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(fields) => fields.values().any(is_too_deep),
        _ => false,
    }
}

/// The best trial of a target and a workload.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// The trial.
    #[serde(flatten)]
    pub trial: Trial,
    /// Its mean cost.
    pub cost: f64,
    /// The job that found it.
    pub job: JobId,
}

pub(crate) fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_sorted_but_their_values_stay_with_them() {
        let sorted = |text| Target::new(text).0;
        assert_eq!(sorted("  llvm  -z=1\t-a=2 "), "llvm -a=2 -z=1");
        assert_eq!(sorted("cc -x c -I 'b  -a' -D=2 -D=1"), "cc -D=2 -D=1 -I 'b  -a' -x c");
        assert_eq!(sorted("-b -a"), "-a -b");
    }
}
