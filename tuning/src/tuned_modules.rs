//! How a library holds tuned modules.
//!
//! A module's best decisions depend on the modules that it is linked with, and costs can be
//! compared only within one program and one way to link it. So an entry's workload names the
//! module, the program and the link.

use std::collections::HashMap;

use anyhow::{Context, Result};
use rlopt_library::{Filter, Library, Target, Trial, Workload};
use rlopt_support::fingerprint;
use rlopt_toolchain::plugin::protocol::inlining::PROBLEM as TASK;
use serde_json::json;

use crate::module_key::ModuleKey;
use crate::pack::{self, Pack, TunedModule};
use crate::rules::Rules;

/// What the entries of one program's modules have in common.
pub(crate) struct TunedProgram<'a> {
    pub clang_version: &'a str,
    /// Its [`program_id`].
    pub id: u64,
    /// The build's link command, unless the link is the assumed one.
    pub link_command: Option<&'a str>,
    /// Its linked size, which is the cost of each of its modules' entries.
    pub size: u64,
}

impl TunedProgram<'_> {
    /// The entry for one module.
    pub fn trial(&self, name: &str, key: &ModuleKey, rules: &Rules) -> Trial {
        let target = Target::new(&format!("clang-{} -triple={}", self.clang_version, key.triple));
        // Entries whose `link` is null are of a link that keeps dead code, and so are not comparable.
        let link = self.link_command.map_or("assumed".into(), |it| hex(fingerprint(it.as_bytes())));
        // Entries without `size` have only the read-only bytes for their cost, and would always win.
        let within = json!({"program": hex(self.id), "link": link, "size": "image"});
        let workload = Workload::new(TASK, json!([hex(key.hash)]), within);
        // The configuration has AutoTVM's form, so that it survives an export and an import.
        let knobs = json!([
            ["module", "ot", name],
            ["rules", "ot", rules.to_text()],
            ["functions", "ot", key.details.functions]
        ]);
        let config = json!({"index": 0, "code_hash": null, "entity": knobs});
        Trial::new(target, workload, config, vec![self.size as f64])
    }
}

fn hex(number: u64) -> String {
    format!("{number:016x}")
}

/// A hash of the modules' keys, in the order of the link.
pub(crate) fn program_id(keys: &[ModuleKey]) -> u64 {
    fingerprint(&Vec::from_iter(keys.iter().flat_map(|key| key.hash.to_le_bytes())))
}

/// A library's modules. If several programs have a module, the `preferred` one wins, and otherwise
/// the one that was tuned last.
pub(crate) fn latest(library: &Library, preferred: Option<u64>) -> Result<Pack> {
    let last_jobs = last_job_of_each_program(library)?;
    let mut filter = Filter::default();
    filter.task = Some(TASK.into());
    let mut pack = Pack::default();
    library.entries(&filter, |entry| {
        let Workload { args, kwargs, .. } = &entry.trial.workload;
        let (key, mut module) = read_entry(&entry.trial)
            .with_context(|| format!("the library's entry {TASK} {args} is not valid"))?;
        let is_preferred = preferred.is_some_and(|id| kwargs["program"] == hex(id));
        let last_job = last_jobs.get(&kwargs.to_string()).map_or(0, |index| index + 1);
        module.recency = if is_preferred { usize::MAX } else { last_job };
        if pack.modules.get(&key).is_none_or(|other| module.recency > other.recency) {
            pack.modules.insert(key, module);
        }
        anyhow::Ok(())
    })?;
    Ok(pack)
}

/// For each program and link, as a workload's named arguments give them, the index of the last job
/// that tuned it.
fn last_job_of_each_program(library: &Library) -> Result<HashMap<String, usize>> {
    let mut last_jobs = HashMap::new();
    for (index, job) in library.jobs()?.iter().enumerate() {
        library.tasks(&job.id, |task| {
            if task.workload.task == TASK {
                last_jobs.insert(task.workload.kwargs.to_string(), index);
            }
            anyhow::Ok(())
        })?;
    }
    Ok(last_jobs)
}

fn read_entry(trial: &Trial) -> Result<(u64, TunedModule)> {
    let key = trial.workload.args[0].as_str().context("it has no key")?;
    let knobs = &trial.config["entity"];
    let rules = Rules::from_text(knobs[1][2].as_str().context("it has no rules")?)?;
    let functions = pack::records(&::hex::decode(knobs[2][2].as_str().unwrap_or_default())?)?;
    Ok((u64::from_str_radix(key, 16)?, TunedModule { rules, functions, recency: 0 }))
}

/// The name of an entry's module, if the entry is a tuned module.
pub fn module_name(trial: &Trial) -> Option<&str> {
    trial.config["entity"][0][2].as_str().filter(|_| trial.workload.task == TASK)
}
