//! `rlopt cluster` and `rlopt worker`

use std::num::NonZeroU16;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rlopt_rollout::cluster;
use rlopt_toolchain::compiler::Toolchain;

use crate::args::cores;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  rlopt cluster &
  trainer train corpus --cluster tcp://127.0.0.1:8786")]
pub struct Args {
    /// The scheduler's port; 0 takes any that is free
    #[arg(long, default_value_t = 8786)]
    port: u16,
    /// The workers, which share the cores
    #[arg(long, value_name = "N", default_value = "2")]
    workers: NonZeroU16,
}

pub fn run(args: Args) -> Result<()> {
    let workers = usize::from(args.workers.get());
    let threads = cores().div_ceil(workers);
    let mut python = cluster::python()?;
    python.arg("local").args([args.port.into(), workers, threads].map(|it| it.to_string()));
    let error = python.env("RLOPT_COMMAND", std::env::current_exe()?).exec();
    Err(error).with_context(|| format!("cannot run {}", python.get_program().display()))
}

#[derive(clap::Args)]
#[command(after_help = "\
The trainer starts it on each Dask worker. To set it up, give that worker its variables:
  RLOPT_CLANG=/opt/llvm/bin/clang dask worker tcp://scheduler:8786")]
pub struct WorkerArgs {
    /// The compiler [default: the installed one of the trainer's version]
    #[arg(long, value_name = "PATH", env = "RLOPT_CLANG")]
    clang: Option<PathBuf>,
    /// The most that is kept of modules and policies, in MiB
    #[arg(long, value_name = "MIB", env = "RLOPT_WORKER_CACHE", default_value_t = 4096)]
    cache: u32,
    /// The version of the trainer's compiler; empty if it needs none
    #[arg(long, hide = true)]
    prefer: Option<String>,
    /// Where its files go
    #[arg(long, hide = true, default_value_os_t = std::env::temp_dir())]
    folder: PathBuf,
}

pub fn serve(args: WorkerArgs) -> Result<()> {
    let installed = || {
        let all = Toolchain::candidates().into_iter();
        all.filter_map(|clang| Toolchain::find(Some(&clang)).ok())
            .find(|toolchain| Some(&toolchain.version) == args.prefer.as_ref())
    };
    let find = || {
        let preferred = args.clang.is_none().then(installed).flatten();
        preferred.map_or_else(|| Toolchain::find(args.clang.as_deref()), Ok)
    };
    let toolchain = (args.prefer.as_deref() != Some("")).then(find).transpose()?;
    cluster::serve(toolchain, &args.folder, i64::from(args.cache) << 20)
}
