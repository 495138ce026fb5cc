//! The bytes that unwind tables spend on each function of an object.
//!
//! Only the lengths of the entries are read, never their contents. A full parser such as gimli's
//! refuses the augmentations that AArch64 adds for pointer authentication and memory tagging.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use object::{Object, ObjectSection, SectionIndex};

use super::relocations::{self, Location};

/// The linker adds this many bytes to `.eh_frame_hdr` for each function that has an unwind entry.
pub(super) const INDEX_ENTRY_BYTES: u64 = 8;
/// An entry starts with its length, which does not count that field itself.
const LENGTH_FIELD_BYTES: u64 = 4;

/// A frame description entry of `.eh_frame`.
struct Entry {
    function: Location,
    bytes: u64,
    exception_table: Option<Location>,
}

/// What it takes to unwind through one function.
#[derive(Clone, Copy)]
pub(super) struct Unwinding {
    /// Its entry in `.eh_frame`, its entry in the linker's index, and its exception table.
    pub bytes: u64,
    pub has_exception_table: bool,
}

/// That for the function at each location. A linked program has no relocations, and gives nothing.
pub(super) fn by_function(file: &object::File) -> Result<HashMap<Location, Unwinding>> {
    let entries = entries(file)?;
    let tables: BTreeSet<Location> =
        entries.iter().filter_map(|entry| entry.exception_table).collect();
    let mut found = HashMap::new();
    for entry in entries {
        let table = entry.exception_table.map_or(0, |table| table_bytes(file, &tables, table));
        let bytes = entry.bytes + INDEX_ENTRY_BYTES + table;
        let has_exception_table = entry.exception_table.is_some();
        found.insert(entry.function, Unwinding { bytes, has_exception_table });
    }
    Ok(found)
}

fn entries(file: &object::File) -> Result<Vec<Entry>> {
    let Some(section) = file.section_by_name(".eh_frame") else { return Ok(Vec::new()) };
    let targets = relocations::targets(file, &section);
    let data = section.data()?;
    let word_at = |offset: u64| {
        let bytes = data.get(offset as usize..)?.first_chunk()?;
        Some(if file.is_little_endian() {
            u32::from_le_bytes(*bytes)
        } else {
            u32::from_be_bytes(*bytes)
        })
    };

    let mut entries = Vec::new();
    let mut next = 0;
    while let (Some(length), Some(common_entry)) =
        (word_at(next), word_at(next + LENGTH_FIELD_BYTES))
    {
        let (start, bytes) = (next, LENGTH_FIELD_BYTES + u64::from(length));
        next += bytes;
        // An entry that points to no common entry is one itself, and belongs to no function.
        if common_entry == 0 {
            continue;
        }
        // In an object, the addresses are not filled in yet. An entry's first relocation is its
        // function, and its second, if it has one, is its exception table.
        let mut locations = targets.range(start..start + bytes).map(|(_, &location)| location);
        if let Some(function) = locations.next() {
            entries.push(Entry { function, bytes, exception_table: locations.next() });
        }
    }
    Ok(entries)
}

/// An exception table does not state its size. It runs up to the next one, or to its section's end.
fn table_bytes(file: &object::File, tables: &BTreeSet<Location>, table: Location) -> u64 {
    let (section, start) = table;
    let end = match tables.range((section, start.saturating_add(1))..=(section, u64::MAX)).next() {
        Some(&(_, next)) => next,
        None => file.section_by_index(SectionIndex(section)).map_or(0, |section| section.size()),
    };
    end.saturating_sub(start)
}
