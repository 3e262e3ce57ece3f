//! Compiles kernels, and packs images into bundles and ELF objects.
//!
//! A cargo build script needs only [`Build`]. The rest serves the `packager` and `linker-wrapper` programs, and may
//! change between releases.

mod cargo;
mod elf;
mod error;
mod image;
mod repeats;

#[doc(hidden)]
pub mod arguments;
#[doc(hidden)]
pub mod build_record;
#[doc(hidden)]
pub mod check;
#[doc(hidden)]
pub mod compile;
#[doc(hidden)]
pub mod compress;
#[doc(hidden)]
pub mod container;
#[doc(hidden)]
pub mod elf_object;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod foreign;
#[doc(hidden)]
pub mod input;
#[doc(hidden)]
pub mod interrupt;
#[doc(hidden)]
pub mod inventory;
#[doc(hidden)]
pub mod libraries;
#[doc(hidden)]
pub mod machine;
#[doc(hidden)]
pub mod merge;
#[doc(hidden)]
pub mod needs;
#[doc(hidden)]
pub mod pack;
#[doc(hidden)]
pub mod prune;
#[doc(hidden)]
pub mod shrink;
#[doc(hidden)]
pub mod spool;
#[doc(hidden)]
pub mod table;
#[doc(hidden)]
pub mod tools;

pub use cargo::Build;
pub use error::{Error, ErrorKind};
