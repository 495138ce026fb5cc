//! WebAssembly from clang. `tools.rs` has that from Rust.

use rlopt_tests::Sandbox;

use crate::trial::{images, lines};

const MAKEFILE: &str = "CFLAGS = --target=wasm32 -Oz $(MORE)
text.wasm: main.o parts.a
\t$(CC) $(CFLAGS) -nostdlib -Wl,--no-entry,--export=main,--strip-all,--compress-relocations $^ -o $@
parts.a: words.o numbers.o
\trm -f $@; ar qcS $@ $^";

fn captured(flags: &str) -> Sandbox {
    let sandbox = Sandbox::with_text_program();
    sandbox.write("src/Makefile", MAKEFILE);
    sandbox.ok(&format!(
        r#"make -C src MORE={flags} CC="rlopt wrap --capture '$PWD/capture' $CLANG""#
    ));
    sandbox
}

#[test]
fn the_image_is_the_stripped_file_and_a_pack_gives_the_promised_one() {
    let sandbox = captured("");
    let length = || sandbox.read("src/text.wasm").len() as u64;
    let report = sandbox.json("rlopt trial capture --budget 5m --json");
    let [baseline, policy, tuned] = images(&report);
    assert!(baseline == length() && tuned < baseline, "{report:#}");

    let evaluation =
        sandbox.json("rlopt corpus extract capture -o corpus >&2; rlopt evaluate corpus --json");
    assert!(
        evaluation["linked"]["baseline"] == baseline && evaluation["linked"]["policy"] == policy
    );
    sandbox.ok(&format!("cd src; {}", lines(&report)));
    assert_eq!(length(), tuned);

    let assumed = sandbox.ok("rm capture/*.link.json; rlopt corpus extract capture -o corpus
        rlopt tune corpus --library library --budget 5m");
    assert!(assumed.contains("an assumed link"), "{assumed}");
}

#[test]
fn under_lto_it_says_that_the_linker_loads_no_plugin() {
    let sandbox = captured("-flto=thin");
    let report = sandbox.json("rlopt trial capture --json");
    assert_eq!(images(&report), [sandbox.read("src/text.wasm").len() as u64; 3]);
    assert!(report["obstacle"].as_str().unwrap().contains("wasm-ld loads no plugins"));
    let (_, notes) =
        sandbox.outputs("rlopt corpus extract capture -o corpus; rlopt evaluate corpus");
    assert!(notes.contains("both sides are the same"), "{notes}");
    sandbox.fails("rlopt tune corpus --library library", &["wasm-ld loads no plugins"]);
}

#[test]
fn explain_finds_functions_and_their_sources() {
    let sandbox = Sandbox::with_text_program();
    let report = sandbox.json(
        r#"link() { "$CLANG" --target=wasm32 -Oz -g -nostdlib -Wl,--no-entry,--export=main src/{main,words,numbers}.c "$@"; }
        link -o old.wasm; link -Wl,--export=count_lines -o new.wasm; link -Wl,--strip-all -o stripped.wasm
        rlopt explain old.wasm new.wasm --json"#,
    );
    assert_eq!(report["image"]["old"], sandbox.read("stripped.wasm").len());
    let largest = &report["symbols"][0];
    assert!(largest["name"] == "count_lines" && largest["old"] == 0, "{report:#}");
    assert!(largest["file"].as_str().unwrap().ends_with("/src/words.c"), "{report:#}");
}
