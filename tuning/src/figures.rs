//! How reports write numbers and names.

/// A number such as `12,345`.
pub fn with_commas(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A change such as `+1,200` or `−8`.
pub fn signed(change: i64) -> String {
    let sign = ["−", "", "+"][(change.signum() + 1) as usize];
    format!("{sign}{}", with_commas(change.unsigned_abs()))
}

/// A cost of any scale, with all its whole digits and at least five significant ones.
pub fn significant(number: f64) -> String {
    match number.abs() {
        0.0 | 1e-4..1e15 if number.fract() == 0.0 => format!("{number}"),
        1e-4..1e15 => {
            format!("{number:.*}", (4.0 - number.abs().log10().floor()).max(0.0) as usize)
        }
        _ => format!("{number:.4e}"),
    }
}

/// The change from one size to another, in percent.
pub fn percent(old: u64, new: u64) -> f64 {
    100.0 * (new as f64 - old as f64) / old.max(1) as f64
}

/// A function's name as its source has it.
pub fn demangled(symbol: &str) -> String {
    let rust = rustc_demangle::try_demangle(symbol).ok().map(|name| format!("{name:#}"));
    let cpp = || cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok();
    rust.or_else(|| symbol.starts_with("_Z").then(cpp)?).unwrap_or(symbol.into())
}

/// Text from a file, cut to at most `width` characters, in a form that cannot steer a terminal.
pub fn one_line(text: &str, width: usize) -> String {
    let text = text.replace(char::is_control, "\u{fffd}");
    match text.char_indices().nth(width - 1) {
        Some((end, _)) if text.chars().count() > width => format!("{}…", &text[..end]),
        _ => text,
    }
}
