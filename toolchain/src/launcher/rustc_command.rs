//! A run of rustc, noted well enough to be repeated without cargo.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use rlopt_support::{files, process};
use serde::{Deserialize, Serialize};

use super::rustc_arguments::Arguments;
use super::{Answer, Route, Rustc, rustc_dependencies};
use crate::command_line::Lto;
use crate::plugin::{Flags, Options};

/// The variables that start like these describe the package. Macros read them unnoticed by rustc.
const CARGO_VARIABLES: [&str; 6] =
    ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_CRATE_", "CARGO_BIN_", "CARGO_PRIMARY_", "OUT_DIR"];

/// The arguments that start like these only say what is written where, or hide the symbols.
const OUTPUTS: [&str; 9] = [
    "+",
    "--print=",
    "--emit=",
    "--out-dir=",
    "-o",
    "--json=",
    "--error-format=",
    "-Cincremental",
    "-Cstrip",
];

/// How rustc compiled one crate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RustcCommand {
    pub(crate) directory: PathBuf,
    /// Only those that the crate may have read. The rest of the environment may hold secrets.
    variables: BTreeMap<String, String>,
    rustc: PathBuf,
    toolchain: Option<String>,
    /// An option that rlopt reads is joined to its value. There are none that name an output.
    pub(crate) arguments: Vec<String>,
}

impl RustcCommand {
    /// Notes a run that has just ended, in this process's folder and environment.
    pub(super) fn of(rustc: &Rustc, args: &Arguments) -> Result<Self> {
        let read = rustc_dependencies::variables_read(args)?;
        let mut variables = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string())
                && (read.contains(&name) || CARGO_VARIABLES.iter().any(|it| name.starts_with(it)))
            {
                variables.insert(name, value);
            }
        }
        let mut arguments = args.0.clone();
        arguments.retain(|arg| !OUTPUTS.iter().any(|prefix| arg.starts_with(prefix)));
        Ok(Self {
            directory: std::env::current_dir()?,
            variables,
            rustc: process::locate(&rustc.program).unwrap_or(rustc.program.clone()),
            toolchain: rustc.rustup_toolchain.clone(),
            arguments,
        })
    }

    /// What follows `prefix` in the last argument that starts with it.
    pub(crate) fn value(&self, prefix: &str) -> Option<&str> {
        self.arguments.iter().rev().find_map(|arg| arg.strip_prefix(prefix))
    }

    /// The values of an option that comes as two words.
    fn values_of(&self, option: &str) -> impl Iterator<Item = &str> {
        self.arguments.windows(2).filter(move |pair| pair[0] == option).map(|pair| &*pair[1])
    }

    fn crate_types(&self) -> Vec<&str> {
        let joined = self.arguments.iter().filter_map(|arg| arg.strip_prefix("--crate-type="));
        joined.chain(self.values_of("--crate-type")).flat_map(|list| list.split(',')).collect()
    }

    /// The crate's name.
    pub(crate) fn name(&self) -> &str {
        let source = || self.arguments.iter().find_map(|arg| arg.strip_suffix(".rs"));
        self.value("--crate-name=").or_else(|| source()?.rsplit('/').next()).unwrap_or("crate")
    }

    /// Whether it links an executable or a shared library that is no test and no build script.
    pub(crate) fn links_program(&self) -> bool {
        let types = self.crate_types();
        (types.is_empty() || types.contains(&"bin") || types.contains(&"cdylib"))
            && !self.arguments.iter().any(|arg| arg == "--test")
            && !self.name().starts_with("build_script_")
    }

    /// Whether `file` is the library that it writes, or that library's metadata.
    pub(crate) fn writes(&self, file: &Path) -> bool {
        let stem = format!("lib{}{}", self.name(), self.value("-Cextra-filename=").unwrap_or(""));
        file.file_stem().is_some_and(|it| *it == *stem)
            && file.extension().is_some_and(|it| it == "rlib" || it == "rmeta")
    }

    /// The files of the crates that it names.
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = &Path> {
        self.values_of("--extern").filter_map(|it| Some(Path::new(it.split_once('=')?.1)))
    }

    /// The folder in which rustc finds those crates, and the ones that they need in turn.
    pub(crate) fn dependency_folder(&self) -> Option<&str> {
        self.values_of("-L").find_map(|it| it.strip_prefix("dependency="))
    }

    /// How it optimizes the code of all crates together.
    pub(crate) fn lto(&self) -> Option<Lto> {
        match self.value("-Clto")?.trim_start_matches('=') {
            "thin" => Some(Lto::Thin),
            "" | "fat" | "y" | "yes" | "on" | "true" => Some(Lto::Full),
            _ => None,
        }
    }

    /// Its optimization level, as clang writes it.
    pub(crate) fn level(&self) -> String {
        format!("-O{}", self.value("-Copt-level=").unwrap_or("0"))
    }

    /// Replaces the value of one of the options of `-C`.
    pub(crate) fn set_codegen_option(&mut self, name: &str, value: &str) {
        let option = format!("-C{name}");
        self.arguments.retain(|arg| arg.split('=').next() != Some(&option));
        self.arguments.push(format!("{option}={value}"));
    }

    /// The same run, which writes into `folder`. With `options`, it has the plugin.
    pub(crate) fn command(&self, options: Option<&Options>, folder: &Path) -> Result<Command> {
        let rustc = Rustc::query(&self.rustc, self.toolchain.as_deref())?;
        let invocation = rustc.invocation(self.arguments.iter().map(PathBuf::from).collect());
        let mut command = match options {
            None => invocation.command(Vec::new()),
            Some(options) => match Route::of_rustc(&rustc, Answer::Remembered)? {
                Route::Plugin(plugin) => {
                    rustc.with_plugin(&invocation, &Flags::new(&plugin, options.clone(), false)?)?
                }
                Route::Channel(it) => bail!("{} loads no plugin: {}", rustc.name, it.cause),
            },
        };
        let emit = if self.links_program() { "--emit=link" } else { "--emit=metadata,link" };
        command.args([emit, "--out-dir"]).arg(files::normalize(&std::path::absolute(folder)?));
        command.current_dir(&self.directory).envs(&self.variables);
        Ok(command)
    }
}
