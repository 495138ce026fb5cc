//! Status codes. A number is never reused.

use core::ffi::{CStr, c_char};

use rlopt::Error;

/// The result of a call: RLOPT_OK or an RLOPT_ERROR_ code. Later versions may add codes.
pub type rlopt_status = i32;

/// Success.
pub const RLOPT_OK: rlopt_status = 0;
/// A pointer is null, or the model is not loaded.
pub const RLOPT_ERROR_ARGUMENT: rlopt_status = 1;
/// The file could not be opened or mapped; errno says why.
pub const RLOPT_ERROR_IO: rlopt_status = 2;
/// The bytes are not a .rlopt file.
pub const RLOPT_ERROR_NOT_A_MODEL: rlopt_status = 3;
/// This library does not read the file's format version.
pub const RLOPT_ERROR_VERSION: rlopt_status = 4;
/// The file is shorter than its header says.
pub const RLOPT_ERROR_TRUNCATED: rlopt_status = 5;
/// The file is longer than its header says.
pub const RLOPT_ERROR_TRAILING_BYTES: rlopt_status = 6;
/// The contents do not match the checksum.
pub const RLOPT_ERROR_CHECKSUM: rlopt_status = 7;
/// A table or an operation in the file is invalid.
pub const RLOPT_ERROR_MALFORMED: rlopt_status = 8;
/// The model is past a limit of the format.
pub const RLOPT_ERROR_TOO_LARGE: rlopt_status = 9;
/// The model's bytes are not aligned to 4, or the scratch memory to 8.
pub const RLOPT_ERROR_MISALIGNED: rlopt_status = 10;
/// The scratch memory is too small.
pub const RLOPT_ERROR_SCRATCH: rlopt_status = 11;
/// The model has no such input or output.
pub const RLOPT_ERROR_NOT_FOUND: rlopt_status = 12;
/// The kernel set is unknown, or this CPU cannot run it.
pub const RLOPT_ERROR_ISA: rlopt_status = 13;
/// No score can be chosen.
pub const RLOPT_ERROR_NO_CHOICE: rlopt_status = 14;
/// The features differ from the model's inputs in their type or their number.
pub const RLOPT_ERROR_FEATURES: rlopt_status = 15;
/// The model needs kernels that it was not loaded with.
pub const RLOPT_ERROR_KERNELS: rlopt_status = 16;
/// An advisor's log could not be opened or written.
pub const RLOPT_ERROR_LOG: rlopt_status = 17;
/// An advisor's seed is not a whole number from 0 to 2^64 - 1.
pub const RLOPT_ERROR_SEED: rlopt_status = 18;

const ERRORS: [(rlopt_status, Error); 15] = [
    (RLOPT_ERROR_NOT_A_MODEL, Error::NotAModel),
    (RLOPT_ERROR_VERSION, Error::UnsupportedVersion),
    (RLOPT_ERROR_TRUNCATED, Error::Truncated),
    (RLOPT_ERROR_TRAILING_BYTES, Error::TrailingBytes),
    (RLOPT_ERROR_CHECKSUM, Error::Checksum),
    (RLOPT_ERROR_MALFORMED, Error::Malformed),
    (RLOPT_ERROR_TOO_LARGE, Error::TooLarge),
    (RLOPT_ERROR_MISALIGNED, Error::Misaligned),
    (RLOPT_ERROR_SCRATCH, Error::ScratchTooSmall),
    (RLOPT_ERROR_NOT_FOUND, Error::NotFound),
    (RLOPT_ERROR_ISA, Error::UnsupportedIsa),
    (RLOPT_ERROR_FEATURES, Error::WrongFeatures),
    (RLOPT_ERROR_KERNELS, Error::MissingKernels),
    (RLOPT_ERROR_LOG, Error::Log),
    (RLOPT_ERROR_SEED, Error::BadSeed),
];

#[cold]
pub(crate) fn status_of(error: Error) -> rlopt_status {
    ERRORS.iter().find(|known| known.1 == error).map_or(RLOPT_ERROR_ARGUMENT, |known| known.0)
}

/// Describes a status, known or not, in a static string.
#[unsafe(no_mangle)]
pub extern "C" fn rlopt_status_message(status: rlopt_status) -> *const c_char {
    let message: &CStr = match status {
        RLOPT_OK => c"success",
        RLOPT_ERROR_ARGUMENT => c"a pointer is null, or the model is not loaded",
        RLOPT_ERROR_IO => c"cannot open or map the file",
        RLOPT_ERROR_NO_CHOICE => {
            c"no score can be chosen: there are none, or all are NaN or masked"
        }
        _ => ERRORS
            .iter()
            .find(|known| known.0 == status)
            .map_or(c"unknown status", |known| known.1.message()),
    };
    message.as_ptr()
}
