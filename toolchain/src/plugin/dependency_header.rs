//! Adds files to the dependency file that clang writes, after the source.
//!
//! clang's own `-fdepfile-entry` puts them first, where tools such as Linux's `fixdep` expect the
//! source. But clang also lists each file that `__has_include` finds, without reading it. So the
//! compiler is given a header that only asks for these files, and that declares nothing.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rlopt_support::files;

use super::flags::{digest, is_one_word};

/// The header that names these files. There is none if there are no files, or if the cache folder
/// cannot hold it. A build then works as well, but does not notice when the files change.
pub(super) fn naming(dependencies: &[PathBuf]) -> Option<PathBuf> {
    let mut text = Vec::new();
    for file in dependencies.iter().filter(|file| is_one_word(file)) {
        text.extend(
            [b"#if __has_include(\"", file.as_os_str().as_bytes(), b"\")\n#endif\n"].concat(),
        );
    }
    let name = format!("headers/{}-{}.h", super::FILE_PREFIX, digest(&text));
    let header = files::cache_folder()?.join(name);
    if text.is_empty() || !is_one_word(&header) {
        return None;
    }
    if !header.exists() {
        write_with_fixed_time(&header, &text).ok()?;
    }
    Some(header)
}

/// A precompiled header is refused if a file that went into it has got another time since.
fn write_with_fixed_time(header: &Path, text: &[u8]) -> anyhow::Result<()> {
    let folder = files::folder_of(header);
    std::fs::create_dir_all(folder)?;
    let work = tempfile::TempDir::new_in(folder)?;
    let partial = work.path().join("header");
    std::fs::write(&partial, text)?;
    File::open(&partial)?.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(86_400))?;
    Ok(std::fs::rename(partial, header)?)
}
