//! Rows as JSON lines.

use rlopt::{ElementType, Model};
use rlopt_export::{Graph, Precision, compile, rows};

fn read(text: &str) -> Result<Vec<Vec<f64>>, String> {
    let mut graph = Graph::default();
    let x = graph.input("x NaN", ElementType::F32, &[1, 2]).unwrap();
    graph.input("n", ElementType::I32, &[]).unwrap();
    graph.output("y", ElementType::F32, x).unwrap();
    let file = compile(&graph, Precision::F32, &[]).unwrap();
    let rows: anyhow::Result<_> =
        rows::read(Model::load(&file).unwrap(), text.as_bytes()).collect();
    rows.map_err(|error| format!("{error:#}"))
}

#[test]
fn rows_are_read_as_people_and_python_write_them() {
    let text = "{\"n\": [3], \"x NaN\": [[1, 2.5]], \"note\": \"\\\"\"}\r\n\r\n {\"x NaN\": [-Infinity, \"Infinity\"], \"n\": true}";
    assert_eq!(read(text).unwrap(), [[1.0, 2.5, 3.0], [f64::NEG_INFINITY, f64::INFINITY, 1.0]]);
}

#[test]
fn a_bad_row_is_named() {
    for (line, message) in [
        (r#"{"x NaN": [1, 2]}"#, r#"the input "n" is missing"#),
        (r#"{"x NaN": 1, "n": 1}"#, r#"the input "x NaN" has 1 values, not 2"#),
        (r#"{"x NaN": [1, 2], "n": 1.5}"#, r#"the input "n": 1.5 is not a value of the type i32"#),
        (r#"{"x NaN": [1, null], "n": 1}"#, r#"the input "x NaN": null is not a number"#),
        (
            r#"{"x NaN": [NaN, {"a": 1}], "n": 1}"#,
            r#"the input "x NaN": an object is not a number"#,
        ),
        (r#"{"x NaN": [1, 2], "n": 1} 2"#, "trailing characters at column 27"),
        ("[1]", "expected an object with a key for each input"),
        ("{", "EOF while parsing an object at column 1"),
    ] {
        assert_eq!(read(&format!("\n{line}")).unwrap_err(), format!("line 2: {message}"));
    }
}
