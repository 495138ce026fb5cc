//! Walks the windows of a convolution or a pooling, a block of pixels at a time.

use super::{Memory, extents};
use crate::format::{Op, Sweep};

/// A pixel of the result: where its window starts in the input, and its own index.
#[derive(Clone, Copy)]
pub(super) struct Pixel {
    pub window: usize,
    pub index: usize,
}

pub(super) struct Windows<'a> {
    /// The distance from a window's start to each of its runs.
    pub taps: &'a [u32],
    sweep: Sweep,
    pixels: usize,
    next: Pixel,
    /// Where the next pixel's line starts in the input, and the pixels that it has left.
    line: usize,
    left_in_line: u32,
}

impl<'a> Windows<'a> {
    /// # Safety
    ///
    /// The operation is a validated one with a [`Sweep`].
    #[inline(always)]
    pub unsafe fn new(op: &Op, memory: Memory) -> Self {
        // SAFETY: the caller's promise. There is at least one tap.
        unsafe {
            core::hint::assert_unchecked(op.variant > 0);
            let sweep: Sweep = *memory.weights(op.args[1]);
            Self {
                taps: memory.read(op.args[1] + size_of::<Sweep>() as u32, op.variant as usize),
                sweep,
                pixels: extents(op).0,
                next: Pixel { window: 0, index: 0 },
                line: 0,
                left_in_line: sweep.width,
            }
        }
    }

    /// The next `R` pixels. The last block repeats its last pixel to be full, so that no kernel
    /// needs code for a remainder.
    #[inline(always)]
    pub fn block<const R: usize>(&mut self) -> Option<[Pixel; R]> {
        if self.next.index >= self.pixels {
            return None;
        }
        let (first, step) = (self.next, self.sweep.pixel_step as usize);
        if self.left_in_line as usize > R {
            self.left_in_line -= R as u32;
            self.next = Pixel { window: first.window + R * step, index: first.index + R };
            return Some(core::array::from_fn(|r| Pixel {
                window: first.window + r * step,
                index: first.index + r,
            }));
        }
        let mut block = [first; R];
        let mut pixel = first;
        for place in &mut block {
            if self.next.index < self.pixels {
                pixel = self.next;
                self.advance();
            }
            *place = pixel;
        }
        Some(block)
    }

    #[inline(always)]
    fn advance(&mut self) {
        self.next.index += 1;
        self.next.window = self.next.window.wrapping_add(self.sweep.pixel_step as usize);
        self.left_in_line -= 1;
        if self.left_in_line == 0 {
            self.line = self.line.wrapping_add(self.sweep.line_step as usize);
            (self.next.window, self.left_in_line) = (self.line, self.sweep.width);
        }
    }
}
