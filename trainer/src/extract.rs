//! `trainer corpus extract`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_rollout::corpus::{self, Database};

use crate::options::CompilerOptions;
use rlopt_support::progress::{Progress, note};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trainer corpus extract build -o corpus")]
pub struct Args {
    /// A folder with compile_commands.json, that file, or a folder of `rlopt wrap --capture`
    build_dir: PathBuf,
    /// The corpus folder to write
    #[arg(long, short, value_name = "CORPUS")]
    output: PathBuf,
    /// The optimization level: Oz for inlining, or the build's own for register allocation
    #[arg(long, default_value = "Oz", value_parser = ["O1", "O2", "O3", "Os", "Oz"])]
    level: String,
    #[command(flatten)]
    compiler: CompilerOptions,
}

pub fn run(args: Args) -> Result<()> {
    let database = Database::read(&args.build_dir)?;
    let workers = args.compiler.workers(&std::env::temp_dir())?;
    let progress = Progress::new("Extracting", database.modules());
    let level = format!("-{}", args.level);
    let extraction =
        corpus::extract(&database, &args.output, &level, &workers, || progress.step())?;
    drop(progress);

    for (module, error) in &extraction.skipped {
        note(format!("warning: skipped {module}: {error:#}"));
    }
    if extraction.changed_level > 0 {
        note(format!(
            "note: the corpus is at {level}, but {} of the build's commands are not; build at {level} with its policy, or choose another --level",
            extraction.changed_level
        ));
    }
    let (kept, all) = (extraction.modules, database.modules());
    Ok(writeln!(std::io::stdout(), "{}: {kept} of {all} modules", args.output.display())?)
}
