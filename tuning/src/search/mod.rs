//! Searches for the decisions that make one linked program smallest: first what to inline, and then
//! which switches each function gets.
//!
//! Both are local searches. A *move* reverses some related decisions. A *trial* compiles many
//! independent moves at once, and the change in each function's size is attributed to the move that
//! caused it. The winning moves are kept if a real link confirms that the program has shrunk.

mod attribution;
mod builder;
mod link_model;
mod moves;
mod planner;
mod program;
mod rounds;
mod set_up;
mod snapshot;
mod start;
mod switches;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use builder::Builder;
use program::Program;
use rlopt_library::{JobId, Library, NewJob, Writer};
use rlopt_rollout::problem::functions::Functions;
use rlopt_rollout::problem::inlining::Inlining;
use rlopt_rollout::problem::{Advisor, Problem};
use rlopt_rollout::selection::Selection;
use rlopt_rollout::workers::Workers;
use rlopt_support::machine;
use rlopt_support::progress::Progress;
use rlopt_toolchain::corpus::Corpus;
use rlopt_toolchain::link::Link;
use rounds::Search;
use set_up::SetUp;
use switches::SwitchSearch;

use crate::evaluate;
use crate::pack::Pack;
use crate::tuned_modules::{self, TunedProgram};

/// The name under which a library lists this search.
const TUNER: &str = "call-graph search";

/// The share of the search's time that inlining leaves to the switches.
const SHARE_OF_SWITCHES: f64 = 0.4;

/// Why a search ends.
#[derive(Clone, Copy, PartialEq)]
enum End {
    /// Another round would not fit the budget.
    Budget,
    /// A whole pass has found no move that is worth trying.
    NothingLeft,
}

/// What to tune, and how.
pub struct Request<'a> {
    /// The modules of one program, from [`open_corpus`].
    pub corpus: &'a Corpus,
    /// How they are linked.
    pub link: &'a Link,
    /// The command that this link was made from, unless it is the generic one.
    pub link_command: Option<&'a str>,
    /// The library's folder. The search goes on from what it holds.
    pub library: &'a Path,
    /// A pack to go on from as well.
    pub earlier: Option<&'a Pack>,
    /// The size without the plugin, if it has been measured already.
    pub baseline: Option<u64>,
    /// The problems whose decisions are searched, and the policies that they start from.
    pub selection: &'a Selection,
    /// Whether the library keeps every improvement, and not just the best.
    pub keep_trials: bool,
    /// When the command began.
    pub started: Instant,
    /// The time to spend from then on.
    pub budget: Duration,
    /// Whether set-up goes on when the budget is spent, instead of failing.
    pub set_up_may_overrun: bool,
}

/// The linked sizes that a search has seen.
pub struct Summary {
    /// The corpus's optimization level.
    pub level: String,
    /// The size without the plugin.
    pub baseline: u64,
    /// The size at the start of the search.
    pub start: u64,
    /// The size at its end, which a build with the library's pack has too.
    pub tuned: u64,
    /// Whether it ran out of moves before the budget was spent.
    pub has_ended_early: bool,
}

impl Summary {
    /// A size as a change against the baseline.
    pub fn percent(&self, size: u64) -> f64 {
        100.0 * (size as f64 / self.baseline.max(1) as f64 - 1.0)
    }
}

/// Opens a corpus, and refuses one whose build could not replay the result.
pub fn open_corpus(folder: &Path) -> Result<Corpus> {
    let corpus = evaluate::open_corpus(folder)?;
    let name = folder.display();
    ensure!(
        !corpus.is_thinlto(),
        "{name}: it lacks the modules from before the link; `rlopt corpus extract` keeps those"
    );
    Ok(corpus)
}

/// Searches until the budget is spent. Each improvement is stored in the library at once.
pub fn tune(request: &Request, workers: &Workers) -> Result<Summary> {
    let Request { corpus, link, started, budget, .. } = *request;
    let deadline = started.checked_add(budget).context("--budget is too long")?;
    let builder = Builder::new(corpus, link, workers, request.selection)?;
    let mut library = Library::create(request.library)?;

    let set_up = SetUp::new(builder.first_compilations(), request);
    let (program, baseline) = start::program(request, &builder, &library, &set_up)?;
    set_up.finish();
    let (level, start) = (corpus.level(), program.size());
    let mut summary = Summary { level, baseline, start, tuned: start, has_ended_early: false };
    let mut job = NewJob::new(format!("tune {}", corpus.name()));
    job.keep_trials = request.keep_trials;
    let job = machine::retry(|| Ok(library.write(|writer| writer.start_job(&job))?))?;
    let mut search = Search::new(program);
    save(&mut search.program, request.link_command, &mut library, &job)?;

    let progress = Progress::by_share("Tuning");
    // Runs rounds until one says that the search is over.
    let mut run = |search: &mut Search,
                   round: &mut dyn FnMut(&mut Search) -> Result<Option<End>>| loop {
        let (size, percent) = (summary.tuned, summary.percent(summary.tuned));
        let status = format!("{size} bytes, {percent:+.2}% against {}", summary.level);
        progress.set_share(started.elapsed().div_duration_f64(budget), status);
        if let Some(end) = round(search)? {
            return anyhow::Ok(end);
        }
        if search.program.size() < size {
            summary.tuned = search.program.size();
            save(&mut search.program, request.link_command, &mut library, &job)?;
        }
    };
    let is_searched = |it: &dyn Problem| !matches!(request.selection.advisor(it), Advisor::Off);
    let mut ends = Vec::new();
    if is_searched(&Inlining::DEFAULT) {
        let share = if is_searched(&Functions) { SHARE_OF_SWITCHES } else { 0.0 };
        let until = deadline - deadline.saturating_duration_since(Instant::now()).mul_f64(share);
        ends.push(run(&mut search, &mut |search| search.round(until))?);
    }
    if is_searched(&Functions) {
        let mut switches = SwitchSearch::new(&search.program);
        ends.push(run(&mut search, &mut |search| switches.round(&mut search.program, deadline))?);
    }
    // Inlining gets the time that the switches have not needed.
    if let [first @ End::Budget, End::NothingLeft] = &mut ends[..] {
        *first = run(&mut search, &mut |search| search.round(deadline))?;
    }
    // This also stores the count of the trials since the last improvement.
    save(&mut search.program, request.link_command, &mut library, &job)?;
    machine::retry(|| Ok(library.write(|writer| writer.end_job(&job))?))?;
    Ok(Summary { has_ended_early: !ends.contains(&End::Budget), ..summary })
}

/// Every module's entry has the size of the whole program as its cost, and all are written in one
/// transaction. So the library never holds a mixture that was not linked, even after a kill or a
/// merge.
fn save(
    program: &mut Program,
    link_command: Option<&str>,
    library: &mut Library,
    job: &JobId,
) -> Result<()> {
    let tuned = TunedProgram {
        clang_version: &program.builder.workers.runner().toolchain().version,
        id: tuned_modules::program_id(&program.keys),
        link_command,
        size: program.size(),
    };
    let add_modules = |writer: &mut Writer| -> Result<()> {
        for (index, module) in program.modules.iter().enumerate() {
            let rules = program.rules(index);
            let trial = tuned.trial(&module.name, &program.keys[index], &rules);
            writer.add_best_of(job, TUNER, &trial, program.compilations[index])?;
        }
        Ok(())
    };
    machine::retry(|| library.write(add_modules))?;
    program.compilations.fill(0);
    Ok(())
}
