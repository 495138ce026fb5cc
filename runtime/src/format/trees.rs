//! The tables of a [`Kind::Trees`](super::Kind::Trees).
//!
//! A run first turns the features into keys, in a table of slots. Every step through a tree is then
//! one comparison of integers, whatever the split is and whichever way it sends a missing value.

use bytemuck::{Pod, Zeroable};

/// The trees that are walked side by side.
pub const GROUP_TREES: usize = 12;
/// The most splits on the way to a leaf.
pub const MAX_TREE_DEPTH: u32 = 4096;
/// The bits of a node that name its slot. The rest of their word says where its branches are.
const SLOT_BITS: u32 = 13;
pub const MAX_SLOTS: usize = 1 << SLOT_BITS;
/// The most nodes that the trees of a group have together.
pub const MAX_GROUP_NODES: usize = 1 << (u32::BITS - SLOT_BITS);
/// The values in one [`Categories`]. The bit after theirs stands for a missing value.
pub const CATEGORIES: usize = 31;

/// Where the tables are: an address and a count for each.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Forest {
    /// [`TreeGroup`]s.
    pub groups: [u32; 2],
    /// [`Categories`].
    pub categories: [u32; 2],
    /// Leaves that have a float for each column of the result. If there are none, each leaf is a
    /// single float in its node.
    pub leaves: [u32; 2],
}

/// A split or a leaf. Its two branches lie side by side. A walk takes the second if the slot's key
/// is greater than `threshold`, or if the slot's category is not among the bits of `threshold`.
///
/// A leaf has the slot 0, whose key is never greater, and is its own first branch.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct TreeNode {
    /// Its slot, and the index of its first branch among the nodes of its group.
    pub links: u32,
    /// In a leaf, the bits of its float, or its index among [`Forest::leaves`].
    pub threshold: u32,
}

impl TreeNode {
    pub const fn new(slot: usize, branches: usize, threshold: u32) -> Self {
        Self { links: (branches as u32) << SLOT_BITS | slot as u32, threshold }
    }

    /// The slot and the branches in a node's `links`.
    #[inline(always)]
    pub const fn unpack(links: u32) -> (usize, usize) {
        (links as usize % MAX_SLOTS, (links >> SLOT_BITS) as usize)
    }
}

/// Trees that are walked together.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct TreeGroup {
    pub roots: [TreeNode; GROUP_TREES],
    /// The address and the count of their other nodes.
    pub nodes: [u32; 2],
    /// The steps that every walk takes.
    pub steps: u32,
    /// The further steps that they take until all are at a leaf, at most.
    pub more_steps: u32,
    /// The column of the result that single floats are added to.
    pub column: u32,
}

/// Values of a feature that splits ask for by equality. Each has the bit of its position.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Categories {
    /// Unused places hold NaN.
    pub values: [f32; CATEGORIES],
    pub column: u32,
}

/// An integer that is ordered as the floats are. `value` is not NaN.
#[inline(always)]
pub fn ordered_key(value: f32) -> u32 {
    // The addition turns −0 into 0.
    let bits = (value + 0.0).to_bits();
    bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)
}

/// The slot of one of `features`, in which NaN is the lowest key or the highest.
pub const fn feature_slot(features: usize, column: usize, nan_is_highest: bool) -> usize {
    1 + column + if nan_is_highest { features } else { 0 }
}

/// The slot of the [`Categories`] with this index. For their count, it is the number of slots.
pub const fn category_slot(features: usize, index: usize) -> usize {
    1 + 2 * features + index
}
