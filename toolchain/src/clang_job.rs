//! Turns a build's command into the `-cc1` job that compiles a corpus's module.
//!
//! clang's driver expands a command into a job for the compiler proper. Extraction runs the front
//! half of that job to get bitcode, and keeps what is left of it to compile the bitcode later.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::command_line::{self, Unwanted, after, starts};

/// The options that belong to the build's own policy, or to MLGO's extraction.
const POLICY: Unwanted = Unwanted {
    with_value: &[],
    prefixes: &["-fembed-bitcode"],
    llvm: &[
        "-rlopt-",
        "-inliner-interactive-",
        "-ml-inliner-model-selector",
        "-enable-ml-inliner",
        "-lto-embed-bitcode",
        "-thinlto-assume-merged",
    ],
};

/// The options of a job that choose its output, or make it write any other file.
///
/// `-coverage-data-file` is not among them. It only names the file that the program will write, and
/// it keeps the code instrumented.
const OUTPUTS: Unwanted = Unwanted {
    with_value: &[
        "-o",
        "-as-secure-log-file",
        "-coverage-notes-file",
        "-dependency-dot",
        "-dependency-file",
        "-diagnostic-log-file",
        "-header-include-file",
        "-module-dependency-dir",
        "-MT",
        "-opt-record-file",
        "-opt-record-format",
        "-opt-record-passes",
        "-serialize-diagnostic-file",
        "-split-dwarf-file",
        "-split-dwarf-output",
        "-stack-usage-file",
    ],
    prefixes: &[
        "--symbol-graph-dir",
        "-coverage-notes-file=",
        "-dump-minimization-hints",
        "-emit-",
        "-fdepfile-entry",
        "-ffat-lto-objects",
        "-flto=",
        "-fmodule-output",
        "-fmodules-cache-path",
        "-fthin-link-bitcode",
        "-fthinlto-index",
        "-ftime-trace",
        "-fverify-debuginfo-preserve-export",
        "-save-temps",
        "-stats-file",
        "-sys-header-deps",
    ],
    llvm: &[
        "-crash-diagnostics-dir",
        "-info-output-file",
        "-ir-dump-directory",
        "-print-on-crash-path",
    ],
};

/// Whether a command or a job asks for control-flow integrity, whose checks only a link with LTO
/// can turn into code.
pub(crate) fn has_cfi(args: &[OsString]) -> bool {
    let lists = args.iter().filter_map(|arg| after(arg, "-fsanitize=")?.to_str());
    lists.flat_map(|list| list.split(',')).any(|name| name.starts_with("cfi"))
}

/// Arguments that make the driver plan the one job that a build's arguments stand for, and run
/// nothing. Whatever makes the driver itself write a file, or plan other jobs, is dropped. A `level`
/// replaces the command's own.
pub(crate) fn for_driver(args: &[OsString], level: Option<&str>, object: &Path) -> Vec<OsString> {
    const UNWANTED: Unwanted = Unwanted {
        with_value: &["-o", "--output", "-gen-cdb-fragment-path"],
        prefixes: &[
            "-M",
            "-Wp,-M",
            "-S",
            "--precompile",
            "-emit-llvm",
            "-save-temps",
            "--save-temps",
            "-gen-reproducer",
            "-gsplit-dwarf",
            "-fembed-bitcode",
            "-flto",
            "-specs",
            "--specs",
            // These are gcc's, and only say where it finds or writes files of its own.
            "-aux-info",
            "-dumpbase",
            "-dumpdir",
            "-imultiarch",
            "-wrapper",
        ],
        llvm: &[],
    };
    let mut driver = UNWANTED.remove(args);
    let lto = if has_cfi(args) { "-flto" } else { "-fno-lto" };
    // For LTO, the front end gives virtual tables the types that the link optimizes by.
    if command_line::lto(&command_line::text(args)).is_some() {
        driver.push("-Xclang=-flto-unit".into());
    }
    let fixed = ["-fdriver-only", "-fno-color-diagnostics", "-fintegrated-as", "-c", "-w"];
    driver.extend(fixed.into_iter().chain(level).chain([lto, "-o"]).map(OsString::from));
    // Nothing is written there, but a program that is instrumented holds the object's name.
    driver.push(object.into());
    driver
}

/// The `-cc1` job in the driver's log of its jobs. It has no output, and no policy that the build
/// already uses. A job that keeps a cache of Clang's modules gets `module_cache` for it.
pub(crate) fn from_driver_log(log: &[u8], module_cache: &Path) -> Result<Vec<OsString>> {
    let words = command_line::split(log);
    let logged = words.split(|word| word == "[Logging");
    let mut jobs = logged.filter_map(|job| Some(&job[job.iter().position(|arg| arg == "-cc1")?..]));
    let job = jobs.next().context("the command compiles nothing")?;
    ensure!(jobs.next().is_none(), "the command compiles more than one file");

    let mut args = OUTPUTS.remove(&POLICY.remove(job));
    let is_ours = |arg: &OsString| arg.to_string_lossy().contains(crate::plugin::FILE_PREFIX);
    args.retain(|arg| !(starts(arg, "-fpass-plugin=") && is_ours(arg)));
    // The header that puts a model into the dependency file lies in a cache, and may be gone.
    while let Some(index) =
        args.windows(2).position(|pair| pair[0] == "-include" && is_ours(&pair[1]))
    {
        args.drain(index..index + 2);
    }
    if job.iter().any(|arg| starts(arg, "-fmodules-cache-path")) {
        args.insert(1, crate::compiler::joined("-fmodules-cache-path=", module_cache));
    }
    Ok(args)
}

/// A `-cc1` job without its input, its outputs and the files that only the front end reads.
pub(crate) fn for_bitcode(job: &[OsString]) -> Vec<OsString> {
    const UNWANTED: Unwanted = Unwanted {
        with_value: &[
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
            "-ivfsoverlay",
            "-working-directory",
        ],
        prefixes: &[
            "-std=",
            "-flto",
            "-fmodule-file=",
            "-fmodule-map-file=",
            "-fprebuilt-module-path=",
        ],
        llvm: &[],
    };
    let mut args = UNWANTED.remove(&OUTPUTS.remove(&POLICY.remove(job)));
    // A profile or a list may have stayed behind when the corpus was moved away from its build.
    args.retain(|arg| named_file(arg).is_none_or(|(_, file)| file.is_absolute() && file.exists()));
    if !args.iter().any(|arg| starts(arg, "-fprofile-instrument-use-path=")) {
        args.retain(|arg| !starts(arg, "-fprofile-instrument-use="));
    }
    // The driver ends a job with `-x LANGUAGE FILE`.
    if let Some(language) = args.iter().rposition(|arg| arg == "-x") {
        let has_file = args.get(language + 2).is_some_and(|next| !starts(next, "-"));
        args.drain(language..args.len().min(language + 2 + usize::from(has_file)));
    }
    let is_job = args.first().is_some_and(|first| first == "-cc1");
    args.insert(usize::from(is_job), if is_job { "-emit-obj" } else { "-c" }.into());
    args
}

/// The arguments that make the usual pipeline drop a module's type tests, which are meant for the
/// linker. An empty ThinLTO index does that. Without the last option, clang takes a module that has
/// no summary for an empty one.
pub(crate) const DROP_TYPE_TESTS: [&str; 3] =
    ["-fthinlto-index=/dev/null", "-mllvm", "-thinlto-assume-merged"];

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

/// A job that finds its profiles from anywhere, and not only from its own `directory`.
pub(crate) fn with_absolute_profiles(job: &[OsString], directory: &Path) -> Vec<OsString> {
    let absolute = |arg: &OsString| match named_file(arg) {
        Some((option, file)) if option.starts_with("-fprofile") => {
            crate::compiler::joined(&format!("{option}="), &directory.join(file))
        }
        _ => arg.clone(),
    };
    job.iter().map(absolute).collect()
}

/// The job that compiles rustc's bitcode as rustc would at that level.
pub(crate) fn for_rustc(triple: &str, level: &str) -> Vec<OsString> {
    let fixed = "-emit-obj -w -ffunction-sections -fdata-sections -fmerge-functions -disable-free \
        -disable-llvm-verifier -discard-value-names";
    let model = if triple.starts_with("wasm") { "static" } else { "pic -pic-level 2" };
    let job = ["-cc1", "-triple", triple, level, "-mrelocation-model"].into_iter();
    job.chain(model.split(' ')).chain(fixed.split(' ')).map(OsString::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    fn line(args: Vec<OsString>) -> String {
        args.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn the_driver_writes_nothing_into_the_build() {
        let command = words("-O2 -MD -MF a.d -MJ a.json -flto=thin -Xlinker -Map -o a.o -c a.cc");
        assert_eq!(
            line(for_driver(&command, Some("-Oz"), Path::new("a.o"))),
            "-O2 -Xlinker -Map -c a.cc -Xclang=-flto-unit -fdriver-only -fno-color-diagnostics -fintegrated-as -c -w -Oz -fno-lto -o a.o"
        );
    }

    #[test]
    fn a_profile_is_kept_for_as_long_as_it_exists() {
        let job =
            words("-cc1 -fprofile-instrument-use=llvm -fprofile-instrument-use-path=Cargo.toml");
        let in_folder =
            |folder| line(for_bitcode(&with_absolute_profiles(&job, Path::new(folder))));
        let here = env!("CARGO_MANIFEST_DIR");
        assert!(
            in_folder(here)
                .ends_with(&format!("=llvm -fprofile-instrument-use-path={here}/Cargo.toml"))
        );
        assert_eq!(in_folder("/gone"), "-cc1 -emit-obj");
    }

    #[test]
    fn bitcode_needs_no_sources_and_has_no_policy() {
        let job = words(
            "-cc1 -emit-obj -include pre.h -std=c++17 -Oz -mllvm -rlopt-model=m -mllvm -x86 -o a.o -x c++ a.cc",
        );
        assert_eq!(line(for_bitcode(&job)), "-cc1 -emit-obj -Oz -mllvm -x86");
    }
}
