//! Tells cargo what a crate's code depends on, through the dependency file that rustc has written.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_support::files;

use super::rustc_arguments::Arguments;
use super::rustc_installation::BOOTSTRAP;

/// The variables that choose what the launcher does.
const VARIABLES: [&str; 4] = ["RLOPT_MODEL", "RLOPT_TUNED", "RLOPT_STRICT", "RLOPT_CAPTURE"];

/// Adds the policy's files, and the variables that choose them. Cargo then compiles the crate again
/// when any of them changes.
pub(super) fn add(args: &Arguments, inputs: &[PathBuf]) -> Result<()> {
    let Some(file) = dependency_file(args).filter(|file| file.is_file()) else { return Ok(()) };
    let old = files::read_text(&file)?;
    let names: Vec<_> = inputs.iter().map(|it| it.to_string_lossy().replace(' ', "\\ ")).collect();
    let mut lines = old.lines();
    let mut text = format!("{} {}\n", lines.next().unwrap_or_default(), names.join(" "));
    for line in lines {
        // If the crate has read this variable, it saw the launcher's value. Cargo has another, and
        // would never take the crate for fresh.
        let is_bootstrap = line.split('=').next() == Some(&format!("# env-dep:{BOOTSTRAP}"));
        text += &if is_bootstrap { variable_line(BOOTSTRAP) } else { format!("{line}\n") };
    }
    text.extend(names.iter().map(|name| format!("{name}:\n")));
    text.extend(VARIABLES.map(variable_line));
    files::write(&file, text.as_bytes())
}

/// The variables that rustc says the crate has read.
pub(super) fn variables_read(args: &Arguments) -> Result<Vec<String>> {
    let Some(file) = dependency_file(args).filter(|file| file.is_file()) else {
        return Ok(Vec::new());
    };
    let text = files::read_text(&file)?;
    let names = text.lines().filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
    Ok(names.map(String::from).collect())
}

fn dependency_file(args: &Arguments) -> Option<PathBuf> {
    if let Some(file) = args.emitted().find_map(|item| item.strip_prefix("dep-info=")) {
        return Some(file.into());
    }
    let (folder, name) = (args.value("--out-dir=")?, args.value("--crate-name=")?);
    let suffix = args.value("-Cextra-filename=").unwrap_or("");
    args.emits(&["dep-info"]).then(|| Path::new(folder).join(format!("{name}{suffix}.d")))
}

fn variable_line(name: &str) -> String {
    match std::env::var(name) {
        Ok(value) => {
            format!("# env-dep:{name}={}\n", value.replace('\\', "\\\\").replace('\n', "\\n"))
        }
        Err(_) => format!("# env-dep:{name}\n"),
    }
}
