//! Joining libraries.

use crate::error::InFile;
use crate::{Added, Error, Filter, Job, Library, Result, Writer, schema};

impl Writer<'_> {
    /// Adds another library's jobs, and those of its entries that are better. Doing it twice
    /// changes nothing.
    pub fn merge(&mut self, other: &Library) -> Result<Added> {
        let place = |file: &std::path::Path| file.canonicalize().in_file(file);
        if place(&other.file)? == place(self.file)? {
            return Err(Error::new(self.file, "cannot merge a library into itself"));
        }
        // All reads must see one state, or an entry could name a job that was not copied.
        let _snapshot = other.connection.unchecked_transaction().in_file(&other.file)?;
        other.jobs()?.iter().try_for_each(|job| self.copy_job(job, other))?;
        let mut added = Added::default();
        other.entries(&Filter::default(), |entry| {
            let (job, _) = self.job(&entry.job)?;
            let workload = self.workload(&entry.trial.target, &entry.trial.workload)?;
            added.count(&entry.trial, self.offer(job, workload, &entry.trial)?);
            Ok::<_, Error>(())
        })?;
        Ok(added)
    }

    /// A job that was still running at an earlier merge is brought up to date.
    fn copy_job(&self, job: &Job, other: &Library) -> Result<()> {
        if schema::find_job(self.connection, &job.id).in_file(self.file)?.is_none() {
            let values =
                (job.id.as_str(), &job.platform, &job.description, job.start, job.keeps_trials);
            self.execute("INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?, NULL, ?)", values)?;
        }
        let (number, _) = self.job(&job.id)?;
        self.execute(
            "UPDATE jobs SET ended = coalesce(ended, ?) WHERE number = ?",
            (job.end, number),
        )?;
        other.tasks(&job.id, |task| {
            let sql = "INSERT INTO tasks VALUES (?, ?, ?, ?)
                ON CONFLICT DO UPDATE SET trials = max(trials, excluded.trials)";
            let workload = self.workload(&task.target, &task.workload)?;
            self.execute(sql, (number, workload, &task.tuner, task.trials as i64)).map(drop)
        })?;

        let sql = "SELECT count(*) FROM trials WHERE job = ?";
        let mut known: i64 =
            self.connection.query_row(sql, [number], |row| row.get(0)).in_file(self.file)?;
        other.trials(&job.id, |trial| {
            known -= 1;
            if known >= 0 {
                return Ok(());
            }
            self.log(number, self.workload(&trial.target, &trial.workload)?, &trial)
        })
    }
}
