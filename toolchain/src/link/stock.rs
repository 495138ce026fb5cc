//! Compiles and links a corpus as stock clang does, without any policy.

use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use rlopt_support::machine;
use rlopt_support::progress::Progress;

use super::{Input, Link};
use crate::compilation::Compilation;
use crate::corpus::Corpus;
use crate::runner::Runner;

/// Finds out whether a link works on the corpus's modules. `jobs` compilers run at once.
pub(super) fn link(link: &Link, corpus: &Corpus, runner: &Runner, jobs: usize) -> Result<()> {
    let work = tempfile::TempDir::new_in(runner.folder())?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs).build()?;
    let mut inputs = Vec::new();
    if link.takes_objects() {
        inputs = pool.install(|| compile(corpus, work.path(), runner))?;
    }
    link.build(corpus, &inputs, None, &work.path().join("program"), runner).map(drop)
}

/// Writes an object for each module into `folder`. Under LTO, the objects are bitcode.
pub(crate) fn compile<'a>(
    corpus: &'a Corpus,
    folder: &Path,
    runner: &Runner,
) -> Result<Vec<Input<'a>>> {
    let mut inputs = Vec::new();
    for (index, module) in corpus.modules.iter().enumerate() {
        inputs.push(Input { module, object: folder.join(format!("{index}.o")) });
    }
    let progress = Progress::new("Compiling", inputs.len());
    inputs.par_iter().with_max_len(1).try_for_each(|Input { module, object }| -> Result<()> {
        let mut compilation = Compilation::new(module, None, object, runner.limits())?;
        if let Some(lto) = corpus.build.lto {
            compilation = compilation.for_lto(lto);
        }
        machine::retry(|| runner.compile(&compilation, runner.folder()))
            .with_context(|| module.name.clone())?;
        progress.step();
        Ok(())
    })?;
    Ok(inputs)
}
