//! What a compiler and a linker can do for size without rlopt, and whether a build does it.

use anyhow::Result;
use serde::Serialize;

use crate::command_line::Lto;
use crate::corpus::Corpus;
use crate::extract::BuildFacts;
use crate::launcher::RustcCommand;
use crate::link::{Link, rustc};

/// One setting of a release that cares for size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Saving {
    /// Optimizing for size above all.
    Oz,
    /// Dropping the sections that nothing refers to.
    GarbageCollection,
    /// Keeping one copy of functions that have the same code.
    Folding,
    /// Optimizing the whole program as one module.
    Lto,
}

impl Saving {
    /// All of them, in the order in which they build on each other.
    pub const ALL: [Self; 4] = [Self::Oz, Self::GarbageCollection, Self::Folding, Self::Lto];

    /// Whether a build lacks it, and could have it.
    pub fn is_unused(self, corpus: &Corpus, link: &Link, facts: &BuildFacts) -> bool {
        match (self, link) {
            (Self::Oz, _) => facts.level != "-Oz",
            // Only the build's own link says what the build does.
            (_, Link::Assumed) => false,
            // rustc and wasm-ld always collect garbage, and under LTO lld splits the sections.
            (Self::GarbageCollection, Link::Own(own)) if !corpus.is_wasm() => {
                !own.collects_garbage() || !(facts.splits_sections || corpus.lto().is_some())
            }
            (Self::GarbageCollection, _) => false,
            (Self::Folding, _) => !link.folds_code() && !corpus.is_wasm(),
            (Self::Lto, _) => link.lto(corpus) != Some(Lto::Full),
        }
    }

    /// The flags that it adds to each compilation of C or C++.
    pub fn compile_flags(self) -> &'static [&'static str] {
        match self {
            Self::Oz => &["-Oz"],
            Self::GarbageCollection => &["-ffunction-sections", "-fdata-sections"],
            Self::Folding => &[],
            Self::Lto => &["-flto"],
        }
    }

    /// The flags that it adds to the link.
    pub fn link_flags(self, link: &Link) -> Vec<String> {
        match (self, link) {
            (Self::GarbageCollection, Link::Own(own)) => vec![own.for_linker("--gc-sections")],
            (Self::Folding, Link::Own(own)) => {
                let lld = (!own.can_fold()).then(|| USE_LLD.into());
                lld.into_iter().chain([own.for_linker("--icf=all")]).collect()
            }
            (Self::Lto, Link::Own(own)) if !own.runs_linker() => {
                let lld = (!own.has_lld()).then(|| USE_LLD.into());
                ["-flto".into()].into_iter().chain(lld).collect()
            }
            (Self::Folding, Link::Rustc(build)) => vec![build.for_linker("--icf=all")],
            _ => Vec::new(),
        }
    }

    /// Gives it to a corpus and to the facts of its build. For [`Self::Oz`], modules of C and C++
    /// must be extracted again instead, because the level is in their bitcode.
    pub fn apply(self, corpus: &mut Corpus, link: &Link, facts: &mut BuildFacts) -> Result<()> {
        let flags = self.link_flags(link);
        facts.has_new_linker |= flags.iter().any(|flag| flag == USE_LLD);
        if let Some(stored) = &mut corpus.build.link {
            stored.command += &format!(" {}", shlex::try_join(flags.iter().map(String::as_str))?);
        }
        match self {
            Self::Oz => facts.level = "-Oz".into(),
            Self::GarbageCollection => {
                facts.splits_sections = true;
                corpus.modules.iter_mut().for_each(|module| module.splits_sections = true);
            }
            Self::Lto if facts.crates.is_empty() => {
                corpus.build.lto = Some(Lto::Full);
                facts.lto.values_mut().for_each(|own| *own = Some(Lto::Full));
            }
            Self::Folding | Self::Lto => {}
        }
        self.apply_to_crates(&mut facts.crates, &flags);
        corpus.build.crates = rustc::optimizing(&facts.crates).into();
        Ok(())
    }

    /// Changes the runs of rustc as cargo would. The last of them links.
    fn apply_to_crates(self, crates: &mut [RustcCommand], link_flags: &[String]) {
        for command in crates.iter_mut() {
            match self {
                Self::Oz => command.set_codegen_option("opt-level", "z"),
                Self::Lto => {
                    command.set_codegen_option("embed-bitcode", "yes");
                    command.set_codegen_option("codegen-units", "1");
                }
                Self::GarbageCollection | Self::Folding => {}
            }
        }
        if let Some(program) = crates.last_mut() {
            program.arguments.extend_from_slice(link_flags);
            if self == Self::Lto {
                program.set_codegen_option("lto", "fat");
            }
        }
    }
}

/// The flag with which a compiler links through lld.
pub const USE_LLD: &str = "-fuse-ld=lld";
