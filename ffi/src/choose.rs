//! From scores to a decision.

use core::ffi::c_void;
use core::slice::{from_raw_parts, from_raw_parts_mut};

use crate::deliver;
use crate::model::{model_of, rlopt_model};
use crate::status::*;
use crate::tensor::*;

/// # Safety
///
/// `scores` is null or points to `count` floats.
unsafe fn floats<'a>(scores: *const f32, count: usize) -> Result<&'a [f32], rlopt_status> {
    // SAFETY: the caller's promise.
    (!scores.is_null())
        .then(|| unsafe { from_raw_parts(scores, count) })
        .ok_or(RLOPT_ERROR_ARGUMENT)
}

/// Runs a model on raw features, and gives the index of its largest score. The features are the
/// elements of all inputs in the model's order, so the inputs must have one type. They may not lie
/// in the scratch memory. The scores are the output "logits", or else the first output of floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_model_decide(
    model: *const rlopt_model,
    r#type: rlopt_type,
    features: *const c_void,
    count: usize,
    scratch: *mut c_void,
    size: usize,
    decision: *mut usize,
) -> rlopt_status {
    if features.is_null() || scratch.is_null() {
        return RLOPT_ERROR_ARGUMENT;
    }
    // SAFETY: the caller's pointers are valid, and no other thread uses this scratch memory.
    unsafe {
        deliver(decision, || {
            let model = model_of(model)?;
            let scratch = from_raw_parts_mut(scratch.cast(), size.min(model.scratch_size()));
            let size = match r#type {
                RLOPT_TYPE_U8 | RLOPT_TYPE_I8 => 1,
                RLOPT_TYPE_F32 | RLOPT_TYPE_I32 => 4,
                _ => 8,
            };
            // Features that do not fit in the scratch memory cannot be the model's.
            let bytes = count.checked_mul(size).filter(|&bytes| bytes <= model.scratch_size());
            let features = from_raw_parts(features.cast(), bytes.ok_or(RLOPT_ERROR_FEATURES)?);
            let decision = model.decide_on_bytes(r#type as u32, features, scratch);
            decision.map_err(status_of)?.ok_or(RLOPT_ERROR_NO_CHOICE)
        })
    }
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
