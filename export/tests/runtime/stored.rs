//! Files of every released format version still load, and give the bits that they always gave, on
//! every CPU. A fixture is written once, when its version is new, and is never changed.

use std::fs;
use std::path::PathBuf;

use rlopt::format::{Kind, VERSION};
use rlopt::{MappedFile, Model};
use rlopt_export::{Precision, compile};

use crate::networks::*;

const ROWS: usize = 12;

fn fixture(version: u32, name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../tests/fixtures", &format!("model-v{version}"), name]
        .iter()
        .collect()
}

/// The CRC-32 of the outputs for each row.
fn digests(file: &[u8], rows: &[u8]) -> String {
    let values: Vec<f32> =
        rows.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    let digest = |row| {
        let outputs = run_everywhere(file, row).concat();
        let padded =
            [&[0; rlopt::format::CHECKSUM_START], bytemuck::cast_slice::<_, u8>(&outputs)].concat();
        format!("{:08x}\n", rlopt::format::checksum(&padded))
    };
    values.chunks(values.len() / ROWS).map(digest).collect()
}

#[test]
fn stored_models_give_their_stored_bits() {
    for version in 1..=VERSION {
        let rows = fs::read(fixture(version, "rows.f32")).unwrap();
        let mut kinds = Vec::new();
        for precision in Precision::ALL {
            // SAFETY: nothing writes to the fixtures.
            let file = unsafe { MappedFile::open(fixture(version, &format!("{precision}.rlopt"))) }
                .unwrap();
            let expected =
                fs::read_to_string(fixture(version, &format!("{precision}.crc"))).unwrap();
            assert_eq!(digests(&file, &rows), expected, "{precision}");
            kinds.extend(Model::load(&file).unwrap().ops().iter().map(|op| op.kind));
        }
        if version == VERSION {
            assert!((1..).map_while(Kind::from_code).all(|kind| kinds.contains(&(kind as u32))));
        }
    }
}

#[test]
#[ignore = "writes the fixtures of a new format version"]
fn write_fixtures() {
    fs::create_dir(fixture(VERSION, "")).expect("this version has no fixtures yet");
    let random = &mut random(4);
    let clean: Vec<_> = (0..ROWS).map(|_| every_operation_row(random)).collect();
    let spoiled = |(index, row): (usize, &Vec<f32>)| {
        spoil(random, row.clone(), if index < 4 { u32::MAX } else { 20 })
    };
    let rows: Vec<f32> = clean.iter().enumerate().flat_map(spoiled).collect();
    fs::write(fixture(VERSION, "rows.f32"), bytemuck::cast_slice(&rows)).unwrap();
    for precision in Precision::ALL {
        let file = compile(&every_operation().unwrap(), precision, &clean).unwrap();
        fs::write(fixture(VERSION, &format!("{precision}.rlopt")), &*file).unwrap();
        fs::write(
            fixture(VERSION, &format!("{precision}.crc")),
            digests(&file, bytemuck::cast_slice(&rows)),
        )
        .unwrap();
    }
}
