//! `rlopt trial` on real builds, and builds that follow its advice.

use rlopt_tests::Sandbox;
use serde_json::{Value, json};

const CMAKE: &str = r#"cmake -S src -B build -DCMAKE_C_COMPILER="$CLANG""#;
const RELEASE: &str =
    "-Oz -ffunction-sections -fdata-sections -fuse-ld=lld -Wl,--gc-sections,--icf=all";
/// The program is so small that the search ends long before this budget does.
const TRIAL: &str = "rlopt trial --budget 5m --json";
const LIST_FILES: &str = "find build -type f | sort | xargs cksum";

/// The sizes without rlopt, with the policies, and tuned.
pub fn images(report: &Value) -> [u64; 3] {
    ["baseline", "policy", "tuned"].map(|key| report["image"][key].as_u64().unwrap())
}

pub fn lines(report: &Value) -> String {
    report["lines"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{}\n", it.as_str().unwrap()))
        .collect()
}

fn append(sandbox: &Sandbox, file: &str, text: &str) {
    sandbox.write(file, [&sandbox.read(file), text.as_bytes()].concat());
}

#[test]
fn a_cmake_build_with_the_printed_lines_has_the_promised_size_in_each_mode() {
    for (mode, generator, flags) in [
        ("separate", "Unix Makefiles", "-DCMAKE_C_FLAGS=-Oz -DCMAKE_C_COMPILER_LAUNCHER=ccache"),
        ("thin", "Ninja", "-DCMAKE_C_FLAGS='-Oz -flto=thin' -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld"),
        (
            "full",
            "Unix Makefiles",
            "-DCMAKE_C_FLAGS='-Oz -flto' -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld",
        ),
    ] {
        let sandbox = Sandbox::with_text_program();
        let build =
            "export CCACHE_DIR=$PWD/ccache RLOPT_CACHE=$PWD/cache; cmake --build build; build/text";
        sandbox.ok(&format!(
            "export CCACHE_DIR=$PWD/ccache; {CMAKE} -G '{generator}' {flags}; {build}"
        ));
        let (files, plain) = (sandbox.ok(LIST_FILES), sandbox.image("build/text"));
        let report = sandbox.json(&format!("{TRIAL} build --pack 'src/my text.pack'"));
        let [baseline, policy, tuned] = images(&report);
        assert!(baseline == plain && tuned < policy && tuned < baseline, "{mode}: {report:#}");
        assert_eq!(report["link"], json!({"assumed": false, "mode": mode}));
        assert_eq!(sandbox.ok(LIST_FILES), files);

        let lines = lines(&report);
        assert!(lines.contains(r#"rlopt_optimize(app PACK "${CMAKE_SOURCE_DIR}/my text.pack")"#));
        append(&sandbox, "src/CMakeLists.txt", &lines.replace(".pack\")", ".pack\" STRICT)"));
        sandbox.ok(build);
        assert_eq!(sandbox.image("build/text"), tuned, "{mode}");
        // A build that has rlopt is measured as one without.
        let again = sandbox.json("rlopt trial build --json --budget 0 --pack 'src/my text.pack'");
        assert_eq!((images(&again), &again["built"]["image"]), (images(&report), &json!(tuned)));
    }
}

#[test]
fn what_a_build_leaves_unused_is_named_with_the_size_that_it_gives() {
    let sandbox = Sandbox::with_text_program();
    let configure = format!(
        "{CMAKE} -DCMAKE_BUILD_TYPE=MinSizeRel -DCMAKE_C_FLAGS=-Oz -DCMAKE_C_CLANG_TIDY=true"
    );
    sandbox.ok(&format!("{configure}; cmake --build build"));
    let text = sandbox.ok("rlopt trial build --budget 0 --html report.html");
    assert!(text.contains("because MinSizeRel adds -Os after your -Oz"), "{text}");
    assert!(sandbox.ok("cat report.html").contains("sum_numbers"));
    assert!(!sandbox.path("text.pack").exists());

    let report = sandbox.json("rlopt trial build --budget 0 --json");
    let (mut compile, mut link) = (String::new(), String::new());
    for (unused, (name, compile_flags, link_flags)) in
        report["unused"].as_array().unwrap().iter().zip([
            ("oz", "-Oz", ""),
            ("garbage-collection", "-ffunction-sections -fdata-sections", "-Wl,--gc-sections"),
            ("folding", "", "-fuse-ld=lld -Wl,--icf=all"),
            ("lto", "-flto", "-flto -fuse-ld=lld"),
        ])
    {
        assert_eq!(unused["name"], name);
        sandbox.ok(&format!(
            "{configure} -DCMAKE_C_FLAGS_MINSIZEREL='-Os -DNDEBUG {compile} {compile_flags}' \
            -DCMAKE_EXE_LINKER_FLAGS='{link} {link_flags}'; cmake --build build --target app"
        ));
        assert_eq!(unused["image"], sandbox.image("build/text"), "{name}");
        if unused["gain"].as_i64() > Some(0) {
            (compile, link) =
                (format!("{compile} {compile_flags}"), format!("{link} {link_flags}"));
        }
    }
    assert_eq!(report["unused"].as_array().unwrap().len(), 4);
}

#[test]
fn it_says_when_rlopt_does_not_help_and_what_it_cannot_read() {
    let sandbox = Sandbox::with_text_program();
    sandbox.fails("rlopt trial nowhere", &["there is no nowhere"]);
    sandbox.fails("rlopt trial src", &["name the folder that it is built in"]);
    sandbox.fails("mkdir made; touch made/Makefile; rlopt trial made", &["--capture"]);
    sandbox
        .fails("cargo new --quiet --lib --vcs none part; rlopt trial part", &["links no program"]);
    sandbox.fails("rlopt trial part --target wasm32-wasip1", &["`-- --target wasm32-wasip1`"]);
    sandbox.ok(CMAKE);
    sandbox.fails("rlopt trial build", &["libparts.a does not exist; run the build first"]);
    sandbox.fails("rlopt trial build --target none", &["links only text, other"]);
    sandbox.fails("rlopt trial build --pack src/main.c", &["will not overwrite src/main.c"]);
    sandbox.fails("rlopt trial build --html src/main.c", &["will not overwrite src/main.c"]);

    let unoptimized = sandbox.ok("cmake --build build >&2; rlopt trial build --target other");
    assert!(unoptimized.contains("does not help this build: the build does not optimize"));
    let report =
        sandbox.json(&format!("{CMAKE} -DCMAKE_C_FLAGS=-Oz >&2; {TRIAL} build --target other"));
    assert_eq!(json!([report["helps"], report["lines"]]), json!([false, []]));
}

#[test]
fn a_build_with_gcc_is_compared_with_the_program_that_gcc_has_made() {
    let sandbox = Sandbox::with_text_program();
    let report = sandbox.json(
        "cmake -S src -B build -DCMAKE_C_COMPILER=gcc -DCMAKE_C_FLAGS=-Os >&2; cmake --build build >&2
        rlopt trial build --budget 0 --json",
    );
    let built = sandbox.image("build/text");
    assert!(report["built"]["compiler"].as_str().unwrap().ends_with("gcc"), "{report:#}");
    assert!(report["built"]["image"] == built && report["helps"] == (images(&report)[1] < built));
    assert_eq!(report["unused"].as_array().unwrap().len(), 4, "{report:#}");
}

#[test]
fn a_meson_build_with_the_printed_lines_has_the_promised_size() {
    let sandbox = Sandbox::with_text_program();
    let meson = r#". "$CHECKOUT/scripts/env.sh"; export PYTHONPATH=$(meson_folder); PATH=$PATH:$PYTHONPATH/bin"#;
    sandbox.ok(&format!(
        r#"{meson}; CC=$CLANG CC_LD=lld meson setup build src --buildtype=minsize --werror -Db_lto=true -Dc_args=-Oz; ninja -C build"#
    ));
    let report = sandbox.json(&format!("{TRIAL} build --pack src/text.pack"));
    let [baseline, policy, tuned] = images(&report);
    assert!(baseline == sandbox.image("build/text") && tuned < policy, "{report:#}");
    let old = String::from_utf8(sandbox.read("src/meson.build")).unwrap();
    sandbox.write("src/meson.build", old.replacen('\n', &format!("\n{}", lines(&report)), 1));
    sandbox.ok(&format!("{meson}; ninja -C build; build/text"));
    assert_eq!(sandbox.image("build/text"), tuned);
}

#[test]
fn a_make_build_that_mixes_kinds_of_lto_gets_the_promised_size_from_its_capture() {
    let sandbox = Sandbox::with_text_program();
    sandbox.write(
        "src/Makefile",
        format!("CFLAGS = -Oz -flto\nmain.o: CFLAGS = -Os\ntext: main.o words.o numbers.o\n\t$(CC) {RELEASE} $^ -o $@\n\tstrip $@"),
    );
    // Make splits a variable at spaces, and the folder's name has some.
    sandbox.ok(r#"make -C src CC="rlopt wrap --capture '$PWD/capture' $CLANG""#);
    let report = sandbox.json(&format!("{TRIAL} capture"));
    let [baseline, _, tuned] = images(&report);
    assert!(baseline == sandbox.image("src/text") && tuned < baseline, "{report:#}");
    sandbox.ok(&format!("cd src; {} ./text", lines(&report)));
    assert_eq!(sandbox.image("src/text"), tuned);
}

#[test]
fn firmware_with_a_linker_script_gets_the_promised_size() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT/examples/firmware" src; sed -i '/rlopt/d' src/CMakeLists.txt
        cmake -S src -B build -G Ninja --toolchain cortex-m4.cmake; ninja -C build"#);
    let report = sandbox.json(&format!("{TRIAL} build --pack src/firmware.pack"));
    let [baseline, policy, tuned] = images(&report);
    assert!(baseline == sandbox.image("build/firmware.elf") && tuned < baseline, "{report:#}");
    assert_eq!(report["unused"], json!([]));

    // The example has rlopt switched on, and takes the pack if there is one.
    let build = r#"export RLOPT_CACHE=$PWD/cache; cp "$CHECKOUT/examples/firmware/CMakeLists.txt" src; ninja -C build"#;
    sandbox.ok(build);
    assert_eq!(sandbox.read("build/firmware.bin").len() as u64, tuned);
    sandbox.ok(&format!("rm src/firmware.pack; {build}"));
    assert_eq!(sandbox.image("build/firmware.elf"), policy);
}

#[test]
fn cargo_rlopt_tries_a_package_and_builds_it_with_the_pack() {
    let sandbox = Sandbox::default();
    sandbox.write_crate("[profile.release]\nopt-level = 's'\npanic = 'abort'");
    let report = sandbox
        .json("cd src; cargo rlopt trial --budget 5m --json --pack ../text.pack -- --offline");
    let [baseline, _, tuned] = images(&report);
    assert!(tuned < baseline && !sandbox.path("target").exists(), "{report:#}");
    let names = Vec::from_iter(report["unused"].as_array().unwrap().iter().map(|it| &it["name"]));
    assert_eq!(json!(names), json!(["oz", "folding", "lto"]));

    sandbox.script("logged", "echo \"$*\" >> \"$0.log\"; exec \"$@\"");
    sandbox.ok(&format!(r#"RUSTC_WRAPPER=$PWD/logged {} target/release/text"#, lines(&report)));
    assert_eq!(sandbox.image("target/release/text"), tuned);
    assert!(sandbox.ok("cat logged.log").contains("-Zllvm-plugins"));
    sandbox.fails(
        "sed -i s/16777619/31/ src/main.rs; cargo rlopt --tuned text.pack --strict build --offline --release || exit 1",
        &["text.pack' was tuned before"],
    );
}
