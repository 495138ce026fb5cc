//! Ensembles of decision trees.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use rlopt::format::MAX_SLOTS;

use super::{Graph, Operation, Value, element_count};

/// What a split asks of a feature that is not missing.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    /// Whether it is at most this number.
    AtMost(f32),
    /// Whether it is one of these.
    Among(Vec<f32>),
}

/// A node that sends a row to one of two others.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    /// The feature.
    pub column: usize,
    /// What is asked of it.
    pub test: Test,
    /// Whether NaN passes.
    pub missing_passes: bool,
    /// The next node if it passes, and the next if it fails.
    pub next: [usize; 2],
}

/// A node of a [`Tree`].
#[derive(Clone, Debug, PartialEq)]
pub enum TreeNode {
    /// Columns of the result, each with what is added to it.
    Leaf(Vec<(usize, f32)>),
    /// Any other node.
    Split(Split),
}

/// Nodes that refer only to earlier ones, so the root is the last. Branches may share nodes.
pub type Tree = Vec<TreeNode>;

/// Trees whose leaves are added up.
#[derive(Clone, Debug)]
pub struct Forest {
    /// The trees.
    pub trees: Vec<Tree>,
    /// What each column of the result starts as.
    pub base: Vec<f32>,
}

impl Graph {
    /// The sums of a forest for each row of `x`.
    pub fn forest(&mut self, x: Value, mut forest: Forest) -> Result<Value> {
        let (rows, features, cols) = (self.node(x).rows(), self.node(x).cols(), forest.base.len());
        let shape = self.with_cols(x, cols);
        // The features that a split uses, each with its place among them.
        let mut used = BTreeMap::new();
        for tree in &forest.trees {
            ensure!(!tree.is_empty(), "a tree has no nodes");
            for (index, node) in tree.iter().enumerate() {
                match node {
                    TreeNode::Leaf(values) => {
                        ensure!(
                            values.iter().all(|&(col, _)| col < cols),
                            "a leaf is for none of the {cols} targets"
                        );
                        self.spend(values.len())?;
                    }
                    TreeNode::Split(Split { column, next, .. }) => {
                        ensure!(
                            *column < features,
                            "a split is on feature {column}, but there are {features}"
                        );
                        ensure!(
                            next.iter().all(|&next| next < index),
                            "a split leads to a later node"
                        );
                        used.insert(*column, 0);
                    }
                }
            }
            self.spend(tree.len())?;
            self.spend_work(rows.saturating_mul(tree.len() + cols))?;
        }

        // A run prepares every feature that it is given, so a wide row is narrowed first.
        let mut x = x;
        if !used.is_empty() && (2 * used.len() < features || 2 * features >= MAX_SLOTS) {
            used.values_mut().enumerate().for_each(|(place, slot)| *slot = place);
            for node in forest.trees.iter_mut().flatten() {
                if let TreeNode::Split(split) = node {
                    split.column = used[&split.column];
                }
            }
            let of_row =
                |row: usize| used.keys().map(move |column| (row * features + column) as u32);
            x = self.select(x, (0..rows).flat_map(of_row).collect(), &[rows, used.len()])?;
        }
        element_count(&shape)?;
        self.push(Operation::Forest(Arc::new(forest)), &[x], &shape)
    }
}
