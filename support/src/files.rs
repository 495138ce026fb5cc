//! Reading and writing files, with errors that name them.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;

use crate::interrupt::Operation;

/// The largest file that is read whole.
pub const MAX_FILE_SIZE: u64 = 1 << 30;

/// The most symbolic links in a chain, as in Linux.
const MAX_LINKS: usize = 40;

/// The name of a file starts with this while it is being written, and for good if its writer was
/// killed.
pub const PARTIAL: &str = ".rlopt-partial";

/// A regular file's bytes.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        // A FIFO or a device would block, or never end.
        let metadata = fs::metadata(path)?;
        ensure!(metadata.is_file(), "not a regular file");
        ensure!(metadata.len() <= MAX_FILE_SIZE, "larger than the limit of 1 GiB");
        Ok(fs::read(path)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A text file as editors save it: UTF-8, or UTF-16 with a byte-order mark. The mark is dropped.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{} is not UTF-8 text", path.display());
    Ok(text.into_owned())
}

/// A JSON file's value.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?)
        .with_context(|| format!("{} is not valid", path.display()))
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An absolute path with each `.` and `..` resolved, whether or not the file exists.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

/// Replaces a file in one step: a reader, or a process that has mapped the old file, never sees
/// part of the new one. Creates missing folders. A symbolic link stays, and its target is written.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let _operation = Operation::begin();
    let write = || -> Result<()> {
        ensure!(
            fs::metadata(path).map_or(true, |old| old.is_file()),
            "it exists, and is not a regular file"
        );
        let path = &follow_links(path)?;
        fs::create_dir_all(folder_of(path))?;
        // The umask narrows these, as for any new file.
        let permissions = fs::Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new()
            .prefix(PARTIAL)
            .permissions(permissions)
            .tempfile_in(folder_of(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// The path that a chain of symbolic links ends in, which need not exist.
fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { return Ok(path) };
        path = folder_of(&path).join(target);
    }
    bail!("its symbolic links form a loop")
}

/// Fails if there is a file at `path` that `is_ours` does not recognise. `description` completes
/// "will not overwrite FILE, which ...". An empty file, such as `mktemp` makes, may be replaced.
pub fn ensure_replaceable(
    path: &Path,
    is_ours: impl FnOnce(&[u8]) -> bool,
    description: &str,
) -> Result<()> {
    let Ok(metadata) = fs::metadata(path) else { return Ok(()) };
    let is_replaceable = match metadata.len() {
        _ if !metadata.is_file() => false,
        0 => true,
        size => size <= MAX_FILE_SIZE && is_ours(&read(path)?),
    };
    ensure!(is_replaceable, "will not overwrite {}, which {description}", path.display());
    Ok(())
}

/// Fails if an output is one of the command's inputs, under any name.
pub fn ensure_not_input(
    output: &Path,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let Ok(output) = output.canonicalize() else { return Ok(()) };
    for input in inputs {
        let input = input.as_ref();
        let is_output = input.canonicalize().is_ok_and(|input| input == output);
        ensure!(!is_output, "will not overwrite the input {}", input.display());
    }
    Ok(())
}

/// Makes `link` a symbolic link to `target`, and returns whether it is one now. Another process
/// may have made it already.
pub fn ensure_symlink(link: &Path, target: &Path) -> bool {
    let _ = fs::create_dir_all(folder_of(link));
    let _ = std::os::unix::fs::symlink(target, link);
    link.read_link().is_ok_and(|found| found == target)
}

/// A new folder under `parent`, which is removed when it is dropped. Its path is absolute.
pub fn temporary_folder_in(parent: &Path) -> Result<tempfile::TempDir> {
    tempfile::TempDir::with_prefix_in("rlopt", std::path::absolute(parent)?)
        .with_context(|| format!("cannot create a folder in {}", parent.display()))
}

/// Creates a training run's folder, and keeps other trainers out of it while the result lives.
pub fn lock_run(folder: &Path) -> Result<File> {
    let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
    let lock = lock.with_context(|| format!("cannot create the run {}", folder.display()))?;
    // A file system without locks is no reason to refuse.
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        bail!("another trainer is using the run {}", folder.display());
    }
    Ok(lock)
}

/// Creates a folder, waits until no other process holds it, and holds it while the result lives.
/// On a file system without locks, nobody waits.
pub fn wait_for_turn(folder: &Path) -> Result<File> {
    let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
    let lock = lock.with_context(|| format!("cannot create {}", folder.display()))?;
    let _ = lock.lock();
    Ok(lock)
}

/// The folder in which rlopt keeps what it can make again: `$RLOPT_CACHE`, or else `rlopt` in the
/// user's cache folder.
pub fn cache_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("RLOPT_CACHE").filter(|folder| !folder.is_empty());
    let folder = chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("rlopt")))?;
    std::path::absolute(folder).ok()
}
