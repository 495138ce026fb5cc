//! Tokens: the instructions that read or write a live range, which a policy's encoder takes.
//!
//! A token is four numbers, of which the first is the opcode. A record gives an opcode as a hash of
//! its name, and an encoder takes it as an index into its own vocabulary.

use std::collections::HashMap;

use rlopt_export::encoder::{FIRST_OPCODE, INPUTS, TOKEN, UNKNOWN};
use rlopt_toolchain::plugin::protocol::allocation::OPCODE_ID_MODULUS;
use rlopt_toolchain::symbol::symbol_id;

/// A problem that can record tokens has a setting of this name, for how many it records.
pub const SETTING: &str = "tokens";

/// The names under which an episode holds this many tokens: `opcodes.0`, `is_use.0` and so on.
pub fn feature_names(tokens: usize) -> impl Iterator<Item = String> {
    (0..tokens).flat_map(|token| INPUTS.map(|input| feature_name(input, token)))
}

/// The name under which an episode holds one token's value for one of the encoder's inputs.
pub fn feature_name(input: &str, token: usize) -> String {
    format!("{input}.{token}")
}

/// Whether a recorded feature is part of a token.
pub fn is_token_feature(name: &str) -> bool {
    name.split_once('.').is_some_and(|(input, _)| INPUTS.contains(&input))
}

/// The number with which a record gives an opcode. It is never zero, which is padding.
pub fn opcode_id(name: &str) -> u32 {
    1 + (symbol_id(name.as_bytes()) % OPCODE_ID_MODULUS) as u32
}

/// An encoder's index for each recorded opcode.
pub struct Vocabulary(HashMap<u32, f32>);

impl Vocabulary {
    /// From the names of the opcodes that the encoder knows, in its order.
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut indices = HashMap::from([(0, 0.0)]);
        for (index, name) in (FIRST_OPCODE..).zip(names) {
            indices.insert(opcode_id(name.as_ref()), index as f32);
        }
        Self(indices)
    }

    /// The encoder's index for a recorded opcode.
    pub fn index(&self, recorded: f32) -> f32 {
        self.0.get(&(recorded as u32)).copied().unwrap_or(UNKNOWN)
    }

    /// A recorded token as the encoder takes it.
    pub fn translate(&self, mut token: [f32; TOKEN]) -> [f32; TOKEN] {
        token[0] = self.index(token[0]);
        token
    }
}
