//! The changes of decisions that the search can try.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use rlopt_rollout::episode::SymbolId;
use rlopt_rollout::rules::Rules;

use super::ledger::Ledger;
use super::unit::{Site, Unit};

/// A compound move is made only of a callee that calls no more functions than this.
const MOST_CHILDREN: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// One site.
    Site,
    /// The sites of a callee in one caller.
    Edge,
    /// The sites of a callee in one module. Inlined at all of them, it is gone.
    Callee,
    /// The same in every module, without which a shared function would stay.
    Everywhere,
    /// One of those two, and the opposite for a function that the callee calls. That moves the one
    /// real call along a chain of wrappers, where each step alone would lose.
    Shift,
}

/// Moves that can be expected to fare alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class {
    pub kind: Kind,
    inline: bool,
    default: bool,
    callee_exists: bool,
    bulk: u8,
    /// The base-4 logarithm of the number of sites.
    sites: u8,
}

pub struct Move {
    /// The same in every round.
    pub id: u64,
    /// Changes when the functions that it touches do.
    pub context: u64,
    pub class: Class,
    /// How many of the program's functions it would change.
    pub reach: usize,
    pub parts: Vec<Part>,
}

/// What a move does in one module.
pub struct Part {
    pub module: usize,
    /// The sites whose decisions are reversed.
    sites: Vec<Site>,
    /// Whether those stand for their callees, and so also for sites that come up later.
    is_whole: bool,
    /// The functions whose bodies change.
    pub writes: BTreeSet<SymbolId>,
}

impl Part {
    /// The functions whose bodies it depends on.
    pub fn reads(&self) -> impl Iterator<Item = SymbolId> {
        self.sites.iter().map(|site| site.callee)
    }

    pub fn apply(&self, unit: &Unit, rules: &mut Rules) {
        if self.is_whole {
            let callees: BTreeSet<_> = self.reads().collect();
            let all = unit.sites.iter().filter(|site| callees.contains(&site.callee));
            all.for_each(|site| rules.clear(site.id));
        }
        for site in &self.sites {
            rules.set(if self.is_whole { site.callee } else { site.id }, !site.inlined);
        }
    }
}

/// A module's call graph.
struct Graph {
    module: usize,
    by_callee: BTreeMap<SymbolId, Vec<Site>>,
    /// Each caller's callees, and whether it inlines them.
    children: HashMap<SymbolId, BTreeSet<(SymbolId, bool)>>,
}

impl Graph {
    fn new(module: usize, unit: &Unit) -> Self {
        let mut children = HashMap::<_, BTreeSet<_>>::new();
        for site in &unit.sites {
            children.entry(site.caller).or_default().insert((site.callee, site.inlined));
        }
        Self { module, by_callee: unit.by_callee(), children }
    }

    fn sites(&self, callee: SymbolId, inlined: bool) -> impl Iterator<Item = Site> {
        let all = self.by_callee.get(&callee).into_iter().flatten().copied();
        all.filter(move |site| site.inlined == inlined)
    }

    /// A change in a function is also one in every function that inlines it.
    fn part(&self, sites: Vec<Site>, is_whole: bool) -> Part {
        let (mut writes, mut open) =
            (BTreeSet::new(), Vec::from_iter(sites.iter().map(|site| site.caller)));
        while let Some(function) = open.pop() {
            if writes.insert(function) {
                open.extend(self.sites(function, true).map(|site| site.caller));
            }
        }
        Part { module: self.module, sites, is_whole, writes }
    }
}

/// Every move within some of the modules that could change the program.
pub fn enumerate(units: &[Unit], window: &[usize], ledger: &Ledger) -> Vec<Move> {
    let graphs: Vec<Graph> =
        window.iter().map(|&module| Graph::new(module, &units[module])).collect();
    let mut moves = Vec::new();
    let mut add = |kind, parts: Vec<Part>| moves.extend(describe(kind, parts, units, ledger));
    let mut users = BTreeMap::<_, Vec<&Graph>>::new();
    for graph in &graphs {
        for (&callee, sites) in &graph.by_callee {
            let mut edges = BTreeMap::<_, Vec<Site>>::new();
            for &site in sites {
                edges.entry((site.caller, site.inlined)).or_default().push(site);
                if sites.len() > 1 {
                    add(Kind::Site, vec![graph.part(vec![site], false)]);
                }
            }
            for edge in edges.into_values().filter(|edge| (2..sites.len()).contains(&edge.len())) {
                add(Kind::Edge, vec![graph.part(edge, false)]);
            }
            for inlined in [false, true] {
                of_callee(&[graph], callee, inlined, &mut add);
                if sites[0].is_shared && graph.sites(callee, inlined).next().is_some() {
                    users.entry((callee, inlined)).or_default().push(graph);
                }
            }
        }
    }
    for ((callee, inlined), graphs) in users.into_iter().filter(|(_, graphs)| graphs.len() > 1) {
        of_callee(&graphs, callee, inlined, &mut add);
    }
    moves
}

/// The moves that reverse all of a callee's sites that are `inlined`.
fn of_callee(
    graphs: &[&Graph],
    callee: SymbolId,
    inlined: bool,
    add: &mut impl FnMut(Kind, Vec<Part>),
) {
    if graphs[0].sites(callee, inlined).next().is_none() {
        return;
    }
    let parts = |child: Option<SymbolId>| {
        let part = |graph: &&Graph| {
            let inner = child.into_iter().flat_map(|child| graph.sites(child, !inlined));
            graph.part(graph.sites(callee, inlined).chain(inner).collect(), true)
        };
        graphs.iter().map(part).collect()
    };
    add(if graphs.len() == 1 { Kind::Callee } else { Kind::Everywhere }, parts(None));
    let children = graphs[0].children.get(&callee).filter(|all| all.len() <= MOST_CHILDREN);
    for &(child, _) in
        children.into_iter().flatten().filter(|child| child.1 != inlined && child.0 != callee)
    {
        add(Kind::Shift, parts(Some(child)));
    }
}

/// None if it changes only copies that the linker throws away.
fn describe(kind: Kind, parts: Vec<Part>, units: &[Unit], ledger: &Ledger) -> Option<Move> {
    let (mut id, mut context, mut reach) = (DefaultHasher::new(), DefaultHasher::new(), 0);
    for Part { module, sites, writes, .. } in &parts {
        sites.iter().for_each(|site| (kind, module, site.id, site.inlined).hash(&mut id));
        let functions = &units[*module].functions;
        for &function in writes.iter().chain(sites.iter().map(|site| &site.callee)) {
            (functions.get(&function).map(|found| found.bytes), ledger.has(function))
                .hash(&mut context);
        }
        let is_kept = |id: &&SymbolId| functions.contains_key(id) && ledger.keeps(*module, **id);
        reach += writes.iter().filter(is_kept).count();
    }
    let (site, count) =
        (parts[0].sites[0], parts.iter().map(|part| part.sites.len()).sum::<usize>());
    let class = Class {
        kind,
        inline: !site.inlined,
        default: site.default,
        callee_exists: ledger.has(site.callee)
            || units[parts[0].module].functions.contains_key(&site.callee),
        bulk: site.bulk,
        sites: (count.ilog2().div_ceil(2)).min(3) as u8,
    };
    (reach > 0).then(|| Move { id: id.finish(), context: context.finish(), class, reach, parts })
}

/// The functions that some moves have taken. Moves that stay out of each other's are independent.
#[derive(Default)]
pub struct Footprint {
    /// Whether each is written, and not just read.
    taken: HashMap<(usize, SymbolId), bool>,
}

impl Footprint {
    pub fn admits(&self, candidate: &Move) -> bool {
        candidate.parts.iter().all(|part| {
            part.writes.iter().all(|&function| self.is_free(part.module, function))
                && part
                    .reads()
                    .all(|function| self.taken.get(&(part.module, function)) != Some(&true))
        })
    }

    pub fn is_free(&self, module: usize, function: SymbolId) -> bool {
        !self.taken.contains_key(&(module, function))
    }

    pub fn add(&mut self, taken: &Move) {
        for part in &taken.parts {
            part.reads()
                .for_each(|function| _ = self.taken.entry((part.module, function)).or_default());
            part.writes.iter().for_each(|&function| self.write(part.module, function));
        }
    }

    pub fn write(&mut self, module: usize, function: SymbolId) {
        self.taken.insert((module, function), true);
    }
}
