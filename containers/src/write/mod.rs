//! Merging and compressing images, and putting the bundle in a file.

pub mod compress;
pub mod elf_object;
pub mod merge;
pub mod pack;
pub mod shrink;
pub mod spool;
