//! Opens an advisor on the files that the trainer names.

use std::fs::{self, File};
use std::path::Path;
use std::{format, io};

use super::{Advisor, LogFile};
use crate::{AlignedBytes, Error, Model};

impl Advisor<'static> {
    /// Takes the values of a rollout's `{model}`, `{log}` and `{seed}`, each of which may be empty.
    ///
    /// Without a model, the advisor follows the heuristic. With a model and a seed it samples, and
    /// with a model alone it takes the best actions. A log is appended to.
    pub fn open(model: impl AsRef<Path>, log: impl AsRef<Path>, seed: &str) -> io::Result<Self> {
        let file = open_if_named(model.as_ref(), |path| {
            // Reading a FIFO would block.
            if !fs::metadata(path)?.is_file() {
                return Err(io::Error::other("not a regular file"));
            }
            Ok(AlignedBytes::from(&fs::read(path)?[..]))
        })?;
        // SAFETY: the bytes are on the heap and never change. The advisor keeps them for as long as
        // it has the model, and hands out no reference to either.
        let bytes = file.as_deref().map(|bytes| unsafe { &*(bytes as *const [u8]) });
        let invalid = |error| naming(model.as_ref(), io::Error::other(error));
        let model = bytes.map(Model::load).transpose().map_err(invalid)?;

        let append = |path: &Path| File::options().append(true).create(true).open(path);
        let log = open_if_named(log.as_ref(), append)?.map(LogFile);
        let seed = Some(seed).filter(|seed| !seed.is_empty());
        let advisor = Self::from_parts(model, log, seed).map_err(|error| match error {
            Error::BadSeed => io::Error::other(error),
            _ => invalid(error),
        })?;
        Ok(Self { _model_file: file, ..advisor })
    }
}

fn open_if_named<T>(path: &Path, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<Option<T>> {
    let opened = (!path.as_os_str().is_empty()).then(|| open(path));
    opened.transpose().map_err(|error| naming(path, error))
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
