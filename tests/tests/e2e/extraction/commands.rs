//! The forms of a database's commands: launchers, response files, and what tools add.

use rlopt_toolchain::extract::capture;

use super::*;

#[test]
fn launchers_set_the_folder_and_the_variables() {
    let sandbox = Sandbox::default();
    sandbox.write("sub/a.c", "#if __has_include(<n.h>)\n#include <n.h>\n#else\n#define N 0\n#endif\nint f(void) { return N; }");
    for number in 1..=3 {
        sandbox.write(&format!("{number}/n.h"), format!("#define N {number}"));
    }
    let cases = [
        ("time -p -f %e -o log env -C sub CPATH=../1 nice -n 5 $CLANG -c a.c", 1),
        ("env -i -S \"C_INCLUDE_PATH=2 $CLANG -O1\" -c sub/a.c", 2),
        ("cd sub && env -u CPATH $CLANG -c a.c && touch done", 0),
        ("ccache $CLANG -c sub/a.c", 3),
    ];
    database(&sandbox, &cases.map(|(command, _)| ("sub/a.c", command)));
    sandbox.ok(&format!(r#"CPATH="$PWD/3" {EXTRACT}; test ! -e log"#));
    for (module, (_, number)) in ["a.c", "a.c.2", "a.c.3", "a.c.4"].iter().zip(cases) {
        assert_has(&sandbox, module, &[&format!("ret i32 {number}\n")]);
    }

    sandbox.ok(r#"CPATH=2 rlopt wrap --capture "$PWD/capture" "$CLANG" -c sub/a.c
        rlopt corpus extract capture -o corpus"#);
    assert_has(&sandbox, "a.c", &["ret i32 2\n"]);
}

#[test]
fn a_response_file_gives_clang_its_bytes() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "#include <n.h>\nconst char text[] = TEXT; int f(void) { return N; }");
    sandbox.ok(r#"mkdir $'caf\xe9'; echo '#define N 5' > $'caf\xe9/n.h'; mkdir plain; echo '#define N 6' > plain/n.h"#);
    sandbox.write("latin", b"-Icaf\xe9 -o caf\xe9/a.o -DTEXT=\\\"\xe9$\\\" -DUNCLOSED=it's\r\n");
    let wide = "\u{feff}-Iplain\r\n'-DTEXT=\"\u{e9} #\"'".encode_utf16().flat_map(u16::to_le_bytes);
    sandbox.write("wide", Vec::from_iter(wide));
    database(
        &sandbox,
        &[
            ("a.c", "$CLANG @latin -c a.c"),
            ("a.c", "$CLANG @wide @CMakeFiles/a.c.o.modmap -c a.c"),
            ("a.c", "$CLANG @gone.rsp -c a.c"),
        ],
    );
    let log = sandbox.outputs(EXTRACT).1;
    assert!(log.contains("skipped a.c.3") && log.contains("gone.rsp does not exist"), "{log}");
    assert_has(&sandbox, "a.c", &[r#"c"\E9$\00""#, "ret i32 5"]);
    assert_has(&sandbox, "a.c.2", &[r#"c"\C3\A9 #\00""#, "ret i32 6"]);

    // The link finds the object by the same bytes, and the launcher lets the build pass.
    sandbox.write("link", b"-shared -nostdlib caf\xe9/a.o");
    sandbox
        .ok(r#"rlopt wrap "$CLANG" -w @latin -c a.c; rlopt evaluate corpus --link "$CLANG @link""#);
}

#[test]
fn a_capture_keeps_bytes_variables_and_precompiled_headers() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "#include <n.h>\nconst char text[] = TEXT; int f(void) { return N + M; }");
    sandbox.write("include/n.h", "#define N 5");
    sandbox.write("all.h", "#define M 6");
    sandbox.write("latin", b"-o caf\xe9.o -DTEXT=\\\"\xe9\\\"");
    for args in ["all.h -o out/all.pch", "@latin -include-pch out/all.pch a.c", "-x c /dev/null"] {
        let mut command = vec!["env".into(), "-C".into(), sandbox.path("").into()];
        command.extend(["CPATH=include".into(), rlopt_tests::clang().into(), "-c".into()]);
        command.extend(args.split(' ').map(Into::into));
        capture::note_command(&sandbox.path("capture"), &command).unwrap();
    }
    let summary = sandbox.ok("rm latin; rlopt corpus extract capture -o corpus");
    assert_eq!(summary, "corpus: 1 of 1 modules\n");
    assert_has(&sandbox, "a.c", &[r#"c"\E9\00""#, "ret i32 11\n"]);
}

#[test]
fn each_source_that_bear_or_bazel_lists_is_one_module() {
    let sandbox = Sandbox::default();
    for name in ["a.c", "b.c", "c.cc", "d.inc"] {
        sandbox.write(name, format!("int {}(void) {{ return 1; }}", &name[..1]));
    }
    sandbox.script("cc_wrapper.sh", r#"exec "$CLANG" "$@""#);
    let bazel = "./cc_wrapper.sh -xc++ -MD -MF bazel-out/c.d -iquote . -c c.cc -o bazel-out/c.o";
    database(
        &sandbox,
        &[
            ("a.c", "$CLANG -cc1 -emit-obj -main-file-name -x c -o /tmp/a-1.o a.c"),
            ("a.c", "$CLANG a.c b.c missing.o -lm -o program"),
            ("b.c", "$CLANG a.c b.c missing.o -lm -o program"),
            ("b.c", "$CLANG -E b.c"),
            ("missing.o", "$CLANG missing.o -o other"),
            ("c.h", bazel),
            ("included.cc", bazel),
            ("c.cc", bazel),
            ("c.cc", "$CLANG -xc++ -c c.cc -o bazel-out/c.o"),
            ("d.inc", "$CLANG -S -fno-integrated-as -x c -- d.inc"),
        ],
    );
    let mut entries = sandbox.json("cat compile_commands.json");
    entries[9]["output"] = "out/d.o".into();
    sandbox.write("compile_commands.json", entries.to_string());
    assert_eq!(sandbox.ok(EXTRACT), "corpus: 4 of 4 modules\n");
    assert_eq!(modules(&sandbox), json!(["a.c", "b.c", "c.cc", "d.inc"]));
    assert_has(&sandbox, "b.c", &["@b("]);
    let build = &sandbox.json("cat corpus/corpus_description.json")["rlopt_build"];
    assert_eq!(build["objects"]["d.inc"], json!(sandbox.path("out/d.o")));
}
