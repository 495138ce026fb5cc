//! Changing a library.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Params};

use crate::error::InFile;
use crate::trial::now;
use crate::{Error, JobId, NewJob, Result, Target, Trial, Workload, schema};

/// The changes of one [`Library::write`](crate::Library::write).
pub struct Writer<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) file: &'a Path,
}

/// What an import or a merge brought.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Added {
    /// The trials that were offered.
    pub trials: u64,
    /// How many of them had failed.
    pub failed: u64,
    /// How many were the best so far.
    pub improved: u64,
}

impl Added {
    pub(crate) fn count(&mut self, trial: &Trial, improved: bool) {
        self.trials += 1;
        self.failed += u64::from(trial.error != 0);
        self.improved += u64::from(improved);
    }
}

impl Writer<'_> {
    /// Starts a job now.
    pub fn start_job(&mut self, job: &NewJob) -> Result<JobId> {
        let sql = "INSERT INTO jobs (id, platform, description, started, keeps_trials)
            VALUES (lower(hex(randomblob(8))), ?, ?, ?, ?) RETURNING id";
        let values = (&job.platform, &job.description, now(), job.keep_trials);
        self.live()?.query_row(sql, values, |row| row.get(0)).map(JobId).in_file(self.file)
    }

    /// Ends a job now.
    pub fn end_job(&mut self, job: &JobId) -> Result<()> {
        let (number, _) = self.job(job)?;
        self.execute("UPDATE jobs SET ended = ? WHERE number = ?", (now(), number)).map(drop)
    }

    /// Adds a trial of a job's tuner. Returns whether it is the new best: whether it succeeded,
    /// with a lower mean cost than any before it.
    pub fn add(&mut self, job: &JobId, tuner: &str, trial: &Trial) -> Result<bool> {
        self.add_best_of(job, tuner, trial, 1)
    }

    /// The same for a tuner that reports only the best of a number of trials.
    pub fn add_best_of(
        &mut self,
        job: &JobId,
        tuner: &str,
        trial: &Trial,
        trials: u32,
    ) -> Result<bool> {
        if let Some(fault) = trial.fault() {
            return Err(Error::new(self.file, format!("cannot add a trial: {fault}")));
        }
        let (job, keeps_trials) = self.job(job)?;
        let workload = self.workload(&trial.target, &trial.workload)?;
        let sql = "INSERT INTO tasks VALUES (?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET trials = trials + excluded.trials";
        self.execute(sql, (job, workload, tuner, trials))?;
        if keeps_trials {
            self.log(job, workload, trial)?;
        }
        self.offer(job, workload, trial)
    }

    pub(crate) fn offer(&self, job: i64, workload: i64, trial: &Trial) -> Result<bool> {
        let Some(cost) = trial.cost() else { return Ok(false) };
        let (result, config) = schema::outcome(trial);
        let sql = "INSERT INTO best VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT
            DO UPDATE SET job = ?2, cost = ?3, result = ?4, config = ?5 WHERE ?3 < cost";
        Ok(self.execute(sql, (workload, job, cost, result, config))? > 0)
    }

    pub(crate) fn log(&self, job: i64, workload: i64, trial: &Trial) -> Result<()> {
        let (result, config) = schema::outcome(trial);
        let sql = "INSERT INTO trials (workload, job, result, config) VALUES (?, ?, ?, ?)";
        self.execute(sql, (workload, job, result, config)).map(drop)
    }

    /// A job's number, and whether it keeps its trials.
    pub(crate) fn job(&self, id: &JobId) -> Result<(i64, bool)> {
        let found = schema::find_job(self.connection, id).in_file(self.file)?;
        found.ok_or_else(|| Error::new(self.file, format!("there is no job {id}")))
    }

    /// A workload's number, which is new if it had none.
    pub(crate) fn workload(&self, target: &Target, workload: &Workload) -> Result<i64> {
        let (hash, target, task, arguments) = schema::key(target, workload);
        let key = (hash, target, task, &arguments);
        let sql = format!("SELECT number FROM workloads WHERE {}", schema::HAS_KEY);
        let mut find = self.connection.prepare_cached(&sql).in_file(self.file)?;
        if let Some(number) = find.query_row(key, |row| row.get(0)).optional().in_file(self.file)? {
            return Ok(number);
        }
        self.execute("INSERT INTO workloads VALUES (NULL, ?, ?, ?, ?)", key)?;
        Ok(self.connection.last_insert_rowid())
    }

    pub(crate) fn execute(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.live()?.prepare_cached(sql).and_then(|mut it| it.execute(values)).in_file(self.file)
    }

    /// On a full disk SQLite may roll back by itself. A caller that went on past that error would
    /// then have each later statement committed alone.
    fn live(&self) -> Result<&Connection> {
        if self.connection.is_autocommit() {
            return Err(Error::new(self.file, "an earlier error has undone this write"));
        }
        Ok(self.connection)
    }
}
