//! One compilation of a build, as `compile_commands.json` and captures store it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::launcher::RustcCommand;
use crate::word::Word;

/// An entry of a compilation database. It has either `arguments` or `command`, or else `rustc`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Entry {
    pub directory: Word,
    pub file: Word,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Vec<Word>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The object. It counts only if the command names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Word>,
    /// Only captures have this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rustc: Option<Crate>,
}

/// What rustc made of a crate.
#[derive(Serialize, Deserialize)]
pub(super) struct Crate {
    pub triple: String,
    /// The file of each codegen unit, within the capture.
    pub bitcode: Vec<PathBuf>,
    /// Captures of release 0.1 have none.
    pub command: Option<RustcCommand>,
}
