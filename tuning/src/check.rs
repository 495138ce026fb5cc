//! Judges a program's size against a budget or an older program, and writes the verdict as Markdown.

use std::fmt::Write;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use crate::explain::{Explanation, Profile, Sizes, largest_changes};
use crate::figures::{one_line, percent, signed, with_commas};

/// The most rows of a table. A comment on GitHub may have 65,536 characters.
const LISTED: usize = 15;
const NAME_WIDTH: usize = 120;

/// How much a program may grow.
#[derive(Clone, Copy)]
pub enum Tolerance {
    /// By this many bytes.
    Bytes(u64),
    /// By this percentage of the older program.
    Percent(f64),
}

impl Tolerance {
    /// Reads a percentage such as `0.5%`, or a [size](parse_size).
    pub fn parse(text: &str) -> Result<Self> {
        let Some(number) = text.trim().strip_suffix('%') else {
            return parse_size(text).map(Self::Bytes);
        };
        let percent = number.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
        percent.map(Self::Percent).context("expected a percentage such as 0.5%")
    }
}

/// Reads a size such as `204800`, `0x32000`, `200K` or `1.5 MB`. As in a linker script, `K` and `M`
/// count in 1024s, and so do `KiB` and `MiB`. `kB` and `MB` count in 1000s.
pub fn parse_size(text: &str) -> Result<u64> {
    const EXPECTED: &str = "expected a size such as 204800, 0x32000, 200K or 1.5MB";
    let text = text.trim().to_lowercase().replace('_', "");
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().context(EXPECTED);
    }
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "" | "b" => return number.trim().parse().ok().context(EXPECTED),
        "k" | "kib" => 1024.0,
        "m" | "mib" => 1024.0 * 1024.0,
        "kb" => 1e3,
        "mb" => 1e6,
        _ => bail!(EXPECTED),
    };
    let number = number.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    Ok((number.context(EXPECTED)? * unit).round() as u64)
}

/// The largest image that passes one test.
#[derive(Serialize)]
struct Limit {
    limit: u64,
    passed: bool,
}

/// The verdict on a program. Serialized, it is the JSON report.
#[derive(Serialize)]
pub struct Verdict {
    program: String,
    image: u64,
    passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<Limit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    against: Option<Against>,
}

#[derive(Serialize)]
struct Against {
    /// The older program's image.
    image: u64,
    #[serde(flatten)]
    limit: Limit,
    #[serde(skip)]
    explanation: Explanation,
}

impl Verdict {
    /// Judges the program of this name by a largest size, by an older program, or by both.
    pub fn new(
        name: String,
        program: &Profile,
        max: Option<u64>,
        older: Option<(Profile, Tolerance)>,
    ) -> Self {
        let image = program.image();
        let judge = |limit| Limit { limit, passed: image <= limit };
        let against = older.map(|(old, tolerance)| {
            let allowed = match tolerance {
                Tolerance::Bytes(bytes) => bytes,
                Tolerance::Percent(percent) => (old.image() as f64 * percent / 100.0) as u64,
            };
            let limit = judge(old.image().saturating_add(allowed));
            Against { image: old.image(), limit, explanation: Explanation::new(&old, program) }
        });
        let max = max.map(judge);
        let passed = max.iter().chain(against.iter().map(|it| &it.limit)).all(|it| it.passed);
        Self { program: name, image, passed, max, against }
    }

    /// Fails if the program is too large, and says by how much.
    pub fn ensure_passed(&self) -> Result<()> {
        let limits = self.max.iter().chain(self.against.iter().map(|it| &it.limit));
        match limits.map(|it| it.limit).min().filter(|_| !self.passed) {
            Some(limit) => {
                let (name, excess) = (&self.program, self.image - limit);
                bail!(
                    "{name} has {} bytes, which is {excess} over its limit of {limit}",
                    self.image
                )
            }
            None => Ok(()),
        }
    }

    /// The verdict for a pull request.
    pub fn markdown(&self) -> Result<String> {
        let mark = |passed| if passed { "✅" } else { "❌" };
        let (name, image) = (code_span(&self.program), with_commas(self.image));
        let mut out = format!("### {} {name} has {image} bytes\n\n", mark(self.passed));
        writeln!(out, "| | against | bytes | difference | limit |\n|---|---|--:|--:|--:|")?;
        let mut row = |title, bytes, Limit { limit, passed }: &Limit| {
            let change = signed(self.image as i64 - bytes as i64);
            let change = format!("{change} ({:+.2}%)", percent(bytes, self.image));
            let (bytes, limit) = (with_commas(bytes), with_commas(*limit));
            writeln!(out, "| {} | {title} | {bytes} | {change} | {limit} |", mark(*passed))
        };
        if let Some(max) = &self.max {
            row("the budget", max.limit, max)?;
        }
        let Some(Against { image, limit, explanation }) = &self.against else { return Ok(out) };
        row("the older program", *image, limit)?;

        for (title, rows) in explanation.lists() {
            let (listed, rest) = largest_changes(rows, LISTED);
            if listed.is_empty() {
                continue;
            }
            let open = if self.passed { "" } else { " open" };
            writeln!(out, "\n<details{open}><summary>{title}</summary>\n")?;
            writeln!(out, "| | old | new | change |\n|---|--:|--:|--:|")?;
            let listed = listed.iter().map(|row| (code_span(&row.name), row.sizes));
            for (name, sizes) in listed.chain(rest.map(|(count, it)| (format!("{count} more"), it)))
            {
                let (Sizes { old, new }, change) = (sizes, signed(sizes.growth()));
                writeln!(
                    out,
                    "| {name} | {} | {} | {change} |",
                    with_commas(old),
                    with_commas(new)
                )?;
            }
            writeln!(out, "\n</details>")?;
        }
        Ok(out)
    }
}

/// Any text as code, in which Markdown sees no markup and no end of a table's cell.
fn code_span(text: &str) -> String {
    // A backslash in front of the bar's own would let the bar end the cell.
    let text = one_line(text, NAME_WIDTH).replace("\\|", "\\ |").replace('|', "\\|");
    let longest_run = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{space}{text}{space}{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in [
            ("204800", 204_800),
            ("204_800 B", 204_800),
            ("0x32000", 204_800),
            (" 200K", 204_800),
            ("200 kib", 204_800),
            ("200kB", 200_000),
            ("1.5M", 1_572_864),
            ("1.001MB", 1_001_000),
        ] {
            assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
        }
        for text in ["", "K", "-1", "-1K", "1.5", "1,5K", "200.000", "nanK", "12 pages", "0x"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_name_stays_inside_its_cell() {
        assert_eq!(code_span("operator|(<b>*x*)\n"), "`operator\\|(<b>*x*)\u{fffd}`");
        assert_eq!(code_span("`a``"), "``` `a`` ```");
    }
}
