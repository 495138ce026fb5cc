//! Packs whose program has been edited since it was tuned.

use rlopt_tests::Sandbox;

const TUNE: &str = "rlopt corpus extract capture -o corpus >&2
    rlopt tune corpus --library library --budget 5m; rlopt library pack --library library >&2";
/// It rewrites `count_words`, and adds a string in front of the others.
const EDIT: &str = r#"sed -i 's/  int words = 0;/  int words = find("one more string", *text) * hash(text + 1) * hash(text + 2) * find(text, 3) * find(text, 4) \& 0;/' src/words.c"#;

fn build(launcher: &str, lto: &str) -> String {
    format!(
        r#"rlopt wrap {launcher} "$CLANG" -Oz {lto} -fuse-ld=lld src/{{main,words,numbers}}.c -o text; ./text"#
    )
}

/// The decisions that tuning makes in a build: first those about `count_words` and its calls, and
/// then those that the edit has nothing to do with.
fn tuned_decisions(sandbox: &Sandbox, lto: &str) -> (Vec<String>, Vec<String>) {
    let flags = format!("{lto} -Rpass='inline|rlopt' -Rpass-missed=inline");
    let remarks = sandbox.ok(&format!("exec 2>&1; {}", build("--tuned tuned.pack", &flags)));
    let messages =
        remarks.lines().filter_map(|line| Some(line.split_once(" by rlopt's tuning")?.0));
    let messages = messages.map(|it| it[it.find('\'').unwrap()..].to_owned());
    let is_called_anew = |it: &String| it.starts_with("'hash' ") || it.starts_with("'find' ");
    messages.filter(|it| !is_called_anew(it)).partition(|it| it.starts_with("'count_words'"))
}

#[test]
fn an_edit_costs_only_the_decisions_of_the_functions_that_it_rewrites() {
    for (lto, name) in [("", "'src/words.c'"), ("-flto", "the program")] {
        let sandbox = Sandbox::with_text_program();
        sandbox.ok(&format!(r#"{}; {TUNE}"#, build(r#"--capture "$PWD/capture""#, lto)));
        assert_eq!(sandbox.outputs(&build("--tuned tuned.pack --strict", lto)).1, "");
        let (_, others) = tuned_decisions(&sandbox, lto);
        assert!(!others.is_empty(), "{lto}");

        let warning = sandbox.outputs(&format!("{EDIT}; {}", build("--tuned tuned.pack", lto))).1;
        let expected = format!("tuned.pack' was tuned before {name} changed: 1 of ");
        assert!(warning.contains(&expected) && warning.lines().count() == 1, "{warning}");
        assert_eq!(tuned_decisions(&sandbox, lto), (Vec::new(), others), "{lto}");
        let with_old_pack = sandbox.image("text");
        sandbox.fails(&build("--tuned tuned.pack --strict", lto), &[&expected, "without --strict"]);

        let report = sandbox.json(
            "rlopt corpus extract capture -o corpus >&2; rlopt evaluate corpus --tuned tuned.pack --json",
        );
        let percent = (100.0 * report["tuned"]["share"].as_f64().unwrap()) as u32;
        assert!((50..100).contains(&percent) && report["linked"]["policy"] == with_old_pack);

        // Tuning again starts from what is left, also in a library that has been through git.
        sandbox.ok("rlopt library export --library library > tuning.jsonl; rm -r library
            rlopt library import --library library tuning.jsonl
            rlopt library export --library library | cmp - tuning.jsonl
            rlopt library pack --library library -o imported.pack; cmp imported.pack tuned.pack");
        let (printed, notes) = sandbox.outputs(TUNE);
        assert!(notes.contains(&format!("{percent}% keeps its tuned decisions")), "{notes}");
        let start: u64 =
            printed.lines().nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
        assert!(start <= with_old_pack, "{lto}: {start} {with_old_pack}");
        sandbox.ok(&build("--tuned tuned.pack --strict", lto));
    }
}

#[test]
fn a_stored_pack_knows_its_functions_and_is_silent_on_other_programs() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT"/tests/fixtures/library-v1-functions library; cp library/{loops.c,tuned.pack} .
        rlopt library import --library copy library/export.jsonl
        for from in library copy; do rlopt library pack --library $from -o new.pack; cmp new.pack tuned.pack; done
        echo 'int added(int x) { return x + 1; }' >> loops.c; echo 'int main(void) { return 0; }' > other.c"#);
    let compile = |options: &str, source: &str| {
        format!(
            r#"rlopt wrap --tuned tuned.pack {options} "$CLANG" --target=x86_64-linux-gnu -Oz -Rpass=rlopt -c {source}"#
        )
    };
    let remarks = sandbox.outputs(&compile("", "loops.c")).1;
    assert!(
        remarks.contains("changed: 1 of ") && remarks.contains("by rlopt's tuning"),
        "{remarks}"
    );
    assert!(!sandbox.outputs(&compile("", "other.c")).1.contains("warning"));
    sandbox.fails(&compile("--strict", "other.c"), &["has no decisions for 'other.c'"]);
    sandbox.fails("rlopt flags --strict", &["--strict needs a pack"]);
}
