//! Finds the flag that one of clang's errors complains of.

use std::ffi::OsString;
use std::ops::Range;

use crate::command_line;

/// A flag that clang does not take.
pub(super) struct Rejected {
    /// The flag as the user knows it. Of a list such as `-fsanitize=a,b`, it has only one value.
    pub flag: String,
    /// Whether clang knows no such option, so that it rejects it in every command.
    pub is_unknown: bool,
    place: Range<usize>,
    /// What is left of a list without that value.
    replacement: Option<String>,
}

impl Rejected {
    /// The flag among `args` that a line of clang's output rejects, if it rejects one.
    pub fn find(message: &str, args: &[OsString]) -> Option<Self> {
        let complaint = complaint(message)?;
        let quoted: Vec<&str> = complaint.split('\'').skip(1).step_by(2).collect();
        let mut start = 0;
        for option in command_line::options(args) {
            let place = start..start + option.len();
            start = place.end;
            let words = command_line::text(option);
            let flag = words.join(" ");
            if !flag.starts_with('-') {
                continue;
            }
            let passes_quoted_on = flag.starts_with("-X")
                && words.get(1).is_some_and(|value| quoted.contains(&value.as_str()));
            // The compiler proper has some values as arguments of their own.
            let is_quoted = |flag: &str| quoted.contains(&flag);
            if is_quoted(&flag) || is_quoted(&flag.replacen('=', " ", 1)) || passes_quoted_on {
                let is_unknown = complaint.starts_with("unknown argument") && words.len() == 1;
                return Some(Self { flag, is_unknown, place, replacement: None });
            }
            if let Some((flag, replacement)) = rejected_value(&flag, &quoted) {
                return Some(Self { flag, is_unknown: false, place, replacement });
            }
        }
        None
    }

    pub fn remove_from(&self, args: &mut Vec<OsString>) {
        args.splice(self.place.clone(), self.replacement.iter().map(Into::into));
    }

    /// Whether it names the processor. Without it, the code would be for another.
    pub fn names_processor(&self) -> bool {
        ["-march=", "-mcpu=", "-mmcu=", "--target=", "-target "]
            .iter()
            .any(|it| self.flag.starts_with(it))
    }
}

/// The part of an error about the command line that names the flag.
fn complaint(message: &str) -> Option<&str> {
    const STARTS: [&str; 5] =
        ["unknown ", "unsupported ", "invalid ", "the ", "unable to load plugin"];
    let (origin, complaint) = message.split_once("error: ")?;
    // An error in a source starts with its file, line and column.
    let is_about_flag = origin.matches(':').count() < 2
        && (STARTS.iter().any(|start| complaint.starts_with(start))
            || complaint.contains("not support"));
    // What follows these words names other flags, or the target.
    let ends = ["; did you mean", " allowed with", " for target", "': '"];
    let end = ends.iter().filter_map(|end| complaint.find(end)).min();
    is_about_flag.then(|| &complaint[..end.unwrap_or(complaint.len())])
}

/// For a flag such as `-fsanitize=a,b`, the flag with only the value that the `quoted` parts of an
/// error name, and the flag with only the other values, if it has any.
fn rejected_value(flag: &str, quoted: &[&str]) -> Option<(String, Option<String>)> {
    let passes_on = flag.starts_with("-Wa,") || flag.starts_with("-Wp,");
    let length = flag.find(if passes_on { ',' } else { '=' })? + 1;
    let (option, list) = flag.split_at(length);
    let mut values: Vec<&str> =
        if quoted == [list] { vec![list] } else { list.split(',').collect() };
    let is_rejected = |value: &&str| match quoted {
        _ if quoted.contains(&format!("{option}{value}").as_str()) => true,
        [only] if *only == option => true,
        // The compiler proper names only the value, as in "unknown target CPU 'x'".
        [only] => {
            only == value && (passes_on || option.starts_with("-m") || option.starts_with("-f"))
        }
        _ => quoted.contains(&option) && quoted.contains(value),
    };
    let value = values.remove(values.iter().position(is_rejected)?);
    let others = (!values.is_empty()).then(|| format!("{option}{}", values.join(",")));
    Some((format!("{option}{value}"), others))
}

/// Whether leaving a flag out may change the instructions, the calls or the layout of data.
pub(super) fn may_change_abi(flag: &str) -> bool {
    const PARTS: &str = "-fabi -abi struct enum wchar charset bitfields storage-order underscore -fcall- -ffixed- -fsso-";
    let name = flag.split('=').next().unwrap_or(flag);
    name.starts_with("-m") && name != "-mtune"
        || name.starts_with("-f") && PARTS.split(' ').any(|part| name.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_in_a_source_rejects_no_flag() {
        let args = ["-fabi=x".into(), "-DA=x".into()];
        assert!(Rejected::find("a.c:1:2: error: unknown type name 'x'", &args).is_none());
        assert!(Rejected::find("clang: error: no such file or directory: 'x'", &args).is_none());
        assert_eq!(Rejected::find("error: unknown target ABI 'x'", &args).unwrap().flag, "-fabi=x");
    }
}
