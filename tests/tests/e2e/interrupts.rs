//! Ctrl-C and its like: the command dies of the signal, and leaves no process and no temporary file.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rlopt_tests::Sandbox;

const SIGHUP: i32 = 1;
const SIGINT: i32 = 2;
const SIGTERM: i32 = 15;

/// A folder with a corpus, and with a compiler that hangs when its arguments match `$HANG_ON`. It
/// then has a temporary file, and a child that holds the file `lock` locked.
fn with_hanging_compiler() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT/tests/fixtures/corpus-v1" corpus; mkdir tmp bin"#);
    let hang = r#"mktemp; flock -s "$HERE/lock" sh -c 'touch "$HERE/hanging"; exec sleep 600'"#;
    sandbox.script(
        "clang",
        &format!(r#"if [[ "$*" = $HANG_ON ]]; then {hang}; fi; exec "$CLANG" "$@""#),
    );
    sandbox
}

/// Starts a command with the signals as in a terminal, even if the tests run in the background.
fn start(sandbox: &Sandbox, line: &str) -> Child {
    let line = format!(r#"exec env --default-signal HERE="$PWD" TMPDIR="$PWD/tmp" {line} 2>said"#);
    sandbox.command(&line).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

fn wait_until_hanging(sandbox: &Sandbox, child: &mut Child) {
    let started = Instant::now();
    while std::fs::remove_file(sandbox.path("hanging")).is_err() {
        let is_running = child.try_wait().unwrap().is_none();
        assert!(is_running && started.elapsed().as_secs() < 300, "{}", sandbox.ok("cat said"));
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
fn assert_ends_cleanly(sandbox: &Sandbox, mut child: Child, signal: i32) {
    // Waiting would close the command's input, which alone could end it.
    let _input = child.stdin.take();
    sandbox.ok(&format!("kill -{signal} {}", child.id()));
    assert_eq!(child.wait().unwrap().signal(), Some(signal));
    sandbox.ok("flock --timeout 60 lock true");
    assert_eq!(sandbox.ok("find . -path './tmp/*' -o -name '.rlopt*' -o -name '.tmp*'"), "");
    let said = sandbox.ok("cat said");
    assert!(!["panicked", "skipped", "error"].iter().any(|word| said.contains(word)), "{said}");
}

#[test]
fn a_command_that_compiles_takes_its_compilers_and_its_files_with_it() {
    let sandbox = with_hanging_compiler();
    sandbox.write("src/a.cpp", "int a;");
    sandbox.database(&["a.cpp"]);
    sandbox.ok(
        r#"cp "$BUILT/rlopt" bin; rlopt corpus extract build -o extracted; cp -r extracted before"#,
    );
    for (signal, line) in [
        (SIGINT, "HANG_ON='*a.cpp*' rlopt corpus extract build -o extracted"),
        (SIGTERM, "HANG_ON='*.c.bc*' rlopt evaluate corpus"),
        (SIGHUP, "HANG_ON='*.c.bc*' rlopt tune corpus --library library"),
        (SIGINT, "HANG_ON='*.c.bc*' trainer train corpus"),
        (SIGTERM, "HANG_ON='*sample.c*' rlopt doctor"),
        (SIGINT, r#"HANG_ON='*plugin.so*' RLOPT_CACHE="$PWD/cache" bin/rlopt plugin"#),
    ] {
        let mut child = start(&sandbox, &format!("{line} --clang ./clang"));
        wait_until_hanging(&sandbox, &mut child);
        assert_ends_cleanly(&sandbox, child, signal);
    }
    sandbox.ok("diff -r before extracted");
}

#[test]
fn a_signal_that_was_ignored_stays_ignored() {
    let sandbox = with_hanging_compiler();
    let mut child =
        start(&sandbox, "HANG_ON='*.c.bc*' nohup rlopt evaluate corpus --clang ./clang");
    wait_until_hanging(&sandbox, &mut child);
    sandbox.ok(&format!("kill -HUP {}", child.id()));
    assert_ends_cleanly(&sandbox, child, SIGTERM);
}

#[test]
fn rewards_end_cleanly_in_a_compiler_and_while_waiting_for_input() {
    let sandbox = with_hanging_compiler();
    let reward = r#"PATH="$PWD/bin:$PATH" trainer code reward --language cpp"#;
    sandbox.ok("cp clang bin/g++");
    let mut child = start(&sandbox, &format!("HANG_ON='*program.cpp*' {reward}"));
    wait_until_hanging(&sandbox, &mut child);
    assert_ends_cleanly(&sandbox, child, SIGINT);

    // This program makes the command keep a folder of precompiled headers.
    sandbox.script("bin/g++", "true");
    let mut child = start(&sandbox, reward);
    let request = r#"{"candidate": "int a; // bits/stdc++.h", "reference": ""}"#;
    writeln!(child.stdin.as_ref().unwrap(), "{request}").unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    assert_eq!(sandbox.ok("ls tmp/*"), "all.h\nbits\n");
    assert_ends_cleanly(&sandbox, child, SIGINT);
}
