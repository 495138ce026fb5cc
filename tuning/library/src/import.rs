//! Importing a text file: an AutoTVM log, or the entries that another library has exported.

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::error::InFile;
use crate::lines::Lines;
use crate::{
    Added, Error, JobId, NewJob, Result, Target, Trial, Workload, Writer, autotvm, schema,
};

/// Neither kind of file says which tuner wrote it.
const LOG_TUNER: &str = "autotvm";
const EXPORT_TUNER: &str = "export";

/// An [`Entry`](crate::Entry), as it is serialized.
#[derive(Deserialize)]
struct Exported {
    target: String,
    workload: ExportedWorkload,
    config: Value,
    costs: Vec<f64>,
    error: i64,
    seconds: f64,
    timestamp: f64,
    job: String,
}

#[derive(Deserialize)]
struct ExportedWorkload {
    task: String,
    args: Value,
    kwargs: Value,
}

/// The JSON value that one line holds.
pub(crate) fn from_line<T: DeserializeOwned>(line: &[u8]) -> Result<T, String> {
    serde_json::from_slice(line)
        .map_err(|error| error.to_string().replace(" at line 1 column ", " at column "))
}

/// A line's trial, and its job if it is an exported entry.
fn parse(line: &[u8]) -> Result<(Trial, Option<JobId>), String> {
    #[derive(Deserialize)]
    struct Keys {
        workload: Option<IgnoredAny>,
    }
    // Logs are far longer than exports, so they are tried first.
    let fault = match autotvm::parse(line) {
        Ok(trial) => return Ok((trial, None)),
        Err(fault) => fault,
    };
    if !line.starts_with(b"{") || !from_line(line).is_ok_and(|it: Keys| it.workload.is_some()) {
        return Err(fault);
    }
    let Exported { target, workload, config, costs, error, seconds, timestamp, job } =
        from_line(line)?;
    if job.len() != 16 || !job.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err("its job is not 16 hexadecimal digits".into());
    }
    let target = Target::new(&target);
    let workload = Workload::new(workload.task, workload.args, workload.kwargs);
    let trial = Trial { target, workload, config, costs, error, seconds, timestamp };
    trial.fault().map_or(Ok((trial, Some(JobId(job)))), |fault| Err(fault.into()))
}

impl Writer<'_> {
    /// Reads an AutoTVM log as one job, which runs from its first timestamp to its last. A bad line
    /// is reported with its number.
    ///
    /// A line may also be a serialized [`Entry`](crate::Entry), as `rlopt library export` prints
    /// them. It keeps the id of its job, so that exporting it again gives the same line.
    pub fn import_autotvm(&mut self, log: impl AsRef<Path>, job: &NewJob) -> Result<Added> {
        let log = log.as_ref();
        let mut lines = Lines::open(log).in_file(log)?;
        let (mut added, mut log_job, mut new_jobs) = (Added::default(), None, HashSet::new());
        for number in 1u64.. {
            let bad = |cause: String| Error::new(log, format!("line {number}: {cause}"));
            let Some(line) = lines.next().map_err(|error| bad(error.to_string()))? else { break };
            // Logs are often joined with `cat`, which leaves each one's mark in the middle.
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
            if line.is_empty() || line.starts_with(b"#") {
                continue;
            }
            let (trial, exported_job) = parse(line).map_err(bad)?;
            let is_better = match exported_job {
                Some(id) => self.add_exported(&id, &trial, job, &mut new_jobs)?,
                None => {
                    let time = trial.timestamp;
                    let (id, start, end) = match &mut log_job {
                        Some(started) => started,
                        None => log_job.insert((self.start_job(job)?, time, time)),
                    };
                    (*start, *end) = (time.min(*start), time.max(*end));
                    self.add(id, LOG_TUNER, &trial)?
                }
            };
            added.count(&trial, is_better);
        }
        if let Some((id, start, end)) = log_job {
            let sql = "UPDATE jobs SET started = ?, ended = ? WHERE id = ?";
            self.execute(sql, (start, end, id.as_str()))?;
        } else if added.trials == 0 {
            let id = self.start_job(job)?;
            self.end_job(&id)?;
        }
        Ok(added)
    }

    /// Adds an entry to its job. A job that the library lacks is made like `template`, and is noted
    /// in `new_jobs`. A job that it had keeps its times and its number of trials.
    fn add_exported(
        &mut self,
        id: &JobId,
        trial: &Trial,
        template: &NewJob,
        new_jobs: &mut HashSet<String>,
    ) -> Result<bool> {
        let (name, time) = (id.as_str(), trial.timestamp);
        if schema::find_job(self.connection, id).in_file(self.file)?.is_none() {
            let values = (name, &template.platform, &template.description, time);
            self.execute("INSERT INTO jobs VALUES (NULL, ?1, ?2, ?3, ?4, ?4, 0)", values)?;
            new_jobs.insert(name.into());
        }
        if !new_jobs.contains(name) {
            let workload = self.workload(&trial.target, &trial.workload)?;
            return self.offer(self.job(id)?.0, workload, trial);
        }
        let sql =
            "UPDATE jobs SET started = min(started, ?1), ended = max(ended, ?1) WHERE id = ?2";
        self.execute(sql, (time, name))?;
        self.add(id, EXPORT_TUNER, trial)
    }
}
