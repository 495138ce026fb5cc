//! Files of every released format version still load, and give the bits that they always gave, on
//! every CPU. A fixture is written once, when its version is new, and is never changed.
//!
//! `NAME.rlopt` is run on the rows in `NAME.f32`, or else on those in `rows.f32`, and `NAME.crc`
//! has the digests of its outputs.

use std::fs;
use std::path::PathBuf;

use rlopt::format::{self, Kind, VERSION};
use rlopt::{MappedFile, Model};
use rlopt_export::compile;

use crate::networks::*;

const ROWS: usize = 12;

fn folder(version: u32) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../tests/fixtures", &format!("model-v{version}")].iter().collect()
}

/// The CRC-32 of the outputs for each row.
fn digests(file: &[u8], rows: &[u8]) -> String {
    let values: Vec<f32> =
        rows.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    let digest = |row| {
        let outputs = run_everywhere(file, row).concat();
        let padded =
            [&[0; format::CHECKSUM_START], bytemuck::cast_slice::<_, u8>(&outputs)].concat();
        format!("{:08x}\n", format::checksum(&padded))
    };
    values.chunks(values.len() / ROWS).map(digest).collect()
}

#[test]
fn stored_models_give_their_stored_bits() {
    let mut kinds = Vec::new();
    for version in 1..=VERSION {
        let paths = folder(version).read_dir().unwrap().map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| path.extension().unwrap() == "rlopt") {
            let rows = fs::read(path.with_extension("f32"));
            let rows = rows.or_else(|_| fs::read(path.with_file_name("rows.f32"))).unwrap();
            // SAFETY: nothing writes to the fixtures.
            let file = unsafe { MappedFile::open(&path) }.unwrap();
            let expected = fs::read_to_string(path.with_extension("crc")).unwrap();
            assert_eq!(digests(&file, &rows), expected, "{}", path.display());
            let ops = Model::load(&file).unwrap().ops();
            assert_eq!(format::version(ops), version);
            kinds.extend(ops.iter().map(|op| op.kind));
        }
    }
    assert!((1..).map_while(Kind::from_code).all(|kind| kinds.contains(&(kind as u32))));
}

#[test]
#[ignore = "writes the fixtures that the newest format version lacks"]
fn write_fixtures() {
    fs::create_dir_all(folder(VERSION)).unwrap();
    let random = &mut random(4);
    for Example { name, graph, arithmetic, rows } in examples() {
        let file = compile(&graph, arithmetic, &rows).unwrap();
        let exists = folder(VERSION).join(&name).with_extension("rlopt").exists();
        if exists || format::version(Model::load(&file).unwrap().ops()) < VERSION {
            continue;
        }
        let spoiled = |(index, row): (usize, &Vec<f32>)| {
            spoil(random, row.clone(), if index < 4 { u32::MAX } else { 20 })
        };
        let rows: Vec<f32> = rows[..ROWS].iter().enumerate().flat_map(spoiled).collect();
        let (path, rows) = (folder(VERSION).join(name), bytemuck::cast_slice(&rows));
        fs::write(path.with_extension("rlopt"), &*file).unwrap();
        fs::write(path.with_extension("f32"), rows).unwrap();
        fs::write(path.with_extension("crc"), digests(&file, rows)).unwrap();
    }
}
