//! A pack: the file in which the plugin finds each module's rules, by the module's key or else by
//! its functions.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt_library::Library;
use rlopt_support::files;
use rlopt_toolchain::plugin::protocol::common::{
    PACK_FUNCTIONS_KEY, PACK_MAGIC, PACK_VERSION, PackEntry, PackFunction, PackHeader,
};

use crate::rules::Rules;
use crate::tuned_modules;

const DAMAGED: &str = "the pack is damaged";

/// One module of a pack.
#[derive(Clone, Default)]
pub struct TunedModule {
    /// Its decisions.
    pub rules: Rules,
    /// By these it is recognized after an edit. rlopt 0.1 stored none.
    pub functions: Vec<PackFunction>,
    /// Of two modules that fit an edit equally well, the plugin takes the one in which this is higher.
    pub recency: usize,
}

/// A pack's contents.
#[derive(Clone, Default)]
pub struct Pack {
    /// Its modules, by key.
    pub modules: BTreeMap<u64, TunedModule>,
}

impl Pack {
    /// Packs the tuned modules of the library in `folder`.
    pub fn of_library(folder: &Path) -> Result<Self> {
        let pack = tuned_modules::latest(&Library::open(folder)?, None)?;
        ensure!(
            !pack.modules.is_empty(),
            "{} has no tuned modules; `rlopt tune` adds them",
            folder.display()
        );
        Ok(pack)
    }

    /// A pack that has these rules for the modules with these keys, and recognizes no edits.
    pub fn of_rules(rules: impl IntoIterator<Item = (u64, Rules)>) -> Self {
        let module = |(key, rules)| (key, TunedModule { rules, ..TunedModule::default() });
        Self { modules: rules.into_iter().map(module).collect() }
    }

    /// Reads a file.
    pub fn read(path: &Path) -> Result<Self> {
        Self::decode(&files::read(path)?).with_context(|| path.display().to_string())
    }

    /// Fails if there is a file at `path` that is not a pack, of any version.
    pub fn ensure_replaceable(path: &Path) -> Result<()> {
        let is_pack = |bytes: &[u8]| bytes.starts_with(PACK_MAGIC.as_bytes());
        files::ensure_replaceable(path, is_pack, "is not a pack")
    }

    /// Writes the file, and returns its size. It replaces only another pack.
    pub fn write(&self, path: &Path) -> Result<usize> {
        Self::ensure_replaceable(path)?;
        let bytes = self.encode()?;
        files::write(path, &bytes).map(|()| bytes.len())
    }

    /// Its file's bytes.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut parts = BTreeMap::new();
        let mut functions = Vec::new();
        for (position, (&key, module)) in self.modules.iter().enumerate() {
            parts.insert(key, module.rules.to_bytes());
            // The list of functions is the index's first entry.
            let module_position = u32::try_from(position + 1)?;
            let placed = |it: &PackFunction| PackFunction { module: module_position, ..*it };
            functions.extend(module.functions.iter().map(|it| (placed(it), module.recency)));
        }
        if !functions.is_empty() {
            functions.sort_by_key(|&(function, recency)| (function.symbol, usize::MAX - recency));
            let list = Vec::from_iter(functions.into_iter().map(|(function, _)| function));
            parts.insert(PACK_FUNCTIONS_KEY, bytemuck::cast_slice(&list).into());
        }

        let start = size_of::<PackHeader>() + size_of::<PackEntry>() * parts.len();
        let (mut index, mut contents) = (Vec::new(), Vec::new());
        for (&key, bytes) in &parts {
            index.push(PackEntry {
                key,
                offset: (start + contents.len()) as u64,
                size: bytes.len().try_into()?,
                checksum: crc32fast::hash(bytes),
            });
            contents.extend_from_slice(bytes);
        }
        let index: &[u8] = bytemuck::cast_slice(&index);
        let header = PackHeader {
            magic: PACK_MAGIC.as_bytes().try_into()?,
            version: PACK_VERSION,
            modules: parts.len().try_into()?,
            size: (start + contents.len()) as u64,
            index_checksum: crc32fast::hash(index),
            reserved: 0,
        };
        Ok([bytemuck::bytes_of(&header), index, &contents].concat())
    }

    fn decode(file: &[u8]) -> Result<Self> {
        ensure!(file.starts_with(PACK_MAGIC.as_bytes()), "it is not a pack");
        let (header, rest) = file.split_at_checked(size_of::<PackHeader>()).context(DAMAGED)?;
        let PackHeader { version, modules, size, index_checksum, .. } =
            bytemuck::pod_read_unaligned(header);
        ensure!(version == PACK_VERSION, "pack version {version} needs a newer rlopt");
        let index = rest.get(..modules as usize * size_of::<PackEntry>()).context(DAMAGED)?;
        ensure!(size == file.len() as u64 && crc32fast::hash(index) == index_checksum, DAMAGED);

        let index: Vec<PackEntry> = records(index)?;
        // Parts that overlap could make a small file cost any amount of memory.
        ensure!(index.iter().map(|entry| u64::from(entry.size)).sum::<u64>() <= size, DAMAGED);
        let (mut pack, mut functions) = (Self::default(), Vec::<PackFunction>::new());
        for entry in &index {
            let bytes =
                file.get(entry.offset as usize..).and_then(|it| it.get(..entry.size as usize));
            let bytes =
                bytes.filter(|it| crc32fast::hash(it) == entry.checksum).context(DAMAGED)?;
            if entry.key == PACK_FUNCTIONS_KEY {
                functions = records(bytes)?;
            } else {
                pack.modules.entry(entry.key).or_default().rules = Rules::of(records(bytes)?);
            }
        }
        for function in functions {
            let key = index.get(function.module as usize).context(DAMAGED)?.key;
            pack.modules.get_mut(&key).context(DAMAGED)?.functions.push(function);
        }
        Ok(pack)
    }
}

/// The records that some bytes consist of.
pub(crate) fn records<T: bytemuck::Pod>(bytes: &[u8]) -> Result<Vec<T>> {
    ensure!(bytes.len().is_multiple_of(size_of::<T>()), "a list is cut short");
    Ok(bytes.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pack_is_read_as_it_was_written_and_any_damage_is_found() {
        let mut pack = Pack::of_rules([(7, Rules::of([2, 5])), (9, Rules::with_switches())]);
        for (key, module) in &mut pack.modules {
            module.functions.push(PackFunction {
                symbol: 10 - key,
                code: *key,
                ..Default::default()
            });
        }
        let bytes = pack.encode().unwrap();
        assert_eq!(Pack::decode(&bytes).unwrap().encode().unwrap(), bytes);
        let reserved = std::mem::offset_of!(PackHeader, reserved)..size_of::<PackHeader>();
        for place in (0..bytes.len()).filter(|place| !reserved.contains(place)) {
            let mut damaged = bytes.clone();
            damaged[place] ^= 0x40;
            assert!(Pack::decode(&damaged).is_err() && Pack::decode(&bytes[..place]).is_err());
        }
    }
}
