//! The tables, and how rows become values.

use std::path::Path;

use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior};
use serde::de::DeserializeOwned;

use crate::error::InFile;
use crate::{Entry, Error, JobId, Result, Target, Trial, Workload};

pub const FILE: &str = "library.sqlite";
/// "RLOP", in SQLite's field for telling one program's files from another's.
const APPLICATION: i32 = 0x524c_4f50;
const VERSION: i32 = 1;

/// A workload is found by a hash, because an index of its long text would soon outgrow the cache.
const TABLES: &str = "
CREATE TABLE workloads (
    number INTEGER PRIMARY KEY, hash INTEGER NOT NULL,
    target TEXT NOT NULL, task TEXT NOT NULL, arguments TEXT NOT NULL) STRICT;
CREATE INDEX workloads_by_hash ON workloads (hash);
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
    platform TEXT NOT NULL, description TEXT NOT NULL,
    started REAL NOT NULL, ended REAL, keeps_trials INTEGER NOT NULL) STRICT;
CREATE TABLE tasks (
    job INTEGER NOT NULL REFERENCES jobs, workload INTEGER NOT NULL REFERENCES workloads,
    tuner TEXT NOT NULL, trials INTEGER NOT NULL,
    PRIMARY KEY (job, workload, tuner)) STRICT, WITHOUT ROWID;
CREATE TABLE best (
    workload INTEGER PRIMARY KEY REFERENCES workloads, job INTEGER NOT NULL REFERENCES jobs,
    cost REAL NOT NULL, result TEXT NOT NULL, config TEXT NOT NULL) STRICT;
CREATE TABLE trials (
    number INTEGER PRIMARY KEY,
    workload INTEGER NOT NULL REFERENCES workloads, job INTEGER NOT NULL REFERENCES jobs,
    result TEXT NOT NULL, config TEXT NOT NULL) STRICT;
CREATE INDEX trials_by_job ON trials (job);";

/// The columns that [`entry`] reads.
pub const ENTRIES: &str = "SELECT target, task, arguments, result, config, cost, id FROM workloads
    JOIN best ON best.workload = workloads.number JOIN jobs ON jobs.number = best.job";

/// Checks the version, and makes the tables of a new file.
pub fn prepare(connection: &mut Connection, file: &Path) -> Result<()> {
    let marks = |connection: &Connection| {
        let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
            FROM pragma_application_id, pragma_user_version";
        connection.query_row(sql, [], |row| <(i32, i32, i64)>::try_from(row)).in_file(file)
    };
    if marks(connection)? == (0, 0, 0) {
        let creation =
            connection.transaction_with_behavior(TransactionBehavior::Immediate).in_file(file)?;
        // Another process may have come first.
        if marks(&creation)? == (0, 0, 0) {
            let sql = format!(
                "PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {VERSION}; {TABLES}"
            );
            creation.execute_batch(&sql).in_file(file)?;
        }
        creation.commit().in_file(file)?;
    }
    match marks(connection)? {
        (APPLICATION, VERSION, _) => Ok(()),
        (APPLICATION, version, _) => {
            Err(Error::new(file, format!("library version {version} needs a newer rlopt")))
        }
        _ => Err(Error::new(file, "it is another program's database")),
    }
}

/// A target and a workload as the columns of `workloads`.
pub fn key<'a>(target: &'a Target, workload: &'a Workload) -> (u32, &'a str, &'a str, String) {
    let (mut hash, arguments) = (crc32fast::Hasher::new(), workload.arguments());
    [target.as_str(), &workload.task, &arguments].iter().for_each(|x| hash.update(x.as_bytes()));
    (hash.finalize(), target.as_str(), &workload.task, arguments)
}

/// The condition that the parameters of [`key`] fill in.
pub const HAS_KEY: &str = "hash = ?1 AND target = ?2 AND task = ?3 AND arguments = ?4";

/// The columns `result` and `config`.
pub fn outcome(trial: &Trial) -> (String, String) {
    let result = serde_json::json!([trial.costs, trial.error, trial.seconds, trial.timestamp]);
    (result.to_string(), trial.config.to_string())
}

/// A job's number, and whether it keeps its trials.
pub fn find_job(connection: &Connection, id: &JobId) -> rusqlite::Result<Option<(i64, bool)>> {
    let mut find =
        connection.prepare_cached("SELECT number, keeps_trials FROM jobs WHERE id = ?")?;
    find.query_row([id.as_str()], |row| row.try_into()).optional()
}

fn json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|cause| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, cause.into())
    })
}

/// From `target, task, arguments`.
pub fn subject(row: &Row) -> rusqlite::Result<(Target, Workload)> {
    let (args, kwargs) = json(row, 2)?;
    let task: String = row.get(1)?;
    Ok((Target::new(row.get_ref(0)?.as_str()?), Workload::new(task, args, kwargs)))
}

/// From those, and then `result, config`.
pub fn trial(row: &Row) -> rusqlite::Result<Trial> {
    let (target, workload) = subject(row)?;
    let (costs, error, seconds, timestamp) = json(row, 3)?;
    Ok(Trial { target, workload, config: json(row, 4)?, costs, error, seconds, timestamp })
}

/// From a row of [`ENTRIES`].
pub fn entry(row: &Row) -> rusqlite::Result<Entry> {
    Ok(Entry { trial: trial(row)?, cost: row.get(5)?, job: JobId(row.get(6)?) })
}
