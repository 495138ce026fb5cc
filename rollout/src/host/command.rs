//! A host's command line, and one run of it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rlopt_support::process::{self, Limits};
use rlopt_toolchain::plugin::protocol::Access;
use serde::{Deserialize, Serialize};

const PLACEHOLDERS: [&str; 4] = ["{module}", "{model}", "{log}", "{seed}"];

/// An argument: some text, and then perhaps one of [`PLACEHOLDERS`], by its index.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Argument(String, Option<usize>);

/// A command line with placeholders.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Template {
    program: String,
    arguments: Vec<Argument>,
}

impl Template {
    /// A placeholder is a whole argument, or the value of an option such as `--log={log}`. It cannot
    /// be part of a script, so a module's name is never taken for code.
    pub(crate) fn parse(words: &[String]) -> Result<Self> {
        let (program, rest) = words.split_first().context("it is empty")?;
        let mut arguments = Vec::new();
        for word in rest {
            let place = PLACEHOLDERS.iter().position(|name| word.ends_with(name));
            let text = &word[..word.len() - place.map_or(0, |place| PLACEHOLDERS[place].len())];
            let is_option = text.ends_with('=') && !text.contains(char::is_whitespace);
            let is_alone = place.is_none() || text.is_empty() || is_option;
            if !is_alone || PLACEHOLDERS.iter().any(|name| text.contains(name)) {
                bail!(
                    "in {word:?}, a placeholder must be the whole argument, or follow `--option=`. No shell is run"
                );
            }
            arguments.push(Argument(text.into(), place));
        }
        for (place, name) in PLACEHOLDERS.iter().enumerate() {
            ensure!(arguments.iter().any(|it| it.1 == Some(place)), "it has no argument {name}");
        }
        Ok(Self { program: program.clone(), arguments })
    }

    /// The program's path. One with a slash is relative to `folder`, and any other is on the `PATH`.
    pub(super) fn program(&self, folder: &Path) -> PathBuf {
        if self.program.contains('/') { folder.join(&self.program) } else { (&self.program).into() }
    }
}

/// One run of a host. The model and the log travel to a cluster's worker and back. The problem's
/// folder and the module must be there already.
#[derive(Serialize, Deserialize)]
pub struct Invocation {
    pub(super) command: Template,
    /// Where the command runs.
    pub(super) folder: OsString,
    pub(super) module: OsString,
    pub(super) model: Option<OsString>,
    pub(super) log: OsString,
    pub(super) seed: Option<u32>,
    pub(super) limits: Limits,
}

impl Invocation {
    pub(crate) fn log(&self) -> &Path {
        self.log.as_ref()
    }

    pub(crate) fn relocate(&mut self, new_path: &mut dyn FnMut(Access, &Path) -> PathBuf) {
        if let Some(model) = &mut self.model {
            *model = new_path(Access::Read, model.as_ref()).into();
        }
        self.log = new_path(Access::Write, self.log.as_ref()).into();
    }

    /// Runs the host to its end, and returns how long that took. If the paths of the model and the
    /// log are relative, they start at `files`.
    pub(crate) fn run(&self, files: &Path) -> Result<Duration> {
        for path in [&self.folder, &self.module].map(Path::new) {
            path.metadata().with_context(|| format!("cannot find {}", path.display()))?;
        }
        let in_files = |path: &OsString| files.join(path).into_os_string();
        let values = [
            self.module.clone(),
            self.model.as_ref().map(in_files).unwrap_or_default(),
            in_files(&self.log),
            self.seed.map(|seed| seed.to_string().into()).unwrap_or_default(),
        ];
        let mut command = Command::new(self.command.program(self.folder.as_ref()));
        for Argument(text, place) in &self.command.arguments {
            let value = place.map_or(OsStr::new(""), |place| &values[place]);
            command.arg([text.as_ref(), value].join(OsStr::new("")));
        }
        command.current_dir(&self.folder);
        let started = Instant::now();
        process::run(command, self.limits)?;
        Ok(started.elapsed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_is_an_argument_or_the_value_of_an_option() {
        let parse = |first: &str| {
            let words = ["sh", "-c", first, "--model={model}", "{log}", "{seed}"];
            Template::parse(&words.map(String::from)).map_err(|error| error.to_string())
        };
        assert!(parse("{module}").is_ok() && parse("-fplugin-arg-a-b={module}").is_ok());
        for script in ["cc {module}", "cc -o={module}", "{module}.c", "{log}={module}"] {
            assert!(parse(script).unwrap_err().contains("must be the whole argument"), "{script}");
        }
        assert_eq!(parse("{modules}").unwrap_err(), "it has no argument {module}");
    }
}
