//! Answers whether rlopt helps a build, by building its program without rlopt, with the shipped
//! policies, and with a pack that it tunes. Nothing is written into the build.

mod lines;
mod project;
mod release;
mod report;
mod unused;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
pub use project::Project;
use release::Release;
pub use report::Report;
use report::{Built, Images};
use rlopt_rollout::selection::Selection;
use rlopt_rollout::workers::Workers;
use rlopt_support::machine;
use rlopt_support::progress::note;
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::common;
use rlopt_toolchain::size::ObjectSize;

use crate::evaluate::LinkKind;
use crate::explain::{Explanation, Profile};
use crate::pack::Pack;
use crate::search;

/// What to try.
pub struct Request<'a> {
    /// The program. The default is the one that has the most modules.
    pub target: Option<&'a str>,
    /// The time to tune for.
    pub budget: Duration,
    /// The pack to write, which tuning starts from if it exists. The default is named after the
    /// program.
    pub pack: Option<&'a Path>,
}

/// Runs the trial, and writes its pack.
pub fn run(project: &Project, request: &Request, workers: &Workers) -> Result<Report> {
    let (release, notes) = Release::extract(&project.database, request.target, None, workers)?;
    notes.into_iter().for_each(note);
    let name = release.link.name().unwrap_or("tuned").to_owned();
    let pack_path = request.pack.map_or_else(|| format!("{name}.pack").into(), PathBuf::from);
    let earlier = read_earlier_pack(&pack_path)?;
    let [old_program, new_program, records] =
        ["old", "new", "records"].map(|name| workers.folder().join(name));
    std::fs::create_dir(&records)?;

    note(format!("Building {name} without rlopt"));
    let objects = release.compile(None)?;
    let baseline = release.link(&objects, None, &old_program)?;

    note(format!("Building {name} with the shipped policies"));
    let selection = Selection::for_size(&[], Options::default())?;
    let policies = selection.options();
    let recording = policies.clone().with(common::RECORD, &records);
    let policy = release.build(Some(&recording), &new_program).context("with the policies")?;

    let obstacle = obstacle(&release);
    let (mut tuned, mut pack) = (policy, earlier);
    let tunes = obstacle.is_none() && !request.budget.is_zero();
    if tunes {
        note(format!("Tuning {name} for {:.0?}", request.budget));
        pack = tune(&release, &selection, &pack, baseline, request.budget, workers)?;
    }
    let mut decisions = records;
    if obstacle.is_none() && !pack.modules.is_empty() {
        // What is promised is the size of a whole build with the pack, and not the search's word.
        note(format!("Building {name} with the pack"));
        let [file, program, records] =
            ["pack", "tuned", "tuned-records"].map(|name| workers.folder().join(name));
        std::fs::create_dir(&records)?;
        pack.write(&file)?;
        let options = policies.clone().with(common::TUNED, &file).with(common::RECORD, &records);
        let size = release.build(Some(&options), &program).context("with the pack")?;
        if size <= policy {
            std::fs::rename(program, &new_program)?;
            (tuned, decisions) = (size, records);
        } else if !tunes {
            tuned = size;
        } else {
            pack = Pack::default();
        }
    }
    // A pack that was not tuned again stays as it is.
    if tunes || request.pack.is_some() && !pack_path.exists() {
        machine::retry(|| pack.write(&pack_path))?;
    }

    let sources = release.sources(&objects)?;
    let [mut old, mut new] = [Profile::read(&old_program)?, Profile::read(&new_program)?];
    old.fill_in_files(&sources);
    new.fill_in_files(&sources);
    let mut explanation = Explanation::new(&old, &new);
    explanation.add_decisions(&[decisions])?;

    let toolchain = workers.runner().toolchain();
    let (image, built) =
        (Images { baseline, policy, tuned }, as_built(project, &release, toolchain));
    // A build that has another compiler gains only what clang and rlopt gain together.
    let other_compiler = built.as_ref().filter(|it| it.compiler.is_some());
    let helps = policy.min(tuned) < other_compiler.map_or(baseline, |it| it.image);
    let used_pack = (tuned < policy).then(|| std::path::absolute(&pack_path)).transpose()?;
    let recipe = helps.then(|| lines::recipe(project, &release, toolchain, used_pack.as_deref()));
    Ok(Report {
        image,
        built,
        helps,
        obstacle,
        target: name,
        build_system: project.system,
        level: release.facts.level.clone(),
        link: LinkKind::new(&release.link, &release.corpus),
        pack: pack_path.exists().then(|| pack_path.display().to_string()),
        recipe: recipe.transpose()?.unwrap_or_default(),
        explanation,
        clang: release.link.takes_objects().then(|| toolchain.version.clone()),
        advice: unused::measure(
            project,
            request.target,
            (release, objects, baseline),
            &policies,
            workers,
        )?,
    })
}

/// The pack that is at `path` now, or an empty one. It is an error if another file is in its place.
fn read_earlier_pack(path: &Path) -> Result<Pack> {
    Pack::ensure_replaceable(path)?;
    let has_contents = path.metadata().is_ok_and(|file| file.len() > 0);
    if has_contents { Pack::read(path) } else { Ok(Pack::default()) }
}

/// Why no policy can run in a release, if so.
fn obstacle(release: &Release) -> Option<String> {
    if release.facts.level == "-O0" {
        return Some("the build does not optimize, so there is nothing to decide".into());
    }
    release.link.ensure_takes_policy(&release.corpus).err().map(|cause| cause.to_string())
}

fn tune(
    release: &Release,
    selection: &Selection,
    earlier: &Pack,
    baseline: u64,
    budget: Duration,
    workers: &Workers,
) -> Result<Pack> {
    let library = workers.folder().join("library");
    let request = search::Request {
        corpus: &release.corpus,
        link: &release.link,
        link_command: None,
        library: &library,
        earlier: Some(earlier),
        baseline: Some(baseline),
        selection,
        keep_trials: false,
        started: Instant::now(),
        budget,
        set_up_may_overrun: true,
    };
    search::tune(&request, workers)?;
    Pack::of_library(&library)
}

/// The program that lies in the build now.
fn as_built(project: &Project, release: &Release, measured: &Toolchain) -> Option<Built> {
    let image = ObjectSize::read(release.facts.output.as_ref()?).ok()?.total;
    let own = project.database.compilers().into_iter().flatten().next()?;
    let is_measured = measured.has_version_of(&own);
    Some(Built { image, compiler: (!is_measured).then(|| own.display().to_string()) })
}
