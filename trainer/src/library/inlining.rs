//! How a library holds tuned inlining.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use rlopt_library::{Filter, Library, Target, Trial, Workload};
use rlopt_rollout::episode::symbol_id;
use rlopt_rollout::rules::{Identity, Rules};
use serde_json::json;

const TASK: &str = "inline-size";

/// A module's best decisions depend on the modules that it is linked with, and costs can be
/// compared only within one program and one way to link it. So those are part of the workload.
pub struct Tuned<'a> {
    /// That of clang.
    pub version: &'a str,
    pub identity: &'a Identity,
    pub program: u64,
    pub link: Option<&'a str>,
    pub name: &'a str,
}

impl Tuned<'_> {
    /// `size` is the linked size of the whole program.
    pub fn trial(&self, rules: &Rules, size: u64) -> Trial {
        let target =
            Target::new(&format!("clang-{} -triple={}", self.version, self.identity.triple));
        let link = self.link.map(|line| hex(symbol_id(line.as_bytes())));
        let within = json!({"program": hex(self.program), "link": link});
        let workload = Workload::new(TASK, json!([hex(self.identity.key)]), within);
        // In AutoTVM's form, so that it survives an export and an import.
        let knobs = json!([["module", "ot", self.name], ["rules", "ot", rules.to_text()]]);
        Trial::new(
            target,
            workload,
            json!({"index": 0, "code_hash": null, "entity": knobs}),
            vec![size as f64],
        )
    }
}

fn hex(number: u64) -> String {
    format!("{number:016x}")
}

/// A hash of the modules' keys, in the order of the link.
pub fn program_id(modules: &[Identity]) -> u64 {
    symbol_id(&modules.iter().flat_map(|module| module.key.to_le_bytes()).collect::<Vec<_>>())
}

/// The rules for each module's key. Of several programs that have the module, `preferred` wins,
/// and else the one that was tuned last.
pub fn latest(library: &Library, preferred: Option<u64>) -> Result<BTreeMap<u64, Rules>> {
    let mut turns = HashMap::new();
    for (turn, job) in library.jobs()?.iter().enumerate() {
        library.tasks(&job.id, |task| {
            if task.workload.task == TASK {
                turns.insert(task.workload.kwargs.to_string(), turn);
            }
            anyhow::Ok(())
        })?;
    }
    let (mut filter, mut chosen) = (Filter::default(), BTreeMap::new());
    filter.task = Some(TASK.into());
    library.entries(&filter, |entry| {
        let Trial { workload: Workload { args, kwargs, .. }, config, .. } = &entry.trial;
        let read = || {
            let key = u64::from_str_radix(args[0].as_str().context("it has no key")?, 16)?;
            anyhow::Ok((
                key,
                Rules::from_text(config["entity"][1][2].as_str().context("it has no rules")?)?,
            ))
        };
        let (key, rules) =
            read().with_context(|| format!("the library's entry {TASK} {args} is not valid"))?;
        let is_preferred = preferred.is_some_and(|id| kwargs["program"] == hex(id));
        let rank = (is_preferred, turns.get(&kwargs.to_string()).copied());
        if chosen.get(&key).is_none_or(|(best, _)| rank > *best) {
            chosen.insert(key, (rank, rules));
        }
        anyhow::Ok(())
    })?;
    Ok(chosen.into_iter().map(|(key, (_, rules))| (key, rules)).collect())
}

/// The name of an entry's module, if it is one of these.
pub fn module_name(trial: &Trial) -> Option<&str> {
    trial.config["entity"][0][2].as_str().filter(|_| trial.workload.task == TASK)
}
