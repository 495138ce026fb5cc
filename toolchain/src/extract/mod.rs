//! Makes a corpus by running the front end of each of a build's commands.

pub mod capture;
mod database;
mod entry;
mod thinlto;

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
pub use database::Database;
use database::{Origin, Source};
use rayon::prelude::*;
use rlopt_support::files;
use rlopt_support::progress::Progress;
use tempfile::TempDir;

use crate::clang_job;
use crate::command_line::{self, Lto};
use crate::corpus::{Build, Corpus, DESCRIPTION, Description, Module, PRELINK};
use crate::runner::Runner;

/// What became of a build's commands.
pub struct Extraction {
    /// The number of modules in the corpus.
    pub modules: usize,
    /// How many of the commands had another optimization level than the corpus has.
    pub changed_level: usize,
    /// The modules that did not compile, and why.
    pub skipped: Vec<(String, anyhow::Error)>,
}

/// Writes a corpus at a level such as `-Oz` into `folder`, with `jobs` compilers at once. The folder
/// appears whole or not at all, and a corpus that is already there is replaced.
pub fn extract(
    database: &Database,
    folder: &Path,
    level: &str,
    runner: &Runner,
    jobs: usize,
) -> Result<Extraction> {
    let folder = &folder.canonicalize().or_else(|_| std::path::absolute(folder))?;
    ensure_replaceable(folder)?;
    let parent = files::folder_of(folder);
    let staging = fs::create_dir_all(parent)
        .and_then(|()| TempDir::with_prefix_in(".rlopt", parent))
        .with_context(|| format!("cannot write into {}", parent.display()))?;
    let new = staging.path().join("new");

    let threads = jobs.min(database.modules());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    let extraction = pool.install(|| {
        if database.lto() != Some(Lto::Thin) {
            return extract_modules(database, &new, level, runner);
        }
        let prelink = new.join(PRELINK);
        let extraction = extract_modules(database, &prelink, level, runner)?;
        thinlto::extract(&Corpus::open(&prelink)?, &new, runner).context("ThinLTO")?;
        Ok(extraction)
    })?;

    let cannot_write = || format!("cannot write {}", folder.display());
    if folder.exists() {
        fs::rename(folder, staging.path().join("old")).with_context(cannot_write)?;
    }
    fs::rename(&new, folder).with_context(cannot_write)?;
    Ok(extraction)
}

/// Writes each module that compiles, and then the corpus's description.
fn extract_modules(
    database: &Database,
    folder: &Path,
    level: &str,
    runner: &Runner,
) -> Result<Extraction> {
    let progress = Progress::new("Extracting", database.modules());
    let sources = database.sources.par_iter().with_max_len(1);
    let results: Vec<Result<()>> = sources
        .map(|source| extract_module(source, folder, level, runner))
        .inspect(|_| progress.step())
        .collect();

    let mut build = Build {
        directory: Some(database.folder.clone()),
        lto: database.lto(),
        level: Some(level.into()),
        ..Build::default()
    };
    let (mut modules, mut skipped) = (Vec::new(), Vec::new());
    for (Source { name, origin }, result) in database.sources.iter().zip(results) {
        if let Err(error) = result {
            skipped.push((name.clone(), error));
            continue;
        }
        modules.push(name.clone());
        match origin {
            Origin::Command { object, .. } => {
                build.objects.insert(name.clone(), object.clone());
            }
            Origin::CodegenUnit { .. } => build.rustc = true,
        }
    }
    if modules.is_empty()
        && let Some((name, error)) = skipped.first()
    {
        bail!("no module compiled; the first, {name}, {error:#}");
    }

    let has_other_level = |command: &&[String]| command_line::level(command) != Some(level);
    let changed_level = database.commands().filter(has_other_level).count();
    let extraction = Extraction { modules: modules.len(), changed_level, skipped };
    Description { modules, rlopt_build: build, ..Description::default() }.write(folder)?;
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
                let is_ours = path.ends_with(DESCRIPTION)
                    || path.extension().is_some_and(|end| end == "bc" || end == "cmd");
                ensure!(
                    is_corpus && is_ours,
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

fn extract_module(source: &Source, corpus: &Path, level: &str, runner: &Runner) -> Result<()> {
    let module = Module::new(corpus, &source.name);
    fs::create_dir_all(files::folder_of(&module.bitcode()))?;
    let job = match &source.origin {
        Origin::Command { directory, arguments, .. } => {
            let driver = clang_job::for_driver(arguments, level);
            run_front_end(directory, &driver, &module.bitcode(), runner)?
        }
        Origin::CodegenUnit { triple, bitcode } => {
            fs::write(module.bitcode(), files::read(bitcode)?)?;
            clang_job::for_rustc(triple, level)
        }
    };
    Ok(fs::write(module.command(), job.join("\0".as_ref()).as_bytes())?)
}

/// Writes a command's bitcode, and returns the job that does the rest.
fn run_front_end(
    directory: &Path,
    driver: &[OsString],
    bitcode: &Path,
    runner: &Runner,
) -> Result<Vec<OsString>> {
    ensure!(directory.is_dir(), "its directory {} does not exist", directory.display());
    let job = clang_job::from_driver_output(&runner.clang(directory, driver)?)?;
    // The order of uses steers some optimizations, so it must survive in the bitcode.
    let mut front_end: Vec<OsString> =
        job.iter().filter(|arg| *arg != "-emit-obj").cloned().collect();
    front_end.extend(
        ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes", "-o"].map(OsString::from),
    );
    front_end.push(bitcode.into());
    runner.clang(directory, &front_end)?;
    Ok(clang_job::for_bitcode(&job))
}
