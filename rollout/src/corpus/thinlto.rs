//! Makes the modules that ThinLTO optimizes inside the linker: each with what it imports.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Corpus, Module};
use crate::link::{self, Link};
use crate::workers::Workers;
use rlopt_toolchain::command::Lto;

/// Links `prelink` as stock clang would, and keeps each module as it is after importing, with its
/// index, in `folder`. Returns the modules' names.
pub(super) fn extract(prelink: &Corpus, folder: &Path, workers: &Workers) -> Result<Vec<String>> {
    let work = tempfile::TempDir::new_in(workers.folder())?;
    let numbered: Vec<_> = prelink.modules.iter().enumerate().collect();
    let compiled = workers.map(&numbered, |&(index, module)| {
        let object = work.path().join(format!("{index}.o"));
        let result = workers.compile_for_lto(module, None, Lto::Thin, &object);
        result.with_context(|| module.name.clone()).map(|_| (module, object))
    })?;
    let objects: Vec<link::Input> = compiled.into_iter().collect::<Result<_>>()?;
    let keep = ["--save-temps=import", "--thinlto-emit-index-files"].map(Into::into);
    Link::Generic.run(prelink, &objects, &keep, &work.path().join("program"), workers)?;

    let mut names = Vec::new();
    for (source, object) in objects {
        let module = Module { stem: folder.join(&source.name), ..source.clone() };
        let imported = object.with_added_extension("3.import.bc");
        // A module of which nothing is used never gets that far.
        if imported.exists() {
            fs::create_dir_all(rlopt_support::files::folder_of(&module.stem))?;
            fs::copy(imported, module.bitcode())?;
            fs::copy(object.with_added_extension("thinlto.bc"), module.index())?;
            let index = format!("\0-fthinlto-index={}.thinlto.bc", module.name);
            fs::write(module.command(), [fs::read(source.command())?, index.into()].concat())?;
            names.push(module.name);
        }
    }
    Ok(names)
}
