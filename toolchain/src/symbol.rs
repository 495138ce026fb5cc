//! How the plugin and the trainer name a function to each other.

/// The hash of a function's symbol.
pub type SymbolId = u64;

/// The id of a symbol, as the plugin computes it.
pub fn symbol_id(name: &[u8]) -> SymbolId {
    rlopt_support::fingerprint(name)
}
