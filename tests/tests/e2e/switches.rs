//! The switches of each function: what they gain, and what they must not break.

use rlopt_export::{Precision, compile};
use rlopt_tests::{Sandbox, TESTED_MAJORS, linear};

const RELEASE: &str =
    "-Oz -ffunction-sections -fdata-sections -fuse-ld=lld -Wl,--gc-sections,--icf=all";
const REPETITIVE: &str = r#"-std=c++17 "$CHECKOUT/tests/programs/repetitive.cpp""#;
/// Flags for Thumb-2 code on Linux, and the start of a command that runs such a program.
const THUMB: &str = r#"--target=armv7a-linux-gnueabihf -mthumb -fno-pic -static $(
    [ ! -d "$RLOPT_CACHE/debian/usr/arm-linux-gnueabihf" ] || echo "--sysroot=$RLOPT_CACHE/debian")"#;

/// The flags that set only these switches, in every function.
fn only(switches: &str) -> String {
    format!("$(rlopt flags --problem function-size --never all --always '{switches}')")
}

/// Functions in C that save many registers, and repeat the same calls. `work` runs them all.
fn repeating_c() -> String {
    let mut source = "static long digest;
        __attribute__((noinline)) long mix(long *slot, long a, long b) { return digest = digest % 997 * 33 + *slot + a * b; }\n".to_owned();
    for index in 0..12 {
        let steps = (0..2 + index % 5).map(|step| {
            let name = ["a", "b", "c", "d"][(step + index) % 4];
            format!(
                "if ({name} & {}) {name} += mix(&slot, 100000, 7); e ^= mix(&slot, {name}, 3);",
                1 + step
            )
        });
        source += &format!(
            "__attribute__((noinline)) long f{index}(long a, long b, long c, long d) {{
                long slot = {index}, e = 0; {} return mix(&slot, a + b, e) + c + d; }}\n",
            String::from_iter(steps)
        );
    }
    let calls =
        String::from_iter((0..12).map(|index| format!("x = f{index}(x, 2, x + 1, 5) % 100;")));
    source + &format!("long work(long x) {{ {calls} return x; }}\n")
}

#[test]
fn each_lever_shrinks_a_program_that_then_does_the_same() {
    let sandbox = Sandbox::default();
    for (target, emulator) in [("", ""), (THUMB, "qemu-arm")] {
        let build = |flags: &str| {
            let output = sandbox.ok(&format!(
                "clang++-22 {RELEASE} {target} {flags} {REPETITIVE} -o program; {emulator} ./program"
            ));
            (sandbox.image("program"), output)
        };
        let (plain, expected) = build("");
        assert!(expected.lines().count() > 20 && expected.contains("digest"), "{expected}");
        for levers in ["codegen", "registers", "outlining", "merging", "all"] {
            let (size, output) = build(&only(levers));
            assert_eq!(output, expected, "{levers} {emulator}");
            // Thumb's program is static, and its padding hides a few bytes.
            let is_small_gain = !emulator.is_empty() && ["codegen", "registers"].contains(&levers);
            assert!(size < plain || is_small_gain, "{levers} {emulator}: {size} against {plain}");
        }
        assert_eq!(build(&only("")), (plain, expected));
    }
}

#[test]
fn a_build_keeps_the_allocator_and_the_scheduler_that_it_chose() {
    let sandbox = Sandbox::default();
    sandbox.write("work.c", repeating_c());
    for major in TESTED_MAJORS {
        let clang = format!("clang-{major} -Oz --target=thumbv7em-none-eabi -S work.c -o -");
        let code = |switches: &str, option: &str| {
            let wrap =
                format!("rlopt wrap --problem function-size --never all --always={switches}");
            sandbox.ok(&format!("{wrap} {clang} -mllvm {option} -mllvm -verify-machineinstrs"))
        };
        for (switch, usual, other) in [
            ("recolor", "-regalloc=greedy", "-regalloc=pbqp"),
            ("skip-scheduling", "-regalloc=greedy", "-pre-RA-sched=list-ilp"),
        ] {
            assert_ne!(code(switch, usual), code("", usual), "{switch}");
            assert_eq!(code(switch, other), code("", other), "{switch}");
        }
        code("codegen,registers", "-regalloc=basic");
    }
}

#[test]
fn exceptions_pass_through_changed_functions_under_random_switches() {
    let sandbox = Sandbox::default();
    for major in TESTED_MAJORS {
        for (target, emulator) in [("", ""), (THUMB, "qemu-arm")] {
            let build = |flags: &str| {
                sandbox.ok(&format!(
                    "clang++-{major} {RELEASE} {target} {flags} {REPETITIVE} -o program; {emulator} ./program"
                ))
            };
            let expected = build("-O0");
            for (seed, mode) in
                [(1, "-g"), (2, "-flto -fno-asynchronous-unwind-tables"), (3, "-flto=thin -g")]
            {
                let plugin = format!(r#""$BUILT/rlopt-llvm{major}.so""#);
                let options = format!(
                    "-inliner-interactive-channel-base=rlopt-sample={seed}+rlopt-random-switches"
                );
                let flags = format!(
                    "{mode} -fpass-plugin={plugin} -mllvm {options} -Wl,--load-pass-plugin={plugin},-mllvm,{options}"
                );
                assert_eq!(build(&flags), expected, "{major} {mode} {emulator}");
            }
        }
    }
}

#[test]
fn some_of_csmiths_programs_are_right_under_random_policies() {
    let table = Sandbox::default()
        .ok(r#""$CHECKOUT/benches/run.sh" measure csmith --count 4 --machines host thumb"#);
    // The second table is of the shipped policy for eviction.
    for row in ["| x86-64 | 4 |", "| Thumb-2 | 4 |"] {
        assert_eq!(table.matches(row).count(), 2, "{table}");
    }
}

#[test]
fn the_stack_unwinds_at_every_instruction() {
    let sandbox = Sandbox::default();
    sandbox.write("work.c", repeating_c());
    let run = |flags: &str| -> [i64; 3] {
        let output = sandbox.ok(&format!(
            r#""$CLANG" -Oz -ffunction-sections {flags} -c work.c
            "$CLANG" "$CHECKOUT/tests/programs/single_step.c" work.o -o program; ./program"#
        ));
        Vec::from_iter(output.split_whitespace().map(|it| it.parse().unwrap())).try_into().unwrap()
    };
    let [expected, plain_steps, _] = run("");
    assert!(run("-fno-asynchronous-unwind-tables")[2] > 0, "the check cannot fail");
    for switches in ["outlining", "outlining,frame-pointer", "outlining,codegen,recolor"] {
        let [result, steps, failures] = run(&only(switches));
        assert!(result == expected && failures == 0, "{switches}: {result}, {failures} failures");
        assert!(steps > plain_steps / 2, "{switches}");
        let symbols = sandbox.ok("nm work.o");
        assert!(symbols.contains("t OUTLINED_FUNCTION_rlopt_"), "{switches}: {symbols}");
        assert!(symbols.contains("W OUTLINED_FUNCTION_rlopt_frame_"), "{switches}: {symbols}");
    }
}

#[test]
fn debug_information_stays_valid_and_names_the_lines_of_calls() {
    let sandbox = Sandbox::default();
    sandbox.ok(&format!("clang++-22 {RELEASE} -g {} {REPETITIVE} -o program", only("all")));
    sandbox.ok("llvm-dwarfdump-22 --verify --quiet program");
    assert!(sandbox.ok("nm program").contains(".merged"));

    // The backtrace of an outlined call has the line of the original one.
    let calls = "note(1000000, 2000000, 3000000);\n".repeat(8);
    sandbox.write("lines.c", format!("void note(int, int, int);\nint main(void) {{\n{calls}}}"));
    sandbox.write(
        "note.c",
        r#"int printf(const char *, ...);
        void note(int a, int b, int c) { printf("%p\n", (char *)__builtin_return_address(0) - 1); }"#,
    );
    let lines = sandbox.ok(&format!(
        r#""$CLANG" -Oz -g -no-pie {} lines.c note.c -o lines; nm lines | grep -q OUTLINED
        ./lines | llvm-addr2line-22 -s -e lines"#,
        only("outlining")
    ));
    assert_eq!(lines, String::from_iter((3..11).map(|line| format!("lines.c:{line}\n"))));
}

#[test]
fn similar_functions_keep_addresses_of_their_own() {
    let sandbox = Sandbox::default();
    let body: String = (0..12).map(|step| format!("x += use(x ^ {step}, K);")).collect();
    sandbox.write(
        "main.cpp",
        format!(
            "__attribute__((noinline)) int use(int x, int k) {{ if (x == -1) throw k; return x % 5 + k; }}
            struct Guard {{ ~Guard() {{ use(1, 2); }} }};
            template <int K, int> int f(int x) {{ Guard guard; {body} return x; }}
            int (*volatile all[])(int) = {{f<1, 0>, f<1, 1>, f<2, 0>}};
            int main() {{ return all[0] == all[1] || all[0](3) != all[1](3) || all[0](3) == all[2](3); }}"
        ),
    );
    let symbols = sandbox.ok(&format!(
        "clang++-22 -Oz -ffunction-sections {} main.cpp -o program; ./program; nm program",
        only("merging")
    ));
    assert_eq!(symbols.matches(".merged").count(), 1, "{symbols}");
}

#[test]
fn code_that_is_not_for_size_or_is_special_is_compiled_as_llvm_does() {
    let sandbox = Sandbox::default();
    let is_changed = |prefix: &str, flags: &str, switches: &str| {
        sandbox.write(
            "work.c",
            repeating_c()
                .replace("__attribute__((noinline))", prefix)
                .replace("long work", &format!("{prefix} long work")),
        );
        sandbox.ok(&format!(
            r#""$CLANG" {flags} -c work.c -o plain.o; "$CLANG" {flags} {} -c work.c"#,
            only(switches)
        ));
        sandbox.read("plain.o") != sandbox.read("work.o")
    };
    let apart = "__attribute__((noinline))";
    assert!(is_changed(apart, "-Oz", "outlining") && is_changed(apart, "-Os", "all"));
    for flags in [
        "-O0",
        "-O2",
        "-Oz -mcmodel=kernel -fno-pic",
        "-Oz -mretpoline",
        "-O2 -mretpoline",
        "-Oz -mlvi-cfi",
        "-Oz -mharden-sls=all --target=thumbv7a-none-eabi",
        "-Oz -fpatchable-function-entry=2",
        "-Oz --target=x86_64-pc-windows-msvc -mno-incremental-linker-compatible",
        "-Oz --target=wasm32",
    ] {
        assert!(!is_changed(apart, flags, "all"), "{flags}");
    }
    assert!(!is_changed("__attribute__((noinline, hot))", "-Oz", "all"));
    assert!(is_changed(apart, "-Oz -Wframe-larger-than=4096", "registers"));
    assert!(!is_changed(apart, "-Oz -Wframe-larger-than=128", "registers,passes"));
    for flags in ["-Os", "-Oz -mllvm -enable-machine-outliner=never", "-Oz -mcmodel=large"] {
        assert!(!is_changed(apart, flags, "outlining"), "{flags}");
    }
    assert!(!is_changed(
        r#"__attribute__((noinline, section(".ram")))"#,
        "-Oz",
        "outlining,merging"
    ));
}

#[test]
fn outlined_code_keeps_nothing_alive_that_the_linker_would_drop() {
    let sandbox = Sandbox::default();
    let calls = |name: &str| {
        format!("{name}({0}, {0}1, {0}2);", name.as_bytes()[0] as u32 * 1000).repeat(9)
    };
    sandbox.write(
        "main.c",
        format!(
            "void missing(int, int, int), present(int, int, int);
            void dead(void) {{ {} }} int main(void) {{ {} }}",
            calls("missing"),
            calls("present")
        ),
    );
    sandbox.write("present.c", "void present(int a, int b, int c) {}");
    let symbols = sandbox.ok(&format!(
        r#""$CLANG" -Oz -ffunction-sections {} -c main.c
        "$CLANG" {RELEASE} main.o present.c -o program; ./program; nm main.o"#,
        only("all")
    ));
    assert!(symbols.matches("OUTLINED").count() >= 2, "{symbols}");
}

#[test]
fn remarks_tell_the_switches_and_a_wrong_name_is_refused() {
    let sandbox = Sandbox::default();
    sandbox.write("work.c", repeating_c());
    let remarks = |options: &str| {
        sandbox
            .outputs(&format!(r#""$CLANG" -Oz -Rpass=rlopt $(rlopt flags {options}) -c work.c"#))
            .1
    };
    assert!(remarks("").contains("'f3' gets outline by rlopt's policy"));
    assert!(remarks("--always ' Skip-CSE, sink'").contains("'f3' gets skip-cse by --always"));
    assert!(!remarks("--never outlining").contains("gets outline"));
    assert!(!remarks("--problem inline-size").contains("remark"));
    sandbox
        .fails("rlopt flags --never outlning", &["'outlning' is neither a lever", "share-frames"]);
}

fn with_corpus(lto: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    let names = ["a.c", "b.c", "c.c"];
    for name in names {
        let source = repeating_c().replace("long f", &format!("long {}", &name[..1]));
        let source = source
            .replace("= f", &format!("= {}", &name[..1]))
            .replace("mix", &format!("mix_{}", &name[..1]));
        let source = source.replace("work", &format!("work_{}", &name[..1]));
        sandbox.write(
            &format!("src/{name}"),
            source.replace("100000", &format!("{}", name.as_bytes()[0])),
        );
    }
    sandbox.write(
        "src/main.c",
        r#"int printf(const char *, ...); long work_a(long), work_b(long), work_c(long);
        int main(int one, char **arguments) { printf("%ld\n", work_a(work_b(work_c(one)))); }"#,
    );
    let entry = |name| {
        let command = format!("cc -Oz -ffunction-sections {lto} -c ../src/{name} -o {name}.o");
        serde_json::json!({"directory": sandbox.path("build"), "file": format!("../src/{name}"), "command": command})
    };
    let entries: serde_json::Value = names.into_iter().chain(["main.c"]).map(entry).collect();
    sandbox.write("build/compile_commands.json", entries.to_string());
    sandbox.ok("rlopt corpus extract build -o corpus");
    sandbox
}

#[test]
#[ignore = "slow; `make test-slow` runs it"]
fn every_algorithm_trains_and_policy_iteration_finds_the_switches_that_pay() {
    let sandbox = with_corpus("");
    let train = "trainer train corpus --problem function-size --from heuristic --budget 1day --set cloning.steps=50";
    for algorithm in ["ppo", "bc", "bc-max", "dqn", "es"] {
        sandbox.ok(&format!(
            "{train} --algo {algorithm} --run {algorithm} --set iterations=1 --set rollouts=2 --set modules=1
            trainer export {algorithm}.onnx --run {algorithm}; rlopt flags --model {algorithm}.rlopt"
        ));
    }
    sandbox.ok(&format!(
        "{train} --set iterations=8 --set dpi.learning_rate=0.02; trainer export model.onnx"
    ));
    let report = sandbox.json("rlopt evaluate corpus --model model.rlopt --json");
    let [baseline, policy] =
        ["baseline", "policy"].map(|side| report["linked"][side].as_f64().unwrap());
    assert!(policy < 0.95 * baseline, "{policy} against {baseline}");
}

#[test]
#[ignore = "slow; `make test-slow` runs it"]
fn tuned_switches_replay_with_the_promised_size() {
    for lto in ["", "-flto"] {
        let sandbox = with_corpus(lto);
        let mut sets_none = linear("instructions", 0.0, -1.0);
        sets_none.metadata.insert("problem".into(), "function-size".into());
        sandbox.write("none.rlopt", &*compile(&sets_none, Precision::F32, &[]).unwrap());
        let link = format!(r#""$CLANG" {RELEASE} {lto} a.c.o b.c.o c.c.o main.c.o -o program"#);
        let printed = sandbox.ok(&format!(
            "rlopt tune corpus --problem function-size --model none.rlopt --library library --budget 5m --link '{}'
            rlopt library pack --library library >&2",
            link.replace(r#""$CLANG""#, "clang-22")
        ));
        let size = |line: &str| line.split_whitespace().next().unwrap().parse::<u64>().unwrap();
        let [_, start, promised] = Vec::from_iter(printed.lines().map(size)).try_into().unwrap();
        let (_, remarks) = sandbox.outputs(&format!(
            r#"cd build; for name in a.c b.c c.c main.c; do
                "$CLANG" -Oz -ffunction-sections {lto} -Rpass=rlopt $(rlopt flags --model ../none.rlopt --tuned ../tuned.pack) -c ../src/$name -o $name.o
            done
            {link} $(rlopt flags --link --model ../none.rlopt --tuned ../tuned.pack) -Wl,-mllvm,-pass-remarks=rlopt >&2; ./program"#
        ));
        assert!(promised < start && sandbox.image("build/program") == promised, "{lto} {printed}");
        assert!(remarks.contains("by rlopt's tuning"), "{lto} {remarks}");
    }
}

#[test]
fn sinking_stops_at_a_value_with_several_users_and_leaves_nothing_behind() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "a.c",
        "int get(int, int), put(int, int), other(void);
        int f(int k, int x, int y) { int a, b;
            if (k) { other(); int v = get(x, 1); a = v * y; b = v ^ y; }
            else { int v = get(y, k); a = v * x; b = v ^ x; }
            return put(a, b); }",
    );
    let counts = |options: &str| {
        let code = sandbox.ok(&format!(
            r#"rlopt wrap --never all {options} "$CLANG" -Oz -S -emit-llvm a.c -o -"#
        ));
        [" mul ", "call i32 @get", " freeze "].map(|word| code.matches(word).count())
    };
    assert_eq!([counts(""), counts("--always sink")], [[2, 2, 0], [1, 2, 0]]);
}
