//! A loaded model.

use core::ffi::CStr;

use crate::decision::Decision;
use crate::format::{Op, TensorRecord};
use crate::kernels::catalog::{self, Kernels};
use crate::kernels::{Memory, Step, do_nothing};
use crate::validate::{self, Tables};
use crate::{Element, Error, Isa, Tensor};

/// The kernels of this many operations are chosen at load. A model has no room for more, so those
/// of any further operations are chosen in each run. Such a model is too slow for that to matter.
const PLANNED: usize = 10;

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
    /// These cover every operation.
    kernels: &'a [&'a Kernels],
    plan: [Step; PLANNED],
    decision: Decision,
}

impl<'a> Model<'a> {
    /// Checks a whole `.rlopt` file, and picks the fastest kernels for its shapes and this CPU.
    ///
    /// Nothing is copied. `file` must be aligned to 4 bytes; 64 is fastest.
    pub fn load(file: &'a [u8]) -> Result<Self, Error> {
        Self::load_with(file, catalog::ALL)
    }

    #[doc(hidden)] // For `rlopt_model_load_with`. Not a stable interface.
    pub fn load_with(file: &'a [u8], kernels: &'a [&'a Kernels]) -> Result<Self, Error> {
        let Tables { inputs, outputs, ops, metadata, scratch_size } =
            validate::file(file, kernels)?;
        let (isa, plan) = (Isa::best(), [do_nothing as Step; PLANNED]);
        let decision = Decision::find(file, inputs, outputs);
        let model = Self {
            file,
            inputs,
            outputs,
            ops,
            metadata,
            scratch_size,
            isa,
            kernels,
            plan,
            decision,
        };
        model.with_isa(isa)
    }

    /// The same model on another kernel set. Its results do not change.
    pub fn with_isa(mut self, isa: Isa) -> Result<Self, Error> {
        if !isa.is_supported() {
            return Err(Error::UnsupportedIsa);
        }
        self.isa = isa;
        for (index, op) in self.ops.iter().enumerate() {
            let step = self.step(op).ok_or(Error::MissingKernels)?;
            if let Some(planned) = self.plan.get_mut(index) {
                *planned = step;
            }
        }
        Ok(self)
    }

    #[inline(never)]
    fn step(&self, op: &Op) -> Option<Step> {
        Some((catalog::find(self.kernels, op)?.choose)(self.isa, op, self.file))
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
        let memory = Memory::new(self.file, scratch);
        for (index, op) in self.ops.iter().enumerate() {
            let step = match self.plan.get(index) {
                Some(&step) => step,
                None => self.step(op).ok_or(Error::MissingKernels)?,
            };
            // SAFETY: `load` validated the operation against this file and this much scratch
            // memory, and `isa` is only ever a set that this CPU supports.
            unsafe { step(op, memory, 0, 0) };
        }
        Ok(())
    }

    /// Runs the model on raw features, and returns the [`argmax`](crate::argmax) of its scores.
    ///
    /// `features` are the elements of all inputs in the model's order, so the inputs must have one
    /// type. The scores are the output `logits`, or else the first `f32` output.
    #[inline]
    pub fn decide<T: Element>(
        &self,
        features: &[T],
        scratch: &mut [u8],
    ) -> Result<Option<usize>, Error> {
        self.decide_on_bytes(T::TYPE as u32, bytemuck::cast_slice(features), scratch)
    }

    #[doc(hidden)] // For `rlopt_model_decide`. Not a stable interface.
    #[inline]
    pub fn decide_on_bytes(
        &self,
        element_type: u32,
        features: &[u8],
        scratch: &mut [u8],
    ) -> Result<Option<usize>, Error> {
        self.decision.store(element_type, features, scratch)?;
        self.run(scratch)?;
        self.decision.scores(scratch).map(crate::argmax)
    }

    #[doc(hidden)] // For `rlopt inspect`. Not a stable interface.
    pub fn ops(&self) -> &'a [Op] {
        self.ops
    }

    pub(crate) fn input_records(&self) -> &'a [TensorRecord] {
        self.inputs
    }

    /// A tensor's name, without the checks that make a [`Tensor`].
    pub(crate) fn name_of(&self, record: &TensorRecord) -> &'a [u8] {
        &self.file[record.name as usize..][..record.name_size as usize]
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
