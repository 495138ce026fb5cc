//! `rlopt explain` and `rlopt check`.

use rlopt_tests::Sandbox;
use serde_json::{Value, json};

/// Builds `old` and `new` in folders of their own. `new` has rlopt, a new table, and a function
/// whose symbol is markup.
pub fn two_programs(flags: &str) -> Sandbox {
    let sandbox = Sandbox::with_policies();
    let shared = "namespace shapes { template <class T> T area(T a, T b) { return a * b + use(a) + use(b) * use(a + b); } }";
    for (folder, extra) in [
        ("one", "int extra(int) { return 0; }"),
        (
            "two",
            r#"int table[300] = {1};
            __attribute__((noinline)) int odd(int x) asm("<img src=x onerror=alert(1)>|`");
            int odd(int x) { return table[x] * table[x + 7]; } int extra(int x) { return odd(x) - 1; }"#,
        ),
    ] {
        sandbox
            .write(&format!("{folder}/shapes.h"), format!("int use(int), extra(int);\n{shared}\n"));
        sandbox.write(
            &format!("{folder}/extra.cpp"),
            format!("__attribute__((weak)) int use(int x) {{ return x; }}\n{extra}"),
        );
        sandbox.write(
            &format!("{folder}/main.cpp"),
            "#include \"shapes.h\"\nint main(int count, char **) { return shapes::area(count, 2) + shapes::area(3, count) + extra(count); }",
        );
    }
    sandbox.ok(&format!(
        r#"(cd one; "$CLANG" -Oz -fuse-ld=lld {flags} *.cpp -o ../old)
        cd two; rlopt wrap --model ../always.rlopt --record ../records "$CLANG" -Oz -fuse-ld=lld {flags} \
            -Rpass=inline -fsave-optimization-record *.cpp -o ../new 2> ../build.log"#
    ));
    sandbox
}

fn row<'a>(report: &'a Value, list: &str, name: &str) -> &'a Value {
    let rows = report[list].as_array().unwrap();
    let found = rows.iter().find(|row| row["name"].as_str().unwrap().ends_with(name));
    found.unwrap_or_else(|| panic!("no {name} in {report:#}"))
}

#[test]
fn every_byte_is_in_one_section_one_file_and_one_symbol() {
    for flags in ["-g", "-gdwarf-4 -gz -flto"] {
        let sandbox = two_programs(flags);
        let report = sandbox.json("rlopt explain old new --json");
        for side in ["old", "new"] {
            assert_eq!(report["image"][side], sandbox.image(side));
            for list in ["sections", "files", "symbols"] {
                let rows = report[list].as_array().unwrap();
                let sum: u64 = rows.iter().map(|row| row[side].as_u64().unwrap()).sum();
                assert_eq!(sum, sandbox.image(side), "{list}");
            }
        }
        // The two builds' folders differ, and their files are the same all the same.
        let main = row(&report, "files", "/two/main.cpp");
        assert!(main["old"].as_u64() > Some(0) && main["new"].as_u64() > Some(0), "{report:#}");
        if flags == "-g" {
            let table = row(&report, "symbols", "table");
            assert_eq!(
                json!([table["old"], table["new"], table["kind"]]),
                json!([0, 1200, "variable"])
            );
            assert!(table["file"].as_str().unwrap().ends_with("/two/extra.cpp"));
            let area = row(&report, "symbols", "int shapes::area<int>(int, int)");
            assert!(area["new"] == 0 && area["file"].as_str().unwrap().ends_with("shapes.h"));
        }
    }
}

#[test]
fn remarks_and_records_tell_who_decided() {
    let sandbox = two_programs("");
    sandbox.ok(r"sed 's/$/\r/' build.log | iconv -t UTF-16 > windows.log; mkdir yaml; mv $(find . -name '*.opt.yaml') yaml");
    for (path, by) in [
        ("build.log", "rlopt's policy"),
        ("windows.log", "rlopt's policy"),
        ("yaml", "rlopt's policy"),
        ("records", "rlopt"),
    ] {
        let report = sandbox.json(&format!("rlopt explain old new --json --remarks {path}"));
        assert_eq!(
            row(&report, "symbols", "area<int>(int, int)")["decisions"],
            json!([{"action": "is-inlined-into", "by": by, "names": ["main"]}]),
            "{path}"
        );
    }
    let text = sandbox.ok("rlopt explain old new --remarks build.log --html page.html");
    assert!(text.contains("takes in int shapes::area<int>(int, int), by rlopt's policy"), "{text}");
    let page = sandbox.ok("cat page.html");
    assert!(page.contains("&lt;img") && !page.contains("<img"));
    assert!(
        sandbox.outputs("rlopt explain old new --remarks old").1.contains("old has no decisions")
    );
    assert!(
        sandbox.ok("strip --strip-debug old new; rlopt explain old new").contains("Build with -g")
    );
    assert!(sandbox.ok("strip new; rlopt explain old new").contains("before they are stripped"));
}

#[test]
fn check_fails_past_a_limit_and_prints_markdown() {
    let sandbox = two_programs("");
    let [old, new] = ["old", "new"].map(|name| sandbox.image(name));
    assert!(sandbox.ok(&format!("rlopt check new --max {new}")).starts_with("### ✅ `new` has"));
    sandbox.fails(&format!("rlopt check new --max {}", new - 1), &["which is 1 over its limit"]);
    sandbox.ok(&format!(
        "rlopt check old --against new; rlopt check old --against old
        rlopt check new --against old --tolerance {}; rlopt check new --against old --tolerance 200%",
        new - old
    ));
    sandbox.fails(
        "rlopt check new --against old --tolerance 1% --max 1M > comment.md",
        &["over its limit"],
    );
    let comment = sandbox.ok("cat comment.md");
    for expected in [
        "### ❌",
        "| ✅ | the budget | 1,048,576 |",
        "| `table` | 0 | 1,200 | +1,200 |",
        "(1)>\\|` `` |",
    ] {
        assert!(comment.contains(expected), "{comment}");
    }
    let report = sandbox.json("rlopt check new --against old --json || true");
    assert_eq!(report["against"], json!({"image": old, "limit": old, "passed": false}));
    sandbox.fails("rlopt check new --max 1 | true", &["over its limit"]);
}

#[test]
fn what_is_no_program_is_refused() {
    let sandbox = two_programs("-g");
    sandbox.ok(r#""$CLANG" -c one/main.cpp; head -c 900 old > cut; printf '\0asm\1\0\0\0\12\77' > cut.wasm"#);
    for (file, cause) in [
        ("main.o", "main.o is an object"),
        ("cut", "cut is not a valid ELF file"),
        ("cut.wasm", "cut.wasm is not a valid WebAssembly file"),
        ("one", "one: not a regular file"),
    ] {
        sandbox.fails(&format!("rlopt explain old {file}"), &[cause]);
        sandbox.fails(&format!("rlopt check {file} --max 1M"), &[cause]);
    }
    sandbox.fails("rlopt check old", &["--max"]);
    sandbox.fails("rlopt check old --max 12pages", &["expected a size"]);
    sandbox.fails("rlopt explain old new --html old", &["will not overwrite old"]);

    // Damage anywhere gives a report or an error, and never a panic.
    let whole = sandbox.read("new");
    for place in (0..whole.len()).step_by(whole.len() / 150) {
        let mut damaged = whole.clone();
        damaged[place..].iter_mut().take(8).for_each(|byte| *byte = !*byte);
        sandbox.write("damaged", damaged);
        let path = sandbox.path("damaged");
        let _ = rlopt_tuning::explain::Profile::read(&path).map(|it| it.image());
    }
}
