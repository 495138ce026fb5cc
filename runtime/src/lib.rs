//! Runs small neural networks inside compilers: no allocation, no standard library, and the same
//! bits on every CPU.
//!
//! A [`Model`] borrows the bytes of a `.rlopt` file. Its inputs, its outputs and everything in
//! between live in scratch memory that the caller owns, so one model serves many threads.
//!
//! ```
//! fn decide(file: &[u8], scratch: &mut [u8], users: i64) -> Result<Option<usize>, rlopt::Error> {
//!     let model = rlopt::Model::load(file)?;
//!     model.input("callee_users")?.view_mut::<i64>(scratch)?[0] = users;
//!     model.run(scratch)?;
//!     Ok(rlopt::argmax(model.output("logits")?.view::<f32>(scratch)?))
//! }
//! ```
//!
//! An [`Advisor`] does this for a heuristic of your own, and also samples and records for training.

#![no_std]

#[cfg(feature = "std")]
extern crate std;

mod advisor;
mod choose;
mod decision;
mod error;
#[doc(hidden)] // Shared with the project's own writer. Not a stable interface.
pub mod format;
mod isa;
mod kernels;
mod math;
mod model;
#[cfg(feature = "std")]
mod owned;
mod simd;
mod tensor;
mod validate;

pub use advisor::Advisor;
#[doc(hidden)] // For the C API. Not a stable interface.
pub use advisor::{LogFile, Sink};
pub use choose::{argmax, sample};
pub use error::Error;
pub use isa::Isa;
#[doc(hidden)] // For the C API. Not a stable interface.
pub use kernels::catalog;
pub use model::Model;
#[cfg(feature = "std")]
pub use owned::{AlignedBytes, MappedFile};
pub use tensor::{Element, ElementType, Tensor};
