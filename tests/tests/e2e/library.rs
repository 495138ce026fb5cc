//! `trainer library`: logs in and out, and writers that crowd, die or run out of space.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rlopt_tests::{Sandbox, built};
use serde_json::{Value, json};

const IMPORT: &str = "trainer library import --library 'my library'";
const EXPORT: &str = "trainer library export --library 'my library'";

fn record(target: &str, size: usize, index: u32, costs: &[f64], error: u32) -> String {
    let config = json!({"index": index, "code_hash": null, "entity": [["tile", "sp", [index, 2]]]});
    let input = json!([target, "dense", [["TENSOR", [size], "float32"]], {}]);
    json!({"input": input, "config": config, "result": [costs, error, 1.5, 1.6e9], "version": 0.2})
        .to_string()
        + "\n"
}

/// A log of `count` workloads that no other `batch` has.
fn batch(batch: usize, count: usize) -> String {
    (0..count).map(|size| record(&format!("cpu{batch}"), size, 0, &[1.0], 0)).collect()
}

#[test]
fn logs_of_both_versions_give_their_best_entries_and_their_jobs() {
    let sandbox = Sandbox::default();
    let old = r#"{"i": ["llvm -b=2 -a=1", "dense", [["TENSOR", [8], "float32"]], {}, ["dense", 8], {"i": 7, "c": null, "e": [], "t": "direct"}], "r": [[1, 5], 0, 2, 1.5e9], "v": 0.1}"#;
    sandbox.write("old.log", format!("# A comment\n\n{old}"));
    let new = [
        record("llvm -a=1 -b=2", 8, 1, &[3.0], 0),
        record("llvm -a=1 -b=2", 8, 2, &[0.0], 4),
        record("cuda", 8, 3, &[2.0, 9.0], 0),
        record("cuda", 8, 4, &[5.0], 0),
    ];
    sandbox.write("new.log", new.concat());
    assert_eq!(
        sandbox.ok(&format!("{IMPORT} --keep-trials old.log new.log")),
        "old.log: 1 records, 0 failed, 1 better\nnew.log: 4 records, 1 failed, 2 better\n"
    );
    sandbox.ok("mv 'my library' moved");
    let best = sandbox.json("trainer library best --library moved --json");
    let jobs = sandbox.json("trainer library jobs --library moved --json");
    let summary = |entry: &Value| {
        json!([entry["target"], entry["config"]["index"], entry["cost"], entry["job"]])
    };
    assert_eq!(
        Value::from_iter(best.as_array().unwrap().iter().map(summary)),
        json!([["cuda", 4, 5.0, jobs[1]["id"]], ["llvm -a=1 -b=2", 7, 3.0, jobs[0]["id"]]])
    );
    let job = &jobs[1];
    assert_eq!(
        json!([
            jobs[0]["target"],
            job["description"],
            job["start"],
            job["trials"],
            job["tasks"][0]["trials"]
        ]),
        json!(["llvm -a=1 -b=2", "new.log", 1.6e9, 4, 2])
    );
    let id = job["id"].as_str().unwrap();
    assert_eq!(
        sandbox.ok(&format!("trainer library jobs --library moved {id} --trials")),
        new.concat()
    );
    let one = r#"trainer library best --library moved --target 'llvm -b=2 -a=1' --task dense --args '[["TENSOR", [8], "float32"]]'"#;
    assert_eq!(sandbox.json(&format!("{one} --json")), json!([best[1]]));
    assert!(sandbox.ok(one).lines().nth(1).unwrap().trim_start().starts_with("3  "));

    let exported =
        sandbox.ok("trainer library export --library moved --format autotvm | tee all.log");
    assert_eq!(exported.matches(r#""version":0.2"#).count(), 2);
    assert_eq!(sandbox.ok(&format!("{IMPORT} all.log >&2; {EXPORT} --format autotvm")), exported);
    assert_eq!(
        sandbox.ok("trainer library merge --library third moved 'my library'"),
        "moved: 2 entries, 2 better\nmy library: 2 entries, 0 better\n"
    );
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::default();
    let clean = batch(0, 3);
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = [
        format!("\u{feff}{}", clean.replace('\n', " \r\n\r\n")).into_bytes(),
        clean.replace('\n', "\r").into(),
        utf16,
    ];
    for bytes in saved {
        sandbox.write("a.log", bytes);
        assert_eq!(
            sandbox.ok(&format!("rm -rf my*; {IMPORT} a.log >&2; {EXPORT} --format autotvm")),
            clean
        );
    }
}

#[test]
fn a_bad_line_is_named_and_nothing_is_imported() {
    let sandbox = Sandbox::default();
    let good = record("cpu", 1, 0, &[1.0], 0);
    sandbox.write("good.log", &good);
    for (line, cause) in [
        (good[..40].to_owned(), "EOF while parsing"),
        ("[1]".into(), "expected an AutoTVM record"),
        (good.replace("0.2}", "0.3}"), "version 0.3"),
        (good.replace("config", "other"), "lacks \"input\" or \"config\""),
        (record("cpu", 1, 0, &[], 0), "no mean cost"),
        (format!("{{\"config\": {}", "{\"a\": ".repeat(1000)), "recursion limit"),
        ("x".repeat(65 << 20), "limit of 64 MiB"),
    ] {
        sandbox.write("bad.log", format!("{}\r\n\r\n{line}", good.trim()));
        sandbox.fails(&format!("{IMPORT} good.log bad.log"), &["bad.log: line 3: ", cause]);
    }
    assert_eq!(sandbox.ok(EXPORT), "");
    assert_eq!(sandbox.json("trainer library jobs --library 'my library' --json"), json!([]));

    sandbox.fails(&format!("mkfifo pipe; {IMPORT} pipe"), &["pipe: not a regular file"]);
    sandbox.fails("trainer library best --library none", &["none: there is no library"]);
    sandbox.fails("trainer library merge --library my* ./my*", &["into itself"]);
    sandbox.fails("trainer library pack --library my*", &["has no tuned modules"]);
    sandbox.write("other/library.sqlite", "text ".repeat(100));
    sandbox
        .fails("trainer library jobs --library other", &["other/library.sqlite", "not a database"]);
    let mut newer = sandbox.read("my library/library.sqlite");
    newer[63] = 2;
    sandbox.write("other/library.sqlite", newer);
    sandbox.fails("trainer library jobs --library other", &["version 2 needs a newer rlopt"]);
}

/// The batches in the library, each of which must be there whole.
fn batches(sandbox: &Sandbox, size: usize) -> BTreeSet<usize> {
    let target = |line| {
        serde_json::from_str::<Value>(line).unwrap()["target"].as_str().unwrap()[3..]
            .parse()
            .unwrap()
    };
    let all: Vec<usize> = sandbox.ok(EXPORT).lines().map(target).collect();
    let distinct = BTreeSet::from_iter(all.iter().copied());
    let jobs = sandbox.ok("trainer library jobs --library 'my library'").lines().count() - 1;
    assert_eq!((all.len(), jobs), (distinct.len() * size, distinct.len()));
    distinct
}

#[test]
fn eight_writers_and_a_hundred_kills_lose_nothing_that_was_acknowledged() {
    const SIZE: usize = 200;
    let sandbox = Sandbox::default();
    let start = |number: usize| {
        sandbox.write(&format!("{number}.log"), batch(number, SIZE));
        let mut command = Command::new(built("trainer"));
        command.args(["library", "import", "--library", "my library", &format!("{number}.log")]);
        (number, command.current_dir(sandbox.path("")).stdout(Stdio::null()).spawn().unwrap())
    };
    let first: Vec<_> = (0..8).map(start).collect();
    assert!(first.into_iter().all(|(_, mut writer)| writer.wait().unwrap().success()));
    let mut acknowledged = batches(&sandbox, SIZE);
    assert_eq!(acknowledged.len(), 8);

    let mut random = rand::rngs::ChaCha8Rng::seed_from_u64(0);
    let (mut numbers, mut kills, mut cut_short) = (8.., 0, 0);
    let journal = sandbox.path("my library/library.sqlite-journal");
    let written = || sandbox.path("my library").metadata().unwrap().modified().unwrap();
    while kills < 100 {
        let before = written();
        let mut writers: Vec<_> = numbers.by_ref().take(8).map(start).collect();
        // Most of a writer's life is its start, so the kills wait for the first write. That makes
        // or removes a journal in the folder.
        let waiting = Instant::now();
        while written() == before
            && waiting.elapsed().as_secs() < 20
            && writers.iter_mut().any(|it| it.1.try_wait().unwrap().is_none())
        {
            std::thread::sleep(Duration::from_micros(100));
        }
        for (number, mut writer) in writers {
            std::thread::sleep(Duration::from_micros(random.random_range(0..6000)));
            writer.kill().unwrap();
            match writer.wait().unwrap().code() {
                Some(status) => assert!(status == 0 && acknowledged.insert(number)),
                None => kills += 1,
            }
            cut_short += usize::from(journal.exists());
        }
    }
    assert!(cut_short > 0, "no kill met a write");
    assert!(batches(&sandbox, SIZE).is_superset(&acknowledged));
}

#[test]
fn a_full_disk_gives_an_error_and_leaves_the_old_state() {
    let sandbox = Sandbox::default();
    sandbox.write("small.log", batch(0, 10));
    sandbox.write("large.log", batch(1, 5000));
    let before = sandbox.ok(&format!("{IMPORT} small.log >&2; {EXPORT}"));
    // A limit on the size of files fails writes as a full disk does, and needs no root.
    let full = format!("trap '' XFSZ; ulimit -f 200; {IMPORT} large.log");
    sandbox.fails(&full, &["my library/library.sqlite: ", "disk"]);
    assert_eq!(sandbox.ok(EXPORT), before);
    assert!(sandbox.ok(&format!("{IMPORT} large.log")).contains("5000 better"));
}
