//! Links a corpus's objects: by a generic command, or by the project's own.

mod outputs;
mod response_file;
mod substitution;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use substitution::Substitution;

use crate::command_line::{self, Launch, Lto};
use crate::corpus::{Corpus, Module};
use crate::runner::Runner;

/// A linker's name has one of these parts, as `ld.lld-22` and `arm-none-eabi-ld` have.
const LINKERS: [&str; 3] = ["ld", "lld", "mold"];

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
    Assumed,
    /// A command of the project runs, in which each of the corpus's objects is replaced.
    Project(ProjectLink),
}

/// A project's link command, without the files that it would write.
pub struct ProjectLink {
    launch: Launch,
    /// Whether it runs a linker itself, and not a compiler that runs one.
    is_linker: bool,
    /// The name of the file that it makes.
    name: String,
}

impl Link {
    /// The link that a corpus's size is measured with, unless the user names another.
    pub fn of(corpus: &Corpus) -> Result<Self> {
        match &corpus.build.link {
            Some(link) => Self::project(&link.command, link.directory.clone()),
            None => Ok(Self::Assumed),
        }
    }

    /// Reads a project's command line. No shell runs it, but `: && COMMAND && :` and
    /// `cd FOLDER && COMMAND`, which are how CMake writes it, are understood.
    pub fn project(line: &str, directory: PathBuf) -> Result<Self> {
        let words = command_line::words(line).context("the link command has an unclosed quote")?;
        let words: Vec<OsString> = words.into_iter().map(Into::into).collect();
        let commands: Vec<_> =
            words.split(|word| word == "&&").filter(|part| part != &[":"]).collect();
        let (directory, command) = match commands[..] {
            [command] => (directory, command),
            [[cd, folder], command] if cd == "cd" => (directory.join(folder), command),
            _ => bail!("the link must be one command"),
        };
        ensure!(!command.is_empty(), "the link command is empty");
        let mut launch = Launch::read(command.into(), &directory)?;
        let directory = &launch.directory;
        ensure!(directory.is_dir(), "the link's folder {} does not exist", directory.display());
        let is_linker = launch.program_name().split(['-', '.']).any(|part| LINKERS.contains(&part));
        let output = command_line::output_path(&launch.args).and_then(Path::file_name);
        let name = output.map_or("a.out".into(), |name| name.display().to_string());
        launch.args = if is_linker {
            outputs::remove_from_linker(&launch.args)
        } else {
            outputs::remove_from_driver(&launch.args)
        };
        Ok(Self::Project(ProjectLink { launch, is_linker, name }))
    }

    /// Whether rlopt has made this link up, because the build's own is not known or cannot run.
    pub fn is_assumed(&self) -> bool {
        matches!(self, Self::Assumed)
    }

    /// Whether it keeps only one of several functions that have the same code.
    pub fn folds_code(&self) -> bool {
        let Self::Project(ProjectLink { launch, is_linker, .. }) = self else { return true };
        let args = if *is_linker {
            launch.args.iter().map(OsString::as_os_str).collect()
        } else {
            Vec::from_iter(command_line::options(&launch.args).flat_map(outputs::passed_on))
        };
        let last_choice = args.iter().rev().find_map(|arg| command_line::after(arg, "--icf="));
        last_choice.is_some_and(|choice| choice == "all" || choice == "safe")
    }

    /// A phrase for reports, such as "the build's own link of lua, full LTO".
    pub fn describe(&self, corpus: &Corpus) -> String {
        let mode = match corpus.build.lto {
            Some(Lto::Full) => "full LTO",
            Some(Lto::Thin) => "ThinLTO",
            None if corpus.is_thinlto() => "ThinLTO",
            None => "separate compilation",
        };
        match self {
            Self::Assumed => {
                format!("an assumed link with garbage collection and code folding, {mode}")
            }
            Self::Project(link) => format!("the build's own link of {}, {mode}", link.name),
        }
    }

    /// Makes a corpus's modules compile as this link needs them. Call it before compiling any.
    ///
    /// A linker drops and folds whole sections, so for the assumed link each function and variable
    /// gets a section of its own. The build's own link gets the objects that the build makes.
    pub fn prepare(&self, corpus: &mut Corpus) {
        for module in &mut corpus.modules {
            module.splits_sections = self.is_assumed();
        }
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
            Self::Assumed => {
                command = Command::new(runner.toolchain().linker()?);
                args = generic_arguments(corpus);
                args.extend_from_slice(lld_args);
                args.extend(inputs.iter().map(|input| input.object.clone().into()));
            }
            Self::Project(ProjectLink { launch, is_linker, .. }) => {
                command = launch.command();
                let objects = inputs.iter().map(|input| (input.module.object(), &*input.object));
                args = Substitution::new(objects, &launch.directory, work.path())
                    .apply(&launch.args)?;
                for arg in lld_args {
                    args.extend((!is_linker).then(|| "-Xlinker".into()));
                    args.push(arg.clone());
                }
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
