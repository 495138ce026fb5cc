//! From ONNX's tables of nodes to the trees of a graph.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use crate::graph::{Split, Test, Tree, TreeNode};
use crate::import::Builder;

/// What a node costs in the importer's work, since it is hashed and kept.
const NODE_COST: usize = 32;

/// When a split takes its true branch.
#[derive(Clone)]
pub(super) enum Condition {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
    Above(f64),
    Among(Vec<f64>),
    Unequal(f64),
}

/// A node as a file has it.
pub(super) enum Stored {
    Leaf(Vec<(usize, f32)>),
    Split {
        feature: i64,
        condition: Condition,
        missing_is_true: bool,
        /// The true branch and the false one.
        branches: [usize; 2],
    },
}

/// The largest `f32` that is at most a number.
fn at_most(number: f64) -> f32 {
    let nearest = number as f32;
    if f64::from(nearest) > number { nearest.next_down() } else { nearest }
}

impl Condition {
    /// The test of an `f32` that is the same, or with `true`, the opposite. If the features were
    /// doubles, the bounds are rounded as they are, so that those which were equal still are.
    fn test(&self, has_doubles: bool) -> (Test, bool) {
        let never = Test::Among(Vec::new());
        let rounded = |bound: f64| if has_doubles { f64::from(bound as f32) } else { bound };
        let up_to = |bound: f64| Test::AtMost(at_most(rounded(bound)));
        let below = |bound: f64| match rounded(bound) {
            f64::NEG_INFINITY => never.clone(),
            bound => Test::AtMost(at_most(bound.next_down())),
        };
        let among = |values: &[f64]| {
            Test::Among(
                values
                    .iter()
                    .filter(|&&x| f64::from(x as f32) == rounded(x))
                    .map(|&x| x as f32)
                    .collect(),
            )
        };
        match *self {
            Self::AtMost(bound)
            | Self::Below(bound)
            | Self::AtLeast(bound)
            | Self::Above(bound)
                if bound.is_nan() =>
            {
                (never, false)
            }
            Self::AtMost(bound) => (up_to(bound), false),
            Self::Above(bound) => (up_to(bound), true),
            Self::Below(bound) => (below(bound), false),
            Self::AtLeast(bound) => (below(bound), true),
            Self::Among(ref values) => (among(values), false),
            Self::Unequal(value) => (among(&[value]), true),
        }
    }
}

/// The tree that starts at `root`, in which equal branches are one.
pub(super) fn tree(
    b: &mut Builder,
    nodes: &[Stored],
    root: usize,
    has_doubles: bool,
) -> Result<Tree> {
    let mut tree = Tree::new();
    let mut by_contents: HashMap<Vec<u32>, usize> = HashMap::new();
    // Each node that was reached, with its place in the tree once its branches are done.
    let mut places: HashMap<usize, Option<usize>> = HashMap::new();
    let mut path = vec![root];
    while let Some(&index) = path.last() {
        b.spend(NODE_COST / 2)?;
        places.insert(index, None);
        let node = match nodes.get(index).context("a branch leads to no node")? {
            Stored::Leaf(values) => TreeNode::Leaf(values.clone()),
            &Stored::Split { feature, ref condition, missing_is_true, branches } => {
                if let Some(&next) =
                    branches.iter().find(|next| !matches!(places.get(next), Some(Some(_))))
                {
                    ensure!(!places.contains_key(&next), "a tree has a cycle");
                    path.push(next);
                    continue;
                }
                let [if_true, if_false] = branches.map(|next| places[&next].unwrap_or_default());
                let (test, is_opposite) = condition.test(has_doubles);
                // NaN is unequal to everything.
                let missing_is_true = missing_is_true || matches!(condition, Condition::Unequal(_));
                let split = Split {
                    column: feature
                        .try_into()
                        .with_context(|| format!("a split is on feature {feature}"))?,
                    test,
                    missing_passes: missing_is_true != is_opposite,
                    next: if is_opposite { [if_false, if_true] } else { [if_true, if_false] },
                };
                TreeNode::Split(join_categories(&tree, split))
            }
        };
        let contents = contents(&node);
        b.spend(contents.len())?;
        let place = *by_contents.entry(contents).or_insert(tree.len());
        if place == tree.len() {
            tree.push(node);
        }
        places.insert(index, Some(place));
        path.pop();
    }
    tree.truncate(places[&root].unwrap_or_default() + 1);
    Ok(tree)
}

/// The older operators have no sets, so converters ask for a split's categories one after another.
/// This joins such a split with the next one in its chain.
fn join_categories(tree: &Tree, split: Split) -> Split {
    match (&split.test, &tree[split.next[1]]) {
        (Test::Among(own), TreeNode::Split(next @ Split { test: Test::Among(more), .. }))
            if (next.column, next.next[0]) == (split.column, split.next[0]) =>
        {
            let missing_passes = split.missing_passes || next.missing_passes;
            Split { test: Test::Among([&own[..], more].concat()), missing_passes, ..*next }
        }
        _ => split,
    }
}

/// Numbers that are the same for equal nodes only.
fn contents(node: &TreeNode) -> Vec<u32> {
    match node {
        TreeNode::Leaf(values) => [0]
            .into_iter()
            .chain(values.iter().flat_map(|&(column, y)| [column as u32, y.to_bits()]))
            .collect(),
        &TreeNode::Split(Split { column, ref test, missing_passes, next }) => {
            let (kind, numbers) = match test {
                Test::AtMost(bound) => (1, std::slice::from_ref(bound)),
                Test::Among(values) => (2, &values[..]),
            };
            let head = [
                kind,
                column.try_into().unwrap_or(u32::MAX),
                missing_passes.into(),
                next[0] as u32,
                next[1] as u32,
            ];
            head.into_iter().chain(numbers.iter().map(|number| number.to_bits())).collect()
        }
    }
}
