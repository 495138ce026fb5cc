//! Rotates rows through a model's scratch memory, for benchmarks.

use std::ops::Range;

use anyhow::{Result, ensure};
use rlopt::{AlignedBytes, Model};

use crate::Session;

/// Rows, already in the bytes that the model takes.
pub struct Feed {
    scratch: AlignedBytes,
    /// Each run of inputs that lie side by side in the scratch memory.
    places: Vec<Range<usize>>,
    rows: Vec<u8>,
    next: usize,
}

impl Feed {
    /// There must be at least one row.
    pub fn new<T: Copy + Into<f64>>(model: Model, rows: &[Vec<T>]) -> Result<Self> {
        ensure!(!rows.is_empty(), "there are no rows");
        let mut places: Vec<Range<usize>> = Vec::new();
        for input in model.inputs() {
            let end = input.offset() + input.elements() * input.element_type().size();
            match places.last_mut() {
                Some(last) if last.end == input.offset() => last.end = end,
                _ => places.push(input.offset()..end),
            }
        }
        let (mut session, mut bytes) = (Session::new(model), Vec::new());
        for row in rows {
            let scratch = session.set(row)?;
            places.iter().for_each(|place| bytes.extend(&scratch[place.clone()]));
        }
        Ok(Self {
            scratch: AlignedBytes::zeroed(model.scratch_size()),
            places,
            rows: bytes,
            next: 0,
        })
    }

    /// The scratch memory, with the next row in it.
    #[inline]
    pub fn advance(&mut self) -> &mut [u8] {
        if self.next == self.rows.len() {
            self.next = 0;
        }
        for place in &self.places {
            self.scratch[place.clone()].copy_from_slice(&self.rows[self.next..][..place.len()]);
            self.next += place.len();
        }
        &mut self.scratch
    }
}
