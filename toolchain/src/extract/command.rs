//! What one entry of a compilation database compiles, and what it makes of it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_support::files;

use super::entry::Entry;
use crate::command_line::{self, Input, Launch, after, has_any};

/// What a command is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// It compiles C or C++, and becomes a module.
    Source,
    /// It precompiles a header.
    Header,
    /// It compiles the precompiled interface of a C++20 module to an object.
    Interface,
    /// It links, only preprocesses, or compiles another language.
    Other,
}

/// A command of the build, with only one input.
#[derive(Clone, Debug)]
pub(super) struct Command {
    pub launch: Launch,
    pub role: Role,
    /// The absolute path of its input.
    pub source: PathBuf,
    /// Whether that input is compiled as C++.
    pub is_cxx: bool,
    /// The absolute path of its output.
    pub output: PathBuf,
    /// The precompiled interface that the build makes of it, if the command tells.
    pub interface: Option<PathBuf>,
}

impl Command {
    /// Reads an entry of the database in `folder`.
    pub fn read(entry: &Entry, folder: &Path) -> Result<Self> {
        let start = folder.join(entry.directory.path());
        let mut launch = Launch::read(words(entry)?, &start)?;
        // Options are added after these arguments, where `--` would make inputs of them.
        launch.args.retain(|arg| arg != "--");
        let Launch { directory, args, .. } = &launch;
        let absolute = |path: &Path| files::normalize(&directory.join(path));

        let inputs = command_line::inputs(args);
        let named = start.join(entry.file.path());
        let own = own_input(&named, &inputs, &launch);
        let source = own.map_or_else(|| files::normalize(&named), |own| absolute(own.path(args)));
        let role = role(own, &source, args);
        let language = own.and_then(|own| own.language.as_deref());
        let is_c = source.extension().is_some_and(|end| end == "c" || end == "i");
        let is_cxx = language
            .map_or_else(|| !is_c || launch.program_name().contains("++"), |it| it.contains("++"));

        let only_precompiles = has_any(args, &["--precompile"]);
        let output = match (command_line::output_path(args), &entry.output) {
            (Some(output), _) => absolute(output),
            (None, Some(output)) => files::normalize(&start.join(output.path())),
            (None, None) => {
                let name = Path::new(source.file_name().unwrap_or_default());
                absolute(&name.with_extension(if only_precompiles { "pcm" } else { "o" }))
            }
        };
        let interface = match args.iter().rev().find_map(|arg| after(arg, "-fmodule-output")) {
            _ if only_precompiles => Some(output.clone()),
            Some(rest) => Some(
                after(rest, "=").map_or(output.with_extension("pcm"), |it| absolute(it.as_ref())),
            ),
            None => None,
        };
        if let Some(own) = own {
            launch.args = with_one_input(args, &inputs, own);
        }
        Ok(Self { launch, role, source, is_cxx, output, interface })
    }

    /// Whether it is one of the jobs that clang's driver starts, and not a command of the build.
    pub fn is_job(&self) -> bool {
        self.launch.args.first().is_some_and(|first| first == "-cc1")
    }

    /// Whether it makes the interface of a C++20 module, and no object.
    pub fn only_precompiles(&self) -> bool {
        has_any(&self.launch.args, &["--precompile"])
    }
}

fn words(entry: &Entry) -> Result<Vec<OsString>> {
    let mut words: Vec<OsString> = Vec::new();
    if let Some(arguments) = &entry.arguments {
        words.extend(arguments.iter().map(|word| word.0.clone()));
    } else if let Some(line) = &entry.command {
        let mut all = command_line::words(line).context("it has an unclosed quote")?;
        // A shell's line may go on after the compiler's command.
        let compiler = command_line::compiler_index(&all);
        let ends = |word: &String| ["&&", "||", "|", ";", ">", "2>", "2>&1"].contains(&&**word);
        if let Some(length) = all[compiler..].iter().position(ends) {
            all.truncate(compiler + length);
        }
        words.extend(all.into_iter().map(Into::into));
    }
    ensure!(!words.is_empty(), "it has neither \"arguments\" nor \"command\"");
    Ok(words)
}

/// The input that an entry for the file `named` stands for.
fn own_input<'a>(named: &Path, inputs: &'a [Input], launch: &Launch) -> Option<&'a Input> {
    let Launch { directory, args, .. } = launch;
    let path = |input: &Input| directory.join(input.path(args));
    let same_path = |input: &&Input| files::normalize(&path(input)) == files::normalize(named);
    // The entry may reach the same file through a symbolic link.
    let same_file = |input: &&Input| {
        named
            .canonicalize()
            .is_ok_and(|named| path(input).canonicalize().is_ok_and(|it| it == named))
    };
    // Bazel's extractors give each header the command of a source that includes it.
    let only_source = || {
        let mut sources = inputs.iter().filter(|it| it.is_source(args) && it.is_certain(args));
        sources.next().filter(|_| sources.next().is_none())
    };
    inputs.iter().find(same_path).or_else(|| inputs.iter().find(same_file)).or_else(only_source)
}

fn role(own: Option<&Input>, source: &Path, args: &[OsString]) -> Role {
    let is_header_unit = args.iter().any(|arg| command_line::starts(arg, "-fmodule-header"));
    match own {
        _ if !command_line::generates_code(args) || is_header_unit => Role::Other,
        Some(own) if own.is_header(args) || has_any(args, &["-emit-pch"]) => Role::Header,
        Some(_) if source.extension().is_some_and(|end| end == "pcm") => Role::Interface,
        Some(own) if own.is_source(args) => Role::Source,
        // The source may be in a response file that is missing, which the user has to be told.
        None if command_line::is_source(source) => Role::Source,
        _ => Role::Other,
    }
}

/// The arguments without the other inputs. The unit of a C++20 module is compiled as plain C++,
/// which is one job in every clang, and writes no interface.
fn with_one_input(args: &[OsString], inputs: &[Input], own: &Input) -> Vec<OsString> {
    let is_module_unit = match &own.language {
        Some(language) => language == "c++-module",
        None => command_line::is_module_unit(own.path(args)),
    };
    let others = inputs.iter().filter(|input| input.index != own.index && input.is_certain(args));
    let mut others = others.map(|input| input.index).peekable();
    let mut kept = Vec::new();
    for (index, arg) in args.iter().enumerate() {
        if index == own.index && is_module_unit {
            kept.push("-xc++".into());
        }
        if others.next_if_eq(&index).is_none() {
            kept.push(arg.clone());
        }
    }
    kept
}
