//! A program's syntax tree, and what is compared of it.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser};

use super::{Language, flow};

/// A program that is longer or nested deeper is not analysed.
pub const MAX_BYTES: usize = 256 << 10;
pub const MAX_DEPTH: usize = 500;
/// Recovery from errors can take very long. The parser reports every hundred steps.
const MAX_REPORTS: usize = 50_000;

/// Hashes, each with its number of occurrences.
#[derive(Default)]
pub struct Bag(HashMap<u64, usize>);

impl Bag {
    pub fn add(&mut self, item: u64) {
        *self.0.entry(item).or_default() += 1;
    }

    /// The share of both bags that the other has too, so that neither leaving out nor padding pays.
    pub fn overlap(&self, other: &Self) -> f64 {
        let total: usize = self.0.values().chain(other.0.values()).sum();
        let common = |(item, &count): (_, &usize)| count.min(*other.0.get(item).unwrap_or(&0));
        let common: usize = self.0.iter().map(common).sum();
        if total == 0 { 1.0 } else { 2.0 * common as f64 / total as f64 }
    }
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What is kept of a program. No name and no literal's value enters it.
#[derive(Default)]
pub struct Analysis {
    /// Every subtree but the leaves.
    pub subtrees: Bag,
    pub flows: Bag,
    /// Named nodes, without comments.
    pub nodes: usize,
    /// Places where the parser had to skip or invent something.
    pub errors: usize,
    /// The public type, after which Java names a file.
    pub public_type: Option<String>,
}

impl Analysis {
    /// None past the limits.
    pub fn of(code: &str, language: Language) -> Option<Self> {
        let bytes = Some(code.as_bytes()).filter(|bytes| bytes.len() <= MAX_BYTES)?;
        let mut parser = Parser::new();
        parser.set_language(&language.grammar()).expect("the grammars fit the parser");
        let mut reports = 0..MAX_REPORTS;
        let mut go_on = |_: &ParseState| {
            reports.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
        };
        let tree = parser.parse_with_options(
            &mut |offset, _| bytes.get(offset..).unwrap_or_default(),
            None,
            Some(ParseOptions::new().progress_callback(&mut go_on)),
        )?;
        let (root, mut analysis) = (tree.root_node(), Self::default());
        analysis.add(root, 0)?;
        // The root is there even if nothing else is.
        analysis.nodes -= 1;
        analysis.errors = analysis.errors.max(root.has_error().into());
        analysis.flows = flow::edges(root, code);
        analysis.public_type = public_type(root, code);
        Some(analysis)
    }

    fn add(&mut self, node: Node, depth: usize) -> Option<u64> {
        (depth <= MAX_DEPTH).then_some(())?;
        self.nodes += usize::from(node.is_named());
        self.errors += usize::from(node.is_error() || node.is_missing());
        let mut children = Vec::new();
        for child in node.children(&mut node.walk()).filter(|it| !it.kind().contains("comment")) {
            children.push(self.add(child, depth + 1)?);
        }
        let own = hash((node.kind(), &children));
        if !children.is_empty() {
            self.subtrees.add(own);
        }
        Some(own)
    }
}

fn public_type(root: Node, code: &str) -> Option<String> {
    let is_public = |declaration: &Node| {
        let modifiers = declaration.child(0).filter(|first| first.kind() == "modifiers");
        modifiers.is_some_and(|all| all.children(&mut all.walk()).any(|it| it.kind() == "public"))
    };
    let name = root.children(&mut root.walk()).find(is_public)?.child_by_field_name("name")?;
    code.get(name.byte_range()).map(String::from)
}
