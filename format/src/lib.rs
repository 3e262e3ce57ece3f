//! The unibin bundle format, as `format-spec.md` defines it, and the rule that matches images to devices.
//!
//! Everything here is a pure function of bytes in memory. The crate serves the other unibin crates, and its interface may
//! change in any release.

#![forbid(unsafe_code)]

mod amd;
mod catalog;
mod decode;
pub mod embed;
mod encode;
mod error;
pub mod layout;
pub mod matching;
mod nvidia;
pub mod openmp;
mod order;
mod payload;
mod target;
mod text;
pub mod x86;

pub use amd::{Feature, Gfx};
pub use catalog::{
    Block, Catalog, Codec, Convention, Digest, Entry, Extent, Image, Model, Module, Parameter, Shape, digest,
};
pub use decode::Bundle;
pub use encode::encode_tables;
pub use error::Error;
pub use nvidia::{CudaVersion, Sm, Suffix, ptx_text};
pub use order::sort_short;
pub use payload::Reader;
pub use target::{ParseError, Target};
pub use text::Printable;
pub use x86::CpuLevel;
