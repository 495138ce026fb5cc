//! Sizes of objects, programs and functions.
//!
//! A file's size is that of its allocated, read-only sections: code, constants and unwind tables.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use object::{
    Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionFlags, SectionIndex, SymbolKind,
    elf,
};
use serde::{Deserialize, Serialize};

use crate::episode::{Episode, SymbolId, symbol_id};
use rlopt_support::files;

/// Each unwind entry also gets this many bytes in the linker's `.eh_frame_hdr`.
const INDEX_ENTRY: u64 = 8;

/// What one function adds to a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its code, unwind entry and exception table.
    pub bytes: u64,
    /// Whether the linker keeps only one of the modules' copies.
    pub shared: bool,
    unwinds: bool,
    /// The name under which it is counted, of all that it has.
    id: SymbolId,
}

/// The sizes in one object file.
#[derive(Clone, Debug, Default)]
pub struct ObjectSize {
    /// The whole file's size.
    pub total: u64,
    unwind_entries: u64,
    functions: BTreeMap<SymbolId, Function>,
}

/// A place in an object.
type Place = (usize, u64);

impl ObjectSize {
    /// Measures an ELF object or program.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read(path)?)
            .with_context(|| format!("{} is not a valid ELF file", path.display()))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let file = object::File::parse(bytes)?;
        let read_only = |section: &object::Section| match section.flags() {
            SectionFlags::Elf { sh_flags, .. } => {
                sh_flags.contains(elf::SHF_ALLOC) && !sh_flags.contains(elf::SHF_WRITE)
            }
            _ => false,
        };
        let total = file.sections().filter(read_only).map(|section| section.size()).sum();
        let unwind = unwind_sizes(&file)?;

        let mut first_names: HashMap<Place, SymbolId> = HashMap::new();
        let mut functions = BTreeMap::new();
        for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let Some(section) = symbol.section_index() else { continue };
            let (place, id) = ((section.0, symbol.address()), symbol_id(symbol.name_bytes()?));
            let bytes = symbol.size() + unwind.get(&place).unwrap_or(&0);
            functions.insert(
                id,
                Function {
                    bytes,
                    shared: symbol.is_weak(),
                    unwinds: unwind.contains_key(&place),
                    id: *first_names.entry(place).or_insert(id),
                },
            );
        }
        Ok(Self { total, unwind_entries: unwind.len() as u64, functions })
    }

    /// Counts a function that was left out of this object, because `other` has the same.
    pub(crate) fn adopt(&mut self, id: SymbolId, other: &Self) {
        if let Some(&function) = other.function(id) {
            self.total += function.bytes - INDEX_ENTRY * u64::from(function.unwinds);
            self.unwind_entries += u64::from(function.unwinds);
            self.functions.insert(id, function);
        }
    }

    /// As much of this as [`Sharing::module_cost`] needs.
    pub fn only_shared(&self) -> Self {
        let functions = self.functions.iter().filter(|(_, function)| function.shared);
        Self { functions: functions.map(|(&id, &function)| (id, function)).collect(), ..*self }
    }

    /// All that the object adds to a program if it shares nothing.
    pub fn linked(&self) -> u64 {
        self.total + self.unwind_entries * INDEX_ENTRY
    }

    /// Each function once: under a name that `prefer` accepts, if it has several.
    pub fn functions(&self, prefer: impl Fn(SymbolId) -> bool) -> BTreeMap<SymbolId, Function> {
        let mut chosen = BTreeMap::new();
        for (&name, &function) in &self.functions {
            let first = chosen.entry(function.id).or_insert((function.id, function));
            if prefer(name) && !prefer(first.0) {
                first.0 = name;
            }
        }
        chosen.into_values().collect()
    }

    /// All names of its functions. A stripped program has none.
    pub fn names(&self) -> HashSet<SymbolId> {
        self.functions.keys().copied().collect()
    }

    /// The function with this name, if the object defines it.
    pub fn function(&self, id: SymbolId) -> Option<&Function> {
        self.functions.get(&id)
    }
}

/// The bytes of code of each function in a program, by its symbol. Static functions of one name
/// are added up. A stripped program has none.
pub fn functions(path: &Path) -> Result<BTreeMap<String, u64>> {
    let bytes = files::read(path)?;
    let file = object::File::parse(&*bytes)
        .with_context(|| format!("{} is not a valid ELF file", path.display()))?;
    let mut places: HashMap<u64, (&str, u64)> = HashMap::new();
    for symbol in
        file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
    {
        // Of a function's aliases, both sides of a comparison must pick the same.
        let found = (symbol.name().unwrap_or_default(), symbol.size());
        places
            .entry(symbol.address())
            .and_modify(|first| *first = found.min(*first))
            .or_insert(found);
    }
    let mut sizes = BTreeMap::new();
    for (name, size) in places.into_values() {
        // ThinLTO adds a hash of the module to a local name.
        *sizes.entry(name.split(".llvm.").next().unwrap_or(name).to_owned()).or_default() += size;
    }
    Ok(sizes)
}

/// The bytes of unwind information for the function at each place.
///
/// In `.eh_frame`, an entry's first relocation is its function, and its second, if it has one,
/// its exception table, which runs up to the next.
fn unwind_sizes(file: &object::File) -> Result<HashMap<Place, u64>> {
    let Some(frames) = file.section_by_name(".eh_frame") else { return Ok(HashMap::new()) };
    let target = |(offset, relocation): (u64, object::Relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        let symbol = file.symbol_by_index(index).ok()?;
        Some((
            offset,
            (symbol.section_index()?.0, symbol.address().wrapping_add_signed(relocation.addend())),
        ))
    };
    let targets: BTreeMap<u64, Place> = frames.relocations().filter_map(target).collect();
    let data = frames.data()?;
    let word = |at: u64| {
        let bytes = *data.get(at as usize..)?.first_chunk()?;
        Some(u64::from(if file.is_little_endian() {
            u32::from_le_bytes(bytes)
        } else {
            u32::from_be_bytes(bytes)
        }))
    };

    let mut entries = Vec::new();
    let mut start = 0;
    while let (Some(length), Some(common)) = (word(start), word(start + 4)) {
        let end = start + 4 + length;
        let mut places = targets.range(start..end).map(|(_, &place)| place);
        // Zero marks the common entries, which belong to no function.
        if let Some(function) = places.next().filter(|_| common != 0) {
            entries.push((function, end - start + INDEX_ENTRY, places.next()));
        }
        start = end;
    }

    let tables: BTreeSet<Place> = entries.iter().filter_map(|entry| entry.2).collect();
    let table_size = |(section, start): Place| {
        let next = tables
            .range((section, start.saturating_add(1))..=(section, u64::MAX))
            .next()
            .map(|place| place.1);
        let end = next.or_else(|| Some(file.section_by_index(SectionIndex(section)).ok()?.size()));
        end.unwrap_or(0).saturating_sub(start)
    };
    Ok(entries
        .into_iter()
        .map(|(function, bytes, table)| (function, bytes + table.map_or(0, table_size)))
        .collect())
}

/// How many of a program's modules share each inline function or template.
///
/// The linker keeps one copy, so a module that drops its own saves only a share of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sharing {
    /// The modules that could have kept a copy, and those that do under the compiler's heuristic.
    modules: HashMap<SymbolId, [u32; 2]>,
}

impl Sharing {
    /// Counts a module, as the compiler's heuristic compiles it.
    pub fn add(&mut self, size: &ObjectSize, episode: &Episode) {
        let callees = episode.decisions.iter().map(|decision| decision.callee);
        for id in callees.chain(size.functions.keys().copied()).collect::<BTreeSet<_>>() {
            let [users, keepers] = self.modules.entry(id).or_default();
            *users += 1;
            *keepers += u32::from(size.functions.contains_key(&id));
        }
    }

    /// Forgets the functions of single modules, whose share is whole anyway.
    pub fn prune(&mut self) {
        self.modules.retain(|_, [users, _]| *users > 1);
    }

    /// One module's share of a function.
    ///
    /// How many modules will keep a copy depends on the policy. It will lie between the two
    /// counts, so this takes their geometric mean.
    pub fn cost(&self, id: SymbolId, function: &Function) -> f64 {
        let [users, keepers] =
            self.modules.get(&id).filter(|_| function.shared).unwrap_or(&[1, 1]).map(f64::from);
        function.bytes as f64 / (users * keepers.max(1.0)).sqrt()
    }

    /// One module's share of the linked program.
    pub fn module_cost(&self, size: &ObjectSize) -> f64 {
        let functions = size.functions.iter().filter(|(id, function)| function.id == **id);
        let shared_away: f64 =
            functions.map(|(&id, function)| function.bytes as f64 - self.cost(id, function)).sum();
        size.linked() as f64 - shared_away
    }
}
