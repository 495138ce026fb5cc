//! Charges the code that functions have come to share to the functions that it came from.
//!
//! An outliner moves repeated instructions into functions of their own, and merging moves the body
//! of similar functions into one. The copies of an inlined callee are such repeats, so inlining looks
//! free unless the callers pay.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use object::{Architecture, Object, ObjectSymbol, SectionIndex, SymbolKind};

use super::relocations::{self, Location};
use crate::plugin::protocol::functions::{MERGED_SUFFIX, OUTLINED_PREFIX};

/// On x86-64 a call's relocation names the address this many bytes before its callee.
const X86_CALL_BIAS: u64 = 4;
/// Shared code that calls other shared code is followed this far.
const MAX_DEPTH: usize = 4;

/// The shared functions of an object, and who pays for them.
#[derive(Default)]
pub(super) struct Outlined {
    charged: HashSet<Location>,
    shares: HashMap<Location, f64>,
}

/// A function, or one of the outlined sequences that a function holds.
struct Piece {
    location: Location,
    /// Its size with its unwind entry, if it is shared.
    shared_bytes: Option<u64>,
}

/// The pieces of each section, by the offset at which their code starts.
type Pieces = BTreeMap<usize, BTreeMap<u64, Piece>>;

impl Outlined {
    /// Divides each piece of shared code, and its `unwind_bytes`, equally among its calls. Calls are
    /// found by their relocations, so one within a single section may be missed.
    pub fn find(file: &object::File, unwind_bytes: impl Fn(Location) -> u64) -> Result<Self> {
        let mut found = Self::default();
        if !file.symbols().any(|symbol| symbol.name().is_ok_and(is_shared)) {
            return Ok(found);
        }
        let pieces = find_pieces(file, unwind_bytes);
        let all = pieces.values().flat_map(BTreeMap::values);
        let mut owed: BTreeMap<Location, f64> =
            all.filter_map(|it| Some((it.location, it.shared_bytes? as f64))).collect();

        let bias = if file.architecture() == Architecture::X86_64 { X86_CALL_BIAS } else { 0 };
        let mut callers = HashMap::<Location, Vec<Location>>::new();
        for (&index, starts) in &pieces {
            let section = file.section_by_index(SectionIndex(index))?;
            for (offset, (target_section, address)) in relocations::targets(file, &section) {
                let target = (target_section, address.wrapping_add(bias));
                if owed.contains_key(&target)
                    && let Some((_, caller)) = starts.range(..=offset).next_back()
                    && caller.location != target
                {
                    callers.entry(target).or_default().push(caller.location);
                }
            }
        }
        found.charged.extend(callers.keys());
        for _ in 0..MAX_DEPTH {
            for (piece, bytes) in std::mem::take(&mut owed) {
                let calls = callers.get(&piece).map_or(&[][..], Vec::as_slice);
                for &caller in calls {
                    let share = bytes / calls.len() as f64;
                    if callers.contains_key(&caller) {
                        *owed.entry(caller).or_default() += share;
                    } else {
                        *found.shares.entry(caller).or_default() += share;
                    }
                }
            }
        }
        Ok(found)
    }

    /// Whether this is a shared function that its callers pay for.
    pub fn is_charged(&self, function: Location) -> bool {
        self.charged.contains(&function)
    }

    /// The bytes of shared functions that this function pays for.
    pub fn share(&self, function: Location) -> u64 {
        self.shares.get(&function).map_or(0, |share| share.round() as u64)
    }
}

fn is_shared(name: &str) -> bool {
    name.starts_with(OUTLINED_PREFIX) || name.contains(MERGED_SUFFIX)
}

/// The plugin puts several sequences into one function, where each but the first has only a label.
fn find_pieces(file: &object::File, unwind_bytes: impl Fn(Location) -> u64) -> Pieces {
    let mut symbols = BTreeMap::new();
    for symbol in file.symbols() {
        let is_shared = symbol.name().is_ok_and(is_shared);
        let is_code = match symbol.kind() {
            SymbolKind::Text => true,
            SymbolKind::Unknown | SymbolKind::Label => is_shared,
            _ => false,
        };
        if let Some(SectionIndex(section)) = symbol.section_index().filter(|_| is_code) {
            symbols.insert((section, super::code_offset(file, &symbol)), (symbol, is_shared));
        }
    }
    let (mut pieces, mut function_end) = (Pieces::new(), 0);
    for (&(section, start), (symbol, is_shared)) in &symbols {
        if symbol.kind() == SymbolKind::Text {
            function_end = start.saturating_add(symbol.size());
        }
        let next = symbols.range((section, start)..=(section, u64::MAX)).nth(1);
        let end = next.map_or(function_end, |(&(_, next), _)| next.min(function_end));
        let location = (section, symbol.address());
        let shared_bytes = is_shared.then(|| end.saturating_sub(start) + unwind_bytes(location));
        pieces.entry(section).or_default().insert(start, Piece { location, shared_bytes });
    }
    pieces
}
