//! Makes the modules that ThinLTO optimizes inside the linker: each with what it imports.

use std::fs;
use std::path::Path;

use anyhow::Result;
use rlopt_support::files;

use crate::corpus::{Corpus, Description, Module};
use crate::link::{Input, Link, stock};
use crate::runner::Runner;

/// Links `prelink` as stock clang would, and writes a corpus into `folder` that has each module as
/// it is after importing, with its index.
///
/// The link is the assumed one. lld writes these files beside its inputs, and the build's own link
/// may have inputs in the build's folder.
pub(super) fn extract(prelink: &Corpus, folder: &Path, runner: &Runner) -> Result<()> {
    let work = tempfile::TempDir::new_in(runner.folder())?;
    let inputs = stock::compile(prelink, work.path(), runner)?;
    let keep_files = ["--save-temps=import", "--thinlto-emit-index-files"].map(Into::into);
    Link::Assumed.run(prelink, &inputs, &keep_files, &work.path().join("program"), runner)?;

    let mut modules = Vec::new();
    for Input { module: source, object } in inputs {
        let imported = object.with_added_extension("3.import.bc");
        // The linker drops a module of which nothing is used before it imports anything.
        if !imported.exists() {
            continue;
        }
        let module = Module::new(folder, &source.name);
        fs::create_dir_all(files::folder_of(&module.bitcode()))?;
        fs::copy(imported, module.bitcode())?;
        fs::copy(object.with_added_extension("thinlto.bc"), module.index())?;
        let index = format!("\0-fthinlto-index={}.thinlto.bc", module.name);
        fs::write(module.command(), [fs::read(source.command())?, index.into()].concat())?;
        modules.push(module.name);
    }
    Description { modules, has_thinlto: true, ..Description::default() }.write(folder)
}
