//! What a translation earns: whether it compiles, and how close it is to a reference.

mod compiler;
mod flow;
mod language;
mod tree;

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::Result;
use compiler::Compiler;
pub use language::Language;
use rayon::prelude::*;
use serde::Serialize;
use tree::{Analysis, MAX_BYTES, MAX_DEPTH};

/// How many of the compiler's verdicts are remembered.
const REMEMBERED: usize = 1 << 16;

/// A reward and its parts.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Reward {
    /// The sum of the next three.
    pub reward: f64,
    /// 1 if the candidate compiles, and else -1.
    pub compile: f64,
    /// The match of the syntax trees, from 0 to 1.
    pub syntax: f64,
    /// The match of the data flows, from 0 to 1.
    pub dataflow: f64,
    /// The errors in its syntax tree.
    pub errors: usize,
    /// The nodes in that tree.
    pub nodes: usize,
    /// The compiler that was asked, or `parser`.
    pub checker: &'static str,
    /// Why it does not compile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complaint: Option<String>,
}

/// Gives rewards in one language.
pub struct Judge {
    language: Language,
    compiler: Option<Compiler>,
    complaints: Mutex<HashMap<u64, Option<String>>>,
}

impl Judge {
    /// With the language's compiler, if it is wanted and installed; or else with the parser alone.
    pub fn new(language: Language, wants_compiler: bool) -> Self {
        let compiler = wants_compiler.then(|| Compiler::find(language)).flatten();
        Self { language, compiler, complaints: Mutex::default() }
    }

    /// The compiler's name, or `parser`.
    pub fn checker(&self) -> &'static str {
        self.compiler.as_ref().map_or("parser", |compiler| compiler.name)
    }

    /// The errors and the nodes of a program's syntax tree.
    pub fn parse(&self, code: &str) -> (usize, usize) {
        Analysis::of(code, self.language).map_or((1, 0), |found| (found.errors, found.nodes))
    }

    /// The reward of each candidate against its reference, on all cores.
    pub fn rewards(&self, pairs: &[(&str, &str)]) -> Result<Vec<Reward>> {
        pairs.par_iter().map(|&(candidate, reference)| self.reward(candidate, reference)).collect()
    }

    fn reward(&self, candidate: &str, reference: &str) -> Result<Reward> {
        let refused = |complaint| Reward {
            reward: -1.0,
            compile: -1.0,
            checker: self.checker(),
            complaint: Some(complaint),
            ..Reward::default()
        };
        let Some(own) = Analysis::of(candidate, self.language) else {
            let limits = format!("{} KiB, {MAX_DEPTH} levels", MAX_BYTES >> 10);
            return Ok(refused(format!("it is past the parser's limits: {limits}, or its steps")));
        };
        // Most compilers accept an empty file, and a policy would soon find that out.
        if own.nodes == 0 && own.errors == 0 {
            return Ok(refused("it is empty".into()));
        }
        let complaint = match &self.compiler {
            Some(compiler) => self.ask(compiler, candidate, own.public_type.as_deref())?,
            None => (own.errors > 0).then(|| format!("it has {} syntax errors", own.errors)),
        };
        let compile = if complaint.is_none() { 1.0 } else { -1.0 };
        let (syntax, dataflow) = Analysis::of(reference, self.language)
            .map_or((0.0, 0.0), |other| {
                (own.subtrees.overlap(&other.subtrees), own.flows.overlap(&other.flows))
            });
        let (reward, checker) = (compile + syntax + dataflow, self.checker());
        let Analysis { errors, nodes, .. } = own;
        Ok(Reward { reward, compile, syntax, dataflow, errors, nodes, checker, complaint })
    }

    fn ask(&self, compiler: &Compiler, code: &str, name: Option<&str>) -> Result<Option<String>> {
        let (key, known) = (tree::hash(code), || self.complaints.lock().expect("no holder panics"));
        if let Some(complaint) = known().get(&key) {
            return Ok(complaint.clone());
        }
        let complaint = compiler.complaint(code, name)?;
        let mut known = known();
        if known.len() >= REMEMBERED {
            known.clear();
        }
        known.insert(key, complaint.clone());
        Ok(complaint)
    }
}
