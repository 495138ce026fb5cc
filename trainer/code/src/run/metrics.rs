//! A run's table of metrics, which has a row for each step.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rlopt_support::files;

pub(super) const FILE: &str = "metrics.csv";
/// The columns that come before the algorithm's own.
const FIRST_COLUMNS: &str = "step,epoch";

/// What a step reports, as the name and the value of each column.
pub type Metrics = Vec<(&'static str, f64)>;

/// Fails if the folder has a file of the table's name that no run wrote.
pub(super) fn ensure_file_is_ours(run: &Path) -> Result<()> {
    let is_table = |bytes: &[u8]| bytes.starts_with(FIRST_COLUMNS.as_bytes());
    files::ensure_replaceable(&run.join(FILE), is_table, "no run wrote")
}

pub(super) struct MetricsFile {
    path: PathBuf,
    file: File,
}

impl MetricsFile {
    /// Opens the table of a run that has made `steps` steps. Any later rows are from an epoch that
    /// was interrupted, and are removed.
    pub fn open(run: &Path, steps: u64) -> Result<Self> {
        let path = run.join(FILE);
        let mut kept = String::new();
        if steps > 0 && path.exists() {
            for line in files::read_text(&path)?.split_inclusive('\n') {
                // The header is the line that does not start with a number.
                let step = line.split(',').next().and_then(|step| step.parse::<u64>().ok());
                if line.ends_with('\n') && step.is_none_or(|step| step <= steps) {
                    kept += line;
                }
            }
        }
        files::write(&path, kept.as_bytes())?;
        let file = File::options().append(true).open(&path);
        Ok(Self { file: file.with_context(|| format!("cannot write {}", path.display()))?, path })
    }

    pub fn append(&mut self, step: u64, epoch: u32, metrics: &Metrics) -> Result<()> {
        let (mut header, mut row) = (FIRST_COLUMNS.to_owned(), format!("{step},{epoch}"));
        for (name, value) in metrics {
            header += &format!(",{name}");
            row += &format!(",{}", *value as f32);
        }
        let is_empty = self.file.metadata()?.len() == 0;
        let text = if is_empty { format!("{header}\n{row}\n") } else { format!("{row}\n") };
        self.file
            .write_all(text.as_bytes())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// Puts the rows on disk, so that no checkpoint is ever ahead of them.
    pub fn sync(&self) -> Result<()> {
        Ok(self.file.sync_all()?)
    }
}
