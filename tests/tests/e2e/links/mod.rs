//! The link that sizes are measured with: the build's own where it is known, or an assumed one.

mod assumed;
mod inlining;
mod learning;
mod own;
mod reward;

use rlopt_tests::Sandbox;
use serde_json::Value;

/// The flag of each mode, its name in JSON, and its name in text.
const MODES: [(&str, &str, &str); 3] = [
    ("", "separate", "separate compilation"),
    ("-flto=thin", "thin", "ThinLTO"),
    ("-flto", "full", "full LTO"),
];

/// The JSON report on `corpus`, and the notes that came with it.
fn evaluate(sandbox: &Sandbox) -> (Value, String) {
    let (report, notes) = sandbox.outputs("rlopt evaluate corpus --json");
    (serde_json::from_str(&report).unwrap(), notes)
}
