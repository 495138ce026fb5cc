//! The plugin in clang, `opt` and lld, of each release of LLVM.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rlopt_tests::{Sandbox, TESTED_MAJORS};

const LIBRARY: &str =
    "int use(int); int large(int x) { return use(use(x) * use(x + 1)) + use(x + 2); }";
const MAIN: &str = "int large(int); volatile int sink;
__attribute__((noinline)) int use(int x) { return sink = x; }
int main(int one, char **argv) { return large(one) + large(one + 1) - 15; }";

#[test]
fn awkward_code_compiles_correctly_whatever_the_policy() {
    let sandbox = Sandbox::with_policies();
    for major in TESTED_MAJORS {
        sandbox.ok(&format!(
            r#"clang++-{major} -std=c++20 -Oz -g -emit-llvm -Xclang -disable-llvm-passes -c "$CHECKOUT/tests/programs/awkward.cpp"
            : > empty.cpp"#
        ));
        for (policy, flags) in [
            ("", "-Oz"),
            ("", "-O2 -flto=thin -fuse-ld=lld"),
            ("--model always.rlopt --growth 1000", "-Oz"),
            ("--model always.rlopt --growth 1000", "-Oz -flto -fuse-ld=lld"),
            ("--model never.rlopt", "-Os"),
        ] {
            let symbols = sandbox.ok(&format!("rlopt wrap {policy} clang++-{major} {flags} -g awkward.bc empty.cpp; ./a.out; nm a.out"));
            assert!(
                symbols.contains(" never") && !symbols.contains(" always"),
                "{major} {policy} {flags}"
            );
        }
    }
}

#[test]
fn the_policy_decides_in_lld_and_threads_change_nothing() {
    let sandbox = Sandbox::with_policies();
    sandbox.write("library.c", LIBRARY);
    sandbox.write("main.c", MAIN);
    for (major, lto) in
        TESTED_MAJORS.into_iter().flat_map(|major| [(major, "thin"), (major, "full")])
    {
        let link = |model: &str, threads: u32| {
            let remarks = sandbox.ok(&format!(
                r#"clang-{major} -Oz -flto={lto} -c library.c main.c
                eval "set -- $(rlopt flags --link --clang clang-{major} --model {model}.rlopt)"
                clang-{major} -Oz -flto={lto} "$@" -Wl,--thinlto-jobs={threads},--thinlto-cache-dir=cache{threads} -Rpass=inline library.o main.o 2>&1
                ./a.out"#
            ));
            (
                remarks.contains("'large' inlined into 'main' by rlopt's policy"),
                sandbox.read("a.out"),
            )
        };
        let (always, never) = (link("always", 4), link("never", 4));
        assert!(always.0 && !never.0 && always.1 != never.1, "{major} {lto}");
        assert!(link("always", 1).1 == always.1, "{major} {lto}");
    }
}

#[test]
fn opt_loads_the_plugin() {
    let sandbox = Sandbox::with_policies();
    sandbox.write("a.c", format!("{LIBRARY} int f(int x) {{ return large(x) + 1; }}"));
    for major in TESTED_MAJORS {
        let calls = |model| {
            let line = format!(
                r#"clang-{major} -Oz -emit-llvm -Xclang -disable-llvm-passes -c a.c
                opt-{major} -load-pass-plugin="$(rlopt plugin --clang clang-{major})" -rlopt-model={model}.rlopt -passes='default<Oz>' -S a.bc"#
            );
            sandbox.ok(&line).matches("call i32 @large").count()
        };
        assert_eq!([calls("always"), calls("never")], [0, 1]);
    }
}

/// LLVM 22's own ML advisor crashes on some of these callers.
#[test]
fn invokes_in_tangled_loops_are_inlined() {
    let sandbox = Sandbox::with_policies();
    let mut module = "declare void @work()
        declare i32 @personality(...)
        define void @callee() personality ptr @personality {
          invoke void @work() to label %done unwind label %pad
        done: ret void
        pad: %thrown = landingpad {ptr, i32} cleanup
          resume {ptr, i32} %thrown
        }\n"
    .to_owned();
    let random = &mut ChaCha8Rng::seed_from_u64(0);
    for caller in 0..200 {
        module += &format!(
            "define void @f{caller}(i1 %c) personality ptr @personality {{ br label %b0\n"
        );
        for block in 0..9 {
            let [first, second] = [0; 2].map(|_| random.random_range(0..7));
            let branch = format!("br i1 %c, label %b{first}, label %b{second}");
            let pad = 7 + second % 2;
            let invoke = format!("invoke void @callee() to label %b{first} unwind label %b{pad}");
            let body = match block {
                6 => "ret void".into(),
                7.. => format!("landingpad {{ptr, i32}} cleanup\nbr label %b{first}"),
                _ if random.random_bool(0.3) => branch,
                _ => invoke,
            };
            module += &format!("b{block}: {body}\n");
        }
        module += "}\n";
    }
    sandbox.write("a.ll", module);
    for major in TESTED_MAJORS {
        let result = sandbox.ok(&format!(
            r#"opt-{major} -load-pass-plugin="$(rlopt plugin --clang clang-{major})" -rlopt-model=always.rlopt \
              -rlopt-guard=none -passes=inliner-wrapper -S a.ll"#
        ));
        assert!(result.matches("invoke void @work").count() > 200, "{result}");
    }
}

#[test]
fn hot_callers_can_stay_with_the_heuristic() {
    let sandbox = Sandbox::with_policies();
    sandbox.write("a.c", format!("{LIBRARY}\nint hot(int x) {{\nreturn large(x) + 1; }}\nint cold(int x) {{\nreturn large(x) + 2; }}"));
    sandbox.write("profile", "hot:1000000:100000\n 1: 100000\ncold:1:1\n 1: 1\n");
    for major in TESTED_MAJORS {
        let remarks = |option| {
            let flags = "-Oz -gline-tables-only -fprofile-sample-use=profile -Rpass=inline -Rpass-missed=inline";
            sandbox
                .outputs(&format!(
                    "rlopt wrap --model always.rlopt {option} clang-{major} {flags} -c a.c"
                ))
                .1
        };
        let (kept, all) = (remarks("--keep-hot"), remarks(""));
        assert!(
            kept.contains("into 'hot' by LLVM's heuristic")
                && kept.contains("'large' inlined into 'cold' by rlopt's policy"),
            "{kept}"
        );
        assert!(all.contains("'large' inlined into 'hot' by rlopt's policy"), "{all}");
    }
}

#[test]
fn instrumentation_sees_the_same_code_with_a_policy() {
    let sandbox = Sandbox::with_policies();
    sandbox.write("a.c", "int use(int); int g(int x) { return x ? use(x) * use(x + 1) * use(x + 2) * use(x + 3) * use(x + 4) : use(9); } int f(int x) { return g(x) + 1; }");
    let counters = |launcher| {
        sandbox.ok(&format!(r#"{launcher} "$CLANG" -Oz -fprofile-generate -S -emit-llvm a.c -o - | grep ^@__profd_f"#))
    };
    assert_eq!(counters("rlopt wrap --model always.rlopt --growth 1000"), counters(""));
}

#[test]
fn a_program_links_the_runtime_into_its_own_llvm() {
    let sandbox = Sandbox::with_policies();
    sandbox.write("a.c", format!("{LIBRARY} int f(int x) {{ return large(x) + 1; }}"));
    for major in TESTED_MAJORS {
        sandbox.ok(&format!(
            r#"libraries=$(llvm-config-{major} --libdir)
            clang++-{major} -std=c++17 -fno-rtti -Wall -Wextra -Werror -isystem "$(llvm-config-{major} --includedir)" -I"$CHECKOUT/ffi/include" \
              "$CHECKOUT/examples/llvm/mini_opt.cpp" "$BUILT/librlopt_runtime.a" -L"$libraries" -lLLVM-{major} -fuse-ld=lld \
              -Wl,--disable-new-dtags,-rpath,"$libraries:$libraries/../../$(cc -print-multiarch)" -o mini_opt
            clang-{major} -Oz -emit-llvm -Xclang -disable-llvm-passes -c a.c"#
        ));
        let calls = |model| {
            sandbox.ok(&format!("./mini_opt {model}.rlopt a.bc")).matches("call i32 @large").count()
        };
        assert_eq!([calls("always"), calls("never")], [0, 1]);
        sandbox
            .ok(r#"./mini_opt "$CHECKOUT/models/inline-size-rust.rlopt" a.bc | grep 'define.*@f'"#);
        assert!(!sandbox.ok("ldd mini_opt").contains("librlopt"));
        sandbox.fails(
            r#"./mini_opt "$CHECKOUT/models/inline-size.rlopt" a.bc"#,
            &["the model needs the feature"],
        );
    }
}

#[test]
fn doctor_proves_that_policies_run() {
    let report = Sandbox::default().ok("rlopt doctor");
    for host in ["clang 22", "lld 22", "clang 19", "lld 19", "rustc 1."] {
        for problem in ["inline-size", "regalloc-evict"] {
            let is_proof = |line: &str| {
                line.starts_with("ok")
                    && line.contains(problem)
                    && line.contains(&format!("decisions in {host}"))
            };
            assert!(report.lines().any(is_proof), "{report}");
        }
    }
}
