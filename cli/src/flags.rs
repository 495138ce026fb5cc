//! `rlopt flags`

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_compile::episode::symbol_id;
use rlopt_compile::problem::{Advisor, InlineSize, Problem};
use rlopt_compile::toolchain::{self, Toolchain};

#[derive(clap::Args)]
pub struct Args {
    /// The compiler that will get the flags [default: clang-22]
    #[arg(long, value_name = "PATH")]
    clang: Option<PathBuf>,
    /// The policy [default: the shipped one]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Also record each module's decisions under this folder
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let toolchain = Toolchain::find(args.clang.as_deref())?;
    let model = args.model.map(std::path::absolute).transpose()?;
    toolchain.check_plugin(&InlineSize.llvm_options(Advisor::Greedy(model.as_deref()), None))?;
    let record = args.record.map(std::path::absolute).transpose()?;
    if let Some(folder) = &record {
        std::fs::create_dir_all(folder)
            .map_err(|error| anyhow::anyhow!("cannot create {}: {error}", folder.display()))?;
    }

    let (model, record) = (model.map(one_word), record.map(one_word));
    let options = InlineSize.llvm_options(Advisor::Greedy(model.as_deref()), record.as_deref());
    let quoted = |flag: &OsString| match flag.as_bytes() {
        bytes if is_one_word(bytes) => Ok(bytes.to_vec()),
        bytes => shlex::bytes::try_quote(bytes).map(Vec::from),
    };
    let flags = toolchain::flags(&one_word(toolchain.plugin()?), &options);
    out.write_all(&flags.iter().map(quoted).collect::<Result<Vec<_>, _>>()?.join(&b' '))?;
    Ok(writeln!(out)?)
}

fn is_one_word(text: &[u8]) -> bool {
    text.iter()
        .all(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"/._-+=,:@".contains(byte))
}

/// `$(rlopt flags)` splits at spaces and ignores quotes, while Make and CMake need them. A link in
/// the cache folder gives an awkward path a name that needs neither. Failing that, it is quoted.
fn one_word(path: PathBuf) -> PathBuf {
    let link = |path: &Path| {
        let folder = toolchain::cache_folder()?.join("links");
        let link = folder.join(format!("{:016x}", symbol_id(path.as_os_str().as_bytes())));
        is_one_word(link.as_os_str().as_bytes()).then_some(())?;
        // It may be there already, so only the result counts.
        let _ =
            std::fs::create_dir_all(folder).and_then(|()| std::os::unix::fs::symlink(path, &link));
        (link.is_absolute() && link.read_link().ok()? == path).then_some(link)
    };
    if is_one_word(path.as_os_str().as_bytes()) { path } else { link(&path).unwrap_or(path) }
}
