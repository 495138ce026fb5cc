//! `rlopt cmake-dir`

use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;

pub fn run(out: &mut impl Write) -> Result<()> {
    out.write_all(rlopt_toolchain::cmake_package::folder()?.as_os_str().as_bytes())?;
    Ok(writeln!(out)?)
}
