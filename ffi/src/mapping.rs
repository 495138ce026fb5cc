//! Read-only file mappings, without the standard library.

use core::ffi::CStr;
use core::mem::MaybeUninit;

use crate::status::*;

/// On failure `errno` holds the cause.
pub(crate) fn map(path: &CStr) -> Result<&'static [u8], rlopt_status> {
    // SAFETY: plain system calls on a descriptor that this function owns. A successful `close`
    // leaves `errno` alone.
    unsafe {
        // Without O_NONBLOCK, opening a FIFO would wait for a writer.
        let file = libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK);
        if file < 0 {
            return Err(RLOPT_ERROR_IO);
        }
        let bytes = map_descriptor(file);
        libc::close(file);
        bytes
    }
}

unsafe fn map_descriptor(file: libc::c_int) -> Result<&'static [u8], rlopt_status> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: `fstat` fills `status` when it succeeds, and `mmap` returns `size` readable bytes.
    unsafe {
        if libc::fstat(file, status.as_mut_ptr()) != 0 {
            return Err(RLOPT_ERROR_IO);
        }
        let status = status.assume_init();
        if status.st_mode & libc::S_IFMT != libc::S_IFREG {
            return Err(RLOPT_ERROR_NOT_A_MODEL);
        }
        let size = match usize::try_from(status.st_size) {
            Ok(0) => return Err(RLOPT_ERROR_TRUNCATED),
            Ok(size) => size,
            Err(_) => return Err(RLOPT_ERROR_TOO_LARGE),
        };
        let start =
            libc::mmap(core::ptr::null_mut(), size, libc::PROT_READ, libc::MAP_PRIVATE, file, 0);
        if start == libc::MAP_FAILED {
            return Err(RLOPT_ERROR_IO);
        }
        Ok(core::slice::from_raw_parts(start.cast(), size))
    }
}

/// # Safety
///
/// `bytes` came from [`map`], and nothing uses them afterwards.
pub(crate) unsafe fn unmap(bytes: &[u8]) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(bytes.as_ptr().cast_mut().cast(), bytes.len()) };
}
