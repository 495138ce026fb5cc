//! What `make install` leaves, used as its documents say.

use rlopt_tests::Sandbox;

#[test]
fn an_installation_works_wherever_it_is_moved() {
    let sandbox = Sandbox::default();
    sandbox.small_corpus(1);
    sandbox.ok(r#""$CHECKOUT/scripts/install.sh" "$PWD/first"; mv first prefix"#);

    let flags = sandbox.ok(r#"RLOPT_CACHE="$PWD/cache" prefix/bin/rlopt flags --clang "$CLANG""#);
    assert_eq!(
        flags,
        format!(
            "'-fpass-plugin={}'\n",
            sandbox.path("prefix/lib/rlopt/rlopt-llvm22.so").canonicalize().unwrap().display()
        )
    );
    assert!(
        sandbox
            .ok("prefix/bin/trainer train corpus --set iterations=1")
            .starts_with("1 iterations")
    );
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
