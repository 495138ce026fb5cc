//! The names, numbers and layouts that the plugin and the Rust code must agree on.
//!
//! Each module here is generated from the `protocol.toml` in one folder of `ffi/llvm`, and so is
//! the C++ header that the plugin uses. To change a definition, edit that file.

use serde::{Deserialize, Serialize};

/// What a compilation does with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// The file must exist before the compilation.
    Read,
    /// The file may exist after it.
    Write,
}

/// One of the plugin's command-line options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PluginOption {
    /// Its name, without [`common::OPTION_PREFIX`].
    pub name: &'static str,
    /// What the plugin does with the file that the value names, if the value is a file.
    pub file: Option<Access>,
}

const _: () = assert!(cfg!(target_endian = "little"), "the layouts are stored as little-endian");

include!(concat!(env!("OUT_DIR"), "/protocol.rs"));

#[cfg(test)]
mod tests {
    use super::common::{FNV_OFFSET_BASIS, FNV_PRIME};

    /// The plugin hashes with these constants, while Rust code takes its FNV-1a from a crate.
    #[test]
    fn the_fingerprint_is_the_hash_of_symbol_ids() {
        let symbol = "_ZN4main3runEv\u{e9}".as_bytes();
        let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME);
        assert_eq!(rlopt_support::fingerprint(symbol), symbol.iter().fold(FNV_OFFSET_BASIS, step));
    }
}
