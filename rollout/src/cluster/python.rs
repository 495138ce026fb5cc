//! Starts the Python package that talks to Dask. It is compiled in, so it needs no installation.

use std::env;
use std::process::Command;

use anyhow::{Context, Result};

use super::wire;
use rlopt_support::files;

macro_rules! modules {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../python/rlopt_dask/", $name)))),*]
    };
}

const PACKAGE: [(&str, &str); 7] = modules!(
    "__init__.py",
    "__main__.py",
    "bridge.py",
    "local.py",
    "roster.py",
    "wire.py",
    "worker.py"
);

/// A command for the package's `__main__`, in `$RLOPT_PYTHON` or else `python3`.
pub fn python() -> Result<Command> {
    let cache = rlopt_support::files::cache_folder()
        .context("set HOME or RLOPT_CACHE, to use a cluster")?;
    let digest = wire::hash(PACKAGE.map(|module| module.1).concat().as_bytes());
    let folder = cache.join("python").join(&digest[..16]);
    for (name, source) in PACKAGE {
        let path = folder.join("rlopt_dask").join(name);
        if !path.exists() {
            files::write(&path, source.as_bytes())?;
        }
    }
    let inherited = env::var_os("PYTHONPATH").unwrap_or_default();
    let inherited = env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty());
    let program = env::var_os("RLOPT_PYTHON").filter(|name| !name.is_empty());
    let mut command = Command::new(program.unwrap_or("python3".into()));
    command.env("PYTHONPATH", env::join_paths([folder].into_iter().chain(inherited))?);
    // Otherwise a file in the current folder could stand in for any module.
    command.env("PYTHONSAFEPATH", "1").args(["-m", "rlopt_dask"]);
    Ok(command)
}
