//! TensorFlow's container: each record is a length, its checksum, the bytes, and their checksum.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use crc::{CRC_32_ISCSI, Crc, Table};

const MAX_RECORD: u64 = 1 << 30;

fn checksum(bytes: &[u8]) -> [u8; 4] {
    static CASTAGNOLI: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);
    CASTAGNOLI.checksum(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// Whether a file starts with a record's length and its checksum.
pub fn is_start(bytes: &[u8]) -> bool {
    bytes.get(8..12).is_some_and(|stored| stored == checksum(&bytes[..8]))
}

pub fn append(file: &mut Vec<u8>, record: &[u8]) {
    for part in [&(record.len() as u64).to_le_bytes(), record] {
        file.extend(part);
        file.extend(checksum(part));
    }
}

/// The next record, or none at the end.
pub fn next(file: &mut impl Read) -> Result<Option<Vec<u8>>> {
    let mut checked = |size: u64| {
        let mut bytes = Vec::new();
        if file.by_ref().take(size + 4).read_to_end(&mut bytes)? == 0 {
            return Ok(None);
        }
        ensure!(bytes.len() as u64 == size + 4, "it is cut short");
        ensure!(bytes.split_off(size as usize) == checksum(&bytes), "its checksum does not match");
        Ok(Some(bytes))
    };
    let Some(length) = checked(8)? else { return Ok(None) };
    let length = u64::from_le_bytes(length[..].try_into()?);
    ensure!(length <= MAX_RECORD, "it is larger than the limit of 1 GiB");
    Ok(Some(checked(length)?.context("it is cut short")?))
}
