//! What a compiler's name tells, as that of `arm-none-eabi-g++-12` does.

/// The parts that only the name of a target has, beside its architecture.
const SYSTEMS: [&str; 8] = ["linux", "elf", "eabi", "none", "unknown", "mingw", "rtems", "gnu"];

/// What comes before the name of the compiler proper. It is a target, or else the name of a wrapper
/// such as `afl`.
pub(super) fn prefix(name: &str) -> Option<&str> {
    let starts = ["-clang", "-gcc", "-g++", "-cc", "-c++"].iter().filter_map(|it| name.rfind(it));
    starts.max().map(|start| &name[..start])
}

/// Whether a prefix has the form of a target, even if clang does not know its architecture.
pub(super) fn is_target(prefix: &str) -> bool {
    prefix.split('-').skip(1).any(|part| SYSTEMS.iter().any(|system| part.starts_with(system)))
}

/// Whether it is the name of a gcc.
pub(super) fn is_gcc(name: &str) -> bool {
    name.split('-').any(|part| part == "gcc" || part == "g++")
}

/// Whether the compiler takes the options of Microsoft's.
pub(super) fn is_msvc(name: &str) -> bool {
    let name = name.trim_end_matches(".exe");
    name == "cl" || name.starts_with("clang-cl")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_comes_before_the_compiler() {
        for (name, expected) in [
            ("aarch64-linux-android21-clang++", Some("aarch64-linux-android21")),
            ("x86_64-w64-mingw32-g++-posix", Some("x86_64-w64-mingw32")),
            ("arm-linux-gnueabihf-gcc-12", Some("arm-linux-gnueabihf")),
            ("avr-gcc", Some("avr")),
            ("clang++-22", None),
            ("cc", None),
        ] {
            assert_eq!(prefix(name), expected);
        }
        assert!(is_target("microblaze-xilinx-elf") && !is_target("afl"));
    }
}
