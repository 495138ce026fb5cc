//! The flags and the launcher with every linker, with the wrong compiler, and with one that loads no
//! plugin.

use rlopt_tests::{Sandbox, TESTED_MAJORS};

const SOURCE: &str = "#include \"a.h\"
volatile int cell;
int large(int x) { cell = x; cell = x * 3; cell = x * 5; cell = x * 7; return cell; }
static int tiny(int x) { return x + 1; }
int start(int x) { return large(tiny(x)) + large(tiny(x) * 2); }";

/// Sets `$@` to what `rlopt flags` prints for these arguments.
fn flags(arguments: &str) -> String {
    format!(r#"eval "set -- $(rlopt flags {arguments})""#)
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_policies();
    sandbox.write("a.c", SOURCE);
    sandbox.write("a.h", "");
    sandbox
}

#[test]
fn a_dependency_file_names_the_source_first_and_the_model_too() {
    let sandbox = sandbox();
    let compile = r#""$CLANG" -Oz -MMD -MP -c a.c"#;
    for line in [
        format!(r#"{}; {compile} "$@""#, flags("--model always.rlopt")),
        format!("rlopt wrap --model always.rlopt {compile}"),
    ] {
        let text = sandbox.ok(&format!("{line}; tr -d '\\\\' < a.d"));
        let words: Vec<_> = text.split_whitespace().collect();
        assert_eq!(words[..2], ["a.o:", "a.c"]);
        assert!(words.contains(&"a.h:") && !words.contains(&"a.c:"), "{text}");
        let is_model =
            |word: &&str| std::fs::read(word).is_ok_and(|it| it == sandbox.read("always.rlopt"));
        assert!(words.iter().any(is_model), "{text}");
    }
}

#[test]
fn precompiled_headers_and_modules_build_with_a_model() {
    let sandbox = sandbox();
    sandbox.write("all.hpp", "inline int twice(int x) { return 2 * x; }");
    sandbox.write("m.cppm", "module;\nexport module m; export inline int three() { return 3; }");
    sandbox.write("main.cpp", "import m; int main() { return twice(three()) - 6; }");
    sandbox.ok(
        r#"cxx() { rlopt wrap --model always.rlopt "$CLANG" -std=c++20 -Werror -Oz -MD "$@"; }
        cxx -x c++-header all.hpp -o all.pch
        cxx -fmodule-output=m.pcm -c m.cppm
        cxx -include-pch all.pch -fmodule-file=m=m.pcm main.cpp m.o; ./a.out"#,
    );
}

#[test]
fn flags_that_could_not_be_made_fail_the_compilation() {
    let sandbox = sandbox();
    for mistake in ["--model none.rlopt", "--no-such-option", "--link --clang none"] {
        sandbox.fails(
            &format!(r#""$CLANG" $(rlopt flags {mistake}) -c a.c"#),
            &["rlopt-flags-has-failed"],
        );
    }
}

#[test]
fn flags_for_another_clang_are_refused_in_plain_words() {
    let sandbox = sandbox();
    let [new, old] = TESTED_MAJORS;
    for (made_for, given_to) in [(new, old), (old, new)] {
        let message = format!("this plugin is for LLVM {made_for}, but LLVM {given_to}.");
        for (link, step) in [("", "-c"), ("--link", "-flto -shared")] {
            let flags = flags(&format!("{link} --clang clang-{made_for}"));
            sandbox.fails(
                &format!(r#"{flags}; clang-{given_to} -Oz {step} "$@" a.c"#),
                &[&message, "rlopt flags --clang"],
            );
        }
    }
    assert_eq!(sandbox.ok("ls"), "a.c\na.h\nalways.rlopt\nnever.rlopt\n");
}

#[test]
fn a_modules_key_names_the_llvm_that_runs() {
    let sandbox = sandbox();
    // With this library in front, LLVM claims to be a later patch release.
    sandbox.write(
        "later.c",
        "void LLVMGetVersion(int *a, int *b, int *c) { *a = 22; *b = 1; *c = 99; }",
    );
    sandbox.ok(r#""$CLANG" -shared -fPIC later.c -o later.so"#);
    let key = |environment: &str| {
        sandbox.ok(&format!(r#"{environment} "$CLANG" -fpass-plugin="$BUILT/rlopt-llvm22.so" -mllvm -rlopt-key=key -Oz -c a.c; cat key"#))
    };
    assert!(key("") == key("") && key("") != key("LD_PRELOAD=./later.so"));
}

#[test]
fn every_linker_gets_the_plugin_or_one_warning() {
    let sandbox = sandbox();
    sandbox.script("ld.other", r#"[ "$1" != --version ] || exec echo GNU ld; exec ld.lld-22 "$@""#);
    for (link, warning) in [
        ("--target=thumbv7em-none-eabi -fuse-ld=lld -Wl,-e,start -flto", None),
        ("--target=wasm32 -fuse-ld=lld -Wl,--no-entry", None),
        ("--target=wasm32 -Wl,--no-entry -flto", Some("loads no plugins for this target")),
        (
            "-target x86_64-w64-mingw32 -fuse-ld=lld -Wl,-e,start -flto=thin",
            Some("loads no plugins"),
        ),
        (
            "--target=x86_64-windows-msvc -fuse-ld=lld -Wl,-entry:start,-subsystem:console -flto",
            Some("loads no plugins"),
        ),
        (r#"--ld-path="$PWD/ld.other" -fPIC -shared -flto"#, Some("is not lld: add -fuse-ld=lld")),
    ] {
        let messages =
            sandbox.outputs(&format!(r#"rlopt wrap "$CLANG" -Oz -nostdlib {link} a.c"#)).1;
        assert_eq!(messages.lines().count(), usize::from(warning.is_some()), "{link}: {messages}");
        assert!(messages.contains(warning.unwrap_or("")), "{link}: {messages}");
    }

    // A later lld than clang gets the plugin of its own release.
    let remarks = sandbox.outputs(
        r#"clang-19 -Oz -flto -c a.c
        rlopt wrap --model always.rlopt clang-19 --ld-path="$(command -v ld.lld-22)" -O2 -nostdlib -static -Wl,-e,start -Rpass=inline -Wl,-mllvm,-pass-remarks=inline a.o 2>&1"#,
    );
    assert!(remarks.0.contains("by rlopt's policy"), "{remarks:?}");
}

#[test]
fn the_thinlto_cache_notices_a_model_that_is_replaced() {
    let sandbox = sandbox();
    sandbox.write("b.c", "volatile int cell; int large(int x) { cell = x; cell = x * 3; cell = x * 5; cell = x * 7; return cell; }");
    sandbox.write("c.c", "int large(int); int start(int x) { return large(x) + large(x + 1); }");
    sandbox.ok(&format!(
        r#"cp always.rlopt model.rlopt; {}; compile=("$@"); {}
        for model in always never; do
          cp $model.rlopt model.rlopt
          "$CLANG" -Oz -flto=thin "${{compile[@]}}" -c b.c c.c
          "$CLANG" -Oz -flto=thin -nostdlib -Wl,-e,start "$@" b.o c.o -o $model
          "$CLANG" -Oz -flto=thin -nostdlib -Wl,-e,start,--thinlto-cache-dir=cache "$@" b.o c.o
          cmp a.out $model
        done"#,
        flags("--model model.rlopt"),
        flags("--link --model model.rlopt")
    ));
    assert!(sandbox.read("always") != sandbox.read("never"));
}

#[test]
fn recording_on_a_full_disk_is_an_error_and_any_folder_will_do() {
    let sandbox = sandbox();
    let record = |options: &str| {
        format!(r#""$CLANG" -fpass-plugin="$BUILT/rlopt-llvm22.so" {options} -Oz -c a.c"#)
    };
    for options in ["", "-mllvm -rlopt-study=scores"] {
        let line = record(&format!("{options} -mllvm -rlopt-record=/dev/full"));
        sandbox.fails(&line, &["rlopt: cannot record", "No space left"]);
        assert!(!sandbox.ok(&format!("{line} 2>&1 || true")).contains("bug report"));
    }
    sandbox.ok(&format!(
        "mkdir a%2Fb; {}; test -s a%2Fb/log",
        record("-mllvm -rlopt-record=a%2Fb/log")
    ));
}

#[test]
fn keep_hot_without_a_profile_warns_and_builds() {
    let messages = sandbox().outputs(r#"rlopt wrap --keep-hot "$CLANG" -Werror -Oz -c a.c"#).1;
    assert!(messages.contains("warning: --keep-hot has no effect without a profile"), "{messages}");
}

/// LLVM 19 puts the heuristic's decision in the wrong place on the channel, and LLVM 22 does not.
#[test]
fn a_clang_without_a_plugin_gets_the_policy_through_the_channel() {
    let sandbox = sandbox();
    sandbox.write(
        "frame.c",
        "void fill(char *, char *); void inner(char *a) { char b[600]; fill(a, b); fill(b, a); fill(b, b); }
        void outer(void) { char a[600]; inner(a); }",
    );
    for major in TESTED_MAJORS {
        let clang = format!("./vendor-clang-{major}");
        sandbox.script(&clang, &format!(r#"[ "$1" != --version ] || exec echo clang version 99.0.0; exec clang-{major} "$@""#));
        let run = |line: &str| sandbox.outputs(&format!("export RLOPT_CACHE=$PWD/cache; {line}"));
        let parallel = format!("for n in 1 2 3; do rlopt wrap {clang} -Oz -c a.c -o $n.o & done");
        let messages = run(&format!("{parallel}; wait")).1;
        assert_eq!(messages.matches("through LLVM's channel").count(), 1, "{messages}");

        let calls = |model: &str| {
            let code = run(&format!(
                "rlopt wrap --model {model}.rlopt {clang} -Oz -S -emit-llvm a.c; cat a.ll"
            ))
            .0;
            ["@large(", "@tiny("]
                .map(|callee| code.lines().any(|it| it.contains(" call ") && it.contains(callee)))
        };
        assert_eq!([calls("always"), calls("never")], [[false, false], [true, false]], "{major}");
        assert_eq!(run(&format!("rlopt wrap {clang} -Oz -c a.c")).1, "");

        let strict = format!("{clang} -Oz -Werror -Wframe-larger-than=1024 -c frame.c -o frame.o");
        let messages = run(&format!("rlopt wrap --model always.rlopt {strict}")).1;
        assert_eq!(
            messages,
            "rlopt: warning: frame.o did not build with the policy, and was built without\n"
        );

        let report = run(&format!("rlopt doctor --clang {clang}")).0;
        assert!(report.starts_with("ok") && report.contains("through LLVM's channel"), "{report}");
        sandbox.fails(&format!("rlopt flags --clang {clang}"), &["`rlopt wrap` works without it"]);
        sandbox.fails(
            &format!(
                "RLOPT_CACHE=$PWD/cache rlopt wrap --problem regalloc-evict {clang} -Oz -c a.c"
            ),
            &["loads no plugin", "regalloc-evict need the plugin"],
        );
    }
}
