//! A log as CSV, in the forms in which people and spreadsheets save it.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use serde_json::Value;

use super::row::{LoggedDecision, RowReader};
use super::{ACTION, CANDIDATES, COST, PROBABILITY};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header is looked for in this many lines, since a title or notes may come before it.
const MAX_LINES_ABOVE_HEADER: usize = 100;

/// The part of a file that begins with its header.
struct Table<'a> {
    text: &'a str,
    separator: u8,
    lines_above: usize,
}

impl<'a> Table<'a> {
    fn find(mut text: &'a str) -> Option<Self> {
        let is_header = |(_, cells): (usize, StringRecord)| {
            cells.len() > 1 && cells.iter().any(|cell| unquoted(cell).eq_ignore_ascii_case(ACTION))
        };
        for lines_above in 0..MAX_LINES_ABOVE_HEADER {
            let (line, rest) = text.split_at(text.find(['\n', '\r']).unwrap_or(text.len()));
            for separator in SEPARATORS {
                if (Self { text: line, separator, lines_above }).rows().any(is_header) {
                    return Some(Self { text, separator, lines_above });
                }
            }
            text = rest.strip_prefix("\r\n").or(rest.get(1..))?;
        }
        None
    }

    /// The header and each row that is not empty, with the offset at which it ends.
    fn rows(&self) -> impl Iterator<Item = (usize, StringRecord)> + use<'a> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(self.separator).has_headers(false).flexible(true).trim(Trim::All);
        let mut reader = builder.from_reader(self.text.as_bytes());
        let rows = std::iter::from_fn(move || {
            // With rows of any length, and text that is in memory, there are no errors.
            let mut row = StringRecord::new();
            reader.read_record(&mut row).ok()?.then(|| (reader.position().byte() as usize, row))
        });
        rows.filter(|(_, row)| row.iter().any(|cell| !cell.is_empty()))
    }

    /// The number in the file of the line in which a row ends.
    fn line_of(&self, end: usize) -> usize {
        let before = self.text[..end].trim_end().replace("\r\n", "\n");
        self.lines_above + before.matches(['\n', '\r']).count() + 1
    }
}

pub(super) fn parse(text: &str, reader: &RowReader) -> Result<Vec<LoggedDecision>> {
    let table = Table::find(text)
        .with_context(|| format!("it is neither JSON lines, nor CSV with the column `{ACTION}`"))?;
    let mut rows = table.rows();
    let (_, header) = rows.next().unwrap_or_default();
    let names = Vec::from_iter(header.iter().map(|cell| unquoted(cell).to_owned()));
    let columns = Vec::from_iter((0..names.len()).filter(|&it| reader.place(&names[it]).is_some()));
    check_columns(columns.iter().map(|&column| &*names[column]), reader)?;
    let has_decimal_commas = table.rows().any(|(_, row)| {
        columns.iter().any(|&column| row.get(column).is_some_and(is_surely_decimal_comma))
    });

    let mut decisions = Vec::new();
    // Logs that were joined have their header again.
    for (end, row) in rows.filter(|(_, row)| *row != header) {
        let read = || {
            let has_more = row.iter().skip(names.len()).any(|cell| !cell.is_empty());
            ensure!(!has_more, "it has {} cells, but the header has {}", row.len(), names.len());
            let mut values = Vec::new();
            for &column in &columns {
                let value =
                    cell_value(unquoted(row.get(column).unwrap_or_default()), has_decimal_commas);
                values.push(value.with_context(|| format!("`{}`", names[column]))?);
            }
            reader.read_with_feedback(columns.iter().map(|&column| &names[column]).zip(&values))
        };
        decisions.push(read().with_context(|| format!("line {}", table.line_of(end)))?);
    }
    Ok(decisions)
}

fn check_columns<'a>(names: impl Iterator<Item = &'a str>, reader: &RowReader) -> Result<()> {
    let mut places = HashSet::new();
    for name in names {
        ensure!(places.insert(reader.place(name)), "the header has `{name}` twice");
    }
    let has = |name: &str| places.contains(&reader.place(name));
    // The candidates' own features are in their column.
    let features = reader.problem.features.iter().filter(|_| !has(CANDIDATES));
    for name in features.map(String::as_str).chain([COST, PROBABILITY]) {
        ensure!(has(name), "the header has no column `{name}`");
    }
    Ok(())
}

/// Quotes remain on a cell that has spaces before them.
fn unquoted(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// Whether a cell is a number with a comma that cannot be a separator of thousands.
fn is_surely_decimal_comma(cell: &str) -> bool {
    let Some((whole, fraction)) = cell.trim_start_matches(['-', '+']).split_once(',') else {
        return false;
    };
    let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
    let is_number = whole.bytes().all(|byte| byte.is_ascii_digit()) && digits > 0;
    is_number && (digits != 3 || whole.len() > 3 || whole.starts_with('0'))
}

fn cell_value(cell: &str, has_decimal_commas: bool) -> Result<Value> {
    if cell.starts_with('[') {
        return serde_json::from_str(cell).context("it is not a list in JSON");
    }
    let is_digits = cell.contains(|it: char| it.is_ascii_digit());
    let is_ambiguous = is_digits && cell.contains(if has_decimal_commas { '.' } else { ',' });
    ensure!(
        !is_ambiguous,
        "{cell:?} could be read in two ways; save the log with one decimal mark, and with no separators of thousands"
    );
    Ok(if cell.is_empty() {
        Value::Null
    } else {
        cell.replace(',', ".").replace('−', "-").into()
    })
}
