//! Arguments that several commands share.

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{FalseyValueParser, PossibleValuesParser};
use rlopt::Model;
use rlopt_rollout::pool::MAX_JOBS;
use rlopt_rollout::registry;
use rlopt_rollout::selection::Selection;
use rlopt_rollout::workers::WorkerConfig;
use rlopt_support::process::Limits;
use rlopt_support::{files, machine};
use rlopt_toolchain::corpus::Corpus;
use rlopt_toolchain::link::Link;
use rlopt_toolchain::model_file;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::{common, functions, inlining};
use rlopt_toolchain::runner::Runner;
use rlopt_tuning::html;

// The compiler, and how it is run on this machine.
#[derive(clap::Args)]
#[command(next_help_heading = "Compilers")]
pub(crate) struct CompilerArgs {
    /// The compiler [default: clang-22]
    #[arg(long, value_name = "PATH")]
    clang: Option<PathBuf>,
    /// Compilers to run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The time that one compilation may take
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration)]
    timeout: Duration,
    /// The address space that one compilation may use, in MiB
    #[arg(long, value_name = "MIB", default_value_t = 8192)]
    memory_limit: u32,
}

impl CompilerArgs {
    pub fn config(&self) -> Result<WorkerConfig> {
        let jobs = self.jobs.map_or_else(cores, usize::from);
        ensure!(jobs <= MAX_JOBS, "--jobs is limited to {MAX_JOBS}");
        let limits =
            Limits { memory: u64::from(self.memory_limit) << 20, ..Limits::of_time(self.timeout) };
        Ok(WorkerConfig { clang: self.clang.clone(), limits, jobs, cluster: None })
    }
}

// The compiler, for commands whose compilations can also run on a cluster.
#[derive(clap::Args)]
#[command(next_help_heading = "Compilers")]
pub struct WorkerArgs {
    #[command(flatten)]
    local: CompilerArgs,
    /// Compile on the workers of this Dask scheduler
    #[arg(long, value_name = "ADDRESS", conflicts_with = "jobs")]
    cluster: Option<String>,
}

impl WorkerArgs {
    /// What the arguments ask for.
    pub fn config(&self) -> Result<WorkerConfig> {
        Ok(WorkerConfig { cluster: self.cluster.clone(), ..self.local.config()? })
    }
}

#[derive(clap::Args)]
pub(crate) struct LinkArgs {
    /// Link with this command [default: the build's own link, or else an assumed one]
    #[arg(long, value_name = "COMMAND")]
    pub link: Option<String>,
    /// Where that command runs [default: the build's folder]
    #[arg(long, value_name = "DIR", requires = "link")]
    link_dir: Option<PathBuf>,
}

impl LinkArgs {
    /// Calls `work` with the link that the arguments ask for, and with the corpus prepared for it.
    pub fn with<T>(
        &self,
        corpus: &Corpus,
        runner: &Runner,
        jobs: usize,
        mut work: impl FnMut(&Corpus, &Link) -> Result<T>,
    ) -> Result<T> {
        let Some(line) = &self.link else { return Link::with_fallback(corpus, runner, jobs, work) };
        let directory = self.link_dir.as_deref().or(corpus.build.directory.as_deref());
        work(corpus, &Link::project(line, std::path::absolute(directory.unwrap_or(".".as_ref()))?)?)
    }
}

// Options of the plugin that both a build and an evaluation take.
#[derive(clap::Args, Default, Clone)]
pub(crate) struct PluginArgs {
    /// A pack from `rlopt trial` or `rlopt library pack`; the policy takes the code that it lacks
    #[arg(long, value_name = "FILE")]
    tuned: Option<PathBuf>,
    /// How far the policy may grow a module by overruling LLVM
    #[arg(long, value_name = "PERCENT")]
    growth: Option<u32>,
    /// Give every function these switches, or all those of a lever
    #[arg(long, value_name = "SWITCH,...", env = "RLOPT_ALWAYS")]
    always: Vec<String>,
    /// Give no function these, unless --always names them
    #[arg(long, value_name = "SWITCH,...", env = "RLOPT_NEVER")]
    never: Vec<String>,
}

impl PluginArgs {
    /// Whether it has an option that was surely typed. The switches may come from the environment.
    pub fn has_typed_option(&self) -> bool {
        self.tuned.is_some() || self.growth.is_some()
    }

    pub fn options(&self) -> Result<Options> {
        let list = |words: &[String]| Some(words.join(",")).filter(|list| !list.is_empty());
        Ok(Options::default()
            .with_some(common::TUNED, self.tuned.as_ref().map(std::path::absolute).transpose()?)
            .with_some(inlining::GROWTH, self.growth.map(|percent| percent.to_string()))
            .with_some(functions::ALWAYS, list(&self.always))
            .with_some(functions::NEVER, list(&self.never)))
    }
}

// The policies of a build.
#[derive(clap::Args)]
pub(crate) struct PolicyArgs {
    /// A policy; give one for each problem [default: all shipped ones for size]
    #[arg(long, value_name = "FILE", env = "RLOPT_MODEL")]
    model: Vec<OsString>,
    /// Use the shipped policy for this problem; may be repeated
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(registry::names_with_shipped_policy()))]
    problem: Vec<String>,
    #[command(flatten)]
    plugin: PluginArgs,
    /// Fail if the code has changed since the pack was tuned
    #[arg(long, env = "RLOPT_STRICT", value_parser = FalseyValueParser::new())]
    strict: bool,
    /// With a profile, leave hot functions to LLVM
    #[arg(long)]
    keep_hot: bool,
    /// Also record each module's decisions under this folder
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
}

impl PolicyArgs {
    /// Also creates the folder for the records.
    pub fn selection(&self) -> Result<Selection> {
        // Cargo can give its wrapper no arguments, so a variable may name the pack.
        let pack = std::env::var_os("RLOPT_TUNED").filter(|pack| !pack.is_empty());
        let tuned = self.plugin.tuned.clone().or(pack.map(PathBuf::from));
        ensure!(!self.strict || tuned.is_some(), "--strict needs a pack: add --tuned");
        let mut options = PluginArgs { tuned, ..self.plugin.clone() }.options()?;
        if self.strict {
            options = options.flag(common::STRICT);
        }
        if self.keep_hot {
            options = options.flag(common::KEEP_HOT);
        }
        if let Some(folder) = &self.record {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
            options = options.with(common::RECORD, std::path::absolute(folder)?);
        }
        Selection::new(&self.problem, &model_paths(&self.model), options)
    }
}

// The forms of a report.
#[derive(clap::Args)]
pub(crate) struct ReportArgs {
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
    /// Also write a report as one page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl ReportArgs {
    /// Refuses a page that could not be written, before the work is done.
    pub fn check(&self) -> Result<()> {
        self.html.as_deref().map_or(Ok(()), html::ensure_replaceable)
    }

    /// Writes the forms that were asked for.
    ///
    /// The page comes first, because standard output may be closed or stalled. A page that cannot
    /// be written does not cost the user the printed report either.
    pub fn write<W: Write>(
        &self,
        report: &impl serde::Serialize,
        page: impl FnOnce() -> Result<String>,
        print: impl FnOnce(&mut W) -> io::Result<()>,
        out: &mut W,
    ) -> Result<()> {
        let written = self.html.as_ref().map_or(Ok(()), |path| {
            let page = page()?;
            self.check()?;
            machine::retry(|| files::write(path, page.as_bytes()))
        });
        let printed = match self.json {
            true => writeln!(out, "{}", serde_json::to_string_pretty(report)?),
            false => print(out),
        };
        written.and(printed.map_err(Into::into))
    }
}

/// The files that `--model` names. Its variable may be set and empty, which names none.
pub(crate) fn model_paths(values: &[OsString]) -> Vec<PathBuf> {
    values.iter().filter(|value| !value.is_empty()).map(PathBuf::from).collect()
}

#[derive(clap::Args)]
pub(crate) struct ModelArg {
    /// A .rlopt file. RLOPT_ISA forces a kernel set
    model: PathBuf,
}

impl ModelArg {
    /// Loads the model, and hands it and its file's bytes to `work`.
    pub fn with<T>(&self, work: impl FnOnce(Model, &[u8]) -> Result<T>) -> Result<T> {
        let bytes = model_file::read(&self.model)?;
        work(model_file::load(&bytes).with_context(|| self.model.display().to_string())?, &bytes)
    }
}

/// Reads a time such as `90s`, `10m` or `1h 30m`.
pub fn duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(!duration.is_zero(), "it must be more than zero");
    Ok(duration)
}

/// The number of cores that this process may use.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
