//! The languages that a model can be trained to write.

use serde::{Deserialize, Serialize};

/// A language for which there is a grammar, and a way to ask a compiler.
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

impl Language {
    pub(crate) fn grammar(self) -> tree_sitter::Language {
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
}
