//! What a build's commands say about one of its programs, beyond what a corpus stores.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use super::command::Command;
use super::database::{Origin, Source};
use crate::command_line::{self, Lto, has_any};
use crate::launcher::RustcCommand;

/// How a build makes a program.
#[derive(Clone, Default)]
pub struct BuildFacts {
    /// The file that the build links, if a link of C or C++ was found.
    pub output: Option<PathBuf>,
    /// The optimization level of most modules, such as `-Os`.
    pub level: String,
    /// Whether some module asks for `-Oz`, but a later flag replaces that.
    pub has_overridden_oz: bool,
    /// Whether every module gives each function and variable a section of its own.
    pub splits_sections: bool,
    /// Whether its linker has been replaced by lld, which the build's compiler may not find.
    pub has_new_linker: bool,
    /// Whether a command asks for WebAssembly.
    pub(super) is_wasm: bool,
    /// Each module's own kind of link-time optimization, by its name.
    pub lto: HashMap<String, Option<Lto>>,
    /// If rustc links the program, the runs of all its crates in order, also under LTO.
    pub crates: Vec<RustcCommand>,
}

impl BuildFacts {
    pub(super) fn new(
        sources: &[&Source],
        output: Option<PathBuf>,
        crates: Vec<RustcCommand>,
    ) -> Self {
        let mut facts = Self { output, splits_sections: true, ..Self::default() };
        let mut levels = Vec::new();
        for Source { name, origin } in sources {
            let Origin::Command(command) = origin else { continue };
            let Command { launch, .. } = &**command;
            let level = command_line::level(&launch.args).unwrap_or("-O0");
            levels.push(level);
            facts.has_overridden_oz |= level != "-Oz" && has_any(&launch.args, &["-Oz"]);
            facts.splits_sections &= has_any(&launch.args, &["-ffunction-sections"])
                && has_any(&launch.args, &["-fdata-sections"]);
            let args = command_line::text(&launch.args);
            let names_wasm =
                |arg: &String| arg.trim_start_matches("--target=").starts_with("wasm32");
            facts.is_wasm |= args.iter().chain([&launch.program_name()]).any(names_wasm);
            facts.lto.insert(name.clone(), command_line::lto(&args));
        }
        facts.level = match crates.last() {
            Some(program) => program.level(),
            None => commonest(levels).unwrap_or("-Oz").into(),
        };
        Self { crates, ..facts }
    }

    /// The kind of link-time optimization that most modules ask for.
    pub(super) fn usual_lto(&self) -> Option<Lto> {
        [Lto::Thin, Lto::Full].into_iter().find(|&kind| {
            2 * self.lto.values().filter(|&&own| own == Some(kind)).count() > self.lto.len()
        })
    }
}

/// The item that occurs most often, and of several such the least.
pub(super) fn commonest<T: Ord>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::<T, usize>::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts.into_iter().min_by_key(|&(_, count)| Reverse(count)).map(|(item, _)| item)
}
