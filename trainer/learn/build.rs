//! Lets this crate's tests find libtorch, whatever `LD_LIBRARY_PATH` holds.

fn main() {
    let libtorch = std::env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names its libtorch");
    println!("cargo::rustc-link-arg=-Wl,--disable-new-dtags,-rpath,{libtorch}");
}
