//! `rlopt doctor`

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use rlopt_rollout::problem::Advisor;
use rlopt_rollout::registry;
use rlopt_rollout::selection::Selection;
use rlopt_support::process::{self, Limits, locate};
use rlopt_toolchain::compiler::{self, LLVM_MAJOR, Toolchain};
use rlopt_toolchain::launcher::{Answer, Channel, CompilerKind, Invocation, Linker, Route, Rustc};
use rlopt_toolchain::plugin::protocol::common;
use rlopt_toolchain::plugin::{Flags, Options};
use rlopt_toolchain::sample::Samples;

use crate::args::model_paths;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rlopt doctor
  rlopt doctor --clang /opt/llvm/bin/clang --model model.rlopt")]
pub struct Args {
    /// Check only this compiler [default: each clang that is found, and rustc]
    #[arg(long, value_name = "PATH")]
    clang: Option<PathBuf>,
    /// The policy [default: the shipped ones]
    #[arg(long, value_name = "FILE", env = "RLOPT_MODEL")]
    model: Option<OsString>,
}

/// Fails unless a policy runs in at least one compiler.
pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let models = model_paths(args.model.as_slice());
    let shipped = registry::names_with_shipped_policy().into_iter().map(String::from);
    let problems: Vec<_> = shipped.filter(|_| models.is_empty()).collect();
    let mut doctor = Doctor {
        all_policies: Selection::new(&problems, &models, Options::default())?,
        default_policies: Selection::new(&[], &models, Options::default())?,
        samples: Samples::new()?,
        out,
        any_works: false,
    };

    let mut compilers = args.clang.clone().map_or_else(Toolchain::candidates, |given| vec![given]);
    let mut seen = HashSet::new();
    compilers.retain(|path| seen.insert(path.canonicalize().unwrap_or(path.clone())));
    if compilers.is_empty() {
        let advice = anyhow!("not found: install clang-{LLVM_MAJOR} and lld-{LLVM_MAJOR}");
        doctor.report("clang", Err(advice))?;
    }
    for clang in compilers {
        doctor.check_clang(&clang)?;
    }
    if args.clang.is_none() {
        doctor.check_rustc()?;
        doctor.report("trainer", check_trainer())?;
    }
    ensure!(doctor.any_works, "a policy runs in none of these compilers");
    Ok(())
}

/// Its methods report what is wrong with a compiler, and fail only if they cannot do that.
struct Doctor<'a> {
    /// The user's model, or else every shipped policy.
    all_policies: Selection,
    /// What a build gets that names no problem.
    default_policies: Selection,
    samples: Samples,
    out: &'a mut dyn Write,
    any_works: bool,
}

/// A program that runs the plugin.
struct Host<'a> {
    /// What its lines of the report start with.
    title: String,
    /// Its name and version.
    name: String,
    /// How a build gives it a policy.
    usage: &'static str,
    /// The command that builds a sample with the very flags that a build gets.
    command: &'a dyn Fn(&Flags) -> Result<Command>,
}

impl Doctor<'_> {
    fn report(&mut self, title: &str, result: Result<String>) -> Result<()> {
        match result {
            Ok(found) => writeln!(self.out, "ok       {title}: {found}")?,
            Err(error) => writeln!(self.out, "problem  {title}: {error:#}")?,
        }
        Ok(())
    }

    fn check_clang(&mut self, program: &Path) -> Result<()> {
        let title = program.display().to_string();
        let found = Toolchain::identify(program)
            .and_then(|clang| Ok((Route::of_clang(&clang.clang, Answer::Fresh)?, clang)));
        let (route, clang) = match found {
            Ok(found) => found,
            Err(error) => return self.report(&title, Err(error)),
        };
        let sample = Invocation::direct(CompilerKind::C, &clang.clang, self.samples.for_clang());
        let host = Host {
            title: title.clone(),
            name: format!("clang {}", clang.version),
            usage: "use `rlopt flags`",
            command: &|flags| Ok(sample.command(flags.compile())),
        };
        match route {
            Route::Plugin(plugin) => self.check_plugin(&host, &plugin)?,
            Route::Channel(channel) => {
                self.check_channel(&Host { usage: "use `rlopt wrap`", ..host }, &channel, &sample)?;
            }
        }
        self.check_lld(&title, &clang)
    }

    /// Only the linker gets the policy, so any decision was made there.
    fn check_lld(&mut self, title: &str, clang: &Toolchain) -> Result<()> {
        const USE_LLD: &str = "-fuse-ld=lld";
        let found = clang.linker().and_then(|_| Linker::of(&clang.clang, vec![USE_LLD.into()]));
        let found =
            found.and_then(|linker| Ok((linker.plugin(Answer::Fresh)?, linker.version()?.0)));
        let (plugin, version) = match found {
            Ok(found) => found,
            Err(error) => return self.report(&format!("{title} with LTO"), Err(error)),
        };
        for (mode, option) in [("ThinLTO", "-flto=thin"), ("full LTO", "-flto=full")] {
            let sample =
                Invocation::direct(CompilerKind::C, &clang.clang, self.samples.for_link(option));
            let host = Host {
                title: format!("{title} with {mode}"),
                name: format!("lld {version}"),
                usage: "use `rlopt flags --link`",
                command: &|flags| Ok(sample.command([vec![USE_LLD.into()], flags.link()].concat())),
            };
            self.check_plugin(&host, &plugin)?;
        }
        Ok(())
    }

    fn check_rustc(&mut self) -> Result<()> {
        let program = locate("rustc".as_ref()).context("not found; only Rust projects need it");
        let found = program
            .and_then(|program| Rustc::query(&program, None))
            .and_then(|rustc| Ok((Route::of_rustc(&rustc, Answer::Fresh)?, rustc)));
        let (route, rustc) = match found {
            Ok(found) => found,
            Err(error) => return self.report("rustc", Err(error)),
        };
        let sample = rustc.invocation(self.samples.for_rustc());
        let host = Host {
            title: "rustc".into(),
            name: rustc.name.clone(),
            usage: "set RUSTC_WRAPPER=rlopt",
            command: &|flags| rustc.with_plugin(&sample, flags),
        };
        match route {
            Route::Plugin(plugin) => self.check_plugin(&host, &plugin),
            Route::Channel(channel) => self.check_channel(&host, &channel, &sample),
        }
    }

    fn check_plugin(&mut self, host: &Host, plugin: &Path) -> Result<()> {
        let mut results = Vec::new();
        for (problem, model) in self.all_policies.models() {
            let decisions = count_decisions(host, plugin, problem, model, &self.samples);
            results.push((format!("{}, {problem}", host.title), decisions));
        }
        for (title, decisions) in results {
            self.report_decisions(&title, host, decisions, "")?;
        }
        Ok(())
    }

    fn check_channel(&mut self, host: &Host, channel: &Channel, sample: &Invocation) -> Result<()> {
        let policy = channel.policy(&self.default_policies);
        let decisions = policy.and_then(|policy| channel.count_decisions(sample, policy));
        let remark = format!(", through LLVM's channel, for inlining alone ({})", channel.cause);
        self.report_decisions(&host.title, host, decisions, &remark)
    }

    fn report_decisions(
        &mut self,
        title: &str,
        host: &Host,
        decisions: Result<u64>,
        remark: &str,
    ) -> Result<()> {
        let result = decisions.and_then(|count| {
            ensure!(count > 0, "the policy was never asked");
            Ok(format!(
                "the policy made {count} decisions in {}{remark}; {}",
                host.name, host.usage
            ))
        });
        self.any_works |= result.is_ok();
        self.report(title, result)
    }
}

/// Builds the sample with one problem's policy, and counts the decisions in its record.
fn count_decisions(
    host: &Host,
    plugin: &Path,
    problem: &str,
    model: Option<&Path>,
    samples: &Samples,
) -> Result<u64> {
    let problem = registry::find(problem)?.problem;
    let folder = tempfile::TempDir::new_in(samples.folder())?;
    let record = folder.path().join("record");
    let options = registry::options_for_only(problem, Advisor::greedy(model))
        .and(problem.recording_options())
        .with(common::RECORD, &record);
    let flags = Flags::new(plugin, options, model.is_none())?;
    process::run((host.command)(&flags)?, Limits::default())?;
    Ok(problem.read_episode(&record)?.choices().count() as u64)
}

fn check_trainer() -> Result<String> {
    let trainer = locate(&std::env::current_exe()?.with_file_name("trainer"))
        .or_else(|| locate("trainer".as_ref()))
        .context("not found; only training needs it, and `make install` brings it")?;
    let version =
        compiler::query(&trainer, "--version").context("`make install` restores its libtorch")?;
    Ok(version.trim().into())
}
