//! Links a corpus's objects: with the build's own command, or else as a release is assumed to be.

pub(crate) mod archive;
pub(crate) mod arguments;
mod assumed;
mod bitcode;
mod outputs;
mod own;
mod response_file;
pub(crate) mod rustc;
pub(crate) mod stock;
mod substitution;
mod symbols;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
pub use own::OwnLink;
use rlopt_support::machine;
use rlopt_support::progress::note;
pub use rustc::RustcBuild;
pub use symbols::defined_symbols;

use crate::command_line::Lto;
use crate::compiler::joined;
use crate::corpus::{Corpus, Module};
use crate::plugin::Options;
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
    /// lld links every object into one program, collects its garbage and folds its code.
    Assumed,
    /// A command of the build runs, in which each of the corpus's objects is replaced.
    Own(OwnLink),
    /// rustc compiles the program again from its sources, and links it.
    Rustc(RustcBuild),
}

/// The context of every error of [`Link::run`].
#[derive(Debug)]
struct LinkFailed;

impl fmt::Display for LinkFailed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the link failed")
    }
}

impl Link {
    /// The link that a corpus's size is measured with, unless the user names another. If the
    /// build's own link cannot run any more, the user is told why, and the link is the assumed one.
    pub fn of(corpus: &Corpus) -> Result<Self> {
        Ok(Self::own_if_known(corpus).unwrap_or_else(|cause| Self::assumed_because(&cause)))
    }

    /// The same as [`Self::of`], but it is an error if the build's own link cannot run.
    pub fn own_if_known(corpus: &Corpus) -> Result<Self> {
        match (&corpus.build.link, corpus.build.crates.split_last()) {
            (Some(stored), _) => OwnLink::stored(stored, corpus).map(Self::Own),
            (_, Some((program, libraries))) => RustcBuild::new(libraries, program).map(Self::Rustc),
            _ => Ok(Self::Assumed),
        }
    }

    /// Calls `work` with the link [of](Self::of) a corpus, and with the corpus prepared for it.
    ///
    /// Some faults of a build's link show only when it runs. If it fails in `work`, and also fails
    /// on the objects of stock clang, which `jobs` compilers make, then no policy is to blame. The
    /// user is told, and `work` is called again with the assumed link.
    pub fn with_fallback<T>(
        corpus: &Corpus,
        runner: &Runner,
        jobs: usize,
        mut work: impl FnMut(&Corpus, &Self) -> Result<T>,
    ) -> Result<T> {
        let mut work_with = |link: &Self| {
            let mut corpus = corpus.clone();
            link.prepare(&mut corpus);
            work(&corpus, link)
        };
        let link = Self::of(corpus)?;
        let error = match work_with(&link) {
            Err(error) if !link.is_assumed() && error.is::<LinkFailed>() => error,
            result => return result,
        };
        if machine::is_at_fault(&error) {
            return Err(error);
        }
        match stock::link(&link, corpus, runner, jobs) {
            Err(cause) if cause.is::<LinkFailed>() && !machine::is_at_fault(&cause) => {
                work_with(&Self::assumed_because(&cause))
            }
            _ => Err(error),
        }
    }

    /// The assumed link, in the place of a build's own. The user is told the cause.
    pub fn assumed_because(cause: &anyhow::Error) -> Self {
        note(fallback_note(format!("the build's own cannot run: {cause:#}")));
        Self::Assumed
    }

    /// Reads a build's command line. No shell runs it, but `: && COMMAND && :` and
    /// `cd FOLDER && COMMAND`, which are how CMake writes it, are understood.
    pub fn project(line: &str, directory: PathBuf) -> Result<Self> {
        OwnLink::parse(line, directory).map(Self::Own)
    }

    /// Whether rlopt has made this link up, because the build's own is not known or cannot run.
    pub fn is_assumed(&self) -> bool {
        matches!(self, Self::Assumed)
    }

    /// The name of the program that it makes, unless it is the assumed link.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Assumed => None,
            Self::Own(link) => Some(link.name()),
            Self::Rustc(build) => Some(build.name()),
        }
    }

    /// Whether it keeps only one of several functions that have the same code.
    pub fn folds_code(&self) -> bool {
        match self {
            Self::Assumed => true,
            Self::Own(link) => link.folds_code(),
            Self::Rustc(build) => build.folds_code(),
        }
    }

    /// The kind of link-time optimization that it has for a corpus.
    pub fn lto(&self, corpus: &Corpus) -> Option<Lto> {
        match self {
            Self::Rustc(build) => build.lto(),
            _ => corpus.lto(),
        }
    }

    /// Whether it takes the objects of the corpus's modules.
    pub fn takes_objects(&self) -> bool {
        !matches!(self, Self::Rustc(_))
    }

    /// Whether it runs the optimizer and the code generator itself, and so needs the plugin.
    pub fn optimizes(&self, corpus: &Corpus) -> bool {
        corpus.build.lto.is_some() || !self.takes_objects()
    }

    /// Fails if it optimizes, but cannot load the plugin.
    pub fn ensure_takes_policy(&self, corpus: &Corpus) -> Result<()> {
        ensure!(
            !(self.takes_objects() && corpus.lto().is_some() && corpus.is_wasm()),
            "under LTO the policy runs in the linker, and wasm-ld loads no plugins"
        );
        Ok(())
    }

    /// A phrase for reports, such as "the build's own link of `app`, with ThinLTO".
    pub fn describe(&self, corpus: &Corpus) -> String {
        let mode = match self.lto(corpus) {
            None => "separate compilation",
            Some(Lto::Thin) => "ThinLTO",
            Some(Lto::Full) => "full LTO",
        };
        match self.name() {
            None => format!("an assumed link that collects garbage and folds code, with {mode}"),
            Some(name) => format!("the build's own link of `{name}`, with {mode}"),
        }
    }

    /// Makes a corpus's modules compile as this link needs them. Call it before compiling any.
    ///
    /// A linker drops and folds whole sections, so for the assumed link each function and variable
    /// gets a section of its own. The build's own link gets the objects that the build makes.
    pub fn prepare(&self, corpus: &mut Corpus) {
        for module in &mut corpus.modules {
            module.splits_sections |= self.is_assumed();
        }
    }

    /// Makes `program`, and returns the CPU time that it took. If the link
    /// [optimizes](Self::optimizes), it gets the plugin with `options`, if there are any.
    pub fn build(
        &self,
        corpus: &Corpus,
        inputs: &[Input],
        options: Option<&Options>,
        program: &Path,
        runner: &Runner,
    ) -> Result<Duration> {
        if let Self::Rustc(build) = self {
            return build.run(options, program, runner).context(LinkFailed);
        }
        let mut lld_args = Vec::new();
        if let Some(options) = options.filter(|_| self.optimizes(corpus) && !corpus.is_wasm()) {
            lld_args.push(joined("--load-pass-plugin=", runner.plugin()?));
            lld_args.push(format!("-mllvm={}", options.llvm_argument()).into());
        }
        self.run(corpus, inputs, &lld_args, program, runner)
    }

    /// Links `inputs` into `program`. They may be objects or bitcode, whatever the build's are. A
    /// build's own link keeps the build's object for each module that is not among them.
    ///
    /// If there is any bitcode, or any of `lld_args`, the linker is the toolchain's lld. Otherwise
    /// a build's own link keeps its linker, whose image may differ from lld's.
    pub(crate) fn run(
        &self,
        corpus: &Corpus,
        inputs: &[Input],
        lld_args: &[OsString],
        program: &Path,
        runner: &Runner,
    ) -> Result<Duration> {
        let work = tempfile::TempDir::new_in(runner.folder())?;
        let link = || {
            let has_bitcode = inputs.iter().any(|input| bitcode::is_bitcode_file(&input.object));
            let (mut command, mut args) = match self {
                Self::Assumed => {
                    let args = assumed::arguments(corpus, inputs, has_bitcode)?;
                    let mut lld = Command::new(runner.toolchain().linker()?);
                    if corpus.is_wasm() {
                        lld.args(["-flavor", "wasm"]);
                    }
                    (lld, [&args, lld_args].concat())
                }
                Self::Rustc(_) => bail!("rustc takes no objects"),
                Self::Own(link) => {
                    let needs_lld = has_bitcode || !lld_args.is_empty() || link.always_uses_lld;
                    let mut launch = link.with_inputs(inputs, work.path())?;
                    if corpus.is_wasm() {
                        launch.args.extend(link.wasm_options().map(Into::into));
                    } else if needs_lld {
                        let lld = runner.toolchain().linker()?;
                        own::use_lld(&mut launch, &lld, lld_args, work.path())?;
                    }
                    (launch.command(), launch.args)
                }
            };
            args.extend(["-o".into(), std::path::absolute(program)?.into()]);
            command.arg(response_file::write(&work.path().join("arguments"), &args)?);
            runner.link(command, inputs.len())
        };
        link().context(LinkFailed)
    }
}

/// The line that tells the user why the link is the assumed one.
pub(crate) fn fallback_note(cause: impl fmt::Display) -> String {
    format!("note: sizes are measured with an assumed link, because {cause}")
}
