//! Finds the source file of each function and variable in a program's DWARF.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use addr2line::gimli::{self, AttributeValue, EndianSlice, Operation, RunTimeEndian, constants};
use anyhow::Result;
use rlopt_support::files;

use super::profile::{Kind, Piece};

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// Sets the file of each piece that the debug information knows. `section` gives the contents of a
/// section by its name.
pub(super) fn assign<'a>(
    pieces: &mut [Piece],
    section: impl Fn(&'static str) -> Result<Option<Cow<'a, [u8]>>>,
    is_little_endian: bool,
) -> Result<()> {
    let order = if is_little_endian { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let sections =
        gimli::DwarfSections::load(|id| section(id.name()).map(Option::unwrap_or_default))?;
    let dwarf = || sections.borrow(|bytes| EndianSlice::new(bytes, order));
    let (variables, code) = (variables(&dwarf())?, addr2line::Context::from_dwarf(dwarf())?);
    for piece in pieces {
        let file = match piece.kind {
            Kind::Function => {
                // A function may start with inlined code, so the outermost frame counts.
                let (mut frames, mut file) =
                    (code.find_frames(piece.address).skip_all_loads()?, None);
                while let Some(frame) = frames.next()? {
                    file = frame.location.and_then(|location| location.file).or(file);
                }
                file
            }
            Kind::Variable => variables.get(&piece.address).map(String::as_str),
            Kind::Unnamed => None,
        };
        if let Some(file) = file {
            piece.file = Some(files::normalize(file.as_ref()).display().to_string());
        }
    }
    Ok(())
}

/// The source that was compiled for each variable, by the variable's address.
fn variables(dwarf: &gimli::Dwarf<Reader>) -> Result<HashMap<u64, String>> {
    let (mut found, mut headers) = (HashMap::new(), dwarf.units());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let [folder, name] = [unit.comp_dir, unit.name].map(|it| it.map(|it| it.to_string_lossy()));
        let Some(name) = name else { continue };
        // rustc puts the name of the codegen unit after that of the crate's root.
        let name = name.split("/@/").next().unwrap_or_default();
        let source = Path::new(&*folder.unwrap_or_default()).join(name).display().to_string();
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            let location = entry.attr_value(constants::DW_AT_location);
            let Some(AttributeValue::Exprloc(expression)) = location else { continue };
            let address = match expression.operations(unit.encoding()).next() {
                Ok(Some(Operation::Address { address })) => address,
                Ok(Some(Operation::AddressIndex { index })) => dwarf.address(&unit, index)?,
                _ => continue,
            };
            found.entry(address).or_insert_with(|| source.clone());
        }
    }
    Ok(found)
}
