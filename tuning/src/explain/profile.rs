//! Assigns each byte of a program's image to a section, a symbol and a source file.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolKind};
use rlopt_support::files;
use rlopt_support::progress::note;
use rlopt_toolchain::size::wasm::{self, Wasm};
use rlopt_toolchain::size::{code_offset, is_in_image, not_valid};
use serde::Serialize;

use super::sources;

/// What some bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The code of a function.
    Function,
    /// The contents of a variable or a constant.
    Variable,
    /// All that no symbol covers in one section, such as strings, unwind tables and padding.
    Unnamed,
}

/// Some bytes of an image.
pub(crate) struct Piece {
    pub kind: Kind,
    pub section: String,
    /// Its symbols, sorted. It has several if functions were folded into it.
    pub symbols: Vec<String>,
    pub file: Option<String>,
    /// Where it starts, as debug information counts.
    pub address: u64,
    pub bytes: u64,
}

/// A program's image, in pieces that do not overlap.
pub struct Profile {
    pub(crate) pieces: Vec<Piece>,
}

impl Profile {
    /// Reads a linked program, in ELF or WebAssembly.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = files::read(path)?;
        let invalid = || not_valid(path, &bytes);
        let name = path.display();
        let (pieces, debug_information);
        if wasm::is_wasm(&bytes) {
            let file = Wasm::parse(&bytes).with_context(invalid)?;
            ensure!(!file.is_object(), "{name} is an object, and not a linked program");
            let mut found = of_wasm(&file);
            let section = |name| Ok(file.custom_sections.get(name).map(|&data| data.into()));
            debug_information = sources::assign(&mut found, section, true);
            pieces = found;
        } else {
            let file = object::File::parse(&*bytes).with_context(invalid)?;
            let is_linked = file.kind() != ObjectKind::Relocatable;
            ensure!(is_linked, "{name} is an object, and not a linked program");
            ensure!(file.sections().next().is_some(), "{name} has no section headers to measure");
            let mut found = of_elf(&file, bytes.len() as u64).with_context(invalid)?;
            let section = |name| {
                Ok(file.section_by_name(name).map(|it| it.uncompressed_data()).transpose()?)
            };
            debug_information = sources::assign(&mut found, section, file.is_little_endian());
            pieces = found;
        }
        if let Err(error) = debug_information {
            note(format!("warning: {name}: its debug information cannot be read: {error:#}"));
        }
        Ok(Self { pieces })
    }

    /// The size of the image.
    pub fn image(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.bytes).sum()
    }

    /// Gives a source file to each piece that has none, if `files` has one for a symbol of it.
    pub(crate) fn fill_in_files(&mut self, files: &HashMap<String, String>) {
        for piece in self.pieces.iter_mut().filter(|piece| piece.file.is_none()) {
            piece.file = piece.symbols.iter().find_map(|it| files.get(plain_name(it))).cloned();
        }
    }
}

/// A symbol without what differs from link to link. ThinLTO adds a hash of the module to a local
/// name, and full LTO may add a number.
pub(crate) fn plain_name(symbol: &str) -> &str {
    let name = symbol.split(".llvm.").next().unwrap_or(symbol);
    let numbered = name.rsplit_once('.').filter(|(_, end)| end.parse::<u32>().is_ok());
    numbered.map_or(name, |(start, _)| start)
}

fn unnamed(section: &str, bytes: u64) -> Option<Piece> {
    let (kind, section) = (Kind::Unnamed, section.into());
    (bytes > 0).then_some(Piece {
        kind,
        section,
        symbols: Vec::new(),
        file: None,
        address: 0,
        bytes,
    })
}

fn of_wasm(file: &Wasm) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for body in file.bodies.iter().filter(|body| !body.names.is_empty()) {
        pieces.push(Piece {
            kind: Kind::Function,
            section: "code".into(),
            symbols: body.names.iter().map(|&name| name.into()).collect(),
            file: None,
            // Debug information has no line for a function's length, nor for its locals.
            address: body.place.end - 1,
            bytes: body.place.end - body.place.start,
        });
    }
    let named: u64 = pieces.iter().map(|piece| piece.bytes).sum();
    for &(name, bytes) in &file.sections {
        pieces.extend(unnamed(
            name,
            if name == "code" { bytes.saturating_sub(named) } else { bytes },
        ));
    }
    pieces
}

fn of_elf(file: &object::File, file_size: u64) -> Result<Vec<Piece>> {
    let mut by_section = symbols_by_section(file)?;
    let mut pieces = Vec::<Piece>::new();
    for section in file.sections().filter(is_in_image) {
        ensure!(section.size() <= file_size, "a section is larger than the file");
        let name = String::from_utf8_lossy(section.name_bytes()?);
        let mut symbols = by_section.remove(&section.index().0).unwrap_or_default();
        symbols.sort_by(|a, b| (a.address, &a.symbols).cmp(&(b.address, &b.symbols)));
        let section_end = section.address().saturating_add(section.size());
        let (first, mut covered_to, mut named) = (pieces.len(), section.address(), 0);
        for mut symbol in symbols {
            if let Some(last) = pieces[first..].last_mut().filter(|it| it.address == symbol.address)
            {
                last.symbols.append(&mut symbol.symbols);
                continue;
            }
            // Where symbols overlap, the bytes go to the one that starts first.
            let end = symbol.address.saturating_add(symbol.bytes).min(section_end);
            symbol.bytes = end.saturating_sub(symbol.address.max(covered_to));
            if symbol.bytes > 0 {
                (covered_to, named) = (end, named + symbol.bytes);
                pieces.push(Piece { section: name.to_string(), ..symbol });
            }
        }
        pieces.extend(unnamed(&name, section.size() - named));
    }
    Ok(pieces)
}

/// A piece for each symbol that has a size, by the index of its section. A stripped program still
/// has the symbols that it exports.
fn symbols_by_section(file: &object::File) -> Result<HashMap<usize, Vec<Piece>>> {
    let table = if file.symbol_table().is_some() { file.symbols() } else { file.dynamic_symbols() };
    let (mut by_section, mut source) = (HashMap::<_, Vec<_>>::new(), None);
    for symbol in table {
        let name = String::from_utf8_lossy(symbol.name_bytes()?).into_owned();
        let (kind, address) = match symbol.kind() {
            SymbolKind::Text => (Kind::Function, code_offset(file, &symbol)),
            SymbolKind::Data => (Kind::Variable, symbol.address()),
            // The local symbols of an object follow the name of its source. Full LTO loses that.
            SymbolKind::File => {
                source = (!name.is_empty() && !name.ends_with(".o")).then_some(name);
                continue;
            }
            _ => continue,
        };
        let Some(section) = symbol.section_index().filter(|_| symbol.size() > 0) else { continue };
        by_section.entry(section.0).or_default().push(Piece {
            kind,
            section: String::new(),
            symbols: vec![name],
            file: source.clone().filter(|_| symbol.is_local()),
            address,
            bytes: symbol.size(),
        });
    }
    Ok(by_section)
}
