//! Charges the code that the machine outliner has cut out to the functions that it came from.
//!
//! At `-Oz` on Arm and AArch64, LLVM moves repeated instructions into functions of their own. The
//! copies of an inlined callee are such repeats, so inlining looks free unless the callers pay.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use object::{Object, ObjectSymbol, SectionIndex, SymbolKind};

use super::relocations::{self, Location};

/// LLVM numbers the outlined functions of a module after this.
const NAME_PREFIX: &[u8] = b"OUTLINED_FUNCTION_";

/// The outlined functions of an object, and who pays for them.
#[derive(Default)]
pub(super) struct Outlined {
    charged: HashSet<Location>,
    shares: HashMap<Location, f64>,
}

impl Outlined {
    /// Divides each outlined function's code, and its `unwind_bytes`, equally among its calls. Calls
    /// are found by their relocations, so one within a single section may be missed.
    pub fn find(file: &object::File, unwind_bytes: impl Fn(Location) -> u64) -> Result<Self> {
        let functions = || {
            let symbols = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
            symbols.filter_map(|it| Some(((it.section_index()?.0, it.address()), it)))
        };
        let mut outlined = HashMap::new();
        for (location, symbol) in functions() {
            if symbol.name_bytes()?.starts_with(NAME_PREFIX) {
                outlined.insert(location, symbol.size() + unwind_bytes(location));
            }
        }
        let mut found = Self::default();
        if outlined.is_empty() {
            return Ok(found);
        }

        // The other functions of each section, by the offset at which their code starts.
        let mut sections = BTreeMap::<usize, BTreeMap<u64, Location>>::new();
        for (location, symbol) in functions().filter(|(it, _)| !outlined.contains_key(it)) {
            let start = super::code_offset(file, &symbol);
            sections.entry(location.0).or_default().insert(start, location);
        }
        let mut callers = BTreeMap::<Location, Vec<Location>>::new();
        for (index, starts) in sections {
            let section = file.section_by_index(SectionIndex(index))?;
            for (offset, target) in relocations::targets(file, &section) {
                if outlined.contains_key(&target)
                    && let Some((_, &caller)) = starts.range(..=offset).next_back()
                {
                    callers.entry(target).or_default().push(caller);
                }
            }
        }
        for (function, callers) in callers {
            let share = outlined[&function] as f64 / callers.len() as f64;
            callers.into_iter().for_each(|it| *found.shares.entry(it).or_default() += share);
            found.charged.insert(function);
        }
        Ok(found)
    }

    /// Whether this is an outlined function that its callers pay for.
    pub fn is_charged(&self, function: Location) -> bool {
        self.charged.contains(&function)
    }

    /// The bytes of outlined functions that this function pays for.
    pub fn share(&self, function: Location) -> u64 {
        self.shares.get(&function).map_or(0, |share| share.round() as u64)
    }
}
