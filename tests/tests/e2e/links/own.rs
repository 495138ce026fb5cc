//! A build's own link: where it is found, and that it gives the build's own image.

use serde_json::json;

use super::*;

const RELEASE: &str = "-Oz -ffunction-sections -fdata-sections -fvisibility=hidden";
const LINKER: &str = "-fuse-ld=lld -Wl,--gc-sections,--icf=all -s";

/// A static library, two programs that use it, and a shared library. The static library has two
/// sources of one name, and the sources have dead code, code that folds, and virtual functions.
fn project() -> Sandbox {
    let sandbox = Sandbox::with_policies();
    sandbox.write(
        "src/shape.h",
        "int use(int), one(int), two(int);
        struct Shape { virtual int area(int) = 0; virtual ~Shape() {} };
        Shape *square(), *circle();
        template <class T> [[gnu::noinline]] int sum(T *p, int n) {
          int x = 0; while (n--) x += use(x + (p++ != nullptr)); return x; }",
    );
    for (name, shape, element) in [("one", "square", "int"), ("two", "circle", "float")] {
        let source = format!(
            r#"#include "../shape.h"
            namespace {{ struct Own : Shape {{ int area(int x) override {{ return {name}(x); }} }}; }}
            Shape *{shape}() {{ return new Own; }}
            inline int once_{name}(int x) {{ return use(use(x) * use(x + 1)) + use(x + 2) * use(x + 3); }}
            int {name}(int x) {{ {element} all[4]; return sum(all, x & 3) + once_{name}(x); }}
            int dead_{name}(int x) {{ return use(x) / use(x + 5); }}"#
        );
        sandbox.write(&format!("src/{name}/part.cpp"), source);
    }
    sandbox.write(
        "src/use.cpp",
        "volatile int sink; [[gnu::noinline]] int use(int x) { return sink = x; }",
    );
    sandbox.write(
        "src/app.cpp",
        r#"#include "shape.h"
        int main(int n, char **) {
          try { if (n > 5) throw n; return (n > 1 ? square() : circle())->area(n) < 0; }
          catch (int) { return 1; } }"#,
    );
    sandbox.write("src/tool.cpp", "int use(int); int main() { return use(0); }");
    sandbox.write(
        "src/api.cpp",
        r#"int use(int); [[gnu::visibility("default")]] int api(int x) { return use(x) + 1; }"#,
    );
    sandbox.write(
        "src/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)
        project(p CXX)
        add_library(parts one/part.cpp two/part.cpp)
        add_executable(app app.cpp use.cpp)
        target_link_libraries(app parts)
        add_executable(tool tool.cpp use.cpp)
        add_library(api SHARED api.cpp use.cpp)",
    );
    sandbox
}

fn configure(sandbox: &Sandbox, generator: &str, lto: &str) {
    sandbox.ok(&format!(
        r#"cmake -S src -B build -G '{generator}' -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
            -DCMAKE_CXX_COMPILER="${{CLANG%clang*}}clang++${{CLANG##*clang}}" -DCMAKE_CXX_FLAGS='{RELEASE} {lto}' \
            -DCMAKE_{{EXE,SHARED}}_LINKER_FLAGS='{LINKER}'"#
    ));
}

/// Checks that the corpus is measured with the build's own link, and has this program's image.
#[track_caller]
fn assert_measures(sandbox: &Sandbox, program: &str) -> Value {
    let (report, notes) = evaluate(sandbox);
    assert_eq!(report["link"]["assumed"], false, "{notes}");
    assert_eq!(report["linked"]["baseline"], sandbox.image(program), "{program}");
    report
}

/// The same, for the build in `build` and one of its targets.
#[track_caller]
fn assert_extracts(sandbox: &Sandbox, target: &str, program: &str) -> Value {
    sandbox.ok(&format!("rlopt corpus extract build -o corpus --target {target}"));
    assert_measures(sandbox, program)
}

#[test]
fn the_baseline_is_the_image_of_the_real_build_in_each_mode() {
    for (lto, key, mode) in MODES {
        let sandbox = project();
        configure(&sandbox, "Ninja", lto);
        let snapshot = "find build -type f -exec cksum {} + | sort";
        let before = sandbox.ok(&format!("ninja -C build >&2; {snapshot}"));
        let notes = sandbox.outputs("rlopt corpus extract build -o corpus").1;
        assert!(notes.contains("link of `app`") && notes.contains("libapi.so, tool"), "{notes}");
        assert_eq!(assert_measures(&sandbox, "build/app")["link"]["mode"], key);

        let text = sandbox.ok("rlopt evaluate corpus --model always.rlopt --html page.html");
        let page = sandbox.ok("cat page.html");
        let link = format!("the build's own link of `app`, with {mode}");
        assert!(text.contains(&link) && page.contains(&link), "{text}");
        // The build strips its programs, and yet the page has their functions.
        assert!(!lto.is_empty() || page.contains(")</td>"), "{page}");

        assert_extracts(&sandbox, "api", "build/libapi.so");
        assert_eq!(sandbox.ok(snapshot), before);
    }
}

#[test]
fn cmakes_makefiles_have_links_before_the_build_has_run() {
    let sandbox = project();
    configure(&sandbox, "Unix Makefiles", "");
    let notes = sandbox.outputs("rlopt corpus extract build -o corpus").1;
    assert!(notes.contains("libparts.a does not exist; run the build first"), "{notes}");
    let (report, notes) = evaluate(&sandbox);
    assert!(report["link"]["assumed"] == true && notes.contains("libparts.a"), "{notes}");
    sandbox.ok("make -C build");
    assert_measures(&sandbox, "build/app");

    sandbox.ok(
        r"sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' build/CMakeFiles/{*.dir/link,TargetDirectories}.txt",
    );
    assert_extracts(&sandbox, "tool", "build/tool");
    let extract = "rlopt corpus extract build -o corpus --target";
    sandbox.fails(&format!("{extract} ap"), &["--target ap", "app, libapi.so, tool"]);
    sandbox.write("build/CMakeFiles/tool.dir/link.txt", "c++ 'tool.o -o tool");
    sandbox.fails(&format!("{extract} tool"), &["tool.dir/link.txt", "unclosed quote"]);
}

#[test]
fn a_captured_build_is_tuned_to_the_size_that_it_then_has() {
    let sandbox = project();
    sandbox.script(
        "build",
        &format!(
            r#"set -e; cd src
            for part in one two; do rlopt wrap "$@" "$CLANG" {RELEASE} -c $part/part.cpp -o $part/part.o; done
            rm -f libparts.a; ar qcs libparts.a one/part.o two/part.o
            rlopt wrap "$@" "$CLANG" {RELEASE} {LINKER} app.cpp use.cpp -L. -lparts -lstdc++ -o '../a $(b);'"#
        ),
    );
    sandbox.ok(r#"./build --capture "$PWD/capture"; rlopt corpus extract capture -o corpus"#);
    let program = "'a $(b);'";
    let baseline = assert_measures(&sandbox, program)["linked"]["baseline"].take();

    let summary = sandbox.ok("rlopt tune corpus --library library --budget 5m");
    assert!(summary.contains("in the build's own link of `a $(b);`"), "{summary}");
    sandbox.ok(r#"rlopt library pack --library library; ./build --tuned "$PWD/tuned.pack""#);
    let sizes = Vec::from_iter(summary.lines().filter_map(|line| line.split_whitespace().next()));
    assert_eq!([sizes[0], sizes[2]], [baseline.to_string(), sandbox.image(program).to_string()]);
}

/// Writes a database with a compilation of `a.c` and a link, and runs both.
fn build_with(sandbox: &Sandbox, compile: &str, link: &str) {
    let entry = |(file, command): (&str, &str)| {
        sandbox.ok(&format!("cd build; {command}"));
        json!({"directory": sandbox.path("build"), "file": file, "command": command})
    };
    let entries = [("a.c", compile), ("a.o", link)].map(entry);
    sandbox.write("build/compile_commands.json", json!(entries).to_string());
}

#[test]
fn firmware_keeps_what_its_linker_script_names() {
    for (lto, ..) in MODES {
        let sandbox = Sandbox::default();
        sandbox.write(
            "build/a.c",
            r#"int table[25] = {1}; int dead(int x) { return x / 7; }
            void reset(void) { for (;;) ((volatile int *)table)[*table]++; }
            __attribute__((used, section(".vectors"))) void (*const vectors[])(void) = {0, reset};"#,
        );
        sandbox.write(
            "build/a.ld",
            "ENTRY(reset) SECTIONS { .text : { KEEP(*(.vectors)) *(.text*) } .data : { *(.data*) } }",
        );
        let clang =
            format!("clang-22 --target=thumbv7em-none-eabi -mcpu=cortex-m4 {RELEASE} {lto}");
        let link = format!("{clang} {LINKER} -nostdlib -T a.ld a.o -o a.elf");
        build_with(&sandbox, &format!("{clang} -c a.c"), &link);
        assert_extracts(&sandbox, "a.elf", "build/a.elf");
    }
}

#[test]
fn a_link_keeps_its_linker_unless_it_gets_bitcode() {
    let sandbox = Sandbox::default();
    sandbox.write("build/a.c", "int main(int n, char **v) { return n * 3 - 3; }");
    build_with(&sandbox, "clang-22 -Oz -c a.c", "gcc a.o -o a");
    assert_extracts(&sandbox, "a", "build/a");

    build_with(&sandbox, "gcc -Os -flto -c a.c", "gcc -Os -flto -fuse-ld=bfd a.o -o a");
    sandbox.ok("rlopt corpus extract build -o corpus");
    let (report, notes) = evaluate(&sandbox);
    assert_eq!(report["link"], json!({"assumed": false, "mode": "full"}), "{notes}");
}

#[test]
fn a_link_that_fails_is_replaced_unless_the_user_gave_it() {
    let sandbox = Sandbox::default();
    sandbox.write("build/a.c", "int f(void); int main(void) { return f(); }");
    sandbox.write("build/f.s", ".globl f\nf: ret\n");
    sandbox.ok(r#"cd build; "$CLANG" -c f.s"#);
    let link = "clang-22 -fuse-ld=lld a.o f.o -o a";
    build_with(&sandbox, "clang-22 -Oz -c a.c", link);
    assert_extracts(&sandbox, "a", "build/a");

    sandbox.ok(r#"cd build; echo > f.s; "$CLANG" -c f.s"#);
    for command in ["evaluate corpus", "tune corpus --library library"] {
        let (report, notes) = sandbox.outputs(&format!("rlopt {command}"));
        assert!(report.contains("assumed") && notes.contains("undefined symbol: f"), "{notes}");
        sandbox.fails(&format!("rlopt {command} --link '{link}'"), &["undefined symbol: f"]);
    }
    sandbox.ok("rm -r build");
    let (report, notes) = evaluate(&sandbox);
    assert!(report["link"]["assumed"] == true && notes.contains("does not exist"), "{notes}");
}

#[test]
fn training_under_lto_replaces_a_link_that_fails() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "build/a.c",
        "int f(int); static int twice(int x) { return f(f(x)) + 1; }
        int main(int x, char **v) { return twice(x) * twice(x + 1); }",
    );
    sandbox.ok(r#"cd build; printf '.globl f\nf: ret\n' > f.s; "$CLANG" -c f.s"#);
    build_with(&sandbox, "clang-22 -Oz -flto -c a.c", "clang-22 -flto -fuse-ld=lld a.o f.o -o a");
    let (summary, notes) = sandbox.outputs(
        r#"rlopt corpus extract build -o corpus; (cd build; echo > f.s; "$CLANG" -c f.s)
        trainer train corpus --from heuristic --set cloning.steps=10 --set iterations=1"#,
    );
    assert!(summary.contains("assumed") && notes.contains("undefined symbol: f"), "{notes}");
}
