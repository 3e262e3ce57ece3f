//! The containers in which other tool chains keep device code.

pub mod llvm;

use crate::{Error, error::damaged};

/// Bytes whose every range is checked.
#[derive(Clone, Copy)]
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn range(self, offset: u64, size: u64) -> Result<&'a [u8], Error> {
        let range = self.0.get(offset as usize..).and_then(|rest| rest.get(..size as usize));
        range.ok_or_else(|| damaged(format!("{size} bytes at offset {offset} lie past the end of their container")))
    }

    /// A little-endian number of `size` bytes.
    fn number(self, offset: u64, size: u64) -> Result<u64, Error> {
        Ok(self.range(offset, size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }
}

/// What is left after the zeros with which a linker pads one record from the next.
fn past_padding(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take_while(|&&byte| byte == 0).count()..]
}
