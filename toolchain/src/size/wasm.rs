//! Reads WebAssembly: a module that a linker has made, or an object for one.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result};
use wasmparser::{KnownCustom, Linking, Name, Parser, Payload, SymbolFlags, SymbolInfo, TypeRef};

/// The magic number and the version.
const HEADER_BYTES: u64 = 8;

/// The sections' names, by their ids. The id 0 is that of the custom sections, which hold names and
/// debug information. No engine needs those, so they are not part of the image.
const SECTION_NAMES: [&str; 14] = [
    "header",
    "type",
    "import",
    "function",
    "table",
    "memory",
    "global",
    "export",
    "start",
    "element",
    "code",
    "data",
    "datacount",
    "tag",
];

/// Whether a file is WebAssembly.
pub fn is_wasm(file: &[u8]) -> bool {
    file.starts_with(b"\0asm")
}

/// The code of one function.
pub struct Body<'a> {
    /// Its names. It has several if it has aliases, and none in a stripped module.
    pub names: Vec<&'a str>,
    /// Its place in the code section, with the length in front of it.
    pub place: Range<u64>,
    /// Its locals and its instructions.
    pub code: &'a [u8],
    /// Whether several objects may have a copy.
    pub is_weak: bool,
}

/// A function or a variable in an object's symbol table.
pub struct Symbol<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its binding and its visibility.
    pub flags: SymbolFlags,
}

/// The parts of one file.
#[derive(Default)]
pub struct Wasm<'a> {
    /// The name and the size of each section of the image, with its own header.
    pub sections: Vec<(&'static str, u64)>,
    /// The contents of each custom section, by its name.
    pub custom_sections: HashMap<&'a str, &'a [u8]>,
    /// The functions that it defines.
    pub bodies: Vec<Body<'a>>,
    /// The symbols, if it is an object.
    pub symbols: Vec<Symbol<'a>>,
    /// The names that it imports or exports.
    pub interface: Vec<&'a str>,
    imported_functions: u32,
}

impl<'a> Wasm<'a> {
    /// Reads a file. It does not validate the code.
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let mut wasm = Self { sections: vec![(SECTION_NAMES[0], HEADER_BYTES)], ..Self::default() };
        let (mut section_start, mut contents_start) = (HEADER_BYTES, 0);
        for payload in Parser::new(0).parse_all(file) {
            let payload = payload?;
            if let Some((id, contents)) = payload.as_section() {
                if id != 0 {
                    let name =
                        SECTION_NAMES.get(usize::from(id)).context("a section is unknown")?;
                    wasm.sections.push((name, contents.end - section_start));
                }
                (section_start, contents_start) = (contents.end, contents.start);
            }
            match payload {
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        let import = import?;
                        wasm.imported_functions += u32::from(matches!(import.ty, TypeRef::Func(_)));
                        wasm.interface.push(import.name);
                    }
                }
                Payload::ExportSection(exports) => {
                    for export in exports {
                        wasm.interface.push(export?.name);
                    }
                }
                Payload::CodeSectionEntry(body) => {
                    let Range { start, end } = body.range();
                    let length_bytes = u64::from((end - start).max(1).ilog2() / 7 + 1);
                    let place = start - length_bytes - contents_start..end - contents_start;
                    let code = body.as_bytes();
                    wasm.bodies.push(Body { names: Vec::new(), place, code, is_weak: false });
                }
                Payload::CustomSection(section) => {
                    wasm.custom_sections.insert(section.name(), section.data());
                    wasm.read_names(section.as_known())?;
                }
                _ => {}
            }
        }
        Ok(wasm)
    }

    /// The size of the file without its custom sections, which is what `--strip-all` leaves.
    pub fn image(&self) -> u64 {
        self.sections.iter().map(|(_, bytes)| bytes).sum()
    }

    /// Whether it is an object, and not a linked module.
    pub fn is_object(&self) -> bool {
        self.custom_sections.contains_key("linking")
    }

    /// A linked module names its functions in one custom section, and an object in another.
    fn read_names(&mut self, section: KnownCustom<'a>) -> Result<()> {
        match section {
            KnownCustom::Name(parts) => {
                for part in parts {
                    let Name::Function(names) = part? else { continue };
                    for naming in names {
                        let naming = naming?;
                        self.name_function(naming.index, naming.name, false);
                    }
                }
            }
            KnownCustom::Linking(parts) => {
                for part in parts {
                    let Linking::SymbolTable(symbols) = part? else { continue };
                    for symbol in symbols {
                        match symbol? {
                            SymbolInfo::Func { flags, index, name: Some(name) } => {
                                let is_weak = flags.contains(SymbolFlags::BINDING_WEAK);
                                self.name_function(index, name, is_weak);
                                self.symbols.push(Symbol { name, flags });
                            }
                            SymbolInfo::Data { flags, name, .. } => {
                                self.symbols.push(Symbol { name, flags });
                            }
                            _ => {}
                        }
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The imported functions have the first indices.
    fn name_function(&mut self, index: u32, name: &'a str, is_weak: bool) {
        let own = index.checked_sub(self.imported_functions);
        if let Some(body) = own.and_then(|own| self.bodies.get_mut(own as usize)) {
            body.names.push(name);
            body.is_weak |= is_weak;
        }
    }
}
