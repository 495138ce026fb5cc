//! Precompiles the interfaces of a build's C++20 modules, for the units that import them.
//!
//! The build's own interfaces may be missing, stale or made by another compiler, so they are
//! neither read nor written.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::io::BufRead;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};
use rayon::prelude::*;
use rlopt_support::{files, text};
use tempfile::TempDir;

use super::command::Command;
use super::database::Database;
use super::front_end::FrontEnd;
use crate::command_line::{self, after};
use crate::compiler::joined;

/// What a source says about modules.
#[derive(Debug, Default, PartialEq)]
struct Declarations {
    /// The module or the partition that others can import from it.
    provides: Option<String>,
    imports: Vec<String>,
}

impl Declarations {
    /// The language has each of these declarations start a line, and end on the same one.
    fn of(source: &[u8]) -> Self {
        let (mut found, mut module) = (Self::default(), String::new());
        for line in text::decode(source).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            let exported = after_keyword(&line, "export");
            let rest = exported.unwrap_or(&line);
            if let Some(name) = after_keyword(rest, "module").and_then(module_name) {
                // The private fragment, `module :private`, has no name of its own.
                let Some(primary) = name.split(':').next().filter(|it| !it.is_empty()) else {
                    continue;
                };
                module = primary.into();
                if exported.is_some() || name.contains(':') {
                    found.provides = Some(name);
                } else {
                    found.imports.push(name);
                }
            } else if let Some(name) = after_keyword(rest, "import").and_then(module_name) {
                let is_partition = name.starts_with(':');
                found.imports.push(if is_partition { format!("{module}{name}") } else { name });
            }
        }
        found
    }
}

fn after_keyword<'a>(line: &'a str, keyword: &str) -> Option<&'a str> {
    let rest = line.trim_start().strip_prefix(keyword)?;
    rest.starts_with([' ', '\t', ':']).then_some(rest)
}

fn module_name(rest: &str) -> Option<String> {
    let name: String = rest[..rest.find([';', '['])?].split_whitespace().collect();
    let is_name = name.chars().all(|it| it.is_alphanumeric() || "_.:".contains(it));
    (is_name && !name.is_empty() && !name.contains("::")).then_some(name)
}

/// A unit that others can import.
struct Provider<'a> {
    command: &'a Command,
    imports: Vec<String>,
    /// Where its interface is written.
    file: PathBuf,
    /// Whether that has succeeded. It is `None` until it has been tried.
    is_built: Option<bool>,
}

/// The interfaces of a build's modules, in a temporary folder.
pub(super) struct Interfaces<'a> {
    /// Several programs of one build may each have a module of the same name.
    providers: BTreeMap<String, Vec<Provider<'a>>>,
    _folder: TempDir,
}

impl<'a> Interfaces<'a> {
    /// Precompiles each interface after those that it imports. One that fails is reported when its
    /// own module is extracted.
    pub fn build(database: &'a Database, front_end: &FrontEnd, parent: &Path) -> Result<Self> {
        let folder = TempDir::new_in(parent)?;
        let commands: Vec<&Command> = database.commands().filter(|it| it.is_cxx).collect();
        let found =
            commands.par_iter().enumerate().with_max_len(1).filter_map(|(index, command)| {
                scan(command, front_end, folder.path().join(format!("{index}.pcm")))
            });
        let mut providers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, provider) in found.collect::<Vec<_>>() {
            providers.entry(name).or_default().push(provider);
        }
        let mut interfaces = Self { providers, _folder: folder };
        while interfaces.build_those_ready(front_end) {}
        Ok(interfaces)
    }

    /// Tries each interface whose imports have all been tried, and returns whether there was one.
    fn build_those_ready(&mut self, front_end: &FrontEnd) -> bool {
        let is_ready = |provider: &&Provider| {
            let mut imported =
                provider.imports.iter().filter_map(|it| self.provider(it, provider.command));
            provider.is_built.is_none() && imported.all(|other| other.is_built.is_some())
        };
        let ready: Vec<&Provider> = self.providers.values().flatten().filter(is_ready).collect();
        let results = ready.par_iter().with_max_len(1).map(|Provider { command, file, .. }| {
            let result = front_end.run(&self.give_to(command), &["-emit-module-interface"], file);
            (file.clone(), result.is_ok())
        });
        let results: BTreeMap<PathBuf, bool> = results.collect();
        for provider in self.providers.values_mut().flatten() {
            provider.is_built = provider.is_built.or(results.get(&provider.file).copied());
        }
        !results.is_empty()
    }

    /// The unit that `importer` means by a name. Of several, it is the one whose interface the
    /// command names, or else the one whose object is nearest to its own.
    fn provider(&self, name: &str, importer: &Command) -> Option<&Provider<'a>> {
        let all = self.providers.get(name)?;
        if let [only] = &all[..] {
            return Some(only);
        }
        let named = named_interfaces(importer);
        let shared = |a: &Path, b: &Path| a.iter().zip(b).take_while(|(a, b)| a == b).count();
        all.iter().max_by_key(|Provider { command, .. }| {
            let is_named = command.interface.as_ref().is_some_and(|file| named.contains(file));
            (
                is_named,
                shared(&command.output, &importer.output),
                shared(&command.source, &importer.source),
            )
        })
    }

    /// A command that has these interfaces in the place of the build's own.
    pub fn give_to<'c>(&self, command: &'c Command) -> Cow<'c, Command> {
        if self.providers.is_empty() || !command.is_cxx {
            return Cow::Borrowed(command);
        }
        let mut given = command.clone();
        let Command { launch, .. } = &mut given;
        launch.args.retain(|arg| {
            let Some(value) = after(arg, "-fmodule-file=") else { return true };
            if let Some((name, _)) = value.to_string_lossy().split_once('=') {
                return !self.providers.contains_key(name);
            }
            let file = Some(files::normalize(&command.launch.directory.join(value)));
            self.providers.values().flatten().all(|provider| provider.command.interface != file)
        });
        for name in self.providers.keys() {
            if let Some(provider) = self.provider(name, command)
                && provider.is_built == Some(true)
                && provider.command.source != command.source
            {
                launch.args.push(joined(&format!("-fmodule-file={name}="), &provider.file));
            }
        }
        Cow::Owned(given)
    }

    /// Adds to the error of a command why an interface that it imports is missing.
    pub fn explain(&self, command: &Command, error: Error) -> Error {
        let message = error.to_string();
        let missing =
            message.split_once("error: module '").and_then(|(_, it)| it.split_once("' not found"));
        let Some((name, _)) = missing else { return error };
        let cause = match self.provider(name, command) {
            None => "which no command of the build compiles".into(),
            Some(Provider { is_built: None, .. }) => "whose imports go round in a cycle".into(),
            Some(provider) => format!("and {} did not compile", provider.command.source.display()),
        };
        error.context(anyhow!("it imports the module {name}, {cause}"))
    }
}

/// The name that a command's source provides, if it has one. Its interface is to go into `file`.
fn scan<'a>(
    command: &'a Command,
    front_end: &FrontEnd,
    file: PathBuf,
) -> Option<(String, Provider<'a>)> {
    // The source's own text rules out most commands. Only the preprocessor can tell for the others.
    let mut declarations = Declarations::of(&files::read(&command.source).ok()?);
    declarations.provides.as_ref()?;
    let preprocessed = file.with_extension("ii");
    if front_end.run(command, &["-E", "-P"], &preprocessed).is_ok() {
        declarations = Declarations::of(&files::read(&preprocessed).ok()?);
    }
    let Declarations { provides, imports } = declarations;
    Some((provides?, Provider { command, imports, file, is_built: None }))
}

/// The files that a command names with `-fmodule-file`.
fn named_interfaces(command: &Command) -> HashSet<PathBuf> {
    let args = command_line::text(&command.launch.args);
    let values = args.iter().filter_map(|arg| arg.strip_prefix("-fmodule-file="));
    let paths = values.map(|value| value.split_once('=').map_or(value, |(_, path)| path));
    paths.map(|path| files::normalize(&command.launch.directory.join(path))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_told_from_other_uses_of_their_words() {
        let source = "\u{feff}export module a . b : c [[x]];\r\nexport import:d;\nimport e; int x;\n\
            import <vector>;\nmodule = 3;\nimport ::f();\nmodules g;\nmodule :private;";
        let imports = vec!["a.b:d".into(), "e".into()];
        let expected = Declarations { provides: Some("a.b:c".into()), imports };
        assert_eq!(Declarations::of(source.as_bytes()), expected);
        assert_eq!(Declarations::of(b"module;\nmodule a;").provides, None);
    }
}
