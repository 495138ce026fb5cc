//! Turns XLCoST's tokenised lines back into source code.

use crate::Language;

/// Deeper indentation is cut to this many levels, which bounds the size of the result.
const MAX_INDENTATION: usize = 100;

/// How a program is written in a data set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[allow(missing_docs)]
pub enum Format {
    Plain,
    Xlcost,
}

/// Returns a program as source code. Without a `format`, that is guessed from the text.
pub fn source_code(text: &str, format: Option<Format>, language: Option<Language>) -> String {
    match format.unwrap_or_else(|| guess_format(text)) {
        Format::Plain => text.into(),
        Format::Xlcost => detokenise(text, language),
    }
}

/// XLCoST's programs are one line. It has their marks, or else a space around each parenthesis and
/// semicolon.
fn guess_format(text: &str) -> Format {
    let words = || text.split(' ');
    let is_one_line = !text.trim_end().contains('\n');
    let has_marks = words().any(|word| word == "NEW_LINE" || word == "▁");
    let is_spaced = words().any(|word| word == "(")
        && words().all(|word| word.len() == 1 || !word.contains(['(', ')', ';']));
    if is_one_line && (has_marks || is_spaced) { Format::Xlcost } else { Format::Plain }
}

fn detokenise(text: &str, language: Option<Language>) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    let (mut code, mut depth, mut at) = (String::new(), 0usize, 0);
    while let Some(&word) = words.get(at) {
        at += 1;
        match word {
            "NEW_LINE" => code.push('\n'),
            "INDENT" => depth += 1,
            "DEDENT" => depth = depth.saturating_sub(1),
            _ => {
                // The data marks where a directive ends, but not where it begins.
                if word.starts_with('#') && !code.is_empty() && !code.ends_with('\n') {
                    code.push('\n');
                }
                if code.ends_with('\n') {
                    code += &"    ".repeat(depth.min(MAX_INDENTATION));
                } else if !code.is_empty() && !joins_previous_word(&code, word, language) {
                    code.push(' ');
                }
                code += word;
                if word == "\"" || word == "'" {
                    at += append_literal(&words[at..], word, &mut code);
                }
            }
        }
    }
    code
}

/// PHP's `$name` and `<?php` are split in the data, but code must not have a space in them.
fn joins_previous_word(code: &str, word: &str, language: Option<Language>) -> bool {
    language == Some(Language::Php)
        && (code.ends_with('$') || (code.ends_with("<?") && word == "php"))
}

/// Appends the rest of a literal, and returns the number of words that it took.
fn append_literal(words: &[&str], quote: &str, code: &mut String) -> usize {
    let mut text = String::new();
    for (index, &word) in words.iter().enumerate() {
        let is_escaped = text.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
        text += match word {
            _ if word == quote && !is_escaped => {
                // A character literal is never empty, so it held a space that was not marked.
                *code += if index == 0 && quote == "'" { " " } else { &text };
                *code += quote;
                return index + 1;
            }
            "▁" => " ",
            "STRNEWLINE" => "\\n",
            "TABSYMBOL" => "\\t",
            other => other,
        };
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_literals_and_indentation_come_back() {
        for (line, code) in [
            ("#include <a> NEW_LINE f ( ' ▁ ' , ' x ' ) ;", "#include <a>\nf ( ' ' , 'x' ) ;"),
            (r#"f ( " a ▁ - - \ " STRNEWLINE " , " " ) ;"#, r#"f ( "a --\"\n" , "" ) ;"#),
            ("int a ; #define B  1 NEW_LINE", "int a ;\n#define B 1\n"),
            ("if a : NEW_LINE INDENT b NEW_LINE DEDENT c", "if a :\n    b\nc"),
            (r#"puts(" kept ");"#, r#"puts(" kept ");"#),
        ] {
            assert_eq!(source_code(line, None, None), code);
        }
        let php = source_code("<? php f ( $ x ) ;", None, Some(Language::Php));
        assert_eq!(php, "<?php f ( $x ) ;");
    }

    #[test]
    fn a_named_format_is_not_guessed() {
        let (looks_plain, looks_tokenised) = (r#"s = " a " ;"#, r#"f ( " a " ) ;"#);
        assert_eq!(source_code(looks_plain, None, None), looks_plain);
        assert_eq!(source_code(looks_plain, Some(Format::Xlcost), None), r#"s = "a" ;"#);
        assert_eq!(source_code(looks_tokenised, None, None), r#"f ( "a" ) ;"#);
        assert_eq!(source_code(looks_tokenised, Some(Format::Plain), None), looks_tokenised);
    }
}
