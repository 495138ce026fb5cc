//! Compiles and links a corpus twice: as stock clang does, and with a policy.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_rollout::corpus::{Corpus, Module};
use rlopt_rollout::link::Link;
use rlopt_rollout::rules::Identity;
use rlopt_rollout::size::{self, ObjectSize};
use rlopt_rollout::study::{self, Study};
use rlopt_rollout::workers::Workers;
use rlopt_toolchain::compiler::joined;
use rlopt_toolchain::plugin::Options;
use serde::Serialize;

use super::scores::Scores;
use rlopt_support::progress::Progress;

/// A figure without the policy, and with it.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Pair<T> {
    pub baseline: T,
    pub policy: T,
}

impl<T> From<[T; 2]> for Pair<T> {
    fn from([baseline, policy]: [T; 2]) -> Self {
        Self { baseline, policy }
    }
}

impl Pair<u64> {
    pub fn growth(&self) -> i64 {
        self.policy as i64 - self.baseline as i64
    }

    pub fn percent(&self) -> f64 {
        100.0 * self.growth() as f64 / self.baseline.max(1) as f64
    }
}

impl Pair<f64> {
    pub fn percent(&self) -> f64 {
        100.0 * (self.policy - self.baseline) / self.baseline.max(1e-9)
    }
}

/// The sizes of a module or a function.
#[derive(Serialize)]
pub struct Named {
    pub name: String,
    #[serde(flatten)]
    pub sizes: Pair<u64>,
    /// Whether a module replayed the pack, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuned: Option<bool>,
    /// A module's allocation score, if that is what the policy is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<Pair<f64>>,
}

/// Up to `count` of those that shrank most, and as many of the rest that grew most.
pub fn extremes(all: &[Named], count: usize) -> [Vec<&Named>; 2] {
    let mut sorted: Vec<&Named> = all.iter().collect();
    sorted.sort_by_key(|item| item.sizes.growth());
    let best: Vec<_> =
        sorted.iter().copied().filter(|item| item.sizes.growth() < 0).take(count).collect();
    let worst = sorted.into_iter().skip(best.len()).rev().take(count).collect();
    [best, worst]
}

#[derive(Serialize)]
pub struct Skipped {
    pub name: String,
    pub error: String,
}

/// How many modules a pack had, and how many it lacked.
#[derive(Serialize)]
pub struct Tuning {
    pub replayed: usize,
    pub fallback: usize,
}

#[derive(Serialize)]
pub struct Report {
    pub linked: Pair<u64>,
    pub objects: Pair<u64>,
    pub modules: Vec<Named>,
    pub skipped: Vec<Skipped>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuned: Option<Tuning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<Scores>,
    /// The CPU time from bitcode to objects.
    pub compile_seconds: Pair<f64>,
    /// Those of the linked programs.
    #[serde(skip)]
    pub functions: Vec<Named>,
}

/// What is measured besides sizes.
pub struct Extras {
    pub has_pack: bool,
    pub has_score: bool,
}

/// A module that fails on either side is left out of both.
pub fn measure(
    corpus: &Corpus,
    workers: &Workers,
    options: &Options,
    link: &Link,
    Extras { has_pack, has_score }: Extras,
) -> Result<Report> {
    let progress = Progress::new("Compiling", corpus.modules.len());
    let sides = [None, Some(options)];
    let object = |index: usize, side: usize| workers.folder().join(format!("{index}.{side}.o"));
    let jobs: Vec<_> = corpus.modules.iter().enumerate().collect();
    let results = workers.map(&jobs, |&(index, module)| {
        progress.step();
        let key = object(index, 1).with_extension("key");
        let options = options.clone().with("key", has_pack.then_some(&key));
        let compile = |side, options| {
            compile(corpus, module, options, has_score, &object(index, side), workers)
        };
        let both = [compile(0, None)?, compile(1, Some(&options)).context("with the policy")?];
        anyhow::Ok((both, has_pack.then(|| Identity::read(&key).is_ok_and(|found| found.is_tuned))))
    })?;

    let (mut kept, mut modules, mut skipped, mut seconds) =
        (Vec::new(), Vec::new(), Vec::new(), [0.0; 2]);
    let mut studies = Vec::new();
    for ((index, module), result) in jobs.into_iter().zip(results) {
        let name = module.name.clone();
        match result {
            Ok((both, tuned)) => {
                kept.push((index, module));
                let score = has_score.then(|| both.each_ref().map(|side| side.2.score()).into());
                modules.push(Named { name, sizes: [both[0].0, both[1].0].into(), tuned, score });
                seconds = [0, 1].map(|side| seconds[side] + both[side].1);
                studies.push(both.map(|side| side.2));
            }
            Err(error) => {
                progress.note(format!("warning: skipped {name}: {error:#}"));
                skipped.push(Skipped { name, error: format!("{error:#}") });
            }
        }
    }
    ensure!(!kept.is_empty(), "no module of {} compiled", corpus.folder.display());

    let (mut linked, mut functions) = ([0; 2], BTreeMap::<String, [u64; 2]>::new());
    for (side, options) in sides.into_iter().enumerate() {
        let mut extra: Vec<OsString> = Vec::new();
        if let Some(options) = options.filter(|_| corpus.build.lto.is_some()) {
            extra = vec![
                joined("--load-pass-plugin=", workers.plugin()?),
                format!("-mllvm={}", options.selector()).into(),
            ];
        }
        let objects: Vec<(&Module, PathBuf)> =
            kept.iter().map(|&(index, module)| (module, object(index, side))).collect();
        let program = workers.folder().join("program");
        link.run(corpus, &objects, &extra, &program, workers)?;
        linked[side] = ObjectSize::read(&program)?.total;
        size::functions(&program)?
            .into_iter()
            .for_each(|(name, size)| functions.entry(name).or_default()[side] = size);
    }
    let total =
        |size: fn(&Pair<u64>) -> u64| modules.iter().map(|module| size(&module.sizes)).sum();
    let replayed = modules.iter().filter(|module| module.tuned == Some(true)).count();
    Ok(Report {
        tuned: has_pack.then(|| Tuning { replayed, fallback: modules.len() - replayed }),
        score: has_score.then(|| Scores::of(&studies)),
        linked: linked.into(),
        objects: [total(|sizes| sizes.baseline), total(|sizes| sizes.policy)].into(),
        modules,
        skipped,
        compile_seconds: seconds.into(),
        functions: functions
            .into_iter()
            .map(|(name, sizes)| Named { name, sizes: sizes.into(), tuned: None, score: None })
            .collect(),
    })
}

/// A module's size, the time that it took, and its functions' scores if they are wanted. Leaves at
/// `object` what the linker gets, which under LTO is bitcode.
fn compile(
    corpus: &Corpus,
    module: &Module,
    options: Option<&Options>,
    has_score: bool,
    object: &Path,
    workers: &Workers,
) -> Result<(u64, f64, Study)> {
    let record = object.with_extension("study");
    let scoring = has_score.then(|| study::scoring(options, &record));
    let time = workers.compile(module, scoring.as_ref().or(options), object)?;
    let study = if has_score { study::read(&record)?.study } else { Study::default() };
    let size = ObjectSize::read(object)?.total;
    if let Some(lto) = corpus.build.lto {
        workers.compile_for_lto(module, options, lto, object)?;
    }
    Ok((size, time.as_secs_f64(), study))
}
