//! Finding inputs and outputs.

use core::ffi::c_char;

use rlopt::Tensor;

use crate::model::{model_of, rlopt_model};
use crate::status::*;
use crate::{c_str, deliver};

/// The type of a tensor's elements: an RLOPT_TYPE_ code.
pub type rlopt_type = i32;

/// float
pub const RLOPT_TYPE_F32: rlopt_type = 1;
/// double
pub const RLOPT_TYPE_F64: rlopt_type = 2;
/// int32_t
pub const RLOPT_TYPE_I32: rlopt_type = 3;
/// int64_t
pub const RLOPT_TYPE_I64: rlopt_type = 4;
/// uint8_t, also for booleans
pub const RLOPT_TYPE_U8: rlopt_type = 5;
/// int8_t
pub const RLOPT_TYPE_I8: rlopt_type = 6;

/// An input or an output.
#[repr(C)]
pub struct rlopt_tensor {
    /// Its name.
    pub name: *const c_char,
    /// The type of its elements.
    pub r#type: rlopt_type,
    /// The number of dimensions.
    pub rank: u32,
    /// The dimensions. Elements are in row-major order.
    pub shape: *const u32,
    /// The number of elements, at least one.
    pub elements: usize,
    /// Where the elements start in the scratch memory, in bytes.
    pub offset: usize,
}

fn describe(tensor: Option<Tensor>) -> Result<rlopt_tensor, rlopt_status> {
    let tensor = tensor.ok_or(RLOPT_ERROR_NOT_FOUND)?;
    Ok(rlopt_tensor {
        name: tensor.c_name().as_ptr(),
        r#type: tensor.element_type() as rlopt_type,
        rank: tensor.shape().len() as u32,
        shape: tensor.shape().as_ptr(),
        elements: tensor.elements(),
        offset: tensor.offset(),
    })
}

/// Finds an input by name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_model_input(
    model: *const rlopt_model,
    name: *const c_char,
    tensor: *mut rlopt_tensor,
) -> rlopt_status {
    // SAFETY: the caller's pointers are valid.
    unsafe {
        deliver(tensor, || {
            let name = c_str(name)?;
            describe(model_of(model)?.inputs().find(|input| input.c_name() == name))
        })
    }
}

/// Finds an output by name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_model_output(
    model: *const rlopt_model,
    name: *const c_char,
    tensor: *mut rlopt_tensor,
) -> rlopt_status {
    // SAFETY: the caller's pointers are valid.
    unsafe {
        deliver(tensor, || {
            let name = c_str(name)?;
            describe(model_of(model)?.outputs().find(|output| output.c_name() == name))
        })
    }
}

/// The input at an index. Past the last one, RLOPT_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_model_input_at(
    model: *const rlopt_model,
    index: usize,
    tensor: *mut rlopt_tensor,
) -> rlopt_status {
    // SAFETY: the caller's pointers are valid.
    unsafe { deliver(tensor, || describe(model_of(model)?.inputs().nth(index))) }
}

/// The output at an index. Past the last one, RLOPT_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rlopt_model_output_at(
    model: *const rlopt_model,
    index: usize,
    tensor: *mut rlopt_tensor,
) -> rlopt_status {
    // SAFETY: the caller's pointers are valid.
    unsafe { deliver(tensor, || describe(model_of(model)?.outputs().nth(index))) }
}
