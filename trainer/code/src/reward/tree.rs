//! A program's syntax tree, and what is compared of child.

use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser};

use super::dataflow;
use super::multiset::{Multiset, hash};
use crate::Language;

/// A program that is longer or nested deeper is not analysed.
pub const MAX_BYTES: usize = 256 << 10;
pub const MAX_DEPTH: usize = 500;
/// Recovery from errors can take very long. The parser reports every hundred steps.
const MAX_REPORTS: usize = 50_000;

/// What is kept of a program. No name and no literal's value enters it.
#[derive(Default)]
pub struct Analysis {
    /// Every subtree that is not a leaf.
    pub subtrees: Multiset,
    /// The edges of the data-flow graph.
    pub dataflow: Multiset,
    /// The number of named nodes, without comments.
    pub nodes: usize,
    /// The number of places where the parser had to skip or invent something.
    pub errors: usize,
    /// The public type, after which Java names a file.
    pub public_type: Option<String>,
}

impl Analysis {
    /// Returns None for a program that is past the limits.
    pub fn of(code: &str, language: Language) -> Option<Self> {
        let bytes = code.as_bytes();
        if bytes.len() > MAX_BYTES {
            return None;
        }
        let mut parser = Parser::new();
        parser.set_language(&language.grammar()).expect("the grammars fit the parser");
        let mut reports = 0;
        let mut on_progress = |_: &ParseState| {
            reports += 1;
            if reports > MAX_REPORTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let tree = parser.parse_with_options(
            &mut |offset, _| bytes.get(offset..).unwrap_or_default(),
            None,
            Some(ParseOptions::new().progress_callback(&mut on_progress)),
        )?;
        let (root, mut analysis) = (tree.root_node(), Self::default());
        analysis.add_subtree(root, 0)?;
        // The root does not count, because an empty program has one too.
        analysis.nodes -= 1;
        analysis.errors = analysis.errors.max(root.has_error().into());
        analysis.dataflow = dataflow::edges(root, code);
        analysis.public_type = public_type(root, code);
        Some(analysis)
    }

    /// Returns the hash of the subtree, or None if it is too deep.
    fn add_subtree(&mut self, node: Node, depth: usize) -> Option<u64> {
        if depth > MAX_DEPTH {
            return None;
        }
        self.nodes += usize::from(node.is_named());
        self.errors += usize::from(node.is_error() || node.is_missing());
        let mut children = Vec::new();
        for child in
            node.children(&mut node.walk()).filter(|child| !child.kind().contains("comment"))
        {
            children.push(self.add_subtree(child, depth + 1)?);
        }
        let subtree = hash((node.kind(), &children));
        if !children.is_empty() {
            self.subtrees.add(subtree);
        }
        Some(subtree)
    }
}

fn public_type(root: Node, code: &str) -> Option<String> {
    let is_public = |declaration: &Node| {
        let modifiers = declaration.child(0).filter(|first| first.kind() == "modifiers");
        modifiers.is_some_and(|list| {
            list.children(&mut list.walk()).any(|child| child.kind() == "public")
        })
    };
    let name = root.children(&mut root.walk()).find(is_public)?.child_by_field_name("name")?;
    code.get(name.byte_range()).map(String::from)
}
