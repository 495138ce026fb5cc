//! The programs of a run that learns from their images.

use std::path::Path;

use anyhow::{Context, Result};
use rlopt_rollout::problem::{Advisor, Problem};
use rlopt_rollout::registry;
use rlopt_rollout::whole_program::WholeProgram;
use rlopt_rollout::workers::Workers;
use rlopt_support::{files, fingerprint, machine};
use rlopt_toolchain::corpus::{Build, Corpus};
use rlopt_toolchain::link::Link;

use crate::run::Identity;

pub struct Program {
    /// Its modules, as its compiler gets them.
    pub corpus: Corpus,
    pub link: Link,
}

impl Program {
    pub fn all(corpora: &[Corpus]) -> Result<Vec<Self>> {
        let mut programs = Vec::new();
        for corpus in corpora {
            // A ThinLTO corpus is followed by its modules from before the link, which stand for it.
            if corpus.prelink()?.is_none() {
                let (mut corpus, link) = (corpus.clone(), Link::of(corpus)?);
                link.prepare(&mut corpus);
                programs.push(Self { corpus, link });
            }
        }
        Ok(programs)
    }

    /// Whether its decisions are made in its link.
    pub fn decides_in_link(&self) -> bool {
        self.link.optimizes(&self.corpus)
    }

    /// The modules whose decisions are learned. If they come from the link, they are kept under
    /// `store` for when the run is resumed.
    pub fn modules_to_learn(
        &mut self,
        problem: &dyn Problem,
        slice: u32,
        store: &Path,
        workers: &Workers,
    ) -> Result<Corpus> {
        let folder = std::path::absolute(store.join(self.name_in_store(slice)?))?;
        while self.decides_in_link() && !folder.exists() {
            match self.save_link_modules(problem, slice, &folder, workers) {
                Err(cause) if !self.link.is_assumed() && !machine::is_at_fault(&cause) => {
                    self.link = Link::assumed_because(&cause);
                    self.link.prepare(&mut self.corpus);
                }
                result => result.with_context(|| self.corpus.folder.display().to_string())?,
            }
        }
        let mut corpus = self.corpus.clone();
        if folder.exists() {
            corpus.modules = corpus.link_modules(&folder)?;
        }
        Ok(corpus)
    }

    /// A name for all that its link modules depend on. The same modules may be built in any mode.
    fn name_in_store(&self, slice: u32) -> Result<String> {
        let Build { lto, crates, .. } = &self.corpus.build;
        let mode = match lto {
            Some(lto) => format!("{lto:?}").to_lowercase(),
            None => format!("{:x}", fingerprint(format!("{crates:?}").as_bytes())),
        };
        Ok(format!("{:016x}-{mode}-{slice}", Identity::fingerprint_of(&self.corpus)?))
    }

    /// The folder appears with all its modules, or not at all.
    fn save_link_modules(
        &self,
        problem: &dyn Problem,
        slice: u32,
        folder: &Path,
        workers: &Workers,
    ) -> Result<()> {
        let partial = tempfile::TempDir::new_in(workers.folder())?;
        let saving = problem.saving_options(partial.path(), Some(slice));
        let saving = registry::others_off(problem).and(saving.context("it has no link modules")?);
        WholeProgram::compile(&self.corpus, &self.link, workers, None)?.link(Some(&saving))?;
        std::fs::create_dir_all(files::folder_of(folder))?;
        Ok(std::fs::rename(partial.path(), folder)?)
    }

    /// Builds it without the plugin and with a model, and tells the two images in a line.
    pub fn measure(
        &self,
        problem: &dyn Problem,
        model: &Path,
        workers: &Workers,
    ) -> Result<String> {
        let Self { corpus, link } = self;
        let options = registry::options_for_only(problem, Advisor::Greedy(model));
        let mut program = WholeProgram::compile(corpus, link, workers, None)?;
        let baseline = program.link(None)?.total;
        // If the policy waits for the link, the same inputs serve again.
        if !self.decides_in_link() {
            program = WholeProgram::compile(corpus, link, workers, Some(&options))?;
        }
        let image = program.link(Some(&options))?.total;
        let percent = 100.0 * (image as f64 / baseline.max(1) as f64 - 1.0);
        Ok(format!(
            "image: {percent:+.2}%, from {baseline} to {image} bytes, in {}",
            link.describe(corpus)
        ))
    }
}
