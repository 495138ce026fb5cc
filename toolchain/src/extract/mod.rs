//! Makes a corpus by running the front end of each of a build's commands.

mod build_compiler;
pub mod capture;
mod command;
mod compiler_name;
mod cxx_modules;
mod database;
mod destination;
mod entry;
mod facts;
mod front_end;
mod generators;
mod links;
mod notes;
mod precompiled;
mod probe;
mod rejected;
mod thinlto;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use cxx_modules::Interfaces;
pub use database::Database;
use database::{Origin, Source};
use destination::Destination;
pub use facts::BuildFacts;
use front_end::FrontEnd;
use links::Choice;
use rayon::prelude::*;
use rlopt_support::progress::Progress;
use rlopt_support::{files, machine};

use crate::clang_job;
use crate::command_line::{self, Lto};
use crate::corpus::{Build, Corpus, Description, Module, PRELINK};
use crate::link::rustc;
use crate::runner::Runner;
use crate::word::Word;

/// What became of a build's commands.
pub struct Extraction {
    /// The number of modules in the corpus.
    pub modules: usize,
    /// How many of the commands had another optimization level than the corpus has.
    pub changed_level: usize,
    /// The modules that did not compile, and why.
    pub skipped: Vec<(String, anyhow::Error)>,
    /// Lines that tell the user how the modules differ from the build's, and which link they have.
    pub notes: Vec<String>,
    /// How the build compiles them.
    pub facts: BuildFacts,
}

/// What to extract.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// A level such as `-Oz` for all modules. Without one, each has the level of its command.
    pub level: Option<&'a str>,
    /// The program whose link the corpus gets. The default is the one that has the most modules.
    pub target: Option<&'a str>,
    /// Whether the corpus serves only to build that program. It then lacks the modules of other
    /// programs, and the second stage of ThinLTO.
    pub is_for_one_program: bool,
}

/// Writes a corpus into `folder`, with `jobs` compilers at once. The folder appears whole or not at
/// all, and a corpus that is already there is replaced.
pub fn extract(
    database: &Database,
    folder: &Path,
    request: Request,
    runner: &Runner,
    jobs: usize,
) -> Result<Extraction> {
    let Choice { program, crates, notes } = links::choose(database, request.target, runner)?;
    let mut sources = Vec::new();
    for (index, source) in database.sources.iter().enumerate() {
        let is_in_program = match &program {
            Some(program) => program.modules.contains(&index),
            None => crates.is_empty() || matches!(source.origin, Origin::CodegenUnit { .. }),
        };
        sources.extend((is_in_program || !request.is_for_one_program).then_some(source));
    }
    let facts = BuildFacts::new(&sources, program.as_ref().map(|it| it.output.clone()), crates);
    let destination = Destination::new(folder)?;
    let new = destination.staging();

    let threads = jobs.min(sources.len());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    let extraction = pool.install(|| -> Result<_> {
        // wasm-ld writes no modules of the second stage.
        let has_two_stages =
            facts.usual_lto() == Some(Lto::Thin) && !request.is_for_one_program && !facts.is_wasm;
        let prelink = if has_two_stages { new.join(PRELINK) } else { new.clone() };
        let mut extraction =
            extract_modules(database, &sources, &prelink, request.level, facts, runner)?;
        if has_two_stages {
            thinlto::extract(&Corpus::open(&prelink)?, &new, runner).context("ThinLTO")?;
        }
        extraction.notes.extend(notes);
        if let Some(program) = program {
            extraction.notes.extend(links::store(&program, database, request.level, &prelink)?);
        }
        Ok(extraction)
    })?;

    destination.commit()?;
    Ok(extraction)
}

/// Writes each of the `sources` that compiles, and then the corpus's description.
fn extract_modules(
    database: &Database,
    sources: &[&Source],
    folder: &Path,
    new_level: Option<&str>,
    facts: BuildFacts,
    runner: &Runner,
) -> Result<Extraction> {
    let progress = Progress::new("Extracting", sources.len());
    let front_end = FrontEnd::new(database, new_level, runner);
    let interfaces = Interfaces::build(database, &front_end, runner.folder())?;
    let level = new_level.unwrap_or(&facts.level);
    let results: Vec<Result<()>> = sources
        .par_iter()
        .with_max_len(1)
        .map(|source| {
            machine::retry(|| extract_module(source, folder, level, &front_end, &interfaces))
        })
        .inspect(|_| progress.step())
        .collect();

    let mut build = Build {
        directory: database.folder.to_str().map(Into::into),
        lto: facts.usual_lto(),
        level: Some(level.into()),
        crates: rustc::optimizing(&facts.crates).into(),
        ..Build::default()
    };
    let (mut modules, mut skipped) = (Vec::new(), Vec::new());
    for (Source { name, origin }, result) in sources.iter().zip(results) {
        if let Err(error) = result {
            if machine::is_at_fault(&error) {
                return Err(error.context(name.clone()));
            }
            skipped.push((name.clone(), error));
            continue;
        }
        modules.push(name.clone());
        match origin {
            Origin::Command(command) => {
                build.objects.insert(name.clone(), Word::new(&command.output));
            }
            Origin::CodegenUnit { .. } => build.rustc = true,
        }
    }
    let notes = front_end.into_notes();
    if modules.is_empty()
        && let Some((name, error)) = skipped.first()
    {
        let notes: String = notes.iter().map(|note| format!("\n{note}")).collect();
        bail!("no module compiled; the first, {name}, {error:#}{notes}");
    }

    let levels = database.commands().map(|command| command_line::level(&command.launch.args));
    let changed_level = levels.filter(|own| *own != Some(level)).count();
    let extraction = Extraction { modules: modules.len(), changed_level, skipped, notes, facts };
    Description { modules, rlopt_build: build, ..Description::default() }.write(folder)?;
    Ok(extraction)
}

fn extract_module(
    source: &Source,
    corpus: &Path,
    level: &str,
    front_end: &FrontEnd,
    interfaces: &Interfaces,
) -> Result<()> {
    let module = Module::new(corpus, &source.name);
    fs::create_dir_all(files::folder_of(&module.bitcode()))?;
    let job = match &source.origin {
        Origin::Command(command) => {
            // The order of uses steers some optimizations, so it must survive in the bitcode.
            let action = ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes"];
            let job = front_end.run(&interfaces.give_to(command), &action, &module.bitcode());
            let job = job.map_err(|error| interfaces.explain(command, error))?;
            let directory = std::path::absolute(&command.launch.directory)?;
            clang_job::for_bitcode(&clang_job::with_absolute_profiles(&job, &directory))
        }
        Origin::CodegenUnit { triple, bitcode } => {
            fs::write(module.bitcode(), files::read(bitcode)?)?;
            clang_job::for_rustc(triple, level)
        }
    };
    Ok(fs::write(module.command(), job.join("\0".as_ref()).as_bytes())?)
}
