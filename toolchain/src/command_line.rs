//! Reads a build's command lines: launchers, response files, inputs and outputs.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use rlopt_support::files;

/// How deep response files may name each other, and how many arguments they may make.
const MAX_DEPTH: usize = 16;
const MAX_ARGUMENTS: usize = 1 << 20;

const SOURCES: [&str; 10] = ["c", "cc", "cp", "cpp", "cxx", "c++", "C", "CPP", "i", "ii"];

/// Whether a file is C or C++, by its name.
pub fn is_source(path: &Path) -> bool {
    SOURCES.iter().any(|extension| path.extension() == Some(extension.as_ref()))
}

/// The last part of a program's path.
pub fn program_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// The index of the compiler in a command, which may start with launchers such as ccache, their
/// options, and assignments to variables.
pub fn compiler_index(command: &[String]) -> usize {
    const LAUNCHERS: [&str; 8] =
        ["ccache", "sccache", "buildcache", "distcc", "icecc", "env", "time", "rlopt"];
    let mut index = 0;
    while let [first, next, ..] = &command[index..] {
        let is_variable = first.split_once('=').is_some_and(|(key, _)| !key.contains('/'));
        index += match program_name(first) {
            "cmake" if next == "-E" => 2,
            "--model" | "--problem" | "--tuned" | "--capture" | "--growth" | "--record"
                if index > 0 =>
            {
                2
            }
            "wrap" if index > 0 => 1,
            _ if is_variable || first.starts_with("--") => 1,
            program if LAUNCHERS.contains(&program) => 1,
            _ => break,
        };
    }
    index.min(command.len().saturating_sub(1))
}

/// The arguments with each `@FILE` replaced by the words in that file. As in clang, an argument
/// stays as it is if there is no such file.
pub fn expand(args: &[String], directory: &Path) -> Result<Vec<String>> {
    fn add(args: &[String], directory: &Path, depth: usize, all: &mut Vec<String>) -> Result<()> {
        for arg in args {
            let file = arg.strip_prefix('@').map(|file| directory.join(file));
            let Some(file) = file.filter(|file| file.is_file()) else {
                ensure!(all.len() < MAX_ARGUMENTS, "it has over {MAX_ARGUMENTS} arguments");
                all.push(arg.clone());
                continue;
            };
            ensure!(
                depth < MAX_DEPTH,
                "{}: response files nest over {MAX_DEPTH} deep",
                file.display()
            );
            let words = words(&files::read_text(&file)?)
                .with_context(|| format!("{} has an unclosed quote", file.display()))?;
            add(&words, directory, depth + 1, all)?;
        }
        Ok(())
    }
    let mut all = Vec::new();
    add(args, directory, 0, &mut all).map(|()| all)
}

/// The words of a command line or a response file, with either kind of line end.
pub fn words(text: &str) -> Option<Vec<String>> {
    shlex::split(&text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The file that a compiler's arguments name with `-o`.
pub fn output(args: &[String]) -> Option<&str> {
    if let Some(pair) = args.windows(2).rfind(|pair| pair[0] == "-o") {
        return Some(&pair[1]);
    }
    // Other options start with `-o` too, so the joined form counts only if it names an object.
    let mut joined = args.iter().filter_map(|arg| arg.strip_prefix("-o"));
    joined.rfind(|file| file.ends_with(".o") || file.ends_with(".obj"))
}

/// The optimization level that a compiler's arguments ask for, such as `-Oz`.
pub fn level(args: &[impl AsRef<OsStr>]) -> Option<&str> {
    args.iter().filter_map(|arg| arg.as_ref().to_str()).rfind(|arg| arg.starts_with("-O"))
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
    fn launchers_are_passed_over() {
        for line in [
            "cc -c a.c",
            "/usr/bin/ccache cc",
            "cmake -E env A=/b CCACHE_X=1 ccache distcc cc -c a.c",
            "/opt/rlopt wrap --model cc.rlopt --keep-hot --capture=x ccache cc a.c",
        ] {
            let command = words(line).unwrap();
            assert_eq!(command[compiler_index(&command)], "cc", "{line}");
        }
    }

    #[test]
    fn response_files_nest_but_not_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a"), "\u{feff}-I\"x y\"\r\n\r\n@b\r\n").unwrap();
        std::fs::write(folder.path().join("b"), "-o c.o").unwrap();
        std::fs::write(folder.path().join("loop"), "@loop @loop").unwrap();
        let expanded = |line| expand(&words(line).unwrap(), folder.path());
        let args = expanded("cc @a @none").unwrap();
        assert_eq!(args, ["cc", "-Ix y", "-o", "c.o", "@none"]);
        assert_eq!(output(&args), Some("c.o"));
        assert_eq!(level(&words("cc -O2 -Oz a.c").unwrap()), Some("-Oz"));
        assert!(expanded("@loop").unwrap_err().to_string().ends_with("nest over 16 deep"));
    }
}
