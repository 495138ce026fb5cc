//! Compiles and links a corpus twice: as stock clang does, and with a policy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_rollout::episode::FunctionScore;
use rlopt_rollout::objective::Scorer;
use rlopt_rollout::workers::Workers;
use rlopt_support::machine;
use rlopt_support::progress::Progress;
use rlopt_toolchain::corpus::{Corpus, Module};
use rlopt_toolchain::link::{Input, Link};
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::size::ObjectSize;

use super::report::{Item, LinkKind, PackUse, Pair, Report, Scores, Skipped};
use crate::explain::{Explanation, Kind, Profile, plain_name};
use crate::module_key::{Fit, ModuleKey};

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
    /// This is there if there is a pack, and the module was optimized on its own.
    key: Option<ModuleKey>,
}

/// A linked program.
struct Linked {
    profile: Profile,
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
        let options = self.options_with_key(self.has_pack.then(|| keys.path()));
        let policy = self
            .link(&measured, |sides| &sides.policy, Some(&options))
            .context("with the policy")?;

        let (mut objects, mut compile_seconds) = (Pair::<u64>::default(), Pair::<f64>::default());
        // Under LTO, most of the compiler's work happens in the link.
        if optimizes_in_link {
            compile_seconds = Pair { baseline: baseline.seconds, policy: policy.seconds };
        }
        let (mut modules, mut scores, mut all_keys) = (Vec::new(), Vec::new(), Vec::new());
        for Measured { module, sides: Pair { baseline, policy }, key } in measured {
            let tuned = (self.has_pack && !optimizes_in_link)
                .then(|| key.as_ref().is_some_and(|key| key.is_tuned));
            all_keys.extend(key);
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
            let key = ModuleKey::read(&entry?.path())?;
            tuned.push(key.is_tuned);
            all_keys.push(key);
        }
        let replayed = tuned.iter().filter(|&&is_tuned| is_tuned).count();
        let (fallback, fit) = (tuned.len() - replayed, Fit::of(&all_keys));
        let (baseline, policy) = (baseline.profile, policy.profile);
        Ok(Report {
            linked: Pair { baseline: baseline.image(), policy: policy.image() },
            link: LinkKind::new(self.link, self.corpus),
            objects,
            tuned: self.has_pack.then_some(PackUse { replayed, fallback, fit }),
            score: self.scorer.map(|scorer| Scores::new(scorer.name(), &scores, |it| it.score)),
            allocator_cost: self.scorer.map(|_| Scores::of_allocator(&scores)),
            modules,
            skipped,
            compile_seconds,
            functions: compare_functions(&baseline, &policy),
            explanation: Explanation::new(&baseline, &policy),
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
        let options = self.options_with_key(key.as_deref());
        let sides = Pair {
            baseline: self.compile(module, None, file("0.o"))?,
            policy: self.compile(module, Some(&options), file("1.o")).context("with the policy")?,
        };
        Ok(Measured { module, sides, key: key.and_then(|key| ModuleKey::read(&key).ok()) })
    }

    fn options_with_key(&self, path: Option<&Path>) -> Options {
        self.policy_options.clone().and(path.map(ModuleKey::options).unwrap_or_default())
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
        Ok(Linked { profile: Profile::read(&program)?, seconds: time.as_secs_f64() })
    }
}

/// Every function of either program. One that a program lacks has size zero there, and static
/// functions of one name are added up.
fn compare_functions(baseline: &Profile, policy: &Profile) -> Vec<Item> {
    let mut sizes = BTreeMap::<&str, Pair<u64>>::new();
    for (has_policy, profile) in [(false, baseline), (true, policy)] {
        for piece in profile.pieces.iter().filter(|piece| piece.kind == Kind::Function) {
            let pair = sizes.entry(plain_name(&piece.symbols[0])).or_default();
            *(if has_policy { &mut pair.policy } else { &mut pair.baseline }) += piece.bytes;
        }
    }
    let item =
        |(name, sizes): (&str, _)| Item { name: name.into(), sizes, tuned: None, score: None };
    sizes.into_iter().map(item).collect()
}
