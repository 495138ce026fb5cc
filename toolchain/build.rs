//! Bundles what the plugin is built from, so that a lone `rlopt` can build it for any clang.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    let var = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let (root, out) = (var("CARGO_MANIFEST_DIR").with_file_name(""), var("OUT_DIR"));
    for folder in ["runtime/src", "ffi/src", "ffi/llvm", "ffi/include"] {
        println!("cargo::rerun-if-changed={}", root.join(folder).display());
    }

    // Stable cargo cannot depend on another crate's object file, so it is asked again.
    let object = out.join("runtime.o");
    let status = Command::new(var("CARGO"))
        .current_dir(&root)
        .args(["rustc", "--quiet", "--profile=runtime", "--package=rlopt-ffi"])
        .args(["--features=freestanding", "--crate-type=staticlib", "--target-dir"])
        .arg(out.join("target"))
        .args(["--", "--emit"])
        .arg(format!("obj={}", object.display()))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .status();
    assert!(status.is_ok_and(|status| status.success()), "the runtime did not build");

    let list = |folder| fs::read_dir(root.join(folder)).expect("the checkout is whole");
    let sources = list("ffi/llvm").chain(list("ffi/include")).flatten().map(|entry| entry.path());
    let mut files: Vec<_> = sources.chain([object]).collect();
    files.sort();
    let entry = |path: &PathBuf| {
        format!("({:?}, include_bytes!({path:?})),", path.file_name().expect("it is a file"))
    };
    let bundle = format!("&[{}]", files.iter().map(entry).collect::<String>());
    fs::write(out.join("bundle.rs"), bundle).expect("the output folder is writable");
}
