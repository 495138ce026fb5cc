//! `rlopt trial`

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use rlopt_rollout::workers::Workers;
use rlopt_tuning::pack::Pack;
use rlopt_tuning::trial::{self, Project, Request};

use crate::args::{CompilerArgs, ReportArgs};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rlopt trial build
  rlopt trial build --target firmware.elf --budget 10m --html report.html
  rlopt trial . -- --target wasm32-unknown-unknown")]
pub struct Args {
    /// A folder that CMake or Meson has built in, a capture, or a package of cargo
    build_dir: PathBuf,
    /// The program to measure [default: the one with the most modules]
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// The time to tune for; 0 only measures
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = humantime::parse_duration)]
    budget: Duration,
    /// The pack to write; tuning goes on from what it holds [default: PROGRAM.pack]
    #[arg(long, value_name = "FILE")]
    pack: Option<PathBuf>,
    #[command(flatten)]
    report: ReportArgs,
    /// Further arguments for `cargo build`
    #[arg(last = true, value_name = "CARGO_ARGUMENTS")]
    cargo: Vec<OsString>,
    #[command(flatten)]
    compiler: CompilerArgs,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    args.report.check()?;
    args.pack.as_deref().map(Pack::ensure_replaceable).transpose()?;
    let is_triple =
        |name: &&String| ["-unknown-", "-none-eabi", "wasm32-"].iter().any(|it| name.contains(it));
    if let Some(triple) = args.target.as_ref().filter(is_triple) {
        bail!(
            "--target names a program; for cargo's target, end the command with `-- --target {triple}`"
        );
    }
    let mut config = args.compiler.config()?;
    let project = Project::open(&args.build_dir, &args.cargo)?;
    config.clang = config.clang.or_else(|| project.clang());
    let workers = Workers::start(&config, &std::env::temp_dir())?;
    let request =
        Request { target: args.target.as_deref(), budget: args.budget, pack: args.pack.as_deref() };
    let report = trial::run(&project, &request, &workers)?;
    args.report.write(&report, || Ok(report.page()), |out| report.print(out), out)
}
