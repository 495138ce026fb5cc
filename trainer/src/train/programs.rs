//! The programs of a run that learns from their images.

use std::path::Path;

use anyhow::{Context, Result};
use rlopt_rollout::problem::{Advisor, Problem};
use rlopt_rollout::registry;
use rlopt_rollout::whole_program::WholeProgram;
use rlopt_rollout::workers::Workers;
use rlopt_toolchain::corpus::Corpus;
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

    /// The modules whose decisions are learned. Under LTO they come from the link, and are kept
    /// under `store` for when the run is resumed.
    pub fn modules_to_learn(
        &self,
        problem: &dyn Problem,
        slice: u32,
        store: &Path,
        workers: &Workers,
    ) -> Result<Corpus> {
        let Self { corpus, link } = self;
        if !self.decides_in_link() {
            return Ok(corpus.clone());
        }
        let mode = link.lto(corpus).map_or("separate".into(), |lto| format!("{lto:?}"));
        let name = format!("{:016x}-{mode}-{slice}", Identity::fingerprint_of(corpus)?);
        let folder = std::path::absolute(store.join(name.to_lowercase()))?;
        if !folder.exists() {
            let partial = workers.folder().join("link-modules");
            let saving = problem.saving_options(&partial, Some(slice));
            let saving =
                registry::others_off(problem).and(saving.context("it has no link modules")?);
            WholeProgram::compile(corpus, link, workers, None)?
                .link_modules(&saving, &partial)
                .with_context(|| corpus.folder.display().to_string())?;
            std::fs::create_dir_all(store)?;
            std::fs::rename(partial, &folder)?;
        }
        Ok(Corpus { modules: corpus.link_modules(&folder)?, ..corpus.clone() })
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
