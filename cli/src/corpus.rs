//! `rlopt corpus`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_support::progress::{note, note_skipped};
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::extract::{Database, Extraction, Request, extract};
use rlopt_toolchain::runner::Runner;

use crate::args::CompilerArgs;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a corpus from a build's compile_commands.json, or from a capture
    Extract(ExtractArgs),
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  rlopt corpus extract build -o corpus")]
pub struct ExtractArgs {
    /// A folder that CMake or Ninja builds in, a compile_commands.json or its folder, or a folder of `rlopt wrap --capture`
    build_dir: PathBuf,
    /// The corpus folder to write
    #[arg(long, short, value_name = "CORPUS")]
    output: PathBuf,
    /// The optimization level: Oz for inlining, or the build's own for register allocation
    #[arg(long, default_value = "Oz", value_parser = ["O1", "O2", "O3", "Os", "Oz"])]
    level: String,
    /// The program whose link is measured [default: the one with the most modules]
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    #[command(flatten)]
    compiler: CompilerArgs,
}

pub fn run(Command::Extract(args): Command, out: &mut impl Write) -> Result<()> {
    let database = Database::read(&args.build_dir)?;
    let config = args.compiler.config()?;
    let toolchain = Toolchain::find(config.clang.as_deref())?;
    let runner = Runner::new(toolchain, config.limits, &std::env::temp_dir())?;
    let level = format!("-{}", args.level);
    let request =
        Request { level: Some(&level), target: args.target.as_deref(), is_for_one_program: false };
    let Extraction { modules, changed_level, skipped, notes, .. } =
        extract(&database, &args.output, request, &runner, config.jobs)?;

    for (module, error) in skipped {
        note_skipped(&module, &error);
    }
    notes.into_iter().for_each(note);
    if changed_level > 0 {
        note(format!(
            "note: the corpus is at {level}, but {changed_level} of the build's commands are not; build at {level} with its policy, or choose another --level"
        ));
    }
    Ok(writeln!(out, "{}: {modules} of {} modules", args.output.display(), database.modules())?)
}
