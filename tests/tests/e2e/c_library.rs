//! C and C++ programs that link the library.

use rlopt_tests::Sandbox;

const FLAGS: &str = r#"-Wall -Wextra -Werror -g -I"$CHECKOUT/ffi/include""#;
const SANITIZE: &str = "-fsanitize=address,undefined -fno-sanitize-recover=all";
const MODELS: &str = r#""$CHECKOUT"/tests/fixtures/model-v1"#;

#[test]
fn a_c_client_runs_clean_under_sanitizers_with_either_library() {
    let sandbox = Sandbox::default();
    let client = format!(
        r#"cc -std=c11 -pedantic -pthread {FLAGS} {SANITIZE} "$CHECKOUT/tests/c/client.c""#
    );
    sandbox.ok(&format!(r#"{client} "$BUILT/librlopt_runtime.a" -o static"#));
    sandbox.ok(&format!(r#"{client} -L"$BUILT" -lrlopt_runtime -Wl,-rpath,"$BUILT" -o shared"#));
    for precision in ["int8", "f16", "f32"] {
        let [a, b] = ["static", "shared"]
            .map(|client| sandbox.ok(&format!("./{client} {MODELS}/{precision}.rlopt .")));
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
        sandbox.ok(&format!("./a.out {MODELS}/int8.rlopt")),
        "0 1 2 3 4 not a .rlopt model (wrong magic number)\n"
    );
}

#[test]
fn the_libraries_export_the_header_and_nothing_else() {
    let sandbox = Sandbox::default();
    let declared = sandbox.ok(r#"grep -v '^//' "$CHECKOUT/ffi/include/rlopt.h" | grep -o 'rlopt_[a-z_]*(' | tr -d '(' | sort"#);
    assert!(declared.contains("rlopt_model_run\n"));
    for library in [r#"-D "$BUILT/librlopt_runtime.so""#, r#"-g "$BUILT/librlopt_runtime.a""#] {
        assert_eq!(
            sandbox
                .ok(&format!("nm --defined-only {library} | awk 'NF == 3 {{ print $3 }}' | sort")),
            declared
        );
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
    ];
    let needed =
        Sandbox::default().ok(r#"nm -u "$BUILT/librlopt_runtime.a" | awk 'NF == 2 { print $2 }'"#);
    assert!(
        needed.contains("mmap") && needed.lines().all(|symbol| harmless.contains(&symbol)),
        "{needed}"
    );
}

#[test]
fn the_library_adds_under_150_kb_to_a_program() {
    let sandbox = Sandbox::default();
    sandbox.write("empty.c", "int main(void) { return 0; }");
    sandbox.ok(&format!(r#"cc -s empty.c -o empty; cc -s {FLAGS} "$CHECKOUT/benches/c/run_once.c" "$BUILT/librlopt_runtime.a""#));
    let added = sandbox.read("a.out").len() - sandbox.read("empty").len();
    assert!((20_000..150_000).contains(&added), "{added}");
}
