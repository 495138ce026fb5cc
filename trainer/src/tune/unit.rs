//! One module as it is compiled now: its call sites and its functions.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use rlopt_rollout::episode::SymbolId;
use rlopt_rollout::rules::{Rules, site_ids};
use rlopt_rollout::size::Function;
use rlopt_rollout::workers::Rollout;

#[derive(Clone, Copy)]
pub struct Site {
    pub id: u64,
    pub caller: SymbolId,
    pub callee: SymbolId,
    pub inlined: bool,
    /// What LLVM's heuristic would do.
    pub default: bool,
    /// Whether other modules may have the same callee.
    pub is_shared: bool,
    /// The base-2 logarithm of the callee's instructions.
    pub bulk: u8,
}

pub struct Unit {
    pub sites: Vec<Site>,
    pub functions: BTreeMap<SymbolId, Function>,
    /// The bytes that belong to no function.
    pub rest: i64,
}

impl Unit {
    pub fn new(Rollout { episode, size }: &Rollout) -> Result<Self> {
        let names = ["inlining_default", "callee_is_linkonce", "callee_instructions"];
        let columns = episode.columns(&names.map(String::from))?;
        let site = |(step, id): (usize, u64)| {
            let (decision, row) = (episode.decisions[step], episode.row(step));
            Site {
                id,
                caller: decision.caller,
                callee: decision.callee,
                inlined: decision.action != 0.0,
                default: row[columns[0]] != 0.0,
                is_shared: row[columns[1]] != 0.0,
                bulk: row[columns[2]].max(1.0).log2().min(7.0) as u8,
            }
        };
        let sites: Vec<Site> =
            site_ids(&episode.decisions).into_iter().enumerate().map(site).collect();
        let named: HashSet<_> = sites.iter().flat_map(|site| [site.caller, site.callee]).collect();
        let functions = size.functions(|name| named.contains(&name));
        let owned: u64 = functions.values().map(|function| function.bytes).sum();
        Ok(Self { sites, functions, rest: size.linked() as i64 - owned as i64 })
    }

    pub fn by_callee(&self) -> BTreeMap<SymbolId, Vec<Site>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.sites.iter().for_each(|site| groups.entry(site.callee).or_default().push(*site));
        groups
    }

    /// Rules that repeat its decisions. A site that a change brings up follows most of its
    /// callee's other sites.
    pub fn rules(&self) -> Rules {
        self.rules_of(|_| true)
    }

    /// The same without the callees on which LLVM's heuristic agrees, which are nearly all.
    pub fn fewest_rules(&self) -> Rules {
        self.rules_of(|sites| sites.iter().any(|site| site.inlined != site.default))
    }

    fn rules_of(&self, wanted: impl Fn(&[Site]) -> bool) -> Rules {
        let mut rules = Rules::default();
        for (callee, sites) in self.by_callee().into_iter().filter(|(_, sites)| wanted(sites)) {
            let usual = 2 * sites.iter().filter(|site| site.inlined).count() > sites.len();
            rules.set(callee, usual);
            let exceptions = sites.iter().filter(|site| site.inlined != usual);
            exceptions.for_each(|site| rules.set(site.id, site.inlined));
        }
        rules
    }
}
