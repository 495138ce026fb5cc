//! What the sections of an object refer to.

use std::collections::BTreeMap;

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex};

/// The index of a section, and an offset in it.
pub(super) type Location = (usize, u64);

/// What each of a section's relocations points to, by its offset in that section.
pub(super) fn targets(file: &object::File, section: &object::Section) -> BTreeMap<u64, Location> {
    let mut targets = BTreeMap::new();
    for (offset, relocation) in section.relocations() {
        if let RelocationTarget::Symbol(index) = relocation.target()
            && let Ok(symbol) = file.symbol_by_index(index)
            && let Some(SectionIndex(section)) = symbol.section_index()
        {
            let address = symbol.address().wrapping_add_signed(relocation.addend());
            targets.insert(offset, (section, address));
        }
    }
    targets
}
