//! Compiles and links for the search.

use std::collections::HashSet;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use rlopt_rollout::episode::Rollout;
use rlopt_rollout::objective::Linkage;
use rlopt_rollout::problem::functions::Functions;
use rlopt_rollout::problem::inlining::Inlining;
use rlopt_rollout::problem::{self, Advisor, Problem};
use rlopt_rollout::registry;
use rlopt_rollout::selection::Selection;
use rlopt_rollout::whole_program::{self, WholeProgram};
use rlopt_rollout::workers::Workers;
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
use crate::pack::Pack;
use crate::rules::Rules;

/// The problem whose decisions a snapshot holds.
const PROBLEM: &dyn Problem = &Inlining::DEFAULT;

pub struct Builder<'a> {
    pub corpus: &'a Corpus,
    pub workers: &'a Workers,
    link: &'a Link,
    /// The inlining policy for the modules that have no rules.
    policy: Advisor<'a>,
    /// The policy for the switches that have no rule, if there is one.
    switch_policy: Advisor<'a>,
    /// The modules that are searched. If the link optimizes, they come from there.
    pub modules: Vec<Module>,
    /// The program, if its link optimizes. Every link then takes the same inputs, and another pack.
    whole: Option<WholeProgram<'a>>,
    /// The functions that the linker drops once their own module has no call of them left. They are
    /// known after the first link.
    pub collectable: OnceLock<HashSet<SymbolId>>,
}

/// A module, compiled as a build would.
pub struct Compiled {
    pub snapshot: Snapshot,
    pub object: TempPath,
    pub key: ModuleKey,
    /// The CPU time that it took.
    pub seconds: f64,
}

/// What a link takes of one module.
pub struct Part<'a> {
    pub module: &'a Module,
    pub key: &'a ModuleKey,
    pub rules: Rules,
    pub object: &'a TempPath,
}

impl<'a> Builder<'a> {
    pub fn new(
        corpus: &'a Corpus,
        link: &'a Link,
        workers: &'a Workers,
        selection: &'a Selection,
    ) -> Result<Self> {
        for (name, _) in selection.models() {
            ensure!([PROBLEM.name(), Functions.name()].contains(&name), "{name} cannot be tuned");
        }
        // A build with a pack always has a policy for inlining.
        let policy = match selection.advisor(PROBLEM) {
            Advisor::Off => Advisor::Shipped,
            policy => policy,
        };
        let switch_policy = selection.advisor(&Functions);
        // This finds out whether the plugin can use the policies, before every module fails on them.
        workers.runner().check(&PROBLEM.options(policy).and(Functions.options(switch_policy)))?;
        let (mut modules, mut whole) = (corpus.modules.clone(), None);
        ensure!(
            !corpus.build.rustc || !link.takes_objects(),
            "{}: to tune Rust, capture a build that links a program, and keep its target folder",
            corpus.folder.display()
        );
        link.ensure_takes_policy(corpus)?;
        if link.optimizes(corpus) {
            let folder = workers.folder().join("link-modules");
            let saving =
                PROBLEM.saving_options(&folder, None).expect("inlining waits for the link");
            let program = whole.insert(WholeProgram::compile(corpus, link, workers, None)?);
            std::fs::create_dir_all(&folder)?;
            program.link(Some(&registry::others_off(PROBLEM).and(saving)))?;
            modules = corpus.link_modules(&folder)?;
        }
        let collectable = OnceLock::new();
        Ok(Self { corpus, workers, link, policy, switch_policy, modules, whole, collectable })
    }

    /// The rules for switches that every module starts with. They only say whether it gets any.
    pub fn first_switches(&self) -> Rules {
        match self.switch_policy {
            Advisor::Off => Rules::default(),
            _ => Rules::with_switches(),
        }
    }

    /// The options for all problems but inlining.
    fn other_options(&self) -> Options {
        Functions.options(self.switch_policy)
    }

    pub fn has_lto(&self) -> bool {
        self.link.lto(self.corpus).is_some()
    }

    /// The number of compilations that come before the search.
    pub fn first_compilations(&self) -> usize {
        self.modules.len() * if self.whole.is_some() { 1 } else { 2 }
    }

    /// Also adds the module to `linkage`.
    pub fn compile_with_policy(
        &self,
        module: &Module,
        linkage: &Mutex<Linkage>,
    ) -> Result<Compiled> {
        self.compile(module, self.policy_options(), |rollout| {
            linkage.lock().expect("no thread has panicked").add(rollout);
        })
    }

    /// Compiles a module as a build with this pack would.
    pub fn compile_with_pack(&self, module: &Module, pack: &TempPath) -> Result<Compiled> {
        self.compile(module, self.policy_options().with(common::TUNED, pack), |_| {})
    }

    fn policy_options(&self) -> Options {
        let options = PROBLEM.options(self.policy);
        if self.corpus.build.rustc { options.flag(common::IN_RUSTC) } else { options }
    }

    pub fn compile_with_rules(&self, module: &Module, rules: &Rules) -> Result<Compiled> {
        self.compile(module, options_for_rules(&self.write_rules(rules)?), |_| {})
    }

    fn compile(
        &self,
        module: &Module,
        options: Options,
        look: impl Fn(&Rollout),
    ) -> Result<Compiled> {
        let folder = TempDir::new_in(self.workers.folder())?;
        let [record, key] = ["episode", "key"].map(|name| folder.path().join(name));
        let options = self.other_options().and(options);
        let options = options.with(common::RECORD, &record).and(ModuleKey::options(&key));
        let object = self.temporary_file()?;
        let seconds = self.workers.compile(module, Some(&options), &object)?.as_secs_f64();
        let key = ModuleKey::read(&key)?;
        let rollout = Rollout::new(PROBLEM.read_episode(&record)?, ObjectSize::read(&object)?);
        look(&rollout);
        Ok(Compiled { snapshot: self.snapshot(&rollout)?, object, key, seconds })
    }

    fn snapshot(&self, rollout: &Rollout) -> Result<Snapshot> {
        Snapshot::new(rollout, self.collectable.get().unwrap_or(&HashSet::new()))
    }

    /// Tries several sets of rules as one batch, which is quicker but leaves no objects to link.
    pub fn try_rules(&self, module: &Module, rules: &[Rules]) -> Result<Vec<Snapshot>> {
        let files =
            rules.iter().map(|rules| self.write_rules(rules)).collect::<Result<Vec<_>>>()?;
        let options = files.iter().map(options_for_rules).collect();
        let rollouts = self.workers.batch(PROBLEM, module, self.other_options(), options, None)?;
        rollouts.iter().map(|rollout| self.snapshot(rollout)).collect()
    }

    /// Compiles a module with its rules, and then once for each list of switches to reverse.
    pub fn try_switches(
        &self,
        module: &Module,
        rules: &Rules,
        reversed: Vec<Vec<u64>>,
    ) -> Result<Vec<Rollout>> {
        let (file, mut options) = (self.write_rules(rules)?, vec![self.other_options()]);
        for ids in reversed {
            options.push(self.other_options().and(problem::reversal(&ids)));
        }
        self.workers.batch(&Functions, module, options_for_rules(&file), options, None)
    }

    /// Links the program as a build would that has these modules' decisions in its pack.
    pub fn link<'m>(&self, modules: impl Iterator<Item = Part<'m>>) -> Result<ObjectSize> {
        let Some(whole) = &self.whole else {
            return self.link_objects(modules.map(|it| (it.module, it.object)));
        };
        // The object of a link module only comes close to what the link makes of it.
        let pack = self.write_pack(&Pack::of_rules(modules.map(|it| (it.key.hash, it.rules))))?;
        let options = self.other_options().and(PROBLEM.options(self.policy));
        whole.link(Some(&options.with(common::TUNED, &pack)))
    }

    fn link_objects<'m>(
        &self,
        objects: impl Iterator<Item = (&'m Module, &'m TempPath)>,
    ) -> Result<ObjectSize> {
        let inputs: Vec<Input> =
            objects.map(|(module, object)| Input { module, object: object.into() }).collect();
        whole_program::link(self.corpus, self.link, &inputs, None, self.workers)
    }

    /// The linked size of these modules without the plugin.
    pub fn baseline_size(&self, modules: &[&Module], set_up: &SetUp) -> Result<u64> {
        if let Some(whole) = &self.whole {
            return Ok(whole.link(None)?.total);
        }
        let objects = set_up.compile(self.workers, modules, |module| {
            let object = self.temporary_file()?;
            self.workers.compile(module, None, &object).context(module.name.clone())?;
            Ok(object)
        })?;
        let objects = objects.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(self.link_objects(modules.iter().copied().zip(&objects))?.total)
    }

    fn temporary_file(&self) -> Result<TempPath> {
        Ok(NamedTempFile::new_in(self.workers.folder())?.into_temp_path())
    }

    pub fn write_pack(&self, pack: &Pack) -> Result<TempPath> {
        self.write_file(&pack.encode()?)
    }

    fn write_rules(&self, rules: &Rules) -> Result<TempPath> {
        self.write_file(&rules.to_bytes())
    }

    fn write_file(&self, bytes: &[u8]) -> Result<TempPath> {
        let path = self.temporary_file()?;
        std::fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

/// The plugin's options that follow a file of rules, and leave the rest to the heuristic.
fn options_for_rules(rules: &TempPath) -> Options {
    PROBLEM.options(Advisor::Heuristic).with(common::RULES, rules)
}
