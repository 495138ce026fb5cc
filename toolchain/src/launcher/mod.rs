//! The launcher behind `rlopt wrap`. It stands in front of clang or rustc in a build, and either
//! gives the compiler a policy or notes what it compiles.

mod channel;
mod child;
pub mod clang;
mod invocation;
pub mod rustc;
mod rustc_arguments;
mod rustc_capture;
mod rustc_version;

pub use invocation::{CompilerKind, Invocation};
pub use rustc_version::RustcVersion;
