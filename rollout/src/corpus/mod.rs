//! Corpora in MLGO's layout: for each module, its unoptimized bitcode and its compiler's arguments.

mod arguments;
pub mod capture;
mod database;
mod extract;
mod thinlto;

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
pub(crate) use arguments::named_file;
pub use database::Database;
pub use extract::{Extraction, extract};
use serde::{Deserialize, Serialize};

use rlopt_support::files;
use rlopt_toolchain::command::Lto;

const DESCRIPTION: &str = "corpus_description.json";
const VERSION: u32 = 1;
/// The folder of a ThinLTO corpus that holds the same modules as the front end leaves them.
const PRELINK: &str = ".prelink";

#[derive(Default, Serialize, Deserialize)]
struct Description {
    modules: Vec<String>,
    #[serde(default)]
    has_thinlto: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    global_command_override: Vec<String>,
    /// Absent from corpora that other tools made.
    rlopt_version: Option<u32>,
    #[serde(default)]
    rlopt_build: Build,
}

impl Description {
    fn write(self, folder: &Path) -> Result<()> {
        let versioned = Self { rlopt_version: Some(VERSION), ..self };
        files::write(&folder.join(DESCRIPTION), &serde_json::to_vec_pretty(&versioned)?)
    }
}

/// What is known of the build that a corpus came from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Build {
    /// Where its commands ran.
    pub directory: Option<PathBuf>,
    /// What its linker does with these modules.
    pub lto: Option<Lto>,
    /// Whether rustc made any of them.
    pub rustc: bool,
    /// The optimization level that `extract` gave them, such as `-Oz`.
    pub level: Option<String>,
    /// The object of each module.
    objects: BTreeMap<String, PathBuf>,
}

/// The modules of one program or library.
#[derive(Clone, Debug)]
pub struct Corpus {
    /// Its absolute path.
    pub folder: PathBuf,
    /// Its modules, of which there is at least one.
    pub modules: Vec<Module>,
    /// Its build.
    pub build: Build,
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

    /// Whether its modules are those of ThinLTO's link.
    pub fn is_thinlto(&self) -> bool {
        self.modules[0].has_thinlto
    }

    /// The stage before the link, if this is a ThinLTO corpus that has one.
    pub fn prelink(&self) -> Result<Option<Self>> {
        let folder = self.folder.join(PRELINK);
        folder.exists().then(|| Self::open(&folder)).transpose()
    }

    fn check(folder: PathBuf, description: Description) -> Result<Self> {
        let Description { has_thinlto, global_command_override, rlopt_build: mut build, .. } =
            description;
        let version = description.rlopt_version.unwrap_or(VERSION);
        ensure!(version == VERSION, "corpus version {version} needs a newer rlopt");
        ensure!(
            global_command_override != ["<UNSPECIFIED>"],
            "global_command_override is not filled in: give it clang's arguments, such as [\"-c\", \"-Oz\"]"
        );
        ensure!(!description.modules.is_empty(), "the corpus has no modules");
        let shared_arguments: Arc<[OsString]> =
            global_command_override.into_iter().map(Into::into).collect();
        let mut names = HashSet::new();
        let mut modules = Vec::new();
        for name in description.modules {
            let inside = Path::new(&name)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(inside, "the module '{name}' lies outside the corpus");
            ensure!(names.insert(name.clone()), "the module '{name}' is listed twice");
            let module = Module {
                stem: folder.join(&name),
                object: build.objects.remove(&name),
                shared_arguments: shared_arguments.clone(),
                has_thinlto,
                name,
            };
            let command = shared_arguments.is_empty().then(|| module.command());
            for file in [Some(module.bitcode()), command, has_thinlto.then(|| module.index())]
                .into_iter()
                .flatten()
            {
                ensure!(
                    file.is_file(),
                    "the module '{}' has no file {}",
                    module.name,
                    file.display()
                );
            }
            modules.push(module);
        }
        Ok(Self { folder, modules, build })
    }
}

/// One translation unit.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// Its name in the corpus.
    pub name: String,
    stem: PathBuf,
    object: Option<PathBuf>,
    /// If there are any, they stand for its own.
    shared_arguments: Arc<[OsString]>,
    has_thinlto: bool,
}

impl Module {
    /// The file of its bitcode.
    pub fn bitcode(&self) -> PathBuf {
        self.stem.with_added_extension("bc")
    }

    /// The object that the build makes of it. MLGO names a module after that.
    pub fn object(&self) -> &Path {
        self.object.as_deref().unwrap_or(self.name.as_ref())
    }

    fn command(&self) -> PathBuf {
        self.stem.with_added_extension("cmd")
    }

    fn index(&self) -> PathBuf {
        self.stem.with_added_extension("thinlto.bc")
    }

    /// The arguments that compile it to an object, without the output.
    pub fn arguments(&self) -> Result<Vec<OsString>> {
        let mut args = self.shared_arguments.to_vec();
        if args.is_empty() {
            let bytes = files::read(&self.command())?;
            let words = bytes.strip_suffix(&[0]).unwrap_or(&bytes).split(|&byte| byte == 0);
            args.extend(words.map(|arg| OsStr::from_bytes(arg).to_owned()));
            ensure!(args[0] == "-cc1", "{} does not start with -cc1", self.command().display());
        }
        let mut args = arguments::for_bitcode(&args);
        if self.has_thinlto {
            // clang's own ThinLTO backend loads no plugin. The module has its imports already, so
            // the usual pipeline can take it; an empty index makes that drop the type tests.
            // Without the last option, clang takes a module that has no summary for an empty one.
            args.extend(
                ["-fthinlto-index=/dev/null", "-mllvm", "-thinlto-assume-merged"].map(Into::into),
            );
        }
        args.extend(["-x".into(), "ir".into(), self.bitcode().into()]);
        Ok(args)
    }
}
