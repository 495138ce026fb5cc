//! Links a corpus's objects: by a generic command, or by the project's own.

mod response_file;
mod substitution;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use substitution::Substitution;

use crate::command_line;
use crate::corpus::{Corpus, Module};
use crate::runner::Runner;

/// One object of a link.
pub struct Input<'a> {
    /// The module that it was compiled from.
    pub module: &'a Module,
    /// Its file.
    pub object: PathBuf,
}

/// How to link.
pub enum Link {
    /// Every object goes into one program, which has one copy of each inline function.
    Generic,
    /// A command of the project runs, in which each of the corpus's objects is replaced.
    Project {
        /// The command's words, from the compiler's name on.
        command: Vec<String>,
        /// The folder that it runs in.
        directory: PathBuf,
    },
}

impl Link {
    /// Reads a project's command line. No shell runs it, but `: && COMMAND && :`, which is how
    /// CMake writes it for Ninja, is understood.
    pub fn project(line: &str, directory: PathBuf) -> Result<Self> {
        let words = command_line::words(line).context("the link command has an unclosed quote")?;
        let commands: Vec<_> =
            words.split(|word| word == "&&").filter(|part| part != &[":"]).collect();
        let [command] = commands[..] else { bail!("the link must be one command") };
        ensure!(!command.is_empty(), "the link command is empty");
        ensure!(directory.is_dir(), "the link's folder {} does not exist", directory.display());
        let from_compiler = &command[command_line::compiler_index(command)..];
        Ok(Self::Project { command: command_line::expand(from_compiler, &directory)?, directory })
    }

    /// Links `inputs` into `program`. `lld_args` are passed on to lld.
    pub fn run(
        &self,
        corpus: &Corpus,
        inputs: &[Input],
        lld_args: &[OsString],
        program: &Path,
        runner: &Runner,
    ) -> Result<()> {
        let work = tempfile::TempDir::new_in(runner.folder())?;
        let (mut command, mut args);
        match self {
            Self::Generic => {
                command = Command::new(runner.toolchain().linker()?);
                args = generic_arguments(corpus);
                args.extend_from_slice(lld_args);
                args.extend(inputs.iter().map(|input| input.object.clone().into()));
            }
            Self::Project { command: words, directory } => {
                command = Command::new(&words[0]);
                command.current_dir(directory);
                let objects = inputs.iter().map(|input| (input.module.object(), &*input.object));
                args = Substitution::new(objects, directory, work.path()).apply(&words[1..])?;
                args.extend(lld_args.iter().flat_map(|arg| ["-Xlinker".into(), arg.clone()]));
            }
        }
        args.extend(["-o".into(), program.into()]);
        command.arg(response_file::write(&work.path().join("arguments"), &args)?);
        runner.link(command, inputs.len()).context("the link failed")
    }
}

/// lld's arguments for the generic link.
///
/// A corpus is rarely a whole program, so undefined and doubly defined symbols are allowed and no
/// section is collected as garbage. The link is static, because a shared library would also count
/// the names of its symbols. Under LTO it cannot be: all that is not exported would be dropped.
fn generic_arguments(corpus: &Corpus) -> Vec<OsString> {
    let mut args = match corpus.build.lto {
        None => vec!["--static", "--threads=1"],
        Some(_) => vec!["--pie", "--export-dynamic", "--undefined=main"],
    };
    args.extend([
        "--eh-frame-hdr",
        "--entry=0",
        "--unresolved-symbols=ignore-all",
        "--allow-multiple-definition",
        "--noinhibit-exec",
    ]);
    args.into_iter().map(OsString::from).collect()
}
