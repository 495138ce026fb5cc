//! `rlopt flags`

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::launcher::{Answer, Linker, Policies};
use rlopt_toolchain::plugin;
use rlopt_toolchain::savings::USE_LLD;

use crate::args::PolicyArgs;

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  clang++-22 -Oz $(rlopt flags) -c main.cpp
  make CC=clang-19 CFLAGS="-Oz $(rlopt flags --clang clang-19 --model model.rlopt)"
  clang++-22 -Oz -flto=thin $(rlopt flags) $(rlopt flags --link) *.cpp"#)]
pub struct Args {
    /// The compiler that will get the flags [default: clang-22]
    #[arg(long, value_name = "PATH")]
    clang: Option<PathBuf>,
    /// Print the flags for linking with LTO instead
    #[arg(long)]
    link: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    print_flags(args, out).inspect_err(|_| print_failing_flag())
}

/// A shell ignores the status of `$(rlopt flags)`, so after an error the build would go on without
/// a policy. This flag, which no compiler knows, makes it fail instead.
pub fn print_failing_flag() {
    let mut out = std::io::stdout();
    if !out.is_terminal() {
        let _ = writeln!(out, "--rlopt-flags-has-failed");
    }
}

fn print_flags(args: Args, out: &mut impl Write) -> Result<()> {
    let toolchain = Toolchain::find(args.clang.as_deref())?;
    let plugin = plugin::find(&toolchain)?;
    let selection = args.policy.selection()?;
    let flags = selection.flags(&plugin)?;
    selection.check(&toolchain, &plugin)?;
    let flags = if args.link {
        toolchain.linker()?;
        let plugin = Linker::of(&toolchain.clang, vec![USE_LLD.into()])
            .and_then(|linker| linker.plugin(Answer::Fresh))
            .context("the policy cannot run in the link")?;
        [vec![USE_LLD.into()], selection.flags(&plugin)?.link()].concat()
    } else {
        flags.compile()
    };
    out.write_all(&flags.iter().map(quoted).collect::<Result<Vec<_>>>()?.join(&b' '))?;
    Ok(writeln!(out)?)
}

/// Quotes a flag for a shell only if it must be, because `$(rlopt flags)` would keep the quotes.
fn quoted(flag: &OsString) -> Result<Vec<u8>> {
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"/._-+=,@%".contains(byte);
    if flag.as_bytes().iter().all(is_plain) {
        return Ok(flag.as_bytes().into());
    }
    Ok(shlex::bytes::try_quote(flag.as_bytes())?.into())
}
