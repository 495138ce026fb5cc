//! `rlopt check`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_tuning::check::{Tolerance, Verdict, parse_size};
use rlopt_tuning::explain::Profile;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("limit").required(true).multiple(true))]
#[command(after_help = r#"Examples:
  rlopt check firmware.elf --max 256K
  rlopt check new/app --against old/app --tolerance 0.5% >> "$GITHUB_STEP_SUMMARY""#)]
pub struct Args {
    /// A linked program, in ELF or WebAssembly
    program: PathBuf,
    /// Fail if its image is larger than this, such as 204800, 200K or 1.5MB
    #[arg(long, value_name = "BYTES", group = "limit", value_parser = parse_size)]
    max: Option<u64>,
    /// Fail if it is larger than this program
    #[arg(long, value_name = "OLD_PROGRAM", group = "limit")]
    against: Option<PathBuf>,
    /// How much larger it may be, in bytes or as a percentage [default: 0]
    #[arg(long, value_name = "AMOUNT", requires = "against", value_parser = Tolerance::parse)]
    tolerance: Option<Tolerance>,
    /// Print JSON instead of Markdown
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let program = Profile::read(&args.program)?;
    let tolerance = args.tolerance.unwrap_or(Tolerance::Bytes(0));
    let older = args.against.as_deref().map(Profile::read).transpose()?.map(|it| (it, tolerance));
    let verdict = Verdict::new(args.program.display().to_string(), &program, args.max, older);
    let text = if args.json {
        serde_json::to_string_pretty(&verdict)? + "\n"
    } else {
        verdict.markdown()?
    };
    // A reader that closes the pipe early must not turn a failure into a success.
    let printed = out.write_all(text.as_bytes());
    verdict.ensure_passed()?;
    Ok(printed?)
}
