//! A pack: the file in which the plugin finds each module's rules by the module's key.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use rlopt_library::Library;
use rlopt_support::files;
use rlopt_toolchain::plugin::protocol::common::{PACK_MAGIC, PACK_VERSION, PackEntry, PackHeader};

use crate::rules::Rules;
use crate::tuned_modules;

/// A pack's contents.
pub struct Pack {
    /// The number of modules in it.
    pub modules: usize,
    /// Its file's bytes.
    pub bytes: Vec<u8>,
}

impl Pack {
    /// Packs the tuned modules of the library in `folder`.
    pub fn of_library(folder: &Path) -> Result<Self> {
        let modules = tuned_modules::latest(&Library::open(folder)?, None)?;
        ensure!(
            !modules.is_empty(),
            "{} has no tuned modules; `rlopt tune` adds them",
            folder.display()
        );
        Ok(Self { modules: modules.len(), bytes: encode(&modules)? })
    }

    /// Writes the file. It replaces only another pack, of any version.
    pub fn write(&self, path: &Path) -> Result<()> {
        let is_pack = |bytes: &[u8]| bytes.starts_with(PACK_MAGIC.as_bytes());
        files::ensure_replaceable(path, is_pack, "is not a pack")?;
        files::write(path, &self.bytes)
    }
}

/// The bytes of a pack that has these rules for the modules with these keys.
pub fn encode(modules: &BTreeMap<u64, Rules>) -> Result<Vec<u8>> {
    let rules_start = size_of::<PackHeader>() + size_of::<PackEntry>() * modules.len();
    let (mut index, mut all_rules) = (Vec::new(), Vec::new());
    for (&key, rules) in modules {
        let bytes = rules.to_bytes();
        index.push(PackEntry {
            key,
            offset: (rules_start + all_rules.len()) as u64,
            size: bytes.len().try_into()?,
            checksum: crc32fast::hash(&bytes),
        });
        all_rules.extend(bytes);
    }
    let index: &[u8] = bytemuck::cast_slice(&index);
    let header = PackHeader {
        magic: PACK_MAGIC.as_bytes().try_into()?,
        version: PACK_VERSION,
        modules: modules.len().try_into()?,
        size: (rules_start + all_rules.len()) as u64,
        index_checksum: crc32fast::hash(index),
        reserved: 0,
    };
    Ok([bytemuck::bytes_of(&header), index, &all_rules].concat())
}
