//! Remembers what was found out about a compiler or a linker. A launcher cannot afford to try the
//! compiler several times for each file of a build.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_support::{files, fingerprint, interrupt, process};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Which answer a caller wants.
#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    /// The one from last time, if there is one.
    Remembered,
    /// A new one, which then replaces it.
    Fresh,
}

/// The place in the cache folder of one question's answer.
pub(super) struct Memo(Option<PathBuf>);

impl Memo {
    /// The answer holds for as long as these programs and rlopt itself stay the same.
    pub fn of(question: &str, programs: &[&Path]) -> Self {
        let file = || {
            let mut key = question.to_owned();
            let rlopt = std::env::current_exe().ok()?;
            for program in programs.iter().copied().chain([&*rlopt]) {
                let program = process::locate(program)?;
                let metadata = program.metadata().ok()?;
                key += &format!("{program:?} {} {:?}", metadata.len(), metadata.modified().ok()?);
            }
            let name = format!("hosts/{:016x}.json", fingerprint(key.as_bytes()));
            Some(files::cache_folder()?.join(name))
        };
        Self(file())
    }

    /// The remembered answer if it `still_holds`, and else the one that `find_out` gives.
    pub fn get<T: Serialize + DeserializeOwned>(
        &self,
        wanted: Answer,
        still_holds: impl Fn(&T) -> bool,
        find_out: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let file = self.0.as_ref().filter(|_| wanted == Answer::Remembered);
        let remembered = || file.and_then(|file| files::read_json(file).ok()).filter(&still_holds);
        if let Some(answer) = remembered() {
            return Ok(answer);
        }
        // The launchers of a parallel build all arrive here at once. Only the first should try the
        // compiler, and tell the user what it found.
        let _turn = file.map(|file| files::wait_for_turn(&file.with_extension("lock")));
        if let Some(answer) = remembered() {
            return Ok(answer);
        }
        // The launcher otherwise leaves signals alone, but these compilers and files are its own.
        let answer = interrupt::guard(find_out)?;
        // An answer that cannot be kept only costs time.
        if let (Some(file), Ok(json)) = (&self.0, serde_json::to_vec(&answer)) {
            let _ = files::write(file, &json);
        }
        Ok(answer)
    }
}
