//! `rlopt library`

mod listing;

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use rlopt_library::{Added, Filter, Library, NewJob};
use rlopt_tuning::pack::Pack;

use self::listing::LibraryArg;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add exported entries and AutoTVM logs: all of them, or after an error none
    Import {
        #[command(flatten)]
        library: LibraryArg,
        /// What `export` has printed, or logs of version 0.1 or 0.2, each of which becomes a job
        #[arg(required = true, value_name = "FILE")]
        logs: Vec<PathBuf>,
        /// What the jobs were for [default: the file's name]
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// The machine that they ran on
        #[arg(long, value_name = "TEXT", default_value = "unknown")]
        platform: String,
        /// Keep every record, and not just the best
        #[arg(long)]
        keep_trials: bool,
    },
    /// List the best entry of each target and workload
    Best(listing::BestArgs),
    /// List the jobs, or the tasks of one
    Jobs(listing::JobsArgs),
    /// Print the best entries, sorted, one a line
    Export {
        #[command(flatten)]
        library: LibraryArg,
        #[arg(long, value_enum, default_value = "json")]
        format: Format,
    },
    /// Add other libraries' jobs, and their entries where they are better
    Merge {
        #[command(flatten)]
        library: LibraryArg,
        /// The libraries to add
        #[arg(required = true, value_name = "OTHER")]
        others: Vec<PathBuf>,
    },
    /// Write the tuned modules as a file for `rlopt flags --tuned`
    Pack {
        #[command(flatten)]
        library: LibraryArg,
        /// The file to write
        #[arg(long, short, value_name = "FILE", default_value = "tuned.pack")]
        output: PathBuf,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// Each entry with its job
    Json,
    /// An AutoTVM log of version 0.2
    Autotvm,
}

pub fn run(command: Command, out: &mut impl Write) -> Result<()> {
    let out = &mut BufWriter::new(out);
    match command {
        Command::Import { library, logs, description, platform, keep_trials } => {
            let added: Vec<Added> = Library::create(library.path)?.write(|writer| {
                let import = |log: &PathBuf| {
                    let name = || log.file_name().unwrap_or_default().display().to_string();
                    let mut job = NewJob::new(description.clone().unwrap_or_else(name));
                    (job.platform, job.keep_trials) = (platform.clone(), keep_trials);
                    writer.import_autotvm(log, &job)
                };
                logs.iter().map(import).collect()
            })?;
            for (log, Added { trials, failed, improved, .. }) in logs.iter().zip(added) {
                writeln!(
                    out,
                    "{}: {trials} records, {failed} failed, {improved} better",
                    log.display()
                )?;
            }
        }
        Command::Best(args) => listing::best(args, out)?,
        Command::Jobs(args) => listing::jobs(args, out)?,
        Command::Export { library, format } => {
            Library::open(library.path)?.entries(&Filter::default(), |entry| {
                let line = match format {
                    Format::Json => serde_json::to_string(&entry)?,
                    Format::Autotvm => entry.trial.to_autotvm(),
                };
                anyhow::Ok(writeln!(out, "{line}")?)
            })?
        }
        Command::Merge { library, others } => {
            let opened = others.iter().map(Library::open).collect::<Result<Vec<_>, _>>()?;
            let added: Vec<Added> = Library::create(library.path)?
                .write(|writer| opened.iter().map(|other| writer.merge(other)).collect())?;
            for (other, Added { trials, improved, .. }) in others.iter().zip(added) {
                writeln!(out, "{}: {trials} entries, {improved} better", other.display())?;
            }
        }
        Command::Pack { library, output } => {
            let pack = Pack::of_library(&library.path)?;
            let (modules, bytes) = (pack.modules.len(), pack.write(&output)?);
            writeln!(out, "{}: {modules} modules, {bytes} bytes", output.display())?;
        }
    }
    Ok(out.flush()?)
}
