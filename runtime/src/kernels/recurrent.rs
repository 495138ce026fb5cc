//! Recurrent layers. What the inputs add to the gates is computed before, for all steps at once.
//!
//! For each sequence that is under way, the working memory holds the state, a second vector, and
//! then the gates. Each of these is padded to whole panels, whose spare lanes never reach a result.

use super::{Kernel, Memory, Step, extents, keep_rolled};
use crate::format::{Cell, GATE_BLOCK, Op, PANEL, SEQUENCES, flags};
use crate::math;
use crate::simd::scalar::Scalar;
use crate::simd::{Floats, Simd};

/// The vectors of a sequence's working memory. The second is an LSTM's cell state, or the state of a
/// GRU after its reset.
const STATE: usize = 0;
const SECOND: usize = 1;
const GATES: usize = 2;

pub(super) fn choose<S: Simd>() -> Step {
    if const { S::FUSED_BLOCKING.row_vectors > 0 } {
        whole_layer::<S>
    } else {
        whole_layer::<Scalar>
    }
}

/// The address of one of the vectors of a sequence's working memory.
#[inline(always)]
fn vector(op: &Op, cell: Cell, sequence: usize, index: usize) -> u32 {
    let units = op.cols as usize;
    op.args[3]
        + 4 * (sequence * cell.work_size(units) + index * units.next_multiple_of(PANEL)) as u32
}

unsafe fn whole_layer<S: Simd>(op: &Op, memory: Memory, _: usize, _: usize) {
    let product: Step = match op.depth {
        1 => S::call::<Product<1, 4>>,
        _ if const { S::Floats::LANES == PANEL } => S::call::<Product<SEQUENCES, 4>>,
        _ => S::call::<Product<SEQUENCES, 2>>,
    };
    // SAFETY: the caller's promise.
    unsafe { all_steps(op, memory, [product, S::call::<Gates>, S::call::<Update>]) }
}

#[inline(never)]
unsafe fn all_steps(op: &Op, memory: Memory, [product, gates, update]: [Step; 3]) {
    let Some(cell) = Cell::from_code(op.variant) else { return };
    // SAFETY: the caller's promise. Each vector lies within one of the operation's spans.
    unsafe {
        let (steps, units, batch) = extents(op);
        let work = |own, index| memory.target::<f32>(vector(op, cell, own, index));
        for first in (0..batch).step_by(SEQUENCES) {
            let sequences = 0..SEQUENCES.min(batch - first);
            let result = |own: usize, row: usize| {
                memory
                    .target::<f32>(op.out)
                    .add(((first + own) * (steps + cell.states() - 1) + row) * units)
            };
            for own in sequences.clone() {
                for index in 0..cell.states() {
                    let given = memory
                        .source::<f32>(op.args[1])
                        .add(((first + own) * cell.states() + index) * units);
                    work(own, index).copy_from_nonoverlapping(given, units);
                }
            }
            for index in 0..steps {
                let step = if op.flags & flags::REVERSE == 0 { index } else { steps - 1 - index };
                let inputs = |own: usize| ((first + own) * steps + step) * cell.gates() * units;
                product(op, memory, STATE, index % 2);
                for own in sequences.clone() {
                    gates(op, memory, own, inputs(own));
                }
                if cell == Cell::Gru {
                    product(op, memory, SECOND, index % 2);
                }
                for own in sequences.clone() {
                    update(op, memory, own, inputs(own));
                    result(own, step).copy_from_nonoverlapping(work(own, STATE), units);
                }
            }
            for own in sequences.filter(|_| cell == Cell::Lstm) {
                result(own, steps).copy_from_nonoverlapping(work(own, SECOND), units);
            }
        }
    }
}

/// Sets the vector `$out` to a function of those that are named, a register at a time.
macro_rules! set {
    ($f:ident, $units:ident, $out:expr, |$($name:ident),*| $value:expr) => {
        for at in (0..$units).step_by(S::Floats::LANES) {
            $(let $name = $f.load($name.add(at));)*
            $f.store($out.add(at), $value);
            keep_rolled();
        }
    };
}

/// Finishes the gates that have a sigmoid, which are all but the last, and applies a reset gate.
/// The numbers are the sequence, and the first element of its inputs.
struct Gates;

impl<S: Simd> Kernel<S> for Gates {
    #[inline(always)]
    unsafe fn run(simd: S, op: &Op, memory: Memory, sequence: usize, inputs: usize) {
        let (f, Some(cell)) = (simd.floats(), Cell::from_code(op.variant)) else { return };
        // SAFETY: the working memory has these vectors, and the inputs have a panel to spare.
        unsafe {
            let (units, last) = (op.cols as usize, cell.gates() - 1);
            let work = |index| memory.target::<f32>(vector(op, cell, sequence, index));
            for gate in 0..last {
                let (sum, input) = (
                    work(GATES + gate),
                    memory.source::<f32>(op.args[0]).add(inputs + gate * units),
                );
                set!(f, units, work(GATES + gate), |sum, input| f.add(sum, input));
            }
            S::call::<Activate<false>>(
                op,
                memory,
                vector(op, cell, sequence, GATES) as usize,
                last,
            );
            let (from, to) = match cell {
                Cell::Gru => (STATE, SECOND),
                Cell::GruResetAfter => (GATES + last, GATES + last),
                _ => return,
            };
            let (reset, recalled) = (work(GATES + 1), work(from));
            set!(f, units, work(to), |reset, recalled| f.mul(reset, recalled));
        }
    }
}

/// Finishes the last gate, and computes the new state. The numbers are as for [`Gates`].
struct Update;

impl<S: Simd> Kernel<S> for Update {
    #[inline(always)]
    unsafe fn run(simd: S, op: &Op, memory: Memory, sequence: usize, inputs: usize) {
        let (f, Some(cell)) = (simd.floats(), Cell::from_code(op.variant)) else { return };
        // SAFETY: the working memory has these vectors, and the inputs have a panel to spare.
        unsafe {
            let (units, last) = (op.cols as usize, cell.gates() - 1);
            let work = |index| memory.target::<f32>(vector(op, cell, sequence, index));
            let tanh = || {
                S::call::<Activate<true>>(
                    op,
                    memory,
                    vector(op, cell, sequence, GATES + last) as usize,
                    1,
                )
            };
            let (new, input) =
                (work(GATES + last), memory.source::<f32>(op.args[0]).add(inputs + last * units));
            set!(f, units, work(GATES + last), |new, input| f.add(new, input));
            if cell != Cell::Relu {
                tanh();
            }
            match cell {
                Cell::Plain => work(STATE).copy_from_nonoverlapping(new, units),
                Cell::Relu => set!(f, units, work(STATE), |new| f.max(f.splat(0.0), new)),
                Cell::Gru | Cell::GruResetAfter => {
                    let (update, old) = (work(GATES), work(STATE));
                    set!(f, units, work(STATE), |update, old, new| {
                        let renewed = f.add(f.splat(1.0), f.mul(update, f.splat(-1.0)));
                        f.add(f.mul(renewed, new), f.mul(update, old))
                    });
                }
                Cell::Lstm => {
                    let (input, output, forget, kept) =
                        (work(GATES), work(GATES + 1), work(GATES + 2), work(SECOND));
                    set!(f, units, work(SECOND), |input, forget, kept, new| {
                        f.clamp(f.add(f.mul(forget, kept), f.mul(input, new)), op.params)
                    });
                    set!(f, units, work(GATES + last), |kept| kept);
                    tanh();
                    set!(f, units, work(STATE), |output, new| f.mul(output, new));
                }
            }
        }
    }
}

/// For `R` sequences, writes the product of the vector `input` with its matrix to the gates, `T`
/// registers at a time. A sum starts as the bias. For a single sequence the odd units go to a second
/// sum, because each addition waits for the one before it.
///
/// Every other step takes the blocks backwards, and so starts with those that are still cached.
struct Product<const R: usize, const T: usize>;

impl<S: Simd, const R: usize, const T: usize> Kernel<S> for Product<R, T> {
    #[inline(always)]
    unsafe fn run(simd: S, op: &Op, memory: Memory, input: usize, backwards: usize) {
        let (f, Some(cell)) = (simd.floats(), Cell::from_code(op.variant)) else { return };
        // SAFETY: the matrices are whole blocks, and the gates have a block to spare. A batch has
        // working memory for `SEQUENCES`, however many are left.
        unsafe {
            let (units, lanes) = (extents(op).1, S::Floats::LANES);
            let [first, second] = cell.matrices();
            let (skipped, gates) = if input == STATE { (0, first) } else { (first, second) };
            let matrix = memory.weights::<f32>(op.args[2]).add(Cell::matrix_size(skipped, units));
            let [input, out] =
                [input, GATES + skipped].map(|it| memory.target::<f32>(vector(op, cell, 0, it)));
            let (pitch, parts) =
                (cell.work_size(units), Cell::matrix_width(gates, units) / (T * lanes));
            for part in 0..parts {
                let column = T * lanes * if backwards == 0 { part } else { parts - 1 - part };
                let bias = matrix
                    .add(column / GATE_BLOCK * GATE_BLOCK * (1 + units) + column % GATE_BLOCK);
                let mut sums = [[f.splat(0.0); T]; R];
                unrolled!(r < R, {
                    unrolled!(t < T, { sums[r][t] = f.load(bias.add(t * lanes)) });
                });
                macro_rules! add_unit {
                    ($sums:ident, $unit:expr) => {
                        unrolled!(t < T, {
                            let weights = f.load(bias.add((1 + $unit) * GATE_BLOCK + t * lanes));
                            unrolled!(r < R, {
                                $sums[r][t] = f.mul_add(
                                    f.splat(*input.add(r * pitch + $unit)),
                                    weights,
                                    $sums[r][t],
                                )
                            });
                        })
                    };
                }
                let mut done = 0;
                if R == 1 {
                    let mut odd = [[f.splat(0.0); T]; R];
                    while done + 1 < units {
                        add_unit!(sums, done);
                        add_unit!(odd, done + 1);
                        done += 2;
                        keep_rolled();
                    }
                    unrolled!(t < T, { sums[0][t] = f.add(sums[0][t], odd[0][t]) });
                }
                for unit in done..units {
                    add_unit!(sums, unit);
                    keep_rolled();
                }
                unrolled!(r < R, {
                    unrolled!(t < T, {
                        f.store(out.add(r * pitch + column + t * lanes), sums[r][t])
                    });
                });
            }
        }
    }
}

/// Applies a tanh or a sigmoid to `count` vectors of the working memory, from an address on.
struct Activate<const TANH: bool>;

impl<S, const TANH: bool> Kernel<S> for Activate<TANH> {
    #[inline(always)]
    unsafe fn run(_: S, op: &Op, memory: Memory, address: usize, count: usize) {
        let panels = memory.target::<[f32; PANEL]>(address as u32);
        for index in 0..count * (op.cols as usize).div_ceil(PANEL) {
            // SAFETY: the vectors are whole panels of the working memory.
            for x in unsafe { &mut *panels.add(index) } {
                *x = if TANH { math::tanh(*x) } else { math::sigmoid(*x) };
            }
            keep_rolled();
        }
    }
}
