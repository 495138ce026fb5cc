//! From scores to a decision.

use crate::deliver;
use crate::status::*;

/// # Safety
///
/// `scores` is null or points to `count` floats.
unsafe fn floats<'a>(scores: *const f32, count: usize) -> Result<&'a [f32], rlopt_status> {
    // SAFETY: the caller's promise.
    (!scores.is_null())
        .then(|| unsafe { core::slice::from_raw_parts(scores, count) })
        .ok_or(RLOPT_ERROR_ARGUMENT)
}

/// The index of the largest score, and the first of equals. NaNs are passed over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_argmax(
    scores: *const f32,
    count: usize,
    index: *mut usize,
) -> rlopt_status {
    // SAFETY: the caller's pointers are valid.
    unsafe { deliver(index, || rlopt::argmax(floats(scores, count)?).ok_or(RLOPT_ERROR_NO_CHOICE)) }
}

/// Draws an index from the softmax of the logits, and advances the state, which starts as any
/// seed. A seed gives the same draws on every CPU. NaN and -INFINITY are never drawn.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_sample(
    logits: *const f32,
    count: usize,
    state: *mut u64,
    index: *mut usize,
) -> rlopt_status {
    // SAFETY: the caller's pointers are valid.
    unsafe {
        deliver(index, || {
            let state = state.as_mut().ok_or(RLOPT_ERROR_ARGUMENT)?;
            let mut next = *state;
            let index =
                rlopt::sample(floats(logits, count)?, &mut next).ok_or(RLOPT_ERROR_NO_CHOICE)?;
            *state = next;
            Ok(index)
        })
    }
}
