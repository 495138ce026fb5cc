//! Tells the linker where libtorch will be at run time.

fn main() {
    let libtorch = std::env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names its libtorch");
    // `make install` puts a copy at the first path. The second serves the build folder.
    println!("cargo::rustc-link-arg=-Wl,-rpath,$ORIGIN/../lib/rlopt/libtorch:{libtorch}");
    // The older kind of search path wins over `LD_LIBRARY_PATH`, which may hold another libtorch.
    println!("cargo::rustc-link-arg=-Wl,--disable-new-dtags");
    // Nothing refers to it by name, so the linker would drop it, and CUDA with it.
    if std::path::Path::new(&libtorch).join("libtorch_cuda.so").exists() {
        println!(
            "cargo::rustc-link-arg=-Wl,--push-state,--no-as-needed,{libtorch}/libtorch_cuda.so,--pop-state"
        );
    }
}
