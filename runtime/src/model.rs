//! A loaded model.

use core::ffi::CStr;

use crate::format::{Op, TensorRecord};
use crate::kernels::{self, Memory};
use crate::validate::{self, Tables};
use crate::{Error, Isa, Tensor};

/// A validated model that borrows the bytes of its file.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    file: &'a [u8],
    inputs: &'a [TensorRecord],
    outputs: &'a [TensorRecord],
    ops: &'a [Op],
    metadata: &'a [u8],
    scratch_size: usize,
    isa: Isa,
}

impl<'a> Model<'a> {
    /// Checks a whole `.rlopt` file, and picks the fastest kernels that this CPU runs.
    ///
    /// Nothing is copied. `file` must be aligned to 4 bytes; 64 is fastest.
    pub fn load(file: &'a [u8]) -> Result<Self, Error> {
        let Tables { inputs, outputs, ops, metadata, scratch_size } = validate::file(file)?;
        Ok(Self { file, inputs, outputs, ops, metadata, scratch_size, isa: Isa::best() })
    }

    /// The same model on another kernel set. Its results do not change.
    pub fn with_isa(self, isa: Isa) -> Result<Self, Error> {
        if isa.is_supported() { Ok(Self { isa, ..self }) } else { Err(Error::UnsupportedIsa) }
    }

    /// The kernel set in use.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The bytes of scratch memory that [`Model::run`] needs.
    pub fn scratch_size(&self) -> usize {
        self.scratch_size
    }

    /// The inputs, in the file's order.
    pub fn inputs(&self) -> impl Iterator<Item = Tensor<'a>> + use<'a> {
        self.tensors(self.inputs)
    }

    /// The outputs, in the file's order.
    pub fn outputs(&self) -> impl Iterator<Item = Tensor<'a>> + use<'a> {
        self.tensors(self.outputs)
    }

    /// The input with this name.
    pub fn input(&self, name: &str) -> Result<Tensor<'a>, Error> {
        self.inputs().find(|tensor| tensor.name() == name).ok_or(Error::NotFound)
    }

    /// The output with this name.
    pub fn output(&self, name: &str) -> Result<Tensor<'a>, Error> {
        self.outputs().find(|tensor| tensor.name() == name).ok_or(Error::NotFound)
    }

    /// Where the model came from, as keys and values in UTF-8.
    pub fn metadata(&self) -> impl Iterator<Item = (&'a CStr, &'a CStr)> + use<'a> {
        let strings = self.metadata.split_inclusive(|&byte| byte == 0);
        let mut strings = strings.filter_map(|string| CStr::from_bytes_with_nul(string).ok());
        core::iter::from_fn(move || Some((strings.next()?, strings.next()?)))
    }

    /// The metadata value for `key`.
    pub fn metadata_value(&self, key: &str) -> Option<&'a str> {
        self.metadata().find(|(name, _)| name.to_bytes() == key.as_bytes())?.1.to_str().ok()
    }

    /// Computes the outputs from the inputs, which both live in `scratch`. Inputs are preserved.
    ///
    /// `scratch` must be aligned to 8 bytes; 64 is fastest.
    #[inline]
    pub fn run(&self, scratch: &mut [u8]) -> Result<(), Error> {
        if scratch.len() < self.scratch_size {
            return Err(Error::ScratchTooSmall);
        }
        if !scratch.as_ptr().addr().is_multiple_of(8) {
            return Err(Error::Misaligned);
        }
        // SAFETY: `load` validated the operations against this file and this much scratch memory,
        // and `isa` is only ever one that this CPU supports.
        unsafe { kernels::run(self.isa, self.ops, Memory::new(self.file, scratch)) };
        Ok(())
    }

    #[doc(hidden)] // For `rlopt inspect`. Not a stable interface.
    pub fn ops(&self) -> &'a [Op] {
        self.ops
    }

    fn tensors(&self, records: &'a [TensorRecord]) -> impl Iterator<Item = Tensor<'a>> + use<'a> {
        let (file, scratch_size) = (self.file, self.scratch_size);
        records.iter().filter_map(move |record| Tensor::decode(record, file, scratch_size))
    }
}

impl core::fmt::Debug for Model<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Model")
            .field("file_size", &self.file.len())
            .field("scratch_size", &self.scratch_size)
            .field("isa", &self.isa)
            .finish_non_exhaustive()
    }
}
