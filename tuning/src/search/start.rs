//! The program that a search starts from.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use rlopt_library::Library;

use super::Request;
use super::builder::{Builder, Compiled};
use super::program::Program;
use super::set_up::SetUp;
use crate::module_key::{Fit, ModuleKey};
use crate::pack::Pack;
use crate::rules::Rules;
use crate::tuned_modules;

/// The program as a build with the library's pack would make it, and its size without the plugin.
/// If nothing was tuned before and the policy makes it larger, it starts from LLVM's heuristic.
pub fn program<'a>(
    request: &Request,
    builder: &'a Builder,
    library: &Library,
    set_up: &SetUp,
) -> Result<(Program<'a>, u64)> {
    let mut program = with_policy(builder, set_up)?;
    let baseline = match request.baseline {
        Some(size) => size,
        None => builder.baseline_size(&program.modules, set_up)?,
    };

    let mut stored = request.earlier.cloned().unwrap_or_default();
    let id = tuned_modules::program_id(&program.keys);
    stored.modules.extend(tuned_modules::latest(library, Some(id))?.modules);
    let (mut rules, mut keys) = (BTreeMap::new(), program.keys.clone());
    for (module, key) in keys.iter_mut().enumerate() {
        rules.extend(stored.modules.get(&key.hash).map(|found| (module, found.rules.clone())));
        key.is_tuned = rules.contains_key(&module);
    }
    ensure!(
        builder.first_switches().have_switches() || !rules.values().any(Rules::have_switches),
        "the library has this program with switches; tune those too, or use another library"
    );
    let edited = rules_of_edited_modules(&program, &stored, &mut keys)?;

    let modules = program.modules.len();
    if !rules.is_empty() || !edited.is_empty() {
        let fit = Fit::of(&keys);
        set_up.progress.note(format!(
            "The earlier tuning has {} of the {modules} modules as they are now: {fit}.",
            rules.len()
        ));
    }
    if !rules.is_empty() {
        program.set_rules(&rules)?;
    }
    if !edited.is_empty() {
        // What is left of an old tuning may be worse than the policy.
        let before = program.size();
        let of_policy = edited.keys().map(|&module| (module, program.rules(module))).collect();
        program.set_rules(&edited)?;
        if program.size() > before {
            program.set_rules(&of_policy)?;
        }
    }
    if rules.is_empty() && program.size() > baseline {
        program.set_rules(&(0..modules).map(|module| (module, Rules::default())).collect())?;
    }
    Ok((program, baseline))
}

fn with_policy<'a>(builder: &'a Builder, set_up: &SetUp) -> Result<Program<'a>> {
    let Builder { modules, workers, .. } = builder;
    let linkage = Mutex::default();
    let results =
        set_up.compile(workers, modules, |module| builder.compile_with_policy(module, &linkage))?;
    let mut compiled = Vec::new();
    for (module, result) in modules.iter().zip(results) {
        match result {
            Ok(result) => compiled.push((module, result)),
            Err(error) => set_up.progress.skip(&module.name, &error),
        }
    }
    Program::new(builder, compiled, &linkage.into_inner().expect("no thread has panicked"))
}

/// For each module that is an edit of a stored one, the rules that repeat what a build with the
/// stored pack decides. Their `keys` then tell how much has changed.
fn rules_of_edited_modules(
    program: &Program,
    stored: &Pack,
    keys: &mut [ModuleKey],
) -> Result<BTreeMap<usize, Rules>> {
    let (builder, mut found) = (program.builder, BTreeMap::new());
    if stored.modules.values().all(|module| module.functions.is_empty()) {
        return Ok(found);
    }
    let pack = builder.write_pack(stored)?;
    let unknown = Vec::from_iter((0..keys.len()).filter(|&module| !keys[module].is_tuned));
    let compile = |&module: &usize| builder.compile_with_pack(program.modules[module], &pack);
    for (&module, result) in unknown.iter().zip(builder.workers.map(&unknown, compile)?) {
        let Ok(Compiled { snapshot, key, .. }) = result else { continue };
        let Some(edits) = &key.details.edits else { continue };
        let mut rules = snapshot.fewest_rules();
        if builder.first_switches().have_switches() {
            let kept = snapshot.functions.keys().filter(|it| !edits.rewritten.contains(it));
            rules = rules.and(&stored.modules[&edits.origin].rules.switches_of(kept.copied()));
        }
        found.insert(module, rules);
        keys[module] = key;
    }
    Ok(found)
}
