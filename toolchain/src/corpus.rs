//! Corpora in MLGO's layout: for each module, its unoptimized bitcode and its compiler's arguments.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rlopt_support::files;
use serde::{Deserialize, Serialize};

use crate::clang_job;
use crate::command_line::{self, Lto};
use crate::launcher::RustcCommand;
use crate::word::Word;

/// The file that lists a corpus's modules.
pub(crate) const DESCRIPTION: &str = "corpus_description.json";
const VERSION: u32 = 1;
/// The folder of a ThinLTO corpus that holds the same modules as the front end leaves them.
pub(crate) const PRELINK: &str = ".prelink";

/// The contents of [`DESCRIPTION`].
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Description {
    pub modules: Vec<String>,
    #[serde(default)]
    pub has_thinlto: bool,
    /// Arguments that replace those of every module.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub global_command_override: Vec<String>,
    /// Corpora that other tools made have none.
    pub rlopt_version: Option<u32>,
    #[serde(default)]
    pub rlopt_build: Build,
}

impl Description {
    pub fn write(self, folder: &Path) -> Result<()> {
        let versioned = Self { rlopt_version: Some(VERSION), ..self };
        files::write(&folder.join(DESCRIPTION), &serde_json::to_vec_pretty(&versioned)?)
    }
}

/// What compiled a corpus's sources. Each has a shipped policy and defaults of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frontend {
    /// clang.
    Clang,
    /// rustc.
    Rustc,
}

impl Frontend {
    /// The front end that a policy for all of these corpora must suit: rustc if it made any module.
    pub fn of(corpora: &[Corpus]) -> Self {
        if corpora.iter().any(|corpus| corpus.build.rustc) { Self::Rustc } else { Self::Clang }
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
    pub(crate) objects: BTreeMap<String, Word>,
    /// The command that links those objects, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<LinkCommand>,
    /// If rustc links the program instead, the runs of rustc that optimize its code, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub crates: Vec<RustcCommand>,
}

/// A build's own link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkCommand {
    /// Where it runs. A relative path starts at the corpus.
    pub directory: PathBuf,
    /// Its command line, quoted as for a shell.
    pub command: String,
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
            "{} is not a corpus: it has no {DESCRIPTION}; `rlopt corpus extract` makes one",
            folder.display()
        );
        let description = files::read_json(&path)?;
        Self::check(folder.canonicalize()?, description).with_context(|| path.display().to_string())
    }

    /// The optimization level of its modules, such as `-Oz`. A corpus that another tool made does
    /// not state one, so there it is that of the first module whose arguments can be read.
    pub fn level(&self) -> String {
        self.build.level.clone().unwrap_or_else(|| {
            let args = self.modules.iter().find_map(|module| module.arguments().ok());
            command_line::level(&args.unwrap_or_default()).unwrap_or("-O0").into()
        })
    }

    /// The last part of its path.
    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().display().to_string()
    }

    /// Whether its modules are those of ThinLTO's link.
    pub fn is_thinlto(&self) -> bool {
        self.modules[0].has_thinlto
    }

    /// Whether its target is WebAssembly.
    pub fn is_wasm(&self) -> bool {
        let args = self.modules[0].arguments().unwrap_or_default();
        args.windows(2).any(|pair| pair[0] == "-triple" && command_line::starts(&pair[1], "wasm"))
    }

    /// The kind of link-time optimization that its build has.
    pub fn lto(&self) -> Option<Lto> {
        self.build.lto.or(self.is_thinlto().then_some(Lto::Thin))
    }

    /// The same modules as they are before the link, if this is a ThinLTO corpus that has them.
    pub fn prelink(&self) -> Result<Option<Self>> {
        let folder = self.folder.join(PRELINK);
        folder.exists().then(|| Self::open(&folder)).transpose()
    }

    /// The modules that this corpus's link has saved in `folder`. They are compiled for the same
    /// target as its own. There may be none.
    pub fn link_modules(&self, folder: &Path) -> Result<Vec<Module>> {
        let mut arguments = self.modules[0].arguments()?;
        // Under LTO, the linker gives each function a section of its own.
        arguments.insert(1, "-ffunction-sections".into());
        let shared_arguments: Arc<[OsString]> = arguments.into();
        let mut modules = Vec::new();
        for entry in folder.read_dir().with_context(|| folder.display().to_string())? {
            let stem = entry?.path().with_extension("");
            let name =
                format!("module {} of the link", stem.file_name().unwrap_or_default().display());
            let shared_arguments = shared_arguments.clone();
            modules.push(Module { name, stem, shared_arguments, ..Module::default() });
        }
        modules.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(modules)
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
                object: build.objects.remove(&name).map(|object| object.0.into()),
                shared_arguments: shared_arguments.clone(),
                has_thinlto,
                splits_sections: false,
                name,
            };
            module.check_files()?;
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
    /// The path of its files, without their endings.
    stem: PathBuf,
    object: Option<PathBuf>,
    /// The corpus's arguments for all modules. If there are any, they replace the module's own.
    shared_arguments: Arc<[OsString]>,
    has_thinlto: bool,
    /// Whether each function and variable gets a section of its own, whatever the build asked for.
    pub(crate) splits_sections: bool,
}

impl Module {
    /// A module that is about to be written into the corpus at `folder`.
    pub(crate) fn new(folder: &Path, name: &str) -> Self {
        Self { name: name.into(), stem: folder.join(name), ..Self::default() }
    }

    /// The file of its bitcode.
    pub fn bitcode(&self) -> PathBuf {
        self.stem.with_added_extension("bc")
    }

    /// The object that the build makes of it. In MLGO's corpora, that is its name.
    pub fn object(&self) -> &Path {
        self.object.as_deref().unwrap_or(self.name.as_ref())
    }

    /// The file of its compiler's arguments.
    pub(crate) fn command(&self) -> PathBuf {
        self.stem.with_added_extension("cmd")
    }

    /// The file of its ThinLTO index.
    pub(crate) fn index(&self) -> PathBuf {
        self.stem.with_added_extension("thinlto.bc")
    }

    fn check_files(&self) -> Result<()> {
        let mut needed = vec![self.bitcode()];
        if self.shared_arguments.is_empty() {
            needed.push(self.command());
        }
        if self.has_thinlto {
            needed.push(self.index());
        }
        for file in needed {
            ensure!(file.is_file(), "the module '{}' has no file {}", self.name, file.display());
        }
        Ok(())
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
        let mut args = clang_job::for_bitcode(&args);
        // clang's own ThinLTO backend loads no plugin. A module of that stage has its imports
        // already, so the usual pipeline can take it. The checks of control-flow integrity have no
        // machine code until the link, so an object is measured without them.
        if self.has_thinlto || clang_job::has_cfi(&args) {
            args.extend(clang_job::DROP_TYPE_TESTS.map(Into::into));
        }
        if self.splits_sections {
            args.extend(["-ffunction-sections", "-fdata-sections"].map(Into::into));
        }
        args.extend(["-x".into(), "ir".into(), self.bitcode().into()]);
        Ok(args)
    }
}
