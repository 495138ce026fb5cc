//! The C API of the rlopt runtime. `include/rlopt.h` is generated from this crate, and its
//! opening comment, in `cbindgen.toml`, states the conventions that every function follows.
//!
//! Every function is `extern "C"`, so a panic, which would be a bug, aborts instead of unwinding
//! into the caller.

#![no_std]
#![allow(non_camel_case_types)]
#![expect(clippy::missing_safety_doc, reason = "the header states the rules once")]

#[cfg(not(feature = "freestanding"))]
extern crate std;

#[cfg(unix)]
mod advisor;
mod choose;
mod kernels;
#[cfg(unix)]
mod mapping;
mod model;
mod status;
mod tensor;

use core::ffi::{CStr, c_char};

#[cfg(unix)]
pub use advisor::*;
pub use choose::*;
pub use kernels::*;
pub use model::*;
pub use status::*;
pub use tensor::*;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn rlopt_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// # Safety
///
/// `string` is null or NUL-terminated.
unsafe fn c_str<'a>(string: *const c_char) -> Result<&'a CStr, rlopt_status> {
    // SAFETY: the caller's promise.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }).ok_or(RLOPT_ERROR_ARGUMENT)
}

/// Stores a result through an output pointer.
///
/// # Safety
///
/// `out` is null or writable.
unsafe fn deliver<T>(
    out: *mut T,
    result: impl FnOnce() -> Result<T, rlopt_status>,
) -> rlopt_status {
    if out.is_null() {
        return RLOPT_ERROR_ARGUMENT;
    }
    // SAFETY: the caller's promise.
    result().map(|value| unsafe { out.write(value) }).err().unwrap_or(RLOPT_OK)
}

#[cfg(feature = "freestanding")]
#[panic_handler]
fn abort(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
