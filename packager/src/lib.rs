//! Compiles kernels, and packs images into bundles and ELF objects.
//!
//! A cargo build script needs only [`Build`]. The modules are those of the `packager` program, and may change between
//! releases.

mod cargo;
pub mod check;
pub mod commands;
mod compile;
pub mod machine;
mod prune;

pub use cargo::Build;
pub use unibin_common::{Error, ErrorKind};
