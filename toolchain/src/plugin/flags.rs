//! The flags that load the plugin into clang, lld and rustc, and hand it its options.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_support::{files, fingerprint};

use super::dependency_header;
use super::options::Options;
use super::protocol::common;
use crate::compiler::joined;

/// A plugin and its options, as a build is given them.
pub struct Flags {
    plugin: PathBuf,
    options: Options,
    /// The models and the pack.
    inputs: Vec<PathBuf>,
    /// The shipped policies are part of the plugin, whose file is then an input too.
    uses_shipped_policy: bool,
}

impl Flags {
    /// The flags for a plugin and its options. They include a digest of every input, so that a cache
    /// that is keyed by the command line notices a change.
    pub fn new(plugin: &Path, options: Options, uses_shipped_policy: bool) -> Result<Self> {
        let inputs = options.input_files().map(as_one_word).collect();
        let flags =
            Self { plugin: as_one_word(plugin.into()), options, inputs, uses_shipped_policy };
        let mut digests = String::new();
        for file in flags.dependencies() {
            digests += &digest(&files::read(&file)?);
        }
        let options = Options::default().with(common::DIGEST, digests).and(flags.options);
        Ok(Self { options, ..flags })
    }

    /// The files whose contents decide what the plugin does.
    pub(crate) fn dependencies(&self) -> Vec<PathBuf> {
        let plugin = self.uses_shipped_policy.then(|| self.plugin.clone());
        plugin.into_iter().chain(self.inputs.clone()).collect()
    }

    /// The flags for clang's driver when it compiles, for a build to keep. With the shipped policy
    /// they name nothing in the cache folder, which may be cleared in the meantime.
    pub fn compile(&self) -> Vec<OsString> {
        self.compile_watching(&self.inputs, &self.dependencies())
    }

    /// The same flags. A model may be replaced after they were made, so they put some files into
    /// the dependency file, for Ninja and Make, and have ccache watch some.
    pub(crate) fn compile_watching(&self, listed: &[PathBuf], cached: &[PathBuf]) -> Vec<OsString> {
        let mut for_compiler = vec!["-mllvm".into(), self.options.llvm_argument().into()];
        if let Some(header) = dependency_header::naming(listed) {
            for_compiler.extend(["-include".into(), header.into()]);
        }
        // ccache watches the file of `--specs`, which clang ignores.
        let specs = cached.iter().map(|file| joined("--specs=", file));
        let quiet = without_warnings(for_compiler.into_iter().map(past_driver).chain(specs));
        [vec![joined("-fpass-plugin=", &self.plugin)], quiet].concat()
    }

    /// The flags for clang's driver when lld links. They do not choose the linker.
    pub fn link(&self) -> Vec<OsString> {
        vec![
            joined("-Wl,--load-pass-plugin=", &self.plugin),
            format!("-Wl,-mllvm,{}", self.options.llvm_argument()).into(),
        ]
    }

    /// The flags for rustc, which takes them only if it accepts unstable options.
    pub(crate) fn rustc(&self) -> Vec<OsString> {
        let options = self.options.clone().flag(common::IN_RUSTC);
        vec![
            joined("-Zllvm-plugins=", &self.plugin),
            format!("-Cllvm-args={}", options.llvm_argument()).into(),
        ]
    }
}

/// Hands an argument straight to clang's compiler. The driver's own `-mllvm` would be an error when
/// the same flags assemble a file.
pub(crate) fn past_driver(argument: OsString) -> OsString {
    joined("-Xclang=", argument.as_ref())
}

/// Keeps clang from warning that these flags are unused when it only links, which `-Werror` would
/// turn into an error.
pub(crate) fn without_warnings(flags: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut all = vec!["--start-no-unused-arguments".into()];
    all.extend(flags);
    all.push("--end-no-unused-arguments".into());
    all
}

/// A short name for a file's contents.
pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("{:016x}", fingerprint(bytes))
}

/// Whether neither a shell nor `-Wl,` would take the path apart.
pub(super) fn is_one_word(path: &Path) -> bool {
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"/._-+=@".contains(byte);
    path.as_os_str().as_bytes().iter().all(is_plain)
}

/// Another path of the same file that needs no quotes, if one can be made.
///
/// `$(rlopt flags)` splits at spaces and ignores quotes, while Make and CMake need the quotes. A
/// symbolic link in the cache folder serves both.
fn as_one_word(path: PathBuf) -> PathBuf {
    if is_one_word(&path) {
        return path;
    }
    let name = format!("links/{}-{}", super::FILE_PREFIX, digest(path.as_os_str().as_bytes()));
    match files::cache_folder().map(|cache| cache.join(name)) {
        Some(link) if is_one_word(&link) && files::ensure_symlink(&link, &path) => link,
        _ => path,
    }
}
