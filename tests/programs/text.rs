//! A small program without Rust's standard library, so that it is quick to build and to tune.

#![no_std]
#![no_main]

use core::hint::black_box;

#[cfg(target_os = "linux")]
#[link(name = "c")]
unsafe extern "C" {}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

/// The precompiled `core` refers to this, although nothing unwinds.
#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

fn hash(word: &[u8]) -> u32 {
    word.iter().fold(2166136261, |state, &byte| (state ^ u32::from(byte)).wrapping_mul(16777619))
}

fn number(word: &[u8]) -> Option<u32> {
    word.iter().try_fold(0u32, |sum, &byte| sum.checked_mul(10)?.checked_add((byte as char).to_digit(10)?))
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let words = || black_box(&b"twelve 12 and 30"[..]).split(|&byte| byte == b' ');
    let sum: u32 = words().filter_map(number).sum();
    let longest = words().max_by_key(|word| word.len()).map_or(0, hash);
    i32::from(sum != 42 || words().map(hash).position(|it| it == longest) != Some(0))
}
