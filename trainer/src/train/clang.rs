//! clang with the plugin, as a run's compiler.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_learn::environment::Actor;
use rlopt_rollout::episode::Rollout;
use rlopt_rollout::objective::{Linkage, Linker, Sharing};
use rlopt_rollout::pool::Pool;
use rlopt_rollout::problem::{Advisor, Problem};
use rlopt_rollout::whole_program;
use rlopt_rollout::workers::Workers;
use rlopt_support::progress::{Progress, note};
use rlopt_toolchain::corpus::{Corpus, Frontend, Module};
use rlopt_toolchain::link::Input;
use rlopt_toolchain::plugin::protocol::common;
use rlopt_toolchain::size::ObjectSize;
use rlopt_tuning::pack::Pack;

use super::compiler::{Compiler, InputSources, advisor};
use super::plugin_inputs;
use super::programs::Program;
use crate::config::{Config, Reward};
use crate::policy_inputs::PolicyInputs;
use crate::run::{Identity, ModuleId, RunFolder, Survey};

pub struct Clang<'a> {
    /// The problem, with the run's settings.
    problem: &'a dyn Problem,
    /// The modules whose decisions are learned.
    corpora: Vec<Corpus>,
    /// If the run learns from images, the program of each corpus. Otherwise there are none.
    programs: Vec<Program>,
    /// The optimization level of each corpus.
    levels: Vec<String>,
    /// A pack of the tuning library's modules, if the run has a library.
    pack: Option<PathBuf>,
    workers: Workers,
}

impl<'a> Clang<'a> {
    pub fn new(
        problem: &'a dyn Problem,
        config: &Config,
        mut corpora: Vec<Corpus>,
        library: Option<&Path>,
        workers: Workers,
        folder: &RunFolder,
    ) -> Result<Self> {
        let mut pack = None;
        if let Some(library) = library {
            Pack::of_library(library)?.write(pack.insert(workers.folder().join("tuned.pack")))?;
        }
        let levels = corpora.iter().map(Corpus::level).collect();
        let (store, mut programs) = (folder.link_modules(), Vec::new());
        if config.reward == Reward::Image && problem.saving_options(&store, None).is_some() {
            programs = Program::all(&corpora)?;
            let modules =
                |it: &mut Program| it.modules_to_learn(problem, config.slice, &store, &workers);
            corpora = programs.iter_mut().map(modules).collect::<Result<_>>()?;
        }
        Ok(Self { problem, corpora, programs, levels, pack, workers })
    }

    fn module(&self, ModuleId { corpus, module }: ModuleId) -> &Module {
        &self.corpora[corpus].modules[module]
    }

    /// Links the heuristic's objects of one program, if the survey has made them all. That tells which
    /// of its functions are dead.
    fn link(&self, program: &Program, corpus: usize, objects: &Path) -> Option<ObjectSize> {
        let mut inputs = Vec::new();
        for (index, module) in program.corpus.modules.iter().enumerate() {
            let object = object_path(objects, ModuleId { corpus, module: index });
            inputs.push(Input { module, object: Some(object).filter(|path| path.exists())? });
        }
        let linked =
            whole_program::link(&program.corpus, &program.link, &inputs, None, &self.workers);
        let name = program.corpus.folder.display();
        linked
            .inspect_err(|error| {
                note(format!("note: all code of {name} counts, because {error:#}"))
            })
            .ok()
    }
}

fn object_path(folder: &Path, ModuleId { corpus, module }: ModuleId) -> PathBuf {
    folder.join(format!("{corpus}.{module}.o"))
}

impl Compiler for Clang<'_> {
    fn pool(&self) -> &Pool {
        &self.workers
    }

    fn corpus_sizes(&self) -> Vec<usize> {
        self.corpora.iter().map(|corpus| corpus.modules.len()).collect()
    }

    fn module_name(&self, module: ModuleId) -> &str {
        &self.module(module).name
    }

    /// The second corpus of a ThinLTO build lies inside the first one's folder.
    fn is_one_program(&self) -> bool {
        self.corpora.iter().all(|it| it.folder.starts_with(&self.corpora[0].folder))
    }

    fn frontend(&self) -> Frontend {
        Frontend::of(&self.corpora)
    }

    fn levels(&self) -> &[String] {
        &self.levels
    }

    fn metadata(&self) -> Vec<(&'static str, String)> {
        // Traces do not tell their level. MLGO records them at -Oz.
        let level = self.levels.first().map_or("-Oz", String::as_str);
        vec![
            ("llvm", self.workers.runner().toolchain().version.clone()),
            ("pipeline", level.into()),
        ]
    }

    fn has_plugin(&self) -> bool {
        true
    }

    fn would_fail_again(&self, _: ModuleId) -> bool {
        true
    }

    fn check_model(&self, model: &Path) -> Result<()> {
        self.workers.check(self.problem, Advisor::Greedy(model))
    }

    fn survey(&self, id: ModuleId, advisors: &[Advisor], folder: &Path) -> Result<Vec<Rollout>> {
        let is_linked = self.programs.get(id.corpus).is_some_and(|it| !it.decides_in_link());
        let object = is_linked.then(|| object_path(folder, id));
        let options = advisors.iter().map(|&advisor| self.problem.options(advisor)).collect();
        self.workers.rollouts_keeping(self.problem, self.module(id), options, object.as_deref())
    }

    fn sharing(&self, corpus: usize, linkage: &Linkage, folder: &Path) -> Sharing {
        let program = self.programs.get(corpus);
        let linked = program.and_then(|program| self.link(program, corpus, folder));
        linkage.sharing(Linker {
            picks_copies: program.is_none_or(|program| !program.decides_in_link()),
            folds_code: program.is_some_and(|program| program.link.folds_code()),
            program: linked.as_ref(),
        })
    }

    fn policy_inputs(&self, identity: &Identity, sources: InputSources) -> Result<PolicyInputs> {
        let available = self.workers.empty_episode(self.problem)?;
        plugin_inputs::choose(self.problem, &available, identity, sources)
    }

    fn rollouts(
        &self,
        id: ModuleId,
        actors: &[Actor],
        models: &[PathBuf],
        _: &Progress,
    ) -> Result<Vec<Rollout>> {
        let options = |actor: &Actor| {
            let pack = self.pack.as_ref().filter(|_| matches!(actor, Actor::Baseline));
            self.problem.options(advisor(actor, models)).with_some(common::TUNED, pack)
        };
        self.workers.rollouts(self.problem, self.module(id), actors.iter().map(options).collect())
    }

    /// Tells what the policy does to each program's image. A run that had no time to compile every
    /// module once has no time for whole builds either.
    fn measure(&self, survey: &Survey, model: &dyn Fn() -> Result<PathBuf>) -> Result<Vec<String>> {
        if self.programs.is_empty() {
            return Ok(Vec::new());
        }
        if survey.is_partial {
            return Ok(vec![
                "No program was built whole. `rlopt evaluate` gives the image.".into(),
            ]);
        }
        let model = model()?;
        let measure = |program: &Program| {
            program.measure(self.problem, &model, &self.workers).unwrap_or_else(|error| {
                format!("image: unknown for {}: {error:#}", program.corpus.folder.display())
            })
        };
        Ok(self.programs.iter().map(measure).collect())
    }
}
