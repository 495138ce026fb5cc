//! Builds a program that rustc links, by repeating the runs of rustc that a capture has noted.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::command_line::Lto;
use crate::launcher::RustcCommand;
use crate::plugin::Options;
use crate::runner::Runner;

/// The runs among `all` that compile a program's crates, each after those that it needs.
pub(crate) fn crates_of(program: &RustcCommand, all: &[RustcCommand]) -> Vec<RustcCommand> {
    fn visit(
        user: &RustcCommand,
        all: &[RustcCommand],
        seen: &mut [bool],
        order: &mut Vec<RustcCommand>,
    ) {
        for file in user.dependencies() {
            if let Some(index) = all.iter().position(|it| it.writes(file))
                && !std::mem::replace(&mut seen[index], true)
            {
                visit(&all[index], all, seen, order);
            }
        }
        order.push(user.clone());
    }
    let mut order = Vec::new();
    visit(program, all, &mut vec![false; all.len()], &mut order);
    order
}

/// Those of a program's [crates](crates_of) that optimize its code. Under LTO that is only the last
/// one, since nothing is decided before it.
pub(crate) fn optimizing(crates: &[RustcCommand]) -> &[RustcCommand] {
    match crates {
        [.., program] if program.lto().is_some() => std::slice::from_ref(program),
        _ => crates,
    }
}

/// A program that rustc links.
pub struct RustcBuild {
    libraries: Vec<RustcCommand>,
    program: RustcCommand,
}

impl RustcBuild {
    /// Fails if the build's files are gone.
    pub(super) fn new(libraries: &[RustcCommand], program: &RustcCommand) -> Result<Self> {
        for command in libraries.iter().chain([program]) {
            for file in command.dependencies().chain([Path::new("")]) {
                let path = command.directory.join(file);
                ensure!(path.exists(), "{} is gone", path.display());
            }
        }
        Ok(Self { libraries: libraries.to_vec(), program: program.clone() })
    }

    pub(super) fn name(&self) -> &str {
        self.program.name()
    }

    pub(super) fn lto(&self) -> Option<Lto> {
        self.program.lto()
    }

    pub(super) fn folds_code(&self) -> bool {
        self.program.arguments.iter().any(|arg| arg.contains("icf=all") || arg.contains("icf=safe"))
    }

    /// The argument of rustc that gives its linker an option. Only on Linux does a compiler stand
    /// between the two.
    pub(crate) fn for_linker(&self, option: &str) -> String {
        let is_linux =
            self.program.value("--target=").is_none_or(|target| target.contains("linux"));
        format!("-Clink-arg={}{option}", if is_linux { "-Wl," } else { "" })
    }

    /// Writes the program to `output`, and returns the CPU time that it took. The build's own
    /// folders stay as they are.
    pub(super) fn run(
        &self,
        options: Option<&Options>,
        output: &Path,
        runner: &Runner,
    ) -> Result<Duration> {
        let work = tempfile::TempDir::new_in(runner.folder())?;
        let [libraries, programs] = ["libraries", "programs"].map(|name| work.path().join(name));
        let libraries = std::path::absolute(libraries)?;
        fs::create_dir(&libraries)?;
        self.link_other_libraries(&libraries)?;

        let mut time = Duration::ZERO;
        let runs =
            self.libraries.iter().map(|it| (it, &libraries)).chain([(&self.program, &programs)]);
        for (original, folder) in runs {
            let command = self.redirected(original, &libraries).command(options, folder)?;
            time += runner.link(command, usize::MAX).context(original.name().to_owned())?;
        }
        let mut written = Vec::from_iter(programs.read_dir()?.flatten().map(|entry| entry.path()));
        let is_program = |ending: &OsStr| ["so", "elf", "wasm"].iter().any(|it| ending == *it);
        written.retain(|path| path.extension().is_none_or(is_program));
        fs::rename(written.first().context("rustc has written no program")?, output)?;
        Ok(time)
    }

    /// Gives `folder` a link to each of the build's libraries that is not built again.
    fn link_other_libraries(&self, folder: &Path) -> Result<()> {
        let Some(original) = self.program.dependency_folder() else { return Ok(()) };
        let original = self.program.directory.join(original);
        for entry in original.read_dir().with_context(|| original.display().to_string())? {
            let path = entry?.path();
            if !self.libraries.iter().any(|library| library.writes(&path)) {
                std::os::unix::fs::symlink(
                    &path,
                    folder.join(path.file_name().unwrap_or_default()),
                )?;
            }
        }
        Ok(())
    }

    /// The same run, which takes its libraries from `folder`.
    fn redirected(&self, command: &RustcCommand, folder: &Path) -> RustcCommand {
        let mut command = command.clone();
        if let Some(original) = self.program.dependency_folder() {
            let (old, new) = (format!("={original}"), format!("={}", folder.display()));
            for index in 1..command.arguments.len() {
                if ["-L", "--extern"].contains(&&*command.arguments[index - 1]) {
                    command.arguments[index] = command.arguments[index].replacen(&old, &new, 1);
                }
            }
        }
        command
    }
}
