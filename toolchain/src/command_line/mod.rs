//! Reads a build's command lines: launchers, response files, inputs and outputs.

mod inputs;
mod launch;
mod response_file;
mod unwanted;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use inputs::is_source;
pub(crate) use inputs::{Input, generates_code, inputs, is_module_unit, options};
pub use launch::compiler_index;
pub(crate) use launch::{Environment, Launch};
pub use response_file::expand;
pub(crate) use response_file::split;
pub(crate) use unwanted::Unwanted;

/// The last part of a program's path.
pub fn program_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// The words of a shell's command line, with either kind of line end.
pub fn words(text: &str) -> Option<Vec<String>> {
    shlex::split(&text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The arguments as text, to look at. A compiler must get the original bytes.
pub(crate) fn text(args: &[OsString]) -> Vec<String> {
    args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect()
}

/// What follows `prefix` in an argument that starts with it.
pub(crate) fn after<'a>(arg: &'a OsStr, prefix: &str) -> Option<&'a OsStr> {
    arg.as_bytes().strip_prefix(prefix.as_bytes()).map(OsStr::from_bytes)
}

/// Whether an argument starts with `prefix`.
pub(crate) fn starts(arg: &OsStr, prefix: &str) -> bool {
    after(arg, prefix).is_some()
}

/// Whether any of the arguments is one of `options`.
pub(crate) fn has_any(args: &[OsString], options: &[&str]) -> bool {
    args.iter().any(|arg| options.iter().any(|option| arg == option))
}

/// The file that a compiler's arguments name with `-o`.
pub fn output(args: &[String]) -> Option<&str> {
    output_path(args)?.to_str()
}

/// The same as [`output`], for arguments that need not be UTF-8.
pub(crate) fn output_path(args: &[impl AsRef<OsStr>]) -> Option<&Path> {
    let is_option = |arg: &OsStr| arg == "-o" || arg == "--output";
    if let Some(pair) = args.windows(2).rfind(|pair| is_option(pair[0].as_ref())) {
        return Some(Path::new(&pair[1]));
    }
    // Other options start with `-o` too, so the joined form counts only if it names an object.
    let is_object = |file: &&Path| file.extension().is_some_and(|end| end == "o" || end == "obj");
    args.iter().map(AsRef::as_ref).rev().find_map(|arg| {
        let joined = after(arg, "-o").map(Path::new).filter(is_object);
        joined.or(after(arg, "--output=").map(Path::new))
    })
}

/// The optimization level that a compiler's arguments ask for, such as `-Oz`.
pub fn level(args: &[impl AsRef<OsStr>]) -> Option<&str> {
    args.iter().filter_map(|arg| arg.as_ref().to_str()).rfind(|arg| arg.starts_with("-O"))
}

/// The argument that chooses a compiler's linker, without any folder of the linker's path.
pub(crate) fn linker_choice(args: &[String]) -> Option<&str> {
    let is_choice = |arg: &&String| arg.starts_with("-fuse-ld=") || arg.starts_with("--ld-path=");
    args.iter().rfind(is_choice).map(|arg| program_name(arg))
}

/// The kinds of link-time optimization.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lto {
    /// `-flto=thin`
    Thin,
    /// `-flto`
    Full,
}

/// The kind of link-time optimization that a compiler's arguments ask for.
pub fn lto(args: &[String]) -> Option<Lto> {
    let is_choice =
        |arg: &&String| *arg == "-flto" || *arg == "-fno-lto" || arg.starts_with("-flto=");
    match &args.iter().rfind(is_choice)?[..] {
        "-fno-lto" => None,
        "-flto=thin" => Some(Lto::Thin),
        _ => Some(Lto::Full),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_and_the_level_are_the_last_ones_given() {
        for line in ["-o a.o -o b.o", "-oa.o -ob.o -object", "--output b.o", "--output=b.o"] {
            assert_eq!(output(&words(line).unwrap()), Some("b.o"), "{line}");
        }
        assert_eq!(level(&words("cc -O2 -Oz a.c").unwrap()), Some("-Oz"));
    }
}
