//! Tells dependent build scripts where this crate's source lies: `linker-wrapper` compiles the C library from it.

fn main() {
    println!("cargo::metadata=root={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
}
