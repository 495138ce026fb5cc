//! The checks of the operations on images, and of recurrent layers.

use super::require;
use super::spans::Access::*;
use super::spans::Spans;
use super::tables::Reader;
use crate::format::*;

/// Whether the bounds in `params` keep a result within the range of levels.
fn clamps_to_levels(op: &Op) -> bool {
    op.params.iter().all(|param| param.abs() <= MAX_LEVEL)
}

/// For the operations that have a [`Sweep`].
pub(crate) fn window(op: &Op, spans: &mut Spans, tables: &mut Reader) -> Option<()> {
    let [input, sweep, weights, bias, last] = op.args;
    let [rows, cols, depth, tap_count] = [op.rows, op.cols, op.depth, op.variant].map(u64::from);
    let &Sweep { width, pixel_step, line_step } = tables.read(sweep, 1)?.first()?;
    let taps: &[u32] = tables.read(sweep.checked_add(size_of::<Sweep>() as u32)?, op.variant)?;
    require(op.rows.checked_rem(width)? == 0)?;
    let last_window = (op.rows / width - 1)
        .checked_mul(line_step)?
        .checked_add((width - 1).checked_mul(pixel_step)?)?;
    let last_run = u64::from(last_window) + u64::from(*taps.iter().max()?);

    let (kind, panel) = (Kind::from_code(op.kind)?, PANEL as u64);
    let padded = cols.next_multiple_of(panel);
    // The bytes of an input and of a weight, the elements that are read of a run, and the weights
    // that a run has for each channel of the result.
    let (known_flags, input_size, weight_size, run, run_weights) = match kind {
        Kind::Conv => (flags::RESIDUAL, 4, 4, depth, depth),
        Kind::ConvI8 => {
            let quads = depth.next_multiple_of(QUAD as u64);
            (flags::REQUANTIZE, 2, 1, quads, quads)
        }
        Kind::Depthwise => (0, 4, 4, padded, 1),
        Kind::DepthwiseI8 => (flags::REQUANTIZE, 2, 2, padded, 1),
        Kind::Pool => (flags::MAXIMUM, 4, 0, padded, 0),
        _ => return None,
    };
    require(op.flags & !known_flags == 0)?;
    let writes_levels = op.flags & flags::REQUANTIZE != 0;
    require(!writes_levels || clamps_to_levels(op))?;
    spans.add(op.out, if writes_levels { 2 } else { 4 }, rows * cols + panel, Write);
    spans.add(input, input_size, last_run + run, Read);
    if kind != Kind::Pool {
        spans.add(
            weights,
            weight_size,
            tap_count.checked_mul(run_weights)?.checked_mul(padded)?,
            Constant,
        );
        spans.add(bias, 4, padded, Constant);
    }
    match kind {
        Kind::ConvI8 | Kind::DepthwiseI8 => spans.add(last, 4, padded, Constant),
        Kind::Conv if op.flags != 0 => spans.add(last, 4, rows * cols + panel, Read),
        _ => {}
    }
    Some(())
}

/// For the operations that bring an image into the form that a window needs.
pub(crate) fn image(op: &Op, spans: &mut Spans, tables: &mut Reader) -> Option<()> {
    let [rows, cols, depth] = [op.rows, op.cols, op.depth].map(u64::from);
    let ([a, b, factors, ..], all) = (op.args, rows * cols);
    match Kind::from_code(op.kind)? {
        Kind::Levels => {
            let function = LevelFunction::from_code(op.variant)?;
            require(op.flags == 0 && clamps_to_levels(op))?;
            let size = |has_floats| if function == has_floats { 4 } else { 2 };
            let padded = all.next_multiple_of(PANEL as u64);
            spans.add(op.out, size(LevelFunction::Dequantize), padded, Write);
            spans.add(a, size(LevelFunction::Quantize), padded, Read);
            spans.add(factors, 4, 2, Constant);
            if function == LevelFunction::Add {
                spans.add(b, 2, padded, Read);
            }
        }
        Kind::Pad => {
            let &Margins { before, after } = tables.read(b, 1)?.first()?;
            require(op.flags & !flags::LEVELS == 0 && depth >= cols)?;
            let size = if op.flags == 0 { 4 } else { 2 };
            let around = u64::from(before) + u64::from(after);
            spans.add(op.out, size, ((rows - 1) * depth + cols).checked_add(around)?, Write);
            spans.add(a, size, all, Read);
        }
        Kind::Transpose => {
            require(op.flags == 0)?;
            spans.add(op.out, 4, all.checked_mul(depth)?, Write);
            spans.add(a, 4, all * depth, Read);
        }
        _ => return None,
    }
    Some(())
}

pub(crate) fn recurrent(op: &Op, spans: &mut Spans, _: &mut Reader) -> Option<()> {
    let ([inputs, state, weights, work, _], cell) = (op.args, Cell::from_code(op.variant)?);
    require(op.flags & !flags::REVERSE == 0 && op.cols <= MAX_UNITS)?;
    let ([steps, batch], units) = ([op.rows, op.depth].map(u64::from), op.cols as usize);
    let [first, second] = cell.matrices().map(|gates| Cell::matrix_size(gates, units));
    let of_batch = |vectors: u64| (vectors * units as u64).checked_mul(batch);
    spans.add(op.out, 4, of_batch(steps + cell.states() as u64 - 1)?, Write);
    spans.add(inputs, 4, of_batch(steps * cell.gates() as u64)?.checked_add(PANEL as u64)?, Read);
    spans.add(state, 4, of_batch(cell.states() as u64)?, Read);
    spans.add(weights, 4, (first + second) as u64, Constant);
    spans.add(
        work,
        4,
        (cell.work_size(units) * if batch == 1 { 1 } else { SEQUENCES }) as u64,
        Write,
    );
    Some(())
}
