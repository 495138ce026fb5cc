//! Runs clang's front end on a command of the build, and writes nothing into the build's folder.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, bail, ensure};
use rlopt_support::files;
use rlopt_support::process::{self, Failure};
use tempfile::NamedTempFile;

use super::build_compiler::{BuildCompilers, StandIn, chooses_target};
use super::command::Command;
use super::database::Database;
use super::notes::Notes;
use super::rejected::Rejected;
use crate::clang_job;
use crate::command_line::{self, Launch, Unwanted, after, has_any, starts};
use crate::runner::Runner;

/// The variables that change what clang compiles. A command's other variables are meant for its own
/// compiler, and some, such as `LD_LIBRARY_PATH`, could keep another from starting.
pub(super) const VARIABLES: [&str; 4] =
    ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "SOURCE_DATE_EPOCH"];

/// These leave calls in a module that only a link can lower, so that it has no size of its own.
const NEEDING_A_LINK: [&str; 2] = ["-fwhole-program-vtables", "-fvirtual-function-elimination"];
/// gcc's profiles and plugins are of no use to clang, although it has options of the same names.
const FILES_OF_GCC: [&str; 3] = ["-fprofile-use", "-fauto-profile", "-fplugin"];
/// The systems whose objects are neither ELF nor WebAssembly.
const OTHER_FORMATS: [&str; 3] = ["-windows", "-apple", "-aix"];

/// The flag that lets a clang without compiler-rt compile with sanitizers, and what it costs.
const NO_IGNORE_LIST: &str = "-fno-sanitize-ignorelist";
const IGNORE_LIST_WARNING: &str = "warning: clang lacks the list of code that its sanitizers leave alone, so that code is checked too; the list comes with compiler-rt";

/// Runs the commands of one database.
pub(super) struct FrontEnd<'a> {
    database: &'a Database,
    /// Without one, each command keeps its own.
    level: Option<&'a str>,
    runner: &'a Runner,
    compilers: BuildCompilers<'a>,
    /// The flags that clang has called unknown. Other commands need not try them again.
    unknown_flags: Mutex<HashSet<OsString>>,
    notes: Notes,
}

impl<'a> FrontEnd<'a> {
    pub fn new(database: &'a Database, level: Option<&'a str>, runner: &'a Runner) -> Self {
        let (compilers, notes) = (BuildCompilers::new(runner), Notes::default());
        Self { database, level, runner, compilers, unknown_flags: Mutex::default(), notes }
    }

    /// The lines that tell the user how the commands were changed.
    pub fn into_notes(self) -> Vec<String> {
        self.notes.into_lines()
    }

    /// Runs a command's `-cc1` job with an `action` such as `-E`, and returns the job. Each flag
    /// that clang rejects is dropped.
    pub fn run(&self, command: &Command, action: &[&str], output: &Path) -> Result<Vec<OsString>> {
        let Launch { directory, args: own_args, .. } = &command.launch;
        ensure!(directory.is_dir(), "its directory {} does not exist", directory.display());
        ensure!(!command.is_job(), "the database has only its -cc1 job, and not its command");
        ensure_response_files_are_read(&command.launch)?;
        let stand_in = self.compilers.stand_in(command, &self.notes)?;
        let (mut args, mut dropped) = self.arguments(own_args, &stand_in);
        loop {
            let error = match self.try_once(command, &args, action, output) {
                Ok(job) => {
                    self.notes.add_dropped(dropped);
                    return Ok(job);
                }
                Err(error) => error,
            };
            let Some(Failure::Exited { message, .. }) = error.downcast_ref() else {
                return Err(error);
            };
            if message.contains("missing sanitizer ignorelist") && args[0] != NO_IGNORE_LIST {
                self.notes.add(IGNORE_LIST_WARNING.into());
                args.insert(0, NO_IGNORE_LIST.into());
                continue;
            }
            let Some(rejected) = Rejected::find(message, &args) else { return Err(error) };
            // A default of the build's compiler is no flag that the user knows of.
            let is_default = has_any(&stand_in.flags, &[&rejected.flag]);
            if rejected.names_processor() && !is_default {
                return Err(error.context(format!("clang cannot compile for {}", rejected.flag)));
            }
            rejected.remove_from(&mut args);
            if rejected.is_unknown {
                self.unknown_flags.lock().unwrap().insert(rejected.flag.clone().into());
            }
            // gcc names the usual ABI of AArch64, and clang has no name for it.
            if !(is_default && rejected.flag == "-mabi=lp64") {
                dropped.push(rejected.flag);
            }
        }
    }

    /// The arguments to try first, and the flags of the command that are not among them.
    fn arguments(&self, own: &[OsString], stand_in: &StandIn) -> (Vec<OsString>, Vec<String>) {
        const CONFIGURATIONS: Unwanted =
            Unwanted { with_value: &["--config"], prefixes: &["--config="], llvm: &[] };
        // `Interfaces` does the work of these. To clang, `-fmodules` means another kind of module.
        const MODULES_OF_GCC: Unwanted = Unwanted {
            with_value: &[],
            prefixes: &["-fmodules", "-fmodule-mapper=", "-fdeps-"],
            llvm: &[],
        };
        let (mut args, mut own) = (stand_in.flags.clone(), own.to_vec());
        if stand_in.has_configurations {
            own = CONFIGURATIONS.remove(&own);
        }
        if stand_in.is_gcc {
            if has_any(&own, &["-fmodules", "-fmodules-ts"]) {
                args.push("-std=gnu++20".into());
            }
            own = MODULES_OF_GCC.remove(&own);
            // clang makes errors of some of gcc's warnings, and `-w` does not silence those.
            own.push("-Wno-everything".into());
        }
        let unknown_flags = self.unknown_flags.lock().unwrap();
        let mut dropped = Vec::new();
        for option in command_line::options(&own) {
            let name = &option[0];
            if unknown_flags.contains(name)
                || has_any(&option[..1], &NEEDING_A_LINK)
                || stand_in.is_gcc && FILES_OF_GCC.iter().any(|start| starts(name, start))
            {
                dropped.push(name.to_string_lossy().into_owned());
            } else if !starts(name, "@") {
                args.extend_from_slice(option);
            }
        }
        (args, dropped)
    }

    fn try_once(
        &self,
        command: &Command,
        args: &[OsString],
        action: &[&str],
        output: &Path,
    ) -> Result<Vec<OsString>> {
        let directory = &command.launch.directory;
        let mut job = self.plan(command, args)?;
        self.database.precompiled.replace_in(&mut job, directory, self.runner)?;
        // Only a target that a flag chooses can be one that clang lacks.
        if chooses_target(args)
            && let Some(pair) = job.windows(2).find(|pair| pair[0] == "-triple")
        {
            self.check_target(&pair[1])?;
        }
        let mut front_end = job.clone();
        front_end.extend(action.iter().chain(&["-o"]).map(OsString::from));
        front_end.push(output.into());
        self.runner.clang(directory, &front_end)?;
        Ok(job)
    }

    /// The job that clang's driver makes of `args`.
    fn plan(&self, command: &Command, args: &[OsString]) -> Result<Vec<OsString>> {
        // The job is read from the driver's log, because its bytes need not be text.
        let log = NamedTempFile::new_in(self.runner.folder())?;
        let mut driver = self.runner.toolchain().command(&command.launch.directory);
        driver.args(clang_job::for_driver(args, self.level, &command.output));
        driver.env("CC_PRINT_OPTIONS", "1").env("CC_PRINT_OPTIONS_FILE", log.path());
        command.launch.environment.only(&VARIABLES).apply(&mut driver);
        process::run(driver, self.runner.limits())?;
        clang_job::from_driver_log(&files::read(log.path())?, &self.runner.folder().join("modules"))
    }

    fn check_target(&self, target: &OsString) -> Result<()> {
        let (name, version) = (target.to_string_lossy(), &self.runner.toolchain().version);
        ensure!(
            self.compilers.has_target(target),
            "its target is {name}, which clang {version} lacks"
        );
        if OTHER_FORMATS.iter().any(|system| name.contains(system)) {
            self.notes.add(format!(
                "warning: rlopt measures only ELF and WebAssembly files, which {name} does not use"
            ));
        }
        Ok(())
    }
}

/// Fails if an argument still names a response file, which therefore does not exist. CMake's module
/// maps may be missing, because they hold only what [`super::cxx_modules`] works out for itself.
fn ensure_response_files_are_read(launch: &Launch) -> Result<()> {
    for option in command_line::options(&launch.args) {
        if let Some(file) = after(&option[0], "@").map(Path::new)
            && file.extension().is_none_or(|end| end != "modmap")
        {
            bail!(
                "its response file {} does not exist; run the build first, with `-d keeprsp` if it uses Ninja",
                launch.directory.join(file).display()
            );
        }
    }
    Ok(())
}
