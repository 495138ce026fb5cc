//! Lets any compiler load the plugin, so that the plugin itself can say if it does not fit.
//!
//! The dynamic loader refuses a library that lacks one of its symbols, with a message that means
//! nothing to a user. It accepts a missing weak symbol, and no linker has an option to make
//! references weak. `ffi/llvm/compat/Host.cpp` checks the symbols instead.

use std::mem::{offset_of, size_of};
use std::path::Path;

use anyhow::Result;
use object::elf::{STB_WEAK, Sym64};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

/// Makes each of the plugin's references to a C++ symbol of LLVM weak.
pub(super) fn weaken_llvm_symbols(plugin: &Path) -> Result<()> {
    let bytes = std::fs::read(plugin)?;
    let file = ElfFile64::<Endianness>::parse(&*bytes)?;
    let table = file.section_by_index(file.elf_dynamic_symbol_table().section())?;
    let table_start = table.file_range().map_or(0, |(start, _)| start as usize);

    let mut weakened = bytes.clone();
    for symbol in file.dynamic_symbols() {
        if symbol.is_undefined() && symbol.name()?.contains("4llvm") {
            let entry = table_start + symbol.index().0 * size_of::<Sym64<Endianness>>();
            // The upper half of this byte is the binding, and the lower half is the type.
            let info = &mut weakened[entry + offset_of!(Sym64<Endianness>, st_info)];
            *info = STB_WEAK.0 << 4 | *info & 0xf;
        }
    }
    Ok(std::fs::write(plugin, weakened)?)
}
