//! Turns XLCoST's tokenised lines back into source code.

use crate::reward::Language;

/// Whether a text is one line of tokens with a space between each two.
pub fn is_tokenised(text: &str) -> bool {
    let words = || text.split(' ');
    let has_marks = words().any(|word| ["NEW_LINE", "▁"].contains(&word));
    let is_spaced = || {
        let is_alone = |word: &str| word.len() == 1 || !word.contains(['(', ')', ';']);
        words().any(|word| word == "(") && words().all(is_alone)
    };
    !text.trim_end().contains('\n') && (has_marks || is_spaced())
}

/// The source of a tokenised line. Any other text is returned as it is.
pub fn source(text: &str, language: Option<Language>) -> String {
    if !is_tokenised(text) {
        return text.into();
    }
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
                    code += &"    ".repeat(depth.min(100));
                } else if !code.is_empty() && !is_glued(&code, word, language) {
                    code.push(' ');
                }
                code += word;
                if word == "\"" || word == "'" {
                    at += literal(&words[at..], word, &mut code);
                }
            }
        }
    }
    code
}

/// PHP's `$name` and `<?php` are split in the data, but may not be in code.
fn is_glued(code: &str, word: &str, language: Option<Language>) -> bool {
    language == Some(Language::Php)
        && (code.ends_with('$') || (code.ends_with("<?") && word == "php"))
}

/// Appends the rest of a literal, and returns the number of words that it took.
fn literal(words: &[&str], quote: &str, code: &mut String) -> usize {
    let mut text = String::new();
    for (index, &word) in words.iter().enumerate() {
        let is_escaped = text.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
        text += match word {
            _ if word == quote && !is_escaped => {
                // A lone space between single quotes is real code's character.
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
            assert_eq!(source(line, None), code);
        }
        assert_eq!(source("<? php f ( $ x ) ;", Some(Language::Php)), "<?php f ( $x ) ;");
    }
}
