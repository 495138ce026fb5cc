//! Reads what a command of clang's driver will do.

use std::fs::File;
use std::io::Read;

use crate::command_line;

/// The driver's arguments, with each response file read.
pub(super) struct Arguments(pub Vec<String>);

impl Arguments {
    /// The driver's own jobs, and questions such as `--version`, take no flags.
    pub fn takes_flags(&self) -> bool {
        let is_job = self.0.first().is_some_and(|first| first.starts_with("-cc1"));
        !is_job && self.0.iter().any(|arg| !arg.starts_with('-') || arg == "-")
    }

    fn generates_code(&self) -> bool {
        command_line::generates_code(&Vec::from_iter(self.0.iter().map(Into::into)))
    }

    pub fn links(&self) -> bool {
        self.generates_code() && !self.has_any(&["-c", "-S", "--precompile"])
    }

    pub fn optimizes(&self) -> bool {
        self.generates_code() && command_line::level(&self.0).is_some_and(|level| level != "-O0")
    }

    pub fn writes_dependency_file(&self) -> bool {
        self.has_any(&["-MD", "-MMD"]) || self.0.iter().any(|arg| arg.starts_with("-Wp,-M"))
    }

    /// Whether it reads standard input or writes standard output, and so cannot be run twice.
    pub fn uses_standard_streams(&self) -> bool {
        self.has_any(&["-", "-o-", "/dev/stdin", "/dev/stdout"])
    }

    /// Whether some of its code is for a GPU or for BPF. `compiler` may name the target too.
    pub fn compiles_for_device(&self, compiler: &str) -> bool {
        const TARGETS: [&str; 6] = ["nvptx", "amdgcn", "r600", "spir", "dxil", "bpf"];
        const OPTIONS: [&str; 4] = ["--offload-arch", "--cuda-", "-fopenmp-targets", "-fsycl"];
        let is_device_word = |word: &str| {
            let target = word.strip_prefix("--target=").unwrap_or(word);
            (TARGETS.iter().any(|name| target.starts_with(name)) && !target.contains('.'))
                || OPTIONS.iter().any(|option| word.starts_with(option))
                || matches!(word.trim_start_matches("-x"), "cuda" | "hip")
                || word.ends_with(".cu")
                || word.ends_with(".hip")
        };
        is_device_word(command_line::program_name(compiler))
            || self.0.iter().any(|it| is_device_word(it))
    }

    /// Whether its link is seen to optimize: it asks for LTO, or one of its objects is bitcode.
    pub fn links_bitcode(&self) -> bool {
        let is_bitcode = |arg: &String| {
            let mut magic = [0; 4];
            [".o", ".obj", ".bc"].iter().any(|ending| arg.ends_with(ending))
                && std::fs::metadata(arg).is_ok_and(|file| file.is_file())
                && File::open(arg).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
                && magic == *b"BC\xc0\xde"
        };
        command_line::lto(&self.0).is_some() || self.0.iter().any(is_bitcode)
    }

    pub fn names_lld(&self) -> bool {
        command_line::linker_choice(&self.0).is_some_and(|it| it.contains("lld"))
    }

    /// The arguments that decide which linker runs, and for what kind of file.
    pub fn choice_of_linker(&self) -> Vec<String> {
        const WITH_VALUE: [&str; 4] = ["-target", "-B", "--config", "-arch"];
        const PREFIXES: [&str; 6] =
            ["--target=", "-fuse-ld=", "--ld-path=", "-B", "--config", "--no-default-config"];
        let mut chosen = Vec::new();
        let mut args = self.0.iter();
        while let Some(arg) = args.next() {
            if arg == "-Xlinker" {
                args.next();
            } else if WITH_VALUE.contains(&arg.as_str()) {
                chosen.extend([arg].into_iter().chain(args.next()).cloned());
            } else if PREFIXES.iter().any(|prefix| arg.starts_with(prefix)) {
                chosen.push(arg.clone());
            }
        }
        chosen
    }

    fn has_any(&self, options: &[&str]) -> bool {
        self.0.iter().any(|arg| options.contains(&arg.as_str()))
    }
}
