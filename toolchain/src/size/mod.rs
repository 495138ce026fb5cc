//! Sizes of objects, programs and functions.
//!
//! A linked program's size is that of its image: every allocated byte that the file holds. An
//! object's size is that of its code, constants and unwind tables. In WebAssembly, the image is the
//! file without its custom sections, and an object's size is that of its code and data.

mod outlined;
mod relocations;
mod unwind;
pub mod wasm;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use object::{
    Architecture, Object, ObjectKind, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind, elf,
};
use outlined::Outlined;
use relocations::Location;
use rlopt_support::{files, fingerprint};
use unwind::INDEX_ENTRY_BYTES;
use wasm::Wasm;

use crate::symbol::{SymbolId, symbol_id};

/// What one function adds to a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    /// The size of its code, its unwind entry and its exception table. In an object, that includes
    /// its share of the outlined functions that it calls.
    pub bytes: u64,
    /// Whether several modules may have a copy, of which the linker keeps one.
    pub shared: bool,
    /// Whether it catches exceptions or cleans up after them. A linker folds no such function.
    pub has_exception_table: bool,
    /// Whether its own module has inlined every use of it. See [`ObjectSize::mark_uncalled`].
    pub is_uncalled: bool,
    /// A hash of its machine code. In an object, that lacks the addresses that it refers to.
    pub code: u64,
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
    /// What an object leaves undefined, or what a program exports.
    interface: Vec<SymbolId>,
}

impl ObjectSize {
    /// Measures an object or a program, in ELF or WebAssembly.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = files::read(path)?;
        let size = if wasm::is_wasm(&bytes) { Self::of_wasm(&bytes) } else { Self::of_elf(&bytes) };
        size.with_context(|| not_valid(path, &bytes))
    }

    fn of_wasm(bytes: &[u8]) -> Result<Self> {
        let file = Wasm::parse(bytes)?;
        let counts = |name| !file.is_object() || ["code", "data"].contains(&name);
        let total = file.sections.iter().filter(|it| counts(it.0)).map(|it| it.1).sum();
        let mut functions = BTreeMap::new();
        for body in &file.bodies {
            let names = Vec::from_iter(body.names.iter().map(|name| symbol_id(name.as_bytes())));
            let function = |first_name| Function {
                bytes: body.place.end - body.place.start,
                shared: body.is_weak,
                has_exception_table: false,
                is_uncalled: false,
                code: fingerprint(body.code),
                has_unwind_entry: false,
                first_name,
            };
            functions.extend(names.iter().map(|&name| (name, function(names[0]))));
        }
        let interface = file.interface.iter().map(|name| symbol_id(name.as_bytes())).collect();
        Ok(Self { total, unwind_entries: 0, functions, interface })
    }

    fn of_elf(bytes: &[u8]) -> Result<Self> {
        let file = object::File::parse(bytes)?;
        let counts = if file.kind() == ObjectKind::Relocatable { is_text } else { is_in_image };
        let total = file.sections().filter(counts).map(|section| section.size()).sum();
        let unwind = unwind::by_function(&file)?;
        let unwind_bytes = |location| unwind.get(&location).map_or(0, |it| it.bytes);
        let outlined = Outlined::find(&file, unwind_bytes)?;

        let mut first_names: HashMap<Location, SymbolId> = HashMap::new();
        let mut functions = BTreeMap::new();
        for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let Some(section) = symbol.section_index() else { continue };
            let location = (section.0, symbol.address());
            if outlined.is_charged(location) {
                continue;
            }
            let name = symbol_id(symbol.name_bytes()?);
            let unwinding = unwind.get(&location);
            let start = code_offset(&file, &symbol);
            let code = file.section_by_index(section)?.data_range(start, symbol.size())?;
            let function = Function {
                bytes: symbol.size() + unwind_bytes(location) + outlined.share(location),
                shared: symbol.is_weak(),
                has_exception_table: unwinding.is_some_and(|it| it.has_exception_table),
                is_uncalled: false,
                code: fingerprint(code.unwrap_or_default()),
                has_unwind_entry: unwinding.is_some(),
                first_name: *first_names.entry(location).or_insert(name),
            };
            functions.insert(name, function);
        }
        let undefined = file.symbols().filter(|symbol| symbol.is_undefined());
        let names = undefined.chain(file.dynamic_symbols()).map(|symbol| symbol.name_bytes());
        let interface = names.map(|name| Ok(symbol_id(name?))).collect::<Result<_>>()?;
        Ok(Self { total, unwind_entries: unwind.len() as u64, functions, interface })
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

    /// Says of each function whether its module has no use for it any more. A function with several
    /// names may be used under any of them, so it is never marked.
    pub fn mark_uncalled(&mut self, is_uncalled: impl Fn(SymbolId) -> bool) {
        let aliases = self.functions.iter().filter(|(name, it)| it.first_name != **name);
        let aliased: HashSet<SymbolId> = aliases.map(|(_, it)| it.first_name).collect();
        for (&name, function) in &mut self.functions {
            function.is_uncalled = is_uncalled(name) && !aliased.contains(&function.first_name);
        }
    }

    /// The symbols that an object needs from others, or that a program shares with others.
    pub fn interface(&self) -> &[SymbolId] {
        &self.interface
    }

    /// For each name of a function, the first name at the same address. In a program, that tells
    /// which functions were folded into one.
    pub fn first_names(&self) -> impl Iterator<Item = (SymbolId, SymbolId)> {
        self.functions.iter().map(|(&name, function)| (name, function.first_name))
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

/// Where a function's code starts. On Arm, the lowest bit of its address marks Thumb code.
pub fn code_offset(file: &object::File, function: &object::Symbol) -> u64 {
    function.address() & !u64::from(file.architecture() == Architecture::Arm)
}

/// Whether a section is code, or is allocated and read-only.
fn is_text(section: &object::Section) -> bool {
    let SectionFlags::Elf { sh_flags: flags, .. } = section.flags() else { return false };
    flags.contains(elf::SHF_ALLOC)
        && (flags.contains(elf::SHF_EXECINSTR) || !flags.contains(elf::SHF_WRITE))
}

/// Whether a section is allocated and has its bytes in the file, which `.bss` has not.
pub fn is_in_image(section: &object::Section) -> bool {
    let SectionFlags::Elf { sh_flags: flags, .. } = section.flags() else { return false };
    flags.contains(elf::SHF_ALLOC) && section.file_range().is_some()
}

/// The message for a file that cannot be measured.
pub fn not_valid(path: &Path, bytes: &[u8]) -> String {
    let format = if wasm::is_wasm(bytes) { "WebAssembly" } else { "ELF" };
    format!("{} is not a valid {format} file", path.display())
}
