//! The languages that can be rewarded.

use serde::{Deserialize, Serialize};

/// A language with a grammar and a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Language {
    C,
    #[value(alias = "c++")]
    Cpp,
    Java,
    Python,
    #[value(alias = "js")]
    Javascript,
    #[value(aliases = ["c#", "c-sharp"])]
    Csharp,
    Php,
}

/// How a language's compilers check a file without running it.
pub(super) struct Check {
    /// In the order of preference.
    pub programs: &'static [&'static str],
    /// What comes before the file's name.
    pub args: &'static [&'static str],
    pub extension: &'static str,
    /// A program that a working compiler accepts.
    pub sample: &'static str,
}

impl Language {
    pub(super) fn grammar(self) -> tree_sitter::Language {
        match self {
            Self::C => tree_sitter_c::LANGUAGE,
            Self::Cpp => tree_sitter_cpp::LANGUAGE,
            Self::Java => tree_sitter_java::LANGUAGE,
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::Javascript => tree_sitter_javascript::LANGUAGE,
            Self::Csharp => tree_sitter_c_sharp::LANGUAGE,
            Self::Php => tree_sitter_php::LANGUAGE_PHP,
        }
        .into()
    }

    pub(super) fn check(self) -> Check {
        const JAVAC: &[&str] = &[
            // An annotation processor would be code that runs.
            "-proc:none",
            "-nowarn",
            "-encoding",
            "UTF-8",
            "-cp",
            ".",
            // These make it start faster, and fit the limit on address space.
            "-J-XX:TieredStopAtLevel=1",
            "-J-XX:+UseSerialGC",
            "-J-XX:-UsePerfData",
            "-J-Xmx512m",
            "-J-XX:CompressedClassSpaceSize=64m",
        ];
        const PYTHON: &[&str] =
            &["-I", "-S", "-c", "import sys; compile(open(sys.argv[1], 'rb').read(), '', 'exec')"];
        let (programs, args, extension, sample): (&[&str], &[&str], _, _) = match self {
            Self::C => (&["gcc", "clang", "cc"], &["-fsyntax-only"], "c", "int a;"),
            Self::Cpp => (&["g++", "clang++", "c++"], &["-fsyntax-only"], "cpp", "int a;"),
            Self::Java => (&["javac"], JAVAC, "java", "class A {}"),
            Self::Python => (&["python3"], PYTHON, "py", "a = 1"),
            Self::Javascript => (&["node", "nodejs"], &["--check"], "js", "let a;"),
            Self::Csharp => (&["mcs", "csc"], &["-target:library"], "cs", "class A {}"),
            Self::Php => (&["php"], &["-n", "-l"], "php", "<?php $a = 1;"),
        };
        Check { programs, args, extension, sample }
    }
}
