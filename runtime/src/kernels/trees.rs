//! Ensembles of trees, for one row at a time.
//!
//! A CPU cannot predict which way a split goes, so no step branches. A step loads both branches while
//! it waits for the feature, and several trees are walked side by side to fill that time.

use core::array::from_fn;
use core::hint::select_unpredictable;

use super::{Kernel, Memory, Step, extents, keep_rolled};
use crate::format::*;
use crate::simd::Set;

pub(super) fn choose<S: Set>(op: &Op, file: &[u8]) -> Step {
    let record = file.get((op.args[1] & !IN_FILE) as usize..).unwrap_or_default();
    let forest = bytemuck::try_from_bytes(record.get(..size_of::<Forest>()).unwrap_or_default());
    if forest.is_ok_and(|forest: &Forest| forest.categories[1] == 0) {
        each_row::<S, false>
    } else {
        each_row::<S, true>
    }
}

unsafe fn each_row<S: Set, const HAS_CATEGORIES: bool>(
    op: &Op,
    memory: Memory,
    _: usize,
    _: usize,
) {
    for row in 0..op.rows as usize {
        // SAFETY: the caller's promise.
        unsafe {
            S::call::<FillSlots>(op, memory, row, 0);
            add_leaves::<HAS_CATEGORIES>(op, memory, row);
        }
    }
}

/// The slots' keys, and then their masks. Both are in the upper half of 64 bits, where a node has
/// its threshold, so that a whole node can be compared: `node & mask < key`.
#[inline(always)]
unsafe fn slots(op: &Op, memory: Memory, forest: &Forest) -> (*mut u64, *mut u64) {
    let keys = memory.target::<u64>(op.args[2]);
    // SAFETY: the span has room for both.
    (keys, unsafe { keys.add(category_slot(op.depth as usize, forest.categories[1] as usize)) })
}

struct FillSlots;

impl<S> Kernel<S> for FillSlots {
    #[inline(always)]
    unsafe fn run(_: S, op: &Op, memory: Memory, row: usize, _: usize) {
        // SAFETY: these are the operation's spans, and validation checked the categories' columns.
        unsafe {
            let (_, _, depth) = extents(op);
            let forest: &Forest = &*memory.weights(op.args[1]);
            let features: &[f32] = memory.read(op.args[0] + (4 * row * depth) as u32, depth);
            let (keys, masks) = slots(op, memory, forest);
            let part = |start: *mut u64, count| core::slice::from_raw_parts_mut(start, count);
            *keys = 0;
            let [low, high] = [false, true].map(|nan| keys.add(feature_slot(depth, 0, nan)));
            feature_keys(features, part(low, depth), part(high, depth));

            let all: &[Categories] =
                memory.read(forest.categories[0], forest.categories[1] as usize);
            if all.is_empty() {
                return;
            }
            part(masks, category_slot(depth, 0)).fill(u64::MAX);
            for (index, categories) in all.iter().enumerate() {
                let value = *features.get_unchecked(categories.column as usize);
                // Comparing the whole record takes whole vectors. The column's bit is replaced.
                let record: &[f32; CATEGORIES + 1] = bytemuck::cast_ref(categories);
                let equal =
                    (0..=CATEGORIES).fold(0, |bits, i| bits | u32::from(record[i] == value) << i);
                let bits = equal & !(1 << CATEGORIES) | u32::from(value.is_nan()) << CATEGORIES;
                *masks.add(category_slot(depth, index)) = u64::from(bits) << 32;
                *keys.add(category_slot(depth, index)) = 1;
            }
        }
    }
}

#[inline(always)]
fn feature_keys(features: &[f32], nan_lowest: &mut [u64], nan_highest: &mut [u64]) {
    for ((&value, low), high) in features.iter().zip(nan_lowest).zip(nan_highest) {
        let key =
            |of_nan| u64::from(if value.is_nan() { of_nan } else { ordered_key(value) }) << 32;
        (*low, *high) = (key(0), key(u32::MAX));
    }
}

/// A whole node, wherever the file has it.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Packed(u64);

/// All kernel sets share this code, since gathers are no faster than single loads.
#[inline(never)]
unsafe fn add_leaves<const HAS_CATEGORIES: bool>(op: &Op, memory: Memory, row: usize) {
    // SAFETY: validation checked every slot, branch and column. A leaf's index is clamped here.
    unsafe {
        let (_, cols, _) = extents(op);
        let forest: &Forest = &*memory.weights(op.args[1]);
        let (keys, masks) = slots(op, memory, forest);
        let out: &mut [f32] = memory.write(op.out + (4 * row * cols) as u32, cols);
        for (out, &base) in out.iter_mut().zip(memory.read::<f32>(op.args[3], cols)) {
            *out = base;
            keep_rolled();
        }

        for group in memory.read::<TreeGroup>(forest.groups[0], forest.groups[1] as usize) {
            let table = memory.weights::<Packed>(group.nodes[0]);
            let mut nodes: [u64; GROUP_TREES] = bytemuck::cast(group.roots);
            let step = |nodes: &mut [u64; GROUP_TREES]| {
                for place in nodes {
                    let node = *place;
                    let (slot, branches) = TreeNode::unpack(node as u32);
                    let compared = if HAS_CATEGORIES { node & *masks.add(slot) } else { node };
                    // Otherwise the compiler would choose an address, and only then load from it.
                    let [passed, failed] =
                        [0, 1].map(|it| table.add(branches + it).read_volatile().0);
                    *place = select_unpredictable(compared < *keys.add(slot), failed, passed);
                }
                keep_rolled();
            };
            for _ in 0..group.steps {
                step(&mut nodes);
            }
            for _ in 0..group.more_steps {
                if TreeNode::unpack(nodes.iter().fold(0, |all, &node| all | node as u32)).0 == 0 {
                    break;
                }
                step(&mut nodes);
            }

            let leaves = nodes.map(|node| (node >> 32) as u32);
            if let Some(last) = forest.leaves[1].checked_sub(1) {
                let table = memory.weights::<f32>(forest.leaves[0]);
                let leaves = leaves.map(|leaf| table.add(leaf.min(last) as usize * cols));
                for (col, out) in out.iter_mut().enumerate() {
                    *out += sum(from_fn(|tree| *leaves[tree].add(col)));
                    keep_rolled();
                }
            } else {
                *out.get_unchecked_mut(group.column as usize) += sum(leaves.map(f32::from_bits));
            }
        }
    }
}

/// Adds in four lanes, so that few additions wait for one another.
#[inline(always)]
fn sum(leaves: [f32; GROUP_TREES]) -> f32 {
    let [a, b, c, d] = from_fn(|lane| leaves[lane] + leaves[4 + lane] + leaves[8 + lane]);
    (a + c) + (b + d)
}
