//! `trainer corpus extract`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_compile::corpus::{self, Database};

use crate::options::CompilerOptions;
use crate::progress::{Progress, note};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trainer corpus extract build -o corpus")]
pub struct Args {
    /// A folder with compile_commands.json, that file, or a folder of `rlopt wrap --capture`
    build_dir: PathBuf,
    /// The corpus folder to write
    #[arg(long, short, value_name = "CORPUS")]
    output: PathBuf,
    #[command(flatten)]
    compiler: CompilerOptions,
}

pub fn run(args: Args) -> Result<()> {
    let database = Database::read(&args.build_dir)?;
    let workers = args.compiler.workers(&std::env::temp_dir())?;
    let progress = Progress::new("Extracting", database.modules());
    let extraction = corpus::extract(&database, &args.output, &workers, || progress.step())?;
    drop(progress);

    for (module, error) in &extraction.skipped {
        note(format!("warning: skipped {module}: {error:#}"));
    }
    if extraction.changed_level > 0 {
        note(format!(
            "note: the corpus is at -Oz, but {} of the build's commands are not; use -Oz with a size policy",
            extraction.changed_level
        ));
    }
    let (kept, all) = (extraction.modules, database.modules());
    Ok(writeln!(std::io::stdout(), "{}: {kept} of {all} modules", args.output.display())?)
}
