//! Corpora in MLGO's layout: for each module, its unoptimized bitcode and its compiler's arguments.

mod arguments;
mod database;
mod extract;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use database::Database;
pub use extract::{Extraction, extract};
use serde::{Deserialize, Serialize};

use crate::files;

const DESCRIPTION: &str = "corpus_description.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Description {
    modules: Vec<String>,
    #[serde(default)]
    has_thinlto: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    global_command_override: Vec<String>,
    /// Absent from corpora that other tools made.
    rlopt_version: Option<u32>,
}

/// The modules of one program or library.
#[derive(Clone, Debug)]
pub struct Corpus {
    /// Its absolute path.
    pub folder: PathBuf,
    /// Its modules, of which there is at least one.
    pub modules: Vec<Module>,
}

impl Corpus {
    /// Opens a corpus, and checks that every module's files are there.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(DESCRIPTION);
        ensure!(
            path.exists(),
            "{} is not a corpus: it has no {DESCRIPTION}; `trainer corpus extract` makes one",
            folder.display()
        );
        let description = files::read_json(&path)?;
        Self::check(folder.canonicalize()?, description).with_context(|| path.display().to_string())
    }

    fn check(folder: PathBuf, description: Description) -> Result<Self> {
        let version = description.rlopt_version.unwrap_or(VERSION);
        ensure!(version == VERSION, "corpus version {version} needs a newer rlopt");
        ensure!(!description.has_thinlto, "ThinLTO corpora are not supported");
        ensure!(
            description.global_command_override.is_empty(),
            "global_command_override is not supported"
        );
        ensure!(!description.modules.is_empty(), "the corpus has no modules");
        let mut names = HashSet::new();
        let mut modules = Vec::new();
        for name in description.modules {
            let inside = Path::new(&name)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(inside, "the module '{name}' lies outside the corpus");
            ensure!(names.insert(name.clone()), "the module '{name}' is listed twice");
            let module = Module { stem: folder.join(&name), name };
            for file in [module.bitcode(), module.command()] {
                ensure!(
                    file.is_file(),
                    "the module '{}' has no file {}",
                    module.name,
                    file.display()
                );
            }
            modules.push(module);
        }
        Ok(Self { folder, modules })
    }
}

/// One translation unit.
#[derive(Clone, Debug)]
pub struct Module {
    /// Its name in the corpus.
    pub name: String,
    stem: PathBuf,
}

impl Module {
    /// The file of its bitcode.
    pub fn bitcode(&self) -> PathBuf {
        self.stem.with_added_extension("bc")
    }

    fn command(&self) -> PathBuf {
        self.stem.with_added_extension("cmd")
    }

    /// The arguments that compile its bitcode, without the input and the output.
    pub fn arguments(&self) -> Result<Vec<OsString>> {
        let bytes = files::read(&self.command())?;
        let args = bytes.strip_suffix(&[0]).unwrap_or(&bytes).split(|&byte| byte == 0);
        let args: Vec<OsString> = args.map(|arg| OsStr::from_bytes(arg).into()).collect();
        ensure!(args[0] == "-cc1", "{} does not start with -cc1", self.command().display());
        Ok(arguments::for_bitcode(&args))
    }
}
