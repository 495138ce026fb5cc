//! Builds a project's program as its own build would, outside of that build's folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_rollout::workers::Workers;
use rlopt_support::machine;
use rlopt_support::progress::Progress;
use rlopt_toolchain::corpus::Corpus;
use rlopt_toolchain::extract::{self, BuildFacts, Database, Extraction};
use rlopt_toolchain::link::{self, Input, Link};
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::savings::Saving;
use rlopt_toolchain::size::ObjectSize;
use tempfile::TempDir;

use crate::explain::plain_name;

/// One way to build the program.
pub(super) struct Release<'a> {
    pub corpus: Corpus,
    pub link: Link,
    pub facts: BuildFacts,
    workers: &'a Workers,
}

/// The object of each module. There are none if rustc links the program.
pub(super) struct Objects {
    files: Vec<PathBuf>,
    _folder: TempDir,
}

impl<'a> Release<'a> {
    /// Extracts the modules of the program that `target` names, at `level` or else at their own.
    /// Also returns what the user should know about them.
    pub fn extract(
        database: &Database,
        target: Option<&str>,
        level: Option<&str>,
        workers: &'a Workers,
    ) -> Result<(Self, Vec<String>)> {
        let folder = TempDir::new_in(workers.folder())?.keep().join("corpus");
        let request = extract::Request { level, target, is_for_one_program: true };
        let Extraction { skipped, mut notes, facts, .. } =
            extract::extract(database, &folder, request, workers.runner(), workers.count())?;
        for (module, error) in skipped {
            notes
                .push(format!("warning: {module} is measured as the build has made it: {error:#}"));
        }
        Ok((Self::new(Corpus::open(&folder)?, facts, workers)?, notes))
    }

    fn new(mut corpus: Corpus, facts: BuildFacts, workers: &'a Workers) -> Result<Self> {
        let mut link = Link::own_if_known(&corpus).context("the build's link cannot run")?;
        ensure!(
            !(corpus.build.rustc && link.is_assumed()),
            "the build links no program or cdylib, and a library of Rust has no size of its own"
        );
        if let Link::Own(own) = &mut link {
            own.always_uses_lld = facts.has_new_linker;
        }
        link.prepare(&mut corpus);
        Ok(Self { corpus, link, facts, workers })
    }

    /// The same release with one more saving.
    pub fn with(&self, saving: Saving) -> Result<Self> {
        let (mut corpus, mut facts) = (self.corpus.clone(), self.facts.clone());
        saving.apply(&mut corpus, &self.link, &mut facts)?;
        Self::new(corpus, facts, self.workers)
    }

    /// Writes the program, and returns the size of its image. With `options`, it has the plugin.
    pub fn build(&self, options: Option<&Options>, program: &Path) -> Result<u64> {
        self.link(&self.compile(options)?, options, program)
    }

    /// Unlike a corpus, this gives each module its own kind of LTO, which a build may mix.
    pub fn compile(&self, options: Option<&Options>) -> Result<Objects> {
        let folder = TempDir::new_in(self.workers.folder())?;
        let modules = self.corpus.modules.iter().filter(|_| self.link.takes_objects());
        let jobs = Vec::from_iter(modules.enumerate());
        let progress = Progress::new("Compiling", jobs.len());
        let results = self.workers.map(&jobs, |&(index, module)| {
            let object = folder.path().join(format!("{index}.o"));
            let compiled = match self.facts.lto.get(&module.name).copied().flatten() {
                Some(lto) => self.workers.compile_for_lto(module, options, lto, &object),
                None => self.workers.compile(module, options, &object),
            };
            progress.step();
            compiled.map(|_| object).context(module.name.clone())
        })?;
        Ok(Objects { files: results.into_iter().collect::<Result<_>>()?, _folder: folder })
    }

    /// Writes the program, and returns the size of its image.
    pub fn link(
        &self,
        objects: &Objects,
        options: Option<&Options>,
        program: &Path,
    ) -> Result<u64> {
        let mut corpus = self.corpus.clone();
        corpus.build.lto = corpus.build.lto.or(self.facts.lto.values().find_map(|&it| it));
        let inputs = corpus.modules.iter().zip(objects.files.clone());
        let inputs = Vec::from_iter(inputs.map(|(module, object)| Input { module, object }));
        let runner = self.workers.runner();
        machine::retry(|| self.link.build(&corpus, &inputs, options, program, runner))?;
        Ok(ObjectSize::read(program)?.total)
    }

    /// For each symbol, the first module that defines it.
    pub fn sources(&self, objects: &Objects) -> Result<HashMap<String, String>> {
        let mut sources = HashMap::new();
        for (module, object) in self.corpus.modules.iter().zip(&objects.files) {
            for symbol in link::defined_symbols(object)? {
                sources.entry(plain_name(&symbol).into()).or_insert_with(|| module.name.clone());
            }
        }
        Ok(sources)
    }
}
