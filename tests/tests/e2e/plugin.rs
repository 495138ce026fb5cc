//! The plugin in real clang.

use rlopt::ElementType;
use rlopt_export::{Graph, Precision, compile};
use rlopt_rollout::problem::Problem;
use rlopt_rollout::problem::inlining::Inlining;
use rlopt_tests::{Sandbox, linear};
use rlopt_toolchain::symbol::symbol_id;

const SOURCE: &str = "
int use(int);
int tiny(int x) { return (x * x + 1) * x ^ x >> 3; }
int obvious(int x) { return x + 1; }
int large(int x) { return use(use(x) * use(x + 1)) + use(x + 2) * use(x + 3); }
__attribute__((noinline)) int never(int x) { return use(x); }
__attribute__((always_inline)) int always(int x) { return use(x) * use(x + 5); }
int caller(int x) { return tiny(x) + large(x) + never(x) + always(x) + obvious(x); }
";

fn with_model(graph: &Graph) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", SOURCE);
    sandbox.write("my model.rlopt", &*compile(graph, Precision::Int8, &[]).unwrap());
    sandbox
}

const PLUGIN: &str = r#""$CLANG" -fpass-plugin="$BUILT/rlopt-llvm22.so""#;

#[test]
fn the_model_decides_all_but_what_is_mandatory_or_obvious() {
    for (slope, offset, calls) in [
        (0.0, 1.0, "never"),
        (0.0, -1.0, "tiny large never"),
        (1.0, -8.0, "tiny never"),
        (-1.0, 8.0, "large never"),
    ] {
        let sandbox = with_model(&linear("callee_instructions", slope, offset));
        let code = sandbox.ok(r#"eval "set -- $(rlopt flags --model 'my model.rlopt')"; "$CLANG" -Oz "$@" -S -emit-llvm a.c -o -"#);
        let is_called = |name: &&str| {
            code.lines().any(|line| line.contains("call ") && line.contains(&format!("@{name}(")))
        };
        let found: Vec<&str> =
            ["tiny", "large", "never", "always", "obvious"].into_iter().filter(is_called).collect();
        assert_eq!(found.join(" "), calls);
    }
}

#[test]
fn the_flags_suit_every_step_of_a_strict_build() {
    let sandbox = with_model(&linear("callee_users", 0.0, 1.0));
    sandbox.write(
        "main.c",
        "int caller(int); int use(int x) { return x; } int main(void) { return caller(1); }",
    );
    sandbox.write("empty.s", "");
    let status = sandbox.ok(
        r#"cache=$(mktemp -d); flags=$(RLOPT_CACHE=$cache rlopt flags --clang "$CLANG" --model 'my model.rlopt')
        "$CLANG" -Werror -Oz $flags -c a.c main.c
        "$CLANG" -Werror $flags -c empty.s
        "$CLANG" -Werror $flags a.o main.o
        rm -r "$cache"; ./a.out || echo $?"#,
    );
    assert_eq!(status, "25\n");
}

#[test]
fn a_bad_model_is_a_compiler_error_that_names_the_cause() {
    let good = linear("callee_users", 1.0, 0.0);
    let sandbox = with_model(&good);
    let bytes = sandbox.read("my model.rlopt");
    let mut flipped = bytes.clone();
    flipped[bytes.len() / 2] ^= 1;
    let mut foreign = good.clone();
    foreign.metadata.insert("problem".into(), "unrolling".into());
    let mut floats = Graph::default();
    let x = floats.input("callee_users", ElementType::F32, &[2]).unwrap();
    floats.output("logits", ElementType::F32, x).unwrap();
    let mut mute = Graph::default();
    let x = mute.input("callee_users", ElementType::I64, &[1]).unwrap();
    mute.output("y", ElementType::F32, x).unwrap();
    let file = |graph: &Graph| compile(graph, Precision::F32, &[]).unwrap().to_vec();

    for (contents, cause) in [
        (None, "No such file"),
        (Some(Vec::new()), "truncated"),
        (Some(bytes[..100].to_vec()), "truncated"),
        (Some(flipped), "checksum"),
        (Some(SOURCE.into()), "not a .rlopt model"),
        (Some(file(&linear("moon_phase", 1.0, 0.0))), "needs the feature 'moon_phase'"),
        (Some(file(&foreign)), "for the problem 'unrolling'"),
        (Some(file(&floats)), "'callee_users' is not a single int64"),
        (Some(file(&mute)), "no output 'logits'"),
    ] {
        contents.inspect(|contents| sandbox.write("bad.rlopt", contents));
        for level in ["-Oz", "-O0"] {
            sandbox.fails(
                &format!("{PLUGIN} -mllvm -rlopt-model=bad.rlopt {level} -c a.c"),
                &["error: rlopt: 'bad.rlopt'", cause],
            );
            assert!(!sandbox.path("a.o").exists());
        }
        sandbox.fails("rlopt flags --model bad.rlopt", &["bad.rlopt", cause]);
    }
    sandbox.fails(
        &format!("mkfifo pipe; {PLUGIN} -mllvm -rlopt-model=pipe -Oz -c a.c"),
        &["not a .rlopt model"],
    );
    sandbox.fails(&format!("RLOPT_ISA=mmx {PLUGIN} -Oz -c a.c"), &["RLOPT_ISA=mmx"]);
    sandbox.fails(
        &format!("{PLUGIN} -mllvm -rlopt-record=no/where -Oz -c a.c"),
        &["cannot record", "no/where"],
    );
}

#[test]
fn another_compiler_is_refused_by_name() {
    let sandbox = Sandbox::default();
    sandbox.script("old", "echo 'Debian clang version 14.0.6'");
    sandbox.fails(
        "rlopt flags --clang ./old",
        &["old is clang 14.0.6, and the plugin needs clang 18 to 22"],
    );
    sandbox.fails("rlopt wrap gcc -c a.c", &["gcc is not clang"]);
    sandbox.fails("rlopt doctor --clang ./old >&2", &["problem", "is clang 14.0.6"]);
    sandbox.fails("rlopt flags --clang bash", &["bash is not clang"]);
    sandbox.fails("rlopt flags --clang ./none", &["there is no compiler ./none"]);
}

#[test]
fn recording_the_heuristic_changes_nothing() {
    let sandbox = with_model(&linear("callee_users", 0.0, 0.0));
    sandbox.ok(&format!(r#""$CLANG" -Oz -c a.c -o plain.o; {PLUGIN} -mllvm -rlopt-heuristic -mllvm -rlopt-record=log -Oz -c a.c"#));
    assert_eq!(sandbox.read("a.o"), sandbox.read("plain.o"));

    let episode = Inlining::DEFAULT.read_episode(&sandbox.path("log")).unwrap();
    let found: Vec<_> = episode
        .decisions
        .iter()
        .map(|decision| (decision.function, decision.callee, decision.applied))
        .collect();
    assert_eq!(
        found,
        [
            (symbol_id(b"caller"), symbol_id(b"tiny"), 1.0),
            (symbol_id(b"caller"), symbol_id(b"large"), 0.0),
            (symbol_id(b"caller"), symbol_id(b"obvious"), 1.0)
        ]
    );
    assert_eq!(episode.choices().collect::<Vec<_>>(), [0, 1]);
    let feature = |name: &str| {
        episode.row(1)[episode.features.iter().position(|other| other == name).unwrap()]
    };
    assert_eq!(
        ["callee_calls", "callee_sites", "callee_users", "inlining_default"].map(feature),
        [5.0, 1.0, 2.0, 0.0]
    );

    let manual = std::fs::read_to_string(rlopt_tests::checkout("docs/features.md")).unwrap();
    let missing: Vec<_> =
        episode.features.iter().filter(|name| !manual.contains(&format!("`{name}`"))).collect();
    assert!(missing.is_empty(), "docs/features.md lacks {missing:?}");
}

#[test]
fn a_seed_fixes_the_sampled_decisions() {
    let sandbox = with_model(&linear("callee_users", 0.0, 0.0));
    let calls: String =
        (0..40).map(|i| format!("int site{i}(int x) {{ return large(x + {i}); }}\n")).collect();
    sandbox.write("a.c", SOURCE.to_owned() + &calls);
    let object = |seed: u32| {
        sandbox.ok(&format!(
            "{PLUGIN} -mllvm '-rlopt-model=my model.rlopt' -mllvm -rlopt-guard=none -mllvm -rlopt-sample={seed} -Oz -c a.c"
        ));
        sandbox.read("a.o")
    };
    assert!(object(1) == object(1) && object(1) != object(2));
}

#[test]
fn the_guard_stops_runaway_growth_and_a_replay_repeats_a_trace() {
    let sandbox = Sandbox::with_policies();
    let calls: String =
        (0..40).map(|i| format!("int site{i}(int x) {{ return large(x + {i}); }}\n")).collect();
    sandbox.write("a.c", SOURCE.to_owned() + &calls);
    let copies = |options: &str| {
        let remarks = sandbox
            .outputs(&format!(
                "{PLUGIN} -mllvm -ml-inliner-model-selector={options} -Rpass=inline -Oz -c a.c"
            ))
            .1;
        remarks.matches("'large' inlined into").count()
    };
    let guarded = copies("rlopt-model=always.rlopt");
    assert!((1..5).contains(&guarded), "{guarded}");
    assert!(copies("rlopt-model=always.rlopt+rlopt-growth=50") > guarded + 3);
    assert!(copies("rlopt-model=always.rlopt+rlopt-guard=none") > guarded + 3);
    let trained_under = |guard: &str| {
        let mut graph = linear("callee_users", 0.0, 1.0);
        graph.metadata.insert("guard".into(), guard.into());
        sandbox.write("own.rlopt", &*compile(&graph, Precision::F32, &[]).unwrap());
    };
    trained_under("simple");
    assert!(copies("rlopt-model=own.rlopt") > guarded + 3);
    assert_eq!(copies("rlopt-model=own.rlopt+rlopt-guard=full"), guarded);
    trained_under("moon");
    sandbox.fails(
        &format!("{PLUGIN} -mllvm -rlopt-model=own.rlopt -Oz -c a.c"),
        &["own.rlopt", "needs the guard 'moon'"],
    );
    assert_eq!(copies("rlopt-model=never.rlopt+rlopt-replay=0010"), 1);
    sandbox.fails(
        &format!("{PLUGIN} -mllvm -ml-inliner-model-selector=rlopt-moon -Oz -c a.c"),
        &["'rlopt-moon' is not a valid option"],
    );
}

#[test]
fn an_episode_tells_the_guards_refusals_from_the_policys_own_choices() {
    let sandbox = Sandbox::with_policies();
    let calls: String =
        (0..40).map(|i| format!("int site{i}(int x) {{ return large(x + {i}); }}\n")).collect();
    sandbox.write("a.c", SOURCE.to_owned() + &calls);
    // For each site that is not obvious: whether it was inlined, and whether the guard refused it.
    let record = |options: &str| -> Vec<(bool, bool)> {
        sandbox.ok(&format!(
            "{PLUGIN} -mllvm -ml-inliner-model-selector={options}+rlopt-record=log -Oz -c a.c"
        ));
        let episode = Inlining::DEFAULT.read_episode(&sandbox.path("log")).unwrap();
        assert!(!episode.features.iter().any(|name| name == "refused"));
        let choices = episode.decisions.iter().filter(|decision| !decision.forced);
        choices.map(|decision| (decision.applied == 1.0, decision.is_refused())).collect()
    };

    // This policy always chooses to inline, so each call that stays is the guard's doing.
    let eager = record("rlopt-model=always.rlopt");
    assert!(eager.contains(&(true, false)) && eager.contains(&(false, true)), "{eager:?}");
    assert!(eager.iter().all(|&(inlined, refused)| inlined != refused), "{eager:?}");

    let replay = "1".repeat(eager.len());
    assert_eq!(record(&format!("rlopt-model=never.rlopt+rlopt-replay={replay}")), eager);

    for options in
        ["rlopt-model=never.rlopt", "rlopt-heuristic", "rlopt-model=always.rlopt+rlopt-guard=none"]
    {
        assert!(record(options).iter().all(|&(_, refused)| !refused), "{options}");
    }
}

#[test]
fn every_kernel_set_builds_the_same_object() {
    let sandbox = Sandbox::default();
    sandbox.write("a.cpp", "#include <map>\n#include <string>\nint f(std::map<std::string, int> m) { return m[\"a\"] + m.erase(\"b\"); }");
    sandbox.ok(r#""$CLANG" -Oz -c a.cpp -o plain.o; "$CLANG" -Oz -emit-llvm -Xclang -disable-llvm-passes -c a.cpp"#);
    let object = |isa| {
        sandbox.ok(&format!(r#"eval "set -- $(rlopt flags --record episodes)"; RLOPT_ISA={isa} "$CLANG" -Oz "$@" -c a.bc"#));
        sandbox.read("a.o")
    };
    let objects: Vec<_> = rlopt::Isa::supported().map(object).collect();
    assert!(
        objects.iter().all(|object| *object == objects[0])
            && objects[0].len() < sandbox.read("plain.o").len()
    );
    assert!(sandbox.ok("ls episodes").starts_with("a.cpp."));
    // A build that records nothing skips the costs of most sites, and still decides the same.
    sandbox.ok(r#"rlopt wrap "$CLANG" -Oz -c a.bc"#);
    assert!(sandbox.read("a.o") == objects[0]);
}
