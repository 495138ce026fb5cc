//! The link of a corpus whose build's own link is not known: that of a release that cares for size.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result};

use super::{Input, symbols};
use crate::corpus::Corpus;

/// A corpus is rarely a whole program, so undefined and doubly defined symbols are allowed. The link
/// is static, because a dynamic one would also count the names of its symbols.
const OPTIONS: [&str; 8] = [
    "--gc-sections",
    "--icf=all",
    "--static",
    "--eh-frame-hdr",
    "--entry=0",
    "--unresolved-symbols=ignore-all",
    "--allow-multiple-definition",
    "--noinhibit-exec",
];

/// The same for wasm-ld, which collects garbage anyway and folds nothing.
const WASM_OPTIONS: [&str; 4] =
    ["--no-entry", "--allow-undefined", "--allow-multiple-definition", "--no-demangle"];

/// lld's arguments, without the output.
pub(super) fn arguments(
    corpus: &Corpus,
    inputs: &[Input],
    has_bitcode: bool,
) -> Result<Vec<OsString>> {
    let (options, keep): (&[&str], _) =
        if corpus.is_wasm() { (&WASM_OPTIONS, "--export=") } else { (&OPTIONS, "--undefined=") };
    let mut args = Vec::from_iter(options.iter().map(OsString::from));
    if has_bitcode {
        args.extend(lto_options(corpus));
    } else {
        args.push("--threads=1".into());
    }
    for root in roots(inputs)? {
        args.push(OsString::from_vec([keep.as_bytes(), &root].concat()));
    }
    args.extend(inputs.iter().map(|input| input.object.clone().into()));
    Ok(args)
}

/// The options that make lld generate the code that the modules were compiled for.
fn lto_options(corpus: &Corpus) -> Vec<OsString> {
    // clang's driver gives the linker level 2 for `-Os` and `-Oz`.
    let level = match &*corpus.level() {
        "-O1" => "--lto-O1",
        "-O3" => "--lto-O3",
        _ => "--lto-O2",
    };
    let args = corpus.modules.iter().find_map(|module| module.arguments().ok()).unwrap_or_default();
    let mut options = vec![level.into()];
    if args.windows(2).any(|pair| pair == ["-mrelocation-model", "pic"]) {
        options.push("-mllvm=-relocation-model=pic".into());
    }
    options
}

/// The symbols that the program keeps, with all that they use.
///
/// If exactly one module defines `main`, the corpus is a program. Otherwise it is taken for a
/// library, which keeps what it exports, or all of its symbols if it hides them all.
///
/// Inline functions and templates are never roots, because whoever uses one has a copy of it. A
/// policy can neither add nor remove a strong definition, so both sides of a comparison have the
/// same roots.
fn roots(inputs: &[Input]) -> Result<BTreeSet<Vec<u8>>> {
    let mut definitions = Vec::new();
    for Input { module, object } in inputs {
        let defined = symbols::definitions(object)
            .with_context(|| format!("cannot read the symbols of {}", module.name))?;
        definitions.extend(defined.into_iter().filter(|symbol| symbol.is_strong));
    }
    // In WebAssembly, a `main` that takes arguments has a symbol of its own.
    let is_main = |name: &&Vec<u8>| matches!(&name[..], b"main" | b"__main_argc_argv");
    let mains = Vec::from_iter(definitions.iter().map(|symbol| &symbol.name).filter(is_main));
    if let [main] = mains[..] {
        return Ok([main.clone()].into());
    }
    if definitions.iter().any(|symbol| symbol.is_exported) {
        definitions.retain(|symbol| symbol.is_exported);
    }
    Ok(definitions.into_iter().map(|symbol| symbol.name).collect())
}
