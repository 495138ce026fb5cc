//! One row of a log, whichever format it comes from.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{ACTION, CANDIDATES, COST, KEYS, PROBABILITY};
use crate::problem::hosted::HostProblem;
use crate::problem::{ActionKind, Problem};

const MAX_CANDIDATES: usize = 4096;

/// A decision that is legal for its problem.
#[derive(Clone, Debug, PartialEq)]
pub struct LoggedDecision {
    /// The features in the problem's order, for each candidate if there are any.
    pub values: Vec<f32>,
    /// The action's index, or the number.
    pub action: f64,
    /// What it cost, if the host knows.
    pub cost: Option<f64>,
    /// The chance with which the action was taken, or its density. A rollout's is not read.
    pub probability: Option<f64>,
}

pub(super) struct RowReader<'a> {
    pub problem: &'a HostProblem,
    /// By its name in lower case, the place of each feature and then of each of [`KEYS`].
    places: HashMap<String, usize>,
}

/// A row's value for each feature, and then for each of [`KEYS`].
struct Fields<'a>(Vec<Option<&'a Value>>);

impl<'a> Fields<'a> {
    fn key(&self, name: &str) -> Option<&'a Value> {
        let index = KEYS.iter().position(|key| *key == name)?;
        self.0[self.0.len() - KEYS.len() + index]
    }

    fn number(&self, name: &str) -> Result<Option<f64>> {
        self.key(name).map(|value| finite(name, value)).transpose()
    }
}

impl<'a> RowReader<'a> {
    pub fn new(problem: &'a HostProblem) -> Self {
        let names = problem.features.iter().map(|name| name.to_lowercase());
        Self { problem, places: names.chain(KEYS.map(String::from)).zip(0..).collect() }
    }

    /// Where a key or a column belongs. Those that mean nothing to the problem are ignored.
    pub fn place(&self, name: &str) -> Option<usize> {
        self.places.get(name).or_else(|| self.places.get(&name.trim().to_lowercase())).copied()
    }

    /// Reads a row of a rollout.
    pub fn read<'v>(
        &self,
        row: impl IntoIterator<Item = (&'v String, &'v Value)>,
    ) -> Result<LoggedDecision> {
        self.decision(&self.fields(row))
    }

    /// Reads a row that must have its cost and its probability.
    pub fn read_with_feedback<'v>(
        &self,
        row: impl IntoIterator<Item = (&'v String, &'v Value)>,
    ) -> Result<LoggedDecision> {
        let fields = self.fields(row);
        let decision = self.decision(&fields)?;
        ensure!(decision.cost.is_some(), "it has no `{COST}`");
        let probability = fields.number(PROBABILITY)?;
        let probability = probability.with_context(|| format!("it has no `{PROBABILITY}`"))?;
        ensure!(probability > 0.0, "`{PROBABILITY}` is {probability}, but must be above 0");
        // A sum of floats can come out a little over 1, and a density can be anything.
        let is_chance =
            probability <= 1.0 + 1e-6 || self.problem.action_kind() == ActionKind::Number;
        ensure!(is_chance, "`{PROBABILITY}` is {probability}, but must be at most 1");
        Ok(LoggedDecision { probability: Some(probability), ..decision })
    }

    fn fields<'v>(&self, row: impl IntoIterator<Item = (&'v String, &'v Value)>) -> Fields<'v> {
        let mut fields = vec![None; self.places.len()];
        for (name, value) in row {
            if let Some(place) = self.place(name) {
                fields[place] = Some(value).filter(|value| !value.is_null());
            }
        }
        Fields(fields)
    }

    fn decision(&self, fields: &Fields) -> Result<LoggedDecision> {
        let action = fields.number(ACTION)?.with_context(|| format!("it has no `{ACTION}`"))?;
        let (names, kind) = (&self.problem.features, self.problem.action_kind());
        let values = match kind {
            ActionKind::Candidate => self.candidates(fields)?,
            _ => names
                .iter()
                .zip(&fields.0)
                .map(|(name, it)| feature(name, *it))
                .collect::<Result<_>>()?,
        };
        let choices = match kind {
            ActionKind::Choice(actions) => Some(actions),
            ActionKind::Candidate => Some(values.len() / names.len()),
            ActionKind::Number => None,
        };
        match choices {
            Some(count) => ensure!(
                action.fract() == 0.0 && (0.0..count as f64).contains(&action),
                "the action {action} is illegal: it must be a whole number from 0 to {}",
                count - 1
            ),
            None => ensure!((action as f32).is_finite(), "the action {action:e} is too large"),
        }
        Ok(LoggedDecision { values, action, cost: fields.number(COST)?, probability: None })
    }

    /// Each candidate's features. They are its own in `candidates`, or else the row's, which has a
    /// list with a value for each candidate or one value for all.
    fn candidates(&self, fields: &Fields) -> Result<Vec<f32>> {
        let names = &self.problem.features;
        let listed =
            fields.key(CANDIDATES).map(|it| it.as_array().context("`candidates` is not a list"));
        let listed = listed.transpose()?;
        let lists = || {
            names.iter().zip(&fields.0).filter_map(|(name, it)| Some((name, (*it)?.as_array()?)))
        };
        let count = listed.or(lists().next().map(|(_, list)| list)).map(Vec::len);
        let count = count.context("it has no `candidates`, and none of its features is a list")?;
        ensure!(
            (1..=MAX_CANDIDATES).contains(&count),
            "it has {count} candidates, but must have from 1 to {MAX_CANDIDATES}"
        );
        if let Some((name, list)) = lists().find(|(_, list)| list.len() != count) {
            bail!("`{name}` has {} values for {count} candidates", list.len());
        }

        let mut values = Vec::with_capacity(count * names.len());
        for index in 0..count {
            let mut add = || {
                let own = listed.map(|all| all[index].as_object().context("it is not an object"));
                let own = self.fields(own.transpose()?.into_iter().flatten());
                for ((name, own), &shared) in names.iter().zip(own.0).zip(&fields.0) {
                    ensure!(own.is_none() || shared.is_none(), "the row has `{name}` too");
                    let shared = shared.map(|value| value.get(index).unwrap_or(value));
                    values.push(feature(name, own.or(shared))?);
                }
                Ok(())
            };
            add().with_context(|| format!("candidate {index}"))?;
        }
        Ok(values)
    }
}

fn feature(name: &str, value: Option<&Value>) -> Result<f32> {
    let value = finite(name, value.with_context(|| format!("the feature `{name}` is missing"))?)?;
    ensure!((value as f32).is_finite(), "`{name}` is {value:e}, which is too large for a feature");
    Ok(value as f32)
}

/// A number, a truth value, or either as text. `name` is for messages.
pub(super) fn finite(name: &str, value: &Value) -> Result<f64> {
    let number = match value {
        Value::Bool(flag) => Some(f64::from(*flag)),
        Value::String(text) => parse_number(text.trim()),
        // JavaScript and serde write this for a number that is not finite.
        Value::Null => Some(f64::NAN),
        _ => value.as_f64(),
    };
    let shown = || value.to_string().chars().take(40).collect::<String>();
    let number =
        number.with_context(|| format!("`{name}` is {}, which is not a number", shown()))?;
    ensure!(number.is_finite(), "`{name}` is {number}, which is not finite");
    Ok(number)
}

fn parse_number(text: &str) -> Option<f64> {
    match text.strip_suffix('%') {
        Some(percent) => Some(percent.trim_end().parse::<f64>().ok()? / 100.0),
        None => {
            text.parse().ok().or_else(|| text.to_lowercase().parse::<bool>().ok().map(f64::from))
        }
    }
}
