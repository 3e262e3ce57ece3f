//! The global memory that a kernel may touch, and the check on every access.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;

use crate::{Fault, Result};

/// `struct gpu_range`: some device addresses, and where their bytes are.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Range {
    pub start: u64,
    pub size: u64,
    bytes: usize,
}

impl Range {
    pub const EMPTY: Self = Self { start: 0, size: 0, bytes: 0 };

    #[inline]
    fn holds(&self, address: u64, size: usize) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset < self.size && size as u64 <= self.size - offset
    }
}

/// Memory of the simulator's own, whose device address is its address in this process.
pub struct Storage {
    words: Box<[UnsafeCell<u128>]>,
    size: usize,
    alignment: u64,
}

impl Storage {
    pub fn new(size: usize, alignment: usize, filling: u8) -> Self {
        // The extra words keep the next allocation from being just past this one's end.
        let words = (0..(size + alignment) / 16 + 2).map(|_| u128::from_le_bytes([filling; 16]).into()).collect();
        Self { words, size, alignment: alignment.max(1) as u64 }
    }

    pub fn range(&self) -> Range {
        let start = (UnsafeCell::raw_get(self.words.as_ptr()) as u64).next_multiple_of(self.alignment);
        Range { start, size: self.size as u64, bytes: start as usize }
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.size);
        // SAFETY: the range lies within the cells, to which no reference outlives one access.
        unsafe { (self.range().bytes as *mut u8).add(offset).copy_from(bytes.as_ptr(), bytes.len()) };
    }
}

/// Ranges by their starts. Their bytes stay accessible for as long as they are in it.
pub struct Memory(BTreeMap<u64, Range>);

impl FromIterator<Range> for Memory {
    fn from_iter<T: IntoIterator<Item = Range>>(ranges: T) -> Self {
        let mut memory = Self(BTreeMap::new());
        ranges.into_iter().for_each(|range| memory.add(range));
        memory
    }
}

impl Memory {
    pub fn add(&mut self, range: Range) {
        self.0.insert(range.start, range);
    }

    pub fn remove(&mut self, start: u64) {
        self.0.remove(&start);
    }

    /// The bytes at `address`. `last` is the range that was used last, and is tried first.
    #[inline]
    pub fn bytes(&mut self, address: u64, size: usize, last: &mut Range) -> Result<&mut [u8]> {
        if !last.holds(address, size) {
            *last = self.find(address, size)?;
        }
        // SAFETY: the range is accessible, and the driver lets nothing else run on the device during a launch.
        Ok(unsafe { std::slice::from_raw_parts_mut((last.bytes + (address - last.start) as usize) as *mut u8, size) })
    }

    #[inline(never)]
    fn find(&self, address: u64, size: usize) -> Result<Range> {
        // A global that the host has asked for lies within the range of its image.
        let mut below = self.0.range(..=address).rev().map(|(_, range)| *range);
        below.find(|range| range.holds(address, size)).ok_or_else(|| stray(address, size, "global"))
    }
}

#[cold]
pub fn stray(address: u64, size: usize, space: &str) -> Fault {
    let text = format!("an access to {size} bytes at {address:#x}, outside every allocation of {space} memory");
    Fault::new(Fault::ILLEGAL_ADDRESS, text)
}

/// A part of a team's or a thread's own memory.
#[inline]
pub fn part<'a>(memory: &'a mut [u8], address: u64, size: usize, space: &str) -> Result<&'a mut [u8]> {
    memory.get_mut(address as usize..).and_then(|rest| rest.get_mut(..size)).ok_or_else(|| stray(address, size, space))
}

/// The number that up to eight bytes hold.
#[inline]
pub fn number(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}
