//! Compares a build with a policy against the same build without.

mod host;
mod importance;
mod measure;
mod page;
mod report;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
pub use host::HostReport;
use measure::Comparison;
use page::Page;
pub(crate) use report::LinkKind;
pub use report::Report;
use rlopt_rollout::objective::{self, Objective};
use rlopt_rollout::problem::{self, Advisor, Problem};
use rlopt_rollout::registry;
use rlopt_rollout::selection::{self, Selection};
use rlopt_rollout::workers::Workers;
use rlopt_support::files;
use rlopt_support::progress::note;
use rlopt_toolchain::corpus::{Corpus, Frontend};
use rlopt_toolchain::link::Link;
use rlopt_toolchain::model_file;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::common;

use crate::history::Iteration;

/// Opens the modules that a build's size is measured on.
pub fn open_corpus(folder: &Path) -> Result<Corpus> {
    let corpus = Corpus::open(folder)?;
    // Under ThinLTO a policy runs before the link and in it, and only both together give the size.
    Ok(corpus.prelink()?.unwrap_or(corpus))
}

/// A policy, and the corpus that it is judged on.
pub struct Evaluation<'a> {
    corpus: &'a Corpus,
    workers: &'a Workers,
    problem: Box<dyn Problem>,
    objective: &'static dyn Objective,
    /// The model's file, and its name in reports.
    model: PathBuf,
    model_name: String,
    /// Whether the other shipped policies for size are on too, as in a build that names none.
    is_default: bool,
}

impl<'a> Evaluation<'a> {
    /// Without a `model`, the shipped policy is judged. Without a `problem`, it is the one that the
    /// model names. With neither, all shipped policies for size are judged together.
    pub fn new(
        corpus: &'a Corpus,
        model: Option<&Path>,
        problem: Option<&str>,
        workers: &'a Workers,
    ) -> Result<Self> {
        let frontend = Frontend::of(std::slice::from_ref(corpus));
        let is_default = model.is_none() && problem.is_none();
        let named = problem.map(registry::find).transpose()?;
        let (model, model_name) = match model {
            Some(model) => (std::path::absolute(model)?, model.display().to_string()),
            None => {
                let problem = named.unwrap_or(registry::DEFAULT).problem;
                let path = workers.folder().join("shipped.rlopt");
                files::write(&path, problem::shipped_policy(problem, frontend)?)?;
                (path, "The shipped policy".into())
            }
        };
        let bytes = model_file::read(&model)?;
        let entry = named.unwrap_or_else(|| registry::of_model(&bytes));
        objective::note_unfit_level(entry.objective, std::slice::from_ref(corpus));
        let problem = entry.problem.for_model(&bytes, frontend);
        Ok(Self {
            corpus,
            workers,
            problem,
            objective: entry.objective,
            model,
            model_name,
            is_default,
        })
    }

    /// Builds the program both ways. The corpus must have been [prepared](Link::prepare) for the
    /// link. `user_options` are further options of the plugin.
    pub fn measure(&self, link: &Link, user_options: Options) -> Result<Report> {
        let problem = &*self.problem;
        for name in user_options.names().filter(|_| !self.is_default) {
            ensure!(selection::takes_option(problem, name), "{} takes no --{name}", problem.name());
        }
        let has_pack = user_options.names().any(|name| name == common::TUNED.name);
        let policy_options = if self.is_default {
            Selection::for_size(std::slice::from_ref(&self.model), user_options)?.options()
        } else {
            registry::options_for_only(problem, Advisor::Greedy(&self.model)).and(user_options)
        };
        self.workers.runner().check(&policy_options)?;
        if let Err(cause) = link.ensure_takes_policy(self.corpus) {
            note(format!("warning: both sides are the same, because {cause}"));
        }
        let comparison = Comparison {
            corpus: self.corpus,
            link,
            workers: self.workers,
            policy_options,
            neutral_options: registry::options_for_only(problem, Advisor::Off),
            scorer: self.objective.scorer(),
            has_pack,
        };
        comparison.run()
    }

    /// The report as an HTML page with this title, which also tells which features mattered. It has
    /// learning curves unless `history` is empty.
    pub fn page(&self, title: &str, report: &Report, history: &[Iteration]) -> Result<String> {
        let page = Page {
            corpus: title,
            model: &self.model_name,
            compiler: &self.workers.runner().toolchain().version,
            report,
            features: &importance::measure(&*self.problem, &self.model, self.corpus, self.workers)?,
            history,
        };
        Ok(page.render())
    }
}
