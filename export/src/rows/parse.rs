//! Parses one row. It keeps only the numbers that the model takes, because a tree of JSON values
//! would be many times as large as its line.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use rlopt::{ElementType, Tensor};
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// What Python writes without quotes, although JSON does not allow it.
const NON_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];
/// A message quotes at most this many characters of a string.
const MAX_QUOTED: usize = 40;

/// Reads the rows of one model.
pub struct Parser<'a> {
    inputs: Vec<Tensor<'a>>,
    index_by_name: HashMap<&'a str, usize>,
}

impl<'a> Parser<'a> {
    pub fn new(inputs: Vec<Tensor<'a>>) -> Self {
        let index_by_name = inputs.iter().map(|input| input.name()).zip(0..).collect();
        Self { inputs, index_by_name }
    }

    /// The values of all inputs, in the model's order.
    pub fn row(&self, line: &str) -> Result<Vec<f64>> {
        ensure!(line.starts_with('{'), "expected an object with a key for each input");
        let mut found = self.object(line);
        if found.is_err() && NON_FINITE.iter().any(|word| line.contains(word)) {
            found = self.object(&quote_non_finite(line)).or(found);
        }
        let found = found.map_err(|error| anyhow!(error.to_string().replace("line 1 ", "")))?;

        let mut row = Vec::new();
        for input in &self.inputs {
            let name = input.name();
            let numbers = found[self.index_by_name[name]].as_ref();
            let numbers = numbers.with_context(|| format!("the input {name:?} is missing"))?;
            if let Some(fault) = &numbers.first_fault {
                bail!("the input {name:?}: {fault}");
            }
            let (count, wanted) = (numbers.count, input.elements());
            ensure!(count == wanted, "the input {name:?} has {count} values, not {wanted}");
            row.extend(&numbers.kept);
        }
        Ok(row)
    }

    fn object(&self, line: &str) -> serde_json::Result<Vec<Option<Numbers>>> {
        let mut json = serde_json::Deserializer::from_str(line);
        let found = json.deserialize_map(self)?;
        json.end().map(|()| found)
    }
}

impl<'de> Visitor<'de> for &Parser<'_> {
    /// What the object has for each input.
    type Value = Vec<Option<Numbers>>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut found: Self::Value = self.inputs.iter().map(|_| None).collect();
        while let Some(key) = object.next_key::<String>()? {
            if let Some(&index) = self.index_by_name.get(key.as_str()) {
                object.next_value_seed(found[index].insert(Numbers::new(&self.inputs[index])))?;
            } else {
                object.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}

/// The numbers of one input, flattened.
pub struct Numbers {
    element_type: ElementType,
    /// The number of values that the input takes. Any more are only counted.
    wanted: usize,
    kept: Vec<f64>,
    count: usize,
    first_fault: Option<Error>,
}

impl Numbers {
    fn new(input: &Tensor) -> Self {
        let (element_type, wanted) = (input.element_type(), input.elements());
        Self { element_type, wanted, kept: Vec::new(), count: 0, first_fault: None }
    }

    /// A fault is kept for later, so that it is not taken for one of JSON's syntax.
    fn add<E>(&mut self, value: Value) -> Result<(), E> {
        self.count += 1;
        if self.first_fault.is_none() {
            match to_number(&value, self.element_type) {
                Ok(number) if self.count <= self.wanted => self.kept.push(number),
                Ok(_) => {}
                Err(fault) => self.first_fault = Some(fault),
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Numbers {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Numbers {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a number or an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        while array.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<(), A::Error> {
        self.first_fault.get_or_insert_with(|| anyhow!("an object is not a number"));
        IgnoredAny.visit_map(object).map(drop)
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.add(number.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.add(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.add(number.into())
    }

    fn visit_bool<E>(self, flag: bool) -> Result<(), E> {
        self.add(flag.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.add(text.chars().take(MAX_QUOTED).collect::<String>().into())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.add(Value::Null)
    }
}

fn to_number(value: &Value, element_type: ElementType) -> Result<f64> {
    let number = match value {
        Value::Number(number) => number.as_f64(),
        Value::Bool(flag) => Some(f64::from(*flag)),
        Value::String(word) => word.parse().ok().filter(|number: &f64| !number.is_finite()),
        _ => None,
    };
    let Some(number) = number else { bail!("{value} is not a number") };
    let range = match element_type {
        ElementType::I64 => Some(i64::MIN as f64..=i64::MAX as f64),
        ElementType::I32 => Some(i32::MIN.into()..=i32::MAX.into()),
        ElementType::U8 => Some(0.0..=255.0),
        ElementType::I8 => Some(-128.0..=127.0),
        _ => None,
    };
    let fits = range.is_none_or(|range| range.contains(&number) && number.fract() == 0.0);
    ensure!(fits, "{value} is not a value of the type {}", element_type.name());
    Ok(number)
}

/// The line with quotes around each word of [`NON_FINITE`] that is not inside a string.
fn quote_non_finite(line: &str) -> String {
    let (mut quoted, mut rest, mut in_string) = (String::new(), line, false);
    while let Some(first) = rest.chars().next() {
        let word = NON_FINITE.into_iter().find(|word| !in_string && rest.starts_with(word));
        let escaped = if first == '\\' { rest.chars().nth(1).map_or(0, char::len_utf8) } else { 0 };
        let (piece, after) = rest.split_at(word.map_or(first.len_utf8() + escaped, str::len));
        if word.is_some() {
            quoted.extend(["\"", piece, "\""]);
        } else {
            quoted += piece;
        }
        in_string ^= first == '"';
        rest = after;
    }
    quoted
}
