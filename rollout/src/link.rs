//! Links a corpus's objects: by a generic command, or by the project's own.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::read::archive::ArchiveFile;

use crate::corpus::{Corpus, Module};
use crate::workers::Workers;
use rlopt_support::files;
use rlopt_toolchain::command;
use rlopt_toolchain::compiler::joined;

/// A module, and the object that was compiled from it.
pub type Input<'a> = (&'a Module, PathBuf);

/// How to link.
pub enum Link {
    /// Every object into one program, with one copy of each inline function.
    Generic,
    /// A command of the project, in which each of the corpus's objects is replaced.
    Project {
        /// From the compiler on.
        command: Vec<String>,
        /// Where it runs.
        directory: PathBuf,
    },
}

impl Link {
    /// A project's command line. No shell runs it, but `: && COMMAND && :`, which is how CMake
    /// writes it for Ninja, is understood.
    pub fn project(line: &str, directory: PathBuf) -> Result<Self> {
        let words = command::words(line).context("the link command has an unclosed quote")?;
        let commands: Vec<_> =
            words.split(|word| word == "&&").filter(|part| part != &[":"]).collect();
        let [command] = commands[..] else { anyhow::bail!("the link must be one command") };
        ensure!(!command.is_empty(), "the link command is empty");
        ensure!(directory.is_dir(), "the link's folder {} does not exist", directory.display());
        let command = command::expand(&command[command::compiler_index(command)..], &directory)?;
        Ok(Self::Project { command, directory })
    }

    /// Writes `program`. `extra` are more arguments for lld.
    pub fn run(
        &self,
        corpus: &Corpus,
        objects: &[Input],
        extra: &[OsString],
        program: &Path,
        workers: &Workers,
    ) -> Result<()> {
        let work = tempfile::TempDir::new_in(workers.folder())?;
        let (mut command, mut args) = match self {
            Self::Generic => {
                let args = generic(corpus).map(Into::into).chain(extra.iter().cloned());
                let inputs = objects.iter().map(|input| input.1.clone().into());
                (Command::new(workers.toolchain().linker()?), args.chain(inputs).collect())
            }
            Self::Project { command: words, directory } => {
                let mut command = Command::new(&words[0]);
                command.current_dir(directory);
                let mut args =
                    Substitution::new(objects, directory, work.path()).apply(&words[1..])?;
                args.extend(extra.iter().flat_map(|arg| ["-Xlinker".into(), arg.clone()]));
                (command, args)
            }
        };
        args.extend(["-o".into(), program.into()]);
        let list = work.path().join("arguments");
        std::fs::write(&list, response_file(&args))?;
        command.arg(joined("@", &list));
        workers.link(command, objects.len()).context("the link failed")
    }
}

/// A corpus is rarely a whole program, so undefined and doubly defined symbols are allowed and
/// nothing is collected. The link is static, because a shared library would also count symbols'
/// names. Under LTO it cannot be: all that is not exported would be dropped.
fn generic(corpus: &Corpus) -> impl Iterator<Item = &'static str> {
    let kind: &[&str] = match corpus.build.lto {
        None => &["--static", "--threads=1"],
        Some(_) => &["--pie", "--export-dynamic", "--undefined=main"],
    };
    let lenient =
        ["--unresolved-symbols=ignore-all", "--allow-multiple-definition", "--noinhibit-exec"];
    kind.iter().copied().chain(["--eh-frame-hdr", "--entry=0"]).chain(lenient)
}

fn response_file(args: &[OsString]) -> Vec<u8> {
    let escape =
        |&byte: &u8| [b'\\', byte].into_iter().skip(usize::from(byte.is_ascii_alphanumeric()));
    args.iter().flat_map(|arg| arg.as_bytes().iter().flat_map(escape).chain([b'\n'])).collect()
}

/// Puts new objects in the place of a build's, also inside archives.
struct Substitution<'a> {
    /// By the absolute path of the build's object.
    objects: HashMap<PathBuf, &'a Path>,
    directory: &'a Path,
    work: &'a Path,
    replaced: usize,
    archives: usize,
}

impl<'a> Substitution<'a> {
    fn new(objects: &'a [Input], directory: &'a Path, work: &'a Path) -> Self {
        let entry =
            |(module, new): &'a Input| (files::normal(&directory.join(module.object())), &**new);
        Self {
            objects: objects.iter().map(entry).collect(),
            directory,
            work,
            replaced: 0,
            archives: 0,
        }
    }

    fn apply(mut self, args: &[String]) -> Result<Vec<OsString>> {
        let separate = args.windows(2).filter(|pair| pair[0] == "-L").map(|pair| &pair[1][..]);
        let folders: Vec<_> =
            args.iter().filter_map(|arg| arg.strip_prefix("-L")).chain(separate).collect();
        let mut result = Vec::new();
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let library = |name| {
                let found = folders.iter().find_map(|folder| {
                    let file =
                        |ending| self.directory.join(folder).join(format!("lib{name}.{ending}"));
                    [file("so"), file("a")].into_iter().find(|path| path.is_file())
                });
                found.unwrap_or_default()
            };
            let path = arg
                .strip_prefix("-l")
                .map_or_else(|| files::normal(&self.directory.join(arg)), library);
            if arg == "-o" {
                args.next();
            } else if let Some(new) = self.objects.get(&path) {
                self.replaced += 1;
                result.push(new.into());
            } else if path.extension().is_some_and(|ending| ending == "a") && path.is_file() {
                let archive = self.archive(&path).with_context(|| path.display().to_string())?;
                result.push(archive.map_or_else(|| arg.into(), Into::into));
            } else if !writes_into_the_build(arg) {
                result.push(arg.into());
            }
        }
        ensure!(
            self.replaced > 0,
            "the link command names none of the corpus's objects, nor an archive of them, in {}",
            self.directory.display()
        );
        Ok(result)
    }

    /// A copy of an archive with the new objects, if it has any of the build's.
    fn archive(&mut self, path: &Path) -> Result<Option<PathBuf>> {
        let bytes = files::read(path)?;
        let Ok(archive) = ArchiveFile::parse(&*bytes) else { return Ok(None) };
        self.archives += 1;
        let (before, mut members) = (self.replaced, Vec::new());
        for (index, member) in archive.members().enumerate() {
            let member = member?;
            let name = Path::new(std::ffi::OsStr::from_bytes(member.name()));
            let old = if member.is_thin() {
                files::read(&files::folder_of(path).join(name))?
            } else {
                member.data(&*bytes)?.into()
            };
            // Members have lost their folders, so only their bytes tell two of one name apart.
            let is_same = |(built, _): &(&PathBuf, _)| {
                built.file_name() == name.file_name()
                    && std::fs::read(built).is_ok_and(|found| found == old)
            };
            let copy = self.work.join(format!("{}.{index}.o", self.archives));
            match self.objects.iter().filter(is_same).min() {
                Some((_, new)) => {
                    self.replaced += 1;
                    std::fs::copy(new, &copy).map(drop)?
                }
                None => std::fs::write(&copy, old)?,
            }
            members.push(copy.into());
        }
        if self.replaced == before {
            return Ok(None);
        }
        let (copy, list) =
            (self.work.join(format!("{}.a", self.archives)), self.work.join("members"));
        std::fs::write(&list, response_file(&members))?;
        // lld needs no index, and `ar` may be unable to make one of bitcode.
        let is_bitcode =
            |member: &OsString| std::fs::read(member).is_ok_and(|bytes| bytes.starts_with(b"BC"));
        let mut command = Command::new("ar");
        command
            .arg(if members.iter().any(is_bitcode) { "qcS" } else { "qcs" })
            .arg(&copy)
            .arg(joined("@", &list));
        rlopt_support::process::run(command, Default::default())?;
        Ok(Some(copy))
    }
}

/// Besides maps and caches, this covers a policy that the build already links with.
fn writes_into_the_build(arg: &str) -> bool {
    let parts = [
        "--dependency-file",
        "-Map",
        "--thinlto-cache-dir",
        "rlopt-llvm",
        "-ml-inliner-model-selector",
    ];
    arg.starts_with("-Wl,") && parts.iter().any(|part| arg.contains(part))
}
