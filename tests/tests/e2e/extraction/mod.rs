//! `rlopt corpus extract` on what real builds write: a corpus is the user's program for the user's
//! target, or the command says what is missing.

mod build_folder;
mod commands;
mod compilers;
mod precompiled;

use rlopt_tests::Sandbox;
use serde_json::{Value, json};

const EXTRACT: &str = "rlopt corpus extract . -o corpus";

/// Writes a database of commands that run in the sandbox, each with the file of its entry.
fn database(sandbox: &Sandbox, commands: &[(&str, &str)]) {
    let entry = |&(file, command): &(&str, &str)| {
        let command = command.replace("$CLANG", &format!("'{}'", rlopt_tests::clang().display()));
        json!({"directory": sandbox.path(""), "file": file, "command": command})
    };
    sandbox
        .write("compile_commands.json", Value::from_iter(commands.iter().map(entry)).to_string());
}

/// The names of the corpus's modules.
fn modules(sandbox: &Sandbox) -> Value {
    sandbox.json("cat corpus/corpus_description.json")["modules"].take()
}

/// A module's IR after it has been optimized.
fn ir(sandbox: &Sandbox, module: &str) -> String {
    sandbox.ok(&format!(
        r#"triple=$(tr '\0' '\n' < 'corpus/{module}.cmd' | sed -n '/^-triple$/{{n;p}}')
        "$CLANG" -cc1 -triple "$triple" -O1 -emit-llvm -x ir 'corpus/{module}.bc' -o -"#
    ))
}

/// Checks that a module's IR has all of `expected`.
#[track_caller]
fn assert_has(sandbox: &Sandbox, module: &str, expected: &[&str]) {
    let ir = ir(sandbox, module);
    assert!(expected.iter().all(|text| ir.contains(text)), "{module}:\n{ir}");
}

/// The names and the contents of the files in a folder.
fn snapshot(sandbox: &Sandbox, folder: &str) -> String {
    sandbox.ok(&format!("find {folder} | sort; find {folder} -type f -exec cksum {{}} + | sort"))
}
