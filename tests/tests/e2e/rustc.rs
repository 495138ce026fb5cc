//! Stable rustc and cargo, with the plugin and through LLVM's interactive channel.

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
    // By default rustc runs ThinLTO over a crate's units, before which LLVM makes most decisions.
    let without_lto = format!("CARGO_PROFILE_RELEASE_LTO=off {with_model}");
    let unguarded = build(&without_lto, 8);
    let guarded = build(&format!("cp never.rlopt model.rlopt; {without_lto}"), 8);
    assert!(unguarded.len() > guarded.len() + 10_000);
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
    sandbox
        .fails(&format!("rlopt wrap --model bad.rs {library}"), &["bad.rs", "not a .rlopt model"]);
    sandbox.script("rustc-old", "printf 'host: x\\nrelease: 1.60.0\\nLLVM version: 14.0.0\\n'");
    sandbox.fails("rlopt wrap ./rustc-old -O a.rs", &["rustc 1.60.0 loads no plugin", "LLVM 17"]);
}

const LIBRARY: &str = "--crate-type=lib -Copt-level=z part/src/lib.rs";

#[test]
fn the_plugin_gives_rustc_all_features_and_packs_and_opens_nothing_unstable() {
    let sandbox = project();
    let object = |options: &str| {
        sandbox.ok(&format!("{options} rustc --emit=obj {LIBRARY}"));
        sandbox.read("lib.o")
    };
    // This model needs the features that only the plugin has.
    object(r#"rlopt wrap --record episodes --model "$CHECKOUT/models/inline-size.rlopt""#);
    sandbox.ok("grep -q callee_sites_in_caller episodes/*");

    // A module that is tuned, and has no rules, gets LLVM's decisions whatever the policy is.
    let key = "-Cllvm-args=-ml-inliner-model-selector=rlopt-key=key";
    let eager = "rlopt wrap --model always.rlopt";
    sandbox.ok(&format!("{eager} rustc --emit=obj {key} {LIBRARY}"));
    let key = u64::from_str_radix(&sandbox.ok("cat key")[..16], 16).unwrap();
    let pack = rlopt_tuning::pack::Pack::of_rules([(key, Default::default())]);
    sandbox.write("pack", pack.encode().unwrap());
    assert!(
        object(&format!("RLOPT_TUNED=pack {eager}")) == object("") && object(eager) != object("")
    );

    sandbox.write("unstable.rs", "#![feature(never_type)] fn main() {}");
    sandbox.fails("rlopt wrap rustc -O unstable.rs", &["never_type"]);
    sandbox.ok("RUSTC_BOOTSTRAP=unstable rlopt wrap rustc -O --crate-name unstable unstable.rs");
}

#[test]
fn a_rustc_without_a_plugin_gets_the_policy_through_the_channel() {
    let sandbox = project();
    sandbox.script("rustc-later", r#"[ "$1" = -vV ] || exec rustc "$@"; rustc -vV | sed 's/^LLVM version: .*/LLVM version: 99.0.0/'"#);
    let run = |options: &str| format!("RLOPT_CACHE=$PWD/cache rlopt wrap {options} ./rustc-later");
    let object = |launcher: &str| {
        sandbox.ok(&format!("{launcher} --emit=obj {LIBRARY}"));
        sandbox.read("lib.o")
    };
    assert!(object(&run("--model always.rlopt")) != object("rustc"));
    assert!(object(&run("--model never.rlopt")) == object("rustc"));
    // Several codegen units share the one channel.
    sandbox.write("main.rs", MAIN.replace("part::shout(\"x\")", "1"));
    assert_eq!(
        sandbox.ok(&format!("{} -Copt-level=z -Ccodegen-units=8 main.rs; ./main", run(""))),
        "{\"a\": 1, \"b\": 2} 1\n"
    );
    sandbox.fails(
        &format!(r#"{} {LIBRARY}"#, run(r#"--model "$CHECKOUT/models/inline-size.rlopt""#)),
        &["inline-size.rlopt", "needs the feature", "which only the plugin gives"],
    );
}

#[test]
fn every_form_of_call_that_compiles_gets_the_policy() {
    let sandbox = project();
    sandbox.script("auditor", r#"exec "$@""#);
    sandbox.script("compiler", r#"exec rustc "$@""#);
    sandbox.write(
        "arguments",
        "--crate-type\r\nlib\r\n--codegen\r\nopt-level=z\r\npart/src/lib.rs\r\n",
    );
    sandbox.write("lib.rs", "pub const PROBE: Option<&str> = option_env!(\"RUSTC_BOOTSTRAP\");");
    for call in [
        "rlopt rustc @arguments".into(),
        "rlopt ./auditor rustc @arguments".into(),
        "rlopt rlopt rustc @arguments".into(),
        format!("rlopt ./auditor ./compiler --crate-name part {LIBRARY}"),
        format!("rlopt rustc --print=native-static-libs {LIBRARY}"),
        "rlopt rustc --crate-type=lib -gO - < part/src/lib.rs".into(),
    ] {
        sandbox.ok(&format!("RLOPT_MODEL=always.rlopt {call}"));
        // Only a call that loads the model can find fault with it.
        sandbox.fails(&format!("RLOPT_MODEL=arguments {call}"), &["not a .rlopt model"]);
    }
    assert!(sandbox.ok("rlopt ./auditor rustc -vV").ends_with("wrapper: rlopt\n"));

    let dependencies =
        sandbox.ok("rlopt rustc -O --crate-type=lib --emit=obj,dep-info=lib.d lib.rs; cat lib.d");
    assert!(dependencies.contains("# env-dep:RUSTC_BOOTSTRAP\n"), "{dependencies}");

    // One argument is longer than a command line can take.
    let long = format!("--cfg\nname=\"{}\"\n", "x".repeat(200_000));
    sandbox.write("long", long);
    sandbox.ok("RLOPT_CAPTURE=capture rlopt rustc @long @arguments; ls capture/*.bc");
}

#[test]
fn the_compiler_does_not_outlive_the_launcher() {
    let sandbox = Sandbox::default();
    sandbox.script(
        "rustc",
        r#"[ "${!#}" = a.rs ] || exec rustc "$@"; echo $$ > partial; mv partial pid; exec sleep 600"#,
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
