//! What a construct asks of the table, and what the table answers.

use smallvec::SmallVec;

use super::{Argument, Blamed};
use crate::backend::{Address, Transfer};
use crate::memory::Block;
use crate::timeline::Event;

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

/// An address for each item of a construct.
pub type Addresses = SmallVec<[Address; 16]>;

/// A construct's data.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub items: &'a [Argument],
    /// Empty, or the start of the array or the struct that each item is a part of.
    pub bases: &'a [usize],
    pub pointers: &'a [Pointer],
    pub count: Count,
    /// Whether an absent item is an error at an exit or an update.
    pub must_be_present: bool,
}

impl<'a> Data<'a> {
    pub fn of(items: &'a [Argument], count: Count) -> Self {
        Self { items, bases: &[], pointers: &[], count, must_be_present: false }
    }

    #[inline]
    pub fn host_addresses(&self) -> Addresses {
        self.items.iter().map(|item| item.address as Address).collect()
    }
}

/// A pointer that a construct attaches to one of its items. Its value on the host is that item's base.
#[derive(Clone, Copy)]
pub struct Pointer {
    /// Where it is on the host.
    pub slot: usize,
    pub item: usize,
    /// Whether it is left alone unless it, or what it points to, has just become present.
    pub only_if_new: bool,
    /// Whether the kernel is given its value, and so does not read it.
    pub is_parameter: bool,
}

/// Words to write to the device.
pub struct Write {
    pub to: Address,
    pub words: SmallVec<[Address; 2]>,
}

impl Write {
    pub fn new(to: Address, words: &[Address]) -> Self {
        Self { to, words: words.into() }
    }
}

/// What to do, in this order, once the table is unlocked.
#[derive(Default)]
pub struct Plan {
    /// Work on other streams to follow.
    pub after: Vec<Event>,
    pub transfers: SmallVec<[Transfer; 8]>,
    pub writes: Vec<Write>,
    /// Memory that has left the table.
    pub freed: Vec<Block>,
}

impl Plan {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.after.is_empty() && self.transfers.is_empty() && self.writes.is_empty() && self.freed.is_empty()
    }
}

/// Why the table has changed nothing.
pub enum Refusal {
    Mistake(Blamed),
    /// Ask again when another thread has issued its copies to this data.
    BeingFilled(Event),
    /// Ask again when another thread has copied this data back to the host.
    BeingCopiedBack(Event),
    /// Ask again with a block of each of these sizes. Each comes with the index of its item.
    NeedsMemory(Vec<(usize, usize)>),
}

impl From<Blamed> for Refusal {
    fn from(blamed: Blamed) -> Self {
        Self::Mistake(blamed)
    }
}

/// The submission that a plan is for. Neither method may wait.
pub trait Submitter {
    /// The event after which the plan will have been carried out.
    fn event(&mut self) -> Event;

    fn block(&mut self, size: usize) -> Option<Block>;
}
