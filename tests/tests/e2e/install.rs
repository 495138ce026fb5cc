//! What `make dist` and `cargo install` leave, used as its documents say.

use rlopt_tests::Sandbox;

/// The programs in this folder must start although `LD_LIBRARY_PATH` has a file, which cannot be
/// loaded, for libtorch and for each library that comes with it.
fn assert_ignores_another_libtorch(sandbox: &Sandbox, folder: &str) {
    let printed = sandbox.ok(&format!(
        r#"mkdir other; for name in torch.so torch_cpu.so c10.so gomp.so.1; do touch other/lib$name; done
        export LD_LIBRARY_PATH=$PWD/other; "{folder}/trainer" --version; "{folder}/trainer" code --help"#
    ));
    assert!(
        printed.starts_with("trainer 0.") && printed.contains("Usage: trainer code"),
        "{printed}"
    );
}

#[test]
fn the_built_trainer_ignores_another_libtorch() {
    assert_ignores_another_libtorch(&Sandbox::default(), "$BUILT");
}

#[test]
fn an_installation_works_wherever_it_is_moved() {
    let sandbox = Sandbox::default();
    sandbox.small_corpus(1);
    sandbox.ok(r#"tar xf "$("$CHECKOUT/scripts/dist.sh" dist)"; mv rlopt-*-linux prefix"#);

    // With a space in the cache's path too, the flags are quoted.
    let flags = sandbox.ok(r#"RLOPT_CACHE="$PWD/cache" prefix/bin/rlopt flags --clang "$CLANG""#);
    let plugin = sandbox.path("prefix/lib/rlopt/rlopt-llvm22.so").canonicalize().unwrap();
    assert!(flags.starts_with(&format!("'-fpass-plugin={}' ", plugin.display())), "{flags}");
    assert!(
        sandbox
            .ok("bash -c '. prefix/share/bash-completion/completions/rlopt; complete -p rlopt'")
            .contains("-F _rlopt")
    );
    assert!(
        sandbox
            .ok("prefix/bin/trainer train corpus --set iterations=1")
            .starts_with("1 iterations")
    );
    assert!(sandbox.ok("prefix/bin/trainer code --help").contains("Usage: trainer code <COMMAND>"));
    assert!(sandbox.path("prefix/share/doc/rlopt/docs/internals/plugin.md").exists());
    assert_ignores_another_libtorch(&sandbox, "prefix/bin");
    // Set-up's libtorch is copied; a user's own is used where it is.
    let libtorch = sandbox.ok("ldd prefix/bin/trainer | grep libtorch_cpu");
    let own = std::env::var("LIBTORCH").ok().filter(|folder| !folder.contains("/libtorch-"));
    assert!(
        libtorch.contains(own.as_deref().unwrap_or("prefix/bin/../lib/rlopt/libtorch")),
        "{libtorch}"
    );

    let by_cmake = sandbox.ok(
        r#"cmake -S "$CHECKOUT/examples/embedded" -B cmake -DCMAKE_PREFIX_PATH="$PWD/prefix" -DCMAKE_C_FLAGS='-Wall -Wextra -Werror' >&2
        cmake --build cmake >&2; cmake/decide 1 40"#,
    );
    let by_pkg_config = sandbox.ok(
        r#"prefix/bin/rlopt embed prefix/share/rlopt/inline-size.rlopt --name policy > policy.h
        cc -I. "$CHECKOUT/examples/embedded/decide.c" $(PKG_CONFIG_PATH=prefix/lib/pkgconfig pkgconf --cflags --libs rlopt) -Wl,-rpath,"$PWD/prefix/lib"
        ldd a.out | grep prefix/lib/librlopt_runtime.so.1 >&2; ./a.out 1 40"#,
    );
    assert!(
        by_cmake == by_pkg_config && by_cmake.contains(" against "),
        "{by_cmake}{by_pkg_config}"
    );
}

#[test]
fn the_small_tarball_tries_and_builds_a_program_without_rust_or_libtorch() {
    let sandbox = Sandbox::with_text_program();
    let tarball = sandbox.ok(r#""$CHECKOUT/scripts/dist.sh" dist cli"#);
    assert!(sandbox.read(tarball.trim()).len() < 30_000_000);
    let files = sandbox.ok(&format!("tar xvf {tarball} mv rlopt-cli-*-linux prefix"));
    assert!(files.contains("rlopt-llvm19.so") && !files.contains("torch"), "{files}");

    let report = sandbox.json(
        r#"PATH=$PWD/prefix/bin:${PATH#"$BUILT":}; export RLOPT_CACHE=$PWD/cache
        cmake -S src -B build -DCMAKE_C_COMPILER="$CLANG" -DCMAKE_C_FLAGS=-Oz >&2; cmake --build build >&2
        rlopt trial build --budget 0 --json
        printf '%s\n' 'find_package(rlopt REQUIRED)' 'rlopt_optimize(app)' >> src/CMakeLists.txt
        cmake --build build >&2; test ! -e cache/plugins"#,
    );
    assert_eq!(report["image"]["policy"], sandbox.image("build/text"));
    assert_ne!(report["image"]["policy"], report["image"]["baseline"]);
}

#[test]
#[ignore = "slow; `make test-slow` runs it"]
fn a_lone_rlopt_builds_the_plugin_once() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "int f(int x) { return x + 1; }");
    let (out, log) = sandbox.outputs(
        r#"mkdir bin; cp "$BUILT/rlopt" bin; export RLOPT_CACHE=$PWD/cache
        bin/rlopt wrap "$CLANG" -Oz -c a.c -o a.o & bin/rlopt wrap "$CLANG" -Oz -c a.c -o b.o; wait $!
        bin/rlopt doctor --clang "$CLANG"; bin/rlopt plugin --clang "$CLANG"; ldd bin/rlopt"#,
    );
    assert_eq!(log.matches("building the plugin").count(), 1, "{log}");
    assert!(
        out.contains("the policy made 2 decisions in clang 22")
            && out.contains("/cache/plugins/")
            && !out.contains("torch"),
        "{out}"
    );
}
