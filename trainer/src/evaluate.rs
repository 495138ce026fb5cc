//! `trainer evaluate`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rlopt_compile::corpus::Corpus;
use rlopt_compile::problem::{Advisor, InlineSize, Problem};
use rlopt_compile::workers::Workers;
use serde::Serialize;

use crate::options::CompilerOptions;
use crate::progress::Progress;

/// How many of the best and of the worst modules are listed.
const LISTED: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The corpus to compile and link, with the policy and without
    corpus: PathBuf,
    /// The policy [default: the shipped one]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Print every module, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compiler: CompilerOptions,
}

#[derive(Clone, Copy, Serialize)]
struct Sizes {
    baseline: u64,
    policy: u64,
}

impl Sizes {
    fn growth(&self) -> i64 {
        self.policy as i64 - self.baseline as i64
    }
}

#[derive(Serialize)]
struct ModuleSizes {
    name: String,
    #[serde(flatten)]
    sizes: Sizes,
}

#[derive(Serialize)]
struct Skipped {
    name: String,
    error: String,
}

#[derive(Serialize)]
struct Report {
    linked: Sizes,
    objects: Sizes,
    modules: Vec<ModuleSizes>,
    skipped: Vec<Skipped>,
}

pub fn run(args: Args) -> Result<()> {
    let corpus = Corpus::open(&args.corpus)?;
    let workers = args.compiler.workers(&std::env::temp_dir())?;
    let model = args.model.map(std::path::absolute).transpose()?;
    let report = measure(&corpus, &workers, model.as_deref())?;
    let mut out = std::io::stdout().lock();
    if args.json {
        Ok(writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?)
    } else {
        print(report, &mut out)
    }
}

/// A module that fails on either side is left out of both.
fn measure(corpus: &Corpus, workers: &Workers, model: Option<&Path>) -> Result<Report> {
    let options = InlineSize.llvm_options(Advisor::Greedy(model), None);
    workers.toolchain().check_plugin(&options)?;

    let progress = Progress::new("Compiling", corpus.modules.len());
    let object = |index: usize, side: &str| workers.folder().join(format!("{index}.{side}.o"));
    let jobs: Vec<_> = corpus.modules.iter().enumerate().collect();
    let results = workers.map(&jobs, |&(index, module)| -> Result<Sizes> {
        progress.step();
        let baseline = workers.compile(module, None, &object(index, "baseline"))?.total;
        let policy = workers
            .compile(module, Some(&options), &object(index, "policy"))
            .context("with the policy")?
            .total;
        Ok(Sizes { baseline, policy })
    });

    let (mut kept, mut modules, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    for ((index, module), result) in jobs.into_iter().zip(results) {
        let name = module.name.clone();
        match result {
            Ok(sizes) => {
                kept.push(index);
                modules.push(ModuleSizes { name, sizes });
            }
            Err(error) => {
                progress.note(format!("warning: skipped {name}: {error:#}"));
                skipped.push(Skipped { name, error: format!("{error:#}") });
            }
        }
    }
    if kept.is_empty() {
        bail!("no module of {} compiled", corpus.folder.display());
    }

    let link = |side| {
        workers.linked_size(&kept.iter().map(|&index| object(index, side)).collect::<Vec<_>>())
    };
    let total = |size: fn(&Sizes) -> u64| modules.iter().map(|module| size(&module.sizes)).sum();
    Ok(Report {
        linked: Sizes { baseline: link("baseline")?, policy: link("policy")? },
        objects: Sizes {
            baseline: total(|sizes| sizes.baseline),
            policy: total(|sizes| sizes.policy),
        },
        modules,
        skipped,
    })
}

fn print(mut report: Report, out: &mut impl Write) -> Result<()> {
    let line = |sizes: Sizes, name: &str| {
        let percent = 100.0 * sizes.growth() as f64 / sizes.baseline.max(1) as f64;
        format!("{:>10} {:>10} {percent:>+8.2}%  {name}", sizes.baseline, sizes.policy)
    };
    writeln!(out, "{:>10} {:>10} {:>9}", "-Oz", "policy", "change")?;
    writeln!(out, "{}", line(report.linked, "linked"))?;
    writeln!(out, "{}", line(report.objects, &format!("sum of {} objects", report.modules.len())))?;

    report.modules.sort_by_key(|module| module.sizes.growth());
    let best: Vec<_> =
        report.modules.iter().filter(|module| module.sizes.growth() < 0).take(LISTED).collect();
    let worst: Vec<_> =
        report.modules.iter().rev().take(LISTED.min(report.modules.len() - best.len())).collect();
    for (title, modules) in [("Best modules", best), ("Worst modules", worst)] {
        if !modules.is_empty() {
            writeln!(out, "\n{title}, by bytes of object:")?;
        }
        modules
            .iter()
            .try_for_each(|module| writeln!(out, "{}", line(module.sizes, &module.name)))?;
    }
    if !report.skipped.is_empty() {
        writeln!(
            out,
            "\n{} modules failed to compile, and are left out on both sides.",
            report.skipped.len()
        )?;
    }
    Ok(())
}
