//! Tests that need large tools. `make test-slow` installs those, and runs the tests.

use rlopt_tests::Sandbox;
use serde_json::{Value, json};

use crate::explain::two_programs;
use crate::trial::{images, lines};

const WORD_COUNTS: &str = r#"#[unsafe(no_mangle)] pub extern "C" fn counts(seed: u32) -> usize {
    let mut counts = std::collections::BTreeMap::<String, u32>::new();
    for word in format!("{seed} b a {seed:x}").split(' ') { *counts.entry(word.to_uppercase()).or_default() += 1; }
    let mut all = Vec::from_iter(counts); all.sort_by_key(|it| it.1); format!("{all:?}").len() }"#;

/// What the browser makes of `page.html`, as `inspect_page.js` tells it.
fn inspect(sandbox: &Sandbox, is_dark: bool, width: u32) -> Value {
    let dom = sandbox.ok(&format!(
        r#"{{ cat page.html; echo '<script>'; cat "$CHECKOUT/tests/inspect_page.js"; echo '</script>'; }} > probed.html
        chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --user-data-dir=profile --window-size={width},900 \
            $([ "$(id -u)" != 0 ] || echo --no-sandbox) --blink-settings=preferredColorScheme={} --dump-dom probed.html"#,
        u8::from(!is_dark)
    ));
    let (_, rest) = dom.rsplit_once("<output>").unwrap();
    serde_json::from_str(rest.split_once("</output>").unwrap().0).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_draws_the_treemaps_to_scale_in_light_and_dark() {
    let sandbox = two_programs("-g");
    sandbox.ok("rlopt explain old new --remarks build.log --html page.html");
    for (is_dark, width) in [(false, 1200), (true, 1200), (true, 500)] {
        let found = inspect(&sandbox, is_dark, width);
        assert_eq!(
            json!([found["isDark"], found["fetched"], found["images"], found["scrollsSideways"]]),
            json!([is_dark, 0, 0, false])
        );
        for map in found["maps"].as_array().unwrap() {
            let number = |key: &str| map[key].as_f64().unwrap();
            assert!(number("visibleMaps") == 1.0 && number("tiles") > 5.0, "{map}");
            assert!(number("worstAreaError") < 0.002 && number("deadLinks") == 0.0, "{map}");
            assert!(number("coveredTiles") == 0.0 && number("leastContrast") >= 4.5, "{map}");
        }
        assert_eq!(found["maps"].as_array().unwrap().len(), 2);
    }
}

#[test]
#[ignore = "needs sccache"]
fn sccache_hits_and_notices_a_model_that_is_replaced() {
    let sandbox = Sandbox::with_text_program();
    sandbox.write_crate("");
    sandbox.write(
        "lib/src/lib.rs",
        "pub fn sorted(mut all: Vec<u32>) -> Vec<u32> { all.sort(); all }",
    );
    sandbox.write("lib/Cargo.toml", "[package]\nname = 'part'\nedition = '2021'\n[workspace]");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let printed = sandbox.ok(&format!(
        r#"export SCCACHE_DIR=$PWD/cache SCCACHE_SERVER_PORT={port}; sccache --start-server >&2
        trap 'sccache --stop-server >&2' EXIT
        c() {{ rlopt wrap --model model.rlopt "$@" "$CLANG" -Oz -c src/words.c -o words.o; cksum < words.o; }}
        rust() {{ (cd lib; rm -rf target; cargo rlopt --model ../model.rlopt build --offline --release; cksum < target/release/libpart.rlib); }}
        for model in always always never; do
            cp $model.rlopt model.rlopt; echo $(c) $(c sccache) $(rust) $(RUSTC_WRAPPER=sccache rust)
        done
        sccache --show-stats | awk '/^Cache hits \(/ {{ print $NF }}' | xargs"#
    ));
    let lines = Vec::from_iter(printed.lines().map(|line| Vec::from_iter(line.split(' '))));
    for line in &lines[..3] {
        assert!(line[0] == line[2] && line[4] == line[6], "{printed}");
    }
    assert!(lines[0] == lines[1] && lines[0][0] != lines[2][0] && lines[0][4] != lines[2][4]);
    assert_eq!(lines[3], ["1", "1"], "{printed}");
}

#[test]
#[ignore = "needs Rust's library for WebAssembly"]
fn rust_for_webassembly_gets_the_promised_size_with_lto_and_without() {
    for lto in ["false", "true"] {
        let sandbox = Sandbox::default();
        let profile = format!("[profile.release]\nopt-level = 'z'\nstrip = true\nlto = {lto}");
        let package = "[package]\nname = 'text'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']";
        sandbox.write("Cargo.toml", format!("{package}\n{profile}"));
        sandbox.write("src/lib.rs", WORD_COUNTS);
        let sysroot = std::env::var("RLOPT_WASM_SYSROOT").unwrap();
        sandbox.write(
            ".cargo/config.toml",
            format!("target.wasm32-unknown-unknown.rustflags = ['--sysroot={sysroot}']"),
        );
        let report = sandbox
            .json("rlopt trial . --budget 20s --json -- --offline --target wasm32-unknown-unknown");
        let [baseline, _, tuned] = images(&report);
        assert!(tuned < baseline, "{report:#}");
        let built = sandbox.json(&format!(
            "{} rlopt check target/wasm32-unknown-unknown/release/text.wasm --max {tuned} --json",
            lines(&report)
        ));
        assert_eq!(built["image"], tuned, "{lto}");
    }
}
