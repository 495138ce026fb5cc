//! Removes from a build's link what would write into the build's folder, what would strip the
//! program, and any policy that the build already links with.

use std::ffi::{OsStr, OsString};

use super::arguments::passed_on;
use crate::command_line::{Unwanted, options, starts};
use crate::plugin::protocol::common::{CARRIER_OPTION, OLDER_CARRIER_OPTION};

/// The linkers' options that name a file to write, as `--NAME=FILE` or `--NAME FILE`.
const WITH_FILE: &str = "o output Map dependency-file out-implib reproduce why-extract \
    thinlto-cache-dir lto-obj-path opt-remarks-filename print-symbol-order print-symbol-counts \
    print-archive-stats";

/// The starts of the other options that write files.
const WRITING: &str = "time-trace save-temps print-gc-sections= stats= thinlto-emit- \
    plugin-opt=cache-dir plugin-opt=dwo_dir plugin-opt=obj-path plugin-opt=opt-remarks \
    plugin-opt=save-temps plugin-opt=stats-file plugin-opt=thinlto-emit-";

/// The options that remove symbols. The image is the same with its symbols, and reports need them.
const STRIPPING: [&str; 4] = ["s", "strip-all", "x", "discard-all"];

/// The options with which a compiler that runs the linker writes files.
const DRIVER: Unwanted = Unwanted {
    with_value: &["-o", "--output", "-serialize-diagnostics", "--serialize-diagnostics"],
    prefixes: &[
        "--output=",
        "-M",
        "-Wp,-M",
        "-dumpbase",
        "-dumpdir",
        "-fcrash-diagnostics-dir",
        "-foptimization-record-file",
        "-fproc-stat-report",
        "-ftime-trace",
        "-gen-cdb-fragment-path",
        "-save-stats",
        "-save-temps",
        "--save-temps",
    ],
    llvm: &[],
};

/// For each of a linker's arguments, whether it stays.
fn kept(args: &[&OsStr]) -> Vec<bool> {
    let is_policy = |arg: &OsStr| {
        let parts = [crate::plugin::FILE_PREFIX, CARRIER_OPTION, OLDER_CARRIER_OPTION];
        parts.iter().any(|part| arg.to_string_lossy().contains(part))
    };
    let mut kept = Vec::new();
    while let Some(&arg) = args.get(kept.len()) {
        let text = arg.to_string_lossy();
        let option = if starts(arg, "-") { text.trim_start_matches('-') } else { "" };
        let name = option.split('=').next().unwrap_or_default();
        let next = args.get(kept.len() + 1);
        let may_have_policy = ["mllvm", "load-pass-plugin", "plugin-opt"].contains(&name);
        if WITH_FILE.split(' ').any(|known| known == name) {
            kept.push(false);
            kept.extend(next.filter(|_| name == option).map(|_| false));
        } else if may_have_policy && name == option {
            kept.extend([!next.is_some_and(|value| is_policy(value)); 2]);
        } else {
            let writes = WRITING.split(' ').any(|start| option.starts_with(start));
            kept.push(
                !(writes || STRIPPING.contains(&option) || may_have_policy && is_policy(arg)),
            );
        }
    }
    kept
}

/// What is left of the arguments of a linker.
pub(super) fn remove_from_linker(args: &[OsString]) -> Vec<OsString> {
    let kept = kept(&args.iter().map(OsString::as_os_str).collect::<Vec<_>>());
    args.iter().zip(kept).filter(|(_, stays)| *stays).map(|(arg, _)| arg.clone()).collect()
}

/// What is left of the arguments of a compiler that runs the linker.
pub(super) fn remove_from_driver(args: &[OsString]) -> Vec<OsString> {
    let args = DRIVER.remove(args);
    // An option and its value may reach the linker in two arguments, so all are judged together.
    let mut kept = kept(&options(&args).flat_map(passed_on).collect::<Vec<_>>()).into_iter();
    let mut left = Vec::new();
    for option in options(&args) {
        if option[0] == "-s" {
            continue;
        }
        let mut passed = passed_on(option);
        let count = passed.len();
        passed.retain(|_| kept.next() == Some(true));
        if passed.len() == count {
            left.extend_from_slice(option);
        } else {
            left.extend(passed.into_iter().flat_map(|arg| ["-Xlinker".into(), arg.into()]));
        }
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_outputs_stripping_and_policies_are_removed() {
        let plugin = format!("--load-pass-plugin=/x/{}22.so", crate::plugin::FILE_PREFIX);
        let words = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
        let driver = format!(
            "a.o -s -static -Wl,-s,--gc-sections,-Map,a.map -Wl,-Map -Wl,b.map -Xlinker --Map=c.map -o a -Wl,-z,now -Wl,{plugin} \
            -Wl,-mllvm,-ml-inliner-model-selector=x -Wl,-mllvm,-enable-ipra"
        );
        assert_eq!(
            remove_from_driver(&words(&driver)),
            words("a.o -static -Xlinker --gc-sections -Wl,-z,now -Wl,-mllvm,-enable-ipra")
        );
        assert_eq!(
            remove_from_linker(&words(
                "-Map a.map Map --time-trace --strip-all -o a --oformat=elf -T a.ld"
            )),
            words("Map --oformat=elf -T a.ld")
        );
    }
}
