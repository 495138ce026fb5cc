//! Compiles a corpus's modules, several at once, and links the results.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use rayon::prelude::*;
use tempfile::TempDir;

use crate::corpus::Module;
use crate::episode::Episode;
use crate::problem::{Advisor, Problem};
use crate::process::{self, Limits};
use crate::size::ObjectSize;
use crate::toolchain::{Toolchain, joined};

/// A module compiled once: its decisions and their result.
#[derive(Clone, Debug)]
pub struct Rollout {
    /// The decisions.
    pub episode: Episode,
    /// The object's sizes.
    pub size: ObjectSize,
}

/// A pool of threads that each run one compiler at a time.
pub struct Workers {
    toolchain: Toolchain,
    limits: Limits,
    pool: rayon::ThreadPool,
    folder: TempDir,
}

impl Workers {
    /// `count` workers, or one for each core. They keep their files in a new folder under `parent`.
    pub fn new(
        toolchain: Toolchain,
        count: Option<usize>,
        limits: Limits,
        parent: &Path,
    ) -> Result<Self> {
        let count =
            count.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(count).build()?;
        let folder =
            tempfile::Builder::new().prefix("rlopt").tempdir_in(std::path::absolute(parent)?);
        let folder =
            folder.with_context(|| format!("cannot create a folder in {}", parent.display()))?;
        Ok(Self { toolchain, limits, pool, folder })
    }

    /// The compiler.
    pub fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }

    /// A folder that lasts as long as the workers.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Applies `work` to every job. Results are in the jobs' order, whichever ends first.
    pub fn map<J: Sync, R: Send>(&self, jobs: &[J], work: impl Fn(&J) -> R + Sync) -> Vec<R> {
        // A bridge hands out jobs one at a time and in order, so callers can put long ones first.
        let numbered = || {
            jobs.iter().enumerate().par_bridge().map(|(index, job)| (index, work(job))).collect()
        };
        let mut results: Vec<(usize, R)> = self.pool.install(numbered);
        results.sort_by_key(|result| result.0);
        results.into_iter().map(|result| result.1).collect()
    }

    /// Runs clang, within the limits.
    pub fn clang(&self, folder: &Path, args: &[OsString]) -> Result<String> {
        let mut command = Command::new(&self.toolchain.clang);
        command.current_dir(folder).args(args).env("LLVM_DISABLE_SYMBOLIZATION", "1");
        process::run(command, self.limits)
    }

    /// Compiles a module to `object`: with the plugin and these options for LLVM, or as stock clang.
    pub fn compile(
        &self,
        module: &Module,
        plugin: Option<&[OsString]>,
        object: &Path,
    ) -> Result<ObjectSize> {
        let mut args = module.arguments()?;
        if let Some(options) = plugin {
            args.push(joined("-fpass-plugin=", &self.toolchain.plugin()?));
            args.extend(options.iter().flat_map(|option| ["-mllvm".into(), option.clone()]));
        }
        args.extend([
            "-x".into(),
            "ir".into(),
            module.bitcode().into(),
            "-o".into(),
            object.into(),
        ]);
        self.clang(self.folder(), &args)?;
        ObjectSize::read(object)
    }

    /// Compiles a module under an advisor, and records the episode.
    pub fn rollout(
        &self,
        problem: &dyn Problem,
        module: &Module,
        advisor: Advisor,
    ) -> Result<Rollout> {
        let folder = TempDir::new_in(self.folder())?;
        let record = folder.path().join("episode");
        let options = problem.llvm_options(advisor, Some(&record));
        let size = self.compile(module, Some(&options), &folder.path().join("object"))?;
        // At -O0 there is no inliner to record.
        let episode = if record.exists() { Episode::read(&record)? } else { Episode::default() };
        Ok(Rollout { episode, size })
    }

    /// The size of the objects linked into one program, with one copy of each inline function.
    ///
    /// A corpus is rarely a whole program, so undefined and doubly defined symbols are allowed and
    /// nothing is collected. The link is static: a shared library would also count symbols' names.
    pub fn linked_size(&self, objects: &[PathBuf]) -> Result<u64> {
        let folder = TempDir::new_in(self.folder())?;
        let (list, program) = (folder.path().join("objects"), folder.path().join("program"));
        let escape =
            |&byte: &u8| [b'\\', byte].into_iter().skip(usize::from(byte.is_ascii_alphanumeric()));
        let line = |path: &PathBuf| {
            path.as_os_str().as_bytes().iter().flat_map(escape).chain([b'\n']).collect::<Vec<_>>()
        };
        std::fs::write(&list, objects.iter().flat_map(line).collect::<Vec<_>>())?;

        let mut command = Command::new(self.toolchain.linker()?);
        command.args(["--static", "--eh-frame-hdr", "--entry=0", "--strip-all", "--threads=1"]);
        command.args([
            "--unresolved-symbols=ignore-all",
            "--allow-multiple-definition",
            "--noinhibit-exec",
        ]);
        command.arg(joined("@", &list)).arg("-o").arg(&program);
        process::run(command, self.limits).context("the link failed")?;
        Ok(ObjectSize::read(&program)?.total)
    }
}
