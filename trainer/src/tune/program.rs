//! The program that is tuned: its modules as they are compiled now, and its linked size.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rlopt_rollout::corpus::{Corpus, Module};
use rlopt_rollout::episode::{Episode, SymbolId};
use rlopt_rollout::link::Link;
use rlopt_rollout::problem::{Advisor, InlineSize, Problem};
use rlopt_rollout::rules::{Identity, Rules};
use rlopt_rollout::sets::DisjointSets;
use rlopt_rollout::size::ObjectSize;
use rlopt_rollout::workers::{Rollout, Workers};
use tempfile::{NamedTempFile, TempPath};

use super::ledger::{Change, Ledger};
use super::unit::Unit;
use rlopt_support::progress::Progress;

const PROBLEM: InlineSize = InlineSize { guard: None };

/// Compiles and links.
pub struct Builder<'a> {
    pub corpus: &'a Corpus,
    pub workers: &'a Workers,
    pub link: &'a Link,
}

/// A module, compiled exactly as a build would.
pub struct Built {
    unit: Unit,
    object: TempPath,
    pub identity: Identity,
    seconds: f64,
}

impl Builder<'_> {
    fn temporary(&self) -> Result<TempPath> {
        Ok(NamedTempFile::new_in(self.workers.folder())?.into_temp_path())
    }

    fn rules_file(&self, rules: &Rules) -> Result<TempPath> {
        let path = self.temporary()?;
        std::fs::write(&path, rules.to_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub fn compile(&self, module: &Module, advisor: Advisor) -> Result<Built> {
        let (folder, object) =
            (tempfile::TempDir::new_in(self.workers.folder())?, self.temporary()?);
        let [record, key] = ["episode", "key"].map(|name| folder.path().join(name));
        let options = PROBLEM.options(advisor, Some(&record)).with("key", Some(&key));
        let seconds = self.workers.compile(module, Some(&options), &object)?.as_secs_f64();
        let identity = Identity::read(&key)?;
        let rollout =
            Rollout { episode: Episode::read(&record)?, size: ObjectSize::read(&object)? };
        Ok(Built { unit: Unit::new(&rollout)?, object, identity, seconds })
    }

    pub fn compile_with(&self, module: &Module, rules: &Rules) -> Result<Built> {
        self.compile(module, Advisor::Rules(&self.rules_file(rules)?))
    }

    /// Several sets of rules, from one start of the compiler and with no objects.
    pub fn try_rules(&self, module: &Module, rules: &[Rules]) -> Result<Vec<Unit>> {
        let files = rules.iter().map(|rules| self.rules_file(rules)).collect::<Result<Vec<_>>>()?;
        let advisors: Vec<_> = files.iter().map(|file| Advisor::Rules(file)).collect();
        self.workers.rollouts(&PROBLEM, module, &advisors)?.iter().map(Unit::new).collect()
    }

    /// The linked size, and the functions in the program.
    fn link<'a>(
        &self,
        objects: impl Iterator<Item = (&'a Module, &'a TempPath)>,
    ) -> Result<(u64, HashSet<SymbolId>)> {
        let objects: Vec<(&Module, PathBuf)> =
            objects.map(|(module, path)| (module, path.into())).collect();
        let program = self.workers.folder().join("program");
        self.link.run(self.corpus, &objects, &[], &program, self.workers)?;
        ObjectSize::read(&program).map(|size| (size.total, size.names()))
    }

    /// The linked size without the plugin.
    pub fn baseline(&self, modules: &[&Module], progress: &Progress) -> Result<u64> {
        let objects = self.workers.map(modules, |module| {
            let object = self.temporary()?;
            progress.step();
            self.workers.compile(module, None, &object).context(module.name.clone()).map(|_| object)
        })?;
        let objects = objects.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(self.link(modules.iter().copied().zip(&objects))?.0)
    }
}

pub struct Program<'a> {
    pub builder: &'a Builder<'a>,
    pub modules: Vec<&'a Module>,
    pub units: Vec<Unit>,
    pub identities: Vec<Identity>,
    /// The CPU time that each module takes to compile.
    pub seconds: Vec<f64>,
    pub size: u64,
    objects: Vec<TempPath>,
    linked: HashSet<SymbolId>,
    /// The wall-clock time of the last link.
    pub link_seconds: f64,
}

impl<'a> Program<'a> {
    pub fn new(builder: &'a Builder<'a>, built: Vec<(&'a Module, Built)>) -> Result<Self> {
        ensure!(!built.is_empty(), "no module of {} compiled", builder.corpus.folder.display());
        let started = Instant::now();
        let (size, linked) =
            builder.link(built.iter().map(|(module, built)| (*module, &built.object)))?;
        let link_seconds = started.elapsed().as_secs_f64();
        let columns =
            built.into_iter().map(|(module, Built { unit, object, identity, seconds })| {
                (module, unit, object, identity, seconds.max(1e-3))
            });
        let (modules, units, objects, identities, seconds) = columns.collect();
        Ok(Self {
            builder,
            modules,
            units,
            identities,
            seconds,
            size,
            objects,
            linked,
            link_seconds,
        })
    }

    /// The same program with other rules for some modules, whatever its size.
    pub fn with(mut self, rules: Vec<Option<&Rules>>) -> Result<Self> {
        let builder = self.builder;
        let jobs: Vec<_> = rules
            .into_iter()
            .enumerate()
            .filter_map(|(module, rules)| Some((module, rules?)))
            .collect();
        let results = builder.workers.map(&jobs, |&(module, rules)| {
            builder
                .compile_with(self.modules[module], rules)
                .context(self.modules[module].name.clone())
        })?;
        for ((module, _), built) in jobs.into_iter().zip(results) {
            let Built { unit, object, .. } = built?;
            (self.units[module], self.objects[module]) = (unit, object);
        }
        (self.size, self.linked) = builder.link(self.modules.iter().copied().zip(&self.objects))?;
        Ok(self)
    }

    pub fn ledger(&self) -> Ledger {
        Ledger::new(&self.units, &self.linked)
    }

    /// The modules that can have rules of their own. Two with the same key cannot.
    pub fn tunable(&self) -> Vec<usize> {
        let mut counts = HashMap::<u64, usize>::new();
        self.identities.iter().for_each(|identity| *counts.entry(identity.key).or_default() += 1);
        let is_tunable = |&module: &usize| {
            counts[&self.identities[module].key] == 1 && !self.units[module].sites.is_empty()
        };
        (0..self.units.len()).filter(is_tunable).collect()
    }

    /// Compiles modules with new rules, and keeps those that pay if a real link then gives a
    /// smaller program. The modules of one set in `tied` stand or fall together.
    pub fn improve(
        &mut self,
        rules: &BTreeMap<usize, Rules>,
        mut tied: DisjointSets<usize>,
    ) -> Result<()> {
        let mut jobs = Vec::from_iter(rules);
        jobs.sort_by(|a, b| self.seconds[*b.0].total_cmp(&self.seconds[*a.0]));
        let builder = self.builder;
        let results = builder
            .workers
            .map(&jobs, |(module, rules)| builder.compile_with(self.modules[**module], rules))?;
        let mut groups = BTreeMap::<usize, Vec<Option<(usize, Built)>>>::new();
        for ((&module, _), result) in jobs.into_iter().zip(results) {
            groups
                .entry(tied.root(module))
                .or_default()
                .push(result.ok().map(|built| (module, built)));
        }

        let (mut ledger, mut kept) = (self.ledger(), BTreeMap::new());
        for group in
            groups.into_values().filter_map(|group| group.into_iter().collect::<Option<Vec<_>>>())
        {
            let pairs =
                || group.iter().map(|(module, built)| (*module, &self.units[*module], &built.unit));
            let changes: Vec<_> =
                pairs().flat_map(|(module, old, new)| Change::between(module, old, new)).collect();
            if ledger.gain(&changes) + pairs().map(|(_, old, new)| old.rest - new.rest).sum::<i64>()
                > 0
            {
                ledger.apply(&changes);
                kept.extend(group);
            }
        }
        if kept.is_empty() {
            return Ok(());
        }
        let object =
            |module| kept.get(&module).map_or(&self.objects[module], |built| &built.object);
        let (size, linked) =
            builder.link(self.modules.iter().copied().zip((0..self.units.len()).map(object)))?;
        if size < self.size {
            (self.size, self.linked) = (size, linked);
            for (module, Built { unit, object, .. }) in kept {
                (self.units[module], self.objects[module]) = (unit, object);
            }
        }
        Ok(())
    }
}
