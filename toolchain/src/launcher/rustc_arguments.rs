//! Reads rustc's command line.

use std::fs;

use crate::plugin::protocol::common::CARRIER_OPTION;

/// rustc's arguments, with each `@FILE` read, and with each option that matters here joined to its
/// value as one word.
pub(super) struct Arguments(pub Vec<String>);

impl Arguments {
    pub fn read(args: &[String]) -> Self {
        let mut joined = Vec::new();
        let mut words = args.iter().flat_map(|arg| lines_of_file(arg).unwrap_or(vec![arg.clone()]));
        while let Some(mut word) = words.next() {
            // Short options without a value may share a dash with the next, as in `-gO`.
            while let [b'-', flag @ (b'g' | b'O' | b'v'), _, ..] = *word.as_bytes() {
                joined.push(match flag {
                    b'O' => OPTIMIZE.into(),
                    _ => word[..2].into(),
                });
                word.remove(1);
            }
            let mut value = || words.next().unwrap_or_default();
            joined.push(match word.as_str() {
                "-O" => OPTIMIZE.into(),
                "-C" | "--codegen" => format!("-C{}", value()),
                "-o" => format!("-o{}", value()),
                "--emit" | "--out-dir" | "--crate-name" | "--target" | "--print" | "--json"
                | "--error-format" => format!("{word}={}", value()),
                _ => match word.strip_prefix("--codegen=") {
                    Some(option) => format!("-C{option}"),
                    None => word,
                },
            });
        }
        Self(joined)
    }

    /// What follows `prefix` in the last argument that starts with it.
    pub fn value(&self, prefix: &str) -> Option<&str> {
        self.0.iter().rev().find_map(|arg| arg.strip_prefix(prefix))
    }

    /// The items of `--emit`, each of which is `KIND` or `KIND=FILE`.
    pub fn emitted(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|arg| arg.strip_prefix("--emit=")).flat_map(|list| list.split(','))
    }

    /// Whether rustc will write any of these kinds of output.
    pub fn emits(&self, kinds: &[&str]) -> bool {
        if self.value("--emit=").is_none() {
            return kinds.contains(&"link");
        }
        self.emitted().any(|item| kinds.contains(&kind_of(item)))
    }

    /// Whether LLVM's inliner will run.
    pub fn optimizes(&self) -> bool {
        let mut levels = self.0.iter().filter_map(|arg| {
            arg.strip_prefix("-Copt-level=").or(arg.strip_prefix("-Copt_level="))
        });
        // rustc prints these two things while it links, and all others instead of compiling.
        let mut printed = self.0.iter().filter_map(|arg| arg.strip_prefix("--print="));
        levels.next_back().is_some_and(|level| level != "0")
            && printed.all(|item| ["native-static-libs", "link-args"].contains(&kind_of(item)))
            && !self.0.iter().any(|arg| arg == "-V" || arg == "--version")
            && self.emits(&["link", "obj", "asm", "llvm-ir", "llvm-bc"])
    }

    /// Whether another launcher has added a policy, as it has if rlopt is both of cargo's wrappers.
    pub fn has_policy(&self) -> bool {
        self.0.iter().any(|arg| arg.starts_with("-Cllvm-args=") && arg.contains(CARRIER_OPTION))
    }

    /// Whether the crate's source is standard input, as it is in the probes of build scripts.
    pub fn reads_standard_input(&self) -> bool {
        self.0.iter().any(|arg| arg == "-")
    }
}

/// What `-O` stands for.
const OPTIMIZE: &str = "-Copt-level=3";

fn kind_of(item: &str) -> &str {
    item.split_once('=').map_or(item, |(kind, _)| kind)
}

/// The arguments that `@FILE` stands for. rustc itself reports a file that cannot be read.
fn lines_of_file(arg: &str) -> Option<Vec<String>> {
    let file =
        arg.strip_prefix('@').filter(|file| fs::metadata(file).is_ok_and(|it| it.is_file()))?;
    Some(fs::read_to_string(file).ok()?.lines().map(String::from).collect())
}
