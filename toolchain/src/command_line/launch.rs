//! Finds the compiler in a command that starts with launchers, such as `env CPATH=x ccache cc`.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::response_file::{expand_exactly, split};
use super::{after, starts};

/// A program that runs the command that follows its own arguments.
struct Launcher {
    /// The names that it goes by.
    names: &'static str,
    /// Its options that take a value.
    with_value: &'static str,
    /// How many of its own arguments are not options.
    operands: usize,
}

const LAUNCHERS: [Launcher; 9] = [
    Launcher { names: "ccache sccache buildcache distcc icecc nohup", with_value: "", operands: 0 },
    Launcher {
        names: "env",
        with_value: "-u --unset -C --chdir -S --split-string -a --argv0 --modify",
        operands: 0,
    },
    Launcher { names: "time", with_value: "-f --format -o --output", operands: 0 },
    Launcher { names: "nice", with_value: "-n --adjustment", operands: 0 },
    Launcher { names: "ionice", with_value: "-c --class -n --classdata", operands: 0 },
    Launcher { names: "stdbuf", with_value: "-i --input -o --output -e --error", operands: 0 },
    Launcher { names: "timeout", with_value: "-k --kill-after -s --signal", operands: 1 },
    Launcher { names: "taskset chrt", with_value: "", operands: 1 },
    Launcher {
        names: "rlopt",
        with_value: "--model --problem --tuned --capture --growth --record",
        operands: 0,
    },
];

/// What a launcher does to the command that it runs.
enum Effect<'a> {
    Set(&'a OsStr, &'a OsStr),
    Unset(&'a OsStr),
    ClearVariables,
    ChangeFolder(&'a OsStr),
    /// `env -S` puts the words of this text in the place of these arguments.
    Split(&'a OsStr, Range<usize>),
}

/// Walks over the launchers at the start of a command.
struct Scanner<'a> {
    words: Vec<&'a OsStr>,
    next: usize,
    effects: Vec<Effect<'a>>,
}

impl<'a> Scanner<'a> {
    /// Stops with `next` at the compiler.
    fn scan(command: &'a [impl AsRef<OsStr>]) -> Self {
        let words = command.iter().map(AsRef::as_ref).collect();
        let mut scanner = Self { words, next: 0, effects: Vec::new() };
        while scanner.pass_launcher() {}
        scanner.next = scanner.next.min(command.len().saturating_sub(1));
        scanner
    }

    /// Passes one launcher or assignment, if there is one.
    fn pass_launcher(&mut self) -> bool {
        let Some(&[first, second, ref rest @ ..]) = self.words.get(self.next..) else {
            return false;
        };
        let name = Path::new(first).file_name().unwrap_or_default();
        let launcher = LAUNCHERS.iter().find(|known| known.names.split(' ').any(|it| name == it));
        if let Some((variable, value)) = split_at_equals(first)
            && !variable.as_bytes().contains(&b'/')
        {
            self.effects.push(Effect::Set(variable, value));
            self.next += 1;
        } else if first == "cd" && rest.first().is_some_and(|&word| word == "&&") {
            self.effects.push(Effect::ChangeFolder(second));
            self.next += 3;
        } else if name == "cmake" && second == "-E" {
            self.next += 2;
        } else if let Some(launcher) = launcher {
            self.next += 1 + usize::from(name == "rlopt" && second == "wrap");
            while self.words.get(self.next).is_some_and(|word| starts(word, "-")) {
                // Of the compiler caches, distcc may leave out the compiler, and go on with `-c`.
                if name == "distcc" {
                    break;
                }
                self.pass_option(launcher, name == "env");
            }
            self.next += launcher.operands;
        } else {
            return false;
        }
        true
    }

    /// Passes a word such as `--unset=X`, `-u` or `-iuX`, and the value that follows it.
    fn pass_option(&mut self, launcher: &Launcher, is_env: bool) {
        let (start, word) = (self.next, self.words[self.next]);
        self.next += 1;
        // Each option in the word, with the rest of the word if that could be its value.
        let mut options = Vec::new();
        if starts(word, "--") || word == "-" {
            let (name, value) = split_at_equals(word).unzip();
            options.push((name.unwrap_or(word).to_string_lossy().into_owned(), value));
        } else {
            for (index, &letter) in word.as_bytes().iter().enumerate().skip(1) {
                let rest = OsStr::from_bytes(&word.as_bytes()[index + 1..]);
                options.push((format!("-{}", letter as char), (!rest.is_empty()).then_some(rest)));
            }
        }
        for (name, joined) in options {
            if !launcher.with_value.split(' ').any(|known| known == name) {
                if is_env && matches!(&*name, "-" | "-i" | "--ignore-environment") {
                    self.effects.push(Effect::ClearVariables);
                }
                continue;
            }
            let value = joined.or(self.words.get(self.next).copied()).unwrap_or_default();
            self.next = (self.next + usize::from(joined.is_none())).min(self.words.len());
            self.effects.extend(match &*name {
                "-u" | "--unset" => Some(Effect::Unset(value)),
                "-C" | "--chdir" => Some(Effect::ChangeFolder(value)),
                "-S" | "--split-string" => Some(Effect::Split(value, start..self.next)),
                _ => None,
            });
            return;
        }
    }
}

fn split_at_equals(word: &OsStr) -> Option<(&OsStr, &OsStr)> {
    let equals = word.as_bytes().iter().position(|&byte| byte == b'=')?;
    let (name, value) = word.as_bytes().split_at(equals);
    Some((OsStr::from_bytes(name), after(OsStr::from_bytes(value), "=")?))
}

/// The index of the compiler in a command, which may start with launchers such as ccache, their
/// options, and assignments to variables.
pub fn compiler_index(command: &[String]) -> usize {
    Scanner::scan(command).next
}

/// What a command's launchers do to the variables that it inherits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Environment {
    is_cleared: bool,
    /// A variable without a value is removed.
    changes: Vec<(OsString, Option<OsString>)>,
}

impl Environment {
    /// Makes all the changes for `command`.
    pub fn apply(&self, command: &mut Command) {
        if self.is_cleared {
            command.env_clear();
        }
        for (name, value) in &self.changes {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    /// The words of `env` that make each change in turn.
    pub fn as_words(&self) -> Vec<OsString> {
        let mut words: Vec<OsString> = Vec::new();
        if self.is_cleared {
            words.extend(["env".into(), "-i".into()]);
        }
        for (name, value) in &self.changes {
            words.push("env".into());
            match value {
                Some(value) => words.push([&**name, value].join("=".as_ref())),
                None => words.extend(["-u".into(), name.clone()]),
            }
        }
        words
    }

    /// The changes to these variables alone.
    pub fn only(&self, names: &[&str]) -> Self {
        let cleared = names.iter().filter(|_| self.is_cleared).map(|name| (name.into(), None));
        let changed = self.changes.iter().filter(|(name, _)| names.iter().any(|it| name == it));
        Self { is_cleared: false, changes: cleared.chain(changed.cloned()).collect() }
    }
}

/// A command as its compiler or linker gets it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Launch {
    /// The folder that it runs in.
    pub directory: PathBuf,
    pub environment: Environment,
    pub program: OsString,
    /// The program's arguments, with the response files read.
    pub args: Vec<OsString>,
}

impl Launch {
    /// Reads a command that starts in `directory`.
    pub fn read(mut words: Vec<OsString>, directory: &Path) -> Result<Self> {
        const MAX_SPLITS: usize = 16;
        for _ in 0..MAX_SPLITS {
            let first_split = Scanner::scan(&words).effects.into_iter().find_map(|it| match it {
                Effect::Split(text, place) => Some((split(text.as_bytes()), place)),
                _ => None,
            });
            let Some((new_words, place)) = first_split else { break };
            words.splice(place, new_words);
        }
        ensure!(!words.is_empty(), "the command is empty");

        let Scanner { next: compiler, effects, .. } = Scanner::scan(&words);
        let (mut directory, mut environment) = (directory.to_owned(), Environment::default());
        for effect in effects {
            let changes = &mut environment.changes;
            match effect {
                Effect::Set(name, value) => changes.push((name.into(), Some(value.into()))),
                Effect::Unset(name) => changes.push((name.into(), None)),
                Effect::ClearVariables => {
                    environment = Environment { is_cleared: true, changes: vec![] }
                }
                Effect::ChangeFolder(folder) => directory.push(folder),
                Effect::Split(..) => anyhow::bail!("it has `env -S` over {MAX_SPLITS} times"),
            }
        }
        let args = expand_exactly(&words[compiler + 1..], &directory)?;
        Ok(Self { directory, environment, program: words[compiler].clone(), args })
    }

    /// The last part of the program's path.
    pub fn program_name(&self) -> String {
        super::program_name(&self.program.to_string_lossy()).into()
    }

    /// The program's path. A name without a folder stays as it is, to be found on `PATH`.
    pub fn program_path(&self) -> PathBuf {
        let has_folder = self.program.as_bytes().contains(&b'/');
        if has_folder { self.directory.join(&self.program) } else { self.program.clone().into() }
    }

    /// A command that runs the program in its folder and its environment, with no arguments yet.
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.program_path());
        command.current_dir(&self.directory);
        self.environment.apply(&mut command);
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command_line::words;

    #[test]
    fn launchers_are_passed_over() {
        for line in [
            "cc -c a.c",
            "/usr/bin/ccache cc",
            "cmake -E env --unset=X A=/b CCACHE_X=1 ccache distcc cc -c a.c",
            "/opt/rlopt wrap --model cc.rlopt --keep-hot --capture=x ccache cc a.c",
            "env -i -u X -uY --unset Z -C dir -- A=b cc -c a.c",
            "/usr/bin/time -p -f %e -ao log --output log nice -n 5 nice -10 cc a.c",
            "timeout -k 1 60 ionice -c3 taskset -c 0,1 stdbuf -oL cc a.c",
            "cd dir && cc a.c",
        ] {
            let command = words(line).unwrap();
            assert_eq!(command[compiler_index(&command)], "cc", "{line}");
        }
        for line in ["", "env", "env -u", "env -S", "timeout 1", "cd dir &&"] {
            let command = words(line).unwrap();
            assert_eq!(compiler_index(&command), command.len().saturating_sub(1), "{line}");
        }
    }

    #[test]
    fn env_changes_the_folder_and_the_variables() {
        let line = "A=1 env -iuB -C sub -S 'CPATH=\"x y\" D=2 cc -O2' a.c";
        let command = words(line).unwrap().into_iter().map(Into::into).collect();
        let launch = Launch::read(command, Path::new("/p")).unwrap();
        assert_eq!(
            (launch.directory.to_str(), launch.program.to_str()),
            (Some("/p/sub"), Some("cc"))
        );
        assert_eq!(launch.args, ["-O2", "a.c"]);
        let mut command = Command::new("cc");
        launch.environment.only(&["A", "CPATH"]).apply(&mut command);
        let expected = [("A".as_ref(), None), ("CPATH".as_ref(), Some("x y".as_ref()))];
        assert_eq!(command.get_envs().collect::<Vec<_>>(), expected);
    }
}
