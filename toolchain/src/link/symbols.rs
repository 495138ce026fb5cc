//! Lists the symbols that a link's input defines.

use std::path::Path;

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol, SymbolScope};
use rlopt_support::files;

use super::bitcode;

/// A symbol that other modules can use.
pub(super) struct Definition {
    pub name: Vec<u8>,
    /// Whether a shared library would export it, which it does unless the symbol is hidden.
    pub is_exported: bool,
}

/// The symbols that an object or a bitcode file defines for other modules, and not weakly.
pub(super) fn strong_definitions(path: &Path) -> Result<Vec<Definition>> {
    let bytes = files::read(path)?;
    if bitcode::is_bitcode(&bytes) {
        return bitcode::strong_definitions(&bytes);
    }
    let mut definitions = Vec::new();
    for symbol in object::File::parse(&*bytes).context("it is not an ELF file")?.symbols() {
        if symbol.is_global() && !symbol.is_weak() && symbol.section_index().is_some() {
            let is_exported = symbol.scope() == SymbolScope::Dynamic;
            definitions.push(Definition { name: symbol.name_bytes()?.into(), is_exported });
        }
    }
    Ok(definitions)
}
