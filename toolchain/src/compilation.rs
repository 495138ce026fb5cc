//! One run of the compiler, described well enough to happen on another machine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_support::process::Limits;
use serde::{Deserialize, Serialize};

use crate::clang_job;
use crate::command_line::Lto;
use crate::compiler::joined;
use crate::corpus::Module;
use crate::plugin::Options;
use crate::plugin::protocol::{Access, common};

/// A module, how to compile it, and where the results go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compilation {
    /// The compiler's arguments. The last is the module's file.
    pub(crate) args: Vec<OsString>,
    /// The plugin's options. Without them, the plugin is not loaded.
    pub(crate) plugin: Option<Options>,
    /// For a batch, the further options of each rollout. The compiler starts once, and forks for
    /// each of them.
    pub(crate) batch: Vec<Options>,
    /// The object file. A batch names its files after it.
    pub(crate) object: OsString,
    pub(crate) limits: Limits,
}

impl Compilation {
    /// Compiles a module to `object`: with the plugin and these options, or else as stock clang.
    pub fn new(
        module: &Module,
        plugin: Option<&Options>,
        object: &Path,
        limits: Limits,
    ) -> Result<Self> {
        let (args, plugin) = (module.arguments()?, plugin.cloned());
        Ok(Self { args, plugin, batch: Vec::new(), object: object.into(), limits })
    }

    /// The same compilation, which writes bitcode for the linker instead of machine code.
    pub fn for_lto(mut self, lto: Lto) -> Self {
        let kind = match lto {
            Lto::Thin => "-flto=thin",
            Lto::Full => "-flto=full",
        };
        self.args.retain(|arg| arg != "-emit-obj");
        let dropping = clang_job::DROP_TYPE_TESTS;
        if let Some(start) = self.args.windows(dropping.len()).position(|args| args == dropping) {
            self.args.drain(start..start + dropping.len());
        }
        self.args.splice(1..1, ["-emit-llvm-bc", kind, "-flto-unit"].map(OsString::from));
        self
    }

    /// The same compilation as a batch, which has a rollout for each of these lists of options.
    pub fn batched(self, batch: Vec<Options>) -> Self {
        Self { batch, ..self }
    }

    /// The object of one of a batch's rollouts.
    pub fn batch_object(&self, rollout: usize) -> PathBuf {
        Path::new(&self.object).with_added_extension(rollout.to_string())
    }

    /// The file that lists the functions that a rollout left out of its object, because an earlier
    /// rollout of the batch had the same.
    pub fn reused_functions(&self, rollout: usize) -> PathBuf {
        self.batch_object(rollout).with_added_extension(common::REUSED_EXTENSION)
    }

    /// Replaces the path of every file that it names.
    pub fn relocate(&mut self, new_path: &mut dyn FnMut(Access, &Path) -> PathBuf) {
        let (module, args) = self.args.split_last_mut().expect("there is a module");
        *module = new_path(Access::Read, module.as_ref()).into();
        for arg in args {
            if let Some((option, file)) = clang_job::named_file(arg) {
                *arg = joined(&format!("{option}="), &new_path(Access::Read, file));
            }
        }
        for options in self.plugin.iter_mut().chain(&mut self.batch) {
            options.relocate(new_path);
        }
        self.object = new_path(Access::Write, self.object.as_ref()).into();
    }

    /// Every file that it may write, in an order that does not depend on their paths.
    pub fn outputs(&self) -> Vec<PathBuf> {
        let mut outputs = Vec::new();
        self.clone().relocate(&mut |access, path| {
            if access == Access::Write {
                outputs.push(path.to_owned());
            }
            path.into()
        });
        if !self.batch.is_empty() {
            // The object comes last. A batch has one for each rollout instead.
            outputs.pop();
            for rollout in 0..self.batch.len() {
                outputs.extend([self.batch_object(rollout), self.reused_functions(rollout)]);
            }
        }
        outputs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plugin::protocol::{allocation, inlining};

    #[test]
    fn every_file_moves() {
        let rollout = Options::default().with(inlining::MODEL, "/m").with(common::RECORD, "/r");
        let mut compilation = Compilation {
            args: ["-fprofile-sample-use=/p", "-fdebug-compilation-dir=/d", "/a.bc"]
                .map(Into::into)
                .into(),
            plugin: Some(Options::default().flag(allocation::EVICT).with(common::SAMPLE, "/3")),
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
            compilation.outputs(),
            ["Write/r", "Write/o.0", "Write/o.0.reused"].map(PathBuf::from)
        );
        assert_eq!(compilation.plugin.unwrap().to_string(), "rlopt-evict+rlopt-sample=/3");
    }
}
