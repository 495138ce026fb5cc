//! Rewrites command lines: a build's for clang's driver, and the driver's for bitcode.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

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
                let value =
                    args.next().filter(|value| arg == "-Xclang" || !starts(value, "-rlopt-"));
                kept.extend(value.into_iter().flat_map(|value| [arg.clone(), value.clone()]));
            } else if !self.prefixes.iter().any(|prefix| starts(arg, prefix)) {
                kept.push(arg.clone());
            }
        }
        kept
    }
}

/// Arguments that make the driver print the one job that a build's command stands for.
/// Whatever would write into the build's folder, or needs LTO, is dropped.
pub(super) fn for_driver(command: &[String]) -> Vec<OsString> {
    const UNWANTED: Unwanted = Unwanted {
        with_value: &["-o", "-MF", "-MT", "-MQ", "-MJ"],
        prefixes: &["-M", "-Wp,-M", "-save-temps", "-gsplit-dwarf", "-fwhole-program-vtables"],
    };
    fn name(program: &str) -> &str {
        Path::new(program).file_name().and_then(|name| name.to_str()).unwrap_or(program)
    }
    let is_launcher =
        |program: &&String| ["ccache", "sccache", "distcc", "icecc"].contains(&name(program));
    let mut command = command.iter().skip_while(is_launcher);
    let mode = if command.next().is_some_and(|compiler| name(compiler).contains("++")) {
        "g++"
    } else {
        "gcc"
    };
    let mut args = vec![format!("--driver-mode={mode}").into(), "-###".into()];
    args.extend(UNWANTED.remove(&command.map(OsString::from).collect::<Vec<_>>()));
    args.extend(["-c", "-w", "-Oz", "-fno-lto", "-o", "module.o"].map(OsString::from));
    args
}

/// Whether a build's command already optimizes as the corpus will.
pub(super) fn is_oz(command: &[String]) -> bool {
    command.iter().rfind(|arg| arg.starts_with("-O")).is_some_and(|level| level == "-Oz")
}

/// The `-cc1` job in what `clang -###` printed, without any policy that the build already uses.
pub(super) fn job(printed: &str) -> Result<Vec<OsString>> {
    let jobs = printed.lines().filter(|line| line.starts_with(" \"")).filter_map(shlex::split);
    let mut jobs = jobs.filter(|job| job.get(1).is_some_and(|mode| mode == "-cc1"));
    let job = jobs.next().context("the command compiles nothing")?;
    ensure!(jobs.next().is_none(), "the command compiles more than one file");
    const UNWANTED: Unwanted =
        Unwanted { with_value: &["-o", "-dependency-file"], prefixes: &["-fembed-bitcode"] };
    let is_ours = |arg: &String| arg.starts_with("-fpass-plugin=") && arg.contains("rlopt-llvm");
    Ok(UNWANTED.remove(
        &job.into_iter()
            .skip(1)
            .filter(|arg| !is_ours(arg))
            .map(OsString::from)
            .collect::<Vec<_>>(),
    ))
}

/// A `-cc1` job without its input, its outputs and the files that only the preprocessor reads.
pub(super) fn for_bitcode(job: &[OsString]) -> Vec<OsString> {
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
        prefixes: &["-fembed-bitcode", "-std=", "-sys-header-deps"],
    };
    let mut args = UNWANTED.remove(job);
    // The driver ends a job with `-x LANGUAGE FILE`.
    if let Some(language) = args.iter().rposition(|arg| arg == "-x") {
        let has_file =
            args.get(language + 2).is_some_and(|next| !next.as_bytes().starts_with(b"-"));
        args.drain(language..args.len().min(language + 2 + usize::from(has_file)));
    }
    args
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
            "/bin/ccache g++-12 -O2 -MD -MF a.d -flto=thin -mllvm -rlopt-model=m -mllvm -x86 -o a.o -c a.cc",
        );
        assert_eq!(
            line(for_driver(&command)),
            "--driver-mode=g++ -### -O2 -flto=thin -mllvm -x86 -c a.cc -c -w -Oz -fno-lto -o module.o"
        );
        assert!(!is_oz(&command) && is_oz(&words("cc -O2 -Oz a.c")));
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
