//! Finds the links of a build, and chooses the one that its corpus is measured with.

mod build_files;
mod steps;
mod store;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
pub(super) use steps::{Step, output_of_link};
pub(super) use store::store;

use super::database::Database;
use crate::command_line::Launch;
use crate::launcher::RustcCommand;
use crate::link::arguments::{input_files, is_shared_library};
use crate::link::{archive, fallback_note, rustc};
use crate::runner::Runner;

/// The most programs that a note names.
const LISTED: usize = 10;

/// A program or a shared library that has some of the corpus's modules.
pub(super) struct Program {
    /// Its file's name, or its path within the build if another program has that name too.
    pub name: String,
    /// The absolute path of its file.
    pub output: PathBuf,
    pub link: Launch,
    /// The modules that it links, as indices of the database's commands.
    pub modules: HashSet<usize>,
}

/// The program to measure, if the build has any, and notes for the user about the choice.
pub(super) struct Choice {
    pub program: Option<Program>,
    /// If rustc links the program instead, the crates that make it.
    pub crates: Vec<RustcCommand>,
    pub notes: Vec<String>,
}

/// Chooses the program that `target` names, or else the one that links the most modules.
pub(super) fn choose(database: &Database, target: Option<&str>, runner: &Runner) -> Result<Choice> {
    let (mut steps, errors) = build_files::read(database, runner);
    steps.extend(database.steps.iter().cloned());
    let mut programs = programs(database, &steps);
    let unreadable = errors.first().map(|error| format!("some links cannot be read: {error:#}"));

    if (programs.is_empty() || target.is_some())
        && let Some(choice) = choose_crate(&database.crates, target)
    {
        return Ok(choice);
    }
    if programs.is_empty() {
        let cause = unreadable.unwrap_or("no link of the build was found".into());
        if let Some(target) = target {
            bail!("--target {target}: {cause}");
        }
        return Ok(Choice { program: None, crates: Vec::new(), notes: vec![fallback_note(cause)] });
    }
    if let Some(target) = target {
        let named = programs.iter().position(|it| it.has_name(target, &database.folder));
        let by_stem = || programs.iter().position(|it| it.is_library(target));
        let Some(index) = named.or_else(by_stem) else {
            let rest = unreadable.map_or(String::new(), |cause| format!(", and {cause}"));
            bail!("--target {target}: the build links only {}{rest}", names(&programs));
        };
        return Ok(Choice {
            program: Some(programs.remove(index)),
            crates: Vec::new(),
            notes: Vec::new(),
        });
    }
    let program = programs.remove(0);
    let note = (!programs.is_empty()).then(|| {
        let mut others = names(&programs[..programs.len().min(LISTED)]);
        if programs.len() > LISTED {
            others += &format!(" and {} more", programs.len() - LISTED);
        }
        let name = &program.name;
        format!("note: chose the link of `{name}`, which has the most modules; --target can choose {others}")
    });
    let warning = unreadable.map(|cause| format!("warning: {cause}"));
    Ok(Choice {
        program: Some(program),
        crates: Vec::new(),
        notes: warning.into_iter().chain(note).collect(),
    })
}

/// Chooses the program of rustc's that `target` names, or else the one with the most crates.
fn choose_crate(all: &[RustcCommand], target: Option<&str>) -> Option<Choice> {
    // rustc's name for a program has `_` where cargo's has `-`.
    let is_wanted =
        |it: &&RustcCommand| target.is_none_or(|name| name.replace('-', "_") == it.name());
    let programs = Vec::from_iter(all.iter().filter(|it| it.links_program()).filter(is_wanted));
    let program = *programs.iter().rev().max_by_key(|it| it.dependencies().count())?;
    let note = (programs.len() > 1).then(|| {
        format!("note: chose the link of `{}`; --target can choose another", program.name())
    });
    Some(Choice {
        program: None,
        crates: rustc::crates_of(program, all),
        notes: Vec::from_iter(note),
    })
}

impl Program {
    fn has_name(&self, name: &str, build_folder: &Path) -> bool {
        self.name == name
            || self.output == rlopt_support::files::normalize(&build_folder.join(name))
    }

    /// Whether it is the shared library of this name, as `libz.so.1.3` is `z` and `libz.so`.
    fn is_library(&self, name: &str) -> bool {
        let file = format!("{}.", self.output.file_name().unwrap_or_default().display());
        file.starts_with(&format!("lib{name}.so."))
            || name.contains(".so") && file.starts_with(&format!("{name}."))
    }
}

fn names(programs: &[Program]) -> String {
    Vec::from_iter(programs.iter().map(|program| &*program.name)).join(", ")
}

/// The programs that link any module, the one with the most modules first.
fn programs(database: &Database, steps: &[Step]) -> Vec<Program> {
    let mut contents = Contents::new(database, steps);
    let (mut programs, mut outputs) = (Vec::new(), HashSet::new());
    for step in steps {
        let Step::Link { launch, output } = step else { continue };
        let modules = contents.modules_of_link(launch, output);
        if !modules.is_empty() && outputs.insert(output) {
            let (link, output) = (launch.clone(), output.clone());
            programs.push(Program { name: String::new(), output, link, modules });
        }
    }
    for program in &mut programs {
        let (path, name) = (&program.output, program.output.file_name().unwrap_or_default());
        let is_unique = outputs.iter().filter(|other| other.file_name() == Some(name)).count() == 1;
        let within_build = path.strip_prefix(&database.folder).unwrap_or(path);
        program.name = if is_unique { name.as_ref() } else { within_build }.display().to_string();
    }
    programs.sort_by(|a, b| b.modules.len().cmp(&a.modules.len()).then(a.name.cmp(&b.name)));
    programs
}

/// Knows which modules are in which files, even before the build has made them.
struct Contents<'a> {
    /// The module of each object.
    objects: HashMap<&'a Path, usize>,
    /// The module of each source that a link compiles, by that link's output and the source.
    sources: HashMap<(&'a Path, &'a Path), usize>,
    /// The modules of each archive that the build is known to make, or that has been read.
    archives: HashMap<PathBuf, Vec<usize>>,
}

impl<'a> Contents<'a> {
    fn new(database: &'a Database, steps: &[Step]) -> Self {
        let (mut objects, mut sources) = (HashMap::new(), HashMap::new());
        for (module, command) in database.commands().enumerate() {
            objects.insert(&*command.output, module);
            sources.insert((&*command.output, &*command.source), module);
        }
        let mut archives = HashMap::<_, Vec<usize>>::new();
        for step in steps {
            if let Step::Archive { output, members } = step {
                let modules = members.iter().filter_map(|member| objects.get(&**member));
                archives.entry(output.clone()).or_default().extend(modules);
            }
        }
        Self { objects, sources, archives }
    }

    fn modules_of_link(&mut self, link: &Launch, output: &Path) -> HashSet<usize> {
        let inputs = input_files(link, &|path| self.archives.contains_key(path) || path.is_file());
        let mut modules = HashSet::new();
        for input in inputs {
            let path = &*input.path;
            modules.extend(self.sources.get(&(output, path)));
            if archive::is_archive(path) {
                modules.extend(self.modules_of_archive(path));
            } else if !is_shared_library(path) {
                // A module's output is a shared library if one command compiles and links it.
                modules.extend(self.objects.get(path));
            }
        }
        modules
    }

    fn modules_of_archive(&mut self, path: &Path) -> &[usize] {
        self.archives.entry(path.into()).or_insert_with(|| {
            let members = archive::read(path).unwrap_or_default();
            let is_member = |object| members.iter().any(|member| member.is_copy_of(object));
            self.objects.iter().filter(|(object, _)| is_member(object)).map(|it| *it.1).collect()
        })
    }
}
