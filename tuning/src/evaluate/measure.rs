//! Compiles and links a corpus twice: as stock clang does, and with a policy.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rlopt_rollout::episode::FunctionScore;
use rlopt_rollout::objective::Scorer;
use rlopt_rollout::workers::Workers;
use rlopt_support::machine;
use rlopt_support::progress::Progress;
use rlopt_toolchain::corpus::{Corpus, Module};
use rlopt_toolchain::link::{Input, Link};
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::common;
use rlopt_toolchain::size::{self, ObjectSize};

use super::report::{Item, LinkKind, PackUse, Pair, Report, Scores, Skipped};
use crate::module_key::ModuleKey;

/// Two builds of one corpus.
pub(super) struct Comparison<'a> {
    pub corpus: &'a Corpus,
    pub link: &'a Link,
    pub workers: &'a Workers,
    /// The plugin's options in the build with the policy.
    pub policy_options: Options,
    /// Options with which the plugin changes nothing. The baseline needs them only to be scored.
    pub neutral_options: Options,
    pub scorer: Option<&'a dyn Scorer>,
    pub has_pack: bool,
}

/// A module, compiled for one side.
struct Compiled {
    /// What the linker gets, which under LTO is bitcode.
    object: PathBuf,
    /// The size of its machine code when it is compiled alone.
    size: u64,
    /// The CPU time that it took to make `object`.
    seconds: f64,
    /// Empty without a scorer.
    scores: Vec<FunctionScore>,
}

/// A module, compiled for both sides.
struct Measured<'a> {
    module: &'a Module,
    sides: Pair<Compiled>,
    tuned: Option<bool>,
}

/// The size of a linked program, and of each function's code.
struct Linked {
    size: u64,
    functions: BTreeMap<String, u64>,
    /// The CPU time of the link.
    seconds: f64,
}

impl<'a> Comparison<'a> {
    /// A module that fails on either side is left out of both.
    pub fn run(&self) -> Result<Report> {
        let (measured, skipped) = self.compile_all()?;
        ensure!(!measured.is_empty(), "no module of {} compiled", self.corpus.folder.display());
        let baseline = self.link(&measured, |sides| &sides.baseline, None)?;
        // A link that optimizes has modules of its own, and it is those that a pack must have.
        let optimizes_in_link = self.link.optimizes(self.corpus);
        let keys = tempfile::TempDir::new_in(self.workers.folder())?;
        let options =
            self.policy_options.clone().with_some(common::KEY, self.has_pack.then(|| keys.path()));
        let policy = self
            .link(&measured, |sides| &sides.policy, Some(&options))
            .context("with the policy")?;

        let (mut objects, mut compile_seconds) = (Pair::<u64>::default(), Pair::<f64>::default());
        // Under LTO, most of the compiler's work happens in the link.
        if optimizes_in_link {
            compile_seconds = Pair { baseline: baseline.seconds, policy: policy.seconds };
        }
        let (mut modules, mut scores) = (Vec::new(), Vec::new());
        for Measured { module, sides: Pair { baseline, policy }, tuned } in measured {
            objects.baseline += baseline.size;
            objects.policy += policy.size;
            if self.link.takes_objects() {
                compile_seconds.baseline += baseline.seconds;
                compile_seconds.policy += policy.seconds;
            }
            let score = self.scorer.map(|_| Pair {
                baseline: baseline.scores.iter().fold(0.0, |sum, function| sum + function.score),
                policy: policy.scores.iter().fold(0.0, |sum, function| sum + function.score),
            });
            let sizes = Pair { baseline: baseline.size, policy: policy.size };
            modules.push(Item { name: module.name.clone(), sizes, tuned, score });
            scores.push(Pair { baseline: baseline.scores, policy: policy.scores });
        }
        let mut tuned = Vec::from_iter(modules.iter().filter_map(|module| module.tuned));
        for entry in keys.path().read_dir()? {
            tuned.push(ModuleKey::read(&entry?.path())?.is_tuned);
        }
        let replayed = tuned.iter().filter(|&&is_tuned| is_tuned).count();
        Ok(Report {
            linked: Pair { baseline: baseline.size, policy: policy.size },
            link: LinkKind::new(self.link, self.corpus),
            objects,
            tuned: self.has_pack.then(|| PackUse { replayed, fallback: tuned.len() - replayed }),
            score: self.scorer.map(|scorer| Scores::new(scorer.name(), &scores, |it| it.score)),
            allocator_cost: self.scorer.map(|_| Scores::of_allocator(&scores)),
            modules,
            skipped,
            compile_seconds,
            functions: compare_functions(baseline, policy),
            level: self.corpus.level(),
            optimizes_in_link,
        })
    }

    fn compile_all(&self) -> Result<(Vec<Measured<'a>>, Vec<Skipped>)> {
        let progress = Progress::new("Compiling", self.corpus.modules.len());
        let jobs: Vec<_> = self.corpus.modules.iter().enumerate().collect();
        let results = self.workers.map(&jobs, |&(index, module)| {
            progress.step();
            self.compile_both_sides(index, module)
        })?;
        let (mut measured, mut skipped) = (Vec::new(), Vec::new());
        for (module, result) in self.corpus.modules.iter().zip(results) {
            match result {
                Ok(result) => measured.push(result),
                Err(error) => {
                    progress.skip(&module.name, &error);
                    skipped
                        .push(Skipped { name: module.name.clone(), error: format!("{error:#}") });
                }
            }
        }
        Ok((measured, skipped))
    }

    fn compile_both_sides(&self, index: usize, module: &'a Module) -> Result<Measured<'a>> {
        let file = |ending: &str| self.workers.folder().join(format!("{index}.{ending}"));
        let key = (self.has_pack && !self.link.optimizes(self.corpus)).then(|| file("key"));
        let options = self.policy_options.clone().with_some(common::KEY, key.as_ref());
        let sides = Pair {
            baseline: self.compile(module, None, file("0.o"))?,
            policy: self.compile(module, Some(&options), file("1.o")).context("with the policy")?,
        };
        let tuned = key.map(|key| ModuleKey::read(&key).is_ok_and(|key| key.is_tuned));
        Ok(Measured { module, sides, tuned })
    }

    fn compile(
        &self,
        module: &Module,
        options: Option<&Options>,
        object: PathBuf,
    ) -> Result<Compiled> {
        let (mut time, scores);
        if let Some(scorer) = self.scorer {
            let record = object.with_extension("scores");
            let options = options.unwrap_or(&self.neutral_options).clone();
            let options = options.and(scorer.options(&record));
            time = self.workers.compile(module, Some(&options), &object)?;
            scores = scorer.read(&record)?;
        } else {
            time = self.workers.compile(module, options, &object)?;
            scores = Vec::new();
        }
        let size = ObjectSize::read(&object)?.total;
        if let Some(lto) = self.corpus.build.lto {
            time = self.workers.compile_for_lto(module, options, lto, &object)?;
        }
        Ok(Compiled { object, size, seconds: time.as_secs_f64(), scores })
    }

    /// Links one side. Under LTO, the linker gets the plugin with `options` too.
    fn link(
        &self,
        measured: &[Measured],
        side: fn(&Pair<Compiled>) -> &Compiled,
        options: Option<&Options>,
    ) -> Result<Linked> {
        let runner = self.workers.runner();
        let mut inputs = Vec::new();
        for Measured { module, sides, .. } in measured {
            inputs.push(Input { module, object: side(sides).object.clone() });
        }
        let program = runner.folder().join("program");
        let time =
            machine::retry(|| self.link.build(self.corpus, &inputs, options, &program, runner))?;
        let size = ObjectSize::read(&program)?.total;
        Ok(Linked { size, functions: size::code_by_symbol(&program)?, seconds: time.as_secs_f64() })
    }
}

/// Every function of either program. One that a program lacks has size zero there.
fn compare_functions(baseline: Linked, policy: Linked) -> Vec<Item> {
    let mut sizes = BTreeMap::<String, Pair<u64>>::new();
    for (name, size) in baseline.functions {
        sizes.entry(name).or_default().baseline = size;
    }
    for (name, size) in policy.functions {
        sizes.entry(name).or_default().policy = size;
    }
    sizes.into_iter().map(|(name, sizes)| Item { name, sizes, tuned: None, score: None }).collect()
}
