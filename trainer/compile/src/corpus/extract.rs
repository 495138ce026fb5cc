//! Makes a corpus by running the front end of each of a build's commands.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::database::{Database, Entry};
use super::{DESCRIPTION, Description, Module, VERSION, arguments};
use crate::files;
use crate::workers::Workers;

/// What became of a build's commands.
pub struct Extraction {
    /// The number of modules in the corpus.
    pub modules: usize,
    /// How many of the commands had another level than `-Oz`.
    pub changed_level: usize,
    /// The modules that did not compile, and why.
    pub skipped: Vec<(String, anyhow::Error)>,
}

/// Writes a corpus at `-Oz` into `folder`, which appears whole or not at all. A corpus that is
/// already there is replaced. `done` is called after each module.
pub fn extract(
    database: &Database,
    folder: &Path,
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

    let results = workers.map(&database.entries, |entry| {
        let result = extract_module(entry, &fresh, workers);
        done();
        result
    });
    let (mut modules, mut skipped) = (Vec::new(), Vec::new());
    for (entry, result) in database.entries.iter().zip(results) {
        match result {
            Ok(()) => modules.push(entry.name.clone()),
            Err(error) => skipped.push((entry.name.clone(), error)),
        }
    }
    if let ([], [(name, error), ..]) = (&modules[..], &skipped[..]) {
        bail!("no module compiled; the first, {name}, {error:#}");
    }

    let changed_level =
        database.entries.iter().filter(|entry| !arguments::is_oz(&entry.arguments)).count();
    let extraction = Extraction { modules: modules.len(), changed_level, skipped };
    let description = Description {
        modules,
        has_thinlto: false,
        global_command_override: Vec::new(),
        rlopt_version: Some(VERSION),
    };
    files::write(&fresh.join(DESCRIPTION), &serde_json::to_vec_pretty(&description)?)?;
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

fn extract_module(entry: &Entry, corpus: &Path, workers: &Workers) -> Result<()> {
    ensure!(entry.directory.is_dir(), "its directory {} does not exist", entry.directory.display());
    let job = arguments::job(
        &workers.clang(&entry.directory, &arguments::for_driver(&entry.arguments))?,
    )?;
    let module = Module { name: entry.name.clone(), stem: corpus.join(&entry.name) };
    fs::create_dir_all(files::folder_of(&module.stem))?;

    // The order of uses steers some optimizations, so it must survive in the bitcode.
    let mut front_end: Vec<OsString> =
        job.iter().filter(|arg| *arg != "-emit-obj").cloned().collect();
    front_end.extend(
        ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes", "-o"].map(OsString::from),
    );
    front_end.push(module.bitcode().into());
    workers.clang(&entry.directory, &front_end)?;
    Ok(fs::write(module.command(), arguments::for_bitcode(&job).join("\0".as_ref()).as_bytes())?)
}
