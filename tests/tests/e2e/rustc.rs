//! Stable rustc and cargo, through LLVM's interactive channel.

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use rlopt_export::{Precision, compile};
use rlopt_tests::{Sandbox, linear};

const MAIN: &str = r#"
mod words { pub fn sorted(text: &str) -> Vec<&str> { let mut all: Vec<_> = text.split(' ').collect(); all.sort(); all } }
mod counts { pub fn of<'a>(all: &[&'a str]) -> std::collections::BTreeMap<&'a str, usize> {
    let mut map = std::collections::BTreeMap::new(); for word in all { *map.entry(*word).or_default() += 1; } map } }
fn main() { println!("{:?} {}", counts::of(&words::sorted("b a b")), part::shout("x")); }"#;

fn project() -> Sandbox {
    let sandbox = Sandbox::with_policies();
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2021'\n");
    sandbox.write("Cargo.toml", package("program") + "[dependencies]\npart.path = 'part'\n[profile.release]\nopt-level = 'z'\ncodegen-units = 8");
    sandbox.write("src/main.rs", MAIN);
    sandbox.write("build.rs", "fn main() {}");
    sandbox.write("part/Cargo.toml", package("part"));
    sandbox.write("part/src/lib.rs", "pub fn shout(text: &str) -> String { text.chars().rev().collect::<String>().to_uppercase() }");
    sandbox
}

#[test]
fn cargo_notices_the_policy_and_builds_alike_whatever_its_jobs() {
    let sandbox = project();
    let build = |environment: &str, jobs: u32| {
        let output =
            sandbox.ok(&format!("{environment} cargo run --quiet --offline --release -j{jobs}"));
        assert_eq!(output, "{\"a\": 1, \"b\": 2} X\n");
        sandbox.read("target/release/program")
    };
    let with_model = r#"RUSTC_WRAPPER=rlopt RLOPT_MODEL="$PWD/model.rlopt""#;
    let (plain, shipped) = (build("", 2), build("RUSTC_WRAPPER=rlopt", 2));
    let always = build(&format!("cp always.rlopt model.rlopt; {with_model}"), 8);
    let never = build(&format!("cp never.rlopt model.rlopt; {with_model}"), 8);
    assert!(plain != shipped && shipped != always && always != never);
    // The guard keeps what LLVM would inline, unless the model was trained without it.
    let mut graph = linear("callee_users", 0.0, -1.0);
    graph.metadata.insert("guard".into(), "none".into());
    sandbox.write("model.rlopt", &*compile(&graph, Precision::F32, &[]).unwrap());
    assert!(build(with_model, 8).len() > never.len() + 10_000);
    assert!(build(&format!("rm -r target; cp never.rlopt model.rlopt; {with_model}"), 1) == never);
    assert!(
        !sandbox
            .outputs(&format!("{with_model} cargo build --offline --release"))
            .1
            .contains("Compiling")
    );
}

#[test]
fn a_captured_cargo_build_trains_a_policy_that_rustc_can_use() {
    let sandbox = project();
    sandbox.ok(
        r#"RUSTC_WRAPPER=rlopt RLOPT_CAPTURE=$PWD/capture cargo build --quiet --offline --release
        trainer corpus extract capture -o corpus
        trainer train corpus --set iterations=1 --set cloning.steps=100; trainer export model.onnx
        RUSTC_WRAPPER=rlopt RLOPT_MODEL=$PWD/model.rlopt cargo run --quiet --offline --release"#,
    );
    let report = sandbox.json("trainer evaluate corpus --json");
    let names: Vec<_> = report["modules"]
        .as_array()
        .unwrap()
        .iter()
        .map(|module| module["name"].as_str().unwrap())
        .collect();
    assert!(
        names.contains(&"part/0")
            && names.contains(&"program/1")
            && !names.concat().contains("build"),
        "{names:?}"
    );
}

#[test]
fn failures_pass_through_and_a_wrong_model_is_named() {
    let sandbox = project();
    sandbox.write("bad.rs", "fn main() { let x: u8 = \"\"; }");
    for args in ["-O bad.rs", "-vV", "-O --print=sysroot"] {
        let run = |launcher| sandbox.command(&format!("{launcher} rustc {args}")).output().unwrap();
        assert_eq!(run("rlopt wrap"), run(""), "{args}");
    }
    let library = "rustc -O --crate-type=lib part/src/lib.rs";
    sandbox.fails(
        &format!(r#"rlopt wrap --model "$CHECKOUT/models/inline-size.rlopt" {library}"#),
        &["inline-size.rlopt", "needs the feature", "which rustc does not give"],
    );
    sandbox
        .fails(&format!("rlopt wrap --model bad.rs {library}"), &["bad.rs", "not a .rlopt model"]);
    sandbox.script("rustc-old", "printf 'host: x\\nrelease: 1.80.0\\nLLVM version: 18.1.7\\n'");
    sandbox.fails("rlopt wrap ./rustc-old -O a.rs", &["rustc 1.80.0 has LLVM 18"]);
}

#[test]
fn the_compiler_does_not_outlive_the_launcher() {
    let sandbox = Sandbox::default();
    sandbox.script(
        "rustc",
        r#"[ "$1" != -vV ] || exec rustc -vV; echo $$ > partial; mv partial pid; exec sleep 600"#,
    );
    let eventually = |condition: &dyn Fn() -> bool| {
        let started = Instant::now();
        while !condition() {
            assert!(started.elapsed() < Duration::from_secs(120));
            std::thread::sleep(Duration::from_millis(10));
        }
    };
    for signal in [15, 9] {
        let mut launcher = sandbox.command("exec rlopt wrap ./rustc -O a.rs").spawn().unwrap();
        eventually(&|| sandbox.path("pid").exists());
        let compiler = sandbox.ok(&format!("cat pid; rm pid; kill -{signal} {}", launcher.id()));
        assert_eq!(launcher.wait().unwrap().signal(), Some(signal));
        // It is gone, or a zombie.
        eventually(&|| {
            std::fs::read(format!("/proc/{}/cmdline", compiler.trim()))
                .unwrap_or_default()
                .is_empty()
        });
    }
}
