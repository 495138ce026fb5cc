//! A build's own link command, and whether it can run.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rlopt_support::{files, process};

use super::arguments::{self, runs_linker};
use super::substitution::substitute;
use super::{Input, archive, outputs};
use crate::command_line::{self, Launch, after, starts};
use crate::compiler::joined;
use crate::corpus::{Corpus, LinkCommand};

/// A build's link command, without the files that it would write.
pub struct OwnLink {
    launch: Launch,
    /// The name of the file that it makes.
    name: String,
    /// Whether it links with the toolchain's lld even if it has no bitcode.
    pub always_uses_lld: bool,
}

impl OwnLink {
    pub(super) fn parse(line: &str, directory: PathBuf) -> Result<Self> {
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
        let output = command_line::output_path(&launch.args).and_then(Path::file_name);
        let name = output.map_or("a.out".into(), |name| name.display().to_string());
        launch.args = if runs_linker(&launch) {
            outputs::remove_from_linker(&launch.args)
        } else {
            arguments::with_plain_inputs(&outputs::remove_from_driver(&launch.args))
        };
        Ok(Self { launch, name, always_uses_lld: false })
    }

    /// The link that a corpus stores, provided that its program and its inputs are there.
    pub(crate) fn stored(stored: &LinkCommand, corpus: &Corpus) -> Result<Self> {
        let link = Self::parse(&stored.command, corpus.folder.join(&stored.directory))?;
        let program = link.launch.program_path();
        ensure!(process::locate(&program).is_some(), "there is no program {}", program.display());
        link.ensure_inputs_exist(corpus)?;
        Ok(link)
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn folds_code(&self) -> bool {
        let args = arguments::flattened(&self.launch);
        let last_choice = (0..args.len()).rev().find_map(|index| match args[index] {
            option if option == "--icf" => args.get(index + 1).copied(),
            option => after(option, "--icf=").or(after(option, "-icf=")),
        });
        last_choice.is_some_and(|choice| choice == "all" || choice == "safe")
    }

    /// Whether it drops the sections that nothing refers to.
    pub(crate) fn collects_garbage(&self) -> bool {
        let args = arguments::flattened(&self.launch);
        let mut names = args.iter().filter_map(|arg| Some(arg.to_str()?.trim_start_matches('-')));
        names.rfind(|name| name.ends_with("gc-sections") && !name.contains("print"))
            == Some("gc-sections")
    }

    /// Whether a linker script lays out the program.
    pub fn has_script(&self) -> bool {
        let is_script = |arg: &&OsStr| {
            (starts(arg, "-T") && !arg.as_encoded_bytes().contains(&b'='))
                || starts(arg, "--script")
        };
        arguments::flattened(&self.launch).iter().any(is_script)
    }

    /// Whether the command is the linker itself, and not a compiler that runs one.
    pub fn runs_linker(&self) -> bool {
        runs_linker(&self.launch)
    }

    /// Whether its linker is lld, as it always is for WebAssembly.
    pub fn has_lld(&self) -> bool {
        let names_wasm = |arg: &OsString| arg.to_string_lossy().contains("wasm32");
        self.linker_name().contains("lld") || self.launch.args.iter().any(names_wasm)
    }

    /// Whether its linker has `--icf`, which GNU ld has not.
    pub(crate) fn can_fold(&self) -> bool {
        self.has_lld() || ["gold", "mold"].iter().any(|name| self.linker_name().contains(name))
    }

    /// What the command calls its linker. A compiler that is told none is taken to run GNU ld.
    fn linker_name(&self) -> String {
        if self.runs_linker() {
            return self.launch.program_name();
        }
        command_line::linker_choice(&command_line::text(&self.launch.args)).unwrap_or("ld").into()
    }

    /// An option of the linker, as this command takes it.
    pub(crate) fn for_linker(&self, option: &str) -> String {
        if self.runs_linker() { option.into() } else { format!("-Wl,{option}") }
    }

    /// The options that make wasm-ld name each function by its symbol. `--compress-relocations`
    /// refuses debug information, which `--strip-all` may have dropped in the build.
    pub(super) fn wasm_options(&self) -> impl Iterator<Item = String> {
        let compresses =
            arguments::flattened(&self.launch).contains(&"--compress-relocations".as_ref());
        let options = ["--no-demangle"].into_iter().chain(compresses.then_some("--strip-debug"));
        options.map(|option| self.for_linker(option))
    }

    /// Its command, with `inputs` in the place of the build's objects. It names files in `work`.
    pub(super) fn with_inputs(&self, inputs: &[Input], work: &Path) -> Result<Launch> {
        let objects = inputs.iter().map(|it| (self.absolute(it.module.object()), &*it.object));
        let args = substitute(&self.launch, &objects.collect(), work)?;
        Ok(Launch { args, ..self.launch.clone() })
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        files::normalize(&self.launch.directory.join(path))
    }

    fn ensure_inputs_exist(&self, corpus: &Corpus) -> Result<()> {
        const MISSING: &str = "does not exist; run the build first";
        for paths in arguments::scripts(&self.launch) {
            ensure!(paths.iter().any(|path| path.exists()), "{} {MISSING}", paths[0].display());
        }
        let objects: HashSet<_> =
            corpus.modules.iter().map(|module| self.absolute(module.object())).collect();
        for input in arguments::input_files(&self.launch, &Path::is_file) {
            let (name, path) = (input.name.as_os_str(), &input.path);
            if objects.contains(path) || !(is_linkable(path) || starts(name, "@")) {
                continue;
            }
            ensure!(path.exists(), "{} {MISSING}", name.display());
            if archive::is_archive(path) {
                ensure_members_can_be_told(path, &objects)?;
            }
        }
        Ok(())
    }
}

/// Makes a command link with `lld`, and pass it `lld_args`. Only the toolchain's own lld is sure to
/// read its bitcode and to load its plugin.
pub(super) fn use_lld(
    launch: &mut Launch,
    lld: &Path,
    lld_args: &[OsString],
    work: &Path,
) -> Result<()> {
    if runs_linker(launch) {
        launch.program = lld.into();
        launch.args.extend_from_slice(lld_args);
        return Ok(());
    }
    // gcc takes no path of a linker, but both it and clang look in the folder of `-B` first.
    let folder = work.join("linker");
    std::fs::create_dir(&folder)?;
    std::os::unix::fs::symlink(lld, folder.join("ld.lld"))?;
    launch.args.retain(|arg| !starts(arg, "--ld-path=") && !starts(arg, "-fuse-ld="));
    launch.args.splice(..0, [joined("-B", &folder), "-fuse-ld=lld".into()]);
    launch.args.extend(lld_args.iter().flat_map(|arg| ["-Xlinker".into(), arg.clone()]));
    Ok(())
}

/// Whether a file's name is that of an object or a library. Any other argument may be the value of
/// an option that is unknown here.
fn is_linkable(path: &Path) -> bool {
    let has_ending = |ending: &&str| path.extension().is_some_and(|own| own == *ending);
    ["o", "obj", "a"].iter().any(has_ending) || arguments::is_shared_library(path)
}

/// An archive's member is replaced only if it is a copy of one of the corpus's `objects`. If that
/// object is gone, the member would stay, and a policy would seem to change nothing in it.
fn ensure_members_can_be_told(archive: &Path, objects: &HashSet<PathBuf>) -> Result<()> {
    for member in archive::read(archive)? {
        let namesakes = || objects.iter().filter(|it| it.file_name() == Some(&member.name));
        if let Some(missing) = namesakes().filter(|object| !object.exists()).min()
            && !namesakes().any(|object| member.is_copy_of(object))
        {
            bail!(
                "{} does not exist, and is needed to find its copy in {}; run the build first",
                missing.display(),
                archive.display()
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_choice_of_folding_counts() {
        for (line, folds) in [
            ("cc a.o -Wl,--gc-sections,--icf=all", true),
            ("cc a.o -Xlinker --icf -Xlinker safe", true),
            ("ld.lld a.o --icf=all --icf=none", false),
            ("cc a.o", false),
        ] {
            assert_eq!(OwnLink::parse(line, "/".into()).unwrap().folds_code(), folds, "{line}");
        }
    }
}
