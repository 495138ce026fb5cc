//! The launcher behind `rlopt wrap`. It stands in front of clang or rustc in a build, and either
//! gives the compiler a policy or notes what it compiles.

mod channel;
mod child;
pub mod clang;
mod clang_arguments;
mod invocation;
mod linker;
mod memo;
mod route;
pub mod rustc;
mod rustc_arguments;
mod rustc_capture;
mod rustc_command;
mod rustc_dependencies;
mod rustc_installation;

use std::path::Path;

use anyhow::Result;
pub use channel::ChannelPolicy;
pub use invocation::{CompilerKind, Invocation};
pub use linker::Linker;
pub use memo::Answer;
pub use route::{Channel, Route};
pub use rustc_command::RustcCommand;
pub use rustc_installation::Rustc;

use crate::plugin::Flags;

/// The policies that a user has asked for, in the form that each [`Route`] needs.
pub trait Policies {
    /// The flags that load `plugin` with them.
    fn flags(&self, plugin: &Path) -> Result<Flags>;

    /// The one policy that answers LLVM's interactive channel.
    fn for_channel(&self) -> Result<ChannelPolicy>;
}
