//! The rules of `docs/development.md` about what may depend on what.

use std::collections::BTreeSet;

use rlopt_rollout::registry;
use rlopt_tests::Sandbox;

/// The names of the crates that a package is built from.
fn dependencies(sandbox: &Sandbox, package: &str) -> BTreeSet<String> {
    let tree = sandbox.ok(&format!(
        r#"cd "$CHECKOUT"; cargo tree --offline --locked --edges normal,build --prefix none -p {package}"#
    ));
    tree.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect()
}

#[test]
fn only_learning_needs_libtorch_or_tract() {
    let sandbox = Sandbox::default();
    let [rlopt, trainer] = ["rlopt-cli", "rlopt-trainer"].map(|name| dependencies(&sandbox, name));
    for heavy in ["torch-sys", "tract-core"] {
        assert!(!rlopt.contains(heavy) && trainer.contains(heavy), "{heavy}");
    }
    assert!(!trainer.contains("tokenizers"), "code models are a program of their own");
    let libraries = |program: &str| sandbox.ok(&format!(r#"ldd "$BUILT/{program}""#));
    assert!(!libraries("rlopt").contains("torch") && libraries("trainer").contains("torch"));
}

#[test]
fn rlopt_alone_does_what_the_trainer_does_under_its_own_names() {
    let sandbox = Sandbox::default();
    sandbox.small_corpus(2);
    sandbox.ok(r#"mkdir alone; cp "$BUILT"/{rlopt,rlopt-llvm22.so} alone
        trainer export model.onnx --run "$CHECKOUT/tests/fixtures/run-v1""#);
    let [rlopt, trainer] =
        [("alone/rlopt", "convert"), ("trainer", "quantize")].map(|(program, convert)| {
            sandbox.ok(&format!(
                "rm -rf corpus library tuned.pack converted.rlopt
            {program} corpus extract build -o corpus
            {program} tune corpus --library library --budget 5m
            {program} library pack --library library
            {program} evaluate corpus --tuned tuned.pack
            {program} {convert} model.onnx -o converted.rlopt; cksum tuned.pack converted.rlopt"
            ))
        });
    assert_eq!(rlopt, trainer);
    assert!(rlopt.contains("2 modules replay the pack"), "{rlopt}");
}

#[test]
fn a_problem_is_named_only_in_its_own_files() {
    let sandbox = Sandbox::default();
    let patterns: String = registry::names().iter().map(|name| format!(" -e {name}")).collect();
    let files = sandbox.ok(&format!(
        r#"cd "$CHECKOUT"; grep -rlF {patterns} --exclude-dir=tests \
            benches/{{benches,harness,src}} cli export ffi python rollout runtime scripts support toolchain trainer tuning"#
    ));
    let own = [
        "ffi/llvm/inlining/",
        "ffi/llvm/functions/",
        "ffi/llvm/allocation/",
        "rollout/src/problem/",
    ];
    for file in files.lines() {
        assert!(own.iter().any(|folder| file.starts_with(folder)), "{file} names a problem");
    }
}
