//! Opening a library, and reading it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row, TransactionBehavior};

use crate::error::InFile;
use crate::{Entry, Error, Job, JobId, Result, Target, Task, Trial, Workload, Writer, schema};

/// How long to wait for another process's write.
const PATIENCE: Duration = Duration::from_secs(600);

/// An open library. A visitor sees the library as it was when the visit began, and keeps no writer
/// waiting.
pub struct Library {
    pub(crate) connection: Connection,
    pub(crate) file: PathBuf,
}

/// Which entries to list. The default is all.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Only those of this target.
    pub target: Option<Target>,
    /// Only those of this task.
    pub task: Option<String>,
}

impl Library {
    /// Opens the library in a folder, and first makes it if there is none.
    pub fn create(folder: impl AsRef<Path>) -> Result<Self> {
        fs::create_dir_all(&folder).in_file(folder.as_ref())?;
        Self::connect(folder.as_ref(), OpenFlags::SQLITE_OPEN_CREATE)
    }

    /// Opens a library that must exist.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        if !folder.join(schema::FILE).exists() {
            return Err(Error::new(folder, "there is no library here"));
        }
        Self::connect(folder, OpenFlags::empty())
    }

    fn connect(folder: &Path, flags: OpenFlags) -> Result<Self> {
        let file = folder.join(schema::FILE);
        if fs::metadata(&file).is_ok_and(|found| !found.is_file()) {
            return Err(Error::new(&file, "not a regular file"));
        }
        let connect = || -> Result<Connection, Box<dyn std::error::Error>> {
            // SQLite takes a relative name that starts with `file:` for a URI.
            let path = std::path::absolute(&file)?;
            let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = Connection::open_with_flags(path, flags)?;
            connection.busy_timeout(PATIENCE)?;
            // A rollback journal, and not a write-ahead log: a library at rest is then one file,
            // which can be copied, or read from a read-only folder.
            connection.execute_batch(
                "PRAGMA synchronous = EXTRA; PRAGMA cache_size = -65536; PRAGMA trusted_schema = OFF",
            )?;
            Ok(connection)
        };
        let mut connection = connect().in_file(&file)?;
        schema::prepare(&mut connection, &file)?;
        Ok(Self { connection, file })
    }

    /// Makes changes as one: when this returns `Ok` all are on disk, and otherwise none is.
    /// Other writers wait for it, for up to ten minutes.
    pub fn write<T, E: From<Error>>(
        &mut self,
        change: impl FnOnce(&mut Writer) -> Result<T, E>,
    ) -> Result<T, E> {
        let begun = self.connection.transaction_with_behavior(TransactionBehavior::Immediate);
        let transaction = begun.in_file(&self.file)?;
        let value = change(&mut Writer { connection: &transaction, file: &self.file })?;
        transaction.commit().in_file(&self.file)?;
        Ok(value)
    }

    /// The best trial of a workload on a target.
    pub fn best(&self, target: &Target, workload: &Workload) -> Result<Option<Entry>> {
        let sql = format!("{} WHERE {}", schema::ENTRIES, schema::HAS_KEY);
        let mut find = self.connection.prepare_cached(&sql).in_file(&self.file)?;
        find.query_row(schema::key(target, workload), schema::entry).optional().in_file(&self.file)
    }

    /// Visits the best entries, sorted by target and workload.
    pub fn entries<E: From<Error>>(
        &self,
        filter: &Filter,
        visit: impl FnMut(Entry) -> Result<(), E>,
    ) -> Result<(), E> {
        let sql = format!(
            "{} WHERE target = coalesce(?1, target) AND task = coalesce(?2, task)
            ORDER BY target, task, arguments",
            schema::ENTRIES
        );
        let wanted = (filter.target.as_ref().map(Target::as_str), &filter.task);
        self.each(&sql, wanted, schema::entry, visit)
    }

    /// Every job, the oldest first.
    pub fn jobs(&self) -> Result<Vec<Job>> {
        let sql = "SELECT id, iif(min(target) = max(target), min(target), NULL), platform,
                description, started, ended, coalesce(sum(trials), 0), keeps_trials
            FROM jobs LEFT JOIN tasks ON job = jobs.number
            LEFT JOIN workloads ON workload = workloads.number
            GROUP BY jobs.number ORDER BY started, id";
        let job = |row: &Row| {
            Ok(Job {
                id: JobId(row.get(0)?),
                target: row.get::<_, Option<String>>(1)?.as_deref().map(Target::new),
                platform: row.get(2)?,
                description: row.get(3)?,
                start: row.get(4)?,
                end: row.get(5)?,
                trials: row.get::<_, i64>(6)? as u64,
                keeps_trials: row.get(7)?,
            })
        };
        let mut jobs = Vec::new();
        self.each(sql, [], job, |job| {
            jobs.push(job);
            Ok::<_, Error>(())
        })?;
        Ok(jobs)
    }

    /// Visits a job's tasks.
    pub fn tasks<E: From<Error>>(
        &self,
        job: &JobId,
        visit: impl FnMut(Task) -> Result<(), E>,
    ) -> Result<(), E> {
        let sql = "SELECT target, task, arguments, tuner, trials FROM jobs
            JOIN tasks ON job = jobs.number JOIN workloads ON workload = workloads.number
            WHERE id = ? ORDER BY workload, tuner";
        let task = |row: &Row| {
            let (target, workload) = schema::subject(row)?;
            Ok(Task { target, workload, tuner: row.get(3)?, trials: row.get::<_, i64>(4)? as u64 })
        };
        self.each(sql, [job.as_str()], task, visit)
    }

    /// Visits the trials of a job that keeps them, in their order.
    pub fn trials<E: From<Error>>(
        &self,
        job: &JobId,
        visit: impl FnMut(Trial) -> Result<(), E>,
    ) -> Result<(), E> {
        let sql = "SELECT target, task, arguments, result, config FROM jobs
            JOIN trials ON job = jobs.number JOIN workloads ON workload = workloads.number
            WHERE id = ? ORDER BY trials.number";
        self.each(sql, [job.as_str()], schema::trial, visit)
    }

    /// SQLite lets no writer finish while a query is under way, and a visitor may take any time. So
    /// it visits a copy of the rows.
    fn each<T, E: From<Error>>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
        mut visit: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let copy = self.copy_rows(sql, parameters).in_file(&self.file)?;
        let mut query = copy.prepare("SELECT * FROM copy ORDER BY rowid").in_file(&self.file)?;
        let mut rows = query.query_map([], read).in_file(&self.file)?;
        rows.try_for_each(|row| visit(row.in_file(&self.file)?))
    }

    /// A private database whose table `copy` has a query's rows. SQLite keeps it in memory while it
    /// is small, and then in a temporary file that has no name.
    fn copy_rows(&self, sql: &str, parameters: impl Params) -> rusqlite::Result<Connection> {
        let mut query = self.connection.prepare_cached(sql)?;
        let columns = query.column_count();
        let names: Vec<String> = (0..columns).map(|column| format!("c{column}")).collect();
        let copy = Connection::open("")?;
        copy.execute_batch(&format!("BEGIN; CREATE TABLE copy ({})", names.join(",")))?;

        let placeholders = vec!["?"; columns].join(",");
        let mut insert = copy.prepare(&format!("INSERT INTO copy VALUES ({placeholders})"))?;
        let mut rows = query.query(parameters)?;
        while let Some(row) = rows.next()? {
            for column in 0..columns {
                insert.raw_bind_parameter(column + 1, row.get_ref(column)?)?;
            }
            insert.raw_execute()?;
        }
        drop(insert);
        Ok(copy)
    }
}
