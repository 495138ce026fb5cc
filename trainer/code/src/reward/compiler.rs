//! Asks a real compiler whether a program is valid. The program is never run.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use rlopt_support::interrupt::Temporary;
use rlopt_support::process::{self, Limits};
use tempfile::TempDir;

use crate::Language;

const LIMITS: Limits = Limits { time: Duration::from_secs(20), memory: 4 << 30, processes: 1 };
/// Most C++ in the data sets includes this header, and reading it takes most of a check's time.
const STANDARD_LIBRARY: &str = "bits/stdc++.h";

/// How a language's compilers check a file without running it.
#[derive(Clone, Copy)]
struct Check {
    /// The compilers, in the order of preference.
    programs: &'static [&'static str],
    /// The arguments that come before the file's name.
    args: &'static [&'static str],
    extension: &'static str,
    /// A program that a working compiler accepts.
    sample: &'static str,
}

impl Check {
    fn of(language: Language) -> Self {
        const JAVAC: &[&str] = &[
            // Annotation processors are off, because they would run code.
            "-proc:none",
            "-nowarn",
            "-encoding",
            "UTF-8",
            "-cp",
            ".",
            // These make it start faster, and fit the limit on address space.
            "-J-XX:TieredStopAtLevel=1",
            "-J-XX:+UseSerialGC",
            "-J-XX:-UsePerfData",
            "-J-Xmx512m",
            "-J-XX:CompressedClassSpaceSize=64m",
        ];
        const PYTHON: &[&str] =
            &["-I", "-S", "-c", "import sys; compile(open(sys.argv[1], 'rb').read(), '', 'exec')"];
        let (programs, args, extension, sample): (&[&str], &[&str], _, _) = match language {
            Language::C => (&["gcc", "clang", "cc"], &["-fsyntax-only"], "c", "int a;"),
            Language::Cpp => (&["g++", "clang++", "c++"], &["-fsyntax-only"], "cpp", "int a;"),
            Language::Java => (&["javac"], JAVAC, "java", "class A {}"),
            Language::Python => (&["python3"], PYTHON, "py", "a = 1"),
            Language::Javascript => (&["node", "nodejs"], &["--check"], "js", "let a;"),
            Language::Csharp => (&["mcs", "csc"], &["-target:library"], "cs", "class A {}"),
            Language::Php => (&["php"], &["-n", "-l"], "php", "<?php $a = 1;"),
        };
        Self { programs, args, extension, sample }
    }
}

pub struct Compiler {
    pub name: &'static str,
    path: PathBuf,
    check: Check,
    /// A folder in which g++ finds the standard library precompiled, made when it is first needed.
    precompiled: OnceLock<Option<Temporary>>,
}

impl Compiler {
    /// Finds the first compiler that is installed, and accepts a valid program within the limits.
    pub fn find(language: Language) -> Option<Self> {
        let check = Check::of(language);
        for &name in check.programs {
            let Some(path) = process::locate(name.as_ref()) else { continue };
            let compiler = Self { name, path, check, precompiled: OnceLock::new() };
            if matches!(compiler.diagnose(check.sample, None), Ok(None)) {
                return Some(compiler);
            }
        }
        None
    }

    /// Returns the compiler's message if it refuses a program. An `Err` is not the program's fault.
    pub fn diagnose(&self, code: &str, file_stem: Option<&str>) -> Result<Option<String>> {
        let is_safe = |stem: &&str| stem.len() < 200 && !stem.contains(['/', '-', '\0']);
        let file =
            format!("{}.{}", file_stem.filter(is_safe).unwrap_or("program"), self.check.extension);
        let folder = TempDir::with_prefix("rlopt")?;
        fs::write(folder.path().join(&file), code)
            .with_context(|| format!("cannot write in {}", folder.path().display()))?;

        let mut command = Command::new(&self.path);
        command.current_dir(folder.path()).args(self.check.args).env("MALLOC_ARENA_MAX", "2");
        if self.name == "g++"
            && code.contains(STANDARD_LIBRARY)
            && let Some(headers) = self.precompiled.get_or_init(|| self.precompile().ok())
        {
            command.arg("-I").arg(headers.path());
        }
        command.arg(file);
        match process::run(command, LIMITS) {
            Ok(_) => Ok(None),
            Err(error) if error.is::<process::Failure>() => Ok(Some(error.to_string())),
            Err(error) => Err(error),
        }
    }

    fn precompile(&self) -> Result<Temporary> {
        let folder = Temporary::folder_in(&std::env::temp_dir())?;
        fs::create_dir(folder.path().join("bits"))?;
        // g++ reads this header wherever it cannot use the precompiled one beside it.
        let forwarding = format!("#include_next <{STANDARD_LIBRARY}>\n");
        fs::write(folder.path().join(STANDARD_LIBRARY), forwarding)?;
        fs::write(folder.path().join("all.h"), format!("#include <{STANDARD_LIBRARY}>\n"))?;
        let mut command = Command::new(&self.path);
        command.current_dir(folder.path()).args([
            "all.h",
            "-o",
            &format!("{STANDARD_LIBRARY}.gch"),
        ]);
        process::run(command, Limits::default())?;
        Ok(folder)
    }
}
