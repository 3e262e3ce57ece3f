//! Which host ranges are present on a device, by the rules of OpenMP 5.2 and OpenACC 3.3.
//!
//! This only decides. Each operation adds the copies that it calls for to a [`Plan`], and one that fails changes nothing.

mod mapping;
mod pointers;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use smallvec::SmallVec;

use super::argument::{Argument, Blamed};
use crate::backend::{ALIGNMENT, Address, Direction};
use crate::error::{Error, Result, error};
use mapping::Mapping;
pub use mapping::{Count, Plan};
pub use pointers::PointerWrite;

pub struct Table<M> {
    /// From each mapping's first host address to its place in `mappings`.
    index: BTreeMap<usize, usize>,
    mappings: Vec<Mapping<M>>,
    /// Numbers the constructs.
    clock: u64,
    /// Whether whatever has no mapping is present all the same, at the host's own address.
    pub is_in_place: bool,
}

type Places = SmallVec<[Option<usize>; 16]>;

impl<M> Default for Table<M> {
    fn default() -> Self {
        Self { index: BTreeMap::new(), mappings: Vec::new(), clock: 0, is_in_place: false }
    }
}

impl<M: Clone> Table<M> {
    /// The last mapping that shares a byte with `range`, or that holds its start if it is empty.
    fn overlapping(&self, range: &Range<usize>) -> Option<usize> {
        let last = range.start.max(range.end.saturating_sub(1));
        let (_, &place) = self.index.range(..=last).next_back()?;
        (range.start < self.mappings[place].host.end).then_some(place)
    }

    /// The mapping that holds all of `range`, or the byte at its start if it is empty.
    fn find(&self, range: &Range<usize>) -> Result<Option<usize>> {
        let Some(place) = self.overlapping(range) else { return Ok(None) };
        let host = &self.mappings[place].host;
        if host.start <= range.start && range.end <= host.end {
            return Ok(Some(place));
        }
        Err(error!(
            Mapping,
            "{} is only partly present: it overlaps {}, which is mapped\n\
             help: map the whole range first, or unmap the other",
            Bytes(range),
            Bytes(host)
        ))
    }

    /// The mapping that holds `address`, or else one that has it in the gap between its base and its bytes.
    fn pointed_into(&self, address: usize) -> Option<usize> {
        let below = self.index.range(..=address).next_back().map(|(_, &place)| place);
        let below = below.filter(|&place| address < self.mappings[place].host.end.max(self.mappings[place].base));
        let above = || self.index.range(address..).next().map(|(_, &place)| place);
        below.or_else(|| above().filter(|&place| self.mappings[place].base <= address))
    }

    fn find_item(&self, item: &Argument, entering: bool) -> Result<Option<usize>> {
        match item.size {
            0 => Ok(self.pointed_into(item.address)),
            _ if item.has(Argument::IMPLICIT) => Ok(self.overlapping(&item.range())),
            _ if item.has(Argument::CLAUSE) && !entering => Ok(self.find(&item.range()).unwrap_or(None)),
            _ => self.find(&item.range()),
        }
    }

    /// The mapping of each item that has one.
    fn find_all(&self, items: &[Argument], entering: bool, must_be_present: bool) -> Result<Places, Blamed> {
        let mut places = Places::new();
        for (index, item) in items.iter().enumerate() {
            let place = match counts(item) {
                true => self.find_item(item, entering).and_then(|place| match place {
                    None if self.is_in_place => Ok(None),
                    None if item.has(Argument::PRESENT) => Err(absent(item)),
                    None if must_be_present && !item.has(Argument::IF_PRESENT) => Err(absent(item)),
                    _ => Ok(place),
                }),
                false => Ok(None),
            };
            places.push(place.map_err(|error| Blamed(index, error))?);
        }
        Ok(places)
    }

    fn insert(&mut self, host: Range<usize>, base: usize, device: Address, memory: Option<M>) -> usize {
        self.index.insert(host.start, self.mappings.len());
        self.mappings.push(Mapping {
            host,
            base,
            device,
            memory,
            structured: 0,
            dynamic: 0,
            created: self.clock,
            counted: 0,
            attached: BTreeMap::new(),
            attachments: BTreeMap::new(),
        });
        self.mappings.len() - 1
    }

    fn remove(&mut self, place: usize) -> Option<M> {
        let removed = self.mappings.swap_remove(place);
        self.index.remove(&removed.host.start);
        if let Some(moved) = self.mappings.get(place) {
            self.index.insert(moved.host.start, place);
        }
        removed.memory
    }

    /// The start of a construct. Calls `translated` with the index and the device address of each mapped item.
    ///
    /// `bases` is empty, or has the start of the array or the struct that each item is a part of.
    pub fn enter(
        &mut self,
        (items, bases): (&[Argument], &[usize]),
        count: Count,
        allocate: impl FnMut(usize) -> Result<(Address, M)>,
        plan: &mut Plan<M>,
        mut translated: impl FnMut(usize, Address),
    ) -> Result<(), Blamed> {
        self.clock += 1;
        let mut places = self.find_all(items, true, false)?;
        if items.iter().zip(&places).any(|(item, place)| place.is_none() && self.needs_memory(item)) {
            let before = self.mappings.len();
            if let Err(error) = self.create((items, bases), &mut places, allocate) {
                (before..self.mappings.len()).rev().for_each(|place| plan.keep.extend(self.remove(place)));
                return Err(error);
            }
        }
        for (index, (item, place)) in items.iter().zip(places).enumerate().filter(|(_, (item, _))| item.is_mapped()) {
            let Some(place) = place else {
                // An empty array counts for nothing, but still leads to the data around it.
                if !item.has(Argument::CLAUSE) {
                    translated(index, self.device_address(&item.range()).unwrap_or(0));
                }
                continue;
            };
            let mapping = &mut self.mappings[place];
            mapping.counter(item, count, self.clock).into_iter().for_each(|counter| *counter += 1);
            if item.has(Argument::TO) && (item.has(Argument::ALWAYS) || mapping.created == self.clock) {
                mapping.plan_copy(item.range(), Direction::ToDevice, plan);
            }
            translated(index, mapping.translate(item.address));
        }
        Ok(())
    }

    /// Gives each absent item a mapping, the largest first, since a smaller one may lie within it.
    fn create(
        &mut self,
        (items, bases): (&[Argument], &[usize]),
        places: &mut Places,
        mut allocate: impl FnMut(usize) -> Result<(Address, M)>,
    ) -> Result<(), Blamed> {
        let absent = items.iter().enumerate().filter(|&(index, item)| places[index].is_none() && counts(item));
        let rank = |item: &Argument| if self.needs_memory(item) { item.size } else { 0 };
        let mut order: BinaryHeap<_> = absent.map(|(index, item)| (rank(item), Reverse(index))).collect();
        while let Some((size, Reverse(index))) = order.pop() {
            let item = &items[index];
            places[index] = self.find_item(item, true).map_err(|error| Blamed(index, error))?;
            if places[index].is_none() && size > 0 {
                // The base is what is aligned, as it would be if the whole were mapped.
                let base = bases.get(index).copied().unwrap_or(item.address);
                let padding = item.address.wrapping_sub(base) % ALIGNMENT;
                let (device, memory) = allocate(padding + size).map_err(|error| Blamed(index, error))?;
                places[index] = Some(self.insert(item.range(), base, device + padding as Address, Some(memory)));
            }
        }
        Ok(())
    }

    /// The end of a construct.
    pub fn exit(
        &mut self,
        items: &[Argument],
        count: Count,
        must_be_present: bool,
        plan: &mut Plan<M>,
    ) -> Result<(), Blamed> {
        self.clock += 1;
        let places = self.find_all(items, false, must_be_present)?;
        let present = || items.iter().zip(&places).filter_map(|(item, place)| Some((item, (*place)?)));
        for (item, place) in present() {
            let mapping = &mut self.mappings[place];
            let counter = mapping.counter(item, count, self.clock);
            counter.into_iter().for_each(|counter| *counter = counter.saturating_sub(1));
            if item.has(Argument::DELETE) && count != Count::Structured {
                mapping.dynamic = 0;
            }
        }
        let mut unused = BinaryHeap::new();
        for (item, place) in present() {
            let mapping = &self.mappings[place];
            if item.has(Argument::FROM) && (item.has(Argument::ALWAYS) || mapping.is_unused()) {
                mapping.plan_copy(item.range(), Direction::ToHost, plan);
            }
            if mapping.is_unused() {
                unused.push(place);
            }
        }
        // From the back, since removing one moves the last into its place.
        while let Some(place) = unused.pop() {
            if unused.peek() != Some(&place) {
                plan.keep.extend(self.remove(place));
            }
        }
        Ok(())
    }

    /// Copies present items, each in the direction that it names.
    pub fn update(&self, items: &[Argument], must_be_present: bool, plan: &mut Plan<M>) -> Result<(), Blamed> {
        for (item, place) in items.iter().zip(self.find_all(items, false, must_be_present)?) {
            let direction = if item.has(Argument::TO) { Direction::ToDevice } else { Direction::ToHost };
            let copied = place.filter(|_| item.has(Argument::TO | Argument::FROM));
            copied.into_iter().for_each(|place| self.mappings[place].plan_copy(item.range(), direction, plan));
        }
        Ok(())
    }

    /// Whether `item` gets a copy if it is absent. In place, a clause may still ask for one.
    fn needs_memory(&self, item: &Argument) -> bool {
        let stays = item.has(Argument::NO_CREATE) || self.is_in_place && !item.has(Argument::CLAUSE);
        item.is_mapped() && item.size > 0 && !stays
    }

    /// Whether entering `item` would make a new mapping.
    pub fn would_create(&self, item: &Argument) -> bool {
        self.needs_memory(item) && !item.has(Argument::PRESENT) && matches!(self.find(&item.range()), Ok(None))
    }

    /// Where a pointer with the value `address` leads on the device, and whether the latest construct put that there.
    pub fn follow(&self, address: usize) -> Option<(Address, bool)> {
        let mapping = &self.mappings[self.pointed_into(address)?];
        Some((mapping.translate(address), mapping.created == self.clock))
    }

    /// Keeps the memory of `items` for as long as `plan`, even if they are unmapped meanwhile.
    pub fn keep(&self, items: &[Argument], plan: &mut Plan<M>) {
        let places = items.iter().filter(|item| item.is_mapped()).filter_map(|item| self.find(&item.range()).ok()?);
        plan.keep.extend(places.filter_map(|place| self.mappings[place].memory.clone()));
    }

    /// Where `range` is on the device, if all of it is present.
    pub fn device_address(&self, range: &Range<usize>) -> Option<Address> {
        let copy = self.find(range).ok()?.map(|place| self.mappings[place].translate(range.start));
        copy.or(self.is_in_place.then_some(range.start as Address))
    }

    /// The host address that `device` is the copy of.
    pub fn host_address(&self, device: Address) -> Option<usize> {
        let within =
            |m: &Mapping<M>| Some(device.checked_sub(m.device)? as usize).filter(|&offset| offset < m.host.len());
        let original = self.mappings.iter().find_map(|mapping| Some(mapping.host.start + within(mapping)?));
        original.or(self.is_in_place.then_some(device as usize))
    }

    /// Makes `host` present in device memory that the program owns. Doing the same again has no effect.
    pub fn associate(&mut self, host: Range<usize>, device: Address) -> Result {
        match self.find(&host)?.map(|place| &self.mappings[place]) {
            None => drop(self.insert(host.clone(), host.start, device, None)),
            Some(mapping) if mapping.memory.is_none() && (&mapping.host, mapping.device) == (&host, device) => {}
            Some(_) => return Err(error!(Mapping, "{} is present already\nhelp: unmap it first", Bytes(&host))),
        }
        Ok(())
    }

    pub fn disassociate(&mut self, host: usize) -> Result {
        match self.index.get(&host).map(|&place| (place, &self.mappings[place])) {
            Some((place, Mapping { memory: None, structured: 0, .. })) => {
                self.remove(place);
                Ok(())
            }
            Some((_, Mapping { memory: None, .. })) => Err(error!(Mapping, "{host:#x} is in use by a data region")),
            _ => Err(error!(Mapping, "{host:#x} is not the start of a range that was associated")),
        }
    }
}

/// Whether an item is looked for, and changes a count if it is found.
fn counts(item: &Argument) -> bool {
    item.is_mapped() && (item.size > 0 || item.has(Argument::CLAUSE))
}

fn absent(item: &Argument) -> Error {
    error!(Mapping, "{} is not present\nhelp: map it to this device first", Bytes(&item.range()))
}

struct Bytes<'a>(&'a Range<usize>);

impl std::fmt::Display for Bytes<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#x} ({} bytes)", self.0.start, self.0.len())
    }
}
