//! Reads response files as clang does. Their words are bytes, which need not be UTF-8.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use anyhow::{Result, ensure};
use rlopt_support::{files, text};

use super::after;

/// How deep response files may name each other, and how many arguments they may make.
const MAX_DEPTH: usize = 16;
const MAX_ARGUMENTS: usize = 1 << 20;

/// The arguments as text, with each `@FILE` replaced by the words in that file. As in clang, an
/// argument stays as it is if there is no such file.
pub fn expand(args: &[String], directory: &Path) -> Result<Vec<String>> {
    let args: Vec<OsString> = args.iter().map(Into::into).collect();
    Ok(super::text(&expand_exactly(&args, directory)?))
}

/// The same as [`expand`], with every byte as the files have it.
pub(super) fn expand_exactly(args: &[OsString], directory: &Path) -> Result<Vec<OsString>> {
    let mut all = Vec::new();
    add(args, directory, 0, &mut all).map(|()| all)
}

fn add(args: &[OsString], directory: &Path, depth: usize, all: &mut Vec<OsString>) -> Result<()> {
    for arg in args {
        let file = after(arg, "@").map(|file| directory.join(file));
        let Some(file) = file.filter(|file| file.is_file()) else {
            ensure!(all.len() < MAX_ARGUMENTS, "it has over {MAX_ARGUMENTS} arguments");
            all.push(arg.clone());
            continue;
        };
        ensure!(depth < MAX_DEPTH, "{}: response files nest over {MAX_DEPTH} deep", file.display());
        let mut contents = Vec::new();
        text::decode(&*files::read(&file)?).read_to_end(&mut contents)?;
        add(&split(&contents), directory, depth + 1, all)?;
    }
    Ok(())
}

/// Splits text into words by clang's rules, which differ from a shell's: a backslash escapes in
/// both kinds of quotes, `#` starts no comment, and the end of the text closes an open quote.
pub(crate) fn split(contents: &[u8]) -> Vec<OsString> {
    let mut words = Vec::new();
    let (mut word, mut quote): (Option<Vec<u8>>, _) = (None, None);
    let mut bytes = contents.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.get_or_insert_default().push(bytes.next().unwrap_or(byte)),
            (b'"' | b'\'', None) => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            (_, Some(open)) if byte == open => quote = None,
            (b' ' | b'\t' | b'\r' | b'\n', None) => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word);
    words.into_iter().map(OsString::from_vec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command_line::words;

    #[test]
    fn response_files_nest_but_not_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a"), "\u{feff}-I\"x y\"\r\n\r\n@b\r\n").unwrap();
        std::fs::write(folder.path().join("b"), "-o c.o").unwrap();
        std::fs::write(folder.path().join("loop"), "@loop @loop").unwrap();
        let expanded = |line| expand(&words(line).unwrap(), folder.path());
        assert_eq!(expanded("cc @a @none").unwrap(), ["cc", "-Ix y", "-o", "c.o", "@none"]);
        assert!(expanded("@loop").unwrap_err().to_string().ends_with("nest over 16 deep"));
    }

    #[test]
    fn words_are_split_as_clang_splits_them() {
        assert_eq!(
            split(br#"#a 'b\'c' d\ e "f'g"h -Iit's open"#),
            ["#a", "b'c", "d e", "f'gh", "-Iits open"]
        );
    }
}
