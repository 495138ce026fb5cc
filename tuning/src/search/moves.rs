//! The changes of decisions that the search can try.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use rlopt_toolchain::symbol::SymbolId;

use super::link_model::LinkModel;
use super::snapshot::{Site, Snapshot};
use crate::rules::Rules;

/// A [`Kind::Shift`] is made only of a callee that calls no more functions than this.
const MAX_CALLEES_TO_SHIFT: usize = 6;

/// Which sites a move reverses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// One site.
    Site,
    /// The sites of a callee in one caller.
    Edge,
    /// The sites of a callee in one module. If it is inlined at all of them, it can be deleted.
    Callee,
    /// The sites of a callee in every module. Only that can remove a shared function.
    Everywhere,
    /// The sites of a callee and of its twins, in every module. The linker folds twins, so only that
    /// can remove them, and only that keeps their callers twins.
    Twins,
    /// The sites of a callee, and the opposite for a function that the callee calls. That shifts the
    /// one real call along a chain of wrappers, where each of the two steps alone would lose.
    Shift,
}

/// Moves that can be expected to fare alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class {
    pub kind: Kind,
    inline: bool,
    heuristic_inlines: bool,
    callee_exists: bool,
    callee_size_class: u8,
    /// The base-4 logarithm of the number of sites.
    sites: u8,
}

/// One step of the search, which reverses some related inlining decisions together.
pub struct Move {
    /// Identifies the move from one round to the next.
    pub id: u64,
    /// A hash of the sizes of the functions that it touches. While that stays the same, so does its
    /// result.
    pub context: u64,
    pub class: Class,
    /// How many of the program's functions it would change.
    pub reach: usize,
    pub parts: Vec<Part>,
}

impl Move {
    pub fn modules(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|part| part.module)
    }
}

/// What a move does in one module.
pub struct Part {
    pub module: usize,
    /// The sites whose decisions are reversed.
    sites: Vec<Site>,
    /// Whether the rules are set for those sites' callees, and so also hold for sites that come up
    /// later.
    is_for_callees: bool,
    /// The functions whose bodies change.
    pub writes: BTreeSet<SymbolId>,
}

impl Part {
    /// The functions whose bodies it depends on.
    pub fn reads(&self) -> impl Iterator<Item = SymbolId> {
        self.sites.iter().map(|site| site.callee)
    }

    /// Changes a module's rules to make this part of the move.
    pub fn apply(&self, snapshot: &Snapshot, rules: &mut Rules) {
        if self.is_for_callees {
            let callees: BTreeSet<_> = self.reads().collect();
            for site in snapshot.sites.iter().filter(|site| callees.contains(&site.callee)) {
                rules.clear(site.id);
            }
        }
        for site in &self.sites {
            rules.set(if self.is_for_callees { site.callee } else { site.id }, !site.inlined);
        }
    }
}

/// A module's call graph.
struct CallGraph {
    module: usize,
    sites_by_callee: BTreeMap<SymbolId, Vec<Site>>,
    /// Each caller's callees, and whether it inlines them.
    callees: HashMap<SymbolId, BTreeSet<(SymbolId, bool)>>,
}

impl CallGraph {
    fn new(module: usize, snapshot: &Snapshot) -> Self {
        let mut callees = HashMap::<_, BTreeSet<_>>::new();
        for site in &snapshot.sites {
            callees.entry(site.caller).or_default().insert((site.callee, site.inlined));
        }
        Self { module, sites_by_callee: snapshot.sites_by_callee(), callees }
    }

    fn sites(&self, callee: SymbolId, inlined: bool) -> impl Iterator<Item = Site> {
        let all = self.sites_by_callee.get(&callee).into_iter().flatten().copied();
        all.filter(move |site| site.inlined == inlined)
    }

    /// The part that reverses these sites. It changes their callers, and every function that inlines
    /// one that it changes.
    fn part(&self, sites: Vec<Site>, is_for_callees: bool) -> Part {
        let (mut writes, mut open) =
            (BTreeSet::new(), Vec::from_iter(sites.iter().map(|site| site.caller)));
        while let Some(function) = open.pop() {
            if writes.insert(function) {
                open.extend(self.sites(function, true).map(|site| site.caller));
            }
        }
        Part { module: self.module, sites, is_for_callees, writes }
    }
}

/// Every move within the modules of `window` that could change the program.
pub fn enumerate(snapshots: &[Snapshot], window: &[usize], link_model: &LinkModel) -> Vec<Move> {
    let graphs: Vec<CallGraph> =
        window.iter().map(|&module| CallGraph::new(module, &snapshots[module])).collect();
    let mut moves = Vec::new();
    let mut add =
        |kind, parts: Vec<Part>| moves.extend(new_move(kind, parts, snapshots, link_model));
    // For each shared callee, the modules that inline it and those that do not.
    let mut users = BTreeMap::<_, Vec<&CallGraph>>::new();
    for graph in &graphs {
        for (&callee, sites) in &graph.sites_by_callee {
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
                add_moves_of_callee(&[graph], callee, inlined, &mut add);
                if sites[0].is_shared && graph.sites(callee, inlined).next().is_some() {
                    users.entry((callee, inlined)).or_default().push(graph);
                }
            }
        }
    }
    for ((callee, inlined), graphs) in users.into_iter().filter(|(_, graphs)| graphs.len() > 1) {
        add_moves_of_callee(&graphs, callee, inlined, &mut add);
    }
    add_moves_of_twins(&graphs, &mut add);
    moves
}

fn add_moves_of_twins(graphs: &[CallGraph], add: &mut impl FnMut(Kind, Vec<Part>)) {
    // The sites of each set of twins that are inlined, and those that are not, by their graph.
    let mut by_twins = BTreeMap::<_, BTreeMap<usize, Vec<Site>>>::new();
    for (index, graph) in graphs.iter().enumerate() {
        for site in graph.sites_by_callee.values().flatten().filter(|it| it.callee_twins != 0) {
            let by_graph = by_twins.entry((site.callee_twins, site.inlined)).or_default();
            by_graph.entry(index).or_default().push(*site);
        }
    }
    for by_graph in by_twins.into_values() {
        let callees: BTreeSet<_> = by_graph.values().flatten().map(|site| site.callee).collect();
        if callees.len() > 1 {
            let parts = by_graph.into_iter().map(|(index, sites)| graphs[index].part(sites, true));
            add(Kind::Twins, parts.collect());
        }
    }
}

/// The moves that reverse all of a callee's sites that are `inlined`.
fn add_moves_of_callee(
    graphs: &[&CallGraph],
    callee: SymbolId,
    inlined: bool,
    add: &mut impl FnMut(Kind, Vec<Part>),
) {
    if graphs[0].sites(callee, inlined).next().is_none() {
        return;
    }
    let parts = |child: Option<SymbolId>| {
        let part = |graph: &&CallGraph| {
            let inner = child.into_iter().flat_map(|child| graph.sites(child, !inlined));
            graph.part(graph.sites(callee, inlined).chain(inner).collect(), true)
        };
        graphs.iter().map(part).collect()
    };
    add(if graphs.len() == 1 { Kind::Callee } else { Kind::Everywhere }, parts(None));
    let callees = graphs[0].callees.get(&callee).filter(|all| all.len() <= MAX_CALLEES_TO_SHIFT);
    for &(child, is_child_inlined) in callees.into_iter().flatten() {
        if is_child_inlined != inlined && child != callee {
            add(Kind::Shift, parts(Some(child)));
        }
    }
}

/// The move with these parts, unless it changes only copies that the linker throws away.
fn new_move(
    kind: Kind,
    parts: Vec<Part>,
    snapshots: &[Snapshot],
    link_model: &LinkModel,
) -> Option<Move> {
    let (mut id, mut context, mut reach) = (DefaultHasher::new(), DefaultHasher::new(), 0);
    for Part { module, sites, writes, .. } in &parts {
        sites.iter().for_each(|site| (kind, module, site.id, site.inlined).hash(&mut id));
        let Snapshot { functions, imported, .. } = &snapshots[*module];
        // A call would bring back a function that the linker now drops, at a cost that no size in
        // this module shows.
        let revives = |it: &Site| {
            it.inlined && link_model.is_dead(it.callee) && imported.contains(&it.callee)
        };
        if sites.iter().any(revives) {
            return None;
        }
        for &function in writes.iter().chain(sites.iter().map(|site| &site.callee)) {
            (functions.get(&function).map(|found| found.bytes), link_model.has_copy(function))
                .hash(&mut context);
        }
        let is_kept = |id: &&SymbolId| {
            functions.contains_key(id) && !imported.contains(id) && link_model.keeps(*module, **id)
        };
        reach += writes.iter().filter(is_kept).count();
    }
    let (site, count) =
        (parts[0].sites[0], parts.iter().map(|part| part.sites.len()).sum::<usize>());
    let class = Class {
        kind,
        inline: !site.inlined,
        heuristic_inlines: site.heuristic_inlines,
        callee_exists: link_model.has_copy(site.callee)
            || snapshots[parts[0].module].functions.contains_key(&site.callee),
        callee_size_class: site.callee_size_class,
        sites: (count.ilog2().div_ceil(2)).min(3) as u8,
    };
    (reach > 0).then(|| Move { id: id.finish(), context: context.finish(), class, reach, parts })
}

/// The functions that some moves read and write. A further move is independent of them if it writes
/// none of these functions, and reads none that they write.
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
            for function in part.reads() {
                self.taken.entry((part.module, function)).or_insert(false);
            }
            for &function in &part.writes {
                self.write(part.module, function);
            }
        }
    }

    pub fn write(&mut self, module: usize, function: SymbolId) {
        self.taken.insert((module, function), true);
    }
}
