//! Makes rlopt's clang stand in for the build's compiler: with its target, its configuration and
//! its system headers.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Error, Result, ensure};
use rlopt_support::process;

use super::command::Command;
use super::compiler_name;
use super::notes::Notes;
use super::probe::{HeaderFolder, Probe};
use crate::command_line::{self, Environment, Launch, starts};
use crate::compiler::{joined, query};
use crate::runner::Runner;

/// The starts of the flags that choose a target or its libraries, in both clang and gcc.
const LIBRARY_FLAGS: &str = "--target -target --sysroot -isysroot -stdlib --stdlib -nostdinc -nostdlibinc \
    --gcc- -B --config --no-default-config -resource-dir -no-canonical-prefixes";
/// The same for the flags that clang may lack.
const MACHINE_FLAGS: &str = "-m -specs --specs";

/// How clang stands in for one compiler.
#[derive(Clone, Default)]
pub(super) struct StandIn {
    pub is_gcc: bool,
    /// Whether `flags` name every configuration file, including those that the command names.
    pub has_configurations: bool,
    /// They come before the command's own, which therefore override them.
    pub flags: Vec<OsString>,
}

/// All that a compiler's answer depends on.
#[derive(PartialEq, Eq, Hash)]
struct Question {
    program: PathBuf,
    flags: Vec<OsString>,
    is_cxx: bool,
    environment: Environment,
    /// The folder that it runs in, if a flag may have a relative path.
    directory: Option<PathBuf>,
}

/// The compilers of a build. Each is asked once for each way in which the build uses it.
pub(super) struct BuildCompilers<'a> {
    runner: &'a Runner,
    stand_ins: Mutex<HashMap<Question, StandIn>>,
    has_target: Mutex<HashMap<OsString, bool>>,
}

impl<'a> BuildCompilers<'a> {
    pub fn new(runner: &'a Runner) -> Self {
        Self { runner, stand_ins: Mutex::default(), has_target: Mutex::default() }
    }

    /// How to stand in for the compiler of a command.
    pub fn stand_in(&self, command: &Command, notes: &Notes) -> Result<StandIn> {
        let launch = &command.launch;
        let name = launch.program_name();
        ensure!(
            !compiler_name::is_msvc(&name),
            "{name} takes MSVC's options, which rlopt cannot read"
        );
        let flags = flags_among(&launch.args, &[LIBRARY_FLAGS, MACHINE_FLAGS]);
        let may_have_path = flags.iter().any(|flag| !starts(flag, "-m"));
        let question = Question {
            program: launch.program_path(),
            is_cxx: command.is_cxx,
            environment: launch.environment.clone(),
            directory: may_have_path.then(|| launch.directory.clone()),
            flags,
        };
        let mut stand_ins = self.stand_ins.lock().unwrap();
        if let Some(known) = stand_ins.get(&question) {
            return Ok(known.clone());
        }
        let mut stand_in = self.ask(launch, &question, notes)?;
        let mode = if name.contains("++") { "g++" } else { "gcc" };
        stand_in.flags.insert(0, format!("--driver-mode={mode}").into());
        stand_ins.insert(question, stand_in.clone());
        Ok(stand_in)
    }

    /// Whether clang can generate code for a target.
    pub fn has_target(&self, target: &OsString) -> bool {
        *self.has_target.lock().unwrap().entry(target.clone()).or_insert_with(|| {
            let job = ["-cc1", "-S", "-o", "-", "-x", "c", "/dev/null", "-triple"];
            let job: Vec<OsString> = job.iter().map(Into::into).chain([target.clone()]).collect();
            self.runner.clang(self.runner.folder(), &job).is_ok()
        })
    }

    fn ask(&self, launch: &Launch, question: &Question, notes: &Notes) -> Result<StandIn> {
        if self.is_own_clang(launch, question) {
            return Ok(StandIn::default());
        }
        let probe = |compiler, flags: &[OsString]| {
            Probe::run(compiler, &launch.directory, flags, question.is_cxx, self.runner.limits())
        };
        let theirs = match probe(launch.command(), &question.flags) {
            Ok(theirs) => theirs,
            Err(error) => return Ok(self.by_name(launch, &error, notes)),
        };
        let clang = self.runner.toolchain().command(&launch.directory);
        let ours = probe(clang, &flags_among(&launch.args, &[LIBRARY_FLAGS])).ok();
        let ours = ours.filter(|ours| theirs.has_target_of(ours));

        let mut flags: Vec<OsString> = Vec::new();
        if ours.is_none() {
            flags.push(format!("--target={}", theirs.target).into());
            flags.extend(gcc_defaults(&theirs, &launch.args));
        }
        if !theirs.is_gcc {
            flags.push("--no-default-config".into());
            flags.extend(theirs.configurations.iter().map(|file| joined("--config=", file)));
        }
        let finds_same_headers = ours.is_some_and(|ours| {
            ours.headers == theirs.headers
                && (theirs.is_gcc || ours.configurations == theirs.configurations)
        });
        if !finds_same_headers {
            flags.extend(self.header_flags(&theirs.headers)?);
        }
        Ok(StandIn { is_gcc: theirs.is_gcc, has_configurations: !theirs.is_gcc, flags })
    }

    /// Whether the build's compiler is rlopt's clang, and its name changes nothing.
    fn is_own_clang(&self, launch: &Launch, question: &Question) -> bool {
        let real = |path: &Path| path.canonicalize().ok();
        let path = process::locate(&question.program);
        path.is_some_and(|path| real(&path) == real(&self.runner.toolchain().clang))
            && compiler_name::prefix(&launch.program_name()).is_none()
            && launch.environment.only(&["PATH"]) == Environment::default()
            && !command_line::has_any(&question.flags, &["-no-canonical-prefixes"])
    }

    /// Stands in for a compiler that could not be asked, because of `error`.
    fn by_name(&self, launch: &Launch, error: &Error, notes: &Notes) -> StandIn {
        let name = &launch.program_name();
        let target = compiler_name::prefix(name)
            .filter(|&prefix| compiler_name::is_target(prefix) || self.has_target(&prefix.into()));
        let assumed = match target {
            _ if chooses_target(&launch.args) => "the command's target",
            Some(target) => target,
            None => "this machine",
        };
        notes.add(format!(
            "warning: cannot ask {} for its target and its system headers, so its sources are compiled for {assumed}, with the headers that clang finds: {}",
            launch.program.display(),
            error.root_cause()
        ));
        let is_gcc = compiler_name::is_gcc(name);
        let mut flags = Vec::from_iter(target.map(|target| format!("--target={target}").into()));
        // For Arm without an operating system, gcc's enumerations are short and clang's are not.
        if is_gcc && target.is_some_and(|it| it.starts_with("arm") && it.ends_with("-eabi")) {
            flags.push("-fshort-enums".into());
        }
        StandIn { is_gcc, has_configurations: false, flags }
    }

    /// The flags that make clang search these folders, and none of its own choice.
    fn header_flags(&self, folders: &[HeaderFolder]) -> Result<Vec<OsString>> {
        let resources = query(&self.runner.toolchain().clang, "-print-resource-dir")?;
        let builtin = Path::new(resources.trim_end()).join("include");
        let mut flags = vec!["-nostdinc".into()];
        for folder in folders {
            let path = match folder {
                HeaderFolder::Builtin => &builtin,
                HeaderFolder::Library(path) => path,
            };
            // Unlike those of `-isystem`, these folders come after all that the command names.
            flags.extend(["-Xclang=-internal-isystem".into(), joined("-Xclang=", path)]);
        }
        Ok(flags)
    }
}

/// Whether clang's arguments name a target.
pub(super) fn chooses_target(args: &[OsString]) -> bool {
    args.iter().any(|arg| starts(arg, "--target") || arg == "-target")
}

/// The options among `args` that start like a word of one of the lists, with their values.
fn flags_among(args: &[OsString], lists: &[&str]) -> Vec<OsString> {
    let is_listed = |name: &OsString| {
        lists.iter().flat_map(|list| list.split(' ')).any(|start| starts(name, start))
    };
    let chosen = command_line::options(args).filter(|it| it[0] != "-mllvm" && is_listed(&it[0]));
    chosen.flatten().cloned().collect()
}

/// The processor and the ABI that a cross gcc was configured with, where `args` choose none.
fn gcc_defaults(gcc: &Probe, args: &[OsString]) -> Vec<OsString> {
    const CHOICES: [&[&str]; 5] = [
        &["-mcpu=", "-march="],
        &["-mthumb", "-marm"],
        &["-mfloat-abi="],
        &["-mfpu="],
        &["-mabi="],
    ];
    let mut flags = Vec::new();
    for choice in CHOICES {
        if !args.iter().any(|arg| choice.iter().any(|start| starts(arg, start))) {
            let find = |start: &&str| gcc.gcc_options.iter().find(|it| it.starts_with(*start));
            flags.extend(choice.iter().find_map(find).map(OsString::from));
        }
    }
    flags.extend((gcc.is_gcc && gcc.has_short_enums).then(|| "-fshort-enums".into()));
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cross_gcc_keeps_the_defaults_that_the_command_leaves() {
        let options = "-E -v -mcpu=arm7tdmi -mfloat-abi=soft -marm -mlibarch=armv4t -march=armv4t";
        let gcc = Probe {
            is_gcc: true,
            target: "arm-none-eabi".into(),
            configurations: Vec::new(),
            gcc_options: options.split(' ').map(Into::into).collect(),
            has_short_enums: true,
            headers: Vec::new(),
        };
        let all = ["-mcpu=arm7tdmi", "-marm", "-mfloat-abi=soft", "-fshort-enums"];
        assert_eq!(gcc_defaults(&gcc, &[]), all);
        assert_eq!(gcc_defaults(&gcc, &["-march=armv7-m".into(), "-mthumb".into()]), all[2..]);
    }
}
