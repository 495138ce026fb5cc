//! Lists the symbols that a link's input defines.

use std::path::Path;

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol, SymbolScope};
use rlopt_support::files;

use wasmparser::SymbolFlags;

use super::bitcode;
use crate::size::wasm::{self, Wasm};

/// A function or a variable that a module defines.
pub(super) struct Definition {
    pub name: Vec<u8>,
    /// Whether it is there for other modules, and not weakly.
    pub is_strong: bool,
    /// Whether a shared library would export it, which it does unless the symbol is hidden.
    pub is_exported: bool,
}

/// The names of all that an object or a bitcode file defines.
pub fn defined_symbols(path: &Path) -> Result<Vec<String>> {
    Ok(definitions(path)?.iter().map(|it| String::from_utf8_lossy(&it.name).into()).collect())
}

/// The symbols that an object or a bitcode file defines.
pub(super) fn definitions(path: &Path) -> Result<Vec<Definition>> {
    let bytes = files::read(path)?;
    if bitcode::is_bitcode(&bytes) {
        return bitcode::definitions(&bytes);
    }
    let mut definitions = Vec::new();
    if wasm::is_wasm(&bytes) {
        for wasm::Symbol { name, flags } in Wasm::parse(&bytes)?.symbols {
            let is_strong =
                !flags.intersects(SymbolFlags::BINDING_LOCAL | SymbolFlags::BINDING_WEAK);
            let is_exported = !flags.contains(SymbolFlags::VISIBILITY_HIDDEN);
            if !flags.contains(SymbolFlags::UNDEFINED) {
                definitions.push(Definition { name: name.into(), is_strong, is_exported });
            }
        }
        return Ok(definitions);
    }
    for symbol in object::File::parse(&*bytes).context("it is not an ELF file")?.symbols() {
        if symbol.section_index().is_some() {
            let is_strong = symbol.is_global() && !symbol.is_weak();
            let is_exported = symbol.scope() == SymbolScope::Dynamic;
            definitions.push(Definition {
                name: symbol.name_bytes()?.into(),
                is_strong,
                is_exported,
            });
        }
    }
    Ok(definitions)
}
