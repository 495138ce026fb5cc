//! What can go wrong.

use core::ffi::CStr;
use core::fmt;

/// Why a model was refused, or a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The bytes do not start as a `.rlopt` file does.
    NotAModel,
    /// The file has a format version that this runtime does not read.
    UnsupportedVersion,
    /// The file is shorter than its header says.
    Truncated,
    /// The file is longer than its header says.
    TrailingBytes,
    /// The contents do not match the checksum.
    Checksum,
    /// The checksum is right, but a table or an operation is invalid.
    Malformed,
    /// The model is past a limit of the format.
    TooLarge,
    /// The model's bytes are not aligned to 4, or the scratch memory to 8.
    Misaligned,
    /// The scratch memory is smaller than [`crate::Model::scratch_size`].
    ScratchTooSmall,
    /// The model has no such input, output or metadata.
    NotFound,
    /// The tensor has another element type.
    WrongType,
    /// The kernel set is unknown, or this CPU cannot run it.
    UnsupportedIsa,
    /// The features differ from the model's inputs in their type or their number.
    WrongFeatures,
    /// The model was loaded with a list of kernels that lacks some that it needs.
    MissingKernels,
    /// An advisor's log could not be opened or written.
    Log,
    /// An advisor's seed is not a whole number from 0 to 2⁶⁴ − 1.
    BadSeed,
}

impl Error {
    /// The cause, as a C string.
    pub const fn message(self) -> &'static CStr {
        match self {
            Self::NotAModel => c"not a .rlopt model (wrong magic number)",
            Self::UnsupportedVersion => c"unknown model format version: damaged, or needs a newer rlopt",
            Self::Truncated => c"the model is truncated: shorter than its header says",
            Self::TrailingBytes => c"the model is damaged: longer than its header says",
            Self::Checksum => c"the model is damaged: its checksum does not match",
            Self::Malformed => c"the model is malformed: it has an invalid table or operation",
            Self::TooLarge => c"the model is past a limit: 1 GiB of file, 256 MiB of scratch, 65536 operations or tensors",
            Self::Misaligned => c"misaligned memory: a model needs 4-byte alignment, scratch 8-byte",
            Self::ScratchTooSmall => c"the scratch memory is smaller than the model needs",
            Self::NotFound => c"the model has no such input, output or metadata",
            Self::WrongType => c"the tensor has another element type",
            Self::UnsupportedIsa => c"the kernel set is unknown, or this CPU cannot run it",
            Self::WrongFeatures => c"the features differ from the model's inputs in type or number",
            Self::MissingKernels => c"the model needs kernels that it was not loaded with",
            Self::Log => c"cannot write the log",
            Self::BadSeed => c"the seed is not a whole number from 0 to 2^64 - 1",
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message().to_str().map_err(|_| fmt::Error)?)
    }
}

impl core::error::Error for Error {}
