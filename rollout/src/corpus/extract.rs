//! Makes a corpus by running the front end of each of a build's commands.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::database::{Database, Entry, Source};
use super::{Build, Corpus, DESCRIPTION, Description, Module, PRELINK, arguments, thinlto};
use crate::workers::Workers;
use rlopt_support::files;
use rlopt_toolchain::command::Lto;

/// What became of a build's commands.
pub struct Extraction {
    /// The number of modules in the corpus.
    pub modules: usize,
    /// How many of the commands had another level.
    pub changed_level: usize,
    /// The modules that did not compile, and why.
    pub skipped: Vec<(String, anyhow::Error)>,
}

/// Writes a corpus at a level such as `-Oz` into `folder`, which appears whole or not at all. A corpus that is
/// already there is replaced. `done` is called after each module.
pub fn extract(
    database: &Database,
    folder: &Path,
    level: &str,
    workers: &Workers,
    done: impl Fn() + Sync,
) -> Result<Extraction> {
    let folder = &folder.canonicalize().or_else(|_| std::path::absolute(folder))?;
    ensure_replaceable(folder)?;
    let parent = files::folder_of(folder);
    let staging = fs::create_dir_all(parent)
        .and_then(|()| tempfile::Builder::new().prefix(".rlopt").tempdir_in(parent));
    let staging = staging.with_context(|| format!("cannot write into {}", parent.display()))?;
    let fresh = staging.path().join("new");

    let lto = database.lto();
    let front = if lto == Some(Lto::Thin) { fresh.join(PRELINK) } else { fresh.clone() };
    let results = workers.map(&database.entries, |entry| {
        let result = extract_module(entry, &front, level, workers);
        done();
        result
    })?;
    let mut build = Build {
        directory: Some(database.folder.clone()),
        lto,
        level: Some(level.into()),
        ..Build::default()
    };
    let (mut modules, mut skipped) = (Vec::new(), Vec::new());
    for (Entry { name, source }, result) in database.entries.iter().zip(results) {
        if let Err(error) = result {
            skipped.push((name.clone(), error));
            continue;
        }
        modules.push(name.clone());
        match source {
            Source::Command { object, .. } => {
                drop(build.objects.insert(name.clone(), object.clone()))
            }
            Source::Rustc { .. } => build.rustc = true,
        }
    }
    if let ([], [(name, error), ..]) = (&modules[..], &skipped[..]) {
        bail!("no module compiled; the first, {name}, {error:#}");
    }

    let changed_level =
        database.commands().filter(|command| !arguments::has_level(command, level)).count();
    let extraction = Extraction { modules: modules.len(), changed_level, skipped };
    Description { modules, rlopt_build: build, ..Description::default() }.write(&front)?;
    if lto == Some(Lto::Thin) {
        let modules =
            thinlto::extract(&Corpus::open(&front)?, &fresh, workers).context("ThinLTO")?;
        Description { modules, has_thinlto: true, ..Description::default() }.write(&fresh)?;
    }
    let swap = || {
        if folder.exists() {
            fs::rename(folder, staging.path().join("old"))?;
        }
        fs::rename(&fresh, folder)
    };
    swap().with_context(|| format!("cannot write {}", folder.display()))?;
    Ok(extraction)
}

/// Only a folder that holds nothing but a corpus may be replaced.
fn ensure_replaceable(folder: &Path) -> Result<()> {
    fn check(path: &Path, is_corpus: bool) -> Result<()> {
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let path = entry.path();
            if is_corpus && entry.file_type()?.is_dir() {
                check(&path, true)?;
            } else {
                let ours = path.ends_with(DESCRIPTION)
                    || path.extension().is_some_and(|end| end == "bc" || end == "cmd");
                ensure!(
                    is_corpus && ours,
                    "it holds {}, which is not part of a corpus",
                    path.display()
                );
            }
        }
        Ok(())
    }
    if !folder.exists() {
        return Ok(());
    }
    check(folder, folder.join(DESCRIPTION).exists())
        .with_context(|| format!("will not replace {}", folder.display()))
}

fn extract_module(entry: &Entry, corpus: &Path, level: &str, workers: &Workers) -> Result<()> {
    let module = Module { stem: corpus.join(&entry.name), ..Module::default() };
    fs::create_dir_all(files::folder_of(&module.stem))?;
    let job = match &entry.source {
        Source::Command { directory, arguments, .. } => run_front_end(
            directory,
            &arguments::for_driver(arguments, level),
            &module.bitcode(),
            workers,
        )?,
        Source::Rustc { triple, bitcode } => {
            fs::write(module.bitcode(), files::read(bitcode)?)?;
            arguments::for_rustc(triple, level)
        }
    };
    Ok(fs::write(module.command(), job.join("\0".as_ref()).as_bytes())?)
}

/// Writes a command's bitcode, and returns the job that does the rest.
fn run_front_end(
    directory: &Path,
    driver: &[OsString],
    bitcode: &Path,
    workers: &Workers,
) -> Result<Vec<OsString>> {
    ensure!(directory.is_dir(), "its directory {} does not exist", directory.display());
    let job = arguments::job(&workers.clang(directory, driver)?)?;
    // The order of uses steers some optimizations, so it must survive in the bitcode.
    let mut front_end: Vec<OsString> =
        job.iter().filter(|arg| *arg != "-emit-obj").cloned().collect();
    front_end.extend(
        ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes", "-o"].map(OsString::from),
    );
    front_end.push(bitcode.into());
    workers.clang(directory, &front_end)?;
    Ok(arguments::for_bitcode(&job))
}
