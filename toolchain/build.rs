//! Generates the plugin's protocol, and bundles all that the plugin is built from, so that a lone
//! `rlopt` can build it for any clang.

mod codegen;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

/// For each file that the plugin is built from: its name in the folder where that happens, and
/// where it is now.
type Bundle = BTreeMap<PathBuf, PathBuf>;

/// What the bundle is made from, relative to the root of the repository.
const INPUTS: [&str; 8] = [
    "Cargo.toml",
    "Cargo.lock",
    "runtime",
    "ffi/Cargo.toml",
    "ffi/src",
    "ffi/llvm",
    "ffi/include",
    "models",
];

fn main() -> Result<()> {
    let root = cargo_path("CARGO_MANIFEST_DIR").with_file_name("");
    let out = cargo_path("OUT_DIR");
    for input in INPUTS {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }

    let mut bundle = Bundle::new();
    bundle.extend(files_under(&root.join("ffi/llvm"))?);
    bundle.extend(files_under(&root.join("ffi/include"))?);
    for (name, path) in files_under(&root.join("models"))? {
        if name.extension().is_some_and(|extension| extension == "rlopt") {
            bundle.insert(Path::new("models").join(name), path);
        }
    }
    bundle.extend(generate_protocols(&bundle, &out)?);
    bundle.insert("runtime.o".into(), build_runtime(&root, &out)?);

    let mut entries = String::new();
    for (name, path) in &bundle {
        writeln!(entries, "({name:?}, include_bytes!({path:?})),")?;
    }
    Ok(fs::write(out.join("bundle.rs"), format!("&[\n{entries}]"))?)
}

fn cargo_path(variable: &str) -> PathBuf {
    env::var_os(variable).expect("cargo sets it").into()
}

/// Every file under a folder, named by its path within that folder.
fn files_under(folder: &Path) -> Result<Bundle> {
    let mut files = Bundle::new();
    for entry in WalkDir::new(folder) {
        let path = entry?.into_path();
        if path.is_file() {
            files.insert(path.strip_prefix(folder)?.into(), path);
        }
    }
    Ok(files)
}

/// Generates a Rust module and a C++ header from each `protocol.toml`, and returns the headers.
fn generate_protocols(sources: &Bundle, out: &Path) -> Result<Bundle> {
    let mut modules = String::new();
    let mut headers = Bundle::new();
    for (name, path) in sources.iter().filter(|(name, _)| name.ends_with("protocol.toml")) {
        let folder = name.parent().and_then(Path::to_str).context("a folder has no name")?;
        let protocol = toml::from_str(&fs::read_to_string(path)?)
            .with_context(|| format!("{} is not a valid protocol", path.display()))?;
        codegen::rust::write_module(&mut modules, folder, &protocol)?;

        let mut header = String::new();
        codegen::cpp::write_header(&mut header, folder, &protocol)?;
        let header_path = out.join(format!("{folder}.gen.h"));
        fs::write(&header_path, header)?;
        headers.insert(name.with_file_name("Protocol.gen.h"), header_path);
    }
    fs::write(out.join("protocol.rs"), modules)?;
    Ok(headers)
}

/// Builds the runtime's C API as one freestanding object file, and returns its path. A crate cannot
/// depend on another crate's object file in stable cargo, so this starts a second cargo.
fn build_runtime(root: &Path, out: &Path) -> Result<PathBuf> {
    let object = out.join("runtime.o");
    let status = Command::new(cargo_path("CARGO"))
        .current_dir(root)
        .args(["rustc", "--quiet", "--profile=runtime", "--package=rlopt-ffi"])
        .args(["--features=freestanding", "--crate-type=staticlib", "--target-dir"])
        .arg(out.join("target"))
        .args(["--", "--emit"])
        .arg(format!("obj={}", object.display()))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .status()?;
    ensure!(status.success(), "the runtime did not build");
    Ok(object)
}
