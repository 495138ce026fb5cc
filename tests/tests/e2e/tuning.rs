//! `trainer tune`, and builds that replay what it found.

use rlopt_tests::Sandbox;
use serde_json::json;

const SOURCES: [&str; 4] = ["a.cpp", "b.cpp", "c.cpp", "main.cpp"];
const TUNE: &str = "trainer tune corpus --library library --budget 5m";
const PACK: &str = "trainer library pack --library library";

/// A program whose modules share inline functions, and hold their own paths.
///
/// Each module calls `shared` once. Inlined, it makes that object smaller and the program larger.
/// `own` is called once in all, so it should be inlined, which LLVM does not do at `-Oz`.
/// No two of these have the same code, so the link folds none.
fn project() -> Sandbox {
    let sandbox = Sandbox::with_policies();
    let body: String = (1..9).map(|step| format!("x += use(x ^ {step});")).collect();
    sandbox.write(
        "src/shared.h",
        format!(
            "int use(int), name(const char *);\ninline int shared(int x) {{ {body} return x; }}\n"
        ),
    );
    for module in ["a", "b", "c"] {
        let source = format!(
            "#include \"shared.h\"\ninline int own_{module}(int x) {{ {body} return x + '{module}'; }}
            int {module}(int x) {{ return shared(x) + name(__FILE__); }}
            int {module}2(int x) {{ return own_{module}(x) + name(\"text\"); }}"
        );
        sandbox.write(&format!("src/{module}.cpp"), source);
    }
    sandbox.write(
        "src/main.cpp",
        r#"extern "C" int printf(const char *, ...);
        int a(int), b(int), c(int), a2(int), b2(int), c2(int);
        int use(int x) { return x % 7; }
        int name(const char *text) { return *text != 0; }
        int main() { printf("%d\n", a(1) + b(2) + c(3) + a2(4) + b2(5) + c2(6)); }"#,
    );
    sandbox.database(&SOURCES);
    sandbox.ok("trainer corpus extract build -o corpus");
    sandbox
}

/// Builds in `build` as the database says. Returns the program's size and output, and the modules
/// that replayed the pack.
fn build(sandbox: &Sandbox, sources: &str, flags: &str) -> (u64, String, Vec<&'static str>) {
    let compile = |name: &&str| {
        let line = format!(
            r#"cd build; "$CLANG" -Oz {flags} -Rpass=inline -c "{sources}/{name}" -o {name}.o"#
        );
        sandbox.outputs(&line).1.contains("by rlopt's tuning")
    };
    let replayed = SOURCES.into_iter().filter(compile).collect();
    let output = sandbox.ok(r#"cd build; "$CLANG" *.o -o program; size program | awk 'NR == 2 { print $1 + $2 }'; ./program"#);
    let (size, result) = output.split_once('\n').unwrap();
    (size.parse().unwrap(), result.into(), replayed)
}

/// The sizes of plain `-Oz`, of the start, and of the result.
fn sizes(printed: &str) -> [u64; 3] {
    let size = |line: &str| line.split_whitespace().next().unwrap().parse().unwrap();
    printed.lines().map(size).collect::<Vec<_>>().try_into().unwrap()
}

#[test]
fn a_build_gets_the_promised_size_and_an_edited_module_is_told_apart() {
    let sandbox = project();
    let plain = build(&sandbox, "../src", "");
    let link = r#"--link "$CLANG a.cpp.o b.cpp.o c.cpp.o main.cpp.o -o program""#;
    let [baseline, _, promised] =
        sizes(&sandbox.ok(&format!("{TUNE} --model never.rlopt {link}; {PACK} >&2")));
    let flags = "$(rlopt flags --tuned ../tuned.pack)";
    assert!(baseline == plain.0 && promised < baseline, "{baseline} {promised}");
    assert_eq!(
        build(&sandbox, "../src", flags),
        (promised, plain.1.clone(), SOURCES[..3].to_vec())
    );

    sandbox.ok("mkdir -p 'another place'; cp -r src 'another place/v1.c'");
    assert_eq!(build(&sandbox, "$PWD/../another place/v1.c", flags).2, SOURCES[..3]);
    for other in ["-O2", "-mavx2"] {
        assert_eq!(build(&sandbox, "../src", &format!("{flags} {other}")).2, [""; 0], "{other}");
    }

    sandbox.ok("sed -i s/text/test/ src/b.cpp; echo '// A comment' >> src/a.cpp");
    let (_, result, replayed) = build(&sandbox, "../src", flags);
    assert_eq!((result, replayed), (plain.1, SOURCES[..3].to_vec()));
    let evaluate = "trainer evaluate corpus --tuned tuned.pack --json";
    let report = sandbox.json(&format!("trainer corpus extract build -o corpus >&2; {evaluate}"));
    assert_eq!(
        report["tuned"],
        json!({"replayed": 3, "fallback": 1, "unchanged": 1.0, "share": 1.0})
    );
    assert_eq!(report["modules"][1]["tuned"], false);

    // The edited program may be larger, and its entries must still reach the pack.
    let (printed, notes) = sandbox.outputs(&format!("{TUNE}; {PACK} >&2"));
    assert!(notes.contains("has 3 of the 4 modules"), "{notes}");
    let report = sandbox.json(evaluate);
    assert_eq!(
        json!([report["tuned"]["fallback"], report["linked"]["policy"]]),
        json!([0, sizes(&printed)[2]])
    );
}

#[test]
fn the_program_counts_and_not_its_objects() {
    let sandbox = project();
    let evaluate = |option: &str| sandbox.json(&format!("trainer evaluate corpus {option} --json"));
    let always = evaluate("--model always.rlopt");
    let [_, start, tuned] = sizes(&sandbox.ok(&format!("{TUNE} --model always.rlopt; {PACK} >&2")));
    let report = evaluate("--tuned tuned.pack");
    assert!(tuned < start && report["linked"]["policy"] == tuned);
    assert!(report["objects"]["policy"].as_u64() > always["objects"]["policy"].as_u64());
    assert!(report["linked"]["policy"].as_u64() < always["linked"]["policy"].as_u64());

    // A second run goes on from there, and the pack survives a trip through AutoTVM's format.
    assert_eq!(sizes(&sandbox.ok(TUNE))[1..], [tuned; 2]);
    sandbox.ok("trainer library export --library library --format autotvm > all.log
        trainer library import --library copy all.log
        trainer library pack --library copy -o copy.pack; cmp copy.pack tuned.pack");
}

#[test]
#[ignore = "slow; `make test-slow` runs it"]
fn bc_max_learns_what_the_search_found() {
    let sandbox = Sandbox::default();
    sandbox.small_corpus(4);
    let [baseline, _, tuned] = sizes(&sandbox.ok(&format!("{TUNE} --problem inline-size")));
    let gain = |run: &str, option: &str| {
        let report = sandbox.json(&format!(
            "trainer train corpus --run {run} {option} --from heuristic --set iterations=8 \
                --set bc_max.explorations=0 --set bc_max.learning_rate=0.003 --set cloning.steps=100 >&2
            trainer export {run}.onnx --run {run} >&2; trainer evaluate corpus --model {run}.rlopt --json"
        ));
        baseline as i64 - report["linked"]["policy"].as_i64().unwrap()
    };
    assert_eq!(gain("alone", "--algo bc-max"), 0);
    assert!(
        2 * gain("taught", "--library library") > (baseline - tuned) as i64 && tuned < baseline
    );
    sandbox.fails("trainer train corpus --library library --algo ppo", &["only --algo bc-max"]);
}

#[test]
fn a_damaged_pack_fails_the_build() {
    let sandbox = project();
    sandbox.ok(&format!("{TUNE}; {PACK}"));
    let pack = sandbox.read("tuned.pack");
    let changed = |at: usize| [&pack[..at], &[pack[at] ^ 2], &pack[at + 1..]].concat();
    for (bytes, cause) in [
        (Vec::new(), "not a pack"),
        (pack[..pack.len() - 1].to_vec(), "damaged"),
        (changed(8), "version 3 needs a newer rlopt"),
        (changed(15), "damaged"),
        (changed(40), "damaged"),
    ] {
        sandbox.write("bad.pack", bytes);
        sandbox.fails("rlopt flags --tuned bad.pack", &["bad.pack", cause]);
    }
    sandbox.write("bad.pack", changed(pack.len() - 1));
    let all = r#"rlopt wrap --tuned bad.pack "$CLANG" -Oz -c src/*.cpp"#;
    sandbox.fails(all, &["bad.pack': the pack is damaged"]);
    sandbox.fails(&format!("{PACK} -o src/a.cpp"), &["will not overwrite src/a.cpp"]);
}

#[test]
fn a_move_that_the_link_punishes_does_not_spoil_a_better_one() {
    let sandbox = Sandbox::with_policies();
    let body: String = (1..9).map(|step| format!("x += use(x ^ {step});")).collect();
    // Each is called once, so inlining it gains. Half of `greater` then folds away too.
    let source = format!(
        r#"extern "C" {{ __attribute__((weak)) int use(int x) {{ return x; }}
        inline int greater(int x, int again) {{ {body} if (again) {{ {body} }} return x; }}
        inline int lesser(int x) {{ {body} return x; }} }}
        int one(int x) {{ return greater(x, 0) + 1; }}
        int two(int x) {{ return lesser(x) + 2; }}
        int main() {{}}"#
    );
    sandbox.write("src/a.cpp", source);
    sandbox.write(
        "build/pad.ld",
        "SECTIONS { .pad : { BYTE(0); . += DEFINED(lesser) ? 0 : 4096; } } INSERT AFTER .data;",
    );
    sandbox.database(&["a.cpp"]);
    sandbox.ok("rlopt corpus extract build -o corpus");
    let link = r#"--link "$CLANG -fuse-ld=lld -Wl,-T,pad.ld a.cpp.o -o program""#;
    let [_, start, tuned] =
        sizes(&sandbox.ok(&format!("{TUNE} --model never.rlopt {link}; {PACK} >&2")));
    let kept = sandbox
        .ok(r#"cd build; "$CLANG" -Oz $(rlopt flags --tuned ../tuned.pack) -c ../src/a.cpp
        nm a.o | grep -oE 'greater|lesser'"#);
    assert!(tuned < start && kept == "lesser\n", "{start} {tuned} {kept}");
}
