//! Reads the symbol table that LLVM appends to a bitcode file for linkers.
//!
//! `llvm-nm` prints the same table, but it is not installed with clang. The layout is that of
//! `llvm/Object/IRSymtab.h`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::symbols::Definition;

const MAGIC: &[u8] = b"BC\xc0\xde";
const STRINGS_BLOCK: usize = 23;
const SYMBOLS_BLOCK: usize = 25;

/// The layout's version, which is the table's first word. It is the same from LLVM 18 to 22.
const VERSION: usize = 3;
/// The words of the table's header that hold the offset and the number of its symbols.
const SYMBOLS_OFFSET_WORD: usize = 7;
const SYMBOL_COUNT_WORD: usize = 8;
/// A symbol starts with the offset and the length of its name, and ends with its flags.
const SYMBOL_WORDS: usize = 6;

const HIDDEN: usize = 1;
const UNDEFINED: usize = 1 << 3;
const WEAK: usize = 1 << 4;
const COMMON: usize = 1 << 5;
const GLOBAL: usize = 1 << 10;
/// This flag marks what only LLVM sees, such as `llvm.global_ctors`.
const FORMAT_SPECIFIC: usize = 1 << 11;

pub(super) fn is_bitcode(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}

pub(super) fn is_bitcode_file(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && is_bitcode(&start)
}

/// The symbols that a file defines.
pub(super) fn definitions(file: &[u8]) -> Result<Vec<Definition>> {
    let blobs = blob(file, SYMBOLS_BLOCK).zip(blob(file, STRINGS_BLOCK));
    let (table, strings) = blobs.context("its bitcode has no symbol table")?;
    ensure!(word(table, 0) == Some(VERSION), "its symbol table needs a newer rlopt");
    read_table(table, strings).context("its symbol table is damaged")
}

fn read_table(table: &[u8], strings: &[u8]) -> Option<Vec<Definition>> {
    let symbols = table.get(word(table, SYMBOLS_OFFSET_WORD)?..)?;
    let mut definitions = Vec::new();
    for symbol in symbols.chunks(4 * SYMBOL_WORDS).take(word(table, SYMBOL_COUNT_WORD)?) {
        let flags = word(symbol, SYMBOL_WORDS - 1)?;
        if flags & (UNDEFINED | FORMAT_SPECIFIC) == 0 {
            let (offset, length) = (word(symbol, 0)?, word(symbol, 1)?);
            let name = strings.get(offset..)?.get(..length)?.into();
            let is_strong = flags & (GLOBAL | WEAK | COMMON) == GLOBAL;
            definitions.push(Definition { name, is_strong, is_exported: flags & HIDDEN == 0 });
        }
    }
    Some(definitions)
}

/// The bytes that a top-level block holds as its only record, and any padding after them.
fn blob(file: &[u8], block_id: usize) -> Option<&[u8]> {
    // A block starts with a word that has its id from bit 2 on, and with its length in words.
    let mut rest = file.strip_prefix(MAGIC)?;
    while (word(rest, 0)? >> 2) & 0xff != block_id {
        rest = rest.get(8 + 4 * word(rest, 1)?..)?;
    }
    let block = rest.get(8..8 + 4 * word(rest, 1)?)?;

    // 24 bits describe the record. Its length follows in groups of 6 bits, whose highest bit says
    // that there is another group. The bytes start at the next word.
    let bits = u64::from_le_bytes(*block.first_chunk()?);
    let end_of_length = (30..64).step_by(6).find(|end: &usize| (bits >> (end - 1)) & 1 == 0)?;
    block.get(4 * end_of_length.div_ceil(32)..)
}

/// One of the 32-bit words that the bytes consist of.
fn word(bytes: &[u8], index: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(4 * index..)?.first_chunk()?) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiler::Toolchain;

    #[test]
    fn strong_definitions_are_told_apart_and_a_cut_file_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let source = r#"extern "C" { int undefined(); [[gnu::visibility("hidden")]] int variable = undefined();
            inline int shared() { return 1; } static int local() { return 2; }
            [[gnu::weak]] int weak() { return 3; } int function() { return shared() + local(); } }"#;
        std::fs::write(folder.path().join("a.cpp"), source).unwrap();
        let compilers = Toolchain::candidates();
        assert!(!compilers.is_empty());
        for clang in compilers.iter().filter_map(|clang| Toolchain::find(Some(clang)).ok()) {
            for lto in ["-flto=thin", "-flto=full"] {
                let mut command = clang.command(folder.path());
                assert!(command.args([lto, "-c", "a.cpp"]).status().unwrap().success());
                let file = std::fs::read(folder.path().join("a.o")).unwrap();
                let mut found = definitions(&file).unwrap();
                assert!(found.iter().any(|it| it.name == b"weak"));
                found.retain(|it| it.is_strong);
                let found = Vec::from_iter(found.iter().map(|it| (&it.name[..], it.is_exported)));
                assert_eq!(found, [(&b"function"[..], true), (&b"variable"[..], false)]);
                for length in 0..file.len() - 8 {
                    assert!(definitions(&file[..length]).is_err(), "{length}");
                }
            }
        }
    }
}
