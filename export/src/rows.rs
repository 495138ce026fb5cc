//! Rows of inputs as JSON lines: `{"input name": number or array, ...}`.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rlopt::{ElementType, Model, Tensor};
use serde_json::Value;

/// The longest line that is read.
const MAX_LINE: u64 = 64 << 20;

/// The rows in `text` for a model's inputs. Blank lines and keys that name no input are passed over.
/// The text is UTF-8 without a byte-order mark.
pub fn read<'a>(
    model: Model<'a>,
    mut text: impl BufRead + 'a,
) -> impl Iterator<Item = Result<Vec<f64>>> + 'a {
    let inputs: Vec<Tensor> = model.inputs().collect();
    let mut number = 0;
    std::iter::from_fn(move || {
        loop {
            number += 1;
            let mut line = String::new();
            let row = match text.by_ref().take(MAX_LINE).read_line(&mut line) {
                Ok(0) => return None,
                Ok(size) if size as u64 == MAX_LINE => {
                    Err(anyhow::anyhow!("it is longer than 64 MiB"))
                }
                Ok(_) => match line.trim() {
                    "" => continue,
                    line => parse(&inputs, line),
                },
                Err(error) => Err(error.into()),
            };
            return Some(row.with_context(|| format!("line {number}")));
        }
    })
}

fn parse(inputs: &[Tensor], line: &str) -> Result<Vec<f64>> {
    let value = serde_json::from_str(line)
        .or_else(|error| serde_json::from_str(&quote_non_finite(line)).or(Err(error)));
    let value: Value =
        value.map_err(|error| anyhow::anyhow!("{}", error.to_string().replace("line 1 ", "")))?;
    let object = value.as_object().context("expected an object with a key for each input")?;
    let mut row = Vec::new();
    for input in inputs {
        let (name, start) = (input.name(), row.len());
        let value = object.get(name).with_context(|| format!("the input {name:?} is missing"))?;
        flatten(value, input.element_type(), &mut row)
            .with_context(|| format!("the input {name:?}"))?;
        let found = row.len() - start;
        ensure!(
            found == input.elements(),
            "the input {name:?} has {found} values, not {}",
            input.elements()
        );
    }
    Ok(row)
}

/// Python writes `NaN`, `Infinity` and `-Infinity` bare, which JSON does not allow.
fn quote_non_finite(line: &str) -> String {
    let (mut quoted, mut rest, mut in_string) = (String::new(), line, false);
    while let Some(first) = rest.chars().next() {
        let word = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|word| !in_string && rest.starts_with(word));
        let escaped = rest.chars().nth(1).filter(|_| first == '\\').map_or(0, char::len_utf8);
        let (piece, after) = rest.split_at(word.map_or(first.len_utf8() + escaped, str::len));
        quoted += &word.map_or(piece.to_owned(), |word| format!("{word:?}"));
        in_string ^= first == '"';
        rest = after;
    }
    quoted
}

fn flatten(value: &Value, element_type: ElementType, row: &mut Vec<f64>) -> Result<()> {
    let number = match value {
        Value::Array(values) => {
            return values.iter().try_for_each(|value| flatten(value, element_type, row));
        }
        Value::Number(number) => number.as_f64(),
        Value::Bool(flag) => Some(f64::from(*flag)),
        Value::String(word) => word.parse().ok().filter(|number: &f64| !number.is_finite()),
        _ => None,
    };
    let Some(number) = number else { bail!("{:.40} is not a number", value.to_string()) };
    let range = match element_type {
        ElementType::I64 => Some(i64::MIN as f64..=i64::MAX as f64),
        ElementType::I32 => Some(i32::MIN.into()..=i32::MAX.into()),
        ElementType::U8 => Some(0.0..=255.0),
        _ => None,
    };
    let fits = range.is_none_or(|range| range.contains(&number) && number.fract() == 0.0);
    ensure!(fits, "{value} is not a value of the type {}", element_type.name());
    row.push(number);
    Ok(())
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
        _ => (256f64.powf(random.random::<f64>().powi(2)) - 1.0).floor(),
    };
    let types = || {
        model.inputs().flat_map(|input| std::iter::repeat_n(input.element_type(), input.elements()))
    };
    (0..count).map(|_| types().map(&mut value).collect()).collect()
}
