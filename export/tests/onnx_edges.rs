//! What `onnx::write` writes means what the graph means, also for scalars and extreme values.
//!
//! Our own reader shares the writer's idea of a cast, so tract gives a second opinion.

use anyhow::Result;
use rlopt::ElementType;
use rlopt_export::graph::{Binary, Dense, RowFunction, Unary, Value};
use rlopt_export::{Graph, onnx};

const ORDINARY: [f32; 5] = [-2.5, -0.5, 0.25, 1.0, 3.75];
const EXTREME: [f32; 7] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e30, -1e30, 300.0, -300.0];

/// A graph with one input of this shape, and one output.
fn graph_of(
    shape: &[usize],
    output: ElementType,
    build: impl FnOnce(&mut Graph, Value) -> Result<Value>,
) -> Result<Graph> {
    let mut graph = Graph::default();
    let x = graph.input("x", ElementType::F32, shape)?;
    let y = build(&mut graph, x)?;
    graph.output("y", output, y)?;
    Ok(graph)
}

/// The graph's answer, converted as the runtime converts an output.
fn expected(graph: &Graph, x: f32) -> Result<Vec<f32>> {
    let convert = |y: &f32| match graph.outputs()[0].element_type {
        ElementType::U8 => f32::from(*y as u8),
        ElementType::I32 => *y as i32 as f32,
        ElementType::I64 => *y as i64 as f32,
        _ => *y,
    };
    Ok(graph.evaluate(&[x])?[0].iter().map(convert).collect())
}

fn assert_close(found: &[f32], expected: &[f32], case: &str) {
    let is_close = |(a, b): (&f32, &f32)| {
        let is_near = b.is_finite() && (a - b).abs() <= 1e-5 * b.abs().max(1.0);
        a == b || is_near || (a.is_nan() && b.is_nan())
    };
    let agrees = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(agrees, "{case}: found {found:?}, expected {expected:?}");
}

fn assert_file_agrees(case: &str, graph: &Graph, inputs: &[f32]) -> Result<()> {
    let file = onnx::write(graph)?;
    let copy = onnx::read(&file, None)?;
    let shape = graph.shape(graph.outputs()[0].value);
    assert_eq!(copy.shape(copy.outputs()[0].value), shape, "{case}");
    for &x in inputs {
        // The copy's answer is not converted, because the file's own operators must do that.
        assert_close(&copy.evaluate(&[x])?[0], &expected(graph, x)?, &format!("{case} of {x}"));
    }
    #[cfg(feature = "tract")]
    {
        let tract = rlopt_export::tract::Tract::load(&file)?;
        for &x in inputs {
            let found = &tract.answers(&[vec![x]])?[0][0];
            assert_close(found, &expected(graph, x)?, &format!("{case} of {x} in tract"));
            assert_eq!(tract.plan.run(tract.tensors(&[x])?)?[0].shape(), shape, "{case} in tract");
        }
    }
    Ok(())
}

fn assert_agrees_on_a_scalar(
    case: &str,
    build: impl FnOnce(&mut Graph, Value) -> Result<Value>,
) -> Result<()> {
    assert_file_agrees(case, &graph_of(&[], ElementType::F32, build)?, &ORDINARY)
}

#[test]
fn a_row_function_takes_a_scalar() -> Result<()> {
    for function in (0..32).filter_map(RowFunction::from_code) {
        assert_agrees_on_a_scalar(&format!("{function:?}"), |g, x| g.row(function, 0.01, x))?;
    }
    Ok(())
}

#[test]
fn bucketize_keeps_a_scalar_a_scalar() -> Result<()> {
    assert_agrees_on_a_scalar("Bucketize", |g, x| g.bucketize(x, vec![vec![-1.0, 0.25, 2.0]]))
}

#[test]
fn a_dense_layer_takes_a_scalar() -> Result<()> {
    let layer = Dense { weights: vec![2.0, -3.0], bias: vec![0.5, 1.0], relu: true };
    assert_agrees_on_a_scalar("Dense", |g, x| g.dense(x, layer))
}

#[test]
fn every_other_node_takes_a_scalar() -> Result<()> {
    for function in (0..32).filter_map(Unary::from_code) {
        let case = format!("{function:?}");
        assert_agrees_on_a_scalar(&case, |g, x| g.unary(function, [-0.25, 0.75], x))?;
    }
    for function in (0..32).filter_map(Binary::from_code) {
        assert_agrees_on_a_scalar(&format!("{function:?}"), |g, x| {
            let one = g.constant(vec![1.0], &[])?;
            g.binary(function, x, one)
        })?;
    }
    assert_agrees_on_a_scalar("Where", |g, x| {
        let positive = g.relu(x)?;
        g.choose(positive, positive, x)
    })?;
    assert_agrees_on_a_scalar("Select", |g, x| {
        let pair = g.expand(x, &[2])?;
        g.select(pair, vec![1], &[])
    })
}

#[test]
fn truncate_keeps_what_no_integer_can_hold() -> Result<()> {
    let graph = graph_of(&[1], ElementType::F32, |g, x| g.unary(Unary::Truncate, [0.0; 2], x))?;
    assert_file_agrees("Truncate", &graph, &[&EXTREME[..], &ORDINARY].concat())
}

#[test]
fn gather_takes_the_nearest_slice() -> Result<()> {
    for shape in [&[1][..], &[]] {
        let graph = graph_of(shape, ElementType::F32, |g, x| {
            let table = g.constant(vec![10.0, 11.0, 20.0, 21.0, 30.0, 31.0], &[3, 2])?;
            g.gather(table, x)
        })?;
        assert_file_agrees("Gather", &graph, &[&EXTREME[..], &ORDINARY].concat())?;
    }
    Ok(())
}

#[test]
fn an_integer_output_saturates() -> Result<()> {
    for output in [ElementType::U8, ElementType::I32, ElementType::I64] {
        let graph = graph_of(&[1], output, |_, x| Ok(x))?;
        assert_file_agrees(output.name(), &graph, &[&EXTREME[..], &ORDINARY].concat())?;
    }
    Ok(())
}
