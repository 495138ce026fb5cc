//! Makes the modules that ThinLTO optimizes inside the linker: each with what it imports.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use rlopt_support::files;

use crate::command_line::Lto;
use crate::compilation::Compilation;
use crate::corpus::{Corpus, Description, Module};
use crate::link::{Input, Link};
use crate::runner::Runner;

/// Links `prelink` as stock clang would, and writes a corpus into `folder` that has each module as
/// it is after importing, with its index.
pub(super) fn extract(prelink: &Corpus, folder: &Path, runner: &Runner) -> Result<()> {
    let work = tempfile::TempDir::new_in(runner.folder())?;
    let mut inputs = Vec::new();
    for (index, module) in prelink.modules.iter().enumerate() {
        inputs.push(Input { module, object: work.path().join(format!("{index}.o")) });
    }
    inputs.par_iter().with_max_len(1).try_for_each(|input| {
        compile_to_bitcode(input, runner).with_context(|| input.module.name.clone())
    })?;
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

fn compile_to_bitcode(input: &Input, runner: &Runner) -> Result<()> {
    let compilation = Compilation::new(input.module, None, &input.object, runner.limits())?;
    runner.compile(&compilation.for_lto(Lto::Thin), runner.folder())?;
    Ok(())
}
