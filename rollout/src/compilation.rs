//! One run of the compiler, described well enough to happen on another machine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::corpus;
use rlopt_support::process::{self, Limits};
use rlopt_toolchain::compiler::{Toolchain, joined};
use rlopt_toolchain::plugin::Access;
use rlopt_toolchain::plugin::Options;

/// A module, how to compile it, and where the results go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compilation {
    /// The compiler's arguments. The last is the module's file.
    pub args: Vec<OsString>,
    /// Without any, the plugin is not loaded.
    pub plugin: Option<Options>,
    /// More options for each of some rollouts that share a start of the compiler.
    pub batch: Vec<Options>,
    /// The object; or for a batch, the stem of [`Self::of_batch`].
    pub object: OsString,
    /// What it may use.
    pub limits: Limits,
}

impl Compilation {
    /// The object of a batch's rollout, and the list of functions that it left to earlier ones.
    pub fn of_batch(&self, rollout: usize) -> [PathBuf; 2] {
        let object = Path::new(&self.object).with_added_extension(rollout.to_string());
        [object.clone(), object.with_added_extension("reused")]
    }

    /// Replaces the path of every file that it names.
    pub fn relocate(&mut self, place: &mut dyn FnMut(Access, &Path) -> PathBuf) {
        let (module, args) = self.args.split_last_mut().expect("there is a module");
        *module = place(Access::Read, module.as_ref()).into();
        for arg in args {
            if let Some((option, file)) = corpus::named_file(arg) {
                *arg = joined(&format!("{option}="), &place(Access::Read, file));
            }
        }
        self.plugin.iter_mut().chain(&mut self.batch).for_each(|options| options.relocate(place));
        self.object = place(Access::Write, self.object.as_ref()).into();
    }

    /// Every file that it may write, in an order that does not depend on their places.
    pub fn products(&self) -> Vec<PathBuf> {
        let mut all = Vec::new();
        self.clone().relocate(&mut |access, path| {
            all.extend((access == Access::Write).then(|| path.to_owned()));
            path.into()
        });
        if !self.batch.is_empty() {
            all.pop();
            all.extend((0..self.batch.len()).flat_map(|rollout| self.of_batch(rollout)));
        }
        all
    }

    /// Runs it here, in `folder`. Returns the CPU time that it took.
    pub fn run(&self, toolchain: &Toolchain, folder: &Path) -> Result<Duration> {
        let (mut command, mut options) = (toolchain.command(folder), self.plugin.clone());
        command.args(&self.args).arg("-o");
        if self.batch.is_empty() {
            command.arg(&self.object);
        } else {
            let lines: Vec<String> = self.batch.iter().map(Options::to_string).collect();
            let file = folder.join(&self.object);
            std::fs::write(&file, lines.join("\n"))
                .with_context(|| format!("cannot write {}", file.display()))?;
            options = Some(options.unwrap_or_default().with("batch", Some(&self.object)));
            command.arg("-");
        }
        if let Some(options) = options {
            command.arg(joined("-fpass-plugin=", toolchain.plugin()?));
            command.args(["-mllvm", &options.selector()]);
        }
        let limits = Limits { processes: self.batch.len().max(1) as u32, ..self.limits };
        Ok(process::timed(command, limits)?.1)
    }
}

/// Where compilations run.
pub trait Executor: Send + Sync {
    /// Returns once the products are in their places, with the CPU time that it took.
    fn run(&self, compilation: Compilation) -> Result<Duration>;

    /// How many should be under way at once. It may change.
    fn slots(&self) -> usize;

    /// Fails once compilations fail through no fault of their modules.
    fn healthy(&self) -> Result<()> {
        Ok(())
    }
}

/// This machine's cores.
pub(crate) struct Local {
    pub toolchain: Toolchain,
    pub folder: PathBuf,
    pub slots: usize,
}

impl Executor for Local {
    fn run(&self, compilation: Compilation) -> Result<Duration> {
        compilation.run(&self.toolchain, &self.folder)
    }

    fn slots(&self) -> usize {
        self.slots
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_moves() {
        let rollout = Options::default().with("model", Some("/m")).with("record", Some("/r"));
        let mut compilation = Compilation {
            args: ["-fprofile-sample-use=/p", "-fdebug-compilation-dir=/d", "/a.bc"]
                .map(Into::into)
                .into(),
            plugin: Some(Options::default().flag("evict").with("sample", Some("/3"))),
            batch: vec![rollout],
            object: "/o".into(),
            limits: Limits::default(),
        };
        compilation.relocate(&mut |access, path| format!("{access:?}{}", path.display()).into());
        assert_eq!(
            compilation.args,
            ["-fprofile-sample-use=Read/p", "-fdebug-compilation-dir=/d", "Read/a.bc"]
        );
        assert_eq!(compilation.batch[0].to_string(), "rlopt-model=Read/m+rlopt-record=Write/r");
        assert_eq!(
            compilation.products(),
            ["Write/r", "Write/o.0", "Write/o.0.reused"].map(PathBuf::from)
        );
        assert_eq!(compilation.plugin.unwrap().to_string(), "rlopt-evict+rlopt-sample=/3");
    }
}
