//! Real build tools: the launcher, captures, caches, and the project's own link.

use std::os::unix::process::ExitStatusExt;

use rlopt_tests::Sandbox;

/// A static library whose two sources have one name, and a program that uses half of it.
fn project() -> Sandbox {
    let sandbox = Sandbox::with_policies();
    let source = |name: &str| {
        format!(
            "int use(int); static int large(int x) {{ return use(use(x) * use(x + 1)) + use(x + 2); }}
            int {name}(int x) {{ return large(x) + large(x + 1); }}"
        )
    };
    sandbox.write("src/one/part.c", source("used"));
    sandbox.write("src/two/part.c", source("unused"));
    sandbox.write(
        "src/main.c",
        "int used(int); volatile int sink; __attribute__((noinline)) int use(int x) { return sink = x; }
        int main(int one, char **argv) { return used(one) - 15; }",
    );
    sandbox.write(
        "src/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nadd_library(parts one/part.c two/part.c)
        add_executable(program main.c)\ntarget_link_libraries(program parts)",
    );
    sandbox
}

const CMAKE: &str = r#"cmake -S src -G Ninja -DCMAKE_C_COMPILER="$CLANG" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld"#;

fn size(sandbox: &Sandbox, program: &str) -> u64 {
    sandbox
        .ok(&format!("./{program}; size {program} | awk 'NR == 2 {{ print $1 + $2 }}'"))
        .trim()
        .parse()
        .unwrap()
}

#[test]
fn ninja_and_ccache_notice_a_model_that_is_replaced() {
    for setup in [
        r#"-DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_C_FLAGS="-Oz $(rlopt flags --model model.rlopt)""#,
        r#"-DCMAKE_C_COMPILER_LAUNCHER="rlopt;wrap;--model;$PWD/model.rlopt;ccache" -DCMAKE_C_FLAGS=-Oz"#,
    ] {
        let sandbox = project();
        let run = |line: &str| sandbox.ok(&format!("export CCACHE_DIR=$PWD/ccache; {line}"));
        // ccache tells files apart by their second. It distrusts those that changed in the current
        // one, as the header that rlopt writes for the first build may have.
        run(&format!(
            "cp -p always.rlopt model.rlopt; find src model.rlopt -exec touch -d '1 hour ago' {{}} +; {CMAKE} -B build {setup}; ninja -C build"
        ));
        run("sleep 1.1; ninja -C build clean; ninja -C build");
        let first = size(&sandbox, "build/program");
        assert!(run("ninja -C build").contains("no work to do"));
        assert!(
            run("ccache -z; ninja -C build clean; ninja -C build; ccache --print-stats")
                .contains("direct_cache_hit\t3")
        );
        run("cp never.rlopt model.rlopt; ninja -C build");
        assert!(size(&sandbox, "build/program") != first, "{setup}");
    }
}

#[test]
fn evaluate_with_the_projects_link_gives_the_size_of_its_build() {
    for lto in ["", "-flto=thin", "-flto"] {
        let sandbox = project();
        let launch =
            r#"-DCMAKE_C_{COMPILER,LINKER}_LAUNCHER="rlopt;wrap;--model;$PWD/always.rlopt""#;
        sandbox.ok(&format!(
            r#"{CMAKE} -B plain -DCMAKE_C_FLAGS="-Oz {lto}" -DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON; ninja -C plain -d keeprsp
            {CMAKE} -B policy -DCMAKE_C_FLAGS="-Oz {lto}" {launch}; ninja -C policy
            trainer corpus extract plain -o corpus; cp plain/program before"#
        ));
        let evaluate = "trainer evaluate corpus --model always.rlopt --json";
        let linked = &sandbox
            .json(&format!(r#"{evaluate} --link "$(ninja -C plain -t commands -s program)""#))["linked"];
        let sizes = [size(&sandbox, "plain/program"), size(&sandbox, "policy/program")];
        assert!(
            linked["baseline"] == sizes[0] && linked["policy"] == sizes[1] && sizes[0] != sizes[1],
            "{lto}: {linked} {sizes:?}"
        );
        assert_eq!(sandbox.read("before"), sandbox.read("plain/program"));

        assert_eq!(&sandbox.json(evaluate)["linked"], linked, "{lto}");
        assert_eq!(
            sandbox.json("cat corpus/corpus_description.json")["has_thinlto"],
            lto == "-flto=thin"
        );
        sandbox.fails(
            "trainer evaluate corpus --link 'cc other.o'",
            &["names none of the corpus's objects"],
        );
    }
}

#[test]
fn a_make_build_is_captured_whatever_its_compiler() {
    let sandbox = project();
    sandbox.write("src/options", "-DNAME=\"a b\" -O2\r\n");
    sandbox.write("src/Makefile", "program: one/part.o\n\t$(CC) @options main.c two/part.c $< -o $@\n\t$(CC) -E main.c >/dev/null");
    let summary = sandbox.ok(
        r#"export RLOPT_CAPTURE=$PWD/capture
        echo 'int x;' > probe.c; rlopt wrap gcc -c probe.c; rm probe.c
        make -s -B -C src CC='rlopt wrap gcc'; make -s -B -j2 -C src CC='rlopt wrap gcc'; src/program
        trainer corpus extract capture -o corpus"#,
    );
    assert_eq!(summary, "corpus: 3 of 3 modules\n");
    assert_eq!(
        sandbox.json("cat corpus/corpus_description.json")["modules"],
        serde_json::json!(["main.c", "one/part.c", "two/part.c"])
    );
}

#[test]
fn the_launcher_is_transparent() {
    let sandbox = project();
    sandbox.write("bad.c", "#warning careful\nint x = ;");
    for args in [
        "--version",
        "-c bad.c",
        "-E -P src/main.c",
        "-x c -fsyntax-only - < bad.c",
        "-no-such-flag src/main.c",
    ] {
        let run =
            |launcher| sandbox.command(&format!(r#"{launcher} "$CLANG" {args}"#)).output().unwrap();
        assert_eq!(run("rlopt wrap"), run(""), "{args}");
    }
    sandbox
        .script("crashing", r#"case "$*" in *main.c*) kill -SEGV $$ ;; esac; exec "$CLANG" "$@""#);
    assert_eq!(
        sandbox.command("exec rlopt wrap ./crashing -c src/main.c").status().unwrap().signal(),
        Some(11)
    );
    sandbox.fails(
        r#"rlopt wrap --model none.rlopt "$CLANG" -c src/main.c"#,
        &["none.rlopt", "No such file"],
    );
    let warning =
        sandbox.outputs(r#"rlopt wrap "$CLANG" -flto src/main.c src/one/part.c || true"#).1;
    assert!(warning.contains("add -fuse-ld=lld"), "{warning}");
}
