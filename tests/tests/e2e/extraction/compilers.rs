//! The build's compiler: its target, its headers and its flags.

use super::*;

#[test]
fn the_target_is_that_of_the_builds_compiler() {
    let sandbox = Sandbox::default();
    let cases = [
        ("./aarch64-linux-gnu-clang", "aarch64-unknown-linux-gnu", "ret i32 84"),
        ("./vendor-cc", "riscv32-unknown-unknown-elf", "ret i32 44"),
        ("/none/arm-none-eabi-gcc-13.2 -mcpu=cortex-m4 -mthumb", "thumbv7em-", "ret i32 41"),
        ("/none/armv7a-linux-androideabi21-clang++", "linux-android21", "@_Z1fv"),
        ("/none/avr-gcc -mmcu=atmega328p", "triple = \"avr\"", "ret i16 42"),
        ("/none/afl-gcc", std::env::consts::ARCH, "ret i32 84"),
    ];
    sandbox
        .write("a.c", "enum e { A }; int f(void) { return 10 * sizeof(long) + sizeof(enum e); }");
    sandbox.ok(r#"ln -s "$CLANG" aarch64-linux-gnu-clang"#);
    sandbox.script("vendor-cc", r#"exec "$CLANG" --target=riscv32-unknown-elf "$@""#);
    let commands = cases.map(|(compiler, ..)| format!("{compiler} -Oz -c a.c"));
    database(&sandbox, &commands.each_ref().map(|command| ("a.c", &**command)));
    let log = sandbox.outputs(EXTRACT).1;
    assert_eq!(log.matches("cannot ask /none/").count(), 4, "{log}");
    for (module, (_, triple, code)) in modules(&sandbox).as_array().unwrap().iter().zip(cases) {
        assert_has(&sandbox, module.as_str().unwrap(), &[triple, code]);
    }
    assert_eq!(modules(&sandbox).as_array().unwrap().len(), cases.len());

    for (command, expected) in [
        ("/none/microblaze-xilinx-elf-gcc -c a.c", "its target is microblaze-xilinx"),
        (
            "/none/arm-none-eabi-gcc -mcpu=cortex-m999 -c a.c",
            "cannot compile for -mcpu=cortex-m999",
        ),
        ("cl.exe /c a.c", "MSVC"),
    ] {
        database(&sandbox, &[("a.c", command)]);
        sandbox.fails(EXTRACT, &[expected]);
    }
}

#[test]
fn the_headers_and_the_configuration_are_those_of_the_builds_compiler() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "#include <stddef.h>\n#include <sdk.h>\nsize_t f(void) { return SDK; }");
    sandbox.write("root/usr/include/sdk.h", "#define SDK 7");
    sandbox.script("sdk-gcc", r#"exec gcc --sysroot="$PWD/root" "$@""#);
    sandbox.write("tools/clang.cfg", "--target=aarch64-linux-gnu -I<CFGDIR>/include -DBASE=8");
    sandbox.write("tools/include/sdk.h", "#define SDK (BASE + 1)");
    sandbox.script("tools/cc", r#"exec "$CLANG" --config-user-dir="$PWD/tools" "$@""#);
    database(&sandbox, &[("a.c", "./sdk-gcc -c a.c"), ("a.c", "tools/cc -c a.c")]);
    assert_eq!(sandbox.ok(EXTRACT), "corpus: 2 of 2 modules\n");
    assert_has(&sandbox, "a.c", &["ret i64 7"]);
    assert_has(&sandbox, "a.c.2", &["ret i64 9", "aarch64"]);
}

#[test]
fn flags_that_clang_rejects_are_dropped_and_named_once() {
    let sandbox = Sandbox::default();
    let gcc = "gcc -Oz -Werror -fdiagnostics-color=always -fconserve-stack -fno-canonical-system-headers \
        -frandom-seed=a.o -fsso-struct=big-endian -Wa,-adhlns=a.lst -flto=4 -fno-lto -aux-info info \
        -fsanitize=bounds-strict,integer-divide-by-zero -fsanitize-undefined-trap-on-error -std=c++17";
    for name in ["a.c", "b.c"] {
        sandbox.write(name, "int f(int x) { return 1000 / undeclared(x); }");
    }
    let cross = "/none/aarch64-linux-gnu-gcc -Oz -mabi=lp64 -mtune=unheard -fdiagnostics-format=json -Wp,-DA,-fworking-directory -c b.c";
    let [a, b] = ["a.c", "b.c"].map(|name| format!("{gcc} -c {name}"));
    database(&sandbox, &[("a.c", &a), ("b.c", &b), ("b.c", cross)]);
    let (out, log) = sandbox.outputs(EXTRACT);
    assert_eq!(out, "corpus: 3 of 3 modules\n", "{log}");
    assert_eq!(
        Vec::from_iter(log.lines().skip(1)),
        [
            "note: dropped flags that clang cannot use here: -Wa,-adhlns=a.lst -Wp,-fworking-directory -fconserve-stack -fdiagnostics-format=json -fno-canonical-system-headers -fsanitize=bounds-strict -mtune=unheard -std=c++17",
            "warning: dropped flags that clang cannot use here, and that may change the target or the ABI: -fsso-struct=big-endian -mabi=lp64",
            "note: sizes are measured with an assumed link, because no link of the build was found"
        ]
    );
    assert_has(&sandbox, "b.c", &["ubsantrap"]);
}

#[test]
fn control_flow_integrity_stays_in_the_program() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "a.cpp",
        "struct A { virtual int f() { return 1; } }; struct B : A { int f() { return 2; } };
        int g() { return 3; } int h() { return 4; }
        [[gnu::noinline]] int call(A *a, int (*p)()) { return a->f() + p(); }
        int main(int n, char **) { A a; B b; return call(n > 1 ? &a : &b, n > 2 ? g : h); }",
    );
    for (clang, lto) in [("clang-22", "-flto=thin"), ("clang-19", "-flto")] {
        let flags =
            format!("-Oz {lto} -fsanitize=cfi -fno-sanitize-ignorelist -fvisibility=hidden");
        let compile = format!("{clang} {flags} -fno-rtti -c a.cpp");
        let link = format!("{clang} {flags} -fuse-ld=lld a.o -o program");
        database(&sandbox, &[("a.cpp", &compile)]);
        let report = sandbox.json(&format!(
            "{compile}; {link}; {EXTRACT} --clang {clang} >&2
            rlopt evaluate corpus --clang {clang} --json --link '{link}'"
        ));
        assert_eq!(report["linked"]["baseline"], sandbox.image("program"), "{report}");
    }
}
