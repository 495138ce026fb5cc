//! Options that several commands share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use rlopt_rollout::cluster::Cluster;
use rlopt_rollout::corpus::Corpus;
use rlopt_rollout::link::Link;
use rlopt_rollout::problem::Problem;
use rlopt_rollout::workers::{MAX_JOBS, Workers};
use rlopt_support::process::Limits;
use rlopt_toolchain::compiler::Toolchain;

use rlopt_support::progress::note;

/// Where a run is kept unless `--run` says otherwise.
pub const DEFAULT_RUN: &str = "rlopt-run";

#[derive(clap::Args)]
#[command(next_help_heading = "Compilers")]
pub struct CompilerOptions {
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

impl CompilerOptions {
    /// Workers that keep their files under `parent`.
    pub fn workers(&self, parent: &Path) -> Result<Workers> {
        let jobs = self.jobs.map(usize::from);
        ensure!(jobs.is_none_or(|jobs| jobs <= MAX_JOBS), "--jobs is limited to {MAX_JOBS}");
        let limits =
            Limits { memory: u64::from(self.memory_limit) << 20, ..Limits::of_time(self.timeout) };
        Workers::new(Toolchain::find(self.clang.as_deref())?, jobs, limits, parent)
    }
}

/// For commands whose compilations can run elsewhere.
#[derive(clap::Args)]
#[command(next_help_heading = "Compilers")]
pub struct RolloutOptions {
    #[command(flatten)]
    local: CompilerOptions,
    /// Compile on the workers of this Dask scheduler
    #[arg(long, value_name = "ADDRESS", conflicts_with = "jobs")]
    cluster: Option<String>,
}

impl RolloutOptions {
    pub fn workers(&self, parent: &Path) -> Result<Workers> {
        let workers = self.local.workers(parent)?;
        let Some(address) = &self.cluster else { return Ok(workers) };
        let cluster = Cluster::connect(address, workers.toolchain(), note)?;
        Ok(workers.on(cluster))
    }
}

#[derive(clap::Args)]
pub struct LinkOptions {
    /// Link with this command of the project, in which the corpus's objects are replaced
    #[arg(long, value_name = "COMMAND")]
    pub link: Option<String>,
    /// Where that command runs [default: the build's folder]
    #[arg(long, value_name = "DIR", requires = "link")]
    link_dir: Option<PathBuf>,
}

impl LinkOptions {
    pub fn link(&self, corpus: &Corpus) -> Result<Link> {
        let Some(line) = &self.link else { return Ok(Link::Generic) };
        let directory = self.link_dir.as_deref().or(corpus.build.directory.as_deref());
        Link::project(line, std::path::absolute(directory.unwrap_or(".".as_ref()))?)
    }
}

/// Register allocation is about fast code, but a corpus is at `-Oz` unless that was changed.
pub fn note_level(problem: &dyn Problem, corpora: &[Corpus]) {
    let is_small = |corpus: &&Corpus| corpus.build.level.as_deref() == Some("-Oz");
    if let Some(corpus) =
        corpora.iter().find(is_small).filter(|_| problem.name().starts_with("regalloc"))
    {
        note(format!(
            "note: {} is at -Oz; `trainer corpus extract --level O2` keeps a fast build's code",
            corpus.folder.display()
        ));
    }
}

/// Reads `90s`, `10m` or `1h 30m`.
pub fn duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(!duration.is_zero(), "it must be more than zero");
    Ok(duration)
}
