//! Tells the files that a compiler's command reads from its options and their values.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::{after, has_any, starts};

const SOURCES: &str = "c cc cp cpp cxx c++ C CC CPP CXX C++ i ii";
const MODULE_UNITS: &str = "cppm ccm cxxm c++m ixx mpp mxx";

/// The options of clang and gcc whose value is the next argument, apart from those like `-Xclang`.
const WITH_VALUE: &str = "-o --output -x --language -D -U -I -L -B -T -F -l -u -e -z -MF -MT -MQ -MJ \
    -include --include -imacros -include-pch -isystem -iquote -idirafter -iprefix -iwithprefix \
    -iwithprefixbefore -iwithsysroot -isysroot --sysroot -ivfsoverlay -imultilib -imultiarch \
    -target -arch -specs --specs --config -resource-dir -gcc-toolchain --param -mllvm -rpath \
    -install_name -aux-info -dumpbase -dumpbase-ext -dumpdir -wrapper -main-file-name \
    -working-directory -serialize-diagnostics --serialize-diagnostics \
    -gen-cdb-fragment-path -dependency-file";

fn has_extension(path: &Path, list: &str) -> bool {
    path.extension().is_some_and(|extension| list.split(' ').any(|known| extension == known))
}

/// Whether a file is C or C++, by its name.
pub fn is_source(path: &Path) -> bool {
    has_extension(path, SOURCES) || is_module_unit(path)
}

/// Whether a file's name says that it is the interface of a C++20 module.
pub(crate) fn is_module_unit(path: &Path) -> bool {
    has_extension(path, MODULE_UNITS)
}

/// Whether an option's value is the next argument.
fn takes_value(option: &OsStr) -> bool {
    let passes_on = starts(option, "-X") && !option.as_encoded_bytes().contains(&b'=');
    passes_on || WITH_VALUE.split(' ').any(|known| option == known)
}

/// Splits arguments so that each part is an input, an option, or an option and its value.
pub(crate) fn options(mut args: &[OsString]) -> impl Iterator<Item = &[OsString]> {
    std::iter::from_fn(move || {
        let length = 1 + usize::from(takes_value(args.first()?));
        args.split_off(..length.min(args.len()))
    })
}

/// Whether a compiler's arguments ask for more than preprocessing or checking.
pub(crate) fn generates_code(args: &[OsString]) -> bool {
    !options(args)
        .any(|option| has_any(&option[..1], &["-E", "-M", "-MM", "-fsyntax-only", "-###"]))
}

/// A file that a compiler's command names as an input.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    /// Its place among the arguments.
    pub index: usize,
    /// The language that `-x` gives it, such as `c++`.
    pub language: Option<String>,
}

impl Input {
    /// Whether it is C or C++ that compiles to an object.
    pub fn is_source(&self, args: &[OsString]) -> bool {
        match self.language.as_deref() {
            // Builds compile this file to find out which flags their compiler takes.
            _ if self.path(args) == Path::new("/dev/null") => false,
            Some("c" | "c++" | "c++-module") => !has_extension(self.path(args), "o a so"),
            Some(other) if other.ends_with("-header") || other.starts_with("assembler") => false,
            _ => is_source(self.path(args)),
        }
    }

    /// Whether the command precompiles it as a header.
    pub fn is_header(&self, args: &[OsString]) -> bool {
        match &self.language {
            Some(language) => language.ends_with("-header"),
            None => has_extension(self.path(args), "h hh hpp hxx h++ H"),
        }
    }

    /// Whether it is certain to be an input, and not the value of an option that is unknown here.
    pub fn is_certain(&self, args: &[OsString]) -> bool {
        let path = self.path(args);
        is_source(path) || has_extension(path, "o obj a so s S sx m mm cu")
    }

    /// Its path, as the command has it.
    pub fn path<'a>(&self, args: &'a [OsString]) -> &'a Path {
        Path::new(&args[self.index])
    }
}

/// The inputs among a compiler's arguments.
pub(crate) fn inputs(args: &[OsString]) -> Vec<Input> {
    let (mut found, mut language, mut index) = (Vec::new(), None, 0);
    for option in options(args) {
        let chosen = match option {
            [name, value] if name == "-x" || name == "--language" => Some(&**value),
            [word] => after(word, "-x").or(after(word, "--language=")),
            _ => None,
        };
        if let Some(chosen) = chosen {
            language = (chosen != "none").then(|| chosen.to_string_lossy().into_owned());
        } else if !starts(&option[0], "-") && !starts(&option[0], "@") && !option[0].is_empty() {
            found.push(Input { index, language: language.clone() });
        }
        index += option.len();
    }
    found
}
