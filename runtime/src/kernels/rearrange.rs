//! Operations that only move elements. All kernel sets share this code.

use super::{Memory, extents};
use crate::format::{Margins, Op, flags};

pub(super) unsafe fn copy(op: &Op, memory: Memory, _: usize, _: usize) {
    // SAFETY: the rows lie within the operation's spans.
    unsafe {
        let (rows, cols, stride) = extents(op);
        let (source, target) = (memory.source::<f32>(op.args[0]), memory.target::<f32>(op.out));
        for row in 0..rows {
            target.add(row * stride).copy_from_nonoverlapping(source.add(row * cols), cols);
        }
    }
}

pub(super) unsafe fn select(op: &Op, memory: Memory, _: usize, _: usize) {
    // SAFETY: validation checked every index.
    unsafe {
        let (_, cols, _) = extents(op);
        let source = memory.source::<f32>(op.args[0]);
        let indices: &[u32] = memory.read(op.args[1], cols);
        for (out, &index) in memory.write::<f32>(op.out, cols).iter_mut().zip(indices) {
            *out = *source.add(index as usize);
        }
    }
}

/// A negative index counts from the end. One that is out of range takes the nearest row.
pub(super) unsafe fn gather(op: &Op, memory: Memory, _: usize, _: usize) {
    // SAFETY: each index is clamped to the table's rows.
    unsafe {
        let (rows, cols, depth) = extents(op);
        let (table, target) = (memory.source::<f32>(op.args[0]), memory.target::<f32>(op.out));
        for (row, &index) in memory.read::<f32>(op.args[1], rows).iter().enumerate() {
            let index = if index < 0.0 { index + depth as f32 } else { index };
            let index = (index as usize).min(depth - 1);
            target.add(row * cols).copy_from_nonoverlapping(table.add(index * cols), cols);
        }
    }
}

pub(super) unsafe fn pad(op: &Op, memory: Memory, _: usize, _: usize) {
    // SAFETY: the caller's promise. The flag gives the size of the spans' elements.
    unsafe {
        if op.flags & flags::LEVELS == 0 {
            pad_with(op, memory, op.params[0])
        } else {
            pad_with(op, memory, 0i16)
        }
    }
}

unsafe fn pad_with<T: Copy>(op: &Op, memory: Memory, filling: T) {
    // SAFETY: the margins, the rows and the gaps between them make up the result's span.
    unsafe {
        let (rows, cols, stride) = extents(op);
        let Margins { before, after } = *memory.weights(op.args[1]);
        let (source, mut target) = (memory.source::<T>(op.args[0]), memory.target::<T>(op.out));
        let fill = |target: *mut T, count| {
            core::slice::from_raw_parts_mut(target, count).fill(filling);
            target.add(count)
        };
        for row in 0..rows {
            target = fill(target, if row == 0 { before as usize } else { stride - cols });
            target.copy_from_nonoverlapping(source.add(row * cols), cols);
            target = target.add(cols);
        }
        fill(target, after as usize);
    }
}

pub(super) unsafe fn transpose(op: &Op, memory: Memory, _: usize, _: usize) {
    // SAFETY: each span is `matrices` matrices.
    unsafe {
        let (rows, cols, matrices) = extents(op);
        // The inner loop goes along the longer side: an image may have as few as three channels.
        let (outer, inner, from, to) = if rows < cols {
            (rows, cols, [cols, 1], [1, rows])
        } else {
            (cols, rows, [1, cols], [rows, 1])
        };
        for start in (0..matrices).map(|matrix| matrix * rows * cols) {
            let source = memory.source::<f32>(op.args[0]).add(start);
            let target = memory.target::<f32>(op.out).add(start);
            for i in 0..outer {
                for j in 0..inner {
                    *target.add(i * to[0] + j * to[1]) = *source.add(i * from[0] + j * from[1]);
                }
            }
        }
    }
}
