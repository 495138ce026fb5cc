//! Small programs with which a compiler is tried.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// It needs no headers and no libraries. It has a call that LLVM inlines, calls that LLVM keeps,
/// and more live values than any target has registers.
const C: &str = "#define KEPT __attribute__((used))
volatile int cells[64];
__attribute__((noinline)) int use(int x) { return cells[0] += x; }
int next(int x) { return x + 1; }
int twice(int x) { return use(x) * use(next(x)) * use(x + 2); }
KEPT int calls(int x) { return twice(x) + twice(x + 2); }
#define EACH(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7)
#define ALL(F) EACH(F, 1) EACH(F, 2) EACH(F, 3) EACH(F, 4) EACH(F, 5)
#define LOAD(i) int v##i = cells[i];
#define MIX(i) v##i = v##i * 3 ^ x; if (cells[i]) x += v##i;
#define STORE(i) cells[i] = v##i;
KEPT void crowded(int x) { ALL(LOAD) while (use(x)) { ALL(MIX) } ALL(STORE) }
";

/// The same in Rust.
const RUST: &str = "fn show(x: u64) -> String { format!(\"{x} {}\", x / 3) }
pub fn calls(x: u64) -> [String; 2] { [show(x), show(!x)] }
macro_rules! crowd { ($($v:ident)*) => {
    pub fn crowded(next: fn() -> u64, mut x: u64) -> u64 {
        $(let mut $v = next();)*
        while next() != x { $($v = $v.wrapping_mul(3) ^ x; if x & 4 == 0 { x /= $v | 1; })* }
        0 $(^ $v)*
    }
} }
crowd!(a b c d e f g h i j k l m n o p q r s t u v w y z aa ab ac ad ae af ag ah ai aj);
";

/// A temporary folder with the samples, which also takes what is made of them.
pub struct Samples(TempDir);

impl Samples {
    /// Writes the samples.
    pub fn new() -> Result<Self> {
        let write = || -> Result<Self> {
            let samples = Self(TempDir::with_prefix("rlopt")?);
            std::fs::write(samples.path("sample.c"), C)?;
            std::fs::write(samples.path("sample.rs"), RUST)?;
            Ok(samples)
        };
        write().with_context(|| format!("cannot write into {}", std::env::temp_dir().display()))
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// A path in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// Arguments that make clang compile the C sample to an object.
    pub fn for_clang(&self) -> Vec<PathBuf> {
        vec!["-Oz".into(), "-c".into(), self.path("sample.c"), "-o".into(), self.path("output")]
    }

    /// Arguments that make clang compile and link it. `lto` is an option such as `-flto=thin`.
    pub fn for_link(&self, lto: &str) -> Vec<PathBuf> {
        let mut args = self.for_clang();
        args.splice(1..2, [lto, "-fvisibility=hidden", "-shared", "-nostdlib"].map(PathBuf::from));
        args
    }

    /// Arguments that make rustc compile the Rust sample to an object.
    pub fn for_rustc(&self) -> Vec<PathBuf> {
        let options =
            ["--crate-type=lib", "--emit=obj", "-Copt-level=z", "-Ccodegen-units=1", "-o"];
        let mut args = Vec::from(options.map(PathBuf::from));
        args.extend([self.path("output"), self.path("sample.rs")]);
        args
    }
}
