//! The record of a tuning run.

use std::fmt;

use serde::Serialize;

use crate::{Target, Workload};

/// A job's name. It is random, so it stays the same when libraries are merged.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct JobId(pub(crate) String);

impl JobId {
    /// Its 16 hexadecimal digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// What is known of a job when it starts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewJob {
    /// What it is for.
    pub description: String,
    /// The machine that it runs on.
    pub platform: String,
    /// Whether to keep every trial, and not just the best.
    pub keep_trials: bool,
}

impl NewJob {
    /// A job on this machine that keeps only the best trials.
    pub fn new(description: impl Into<String>) -> Self {
        let platform = format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS);
        Self { description: description.into(), platform, keep_trials: false }
    }
}

/// A tuning run, or an imported log.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Job {
    /// Its name.
    pub id: JobId,
    /// The target of its tasks, if they all have the same.
    pub target: Option<Target>,
    /// The machine that it ran on.
    pub platform: String,
    /// What it was for.
    pub description: String,
    /// When it started, in seconds since 1970.
    pub start: f64,
    /// When it ended. None if it is still running, or was killed.
    pub end: Option<f64>,
    /// The trials of all of its tasks.
    pub trials: u64,
    /// Whether they are all kept.
    pub keeps_trials: bool,
}

/// A job's work on one workload.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Task {
    /// Where it ran.
    pub target: Target,
    /// What it tuned.
    pub workload: Workload,
    /// How it searched.
    pub tuner: String,
    /// How many configurations it tried.
    pub trials: u64,
}
