//! Compiles and links for the search.

use std::collections::HashSet;

use anyhow::{Context, Result};
use rlopt_rollout::episode::Rollout;
use rlopt_rollout::problem::inlining::Inlining;
use rlopt_rollout::problem::{Advisor, Problem};
use rlopt_rollout::registry;
use rlopt_rollout::workers::Workers;
use rlopt_support::machine;
use rlopt_toolchain::corpus::{Corpus, Module};
use rlopt_toolchain::link::{Input, Link};
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::common;
use rlopt_toolchain::size::ObjectSize;
use rlopt_toolchain::symbol::SymbolId;
use tempfile::{NamedTempFile, TempDir, TempPath};

use super::set_up::SetUp;
use super::snapshot::Snapshot;
use crate::module_key::ModuleKey;
use crate::rules::Rules;

/// The search moves along the call graph, so it is for this problem alone.
const PROBLEM: &dyn Problem = &Inlining::DEFAULT;

pub struct Builder<'a> {
    pub corpus: &'a Corpus,
    pub workers: &'a Workers,
    pub link: &'a Link,
}

/// A module, compiled exactly as a build would.
pub struct Compiled {
    pub snapshot: Snapshot,
    pub object: TempPath,
    pub key: ModuleKey,
    /// The CPU time that it took.
    pub seconds: f64,
}

/// A linked program.
pub struct Linked {
    pub size: u64,
    /// The names of its functions. A stripped program has none.
    pub functions: HashSet<SymbolId>,
}

impl Builder<'_> {
    /// Finds out whether the plugin can use a policy, before every module fails on it.
    pub fn check(&self, advisor: Advisor) -> Result<()> {
        self.workers.check(PROBLEM, advisor)
    }

    pub fn compile_with_policy(&self, module: &Module, advisor: Advisor) -> Result<Compiled> {
        self.compile(module, PROBLEM.options(advisor))
    }

    pub fn compile_with_rules(&self, module: &Module, rules: &Rules) -> Result<Compiled> {
        self.compile(module, options_for_rules(&self.write_rules(rules)?))
    }

    fn compile(&self, module: &Module, options: Options) -> Result<Compiled> {
        let folder = TempDir::new_in(self.workers.folder())?;
        let [record, key] = ["episode", "key"].map(|name| folder.path().join(name));
        let options = registry::others_off(PROBLEM).and(options);
        let options = options.with(common::RECORD, &record).with(common::KEY, &key);
        let object = self.temporary_file()?;
        let seconds = self.workers.compile(module, Some(&options), &object)?.as_secs_f64();
        let key = ModuleKey::read(&key)?;
        let rollout =
            Rollout { episode: PROBLEM.read_episode(&record)?, size: ObjectSize::read(&object)? };
        Ok(Compiled { snapshot: Snapshot::new(&rollout)?, object, key, seconds })
    }

    /// Tries several sets of rules as one batch, which is quicker but leaves no objects to link.
    pub fn try_rules(&self, module: &Module, rules: &[Rules]) -> Result<Vec<Snapshot>> {
        let files =
            rules.iter().map(|rules| self.write_rules(rules)).collect::<Result<Vec<_>>>()?;
        let rollouts = self.workers.rollouts(
            PROBLEM,
            module,
            files.iter().map(options_for_rules).collect(),
        )?;
        rollouts.iter().map(Snapshot::new).collect()
    }

    pub fn link<'m>(
        &self,
        objects: impl Iterator<Item = (&'m Module, &'m TempPath)>,
    ) -> Result<Linked> {
        let inputs: Vec<Input> =
            objects.map(|(module, object)| Input { module, object: object.into() }).collect();
        let program = self.workers.folder().join("program");
        let runner = self.workers.runner();
        machine::retry(|| self.link.run(self.corpus, &inputs, &[], &program, runner))?;
        let size = ObjectSize::read(&program)?;
        Ok(Linked { size: size.total, functions: size.names().collect() })
    }

    /// The linked size of these modules without the plugin.
    pub fn baseline_size(&self, modules: &[&Module], set_up: &SetUp) -> Result<u64> {
        let objects = set_up.compile(self.workers, modules, |module| {
            let object = self.temporary_file()?;
            self.workers.compile(module, None, &object).context(module.name.clone())?;
            Ok(object)
        })?;
        let objects = objects.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(self.link(modules.iter().copied().zip(&objects))?.size)
    }

    fn temporary_file(&self) -> Result<TempPath> {
        Ok(NamedTempFile::new_in(self.workers.folder())?.into_temp_path())
    }

    fn write_rules(&self, rules: &Rules) -> Result<TempPath> {
        let path = self.temporary_file()?;
        std::fs::write(&path, rules.to_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

/// The plugin's options that follow a file of rules, and leave the rest to the heuristic.
fn options_for_rules(rules: &TempPath) -> Options {
    PROBLEM.options(Advisor::Heuristic).with(common::RULES, rules)
}
