//! The check of an ensemble of trees.

use super::require;
use super::spans::Access::*;
use super::spans::Spans;
use super::tables::Reader;
use crate::format::*;

pub(crate) fn check(op: &Op, spans: &mut Spans, tables: &mut Reader) -> Option<()> {
    let ([input, forest, work, base, _], rows) = (op.args, u64::from(op.rows));
    let &Forest { groups, categories, leaves } = tables.read(forest, 1)?.first()?;
    require(op.flags == 0 && (op.depth as usize) < MAX_SLOTS)?;
    let categories: &[Categories] = tables.read(categories[0], categories[1])?;
    require(categories.iter().all(|categories| categories.column < op.depth))?;
    let slots = category_slot(op.depth as usize, categories.len());

    for group in tables.read::<TreeGroup>(groups[0], groups[1])? {
        let nodes: &[TreeNode] = tables.read(group.nodes[0], group.nodes[1])?;
        for node in group.roots.iter().chain(nodes) {
            let (slot, branches) = TreeNode::unpack(node.links);
            require(slot < slots && branches + 1 < nodes.len())?;
        }
        require(group.steps.checked_add(group.more_steps)? <= MAX_TREE_DEPTH)?;
        require(group.column < op.cols)?;
    }

    spans.add(op.out, 4, rows * u64::from(op.cols), Write);
    spans.add(input, 4, rows * u64::from(op.depth), Read);
    spans.add(work, 8, 2 * slots as u64, Write);
    spans.add(base, 4, op.cols.into(), Constant);
    spans.add(leaves[0], 4, u64::from(leaves[1]) * u64::from(op.cols), Constant);
    Some(())
}
