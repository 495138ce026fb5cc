//! Tells the commands that link or archive objects from a build's other commands.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rlopt_support::files;

use crate::command_line::{self, Launch, has_any, starts};
use crate::link::archive::is_archive;
use crate::link::arguments::{flattened, runs_linker, with_plain_inputs};

/// A command that combines objects. All of its paths are absolute.
#[derive(Clone)]
pub(in crate::extract) enum Step {
    /// It makes a program or a shared library.
    Link { launch: Launch, output: PathBuf },
    /// It adds files to a static library.
    Archive { output: PathBuf, members: Vec<PathBuf> },
}

impl Step {
    /// The steps in a shell's command line that starts in `directory`, if its quotes are closed.
    pub fn in_line(line: &str, directory: &Path) -> Option<Vec<Self>> {
        let words = Vec::from_iter(command_line::words(line)?.into_iter().map(Into::into));
        Some(Self::in_words(&words, directory))
    }

    /// The same for a line that is split into words.
    pub fn in_words(words: &[OsString], directory: &Path) -> Vec<Self> {
        let (mut steps, mut directory) = (Vec::new(), directory.to_owned());
        for command in words.split(|word| ["&&", "||", ";", "|"].iter().any(|it| word == it)) {
            match command {
                [cd, folder] if cd == "cd" => directory.push(folder),
                _ => steps.extend(Self::read(command, &directory)),
            }
        }
        steps
    }

    fn read(mut command: &[OsString], directory: &Path) -> Option<Self> {
        if let Some(end) = command.iter().position(|word| starts(word, ">") || starts(word, "2>")) {
            command = &command[..end];
        }
        // GN links through a script, as in `python3 gcc_link_wrapper.py --output=a -- clang a.o`.
        if command_line::program_name(command.first()?.to_str()?).starts_with("python") {
            command = &command[command.iter().position(|word| word == "--")? + 1..];
        }
        let mut launch = Launch::read(command.into(), directory).ok()?;
        launch.directory = files::normalize(&launch.directory);
        if launch.program_name().split('-').any(|part| part == "ar") {
            let paths = launch.args.iter().map(|arg| files::normalize(&launch.directory.join(arg)));
            let mut paths = paths.skip_while(|path| !is_archive(path));
            return Some(Self::Archive { output: paths.next()?, members: paths.collect() });
        }
        let output = output_of_link(&launch)?;
        if !runs_linker(&launch) {
            launch.args = with_plain_inputs(&launch.args);
        }
        Some(Self::Link { launch, output })
    }
}

/// The absolute path of the program or the shared library that a command links, if it links one.
///
/// rlopt will run the command, so it must be that of a linker or a compiler. Other tools have
/// objects and `-o` among their arguments too.
pub(in crate::extract) fn output_of_link(launch: &Launch) -> Option<PathBuf> {
    const DRIVERS: [&str; 6] = ["cc", "c++", "gcc", "g++", "clang", "clang++"];
    let args = &launch.args;
    let is_driver = launch.program_name().split(['-', '_', '.']).any(|it| DRIVERS.contains(&it));
    let stops_early = !command_line::generates_code(args)
        || command_line::options(args)
            .any(|option| has_any(&option[..1], &["-c", "-S", "--precompile", "-cc1"]));
    if !(runs_linker(launch) || is_driver && !stops_early) {
        return None;
    }
    let output = command_line::output_path(args)?;
    let makes_object = flattened(launch).iter().any(|&arg| arg == "-r" || arg == "--relocatable")
        || output.extension().is_some_and(|ending| ending == "o");
    (!makes_object).then(|| files::normalize(&launch.directory.join(output)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_and_archives_are_steps() {
        for (line, expected) in [
            (": && ccache c++ a.o -o p && cd sub && objcopy ../p -o p.bin", "link /b/p"),
            ("cd ../c && ld.lld-22 a.o -o p > log", "link /c/p"),
            ("python3 wrap.py --output=./p -- ../bin/clang++ -o ./p a.o", "link /b/p"),
            ("rm -f l.a && llvm-ar-22 -T qc l.a a.o b.o && ranlib l.a", "2 in /b/l.a"),
            ("cc -c a.c -o a", ""),
            ("cc -E a.c -o a", ""),
            ("cc -Wl,-r a.o -o all", ""),
            ("python3 sign.py a.o -o p", ""),
            ("cc 'a.o -o p", ""),
            ("&& cd && ar", ""),
        ] {
            let describe = |step: &Step| match step {
                Step::Link { output, .. } => format!("link {}", output.display()),
                Step::Archive { output, members } => {
                    format!("{} in {}", members.len(), output.display())
                }
            };
            let steps = Step::in_line(line, Path::new("/b")).unwrap_or_default();
            assert_eq!(String::from_iter(steps.iter().map(describe)), expected, "{line}");
        }
    }
}
