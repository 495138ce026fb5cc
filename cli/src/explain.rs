//! `rlopt explain`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_support::progress::note;
use rlopt_tuning::explain::{Explanation, Profile};

use crate::args::ReportArgs;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rlopt explain old/app new/app --html report.html
  rlopt explain old/app new/app --remarks build.log")]
pub struct Args {
    /// A linked program, in ELF or WebAssembly
    old_program: PathBuf,
    /// The program to compare with it
    new_program: PathBuf,
    /// The new program's remarks or records: a build's log, a file, or a folder; may be repeated
    #[arg(long, value_name = "PATH")]
    remarks: Vec<PathBuf>,
    /// The most rows of each list in the text
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    args.report.check()?;
    let (old, new) = (&args.old_program, &args.new_program);
    let mut explanation = Explanation::new(&Profile::read(old)?, &Profile::read(new)?);
    for path in explanation.add_decisions(&args.remarks)? {
        note(format!(
            "warning: {} has no decisions; -Rpass=inline, -fsave-optimization-record and `rlopt wrap --record` write them",
            path.display()
        ));
    }
    let page = || Ok(explanation.page(&old.display().to_string(), &new.display().to_string()));
    args.report.write(&explanation, page, |out| explanation.print(args.top, out), out)
}
