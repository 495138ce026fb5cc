//! `trainer tune`

mod judge;
mod ledger;
mod moves;
mod plan;
mod program;
mod search;
mod unit;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use program::{Builder, Program};
use rlopt_library::{JobId, Library, NewJob};
use rlopt_rollout::corpus::Corpus;
use rlopt_rollout::problem::{Advisor, InlineSize, Problem};
use search::{End, Search};

use crate::library::inlining::{self, Tuned};
use crate::options::{LinkOptions, RolloutOptions, duration};
use rlopt_support::progress::{Progress, note};

const TUNER: &str = "call-graph search";

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  trainer tune corpus --library tuning --budget 30m
  trainer library pack --library tuning -o tuned.pack
  clang++-22 -Oz $(rlopt flags --tuned tuned.pack) -c main.cpp")]
pub struct Args {
    /// The modules of one program
    corpus: PathBuf,
    /// The library's folder; the search goes on from what it holds
    #[arg(long, value_name = "DIR")]
    library: PathBuf,
    /// The time to spend now
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration)]
    budget: Duration,
    /// The policy that untuned modules start from [default: the shipped one]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Keep the decisions of every improvement, and not just the best
    #[arg(long)]
    keep_trials: bool,
    #[command(flatten)]
    link: LinkOptions,
    #[command(flatten)]
    compiler: RolloutOptions,
}

pub fn run(args: Args) -> Result<()> {
    let started = Instant::now();
    let deadline = started.checked_add(args.budget).context("--budget is too long")?;
    let corpus = Corpus::open(&args.corpus)?;
    ensure!(
        corpus.build.lto.is_none() && !corpus.is_thinlto() && !corpus.build.rustc,
        "{}: only C and C++ builds without LTO can replay tuned decisions",
        args.corpus.display()
    );
    let (link, workers) = (args.link.link(&corpus)?, args.compiler.workers(&std::env::temp_dir())?);
    let model = args.model.as_ref().map(std::path::absolute).transpose()?;
    workers.check(&InlineSize { guard: None }.options(Advisor::Greedy(model.as_deref()), None))?;
    let mut library = Library::create(&args.library)?;

    let builder = Builder { corpus: &corpus, workers: &workers, link: &link };
    let (program, baseline) = start(&builder, model.as_deref(), &library)?;
    let (first, mut search) = (program.size, Search::new(program));
    let mut job = NewJob::new(format!("tune {}", name(&corpus.folder)));
    job.keep_trials = args.keep_trials;
    let job = library.write(|writer| writer.start_job(&job))?;
    let linking = args.link.link.as_deref();
    save(&mut search, linking, &mut library, &job)?;

    let progress = Progress::new("Tuning", 1000);
    let percent = |size: u64| 100.0 * (size as f64 / baseline.max(1) as f64 - 1.0);
    let end = loop {
        let size = search.program.size;
        let share = started.elapsed().div_duration_f64(args.budget);
        progress.set(
            (1000.0 * share) as usize,
            format!("{size} bytes, {:+.2}% against -Oz", percent(size)),
        );
        if let Some(end) = search.round(deadline)? {
            break end;
        }
        if search.program.size < size {
            save(&mut search, linking, &mut library, &job)?;
        }
    };
    save(&mut search, linking, &mut library, &job)?;
    library.write(|writer| writer.end_job(&job))?;
    drop(progress);

    if end == End::NothingLeft {
        note("The search has ended early: no move that is left makes the program smaller.");
    }
    let mut out = std::io::stdout().lock();
    writeln!(out, "{baseline:>10} {:>9}  -Oz", "")?;
    for (size, name) in [(first, "at the start"), (search.program.size, "tuned")] {
        writeln!(out, "{size:>10} {:>+8.2}%  {name}", percent(size))?;
    }
    Ok(())
}

fn name(folder: &Path) -> impl std::fmt::Display {
    folder.file_name().unwrap_or_default().display()
}

/// The program as a build with the library's pack would make it, or with LLVM's heuristic if that
/// is smaller; and the linked size of plain `-Oz`.
fn start<'a>(
    builder: &'a Builder,
    model: Option<&Path>,
    library: &Library,
) -> Result<(Program<'a>, u64)> {
    let Builder { corpus, workers, .. } = builder;
    let progress = Progress::new("Compiling", 2 * corpus.modules.len());
    let results = workers.map(&corpus.modules, |module| {
        progress.step();
        builder.compile(module, Advisor::Greedy(model))
    })?;
    let mut built = Vec::new();
    for (module, result) in corpus.modules.iter().zip(results) {
        match result {
            Ok(result) => built.push((module, result)),
            Err(error) => progress.note(format!("warning: skipped {}: {error:#}", module.name)),
        }
    }
    let program = Program::new(builder, built)?;
    let baseline = builder.baseline(&program.modules, &progress)?;

    let known = inlining::latest(library, Some(inlining::program_id(&program.identities)))?;
    let found =
        program.identities.iter().filter(|identity| known.contains_key(&identity.key)).count();
    if found > 0 {
        progress.note(format!("The library has {found} of the {} modules.", program.modules.len()));
    } else if program.size <= baseline {
        return Ok((program, baseline));
    }
    let none = Default::default();
    let fallback = (found == 0).then_some(&none);
    let rules =
        program.identities.iter().map(|identity| known.get(&identity.key).or(fallback)).collect();
    Ok((program.with(rules)?, baseline))
}

/// Every module's entry has the size of the whole program as its cost, and all are written as one.
/// So the library never holds a mixture that was not linked, even after a kill or a merge.
fn save(search: &mut Search, link: Option<&str>, library: &mut Library, job: &JobId) -> Result<()> {
    let Search { program, trials, .. } = search;
    let (id, version) =
        (inlining::program_id(&program.identities), &program.builder.workers.toolchain().version);
    library.write(|writer| {
        for (index, identity) in program.identities.iter().enumerate() {
            let tuned =
                Tuned { version, identity, program: id, link, name: &program.modules[index].name };
            let trial = tuned.trial(&program.units[index].fewest_rules(), program.size);
            writer.add_best_of(job, TUNER, &trial, std::mem::take(&mut trials[index]))?;
        }
        Ok(())
    })
}
