//! The checks of dense layers, look-ups and functions of elements.

use super::require;
use super::spans::Access::*;
use super::spans::Spans;
use super::tables::Reader;
use crate::ElementType;
use crate::format::{self, *};

/// It is compiled for each `KIND` apart, so that a program links the checks of no others.
pub(crate) fn check<const KIND: u32>(
    op: &Op,
    spans: &mut Spans,
    tables: &mut Reader,
) -> Option<()> {
    let kind = Kind::from_code(KIND)?;
    let known_flags = match kind {
        Kind::DenseI8 => flags::ROW_SCALES | flags::REQUANTIZE,
        Kind::Quantize => flags::FIXED_SCALE,
        Kind::DenseF32 | Kind::DenseF16 => flags::SPARSE | flags::FUSED,
        Kind::Lookup | Kind::LookupSum => flags::MASKED,
        Kind::Perceptron => flags::MASKED | flags::TABLES,
        Kind::Binary => 0b1111,
        _ => 0,
    };
    require(op.flags & !known_flags == 0)?;

    let [rows, cols, depth] = [op.rows, op.cols, op.depth].map(u64::from);
    let ([a, b, c, d, e], out) = (op.args, op.out);
    let (all, tile, panel) = (rows * cols, TILE as u64, PANEL as u64);
    let tiled = cols.next_multiple_of(tile);
    let has = |flag: u32| op.flags & flag != 0;

    match kind {
        Kind::Import => {
            let from =
                ElementType::from_code(op.variant).filter(|&from| from != ElementType::F32)?;
            require(rows == 1)?;
            spans.add(out, 4, tiled, Write);
            spans.add(a, from.size() as u32, tiled, Read);
        }
        Kind::Export => {
            spans.add(out, ElementType::from_code(op.variant)?.size() as u32, all, Write);
            spans.add(a, 4, all, Read);
        }
        Kind::Lookup => {
            require((1..=MAX_ENTRY as u32).contains(&op.variant))?;
            tables.lookup(op)?;
            let size = all.checked_mul(op.variant.into())?.checked_add(MAX_ENTRY as u64)?;
            spans.add(out, 1, size, Write);
            spans.add(a, 4, rows * depth, Read);
            if has(flags::MASKED) {
                spans.add(e, 4, rows, Read);
            }
        }
        Kind::Quantize => {
            require((1.0..=MAX_LEVEL).contains(&op.params[0]))?;
            spans.add(out, 2, all + tile, Write);
            spans.add(a, 4, all + tile, Read);
            spans.add(b, 4, tiled, Constant);
            if !has(flags::FIXED_SCALE) {
                spans.add(c, 4, rows, Write);
            }
        }
        Kind::DenseF32 | Kind::DenseF16 => {
            let (padded, spare) = if has(flags::FUSED) {
                (cols.next_multiple_of(panel), panel)
            } else {
                (tiled, tile)
            };
            spans.add(out, 4, all + spare, Write);
            spans.add(a, 4, rows * depth + tile, Read);
            spans.add(
                b,
                if kind == Kind::DenseF32 { 4 } else { 2 },
                depth.checked_mul(padded)?,
                Constant,
            );
            spans.add(c, 4, padded, Constant);
        }
        Kind::DenseI8 => {
            let (requantize, quad) = (has(flags::REQUANTIZE), QUAD as u64);
            require(!requantize || op.params.iter().all(|param| param.abs() <= MAX_LEVEL))?;
            spans.add(out, if requantize { 2 } else { 4 }, all + tile, Write);
            spans.add(a, 2, rows * depth + quad, Read);
            spans.add(b, 1, depth.next_multiple_of(quad).checked_mul(tiled)?, Constant);
            spans.add(c, 4, tiled, Constant);
            spans.add(d, 4, tiled, Constant);
            if has(flags::ROW_SCALES) {
                spans.add(e, 4, rows, Read);
            }
        }
        Kind::Unary => {
            format::Unary::from_code(op.variant)?;
            spans.add(out, 4, all, Write);
            spans.add(a, 4, all, Read);
        }
        Kind::Binary => {
            format::Binary::from_code(op.variant)?;
            spans.add(out, 4, all, Write);
            for (operand, address) in [(0, a), (1, b)] {
                let (rows, cols) = flags::operand_shape(op, operand);
                spans.add(address, 4, rows as u64 * cols as u64, Read);
            }
        }
        Kind::Where => {
            spans.add(out, 4, all, Write);
            for address in [a, b, c] {
                spans.add(address, 4, all, Read);
            }
        }
        Kind::Row => {
            let reduces = RowFunction::from_code(op.variant)?.reduces();
            spans.add(out, 4, if reduces { rows } else { all }, Write);
            spans.add(a, 4, all, Read);
        }
        Kind::Copy => {
            require(depth >= cols)?;
            spans.add(out, 4, (rows - 1) * depth + cols, Write);
            spans.add(a, 4, all, Read);
        }
        Kind::Select => {
            tables.select(op)?;
            spans.add(out, 4, cols, Write);
            spans.add(a, 4, depth, Read);
        }
        Kind::Gather => {
            spans.add(out, 4, all, Write);
            spans.add(a, 4, depth * cols, Read);
            spans.add(b, 4, rows, Read);
        }
        Kind::MatMul => {
            spans.add(out, 4, all, Write);
            spans.add(a, 4, rows * depth, Read);
            spans.add(b, 4, depth * cols, Read);
        }
        Kind::Perceptron => {
            let panels = tables.perceptron(op)?;
            let at_once = if rows < TALL as u64 { 1 } else { TALL as u64 };
            spans.add(out, 4, all + panel, Write);
            spans.add(a, if has(flags::TABLES) { 8 } else { 4 }, rows * depth + panel, Read);
            spans.add(c, 4, u64::from(panels) * 2 * panel, Constant);
            spans.add(d, 4, u64::from(op.pitch / 4) * at_once, Write);
            if has(flags::MASKED) {
                spans.add(e, 4, rows, Read);
            }
        }
        Kind::LookupSum => {
            tables.lookup_sum(op)?;
            spans.add(out, 4, rows + panel, Write);
            spans.add(a, 4, depth + panel, Read);
            if has(flags::MASKED) {
                spans.add(e, 4, rows + panel, Read);
            }
        }
        Kind::Decide => {
            spans.add(out, 8, rows, Write);
            spans.add(a, 4, all, Read);
        }
        _ => return None,
    }
    Some(())
}
