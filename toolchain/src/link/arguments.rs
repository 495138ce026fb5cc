//! Finds the files that a link command reads, and the arguments that reach its linker.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rlopt_support::files;

use crate::command_line::{self, Launch, after, starts};
use crate::compiler::joined;

/// A linker's name has one of these parts, as `ld.lld-22` and `arm-none-eabi-ld` have.
const LINKERS: [&str; 3] = ["ld", "lld", "mold"];

/// The linkers' options that name a script, as `OPTION FILE` or `OPTION=FILE`.
const WITH_SCRIPT: [&str; 4] = ["-T", "--script", "--version-script", "--dynamic-list"];

/// Whether a command runs a linker itself, and not a compiler that runs one.
pub(crate) fn runs_linker(launch: &Launch) -> bool {
    launch.program_name().split(['-', '.']).any(|part| LINKERS.contains(&part))
}

/// Whether a file's name says that it is a shared library, as `libz.so.1` does.
pub(crate) fn is_shared_library(path: &Path) -> bool {
    path.file_name().unwrap_or_default().to_string_lossy().split('.').skip(1).any(|it| it == "so")
}

/// The arguments that one of a compiler's options passes on to the linker.
pub(super) fn passed_on(option: &[OsString]) -> Vec<&OsStr> {
    match (option, after(&option[0], "-Wl,")) {
        ([name, value], _) if name == "-Xlinker" => vec![value],
        (_, Some(list)) => {
            list.as_bytes().split(|&byte| byte == b',').map(OsStr::from_bytes).collect()
        }
        _ => Vec::new(),
    }
}

/// A command's arguments, with `-Wl,` and `-Xlinker` replaced by what they pass on.
pub(crate) fn flattened(launch: &Launch) -> Vec<&OsStr> {
    let mut args = Vec::new();
    for option in command_line::options(&launch.args) {
        match passed_on(option) {
            passed if passed.is_empty() => args.extend(option.iter().map(OsString::as_os_str)),
            passed => args.extend(passed),
        }
    }
    args
}

/// The same arguments for a compiler, but with each file that `-Wl,` or `-Xlinker` passes on as an
/// argument of its own. That is where [`input_files`] finds it.
pub(crate) fn with_plain_inputs(args: &[OsString]) -> Vec<OsString> {
    let is_input = |arg: &&OsStr| {
        let ending = Path::new(arg).extension().filter(|_| !starts(arg, "-"));
        ending.is_some_and(|ending| ending == "o" || ending == "a")
    };
    let mut plain = Vec::new();
    let mut previous = OsStr::new("");
    for option in command_line::options(args) {
        let passed = passed_on(option);
        if !passed.iter().any(is_input) {
            plain.extend_from_slice(option);
            previous = passed.last().copied().unwrap_or_default();
            continue;
        }
        for arg in passed {
            if !is_input(&arg) || takes_name(previous) {
                plain.push("-Xlinker".into());
            }
            plain.push(arg.into());
            previous = arg;
        }
    }
    plain
}

/// Whether a linker's option is followed by a name that only looks like an input.
fn takes_name(option: &OsStr) -> bool {
    let name = option.to_string_lossy();
    starts(option, "-")
        && ["exclude-libs", "soname", "h", "out-implib"].contains(&name.trim_start_matches('-'))
}

/// A file that a link's arguments name.
pub(crate) struct InputFile {
    /// The arguments that name it.
    pub place: Range<usize>,
    /// Its path as the linker knows it, which may be relative to the link's folder.
    pub name: PathBuf,
    /// Its absolute path.
    pub path: PathBuf,
}

/// The arguments that are no options, and the libraries that `-l` finds in the folders of `-L`.
/// `exists` tells whether there is a file at an absolute path.
pub(crate) fn input_files(launch: &Launch, exists: &dyn Fn(&Path) -> bool) -> Vec<InputFile> {
    let absolute = |name: &Path| files::normalize(&launch.directory.join(name));
    let options = Vec::from_iter(command_line::options(&launch.args));
    let folders = Vec::from_iter(options.iter().filter_map(|option| value_of("-L", option)));
    let (mut found, mut start) = (Vec::new(), 0);
    let mut is_static = command_line::has_any(&launch.args, &["-static", "-static-pie"]);
    for option in options {
        let place = start..start + option.len();
        start = place.end;
        for arg in passed_on(option).into_iter().chain([&*option[0]]) {
            match arg.to_str().unwrap_or_default() {
                "-Bstatic" | "--static" | "-dn" => is_static = true,
                "-Bdynamic" | "-dy" => is_static = false,
                _ => {}
            }
        }
        let name = match value_of("-l", option) {
            Some(library) => {
                let names = library_files(library, &folders, is_static);
                names.into_iter().find(|name| exists(&absolute(name)))
            }
            None if starts(&option[0], "-") => None,
            None if place.start > 0 && takes_name(&launch.args[place.start - 1]) => None,
            None => Some(PathBuf::from(&option[0])),
        };
        found.extend(name.map(|name| InputFile { place, path: absolute(&name), name }));
    }
    found
}

/// The value of an option such as `-L`, which may be joined to it or follow it.
fn value_of<'a>(name: &str, option: &'a [OsString]) -> Option<&'a OsStr> {
    match option {
        [first, value] if first == name => Some(value),
        [word] => after(word, name),
        _ => None,
    }
}

/// The files that `-lLIBRARY` may stand for, in the order in which a linker tries them.
fn library_files(library: &OsStr, folders: &[&OsStr], is_static: bool) -> Vec<PathBuf> {
    let names = match after(library, ":") {
        Some(file) => vec![file.into()],
        None => {
            let stem = PathBuf::from(joined("lib", library.as_ref()));
            let endings: &[&str] = if is_static { &["a"] } else { &["so", "a"] };
            Vec::from_iter(endings.iter().map(|ending| stem.with_added_extension(ending)))
        }
    };
    let in_folder = |folder| names.iter().map(move |name| Path::new(folder).join(name));
    folders.iter().flat_map(in_folder).collect()
}

/// The linker scripts that a command names, each with the paths at which a linker looks for it.
pub(super) fn scripts(launch: &Launch) -> Vec<Vec<PathBuf>> {
    let args = flattened(launch);
    let (mut scripts, mut folders) = (Vec::new(), vec![launch.directory.clone()]);
    for (index, &arg) in args.iter().enumerate() {
        let next = args.get(index + 1).copied();
        let folder = if arg == "-L" { next } else { after(arg, "-L") };
        folders.extend(folder.map(|folder| launch.directory.join(folder)));
        scripts.extend(WITH_SCRIPT.iter().find_map(|&option| {
            if arg == option { next } else { after(after(arg, option)?, "=") }
        }));
    }
    let paths = |script| folders.iter().map(|folder| folder.join(script)).collect();
    scripts.into_iter().map(paths).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(line: &str) -> Launch {
        Launch::read(line.split(' ').map(Into::into).collect(), Path::new("/b")).unwrap()
    }

    #[test]
    fn inputs_are_found_behind_options_and_in_library_folders() {
        let mut link = launch(
            "cc a.o -o out -Wl,--whole-archive,w.a,--no-whole-archive -Wl,--exclude-libs,x.a \
            -L lib -L../other -lm -l two -l:three.a -Xlinker -soname -Xlinker s.so",
        );
        link.args = with_plain_inputs(&link.args);
        let existing = ["/other/libtwo.a", "/b/lib/three.a"].map(Path::new);
        let found = input_files(&link, &|path| existing.contains(&path));
        assert_eq!(
            Vec::from_iter(found.iter().map(|file| &*file.path)),
            [Path::new("/b/a.o"), Path::new("/b/w.a"), existing[0], existing[1]]
        );
        assert_eq!(link.args[found[2].place.clone()], ["-l", "two"]);
    }

    #[test]
    fn a_static_link_passes_over_shared_libraries() {
        for (line, expected) in [
            ("cc -L. -lx", "/b/libx.so"),
            ("cc -L. -lx -static", "/b/libx.a"),
            ("cc -L. -Wl,-Bstatic -lx -Wl,-Bdynamic", "/b/libx.a"),
            ("ld -L. -Bstatic -Bdynamic -lx", "/b/libx.so"),
        ] {
            assert_eq!(
                input_files(&launch(line), &|_| true)[0].path,
                Path::new(expected),
                "{line}"
            );
        }
    }

    #[test]
    fn scripts_are_looked_for_in_the_library_folders() {
        let found = scripts(&launch("cc -T a.ld -Wl,--version-script=v.map,-Ttext=0 -L/c"));
        let expected = [["/b/a.ld", "/c/a.ld"], ["/b/v.map", "/c/v.map"]];
        assert_eq!(found, expected.map(|paths| paths.map(PathBuf::from)));
    }
}
