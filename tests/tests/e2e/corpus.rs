//! `trainer corpus extract` and `trainer evaluate`.

use rlopt_tests::Sandbox;
use rlopt_toolchain::size::ObjectSize;
use rlopt_toolchain::symbol::symbol_id;

#[test]
fn a_corpus_compiles_as_its_build_does_and_needs_no_sources() {
    let sandbox = Sandbox::default();
    sandbox.write("src/shared.h", "#include <vector>\n");
    sandbox.write(
        "src/a.cpp",
        "#include \"shared.h\"\nvoid f(std::vector<int> &v) { v.push_back(1); v.resize(9); }",
    );
    sandbox.write("src/empty.cpp", "");
    sandbox.write("src/broken.cpp", "int x = ;");
    sandbox.database(&["a.cpp", "empty.cpp", "broken.cpp"]);
    sandbox.ok(r#"(printf '\xef\xbb\xbf\r\n'; sed 's/,/,\r\n/g' build/compile_commands.json) > saved; mv saved build/compile_commands.json"#);

    let (out, log) = sandbox.outputs("trainer corpus extract build -o corpus");
    assert_eq!(out, "corpus: 2 of 3 modules\n");
    assert!(log.contains("skipped broken.cpp") && log.contains("expected expression"), "{log}");
    assert_eq!(sandbox.ok("ls build"), "compile_commands.json\n");
    assert_eq!(
        sandbox.json("cat corpus/corpus_description.json")["modules"],
        serde_json::json!(["a.cpp", "empty.cpp"])
    );
    assert!(sandbox.read("corpus/a.cpp.cmd").starts_with(b"-cc1\0"));

    let direct = sandbox.ok(r#""$CLANG" -Oz -c src/a.cpp; size a.o | awk 'NR == 2 { print $1 }'"#);
    let report = sandbox.json("rm -r src build; mv corpus moved; trainer evaluate moved --json");
    assert_eq!(report["modules"][0]["baseline"].to_string(), direct.trim());
    assert_eq!(report["objects"]["policy"], report["modules"][0]["policy"]);
}

#[test]
fn an_error_that_quotes_bad_alloc_is_reported_as_it_is() {
    let sandbox = Sandbox::default();
    sandbox.write("src/a.cpp", "int f() { return bad_alloc; } // out of memory");
    sandbox.database(&["a.cpp"]);
    sandbox.fails("rlopt corpus extract build -o corpus", &["undeclared identifier 'bad_alloc'"]);
}

#[test]
fn unwind_entries_count_with_any_augmentation() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "int g(int); int f(int x) { return g(x) + 1; }");
    for protection in ["none", "pac-ret+b-key"] {
        let code = sandbox.ok(&format!(
            r#""$CLANG" --target=aarch64-linux-gnu -mbranch-protection={protection} -Oz -c a.c
            size -A a.o | awk '$1 == ".text" {{ print $2 }}'"#
        ));
        let size = ObjectSize::read(&sandbox.path("a.o")).unwrap();
        let unwind =
            size.function(symbol_id(b"f")).unwrap().bytes - code.trim().parse::<u64>().unwrap();
        assert!((24..=64).contains(&unwind), "{protection}: {unwind}");
    }
}

#[test]
fn a_foreign_corpus_takes_its_level_from_a_module_that_can_be_read() {
    let sandbox = Sandbox::default();
    sandbox.write("src/a.cpp", "int a() { return 1; }");
    sandbox.write("src/b.cpp", "int b() { return 2; }");
    sandbox.database(&["a.cpp", "b.cpp"]);
    sandbox.ok("rlopt corpus extract build -o corpus --level Os");
    sandbox.write("corpus/corpus_description.json", r#"{"modules": ["a.cpp", "b.cpp"]}"#);
    sandbox.write("corpus/a.cpp.cmd", "damaged");
    let (out, log) = sandbox.outputs("rlopt evaluate corpus");
    assert!(out.contains("-Os") && log.contains("skipped a.cpp"), "{out}{log}");
}

#[test]
fn linked_size_counts_a_shared_function_once() {
    let sandbox = Sandbox::default();
    let shared = format!(
        "int use(int); [[gnu::noinline]] inline int f(int x) {{ {} return x; }}",
        "x = use(x + 1);".repeat(200)
    );
    sandbox.write("src/a.cpp", format!("{shared} int a() {{ return f(1); }}"));
    sandbox.write("src/b.cpp", format!("{shared} int b() {{ return f(2); }}"));
    sandbox.database(&["a.cpp", "b.cpp"]);
    let report =
        sandbox.json("trainer corpus extract build -o corpus >&2; trainer evaluate corpus --json");
    let size = |kind: &str| report[kind]["baseline"].as_f64().unwrap();
    assert!((0.45..0.6).contains(&(size("linked") / size("objects"))), "{report}");
    let text = sandbox.ok("trainer evaluate corpus --problem inline-size");
    assert!(
        text.contains(&format!("{} {:>10}    +0.00%  linked", size("linked"), size("linked")))
            && text.contains("b.cpp"),
        "{text}"
    );
}

#[test]
fn functions_account_for_their_unwind_tables() {
    let sandbox = Sandbox::default();
    sandbox.write("a.cpp", r#"struct S { ~S(); }; void g(); extern "C" { void f() { S s; g(); } inline void h() { S s, t; g(); } auto p = h; }"#);
    sandbox.ok(r#""$CLANG" -Oz -c a.cpp"#);
    let size = ObjectSize::read(&sandbox.path("a.o")).unwrap();
    let [f, h] = [b"f", b"h"].map(|name| *size.function(symbol_id(name)).unwrap());
    assert!(!f.shared && h.shared);
    // All but the common unwind entries and the helper that terminates.
    let code: u64 =
        sandbox.ok("nm -S -td a.o | awk '$4 == \"f\" { print $2 + 0 }'").trim().parse().unwrap();
    assert!(f.bytes > code + 40 && size.total.abs_diff(f.bytes + h.bytes) < 100, "{size:?}");
}

#[test]
fn bad_input_is_named_and_nothing_is_lost() {
    let sandbox = Sandbox::default();
    sandbox.small_corpus(1);
    sandbox.fails("trainer corpus extract src -o out", &["there is no src/compile_commands.json"]);
    sandbox.fails("trainer corpus extract build -o src", &["will not replace", "m0.cpp"]);
    sandbox.fails("trainer evaluate src", &["src is not a corpus"]);
    sandbox.fails("trainer evaluate corpus --model src/m0.cpp", &["m0.cpp", "not a .rlopt model"]);

    sandbox.write("src/m0.cpp", "#error no");
    sandbox.fails("trainer corpus extract build -o corpus", &["no module compiled", "m0.cpp"]);
    sandbox.write("build/compile_commands.json", "[{\"directory\": 1}]");
    sandbox.fails(
        "trainer corpus extract build -o corpus",
        &["compile_commands.json is not valid", "line 1"],
    );
    sandbox.write("build/compile_commands.json", "[".repeat(100_000));
    sandbox
        .fails("trainer corpus extract build -o corpus", &["compile_commands.json is not valid"]);
    assert_eq!(
        sandbox.ok("ls -A; ls corpus"),
        "build\ncorpus\nsrc\ncorpus_description.json\nm0.cpp.bc\nm0.cpp.cmd\n"
    );

    sandbox
        .fails("rm corpus/m0.cpp.bc; trainer train corpus", &["the module 'm0.cpp' has no file"]);
    sandbox.write("corpus/corpus_description.json", r#"{"modules": ["../src/m0"]}"#);
    sandbox.fails("trainer evaluate corpus", &["lies outside the corpus"]);
}
