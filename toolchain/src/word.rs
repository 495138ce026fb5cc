//! An argument or a path in a JSON file.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// It is stored as a string, or as an array of bytes if it is not UTF-8.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub(crate) struct Word(pub OsString);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a string")]
enum Stored {
    Text(String),
    Bytes(Vec<u8>),
}

impl Word {
    pub fn new(word: impl Into<OsString>) -> Self {
        Self(word.into())
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl From<Stored> for Word {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Text(text) => Self(text.into()),
            Stored::Bytes(bytes) => Self(OsString::from_vec(bytes)),
        }
    }
}

impl From<Word> for Stored {
    fn from(word: Word) -> Self {
        word.0.into_string().map_or_else(|bytes| Self::Bytes(bytes.into_vec()), Self::Text)
    }
}
