//! The decisions that a user's host has logged, as JSON lines or as CSV. `docs/hosts.md` has the
//! format.

mod row;
mod table;

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rlopt_support::files;
use rlopt_support::progress::note;
pub use row::LoggedDecision;
use row::{RowReader, finite};
use serde_json::{Map, Value};

use crate::problem::hosted::HostProblem;

/// The key of a row that holds the action that was taken.
pub const ACTION: &str = "action";
const COST: &str = "cost";
const PROBABILITY: &str = "probability";
const CANDIDATES: &str = "candidates";
/// The keys of a row that are not features.
pub(crate) const KEYS: [&str; 4] = [ACTION, COST, PROBABILITY, CANDIDATES];

/// All that a host has logged in one rollout.
pub struct RolloutLog {
    /// The decisions, in order.
    pub decisions: Vec<LoggedDecision>,
    /// The cost of the whole rollout.
    pub total: f64,
}

/// What is wrong with a log that its host has written to the end. Unlike a crash or half a log, it
/// would happen again.
#[derive(Debug)]
pub(crate) struct Mistake(String);

impl fmt::Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Mistake {}

/// Reads the log of one rollout. Its messages do not name the file, which is a temporary one.
pub fn read_rollout(path: &Path, problem: &HostProblem) -> Result<RolloutLog> {
    ensure!(path.exists(), "the host wrote no log");
    parse_rollout(&files::read_text(path)?, problem)
}

fn parse_rollout(text: &str, problem: &HostProblem) -> Result<RolloutLog> {
    let mistake = |number: usize, error: anyhow::Error| {
        anyhow!(Mistake(format!("line {number} of the log: {error:#}")))
    };
    let (reader, mut lines) = (RowReader::new(problem), lines_with_text(text));
    let (last_number, last) = lines.next_back().context("the log is empty")?;
    ensure!(!is_cut_short(last), "the log is cut short in line {last_number}");
    let last = parse_object(last).map_err(|error| mistake(last_number, error))?;
    let total = total_in(&last).context("the log does not end with the line {\"cost\": total}")?;

    let mut decisions = Vec::new();
    for (number, line) in lines {
        let decision = parse_object(line).and_then(|object| reader.read(&object));
        decisions.push(decision.map_err(|error| mistake(number, error))?);
    }
    let total = finite(COST, total).map_err(|error| mistake(last_number, error))?;
    Ok(RolloutLog { decisions, total })
}

/// Reads a log to learn from, in which each decision has its cost and its probability. The totals of
/// rollouts may be among its lines, and are passed over.
pub fn read_offline(path: &Path, problem: &HostProblem) -> Result<Vec<LoggedDecision>> {
    let (text, reader) = (files::read_text(path)?, RowReader::new(problem));
    let parse = || {
        let decisions = match text.trim_start().chars().next() {
            Some('{') => parse_json_lines(&text, &reader, path)?,
            Some('[') if serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok() => {
                bail!("it is a JSON array; save it as JSON lines, with one object in each")
            }
            Some(_) => table::parse(&text, &reader)?,
            None => Vec::new(),
        };
        ensure!(!decisions.is_empty(), "it holds no decisions");
        Ok(decisions)
    };
    parse().with_context(|| path.display().to_string())
}

fn parse_json_lines(text: &str, reader: &RowReader, path: &Path) -> Result<Vec<LoggedDecision>> {
    let (mut lines, mut decisions) = (lines_with_text(text).peekable(), Vec::new());
    while let Some((number, line)) = lines.next() {
        // A log that is still being written ends in this way.
        if lines.peek().is_none() && !decisions.is_empty() && is_cut_short(line) {
            note(format!("note: {} is cut short, so line {number} is left out", path.display()));
            break;
        }
        let read = || {
            let object = parse_object(line)?;
            let is_total = object.len() == 1 && total_in(&object).is_some();
            (!is_total).then(|| reader.read_with_feedback(&object)).transpose()
        };
        decisions.extend(read().with_context(|| format!("line {number}"))?);
    }
    Ok(decisions)
}

/// Each line that is not blank, with its number.
fn lines_with_text(text: &str) -> std::vec::IntoIter<(usize, &str)> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    Vec::from_iter(lines).into_iter()
}

fn is_cut_short(line: &str) -> bool {
    serde_json::from_str::<Value>(line).is_err_and(|error| error.is_eof())
}

/// The cost in a line that has no action.
fn total_in(object: &Map<String, Value>) -> Option<&Value> {
    let find = |name| object.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    find(COST).filter(|_| find(ACTION).is_none()).map(|(_, value)| value)
}

fn parse_object(line: &str) -> Result<Map<String, Value>> {
    serde_json::from_str(line).map_err(|error| match bare_non_finite(line) {
        Some((key, word)) => anyhow!("`{key}` is {word}, which is not finite"),
        None => {
            let message = error.to_string();
            let cause = message.split(" at line ").next().unwrap_or_default();
            anyhow!("it is not a JSON object: {cause} at column {}", error.column())
        }
    })
}

/// The first key whose value is a word such as `nan`, `-inf` or `Infinity`, and that word. They are
/// not JSON, but C and Python write them.
fn bare_non_finite(line: &str) -> Option<(&str, &str)> {
    line.split([',', '{', '}']).find_map(|entry| {
        let (key, word) = entry.rsplit_once(':')?;
        let is_non_finite = word.trim().parse().is_ok_and(|number: f64| !number.is_finite());
        is_non_finite.then(|| (key.trim().trim_matches('"'), word.trim()))
    })
}

#[cfg(test)]
mod tests;
