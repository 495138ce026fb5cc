//! Sizes of objects, programs and functions.
//!
//! A linked program's size is that of its image: every allocated byte that the file holds. An
//! object's size is that of its code, constants and unwind tables.

mod unwind;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind, elf};
use rlopt_support::files;
use unwind::{INDEX_ENTRY_BYTES, Location};

use crate::symbol::{SymbolId, symbol_id};

/// What one function adds to a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    /// The size of its code, its unwind entry and its exception table.
    pub bytes: u64,
    /// Whether several modules may have a copy, of which the linker keeps one.
    pub shared: bool,
    has_unwind_entry: bool,
    /// The first of its names. A function with aliases is counted only under this one.
    first_name: SymbolId,
}

/// The sizes in one object file.
#[derive(Clone, Debug, Default)]
pub struct ObjectSize {
    /// The whole file's size.
    pub total: u64,
    unwind_entries: u64,
    /// Each function under each of its names.
    functions: BTreeMap<SymbolId, Function>,
}

impl ObjectSize {
    /// Measures an ELF object or program.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read(path)?).with_context(|| not_elf(path))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let file = object::File::parse(bytes)?;
        let counts = if file.kind() == ObjectKind::Relocatable { is_text } else { is_in_image };
        let total = file.sections().filter(counts).map(|section| section.size()).sum();
        let unwind = unwind::bytes_by_function(&file)?;

        let mut first_names: HashMap<Location, SymbolId> = HashMap::new();
        let mut functions = BTreeMap::new();
        for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let Some(section) = symbol.section_index() else { continue };
            let location = (section.0, symbol.address());
            let name = symbol_id(symbol.name_bytes()?);
            let function = Function {
                bytes: symbol.size() + unwind.get(&location).unwrap_or(&0),
                shared: symbol.is_weak(),
                has_unwind_entry: unwind.contains_key(&location),
                first_name: *first_names.entry(location).or_insert(name),
            };
            functions.insert(name, function);
        }
        Ok(Self { total, unwind_entries: unwind.len() as u64, functions })
    }

    /// Counts a function that was left out of this object, with the size that it has in `other`.
    pub fn add_function_of(&mut self, other: &Self, name: SymbolId) {
        if let Some(&function) = other.function(name) {
            let unwind_entries = u64::from(function.has_unwind_entry);
            self.total += function.bytes - INDEX_ENTRY_BYTES * unwind_entries;
            self.unwind_entries += unwind_entries;
            self.functions.insert(name, function);
        }
    }

    /// Forgets the functions that no other module can have. The totals stay as they are.
    pub fn keep_only_shared_functions(&mut self) {
        self.functions.retain(|_, function| function.shared);
    }

    /// All that the object adds to a program if no other object has any of its functions.
    pub fn linked(&self) -> u64 {
        self.total + self.unwind_entries * INDEX_ENTRY_BYTES
    }

    /// Each function once, under its first name.
    pub fn functions(&self) -> impl Iterator<Item = (SymbolId, &Function)> {
        let all = self.functions.iter().map(|(&name, function)| (name, function));
        all.filter(|(name, function)| function.first_name == *name)
    }

    /// Each function once. One that has several names goes by one of `preferred`, if it can.
    pub fn functions_named(&self, preferred: &HashSet<SymbolId>) -> BTreeMap<SymbolId, Function> {
        let mut by_first_name = BTreeMap::new();
        for (&name, &function) in &self.functions {
            let first_name = function.first_name;
            let (chosen, _) = by_first_name.entry(first_name).or_insert((first_name, function));
            if preferred.contains(&name) && !preferred.contains(chosen) {
                *chosen = name;
            }
        }
        by_first_name.into_values().collect()
    }

    /// All names of its functions. A stripped program has none.
    pub fn names(&self) -> impl Iterator<Item = SymbolId> {
        self.functions.keys().copied()
    }

    /// The function with this name, if the object defines it.
    pub fn function(&self, name: SymbolId) -> Option<&Function> {
        self.functions.get(&name)
    }
}

/// Whether a section is code, or is allocated and read-only.
fn is_text(section: &object::Section) -> bool {
    let SectionFlags::Elf { sh_flags: flags, .. } = section.flags() else { return false };
    flags.contains(elf::SHF_ALLOC)
        && (flags.contains(elf::SHF_EXECINSTR) || !flags.contains(elf::SHF_WRITE))
}

/// Whether a section is allocated and has its bytes in the file, which `.bss` has not.
fn is_in_image(section: &object::Section) -> bool {
    let SectionFlags::Elf { sh_flags: flags, .. } = section.flags() else { return false };
    flags.contains(elf::SHF_ALLOC) && section.file_range().is_some()
}

fn not_elf(path: &Path) -> String {
    format!("{} is not a valid ELF file", path.display())
}

/// The bytes of code of each function in a program, by its symbol. Static functions of one name
/// are added up. A stripped program has none.
pub fn code_by_symbol(path: &Path) -> Result<BTreeMap<String, u64>> {
    let bytes = files::read(path)?;
    let file = object::File::parse(&*bytes).with_context(|| not_elf(path))?;
    let mut by_address: HashMap<u64, (&str, u64)> = HashMap::new();
    for symbol in file.symbols() {
        if symbol.kind() != SymbolKind::Text || symbol.size() == 0 {
            continue;
        }
        // Both sides of a comparison must pick the same of a function's aliases: the least.
        let alias = (symbol.name().unwrap_or_default(), symbol.size());
        let least = by_address.entry(symbol.address()).or_insert(alias);
        *least = alias.min(*least);
    }
    let mut sizes = BTreeMap::new();
    for (name, size) in by_address.into_values() {
        // ThinLTO adds a hash of the module to a local name.
        let name = name.split(".llvm.").next().unwrap_or(name);
        *sizes.entry(name.to_owned()).or_default() += size;
    }
    Ok(sizes)
}
