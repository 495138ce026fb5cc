//! What the end-to-end tests share: a folder to work in, and the programs that `make build` made.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{env, fs};

use rlopt::ElementType;
use rlopt_export::graph::{Dense, RowFunction};
use rlopt_export::{Graph, Precision, compile};
use rlopt_toolchain::compiler::Toolchain;
use tempfile::TempDir;

/// The releases of LLVM that set-up installs. `make real-builds` tries the others.
pub const TESTED_MAJORS: [u32; 2] = [22, 19];

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// A file that `make build` made.
pub fn built(name: &str) -> PathBuf {
    let path = env::current_exe().unwrap().parent().unwrap().with_file_name(name);
    assert!(path.exists(), "{} is missing: run `make test`", path.display());
    path
}

/// The clang that rlopt uses.
pub fn clang() -> &'static Path {
    static CLANG: OnceLock<PathBuf> = OnceLock::new();
    CLANG.get_or_init(|| Toolchain::find(None).unwrap().clang)
}

/// A policy whose logit for inlining is `slope × feature + offset`.
pub fn linear(feature: &str, slope: f32, offset: f32) -> Graph {
    let mut graph = Graph::default();
    let x = graph.input(feature, ElementType::I64, &[1]).unwrap();
    let logits = graph
        .dense(x, Dense { weights: vec![0.0, slope], bias: vec![0.0, offset], relu: false })
        .unwrap();
    graph.output("logits", ElementType::F32, logits).unwrap();
    let decision = graph.row(RowFunction::ArgMax, 0.0, logits).unwrap();
    graph.output("inlining_decision", ElementType::I64, decision).unwrap();
    graph
}

/// A temporary folder, with a space in its name.
pub struct Sandbox(TempDir);

impl Default for Sandbox {
    fn default() -> Self {
        Self(TempDir::with_prefix("rlopt test ").unwrap())
    }
}

impl Sandbox {
    /// A path in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// A folder with the policies `always.rlopt` and `never.rlopt`.
    pub fn with_policies() -> Self {
        let sandbox = Self::default();
        for (name, offset) in [("always.rlopt", 1.0), ("never.rlopt", -1.0)] {
            sandbox.write(
                name,
                &*compile(&linear("callee_users", 0.0, offset), Precision::Int8, &[]).unwrap(),
            );
        }
        sandbox
    }

    /// The same, with the program of `tests/programs/text` in `src`.
    pub fn with_text_program() -> Self {
        let sandbox = Self::with_policies();
        sandbox.ok(r#"cp -r "$CHECKOUT/tests/programs/text" src"#);
        sandbox
    }

    /// Makes the folder a package of `tests/programs/text.rs`, whose manifest ends with `settings`.
    pub fn write_crate(&self, settings: &str) {
        self.write("Cargo.toml", format!("[package]\nname = 'text'\nedition = '2024'\n{settings}"));
        self.write("src/main.rs", fs::read(checkout("tests/programs/text.rs")).unwrap());
    }

    /// Reads a file.
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Writes a shell script.
    pub fn script(&self, name: &str, body: &str) {
        // Through `cp`: a file that this process has open while another test forks cannot be run.
        self.write("script.text", format!("#!/usr/bin/env bash\n{body}"));
        self.ok(&format!("cp script.text {name}"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// A shell command in the folder. `rlopt` and `trainer` are on its path; `$CLANG`, `$BUILT`
    /// and `$CHECKOUT` are set.
    pub fn command(&self, line: &str) -> Command {
        let folder = built("rlopt").parent().unwrap().to_owned();
        let path = [folder.as_os_str(), &env::var_os("PATH").unwrap()].join(OsStr::new(":"));
        let mut command = Command::new("bash");
        command.args(["-e", "-o", "pipefail", "-c", line]).current_dir(self.0.path());
        command
            .env("PATH", path)
            .env("BUILT", folder)
            .env("CLANG", clang())
            .env("CHECKOUT", checkout(""));
        for name in [
            "RLOPT_ISA",
            "RLOPT_MODEL",
            "RLOPT_TUNED",
            "RLOPT_STRICT",
            "RLOPT_ALWAYS",
            "RLOPT_NEVER",
            "RLOPT_CAPTURE",
            "LD_LIBRARY_PATH",
            "CARGO_TARGET_DIR",
            "MAKEFLAGS",
        ] {
            command.env_remove(name);
        }
        command
    }

    /// The standard output and error of a command that must succeed.
    #[track_caller]
    pub fn outputs(&self, line: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let (stdout, stderr) =
            (String::from_utf8(stdout).unwrap(), String::from_utf8_lossy(&stderr));
        assert!(status.success(), "`{line}` failed:\n{stdout}{stderr}");
        (stdout, stderr.into_owned())
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.outputs(line).0
    }

    /// The same, as JSON.
    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(line)).unwrap()
    }

    /// The size of a program's image, by `size`.
    #[track_caller]
    pub fn image(&self, program: &str) -> u64 {
        let size = self.ok(&format!("size {program} | awk 'NR == 2 {{ print $1 + $2 }}'"));
        size.trim().parse().unwrap()
    }

    /// What a training run has learned and counted, without its times.
    pub fn run_result(&self, run: &str) -> String {
        self.ok(&format!(
            "trainer export {run}.onnx --run {run} --precision f32 >/dev/null
            cksum <{run}.rlopt; cut -d, -f1,3- {run}/metrics.csv"
        ))
    }

    /// Checks that a command fails, neither by a signal nor by a panic, and says all of `expected`.
    #[track_caller]
    pub fn fails(&self, line: &str, expected: &[&str]) {
        let output = self.command(line).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "`{line}` ended with {}:\n{stderr}",
            output.status
        );
        assert!(expected.iter().all(|text| stderr.contains(text)), "`{line}` said:\n{stderr}");
    }

    /// Writes `build/compile_commands.json` for these files under `src/`.
    pub fn database(&self, sources: &[&str]) {
        let entry = |name| {
            let command = format!("c++ -Oz -c ../src/{name} -MD -o {name}.o");
            serde_json::json!({"directory": self.path("build"), "file": format!("../src/{name}"), "command": command})
        };
        self.write(
            "build/compile_commands.json",
            sources.iter().map(entry).collect::<serde_json::Value>().to_string(),
        );
    }

    /// Extracts `corpus` from `count` modules `m0.cpp`, `m1.cpp` and so on.
    ///
    /// Their best policy is known. Each has inline functions that are too large for LLVM to
    /// inline at `-Oz`. Those that are called once should be inlined, and the others should not.
    pub fn small_corpus(&self, count: usize) {
        let names: Vec<String> = (0..count).map(|module| format!("m{module}.cpp")).collect();
        for (module, name) in names.iter().enumerate() {
            let mut source = "int use(int);\n".to_owned();
            for function in 0..12 {
                let (name, calls) =
                    (format!("f{module}_{function}"), if function % 3 == 0 { 5 } else { 1 });
                // One constant is the function's own, so that the link folds none of them.
                let own = 8 + 12 * module + function;
                let constants = [0, own].into_iter().chain(2..4 + function % 4);
                let body: String = constants.map(|it| format!("x += use(x ^ {it});")).collect();
                source += &format!("inline int {name}(int x) {{ {body} return x; }}\n");
                (0..calls).for_each(|call| {
                    source +=
                        &format!("int {name}_{call}(int x) {{ return {name}(x + {call}) + x; }}\n")
                });
            }
            self.write(&format!("src/{name}"), source);
        }
        self.database(&names.iter().map(String::as_str).collect::<Vec<_>>());
        self.ok("trainer corpus extract build -o corpus");
    }
}
