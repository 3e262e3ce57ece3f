//! The files that hold device images: bundles, vendors' fat binaries, objects and linked programs.

pub mod read;
pub mod write;
