//! The folder in which CMake's `find_package(rlopt)` finds this very rlopt.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rlopt_support::files::{self, folder_of};
use rlopt_support::fingerprint;

/// The files of the package that need no C library.
const FILES: [(&str, &str); 3] = [
    ("rlopt-config.cmake", include_str!("../../ffi/package/rlopt-config.cmake")),
    ("rlopt-config-version.cmake", include_str!("../../ffi/package/rlopt-config-version.cmake")),
    ("rlopt-optimize.cmake", include_str!("../../ffi/package/rlopt-optimize.cmake")),
];

/// The package of an installation. A lone `rlopt`, as `cargo install` leaves it, has none. It gets a
/// prefix in the cache folder, with a link to itself.
pub fn folder() -> Result<PathBuf> {
    const PACKAGE: &str = "lib/cmake/rlopt";
    let program = std::env::current_exe()?;
    let installed = folder_of(folder_of(&program)).join(PACKAGE);
    if FILES.iter().all(|(name, _)| installed.join(name).exists()) {
        return Ok(installed);
    }
    let cache =
        files::cache_folder().context("set HOME or RLOPT_CACHE, to keep the package there")?;
    let prefix =
        cache.join(format!("prefixes/{:016x}", fingerprint(program.as_os_str().as_bytes())));
    let link = prefix.join("bin/rlopt");
    anyhow::ensure!(files::ensure_symlink(&link, &program), "cannot create {}", link.display());
    for (name, template) in FILES {
        let path = prefix.join(PACKAGE).join(name);
        let text = template.replace("@VERSION@", env!("CARGO_PKG_VERSION"));
        // CMake configures a build again if one of these files is newer than it.
        if !files::read(&path).is_ok_and(|old| old == text.as_bytes()) {
            files::write(&path, text.as_bytes())?;
        }
    }
    Ok(prefix.join(PACKAGE))
}
