//! What unibin's tools have in common: their errors, careful handling of files and signals, and text for people.

pub mod environment;
mod error;
pub mod files;
pub mod interrupt;
pub mod table;

pub use error::{Error, ErrorKind, damaged};
