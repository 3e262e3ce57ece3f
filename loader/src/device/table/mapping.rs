//! One present range: its reference counts, and the copies that bring a part of it up to date.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

use crate::backend::{Address, Direction, Transfer};
use crate::device::Argument;

pub(super) const POINTER: usize = size_of::<usize>();

/// How a construct counts its references. Data stays while either of its two counts is above zero.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Count {
    /// The structured count, which nothing but the end of the same construct lowers.
    Structured,
    /// The dynamic count, once for each item.
    PerItem,
    /// The dynamic count, once however many items lie in one mapping.
    PerConstruct,
}

/// The copies to make, and the memory that must outlive them. `M` is a counted reference to device memory.
pub struct Plan<M> {
    pub transfers: SmallVec<[Transfer; 8]>,
    pub keep: SmallVec<[M; 8]>,
}

impl<M> Default for Plan<M> {
    fn default() -> Self {
        Self { transfers: SmallVec::new(), keep: SmallVec::new() }
    }
}

/// A host range, and its copy on the device.
pub(super) struct Mapping<M> {
    pub host: Range<usize>,
    /// The start of the array or the struct that it is a part of. A pointer to that leads here too.
    pub base: usize,
    pub device: Address,
    /// `None` if the program associated memory of its own: then no count removes the mapping.
    pub memory: Option<M>,
    pub structured: usize,
    pub dynamic: usize,
    pub created: u64,
    pub counted: u64,
    /// The pointers in it that are attached, with their values on the device.
    pub attached: BTreeMap<usize, usize>,
    /// How often each is. Every other kind of `BTreeMap`, such as one of pairs, adds about 7 kB to every program.
    pub attachments: BTreeMap<usize, usize>,
}

impl<M: Clone> Mapping<M> {
    pub fn translate(&self, host: usize) -> Address {
        self.device.wrapping_add(host.wrapping_sub(self.host.start) as Address)
    }

    pub fn is_unused(&self) -> bool {
        self.structured == 0 && self.dynamic == 0 && self.memory.is_some()
    }

    /// The count that this item of construct `clock` changes, if it changes one.
    pub fn counter(&mut self, item: &Argument, count: Count, clock: u64) -> Option<&mut usize> {
        let again = std::mem::replace(&mut self.counted, clock) == clock;
        match count {
            _ if item.has(Argument::MEMBER) => None,
            _ if item.has(Argument::HOLD) => Some(&mut self.structured),
            Count::Structured => Some(&mut self.structured),
            Count::PerConstruct if again => None,
            _ => Some(&mut self.dynamic),
        }
    }

    /// Attached pointers are left out, since each side has its own value for them.
    pub fn plan_copy(&self, range: Range<usize>, direction: Direction, plan: &mut Plan<M>) {
        let range = range.start.max(self.host.start)..range.end.min(self.host.end);
        if range.is_empty() {
            return;
        }
        let holes = self.attached.range(range.start.saturating_sub(POINTER - 1)..range.end).map(|(&hole, _)| hole);
        let mut start = range.start;
        for end in holes.chain([range.end]) {
            if start < end {
                let (host, device) = (start as Address, self.translate(start));
                let (to, from) = if direction == Direction::ToDevice { (device, host) } else { (host, device) };
                plan.transfers.push(Transfer { direction, to, from, size: end - start });
            }
            start = end.saturating_add(POINTER);
        }
        plan.keep.extend(self.memory.clone());
    }
}
