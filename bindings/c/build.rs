//! Names the shared library as it is installed.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        // Its threads and fork handlers outlive a `dlclose`.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libleaseq.so.0,-z,nodelete");
    }
}
