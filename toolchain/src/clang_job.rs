//! Turns a build's command into the `-cc1` job that compiles a corpus's module.
//!
//! clang's driver expands a command into a job for the compiler proper. Extraction runs the front
//! half of that job to get bitcode, and keeps what is left of it to compile the bitcode later.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::command_line;

/// LLVM's options that belong to the build's own policy, or to MLGO's extraction.
const POLICY_OPTIONS: [&str; 5] = [
    "-rlopt-",
    "-ml-inliner-model-selector",
    "-enable-ml-inliner",
    "-lto-embed-bitcode",
    "-thinlto-assume-merged",
];

/// Options to remove from a command line.
struct Unwanted {
    /// These take the next argument with them.
    with_value: &'static [&'static str],
    /// Any argument that starts like one of these.
    prefixes: &'static [&'static str],
}

impl Unwanted {
    fn remove(&self, args: &[OsString]) -> Vec<OsString> {
        let starts = |arg: &OsString, prefix: &str| arg.as_bytes().starts_with(prefix.as_bytes());
        let mut kept = Vec::new();
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            if self.with_value.iter().any(|option| arg == option) {
                args.next();
            } else if arg == "-mllvm" || arg == "-Xclang" {
                let Some(value) = args.next() else { break };
                if arg == "-Xclang" || !POLICY_OPTIONS.iter().any(|option| starts(value, option)) {
                    kept.extend([arg.clone(), value.clone()]);
                }
            } else if !self.prefixes.iter().any(|prefix| starts(arg, prefix)) {
                kept.push(arg.clone());
            }
        }
        kept
    }
}

/// Arguments that make the driver print the one job that a build's command stands for.
/// Whatever would write into the build's folder, or needs LTO, is dropped.
pub(crate) fn for_driver(command: &[String], level: &str) -> Vec<OsString> {
    const UNWANTED: Unwanted = Unwanted {
        with_value: &["-o", "-MF", "-MT", "-MQ", "-MJ"],
        prefixes: &[
            "-M",
            "-Wp,-M",
            "-save-temps",
            "-gsplit-dwarf",
            "-fwhole-program-vtables",
            "-fvirtual-function-elimination",
            "--specs=",
        ],
    };
    let mode = if command_line::program_name(&command[0]).contains("++") { "g++" } else { "gcc" };
    let mut args = vec![format!("--driver-mode={mode}").into(), "-###".into()];
    args.extend(UNWANTED.remove(&command[1..].iter().map(OsString::from).collect::<Vec<_>>()));
    args.extend(["-c", "-w", level, "-fno-lto", "-o", "module.o"].map(OsString::from));
    args
}

/// The `-cc1` job in what `clang -###` printed, without any policy that the build already uses.
pub(crate) fn from_driver_output(printed: &str) -> Result<Vec<OsString>> {
    let jobs = printed.lines().filter(|line| line.starts_with(" \"")).filter_map(shlex::split);
    let mut jobs = jobs.filter(|job| job.get(1).is_some_and(|mode| mode == "-cc1"));
    let job = jobs.next().context("the command compiles nothing")?;
    ensure!(jobs.next().is_none(), "the command compiles more than one file");
    const UNWANTED: Unwanted =
        Unwanted { with_value: &["-o", "-dependency-file"], prefixes: &["-fembed-bitcode"] };
    let loads_our_plugin = |arg: &String| {
        arg.starts_with("-fpass-plugin=") && arg.contains(crate::plugin::FILE_PREFIX)
    };
    let args = job.into_iter().skip(1).filter(|arg| !loads_our_plugin(arg));
    Ok(UNWANTED.remove(&Vec::from_iter(args.map(OsString::from))))
}

/// A `-cc1` job without its input, its outputs and the files that only the preprocessor reads.
pub(crate) fn for_bitcode(job: &[OsString]) -> Vec<OsString> {
    const UNWANTED: Unwanted = Unwanted {
        with_value: &[
            "-o",
            "-dependency-file",
            "-MT",
            "-split-dwarf-file",
            "-split-dwarf-output",
            "-include",
            "-include-pch",
            "-imacros",
            "-I",
            "-D",
            "-U",
            "-isystem",
            "-iquote",
            "-internal-isystem",
            "-internal-externc-isystem",
        ],
        prefixes: &[
            "-fembed-bitcode",
            "-std=",
            "-sys-header-deps",
            "-fdepfile-entry",
            "-fthinlto-index",
            "-fthin-link-bitcode",
            "-flto",
            "-emit-",
        ],
    };
    let mut args = UNWANTED.remove(job);
    // A profile or a list may have stayed behind when the corpus was moved away from its build.
    args.retain(|arg| named_file(arg).is_none_or(|(_, file)| file.is_absolute() && file.exists()));
    // The driver ends a job with `-x LANGUAGE FILE`.
    if let Some(language) = args.iter().rposition(|arg| arg == "-x") {
        let has_file =
            args.get(language + 2).is_some_and(|next| !next.as_bytes().starts_with(b"-"));
        args.drain(language..args.len().min(language + 2 + usize::from(has_file)));
    }
    let is_job = args.first().is_some_and(|first| first == "-cc1");
    args.insert(usize::from(is_job), if is_job { "-emit-obj" } else { "-c" }.into());
    args
}

/// The option and the file of an argument that names a profile or a list.
pub(crate) fn named_file(arg: &OsString) -> Option<(&str, &Path)> {
    let (option, file) = arg.to_str()?.split_once('=')?;
    let reads_file = [
        "-fprofile-instrument-use-path",
        "-fprofile-sample-use",
        "-fprofile-remapping-file",
        "-fprofile-list",
    ]
    .contains(&option)
        || option.ends_with("-ignorelist");
    reads_file.then(|| (option, Path::new(file)))
}

/// The job that compiles rustc's bitcode as rustc would at that level.
pub(crate) fn for_rustc(triple: &str, level: &str) -> Vec<OsString> {
    let fixed = "-emit-obj -w -mrelocation-model pic -pic-level 2 -ffunction-sections -fdata-sections \
        -fmerge-functions -disable-free -disable-llvm-verifier -discard-value-names";
    ["-cc1", "-triple", triple, level]
        .into_iter()
        .chain(fixed.split(' '))
        .map(OsString::from)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(String::from).collect()
    }

    fn line(args: Vec<OsString>) -> String {
        args.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn the_driver_writes_nothing_into_the_build() {
        let command = words(
            "/bin/g++-12 -O2 -MD -MF a.d -flto=thin -mllvm -rlopt-model=m -mllvm -x86 -o a.o -c a.cc",
        );
        assert_eq!(
            line(for_driver(&command, "-Oz")),
            "--driver-mode=g++ -### -O2 -flto=thin -mllvm -x86 -c a.cc -c -w -Oz -fno-lto -o module.o"
        );
    }

    #[test]
    fn bitcode_needs_no_sources() {
        let job: Vec<OsString> =
            words("-cc1 -emit-obj -include pre.h -std=c++17 -Oz -o a.o -x c++ a.cc")
                .iter()
                .map(Into::into)
                .collect();
        assert_eq!(line(for_bitcode(&job)), "-cc1 -emit-obj -Oz");
    }
}
