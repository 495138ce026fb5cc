//! Lays out trees for the runtime, in which the two nodes that a split leads to lie side by side.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use bytemuck::Pod;
use rlopt::format::{self, *};

use super::{Lowering, op};
use crate::graph::{Forest, MAX_TOTAL_ELEMENTS, Node, Split, Test, Tree, TreeNode};

/// Checking whether all walks have ended costs about as much as this many steps.
const CHECK_COST: u32 = 3;

/// A node in the runtime's terms. A split has the indices of its two branches, which come before it.
#[derive(Clone, Copy)]
struct Step {
    slot: usize,
    threshold: u32,
    branches: Option<[usize; 2]>,
}

/// A tree in the runtime's terms.
struct Walk {
    /// The root is the last.
    steps: Vec<Step>,
    column: usize,
    /// The steps to its deepest leaf, and their mean over all ways to a leaf.
    depth: u32,
    usual_depth: f64,
}

struct Layout {
    features: usize,
    categories: Vec<Categories>,
    /// For each column that has categories, the index of its first record.
    first_categories: HashMap<usize, usize>,
    /// For a column and the key of a value, its record and its bit.
    category_bits: HashMap<(usize, u32), (usize, usize)>,
    /// The distinct leaves by their bits, each with its index, if a tree adds to several columns.
    leaves: Option<HashMap<Vec<(usize, u32)>, u32>>,
}

impl Lowering<'_> {
    pub(super) fn forest(&mut self, node: &Node, forest: &Forest) -> Result<u32> {
        let mut layout = Layout::new(forest, self.graph.node(node.args[0]).cols())?;
        let mut walks =
            forest.trees.iter().map(|tree| layout.walk(tree)).collect::<Result<Vec<_>>>()?;
        // All trees of a group take as many steps as its deepest.
        walks.sort_by_key(|walk| (walk.column, Reverse(walk.depth)));
        let (nothing, mut groups, mut rest) = (layout.leaf(&[]), Vec::new(), &walks[..]);
        while !rest.is_empty() {
            groups.push(self.tree_group(&mut rest, nothing)?);
        }

        let (distinct, cols) = (layout.leaves.unwrap_or_default(), node.cols());
        let (leaf_count, size) = (distinct.len() as u32, distinct.len() * cols);
        ensure!(
            size <= MAX_TOTAL_ELEMENTS,
            "the leaves have more than {MAX_TOTAL_ELEMENTS} values"
        );
        let mut leaves = vec![0.0f32; size];
        for (values, index) in distinct {
            for (column, bits) in values {
                leaves[index as usize * cols + column] += f32::from_bits(bits);
            }
        }
        let record = format::Forest {
            groups: self.counted_table(&groups)?,
            categories: self.counted_table(&layout.categories)?,
            leaves: [self.file.constant(&leaves)?, leaf_count],
        };
        let slots = category_slot(layout.features, layout.categories.len());
        let args = [
            self.address(node.args[0])?,
            self.file.table(&[record])?,
            self.file.buffer(2 * slots * size_of::<u64>())?,
            self.file.constant(&forest.base)?,
        ];
        self.emit(
            op(Kind::Trees, node.rows(), node.cols(), layout.features),
            &args,
            4 * node.elements(),
        )
    }

    /// Takes as many of the `walks` as a group holds. `nothing` is a leaf that adds nothing.
    fn tree_group(&mut self, walks: &mut &[Walk], nothing: u32) -> Result<TreeGroup> {
        let (first, idle) = (&walks[0], format::TreeNode::new(0, 0, nothing));
        let (mut nodes, mut roots, mut count) = (vec![idle; 2], [idle; GROUP_TREES], 0);
        for walk in walks.iter().take(GROUP_TREES).take_while(|walk| walk.column == first.column) {
            let before = nodes.len();
            let root = walk.append_to(&mut nodes);
            // The last node may be a leaf, and the runtime reads one past that.
            if nodes.len() >= MAX_GROUP_NODES {
                ensure!(count > 0, "a tree has more than {} nodes", MAX_GROUP_NODES - 2);
                nodes.truncate(before);
                break;
            }
            (roots[count], count) = (root, count + 1);
        }
        nodes.push(idle);
        let taken = walks.split_off(..count).unwrap_or_default();
        let usual = taken.iter().map(|walk| walk.usual_depth.ceil() as u32).max().unwrap_or(0);
        let steps = if first.depth <= usual + CHECK_COST { first.depth } else { usual };
        let (more_steps, column) = (first.depth - steps, first.column as u32);
        Ok(TreeGroup { roots, nodes: self.counted_table(&nodes)?, steps, more_steps, column })
    }

    fn counted_table<T: Pod>(&mut self, records: &[T]) -> Result<[u32; 2]> {
        Ok([self.file.constant(records)?, records.len() as u32])
    }
}

impl Walk {
    /// Appends the branches of each split, and returns the root.
    fn append_to(&self, nodes: &mut Vec<format::TreeNode>) -> format::TreeNode {
        let (start, root) = (nodes.len(), self.steps.len() - 1);
        let (order, mut places) = (self.splits(), vec![None; self.steps.len()]);
        for (pair, &split) in order.iter().enumerate() {
            places[split] = Some(start + 2 * pair);
        }
        let record = |index: usize, own_place: usize| {
            let Step { slot, threshold, .. } = self.steps[index];
            format::TreeNode::new(slot, places[index].unwrap_or(own_place), threshold)
        };
        let branches = order.iter().flat_map(|&split| self.steps[split].branches).flatten();
        nodes.extend(branches.zip(start..).map(|(branch, place)| record(branch, place)));
        if order.is_empty() {
            nodes.extend([record(root, start); 2]);
        }
        record(root, start)
    }

    /// The splits that the root leads to, depth first, so that small subtrees lie together.
    fn splits(&self) -> Vec<usize> {
        let (mut order, mut is_listed) = (Vec::new(), vec![false; self.steps.len()]);
        let mut pending = vec![self.steps.len() - 1];
        while let Some(index) = pending.pop() {
            if let Some(branches) = self.steps[index].branches.filter(|_| !is_listed[index]) {
                is_listed[index] = true;
                order.push(index);
                pending.extend(branches);
            }
        }
        order
    }
}

/// The columns that a tree adds to, with repeats.
fn columns(tree: &Tree) -> impl Iterator<Item = usize> {
    let values = tree.iter().flat_map(|node| match node {
        TreeNode::Leaf(values) => &values[..],
        TreeNode::Split(_) => &[],
    });
    values.map(|&(column, _)| column)
}

impl Layout {
    fn new(forest: &Forest, features: usize) -> Result<Self> {
        let has_vectors =
            forest.trees.iter().any(|tree| columns(tree).min() != columns(tree).max());
        let mut layout = Self {
            features,
            categories: Vec::new(),
            first_categories: HashMap::new(),
            category_bits: HashMap::new(),
            leaves: has_vectors.then(HashMap::new),
        };
        // For each column, how many splits ask for each of its values.
        let mut asked: BTreeMap<usize, BTreeMap<u32, (usize, f32)>> = BTreeMap::new();
        for node in forest.trees.iter().flatten() {
            if let TreeNode::Split(Split { column, test: Test::Among(values), .. }) = node {
                let counts = asked.entry(*column).or_default();
                for &value in values.iter().filter(|value| !value.is_nan()) {
                    counts.entry(ordered_key(value)).or_insert((0, value)).0 += 1;
                }
            }
        }
        for (column, counts) in asked {
            // A split takes a step for each record that it has a value in, so the usual ones go together.
            let mut values = Vec::from_iter(counts.into_values());
            values.sort_by_key(|&(count, _)| Reverse(count));
            let first = layout.categories.len();
            layout.first_categories.insert(column, first);
            let unused = Categories { values: [f32::NAN; CATEGORIES], column: column as u32 };
            layout.categories.resize(first + values.len().div_ceil(CATEGORIES).max(1), unused);
            for (index, (_, value)) in values.into_iter().enumerate() {
                let (record, bit) = (first + index / CATEGORIES, index % CATEGORIES);
                layout.categories[record].values[bit] = value;
                layout.category_bits.insert((column, ordered_key(value)), (record, bit));
            }
        }
        let slots = category_slot(features, layout.categories.len());
        ensure!(
            slots <= MAX_SLOTS,
            "the trees need {slots} slots for their features and categories; the limit is {MAX_SLOTS}"
        );
        Ok(layout)
    }

    fn walk(&mut self, tree: &Tree) -> Result<Walk> {
        let steps = self.steps(tree);
        // For each step, its depth, its ways to a leaf, and their mean length.
        let mut below: Vec<(u32, f64, f64)> = Vec::new();
        for step in &steps {
            below.push(step.branches.map_or((0, 1.0, 0.0), |branches| {
                let [(a, a_ways, a_mean), (b, b_ways, b_mean)] = branches.map(|it| below[it]);
                let ways = a_ways + b_ways;
                (1 + a.max(b), ways.min(1e100), 1.0 + (a_ways * a_mean + b_ways * b_mean) / ways)
            }));
        }
        let (depth, _, usual_depth) = below[steps.len() - 1];
        ensure!(depth <= MAX_TREE_DEPTH, "a tree is more than {MAX_TREE_DEPTH} splits deep");
        let column = if self.leaves.is_some() { 0 } else { columns(tree).next().unwrap_or(0) };
        Ok(Walk { steps, column, depth, usual_depth })
    }

    fn steps(&mut self, tree: &Tree) -> Vec<Step> {
        let (mut steps, mut step_of_node) = (Vec::new(), Vec::new());
        for node in tree {
            let mut push = |slot: usize, threshold, branches| {
                steps.push(Step { slot, threshold, branches });
                steps.len() - 1
            };
            let step = match node {
                TreeNode::Leaf(values) => push(0, self.leaf(values), None),
                TreeNode::Split(split) => {
                    let [passed, failed] = split.next.map(|node| step_of_node[node]);
                    let tests = self.tests(split).into_iter();
                    tests.rfold(failed, |failed, (slot, threshold)| {
                        push(slot, threshold, Some([passed, failed]))
                    })
                }
            };
            step_of_node.push(step);
        }
        steps
    }

    /// Slots with their thresholds. A row passes the split if it passes any of them.
    fn tests(&self, split: &Split) -> Vec<(usize, u32)> {
        let &Split { column, missing_passes, .. } = split;
        let values = match &split.test {
            Test::AtMost(threshold) => {
                return vec![(
                    feature_slot(self.features, column, !missing_passes),
                    ordered_key(*threshold),
                )];
            }
            Test::Among(values) => values.iter().filter(|value| !value.is_nan()),
        };
        let mut masks: BTreeMap<usize, u32> = BTreeMap::new();
        for (record, bit) in values.map(|&value| self.category_bits[&(column, ordered_key(value))])
        {
            *masks.entry(record).or_default() |= 1 << bit;
        }
        let first = masks.keys().next().copied().unwrap_or(self.first_categories[&column]);
        *masks.entry(first).or_default() |= u32::from(missing_passes) << CATEGORIES;
        masks
            .into_iter()
            .map(|(record, mask)| (category_slot(self.features, record), mask))
            .collect()
    }

    /// What a leaf has in its node.
    fn leaf(&mut self, values: &[(usize, f32)]) -> u32 {
        let Some(leaves) = &mut self.leaves else {
            return values.iter().map(|(_, value)| value).sum::<f32>().to_bits();
        };
        let (bits, next) =
            (values.iter().map(|&(column, value)| (column, value.to_bits())), leaves.len());
        *leaves.entry(bits.collect()).or_insert(next as u32)
    }
}
