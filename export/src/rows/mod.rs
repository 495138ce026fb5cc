//! Rows of inputs as JSON lines: `{"input name": number or array, ...}`.

mod parse;

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};
use parse::Parser;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rlopt::{ElementType, Model, Tensor};
use serde_json::Value;

/// The longest line that is read, without its end.
const MAX_LINE: usize = 64 << 20;

/// The rows in `text` for a model's inputs. Blank lines and keys that name no input are passed over.
/// The text is UTF-8 without a byte-order mark.
pub fn read<'a>(
    model: Model<'a>,
    mut text: impl BufRead + 'a,
) -> impl Iterator<Item = Result<Vec<f64>>> + 'a {
    let parser = Parser::new(model.inputs().collect());
    let mut number = 0;
    std::iter::from_fn(move || {
        loop {
            number += 1;
            let row = match read_line(&mut text).transpose()? {
                Ok(line) if line.trim().is_empty() => continue,
                line => line.and_then(|line| parser.row(line.trim())),
            };
            return Some(row.with_context(|| format!("line {number}")));
        }
    })
}

/// The next line, unless the text has ended. The rest of a line that is too long is not read.
fn read_line(text: &mut impl BufRead) -> Result<Option<String>> {
    let mut line = Vec::new();
    if text.take((MAX_LINE + "\r\n".len()) as u64).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    let without_end = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(&line);
    ensure!(without_end.len() <= MAX_LINE, "it is longer than 64 MiB, which is the limit");
    String::from_utf8(line).ok().context("it is not UTF-8 text").map(Some)
}

/// A model's outputs as one line. What is not finite becomes a string that [`read`] accepts.
pub fn format(model: Model, outputs: &[Vec<f32>]) -> String {
    let output = |(tensor, values): (Tensor, &Vec<f32>)| {
        let number = |&x: &f32| match tensor.element_type() {
            _ if x.is_nan() => "\"NaN\"".into(),
            _ if x.is_infinite() => format!("\"{}Infinity\"", if x < 0.0 { "-" } else { "" }),
            ElementType::F32 | ElementType::F64 => format!("{x:?}"),
            _ => (x as i64).to_string(),
        };
        format!(
            "{}:[{}]",
            Value::from(tensor.name()),
            values.iter().map(number).collect::<Vec<_>>().join(",")
        )
    };
    format!("{{{}}}", model.outputs().zip(outputs).map(output).collect::<Vec<_>>().join(","))
}

/// Seeded rows for a model whose real inputs are unknown: floats are roughly normal, and integers
/// are mostly small.
pub fn random(model: Model, count: usize) -> Vec<Vec<f64>> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut value = |element_type| match element_type {
        ElementType::F32 | ElementType::F64 => (0..3).map(|_| random.random_range(-1.0..1.0)).sum(),
        ElementType::U8 => random.random_range(0..2).into(),
        ElementType::I8 => random.random::<i8>().into(),
        _ => (256f64.powf(random.random::<f64>().powi(2)) - 1.0).floor(),
    };
    let types = || {
        model.inputs().flat_map(|input| std::iter::repeat_n(input.element_type(), input.elements()))
    };
    (0..count).map(|_| types().map(&mut value).collect()).collect()
}
