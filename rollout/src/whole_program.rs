//! Builds a corpus's whole program.

use anyhow::{Result, ensure};
use rlopt_support::machine;
use rlopt_support::progress::Progress;
use rlopt_toolchain::corpus::Corpus;
use rlopt_toolchain::link::{Input, Link};
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::size::ObjectSize;
use tempfile::{NamedTempFile, TempDir};

use crate::workers::Workers;

/// A program whose modules have been compiled. Under LTO, its objects are bitcode.
pub struct WholeProgram<'a> {
    corpus: &'a Corpus,
    link: &'a Link,
    workers: &'a Workers,
    inputs: Vec<Input<'a>>,
    _folder: TempDir,
}

impl<'a> WholeProgram<'a> {
    /// Compiles every module: with the plugin and these options, or else as stock clang. A module
    /// that fails is reported and left out.
    pub fn compile(
        corpus: &'a Corpus,
        link: &'a Link,
        workers: &'a Workers,
        options: Option<&Options>,
    ) -> Result<Self> {
        let folder = TempDir::new_in(workers.folder())?;
        let mut all = Vec::new();
        for (index, module) in corpus.modules.iter().enumerate().filter(|_| link.takes_objects()) {
            all.push(Input { module, object: folder.path().join(format!("{index}.o")) });
        }
        let progress = Progress::new("Compiling", all.len());
        let results = workers.map(&all, |Input { module, object }| {
            progress.step();
            match corpus.build.lto {
                Some(lto) => workers.compile_for_lto(module, options, lto, object),
                None => workers.compile(module, options, object),
            }
        })?;
        let mut inputs = Vec::new();
        for (input, result) in all.into_iter().zip(results) {
            match result {
                Ok(_) => inputs.push(input),
                Err(error) => progress.skip(&input.module.name, &error),
            }
        }
        ensure!(
            !inputs.is_empty() || !link.takes_objects(),
            "no module of {} compiled",
            corpus.folder.display()
        );
        Ok(Self { corpus, link, workers, inputs, _folder: folder })
    }

    /// Links it. A link that optimizes gets the plugin with these options, if there are any.
    pub fn link(&self, options: Option<&Options>) -> Result<ObjectSize> {
        link(self.corpus, self.link, &self.inputs, options, self.workers)
    }
}

/// Links `inputs` as [`Link::build`] does, and measures the program.
pub fn link(
    corpus: &Corpus,
    link: &Link,
    inputs: &[Input],
    options: Option<&Options>,
    workers: &Workers,
) -> Result<ObjectSize> {
    let program = NamedTempFile::new_in(workers.folder())?.into_temp_path();
    machine::retry(|| link.build(corpus, inputs, options, &program, workers.runner()))?;
    ObjectSize::read(&program)
}
