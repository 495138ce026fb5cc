//! Finds out how a policy can get into a compiler.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Error, Result, ensure};
use rlopt_support::machine;
use rlopt_support::process::{self, Limits};
use rlopt_support::progress::note;
use serde::{Deserialize, Serialize};

use super::Policies;
use super::channel::{self, ChannelPolicy, Dialect};
use super::invocation::{CompilerKind, Invocation};
use super::memo::{Answer, Memo};
use super::rustc_installation::Rustc;
use crate::compiler::Toolchain;
use crate::plugin::build::has_llvm_headers;
use crate::plugin::{self, Flags, Options};
use crate::sample::Samples;

/// The way in which a compiler gets a policy.
#[derive(Serialize, Deserialize)]
pub enum Route {
    /// It loads this plugin.
    Plugin(PathBuf),
    /// It loads no plugin, and asks the launcher about each call.
    Channel(Channel),
}

/// What is known of a compiler that loads no plugin.
#[derive(Serialize, Deserialize)]
pub struct Channel {
    /// Why it loads none.
    pub cause: String,
    pub(super) dialect: Dialect,
    /// The folder whose headers would let a plugin be built, once they are installed.
    missing_headers: Option<PathBuf>,
}

impl Route {
    /// The route into a clang.
    pub fn of_clang(clang: &Path, wanted: Answer) -> Result<Self> {
        Memo::of("route", &[clang]).get(wanted, Self::still_holds, || {
            let toolchain = Toolchain::identify(clang)?;
            let cause = match plugin::find(&toolchain) {
                Ok(plugin) => return Ok(Self::Plugin(plugin)),
                // A full disk must not be remembered as a fault of the compiler.
                Err(error) if machine::is_at_fault(&error) => return Err(error),
                Err(cause) => cause,
            };
            let samples = Samples::new()?;
            let sample = Invocation::direct(CompilerKind::C, &toolchain.clang, samples.for_clang());
            let name = format!("{} (clang {})", toolchain.clang.display(), toolchain.version);
            let channel = Channel::open(&name, &sample, &cause, wanted)?;
            let missing_headers = toolchain.headers().ok().filter(|it| !has_llvm_headers(it));
            Ok(Self::Channel(Channel { missing_headers, ..channel }))
        })
    }

    /// The route into a rustc.
    pub fn of_rustc(rustc: &Rustc, wanted: Answer) -> Result<Self> {
        // rustup's proxy stays the same file for every release, so the version is part of the key.
        Memo::of(&rustc.banner, &[&rustc.program]).get(wanted, Self::still_holds, || {
            let samples = Samples::new()?;
            let sample = rustc.invocation(samples.for_rustc());
            let found = plugin::find_for_host(rustc.llvm_major, None, |plugin| {
                let flags = Flags::new(plugin, Options::default(), false)?;
                process::run(rustc.with_plugin(&sample, &flags)?, Limits::default()).map(drop)
            });
            match found {
                Ok(plugin) => Ok(Self::Plugin(plugin)),
                Err(error) if machine::is_at_fault(&error) => Err(error),
                Err(cause) => {
                    Channel::open(&rustc.name, &sample, &cause, wanted).map(Self::Channel)
                }
            }
        })
    }

    fn still_holds(&self) -> bool {
        match self {
            Self::Plugin(plugin) => plugin.exists(),
            Self::Channel(channel) => {
                !channel.missing_headers.as_deref().is_some_and(has_llvm_headers)
            }
        }
    }
}

impl Channel {
    /// Tries the channel with a command that compiles a sample.
    fn open(name: &str, sample: &Invocation, cause: &Error, wanted: Answer) -> Result<Self> {
        let dialect = channel::find_dialect(sample).with_context(|| {
            format!("{name} loads no plugin ({cause:#}), and lacks the interactive channel of LLVM 17 and later")
        })?;
        // A build is told once. Whoever asks for a fresh answer will report it.
        if wanted == Answer::Remembered {
            note(format!("rlopt: {name} gets the policy through LLVM's channel: {cause:#}"));
        }
        Ok(Self { cause: format!("{cause:#}"), dialect, missing_headers: None })
    }

    /// The policy that will answer.
    pub fn policy(&self, policies: &impl Policies) -> Result<ChannelPolicy> {
        policies
            .for_channel()
            .with_context(|| format!("the compiler loads no plugin ({})", self.cause))
    }

    /// Runs a command that compiles a sample, and returns the number of the policy's decisions.
    pub fn count_decisions(&self, sample: &Invocation, policy: ChannelPolicy) -> Result<u64> {
        let outcome = channel::run(sample, self.dialect, policy, Stdio::inherit())?;
        ensure!(outcome.status.success(), "the compiler ended with {}", outcome.status);
        Ok(outcome.decisions)
    }
}
