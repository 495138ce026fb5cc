//! A translation's reward, which says whether it compiles, and how close it is to a reference.

mod compiler;
mod dataflow;
mod multiset;
mod tree;

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::Result;
use compiler::Compiler;
use multiset::hash;
use rayon::prelude::*;
use serde::Serialize;
use tree::{Analysis, MAX_BYTES, MAX_DEPTH};

use crate::Language;

/// The most answers of the compiler that are cached.
const CACHE_SIZE: usize = 1 << 16;

/// A reward and its parts.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Reward {
    /// The sum of the next three.
    pub reward: f64,
    /// This is 1 if the candidate compiles, and otherwise -1.
    pub compile: f64,
    /// The match of the syntax trees, from 0 to 1.
    pub syntax: f64,
    /// The match of the data flows, from 0 to 1.
    pub dataflow: f64,
    /// The number of errors in the candidate's syntax tree.
    pub errors: usize,
    /// The number of nodes in that tree.
    pub nodes: usize,
    /// The compiler that was asked, or `parser`.
    pub checker: &'static str,
    /// Why the candidate does not compile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complaint: Option<String>,
}

impl Reward {
    /// The mean of one part of several rewards, or zero if there are none.
    pub fn mean(rewards: &[Self], part: fn(&Self) -> f64) -> f64 {
        rewards.iter().map(part).sum::<f64>() / rewards.len().max(1) as f64
    }
}

/// How many errors and nodes a program's syntax tree has.
pub(crate) struct TreeSize {
    pub errors: usize,
    pub nodes: usize,
}

/// Computes the rewards of programs in one language.
pub struct RewardFunction {
    language: Language,
    compiler: Option<Compiler>,
    /// The compiler's answers by the hash of the program, since a policy often repeats itself.
    cache: Mutex<HashMap<u64, Option<String>>>,
}

impl RewardFunction {
    /// A program compiles if the parser finds no error in it.
    pub fn with_parser(language: Language) -> Self {
        Self { language, compiler: None, cache: Mutex::default() }
    }

    /// A program compiles if the language's compiler says so. Without one, the parser decides.
    pub fn with_compiler(language: Language) -> Self {
        Self { compiler: Compiler::find(language), ..Self::with_parser(language) }
    }

    /// The compiler's name, or `parser`.
    pub fn checker(&self) -> &'static str {
        self.compiler.as_ref().map_or("parser", |compiler| compiler.name)
    }

    /// A program that is past the parser's limits counts as one error.
    pub(crate) fn tree_size(&self, code: &str) -> TreeSize {
        match Analysis::of(code, self.language) {
            Some(Analysis { errors, nodes, .. }) => TreeSize { errors, nodes },
            None => TreeSize { errors: 1, nodes: 0 },
        }
    }

    /// Computes the reward of each candidate against its reference, on all cores.
    pub fn rewards(&self, pairs: &[(&str, &str)]) -> Result<Vec<Reward>> {
        pairs.par_iter().map(|&(candidate, reference)| self.reward(candidate, reference)).collect()
    }

    fn reward(&self, candidate: &str, reference: &str) -> Result<Reward> {
        let Some(analysis) = Analysis::of(candidate, self.language) else {
            let limits = format!("{} KiB, {MAX_DEPTH} levels", MAX_BYTES >> 10);
            return Ok(
                self.refusal(format!("it is past the parser's limits: {limits}, or its steps"))
            );
        };
        let Analysis { errors, nodes, .. } = analysis;
        // Most compilers accept an empty file, and a policy would soon find that out.
        if nodes == 0 && errors == 0 {
            return Ok(self.refusal("it is empty".into()));
        }
        let complaint = match &self.compiler {
            Some(compiler) => {
                self.diagnose(compiler, candidate, analysis.public_type.as_deref())?
            }
            None => (errors > 0).then(|| format!("it has {errors} syntax errors")),
        };
        let compile = if complaint.is_none() { 1.0 } else { -1.0 };
        let (syntax, dataflow) = match Analysis::of(reference, self.language) {
            Some(reference) => (
                analysis.subtrees.overlap(&reference.subtrees),
                analysis.dataflow.overlap(&reference.dataflow),
            ),
            None => (0.0, 0.0),
        };
        let (reward, checker) = (compile + syntax + dataflow, self.checker());
        Ok(Reward { reward, compile, syntax, dataflow, errors, nodes, checker, complaint })
    }

    /// The lowest reward, for a candidate that is not compared with its reference at all.
    fn refusal(&self, complaint: String) -> Reward {
        Reward {
            reward: -1.0,
            compile: -1.0,
            checker: self.checker(),
            complaint: Some(complaint),
            ..Reward::default()
        }
    }

    fn diagnose(
        &self,
        compiler: &Compiler,
        code: &str,
        file_stem: Option<&str>,
    ) -> Result<Option<String>> {
        let key = hash(code);
        if let Some(complaint) = self.cache.lock().expect("no holder panics").get(&key) {
            return Ok(complaint.clone());
        }
        // The lock is not held while the compiler runs, so that other threads can compile too.
        let complaint = compiler.diagnose(code, file_stem)?;
        let mut cache = self.cache.lock().expect("no holder panics");
        if cache.len() >= CACHE_SIZE {
            cache.clear();
        }
        cache.insert(key, complaint.clone());
        Ok(complaint)
    }
}
