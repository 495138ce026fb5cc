//! Policies for register allocation, and the encoder of live ranges.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rlopt::{AlignedBytes, Model};
use rlopt_export::graph::Dense;
use rlopt_export::policy::Scorer;
use rlopt_export::{Precision, Session, compile};
use rlopt_tests::{Sandbox, TESTED_MAJORS};

/// Loops with far more live values than there are registers, around calls and shifts, which need
/// registers of their own.
fn crowded(seed: u64) -> String {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let each = |line: &dyn Fn(usize) -> String| (0..24).map(line).collect::<String>();
    let function = |index| {
        let statement = |step| {
            let [a, b, c] = [0; 3].map(|_| random.random_range(0..24));
            match step % 8 {
                3 => format!("for (int j = 0; j < n; j++) v{a} += (v{b} ^ p[j]) * v{c};"),
                5 => format!("if (v{a} & 1) v{b} = mix(v{c});"),
                6 => format!("v{a} += v{b} << (v{c} & 7);"),
                _ => format!("v{a} = v{a} * v{b} + v{c};"),
            }
        };
        format!(
            "unsigned f{seed}_{index}(unsigned *p, int n) {{ {} for (int i = 0; i < n; i++) {{ {} }} return 0 {}; }}\n",
            each(&|v| format!("unsigned v{v} = p[{v}];")),
            (0..24).map(statement).collect::<String>(),
            each(&|v| format!("^ v{v}"))
        )
    };
    format!("unsigned mix(unsigned);\n{}", (0..3).map(function).collect::<String>())
}

const MAIN: &str = r#"int printf(const char *, ...);
unsigned f0_0(unsigned *, int), f0_1(unsigned *, int), f0_2(unsigned *, int);
__attribute__((noinline)) unsigned mix(unsigned x) { return x * 2654435761u >> 3; }
int main(int one, char **argv) {
  unsigned p[24];
  for (int i = 0; i < 24; i++) p[i] = mix(i + one);
  return printf("%u %u %u\n", f0_0(p, 8 + one), f0_1(p, 4 + one), f0_2(p, one)) < 0;
}"#;

/// A policy whose score is `slope` times the rank of one feature.
fn policy(problem: &str, feature: &str, slope: f32) -> AlignedBytes {
    let chooses = problem == "regalloc-evict";
    let scorer = Scorer { rows: if chooses { 33 } else { 1 }, chooses, encoder: None };
    let layer = Dense { weights: vec![slope, 0.0], bias: vec![0.0], relu: false };
    let boundaries = [vec![0.1, 0.3, 0.5, 0.7, 0.9]];
    let decision = if chooses { "index_to_evict" } else { "priority" };
    let mut graph = scorer.graph(&[feature.into()], &boundaries, vec![layer], decision).unwrap();
    graph.metadata.insert("problem".into(), problem.into());
    compile(&graph, Precision::F32, &[]).unwrap()
}

fn with_corpus() -> Sandbox {
    let sandbox = Sandbox::default();
    (0..4).for_each(|seed| sandbox.write(&format!("src/m{seed}.cpp"), crowded(seed)));
    sandbox.database(&["m0.cpp", "m1.cpp", "m2.cpp", "m3.cpp"]);
    sandbox.ok("trainer corpus extract build -o corpus --level O2");
    sandbox
}

#[test]
fn a_masked_candidate_is_never_chosen() {
    let (file, random) = (policy("regalloc-evict", "size", 1.0), &mut ChaCha8Rng::seed_from_u64(0));
    let mut session = Session::new(Model::load(&file).unwrap());
    for _ in 0..500 {
        let mut mask = [0.0; 33];
        (0..3).for_each(|_| mask[random.random_range(0..33)] = 1.0);
        let sizes = [0; 33].map(|_| [0.0, 0.4, 1e30, f32::NAN][random.random_range(0..4)]);
        let chosen = session.run(&[sizes, mask].concat()).unwrap()[1][0];
        assert_eq!(mask[chosen as usize], 1.0);
    }
}

#[test]
fn even_perverse_policies_end_and_give_right_programs() {
    let sandbox = Sandbox::with_policies();
    sandbox.write("crowded.c", crowded(0));
    sandbox.write("main.c", MAIN);
    for (name, problem, feature, slope) in [
        ("greedy", "regalloc-evict", "is_own", -1.0),
        ("meek", "regalloc-evict", "is_own", 1.0),
        ("miserly", "regalloc-evict", "is_save", -1.0),
        ("heaviest", "regalloc-evict", "weight_to_own", 1.0),
        ("reversed", "regalloc-priority", "read_share", -1e30),
    ] {
        sandbox.write(name, &*policy(problem, feature, slope));
    }
    for (major, flags) in
        TESTED_MAJORS.into_iter().flat_map(|major| [(major, "-g"), (major, "-flto=thin")])
    {
        let build = |wrap: &str| {
            let compiler = format!("{wrap} clang-{major} -O2 {flags} -fuse-ld=lld");
            let printed = sandbox.ok(&format!("{compiler} crowded.c main.c -Wl,-s; ./a.out"));
            (printed, sandbox.read("a.out"))
        };
        let mut programs = vec![build("")];
        for models in [
            "--model greedy",
            "--model meek",
            "--model miserly",
            "--model heaviest",
            "--model reversed",
            "--problem regalloc-evict",
            "--model always.rlopt --model meek --model reversed",
        ] {
            let built = build(&format!("rlopt wrap {models}"));
            assert_eq!(built.0, programs[0].0, "{major} {flags} {models}");
            assert!(!programs.contains(&built), "{major} {flags} {models}");
            programs.push(built);
        }
    }
    sandbox.fails("rlopt flags --model greedy --model meek", &["are both for regalloc-evict"]);
    sandbox.write("alien", &*policy("regalloc-evict", "colour", 1.0));
    sandbox
        .fails("rlopt wrap --model alien clang-22 -O2 -c main.c", &["needs the feature 'colour'"]);
}

#[test]
fn llvms_own_choices_give_llvms_own_code_and_score() {
    let sandbox = with_corpus();
    for (name, feature) in [("usual", "is_default"), ("meek", "is_own")] {
        sandbox.write(name, &*policy("regalloc-evict", feature, 1.0));
    }
    sandbox.ok(r#""$CLANG" -O2 -c src/m0.cpp -o plain.o
        rlopt wrap --model usual "$CLANG" -O2 -c src/m0.cpp; cmp m0.o plain.o"#);
    let score = |model| {
        sandbox.json(&format!("trainer evaluate corpus --model {model} --json"))["score"].take()
    };
    let [usual, meek] = ["usual", "meek"].map(score);
    assert!(usual["policy"] == usual["baseline"] && usual["functions"] == 12, "{usual}");
    assert!(meek["geometric_mean"].as_f64().unwrap() > 1.1, "{meek}");
}

/// Three values live across a call that one path in 2,000 takes.
const RARE_CALL: &str = "void report(void);
int sum(int a, int b, int c) { if (__builtin_expect(a < 0, 0)) report(); return a * b + c; }";

#[test]
fn a_policy_decides_whether_registers_are_saved() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", RARE_CALL);
    sandbox.write("miserly", &*policy("regalloc-evict", "is_save", -1.0));
    sandbox.write("unaware", &*policy("regalloc-evict", "is_own", 1.0));
    for major in TESTED_MAJORS {
        let saves = |wrap: &str, level: &str| {
            // Without this option LLVM itself would split the ranges that arrive in registers.
            let flags = "--target=x86_64-linux-gnu -mllvm -split-threshold-for-reg-with-hint=0";
            let code = sandbox.ok(&format!("{wrap} clang-{major} {level} {flags} -S a.c -o -"));
            code.matches(".cfi_offset").count()
        };
        assert_eq!(saves("", "-O2"), 3);
        assert_eq!(saves("rlopt wrap --model miserly", "-O2"), 0);
        assert_eq!(saves("rlopt wrap --problem regalloc-evict", "-O2"), 0);
        assert_eq!(saves("rlopt wrap --model unaware", "-O2"), 3);
        assert_eq!(saves("rlopt wrap --model miserly", "-Os"), 3);
    }
}

/// Inline assembly needs every register at once here, and other conventions preserve other ones.
#[test]
fn code_is_valid_on_every_target_if_a_policy_refuses_all_saves() {
    let sandbox = Sandbox::default();
    sandbox.write("miserly", &*policy("regalloc-evict", "is_save", -1.0));
    let operands = Vec::from_iter((0..11).map(|index| format!(r#""+r"(p[{index}])"#))).join(",");
    sandbox.write(
        "a.c",
        format!(
            r#"{} {RARE_CALL}
            void all(unsigned *p) {{ __asm__("" : {operands}); report(); }}
            __attribute__((preserve_most)) int most(int a) {{ report(); return a; }}
            typedef float four __attribute__((vector_size(16)));
            four wide(four *p, double x) {{ four a = p[0] * p[1]; report(); return a * (float)x; }}"#,
            crowded(1)
        ),
    );
    let targets =
        ["x86_64-linux", "x86_64-windows", "aarch64", "armv7a-eabihf", "riscv64 -march=rv64gcv"];
    for (major, target) in TESTED_MAJORS.into_iter().flat_map(|it| targets.map(|to| (it, to))) {
        let clang =
            format!("clang-{major} -O2 -g -w --target={target} -mllvm -verify-machineinstrs");
        sandbox.ok(&format!(
            "{clang} -c a.c -o plain.o; rlopt wrap --model miserly {clang} -c a.c; ! cmp -s a.o plain.o"
        ));
    }
}

#[test]
fn a_profile_weighs_the_functions_and_leaves_out_those_that_never_ran() {
    let sandbox = Sandbox::default();
    let compile = |seed| {
        sandbox.write(&format!("m{seed}.c"), crowded(seed));
        let command =
            format!("clang-22 -O2 -gline-tables-only -fprofile-sample-use=profile -c m{seed}.c");
        serde_json::json!({"directory": sandbox.path(""), "file": format!("m{seed}.c"), "command": command})
    };
    let database: serde_json::Value = (0..3).map(compile).collect();
    sandbox.write("compile_commands.json", database.to_string());
    let cost = |calls: u32| {
        sandbox.write("profile", format!("f0_0:{calls}:{calls}\n 0: {calls}\nf1_0:1:1\n 0: 1\n"));
        sandbox.ok(&format!("rlopt corpus extract . -o corpus{calls} --level O2"));
        let line = format!("rlopt evaluate corpus{calls} --problem regalloc-evict --json");
        sandbox.json(&line)["allocator_cost"].take()
    };
    let [few, many] = [1000, 100_000].map(cost);
    assert_eq!(few["functions"], 2, "{few}");
    assert!(many["baseline"].as_f64().unwrap() > 50.0 * few["baseline"].as_f64().unwrap());

    let messages = sandbox.outputs(
        "trainer train corpus1000 --problem regalloc-evict --set iterations=1 --set cloning.steps=5 --set validation_share=0",
    );
    assert!(messages.1.contains("Training on 2 modules"), "{messages:?}");
}

#[test]
fn training_improves_a_policy_of_either_problem() {
    let sandbox = with_corpus();
    for (problem, feature, slope) in
        [("regalloc-evict", "is_own", 1.0), ("regalloc-priority", "weight", -3.0)]
    {
        sandbox.write("bad.rlopt", &*policy(problem, feature, slope));
        sandbox.ok(&format!(
            "trainer train corpus --problem {problem} --from bad.rlopt --run {problem} --set iterations=12 --set cloning.steps=50
            trainer export model.onnx --run {problem}"
        ));
        let [before, after] = ["bad", "model"].map(|name| {
            let line = format!("trainer evaluate corpus --model {name}.rlopt --json --html page");
            sandbox.json(&line)["allocator_cost"]["geometric_mean"].as_f64().unwrap()
        });
        assert!(after < before - 0.01, "{problem}: {before} {after}");
    }
}

#[test]
#[ignore = "slow; `make test-slow` runs it"]
fn every_algorithm_takes_candidates() {
    let sandbox = with_corpus();
    let train = "trainer train corpus --from heuristic --set iterations=2 --set cloning.steps=50";
    for algorithm in ["ppo", "dpi", "bc-max", "dqn", "es"] {
        let summary = sandbox.ok(&format!(
            "{train} --problem regalloc-evict --algo {algorithm} --run {algorithm}
            trainer export model.onnx --run {algorithm}"
        ));
        assert!(
            summary.starts_with("2 iterations") && summary.contains("; 0 modules skipped"),
            "{summary}"
        );
    }
    sandbox.fails(&format!("{train} --problem regalloc-priority --algo dqn"), &["are numbers"]);
}

#[test]
#[ignore = "slow; `make test-slow` runs it"]
fn the_encoder_learns_opcodes_and_a_policy_takes_it_frozen_or_fine_tuned() {
    let sandbox = with_corpus();
    let table = sandbox.ok("trainer encoder corpus --steps 150 --tokens 16");
    let line = table.lines().find(|line| line.contains("masked opcodes")).unwrap();
    let accuracies: Vec<f64> = line.split_whitespace().map_while(|it| it.parse().ok()).collect();
    assert!(accuracies[0] > accuracies[1] + 0.1, "{table}");
    sandbox.ok(
        "trainer quantize encoder.onnx --precision f32 -o again.rlopt; rlopt inspect again.rlopt",
    );

    for fine_tune in [false, true] {
        let summary = sandbox.ok(&format!(
            r#"trainer train corpus --problem regalloc-evict --from heuristic --encoder encoder.onnx --run {fine_tune} \
                --set fine_tune={fine_tune} --set iterations=1 --set cloning.steps=30 --set replay.steps=2
            trainer export model.onnx --run {fine_tune} --precision f32; rlopt inspect model.rlopt
            rlopt wrap --model model.rlopt "$CLANG" -O2 -c src/m0.cpp"#
        ));
        assert!(
            ["; 0 modules skipped", "100.00%", "is_def"].iter().all(|it| summary.contains(it)),
            "{summary}"
        );
    }
    sandbox.fails("trainer train corpus --encoder encoder.onnx", &["has no live ranges"]);
}
