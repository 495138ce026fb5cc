//! Recurrent layers. What the inputs add to the gates is computed before, for all steps at once.
//!
//! The working memory holds the state, a second vector, and then the gates. Each of these is padded
//! to whole panels, whose spare lanes never reach a result.

use super::{Kernel, Memory, Step, extents, keep_rolled};
use crate::format::{Cell, GATE_BLOCK, Op, PANEL, flags};
use crate::math;
use crate::simd::scalar::Scalar;
use crate::simd::{Floats, Set, Simd};

/// The vectors of the working memory. The second is an LSTM's cell state, or the state of a GRU
/// after its reset.
const STATE: usize = 0;
const SECOND: usize = 1;
const GATES: usize = 2;

pub(super) fn choose<S: Simd>() -> Step {
    if const { S::FUSED_BLOCKING.row_vectors > 0 } {
        S::call::<Steps>
    } else {
        Scalar::call::<Steps>
    }
}

/// One of the vectors of the working memory.
#[inline(always)]
fn vector(op: &Op, memory: Memory, index: usize) -> *mut f32 {
    memory
        .target::<f32>(op.args[3])
        .wrapping_add(index * (op.cols as usize).next_multiple_of(PANEL))
}

struct Steps;

impl<S: Simd> Kernel<S> for Steps {
    #[inline(always)]
    unsafe fn run(simd: S, op: &Op, memory: Memory, _: usize, _: usize) {
        let (f, Some(cell)) = (simd.floats(), Cell::from_code(op.variant)) else { return };
        // SAFETY: the working memory has these vectors, and the inputs have a panel to spare.
        unsafe {
            let (steps, units, _) = extents(op);
            let (state, second) = (vector(op, memory, STATE), vector(op, memory, SECOND));
            let gate = |index| vector(op, memory, GATES + index);
            let result = |step| memory.target::<f32>(op.out).add(step * units);
            // Sets a vector to a function of those that are named, a register at a time.
            macro_rules! set {
                ($out:expr, |$($name:ident),*| $value:expr) => {
                    for at in (0..units).step_by(S::Floats::LANES) {
                        $(let $name = f.load($name.add(at));)*
                        f.store($out.add(at), $value);
                        keep_rolled();
                    }
                };
            }
            for index in 0..cell.states() {
                let given = memory.source::<f32>(op.args[1]).add(index * units);
                vector(op, memory, index).copy_from_nonoverlapping(given, units);
            }

            for index in 0..steps {
                let step = if op.flags & flags::REVERSE == 0 { index } else { steps - 1 - index };
                let inputs = memory.source::<f32>(op.args[0]).add(step * cell.gates() * units);
                let is_gru = matches!(cell, Cell::Gru | Cell::GruResetAfter);
                // The last gate has a tanh, and the others a sigmoid.
                let last = cell.gates() - 1;
                let (new, new_input) = (gate(last), inputs.add(last * units));

                S::call::<Product>(op, memory, STATE, index % 2);
                for index in 0..last {
                    let (sum, input) = (gate(index), inputs.add(index * units));
                    set!(gate(index), |sum, input| f.add(sum, input));
                }
                S::call::<Activate<false>>(op, memory, GATES, last);
                let reset = gate(1);
                if cell == Cell::Gru {
                    set!(second, |reset, state| f.mul(reset, state));
                    S::call::<Product>(op, memory, SECOND, index % 2);
                } else if is_gru {
                    set!(gate(last), |reset, new| f.mul(reset, new));
                }
                set!(gate(last), |new, new_input| f.add(new, new_input));
                if cell == Cell::Relu {
                    set!(gate(last), |new| f.max(f.splat(0.0), new));
                } else {
                    S::call::<Activate<true>>(op, memory, GATES + last, 1);
                }

                if is_gru {
                    let (update, old) = (gate(0), state);
                    set!(state, |update, old, new| {
                        let renewed = f.add(f.splat(1.0), f.mul(update, f.splat(-1.0)));
                        f.add(f.mul(renewed, new), f.mul(update, old))
                    });
                } else if cell == Cell::Lstm {
                    let (input, output, forget, old) = (gate(0), gate(1), gate(2), second);
                    set!(second, |input, forget, old, new| {
                        f.clamp(f.add(f.mul(forget, old), f.mul(input, new)), op.params)
                    });
                    set!(new, |second| second);
                    S::call::<Activate<true>>(op, memory, GATES + last, 1);
                    set!(state, |output, new| f.mul(output, new));
                } else {
                    set!(state, |new| new);
                }
                result(step).copy_from_nonoverlapping(state, units);
            }
            if cell == Cell::Lstm {
                result(steps).copy_from_nonoverlapping(second, units);
            }
        }
    }
}

/// Writes the product of the vector `input` with its matrix to the gates. A sum starts as the bias,
/// and the odd units go to a second sum, because each addition waits for the one before it.
///
/// Every other step takes the blocks backwards, and so starts with those that are still cached.
struct Product;

impl<S: Simd> Kernel<S> for Product {
    #[inline(always)]
    unsafe fn run(simd: S, op: &Op, memory: Memory, input: usize, backwards: usize) {
        const VECTORS: usize = 4;
        let (f, Some(cell)) = (simd.floats(), Cell::from_code(op.variant)) else { return };
        // SAFETY: the matrices are whole blocks, and the gates have a block to spare.
        unsafe {
            let (units, lanes) = (extents(op).1, S::Floats::LANES);
            let [first, second] = cell.matrices();
            let (skipped, gates) = if input == STATE { (0, first) } else { (first, second) };
            let matrix = memory.weights::<f32>(op.args[2]).add(Cell::matrix_size(skipped, units));
            let (input, out) = (vector(op, memory, input), vector(op, memory, GATES + skipped));
            let parts = Cell::matrix_width(gates, units) / (VECTORS * lanes);
            for part in 0..parts {
                let column = VECTORS * lanes * if backwards == 0 { part } else { parts - 1 - part };
                let block = column / GATE_BLOCK * GATE_BLOCK;
                let bias = matrix.add(block * (1 + units) + column % GATE_BLOCK);
                let (mut even, mut odd) = ([f.splat(0.0); VECTORS], [f.splat(0.0); VECTORS]);
                unrolled!(t < VECTORS, { even[t] = f.load(bias.add(t * lanes)) });
                macro_rules! add_unit {
                    ($sums:ident, $unit:expr) => {
                        let (value, weights) =
                            (f.splat(*input.add($unit)), bias.add((1 + $unit) * GATE_BLOCK));
                        unrolled!(t < VECTORS, {
                            $sums[t] = f.mul_add(value, f.load(weights.add(t * lanes)), $sums[t])
                        });
                    };
                }
                for pair in 0..units / 2 {
                    add_unit!(even, 2 * pair);
                    add_unit!(odd, 2 * pair + 1);
                    keep_rolled();
                }
                if units % 2 == 1 {
                    add_unit!(even, units - 1);
                }
                unrolled!(t < VECTORS, {
                    f.store(out.add(column + t * lanes), f.add(even[t], odd[t]))
                });
            }
        }
    }
}

/// Applies a tanh or a sigmoid to `count` vectors from the `first` on.
struct Activate<const TANH: bool>;

impl<S, const TANH: bool> Kernel<S> for Activate<TANH> {
    #[inline(always)]
    unsafe fn run(_: S, op: &Op, memory: Memory, first: usize, count: usize) {
        let panels = vector(op, memory, first).cast::<[f32; PANEL]>();
        for index in 0..count * (op.cols as usize).div_ceil(PANEL) {
            // SAFETY: the vectors are whole panels of the working memory.
            for x in unsafe { &mut *panels.add(index) } {
                *x = if TANH { math::tanh(*x) } else { math::sigmoid(*x) };
            }
            keep_rolled();
        }
    }
}
