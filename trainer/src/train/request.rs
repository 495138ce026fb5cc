//! What the user asked for, and the settings that follow from it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use clap::ValueEnum;
use rlopt_rollout::problem::{ActionKind, Problem};
use rlopt_rollout::workers::WorkerConfig;
use rlopt_rollout::{selection, tokens};
use rlopt_support::progress::note;
use rlopt_toolchain::corpus::{Corpus, Frontend};
use rlopt_toolchain::plugin::protocol::common;
use toml::Table;

use crate::config::{Algorithm, Config, Overrides};
use crate::encoder::Encoder;
use crate::run::Identity;

/// A run to start or to resume. What is left out is as it was when the run began, or else has its
/// default.
pub struct Request {
    /// The folder of each program's corpus.
    pub corpora: Vec<PathBuf>,
    /// TFRecord files and LLVM training logs, whose decisions the run starts from. For a problem of
    /// the user's own, the logs that it learns from.
    pub traces: Vec<PathBuf>,
    /// The problem's name, or the path of a `problem.toml`.
    pub problem: String,
    /// The algorithm.
    pub algorithm: Option<Algorithm>,
    /// Where to start: `shipped`, `heuristic`, a model's file or another run's folder.
    pub from: Option<PathBuf>,
    /// A tuning library, whose decisions BC-Max learns from.
    pub library: Option<PathBuf>,
    /// The file of an encoder of live ranges.
    pub encoder: Option<PathBuf>,
    /// A folder of MLGO's quantiles.
    pub vocabulary: Option<PathBuf>,
    /// The run's folder.
    pub run: PathBuf,
    /// The run's whole time, with what it has already used.
    pub budget: Duration,
    /// The seed of all randomness.
    pub seed: Option<u64>,
    /// Changes to the default settings.
    pub overrides: Overrides,
    /// Where and how to compile.
    pub workers: WorkerConfig,
}

/// What a run's identity takes from its compiler and its modules.
pub(super) struct CompilerFacts {
    pub frontend: Frontend,
    /// clang's version, if the run uses it.
    pub clang: String,
    /// Each corpus's fingerprint.
    pub corpora: Vec<u64>,
    /// The number of workers.
    pub workers: usize,
}

impl Request {
    /// A ThinLTO corpus counts as two: its modules in the link, and those from before it.
    pub(super) fn open_corpora(&self) -> Result<Vec<Corpus>> {
        let mut corpora = Vec::new();
        for folder in &self.corpora {
            let corpus = Corpus::open(folder)?;
            let prelink = corpus.prelink()?;
            corpora.push(corpus);
            corpora.extend(prelink);
        }
        Ok(corpora)
    }

    /// Settles the algorithm, the seed and the settings. If the run is resumed, `earlier` is what it
    /// was started with, and a request that differs from that is refused.
    pub(super) fn identity(
        &self,
        problem: &dyn Problem,
        CompilerFacts { frontend, clang, corpora, workers }: CompilerFacts,
        encoder: Option<&Encoder>,
        earlier: Option<&Identity>,
    ) -> Result<Identity> {
        let training = problem.training(frontend);
        let algorithm = match (self.algorithm, earlier) {
            (Some(algorithm), _) => algorithm,
            (_, Some(earlier)) => earlier.algorithm,
            _ if corpora.is_empty() => Algorithm::Bc,
            _ if self.library.is_some() => Algorithm::BcMax,
            _ => Algorithm::from_str(training.algorithm, false).map_err(anyhow::Error::msg)?,
        };
        self.check_algorithm(algorithm, problem, !corpora.is_empty())?;

        let mut defaults = algorithm.default_config().merged(training.settings)?;
        if let Some(encoder) = encoder {
            let name = problem.name();
            let Some(tokens) = defaults.problem.get_mut(tokens::SETTING) else {
                bail!("{name} has no live ranges for --encoder");
            };
            *tokens = (encoder.shape.tokens as i64).into();
        }
        let own_settings = defaults.problem.clone();
        // Release 0.1 stored the settings of all problems in every run.
        let mut earlier = earlier.cloned();
        if let Some(Identity { config, .. }) = &mut earlier {
            let defaults = with_values_from(&own_settings, &problem.settings_of_older_runs());
            config.problem = with_values_from(&defaults, &config.problem);
        }
        let mut config = match &earlier {
            Some(earlier) => self.overrides.apply(earlier.config.clone(), problem)?,
            None => self.new_config(defaults, problem, workers)?,
        };
        for key in config.problem.keys().filter(|key| !own_settings.contains_key(*key)) {
            note(format!("note: the setting {key} has no effect on {}", problem.name()));
        }
        config.problem = with_values_from(&own_settings, &config.problem);
        config.check(problem)?;
        ensure!(encoder.is_none() || config.tokens() > 0, "--encoder needs tokens");

        let identity = Identity {
            problem: problem.name().into(),
            algorithm,
            clang,
            seed: self.seed.or(earlier.as_ref().map(|earlier| earlier.seed)).unwrap_or(0),
            config,
            corpora,
        };
        if let Some(difference) = earlier.and_then(|earlier| earlier.difference(&identity)) {
            return Err(self.cannot_resume(&difference));
        }
        Ok(identity)
    }

    /// The error for a run that was started with something that this request has not.
    pub(super) fn cannot_resume(&self, difference: &str) -> anyhow::Error {
        let run = self.run.display();
        anyhow!("the run {run} was started with {difference}; to start anew, pass another --run")
    }

    fn check_algorithm(
        &self,
        algorithm: Algorithm,
        problem: &dyn Problem,
        has_modules: bool,
    ) -> Result<()> {
        let name = problem.name();
        ensure!(
            algorithm == Algorithm::Bc || has_modules,
            "--algo {algorithm} needs a corpus, not just traces"
        );
        if self.library.is_some() {
            ensure!(algorithm == Algorithm::BcMax, "only --algo bc-max learns from --library");
            ensure!(
                selection::takes_option(problem, common::TUNED.name),
                "a library holds no decisions of {name}"
            );
        }
        ensure!(
            !algorithm.needs_choices() || problem.action_kind() != ActionKind::Number,
            "--algo {algorithm} tries one action after another, but those of {name} are numbers; use ppo or es"
        );
        Ok(())
    }

    /// The settings of a run that starts now.
    fn new_config(
        &self,
        defaults: Config,
        problem: &dyn Problem,
        workers: usize,
    ) -> Result<Config> {
        let config = self.overrides.apply(defaults.clone(), problem)?;
        if config.iterations > 0 {
            return Ok(config);
        }
        // A run that only its budget ends cannot be repeated anyway, so it may as well take enough
        // modules to keep every worker busy.
        let modules = defaults.modules.max(workers);
        self.overrides.apply(Config { modules, ..defaults }, problem)
    }
}

/// The keys of `defaults`, each with its value in `values` if it has one there.
fn with_values_from(defaults: &Table, values: &Table) -> Table {
    let value = |(key, default)| (String::clone(key), values.get(key).unwrap_or(default).clone());
    defaults.iter().map(value).collect()
}
