//! The program that is tuned: its modules as they are compiled now, and its linked size.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use petgraph::unionfind::UnionFind;
use rlopt_rollout::objective::Linkage;
use rlopt_toolchain::corpus::Module;
use rlopt_toolchain::size::ObjectSize;
use tempfile::TempPath;

use super::builder::{Builder, Compiled, Part};
use super::link_model::{Change, LinkModel};
use super::snapshot::Snapshot;
use crate::module_key::ModuleKey;
use crate::rules::Rules;

/// The search knows a module by its index in these lists.
pub struct Program<'a> {
    pub builder: &'a Builder<'a>,
    pub modules: Vec<&'a Module>,
    pub snapshots: Vec<Snapshot>,
    pub keys: Vec<ModuleKey>,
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
        let (modules, snapshots, objects, keys, compile_seconds) = compiled
            .into_iter()
            .map(|(module, it)| (module, it.snapshot, it.object, it.key, it.seconds.max(1e-3)))
            .collect();
        let (linked, link_seconds) = (ObjectSize::default(), 0.0);
        let mut program = Self {
            builder,
            modules,
            snapshots,
            keys,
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

    /// The modules that can have rules of their own. Two with the same key cannot.
    pub fn tunable_modules(&self) -> Vec<usize> {
        let mut counts = HashMap::<u64, usize>::new();
        for key in &self.keys {
            *counts.entry(key.hash).or_default() += 1;
        }
        let is_tunable = |&module: &usize| {
            counts[&self.keys[module].hash] == 1 && !self.snapshots[module].sites.is_empty()
        };
        (0..self.modules.len()).filter(is_tunable).collect()
    }

    /// Gives some modules other rules, whatever that does to the size.
    pub fn set_rules(&mut self, rules: &BTreeMap<usize, Rules>) -> Result<()> {
        let mut replaced = BTreeMap::new();
        for (module, result) in self.compile(rules)? {
            replaced.insert(module, result.context(self.modules[module].name.clone())?);
        }
        self.linked = self.link_with(&replaced)?;
        self.replace(replaced);
        Ok(())
    }

    /// Compiles some modules with new rules, and keeps those that gain, provided that a real link
    /// then gives a smaller program. The modules of one set in `groups` are kept only together.
    /// Returns whether it kept any.
    pub fn improve(
        &mut self,
        rules: &BTreeMap<usize, Rules>,
        groups: &UnionFind<usize>,
    ) -> Result<bool> {
        let mut by_group = BTreeMap::<usize, Vec<_>>::new();
        for (module, result) in self.compile(rules)? {
            let member = result.map(|compiled| (module, compiled));
            by_group.entry(groups.find(module)).or_default().push(member);
        }

        let mut link_model = self.link_model();
        let mut kept = BTreeMap::new();
        for group in by_group.into_values() {
            let Ok(group) = group.into_iter().collect::<Result<Vec<_>>>() else { continue };
            let (mut changes, mut other_bytes_saved) = (Vec::new(), 0);
            for (module, Compiled { snapshot: new, .. }) in &group {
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
    fn link_with(&self, replaced: &BTreeMap<usize, Compiled>) -> Result<ObjectSize> {
        self.builder.link(self.modules.iter().enumerate().map(|(index, &module)| {
            let (snapshot, object) = match replaced.get(&index) {
                Some(new) => (&new.snapshot, &new.object),
                None => (&self.snapshots[index], &self.objects[index]),
            };
            Part { module, key: &self.keys[index], snapshot, object }
        }))
    }

    fn replace(&mut self, replaced: BTreeMap<usize, Compiled>) {
        for (module, Compiled { snapshot, object, .. }) in replaced {
            self.snapshots[module] = snapshot;
            self.objects[module] = object;
        }
    }
}
