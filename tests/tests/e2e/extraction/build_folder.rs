//! What is written where, and the size of what the project's link makes.

use super::*;

#[test]
fn nothing_is_written_into_the_builds_folder() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "#include <stddef.h>\nsize_t f(size_t x) { return x ? x + 1 : 7; }");
    sandbox.ok("mkdir build; touch build/map");
    let build = sandbox.path("build").display().to_string();
    let flags = "-Oz -fPIC -g --coverage -ftime-trace -fsave-optimization-record -fstack-usage -gsplit-dwarf \
        -save-temps=obj -save-stats=obj --serialize-diagnostics build/d -MJ build/j -MD -Wp,-MMD,build/w \
        -gen-cdb-fragment-path build/cdb -fmodules -fmodules-cache-path=build/cache \
        -fcrash-diagnostics-dir=build/crash -fproc-stat-report=build/stat \
        -Xclang -header-include-file -Xclang build/h";
    database(&sandbox, &[("a.c", &format!("$CLANG {flags} -c a.c -o '{build}/a.o'"))]);
    let before = snapshot(&sandbox, "build");
    sandbox.ok(EXTRACT);
    assert_has(&sandbox, "a.c", &["build/a.gcda"]);

    // An earlier rlopt stored these arguments.
    let stored = format!(
        "\0-coverage-notes-file={build}/a.gcno\0-ftime-trace={build}/a.json\0-stack-usage-file\0{build}/a.su\0-opt-record-file\0{build}/a.yaml"
    );
    sandbox.write("corpus/a.c.cmd", [sandbox.read("corpus/a.c.cmd"), stored.into()].concat());
    let link = "-shared -nostdlib -fuse-ld=lld build/a.o -Wl,-z,now,-Map,build/map -Xlinker --dependency-file \
        -Xlinker build/deps -Wl,--why-extract=build/why -o build/program";
    let report = sandbox.json(&format!(r#"rlopt evaluate corpus --json --link "$CLANG {link}""#));
    assert_eq!(snapshot(&sandbox, "build"), before);
    // The counters are still there.
    let plain = sandbox.ok(r#""$CLANG" -Oz -fPIC -c a.c; size a.o | awk 'NR == 2 { print $1 }'"#);
    assert!(
        report["objects"]["baseline"].as_u64().unwrap() > 2 * plain.trim().parse::<u64>().unwrap()
    );
}

#[test]
fn a_programs_size_is_every_allocated_byte_of_its_file() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "a.c",
        "int table[25] = {1}, zeros[100]; void _start(void) { for (;;) zeros[*table]++; }",
    );
    sandbox.write("a.ld", "SECTIONS { .text : { *(.text*) *(.data*) } .bss : { *(.bss*) } }");
    let compile = "clang-22 --target=thumbv7em-none-eabi -Oz -flto -c a.c";
    let link = "ld.lld-22 -T a.ld a.o -o a.elf";
    database(&sandbox, &[("a.c", compile)]);
    let report = sandbox.json(&format!(
        "{compile}; {link}; {EXTRACT} >&2; rlopt evaluate corpus --json --link '{link} -Map a.map'; test ! -e a.map"
    ));
    let size = sandbox.image("a.elf");
    assert!(report["linked"]["baseline"] == size && size < 400, "{report} {size}");
}

#[test]
fn only_the_files_of_a_corpus_are_replaced() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "int main(void) { return 0; }");
    database(&sandbox, &[("a.c", "$CLANG -flto=thin -c a.c")]);
    sandbox.ok(&format!("{EXTRACT}; {EXTRACT}"));
    for mine in ["corpus/mine.bc", "corpus/.prelink/a.c.thinlto.bc", "corpus/sub/a.c.cmd"] {
        sandbox.write(mine, "mine");
        sandbox.fails(EXTRACT, &["will not replace", mine]);
        assert_eq!(sandbox.ok(&format!("cat {mine}; rm {mine}")), "mine");
    }
    sandbox.write("corpus/corpus_description.json", r#"{"modules": ["a.c"]}"#);
    sandbox.fails(EXTRACT, &["another tool made that corpus"]);
}
