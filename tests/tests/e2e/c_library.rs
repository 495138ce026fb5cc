//! C and C++ programs that link the library.

use std::collections::BTreeSet;

use heck::ToSnakeCase;
use rlopt::format::Kind;
use rlopt_tests::Sandbox;

const FLAGS: &str = r#"-Wall -Wextra -Werror -g -I"$CHECKOUT/ffi/include""#;
const SANITIZE: &str = "-fsanitize=address,undefined -fno-sanitize-recover=all";
const MODELS: &str = r#""$CHECKOUT"/tests/fixtures"#;

#[test]
fn a_c_client_runs_clean_under_sanitizers_with_either_library() {
    let sandbox = Sandbox::default();
    let client = format!(
        r#"cc -std=c11 -pedantic -pthread {FLAGS} {SANITIZE} "$CHECKOUT/tests/c/client.c""#
    );
    sandbox.ok(&format!(r#"{client} "$BUILT/librlopt_runtime.a" -o static"#));
    sandbox.ok(&format!(r#"{client} -L"$BUILT" -lrlopt_runtime -Wl,-rpath,"$BUILT" -o shared"#));
    for model in ["v1/int8", "v1/f16", "v1/f32", "v2/w8a8", "v2/f32-fma"] {
        let [a, b] = ["static", "shared"]
            .map(|client| sandbox.ok(&format!("./{client} {MODELS}/model-{model}.rlopt .")));
        assert!(
            a == b && a.starts_with(&format!("rlopt {}, digest 0x", env!("CARGO_PKG_VERSION"))),
            "{a}{b}"
        );
    }
}

#[test]
fn the_cpp_wrapper_works_without_exceptions() {
    let sandbox = Sandbox::default();
    sandbox.ok(&format!(
        r#"c++ -std=c++17 -fno-exceptions {FLAGS} {SANITIZE} "$CHECKOUT/tests/c/wrapper.cpp" "$BUILT/librlopt_runtime.a""#
    ));
    assert_eq!(
        sandbox.ok(&format!("./a.out {MODELS}/model-v1/int8.rlopt")),
        "0 1 2 3 4 not a .rlopt model (wrong magic number)\n"
    );
}

#[test]
fn an_advisor_runs_clean_under_sanitizers_and_follows_the_heuristic_if_it_cannot_open() {
    let sandbox = Sandbox::default();
    sandbox.ok(&format!(
        r#"c++ -std=c++17 -fno-exceptions {FLAGS} {SANITIZE} "$CHECKOUT/tests/c/advisor.cpp" "$BUILT/librlopt_runtime.a"
        ./a.out {MODELS}/model-v2/policy.rlopt {MODELS}/model-v1/int8.rlopt"#
    ));
    let row = r#"{"candidates":[{"x":0.5}],"action":0,"probability":1,"cost":2}"#;
    assert_eq!(sandbox.ok("cat log"), format!("{row}\n{{\"cost\":3}}\n").repeat(2));
}

#[test]
fn the_libraries_export_the_header_and_nothing_else() {
    let sandbox = Sandbox::default();
    let declared = sandbox.ok(
        r#"grep -v '^//' "$CHECKOUT/ffi/include/rlopt.h" | grep -o 'rlopt_[a-z_]*(' | tr -d '('"#,
    );
    assert!(declared.contains("rlopt_model_run\n"));
    // The headers that `rlopt embed` writes declare the kernels of each kind of operation.
    let kernels = (1..)
        .map_while(Kind::from_code)
        .map(|kind| format!("rlopt_kernels_{}", format!("{kind:?}").to_snake_case()));
    let declared: BTreeSet<String> = declared.lines().map(String::from).chain(kernels).collect();
    for library in [r#"-D "$BUILT/librlopt_runtime.so""#, r#"-g "$BUILT/librlopt_runtime.a""#] {
        let defined =
            sandbox.ok(&format!("nm --defined-only {library} | awk 'NF == 3 {{ print $3 }}'"));
        assert_eq!(BTreeSet::from_iter(defined.lines().map(String::from)), declared);
    }
    assert!(
        sandbox
            .ok(r#"readelf -d "$BUILT/librlopt_runtime.so""#)
            .contains("soname: [librlopt_runtime.so.1]")
    );
    assert!(!sandbox.ok(r#"nm -D --defined-only "$BUILT"/rlopt-llvm*.so"#).contains(" rlopt_"));
}

/// The library cannot allocate or unwind, because it refers to nothing that could.
#[test]
fn the_library_needs_no_allocator() {
    let harmless = [
        "abort",
        "bcmp",
        "close",
        "fstat",
        "getauxval",
        "memcmp",
        "memcpy",
        "memset",
        "mmap",
        "munmap",
        "open",
        "strlen",
        "write",
    ];
    let needed =
        Sandbox::default().ok(r#"nm -u "$BUILT/librlopt_runtime.a" | awk 'NF == 2 { print $2 }'"#);
    assert!(
        needed.contains("mmap") && needed.lines().all(|symbol| harmless.contains(&symbol)),
        "{needed}"
    );
}

#[test]
fn the_whole_library_adds_under_360_kb_to_a_program() {
    let sandbox = Sandbox::default();
    sandbox.write("empty.c", "int main(void) { return 0; }");
    sandbox.ok(&format!(r#"cc -s empty.c -o empty; cc -s {FLAGS} "$CHECKOUT/benches/c/run_once.c" "$BUILT/librlopt_runtime.a""#));
    let added = sandbox.read("a.out").len() - sandbox.read("empty").len();
    assert!((20_000..360_000).contains(&added), "{added}");
}

#[test]
fn an_embedded_policy_decides_with_only_its_own_kernels_linked() {
    let sandbox = Sandbox::default();
    let model = format!("{MODELS}/model-v2/policy.rlopt");
    sandbox.ok(&format!("rlopt embed {model} --name policy -o policy.h"));
    let row = |row: u32| {
        let feature = |i: u32| format!(r#""feature{i}": {}"#, (row >> i & 1) * 500);
        format!("{{{}}}\n", Vec::from_iter((0..5).map(feature)).join(", "))
    };
    sandbox.write("rows", (0..32).map(row).collect::<String>());
    let expected = sandbox
        .ok(&format!(r#"rlopt run {model} <rows | grep -o 'decision":\[\?[01]' | grep -o '[01]'"#));
    assert!(expected.contains('0') && expected.contains('1'), "{expected}");

    for compiler in ["cc -std=c11 -pedantic", "c++ -x c++"] {
        sandbox.ok(&format!(
            r#"{compiler} {FLAGS} -I. "$CHECKOUT/tests/c/decide.c" -x none "$BUILT/librlopt_runtime.a" -Wl,--gc-sections"#
        ));
        assert_eq!(sandbox.ok("./a.out"), expected);
        let symbols = sandbox.ok("nm a.out");
        assert!(symbols.contains("perceptron") && !symbols.contains("elementwise"), "{symbols}");
    }
    // The header alone needs nothing of the library.
    sandbox.write("alone.c", "#include \"policy.h\"\nint main(void) { return policy[1] != 'R'; }");
    sandbox.ok("cc -Wall -Wextra -Werror alone.c && ./a.out");
}

#[test]
fn an_embedded_model_links_only_its_own_kinds_of_operation() {
    let kinds = ["trees", "recurrent", "conv_i8", "perceptron"];
    for (model, own) in ["trees", "recurrent", "windows-i8", "policy"].into_iter().zip(kinds) {
        let sandbox = Sandbox::default();
        sandbox.write(
            "a.c",
            "#include <rlopt.h>\n#include \"model.h\"\nalignas(64) static char scratch[model_scratch_size];\n\
             int main(void) { rlopt_model m; return rlopt_load_model(&m) || rlopt_model_run(&m, scratch, sizeof scratch); }\n",
        );
        let symbols = sandbox.ok(&format!(
            r#"rlopt embed {MODELS}/model-v2/{model}.rlopt -o model.h
            cc {FLAGS} a.c "$BUILT/librlopt_runtime.a" -Wl,--gc-sections; ./a.out; nm -C a.out"#
        ));
        for kind in kinds {
            assert_eq!(
                symbols.contains(&format!("kernels::{kind}")),
                kind == own,
                "{kind} in {model}"
            );
        }
    }
}
