//! One module as it is compiled now: its call sites and its functions.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use rlopt_rollout::episode::{Rollout, column, site_ids};
use rlopt_toolchain::plugin::protocol::inlining::{
    CALLEE_INSTRUCTIONS_FEATURE, CALLEE_IS_IMPORTED_FEATURE, CALLEE_IS_LINKONCE_FEATURE,
    DEFAULT_FEATURE,
};
use rlopt_toolchain::size::Function;
use rlopt_toolchain::symbol::SymbolId;

use crate::rules::Rules;

/// A call that the inliner has asked about.
#[derive(Clone, Copy)]
pub struct Site {
    pub id: u64,
    pub caller: SymbolId,
    pub callee: SymbolId,
    /// The id that the callee shares with its twins, or zero.
    pub callee_twins: u64,
    pub inlined: bool,
    /// Whether LLVM's heuristic would inline it.
    pub heuristic_inlines: bool,
    /// Whether other modules may have the same callee.
    pub is_shared: bool,
    /// The base-2 logarithm of the callee's number of instructions, up to 7.
    pub callee_size_class: u8,
}

/// What one compilation of a module decided, and the sizes that came of it.
pub struct Snapshot {
    pub sites: Vec<Site>,
    pub functions: BTreeMap<SymbolId, Function>,
    /// The callees that another module defines. Under ThinLTO, `functions` has one that only this
    /// module uses for as long as it calls it.
    pub imported: HashSet<SymbolId>,
    /// The bytes that belong to no function.
    pub other_bytes: i64,
}

impl Snapshot {
    /// It leaves out each of the `collectable` functions that the module no longer calls.
    pub fn new(
        Rollout { episode, size }: &Rollout,
        collectable: &HashSet<SymbolId>,
    ) -> Result<Self> {
        let is_imported = column(&episode.features, CALLEE_IS_IMPORTED_FEATURE)?;
        let heuristic = column(&episode.features, DEFAULT_FEATURE)?;
        let is_linkonce = column(&episode.features, CALLEE_IS_LINKONCE_FEATURE)?;
        let instructions = column(&episode.features, CALLEE_INSTRUCTIONS_FEATURE)?;
        let (mut sites, mut imported) = (Vec::new(), HashSet::new());
        for (step, id) in site_ids(&episode.decisions).into_iter().enumerate() {
            let (decision, row) = (episode.decisions[step], episode.row(step));
            imported.extend((row[is_imported] != 0.0).then_some(decision.callee));
            sites.push(Site {
                id,
                caller: decision.function,
                callee: decision.callee,
                callee_twins: decision.twins[1],
                inlined: decision.applied != 0.0,
                heuristic_inlines: row[heuristic] != 0.0,
                is_shared: row[is_linkonce] != 0.0,
                callee_size_class: row[instructions].max(1.0).log2().min(7.0) as u8,
            });
        }
        // A function with aliases must go by the name that the sites know it by.
        let names: HashSet<_> = sites.iter().flat_map(|site| [site.caller, site.callee]).collect();
        let functions = size.functions_named(&names);
        let function_bytes: u64 = functions.values().map(|function| function.bytes).sum();
        let other_bytes = size.linked() as i64 - function_bytes as i64;
        let mut snapshot = Self { sites, functions, imported, other_bytes };
        snapshot.collect_garbage(collectable);
        Ok(snapshot)
    }

    pub fn collect_garbage(&mut self, collectable: &HashSet<SymbolId>) {
        self.functions.retain(|name, it| !(it.is_uncalled && collectable.contains(name)));
    }

    pub fn sites_by_callee(&self) -> BTreeMap<SymbolId, Vec<Site>> {
        let mut by_callee = BTreeMap::<_, Vec<_>>::new();
        for &site in &self.sites {
            by_callee.entry(site.callee).or_default().push(site);
        }
        by_callee
    }

    /// Rules that repeat its decisions. A site that a later change brings up is decided as most of
    /// its callee's other sites are.
    pub fn rules(&self) -> Rules {
        self.rules_for_callees(|_| true)
    }

    /// The same rules, without the callees on which LLVM's heuristic agrees. Those are nearly all.
    pub fn fewest_rules(&self) -> Rules {
        self.rules_for_callees(|sites| sites.iter().any(|it| it.inlined != it.heuristic_inlines))
    }

    /// Those of the rules that it was compiled with that are not about its calls.
    pub fn switch_rules(&self, all: &Rules) -> Rules {
        let mut rules = all.clone();
        for site in &self.sites {
            rules.clear(site.id);
            rules.clear(site.callee);
        }
        rules
    }

    fn rules_for_callees(&self, is_wanted: impl Fn(&[Site]) -> bool) -> Rules {
        let mut rules = Rules::default();
        for (callee, sites) in self.sites_by_callee() {
            if !is_wanted(&sites) {
                continue;
            }
            let majority = 2 * sites.iter().filter(|site| site.inlined).count() > sites.len();
            rules.set(callee, majority);
            for site in sites.iter().filter(|site| site.inlined != majority) {
                rules.set(site.id, site.inlined);
            }
        }
        rules
    }
}
