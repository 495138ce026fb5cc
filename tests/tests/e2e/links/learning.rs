//! Training and tuning on a build's own link, in each mode and for Rust.

use serde_json::json;

use super::*;

const LINK: &str = "-fuse-ld=lld -Wl,--gc-sections,--icf=all";

/// A program in which LLVM keeps calls that should be inlined, because a function's own bytes and
/// its unwind entry outweigh two copies. It also has a table of labels, and static functions that
/// ThinLTO gives other names.
fn project() -> Sandbox {
    let sandbox = Sandbox::with_policies();
    let mut main = String::from(
        "volatile int sink; __attribute__((noinline)) int use(int x) { return sink = x; }
        __attribute__((noinline)) int jump(int x) {
          static void *const labels[] = {&&a, &&b, &&c};
          goto *labels[x % 3]; a: use(1); b: use(2); c: return use(3); }\n",
    );
    let mut calls = String::from("jump(x)");
    for module in ["a", "b"] {
        let mut source = String::from("int use(int);\n");
        for function in 0..6 {
            let name = format!("{module}{function}");
            source += &format!(
                "static int own_{name}(int x) {{ return use(use(x ^ {function}) + '{module}') + 1; }}
                int {name}(int x) {{ return own_{name}(x) * own_{name}(x + 1); }}\n"
            );
            main += &format!("int {name}(int);\n");
            calls += &format!(" + {name}(x) - {name}(x + 2)");
        }
        sandbox.write(&format!("src/{module}.c"), source);
    }
    sandbox
        .write("src/main.c", main + &format!("int main(int x, char **v) {{ return !({calls}); }}"));
    sandbox
}

/// Builds and runs the program in `folder`, and returns its image.
fn build(sandbox: &Sandbox, folder: &str, launcher: &str, lto: &str) -> u64 {
    let clang = format!(r#"{launcher} "$CLANG" -Oz -ffunction-sections -fdata-sections {lto}"#);
    sandbox.ok(&format!(
        r#"mkdir -p {folder}; cp src/*.c {folder}; cd {folder}
        for name in a b main; do {clang} -c "$PWD/$name.c" -o $name.o; done
        {clang} {LINK} a.o b.o main.o -o program; ./program"#
    ));
    sandbox.image(&format!("{folder}/program"))
}

/// The project with its `corpus`, and the image of its plain build.
fn extracted(lto: &str) -> (Sandbox, u64) {
    let sandbox = project();
    let plain = build(&sandbox, "plain", r#"RLOPT_CAPTURE="$PWD/../capture" rlopt wrap"#, lto);
    sandbox.ok("rlopt corpus extract capture -o corpus");
    (sandbox, plain)
}

/// Tunes `corpus` from a poor policy into `tuned.pack`. Returns the plain, first and last sizes.
fn tune(sandbox: &Sandbox, budget: &str) -> [u64; 3] {
    let printed = sandbox.ok(&format!(
        "rlopt tune corpus --library library --budget {budget} --model never.rlopt
        rlopt library pack --library library >&2"
    ));
    let size = |line: &str| line.split_whitespace().next().unwrap().parse().unwrap();
    Vec::from_iter(printed.lines().map(size)).try_into().unwrap()
}

#[test]
fn a_build_in_another_folder_gets_the_size_that_tune_promised() {
    for (lto, _, mode) in MODES {
        let (sandbox, plain) = extracted(lto);
        let [baseline, start, promised] = tune(&sandbox, "5m");
        assert!(
            baseline == plain && promised < start.min(plain),
            "{mode}: {plain} {start} {promised}"
        );
        let launcher = "rlopt wrap --model ../always.rlopt --tuned ../tuned.pack";
        assert_eq!(build(&sandbox, "tuned", launcher, lto), promised, "{mode}");

        let report = sandbox.json("rlopt evaluate corpus --tuned tuned.pack --json");
        let modules = if lto == "-flto" { 1 } else { 3 };
        assert_eq!(report["linked"]["policy"], promised, "{mode}");
        assert_eq!(
            report["tuned"],
            json!({"replayed": modules, "fallback": 0, "unchanged": 1.0, "share": 1.0}),
            "{mode}"
        );
    }
}

#[test]
#[ignore = "slow; `make test-slow` runs it"]
fn a_pack_replays_though_llvm_numbers_names_otherwise_in_a_corpus() {
    for lto in ["", "-flto=thin", "-flto"] {
        let sandbox = project();
        // The optimizer gives each `printf` a new string, whose name it numbers. The static
        // functions get the same names in both modules, so full LTO numbers those too.
        for (module, lines) in [("a", 2), ("b", 4)] {
            let path = format!("src/{module}.c");
            let source = String::from_utf8(sandbox.read(&path)).unwrap();
            let prints: String =
                (0..lines).map(|line| format!(r#"printf("{module}{line}\n");"#)).collect();
            let greeting = format!("static void greet(void) {{ {prints} }}");
            let source = source.replace(&format!("own_{module}"), "own_").replace(
                &format!("int {module}0(int x) {{"),
                &format!("int {module}0(int x) {{ greet();"),
            );
            sandbox.write(&path, format!("int printf(const char *, ...);\n{greeting}\n{source}"));
        }
        build(&sandbox, "plain", r#"RLOPT_CAPTURE="$PWD/../capture" rlopt wrap"#, lto);
        sandbox.ok("rlopt corpus extract capture -o corpus");
        let [baseline, start, promised] = tune(&sandbox, "5m");
        assert!(promised < start.min(baseline), "{lto}: {baseline} {start} {promised}");
        let launcher = "rlopt wrap --model ../never.rlopt --tuned ../tuned.pack --strict";
        assert_eq!(build(&sandbox, "tuned", launcher, lto), promised, "{lto}");
    }
}

#[test]
fn train_reports_the_image_of_a_real_build_and_resumes() {
    for (lto, _, mode) in MODES {
        let (sandbox, plain) = extracted(lto);
        let train = "trainer train corpus --from heuristic --set cloning.steps=100 --set slice=100";
        sandbox.ok(&format!("{train} --set iterations=2 --set measure=false"));
        let summary = sandbox.ok(&format!(
            "{train} --set iterations=4 --set measure=true; trainer export model.onnx"
        ));
        let image = build(&sandbox, "policy", "rlopt wrap --model ../model.rlopt", lto);
        let line = format!(
            "from {plain} to {image} bytes, in the build's own link of `program`, with {mode}"
        );
        assert!(
            summary.contains(&line) && summary.contains("; 0 modules skipped"),
            "{line}\n{summary}"
        );
    }
}

#[test]
#[ignore = "slow; `make test-slow` runs it"]
fn cargo_gets_the_size_that_tune_promised() {
    for lto in ["false", "'fat'"] {
        let sandbox = Sandbox::with_policies();
        let package = |name| format!("[package]\nname = '{name}'\nedition = '2021'\n");
        let profile = format!("[profile.release]\nopt-level = 'z'\npanic = 'abort'\nlto = {lto}\n");
        sandbox.write(
            "Cargo.toml",
            package("my-program") + "[dependencies]\npart.path = 'part'\n" + &profile,
        );
        sandbox.write("build.rs", r#"fn main() { println!("cargo:rustc-env=WORDS=b a c"); }"#);
        sandbox
            .write("src/main.rs", r#"fn main() { println!("{}", part::sorted(env!("WORDS"))); }"#);
        sandbox.write("part/Cargo.toml", package("part"));
        sandbox.write(
            "part/src/lib.rs",
            "pub fn sorted(text: &str) -> String {
                Vec::from_iter(std::collections::BTreeSet::from_iter(text.split(' '))).concat() }",
        );
        let build = |variables: &str| {
            let line =
                format!("RUSTC_WRAPPER=rlopt {variables} cargo run --quiet --offline --release");
            assert_eq!(sandbox.ok(&line), "abc\n");
            sandbox.image("target/release/my-program")
        };
        let plain = build("RLOPT_CAPTURE=$PWD/capture A_PASSWORD=hunter2");
        sandbox.ok("rlopt corpus extract capture -o corpus --target my-program; ! grep -r hunter2 capture corpus");
        let [baseline, _, promised] = tune(&sandbox, "25s");
        assert!(baseline == plain && promised <= plain, "{lto}: {plain} {baseline} {promised}");
        let report = sandbox.json("rlopt evaluate corpus --tuned tuned.pack --json");
        assert!(
            report["linked"]["policy"] == promised && report["tuned"]["fallback"] == 0,
            "{lto}"
        );
        assert_eq!(build("RLOPT_TUNED=$PWD/tuned.pack"), promised, "{lto}");

        sandbox.fails(
            "rm -r target; rlopt tune corpus --library library",
            &["is gone", "keep its target folder"],
        );
    }
}
