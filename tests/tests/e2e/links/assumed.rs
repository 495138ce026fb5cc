//! The link of a corpus whose build has none that rlopt can find.

use super::*;

/// A function of over 1,000 bytes. Those with the same `seed` have the same code.
fn large(declaration: &str, seed: usize) -> String {
    let body = format!("x = use(x + {seed});").repeat(150);
    format!("[[gnu::noinline]] {declaration}(int x) {{ {body} return x; }}\n")
}

/// How many large functions the assumed link keeps of this source.
fn kept(source: &str, lto: &str) -> u64 {
    let sandbox = Sandbox::default();
    sandbox.write("src/a.cpp", format!("int use(int);\n{source}"));
    sandbox.database(&["a.cpp"]);
    sandbox.ok(&format!(
        "sed -i 's/-Oz/-Oz {lto}/' build/*.json; rlopt corpus extract build -o corpus"
    ));
    let report = evaluate(&sandbox).0;
    assert_eq!(report["link"]["assumed"], true);
    sandbox.write("one.cpp", format!("int use(int);\n{}", large("int f", 1)));
    let unit = sandbox.ok(r#""$CLANG" -Oz -c one.cpp; size one.o | awk 'NR == 2 { print $1 }'"#);
    let size = report["linked"]["baseline"].as_f64().unwrap();
    (size / unit.trim().parse::<f64>().unwrap()).round() as u64
}

#[test]
fn it_keeps_one_copy_of_what_main_or_else_the_exports_use() {
    const HIDDEN: &str = r#"[[gnu::visibility("hidden")]] int"#;
    let hidden = large(&format!("{HIDDEN} first"), 1) + &large(&format!("{HIDDEN} second"), 2);
    let library = [large("int a", 3), large("int twin", 3), large("int b", 4), large("int c", 5)];
    let library = hidden.clone() + &library.concat();
    let program = format!("{library} int main(int x, char **) {{ return a(x) + twin(x + 1); }}");
    for (lto, ..) in MODES {
        assert_eq!([&program, &library, &hidden].map(|it| kept(it, lto)), [1, 3, 2], "{lto}");
    }
}

#[test]
fn every_report_says_that_it_is_assumed() {
    let sandbox = Sandbox::default();
    sandbox.small_corpus(1);
    let notes = sandbox.outputs("rlopt corpus extract build -o corpus").1;
    assert!(notes.contains("an assumed link, because no link of the build was found"), "{notes}");
    for command in [
        "rlopt evaluate corpus --html page.html",
        "cat page.html",
        "rlopt tune corpus --library library --budget 1s",
    ] {
        let report = sandbox.ok(command);
        assert!(report.contains("an assumed link that collects garbage"), "{report}");
    }
    sandbox.fails("rlopt corpus extract build -o corpus --target app", &["--target app: no link"]);
}
