//! The program that is tuned: its modules as they are compiled now, and its linked size.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use petgraph::unionfind::UnionFind;
use rlopt_rollout::episode::Rollout;
use rlopt_rollout::objective::Linkage;
use rlopt_toolchain::corpus::Module;
use rlopt_toolchain::size::ObjectSize;
use rlopt_toolchain::symbol::SymbolId;
use tempfile::TempPath;

use super::builder::{Builder, Compiled, Part};
use super::link_model::{Change, LinkModel};
use super::snapshot::Snapshot;
use crate::module_key::ModuleKey;
use crate::rules::Rules;

/// Some modules as they would be, each with its rules for switches.
type Replacements = BTreeMap<usize, (Compiled, Rules)>;

/// The search knows a module by its index in these lists.
pub struct Program<'a> {
    pub builder: &'a Builder<'a>,
    pub modules: Vec<&'a Module>,
    pub snapshots: Vec<Snapshot>,
    /// Each module's rules for switches. Its snapshot tells those for calls.
    pub switches: Vec<Rules>,
    pub keys: Vec<ModuleKey>,
    /// How often each module has been compiled since this was last cleared.
    pub compilations: Vec<u32>,
    /// The CPU time that each module takes to compile.
    pub compile_seconds: Vec<f64>,
    objects: Vec<TempPath>,
    linked: ObjectSize,
    /// The wall-clock time of one link.
    pub link_seconds: f64,
}

impl<'a> Program<'a> {
    /// Links modules that have been compiled, and that `linkage` knows.
    pub fn new(
        builder: &'a Builder<'a>,
        compiled: Vec<(&'a Module, Compiled)>,
        linkage: &Linkage,
    ) -> Result<Self> {
        ensure!(!compiled.is_empty(), "no module of {} compiled", builder.corpus.folder.display());
        let (switches, compilations) =
            (vec![builder.first_switches(); compiled.len()], vec![1; compiled.len()]);
        let (modules, snapshots, objects, keys, compile_seconds) = compiled
            .into_iter()
            .map(|(module, it)| (module, it.snapshot, it.object, it.key, it.seconds.max(1e-3)))
            .collect();
        let (linked, link_seconds) = (ObjectSize::default(), 0.0);
        let mut program = Self {
            builder,
            modules,
            snapshots,
            switches,
            keys,
            compilations,
            compile_seconds,
            objects,
            linked,
            link_seconds,
        };
        let started = Instant::now();
        program.linked = program.link_with(&BTreeMap::new())?;
        program.link_seconds = started.elapsed().as_secs_f64();

        // Under LTO, the plugin itself leaves out what the linker would collect.
        if !builder.has_lto() {
            let collectable =
                builder.collectable.get_or_init(|| linkage.collectable(&program.linked));
            program.snapshots.iter_mut().for_each(|it| it.collect_garbage(collectable));
        }
        Ok(program)
    }

    /// Its linked size.
    pub fn size(&self) -> u64 {
        self.linked.total
    }

    pub fn link_model(&self) -> LinkModel {
        LinkModel::new(&self.snapshots, &self.linked)
    }

    /// Whether the linked program has a function. A stripped program is taken to have all.
    pub fn is_linked(&self, name: SymbolId) -> bool {
        // A link that optimizes renames some functions, and its modules have no dead ones.
        self.builder.has_lto()
            || self.linked.function(name).is_some()
            || self.linked.names().next().is_none()
    }

    /// The modules that can have rules of their own. Two with the same key cannot.
    pub fn modules_with_own_key(&self) -> impl Iterator<Item = usize> {
        let mut counts = HashMap::<u64, usize>::new();
        for key in &self.keys {
            *counts.entry(key.hash).or_default() += 1;
        }
        (0..self.modules.len()).filter(move |&module| counts[&self.keys[module].hash] == 1)
    }

    /// All rules of a module, as a pack holds them.
    pub fn rules(&self, module: usize) -> Rules {
        self.snapshots[module].fewest_rules().and(&self.switches[module])
    }

    /// Gives some modules other rules, whatever that does to the size.
    pub fn set_rules(&mut self, rules: &BTreeMap<usize, Rules>) -> Result<()> {
        let first_switches = self.builder.first_switches();
        let with_switches =
            |(&module, rules): (&usize, &Rules)| (module, rules.clone().and(&first_switches));
        let (rules, mut replaced) = (rules.iter().map(with_switches).collect(), BTreeMap::new());
        for (module, result) in self.compile(&rules)? {
            let compiled = result.context(self.modules[module].name.clone())?;
            let switches = compiled.snapshot.switch_rules(&rules[&module]);
            replaced.insert(module, (compiled, switches));
        }
        self.linked = self.link_with(&replaced)?;
        self.replace(replaced);
        Ok(())
    }

    /// Compiles a module as it is, and then once for each list of switches to reverse.
    pub fn try_switches(&self, module: usize, reversed: Vec<Vec<u64>>) -> Result<Vec<Rollout>> {
        self.builder.try_switches(self.modules[module], &self.rules(module), reversed)
    }

    /// Compiles some modules with new rules for their calls, and keeps those that gain, provided
    /// that a real link then gives a smaller program. The modules of one set in `groups` are kept
    /// only together. Returns whether it kept any.
    pub fn improve_calls(
        &mut self,
        calls: BTreeMap<usize, Rules>,
        groups: &UnionFind<usize>,
    ) -> Result<bool> {
        let both =
            |(module, calls): (usize, Rules)| (module, (calls, self.switches[module].clone()));
        self.improve(&calls.into_iter().map(both).collect(), groups)
    }

    /// The same with new rules for their switches.
    pub fn improve_switches(&mut self, switches: &BTreeMap<usize, Rules>) -> Result<bool> {
        let both = |(&module, switches): (&usize, &Rules)| {
            (module, (self.snapshots[module].fewest_rules(), switches.clone()))
        };
        self.improve(&switches.iter().map(both).collect(), &UnionFind::new(self.modules.len()))
    }

    fn improve(
        &mut self,
        calls_and_switches: &BTreeMap<usize, (Rules, Rules)>,
        groups: &UnionFind<usize>,
    ) -> Result<bool> {
        let mut rules = BTreeMap::new();
        for (&module, (calls, switches)) in calls_and_switches {
            rules.insert(module, calls.clone().and(switches));
        }
        let mut by_group = BTreeMap::<usize, Vec<_>>::new();
        for (module, result) in self.compile(&rules)? {
            let switches = calls_and_switches[&module].1.clone();
            let member = result.map(|compiled| (module, (compiled, switches)));
            by_group.entry(groups.find(module)).or_default().push(member);
        }

        let mut link_model = self.link_model();
        let mut kept = BTreeMap::new();
        for group in by_group.into_values() {
            let Ok(group) = group.into_iter().collect::<Result<Vec<_>>>() else { continue };
            let (mut changes, mut other_bytes_saved) = (Vec::new(), 0);
            for (module, (Compiled { snapshot: new, .. }, _)) in &group {
                let old = &self.snapshots[*module];
                changes.extend(Change::between(*module, old, new));
                other_bytes_saved += old.other_bytes - new.other_bytes;
            }
            if link_model.gain(&changes) + other_bytes_saved > 0 {
                link_model.apply(&changes);
                kept.extend(group);
            }
        }
        if kept.is_empty() {
            return Ok(false);
        }
        let linked = self.link_with(&kept)?;
        let has_shrunk = linked.total < self.size();
        if has_shrunk {
            self.linked = linked;
            self.replace(kept);
        }
        Ok(has_shrunk)
    }

    /// Compiles each module with its rules, the slowest first.
    fn compile(&self, rules: &BTreeMap<usize, Rules>) -> Result<Vec<(usize, Result<Compiled>)>> {
        let mut jobs = Vec::from_iter(rules);
        jobs.sort_by(|a, b| self.compile_seconds[*b.0].total_cmp(&self.compile_seconds[*a.0]));
        let results = self.builder.workers.map(&jobs, |&(&module, rules)| {
            self.builder.compile_with_rules(self.modules[module], rules)
        })?;
        Ok(jobs.iter().map(|&(&module, _)| module).zip(results).collect())
    }

    /// Links the program with some of its modules replaced.
    fn link_with(&self, replaced: &Replacements) -> Result<ObjectSize> {
        self.builder.link(self.modules.iter().enumerate().map(|(index, &module)| {
            let (rules, object) = match replaced.get(&index) {
                Some((new, switches)) => (new.snapshot.fewest_rules().and(switches), &new.object),
                None => (self.rules(index), &self.objects[index]),
            };
            Part { module, key: &self.keys[index], rules, object }
        }))
    }

    fn replace(&mut self, replaced: Replacements) {
        for (module, (Compiled { snapshot, object, .. }, switches)) in replaced {
            self.switches[module] = switches;
            self.snapshots[module] = snapshot;
            self.objects[module] = object;
        }
    }
}
