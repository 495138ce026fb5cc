//! The flags that load the plugin into clang and lld, and hand it its options.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_support::{files, fingerprint};

use super::options::Options;
use super::protocol::common;
use crate::compiler::joined;

/// A plugin and its options, as a build is given them.
pub struct Flags {
    plugin: PathBuf,
    options: Options,
    /// The files whose contents decide what the plugin does.
    dependencies: Vec<PathBuf>,
}

impl Flags {
    /// The flags for a plugin and its options. They include a digest of the models and the pack, so
    /// that a cache that is keyed by the command line notices a change. The shipped policies are
    /// part of the plugin, so if one is used the digest covers the plugin's file.
    pub fn new(plugin: &Path, options: Options, uses_shipped_policy: bool) -> Result<Self> {
        let mut dependencies = Vec::from_iter(uses_shipped_policy.then(|| plugin.to_owned()));
        dependencies.extend(options.input_files());
        let mut digests = String::new();
        for file in &dependencies {
            digests += &digest(&files::read(file)?);
        }
        Ok(Self {
            plugin: as_one_word(plugin.into()),
            options: Options::default().with(common::DIGEST, digests).and(options),
            dependencies: dependencies.into_iter().map(as_one_word).collect(),
        })
    }

    /// The flags for clang's driver when it compiles.
    pub fn compile(&self) -> Vec<OsString> {
        let mut flags = vec![
            joined("-fpass-plugin=", &self.plugin),
            // A plain `-mllvm` is an error when the same flags assemble a file, and a warning when
            // they link. The brackets keep `-Werror` builds quiet.
            "--start-no-unused-arguments".into(),
            "-Xclang=-mllvm".into(),
            format!("-Xclang={}", self.options.selector()).into(),
        ];
        // A model may be replaced after these flags were printed. Ninja and Make then see it in
        // the dependency file. ccache watches the file of `--specs`, which clang ignores.
        for file in &self.dependencies {
            flags.extend([joined("-Xclang=-fdepfile-entry=", file), joined("--specs=", file)]);
        }
        flags.push("--end-no-unused-arguments".into());
        flags
    }

    /// The flags for clang's driver when lld links. They do not choose the linker.
    pub fn link(&self) -> Vec<OsString> {
        vec![
            joined("-Wl,--load-pass-plugin=", &self.plugin),
            format!("-Wl,-mllvm={}", self.options.selector()).into(),
        ]
    }
}

/// A short name for a file's contents.
pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("{:016x}", fingerprint(bytes))
}

/// Whether neither a shell nor `-Wl,` would take the path apart.
fn is_one_word(path: &Path) -> bool {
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
