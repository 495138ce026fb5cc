//! How the plugin and the trainer name a function to each other.

/// The hash of a function's symbol.
pub type SymbolId = u64;

/// The id of a symbol, as the plugin computes it.
pub fn symbol_id(name: &[u8]) -> SymbolId {
    // ThinLTO adds a hash of the module to a local name that other modules come to use.
    const MODULE_HASH: &[u8] = b".llvm.";
    let end = name.windows(MODULE_HASH.len()).position(|part| part == MODULE_HASH);
    rlopt_support::fingerprint(&name[..end.unwrap_or(name.len())])
}
