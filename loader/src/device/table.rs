//! Which host ranges are present on a device, by the rules of OpenMP 5.2 and OpenACC 3.3.
//!
//! This only decides. Each operation adds the copies that it calls for to a [`Plan`], and one that fails changes nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;
use unibin_format::sort_short;

use super::argument::{Argument, Position};
use crate::backend::{Address, Direction, Transfer};
use crate::error::{Error, Result, error};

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

pub struct Table<M> {
    /// From each mapping's first host address to its place in `mappings`.
    index: BTreeMap<usize, usize>,
    mappings: Vec<Mapping<M>>,
    /// Numbers the constructs.
    clock: u64,
}

struct Mapping<M> {
    host: Range<usize>,
    device: Address,
    /// `None` if the program associated memory of its own: then no count removes the mapping.
    memory: Option<M>,
    structured: usize,
    dynamic: usize,
    created: u64,
    counted: u64,
    /// The pointers in it that are attached, with their counts and their values on the device.
    attached: BTreeMap<usize, (usize, Address)>,
}

type Places = SmallVec<[Option<usize>; 16]>;

impl<M: Clone> Mapping<M> {
    fn translate(&self, host: usize) -> Address {
        self.device + (host - self.host.start) as Address
    }

    fn is_unused(&self) -> bool {
        self.structured == 0 && self.dynamic == 0 && self.memory.is_some()
    }

    /// The count that this item of construct `clock` changes, if it changes one.
    fn counter(&mut self, count: Count, clock: u64) -> Option<&mut usize> {
        let again = std::mem::replace(&mut self.counted, clock) == clock;
        match count {
            Count::Structured => Some(&mut self.structured),
            Count::PerConstruct if again => None,
            _ => Some(&mut self.dynamic),
        }
    }

    /// Attached pointers are left out, since each side has its own value for them.
    fn plan_copy(&self, range: Range<usize>, direction: Direction, plan: &mut Plan<M>) {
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

const POINTER: usize = size_of::<usize>();

/// A pointer to write on the device: where, what, and the memory that it lies in.
pub type PointerWrite<M> = (Address, Address, Option<M>);

impl<M> Default for Table<M> {
    fn default() -> Self {
        Self { index: BTreeMap::new(), mappings: Vec::new(), clock: 0 }
    }
}

impl<M: Clone> Table<M> {
    /// The mapping that holds all of `range`, or the byte at its start if it is empty.
    fn find(&self, range: &Range<usize>) -> Result<Option<usize>> {
        let last = range.start.max(range.end.saturating_sub(1));
        let Some((_, &place)) = self.index.range(..=last).next_back() else { return Ok(None) };
        let host = &self.mappings[place].host;
        if host.end <= range.start {
            Ok(None)
        } else if host.start <= range.start && range.end <= host.end {
            Ok(Some(place))
        } else {
            Err(error!(
                Mapping,
                "{} is only partly present: it overlaps {}, which is mapped\n\
                 help: map the whole range first, or unmap the other",
                Bytes(range),
                Bytes(host)
            ))
        }
    }

    /// The mapping of each item that has one.
    fn find_all(&self, items: &[Argument], must_be_present: bool) -> Result<Places> {
        let mut places = Places::new();
        for (index, item) in items.iter().enumerate() {
            let place = match item.is_mapped() && item.size > 0 {
                true => self.find(&item.range()).and_then(|place| match place {
                    None if item.has(Argument::PRESENT) => Err(absent(item)),
                    None if must_be_present && !item.has(Argument::IF_PRESENT) => Err(absent(item)),
                    _ => Ok(place),
                }),
                false => Ok(None),
            };
            places.push(place.map_err(|error| error.within(Position(index)))?);
        }
        Ok(places)
    }

    fn insert(&mut self, host: Range<usize>, device: Address, memory: Option<M>) -> usize {
        self.index.insert(host.start, self.mappings.len());
        let (created, attached) = (self.clock, BTreeMap::new());
        self.mappings.push(Mapping { host, device, memory, structured: 0, dynamic: 0, created, counted: 0, attached });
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
    pub fn enter(
        &mut self,
        items: &[Argument],
        count: Count,
        allocate: impl FnMut(usize) -> Result<(Address, M)>,
        plan: &mut Plan<M>,
        mut translated: impl FnMut(usize, Address),
    ) -> Result {
        self.clock += 1;
        let mut places = self.find_all(items, false)?;
        let is_absent =
            |(item, place): (&Argument, &Option<usize>)| item.is_mapped() && item.size > 0 && place.is_none();
        if items.iter().zip(&places).any(is_absent) {
            let before = self.mappings.len();
            if let Err(error) = self.create(items, &mut places, allocate) {
                (before..self.mappings.len()).rev().for_each(|place| plan.keep.extend(self.remove(place)));
                return Err(error);
            }
        }
        for (index, (item, place)) in items.iter().zip(places).enumerate().filter(|(_, (item, _))| item.is_mapped()) {
            let Some(place) = place else {
                // An empty section counts for nothing, but still leads to the data around it.
                translated(index, self.device_address(&item.range()).unwrap_or(0));
                continue;
            };
            let mapping = &mut self.mappings[place];
            mapping.counter(count, self.clock).into_iter().for_each(|counter| *counter += 1);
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
        items: &[Argument],
        places: &mut Places,
        mut allocate: impl FnMut(usize) -> Result<(Address, M)>,
    ) -> Result {
        let mut order: SmallVec<[usize; 16]> = (0..items.len()).filter(|&index| places[index].is_none()).collect();
        order.retain(|&mut index| items[index].is_mapped() && items[index].size > 0);
        sort_short(&mut order, |&index| std::cmp::Reverse(items[index].size));
        for index in order {
            let range = items[index].range();
            let place = self.find(&range).and_then(|place| match place {
                Some(place) => Ok(place),
                None => allocate(range.len()).map(|(device, memory)| self.insert(range, device, Some(memory))),
            });
            places[index] = Some(place.map_err(|error| error.within(Position(index)))?);
        }
        Ok(())
    }

    /// The end of a construct.
    pub fn exit(&mut self, items: &[Argument], count: Count, must_be_present: bool, plan: &mut Plan<M>) -> Result {
        self.clock += 1;
        let places = self.find_all(items, must_be_present)?;
        let present = || items.iter().zip(&places).filter_map(|(item, place)| Some((item, (*place)?)));
        for (item, place) in present() {
            let mapping = &mut self.mappings[place];
            mapping.counter(count, self.clock).into_iter().for_each(|counter| *counter = counter.saturating_sub(1));
            if item.has(Argument::DELETE) && count != Count::Structured {
                mapping.dynamic = 0;
            }
        }
        let mut unused = SmallVec::<[usize; 16]>::new();
        for (item, place) in present() {
            let mapping = &self.mappings[place];
            if item.has(Argument::FROM) && (item.has(Argument::ALWAYS) || mapping.is_unused()) {
                mapping.plan_copy(item.range(), Direction::ToHost, plan);
            }
            unused.extend(mapping.is_unused().then_some(place));
        }
        // From the back, since removing one moves the last into its place.
        sort_short(&mut unused, |&place| place);
        unused.dedup();
        unused.into_iter().rev().for_each(|place| plan.keep.extend(self.remove(place)));
        Ok(())
    }

    /// Copies present items, each in the direction that it names.
    pub fn update(&self, items: &[Argument], must_be_present: bool, plan: &mut Plan<M>) -> Result {
        for (item, place) in items.iter().zip(self.find_all(items, must_be_present)?) {
            let direction = if item.has(Argument::TO) { Direction::ToDevice } else { Direction::ToHost };
            place.into_iter().for_each(|place| self.mappings[place].plan_copy(item.range(), direction, plan));
        }
        Ok(())
    }

    /// Whether entering `item` would make a new mapping.
    pub fn would_create(&self, item: &Argument) -> bool {
        item.is_mapped()
            && item.size > 0
            && !item.has(Argument::PRESENT)
            && matches!(self.find(&item.range()), Ok(None))
    }

    /// Keeps the memory of `items` for as long as `plan`, even if they are unmapped meanwhile.
    pub fn keep(&self, items: &[Argument], plan: &mut Plan<M>) {
        let places = items.iter().filter(|item| item.is_mapped()).filter_map(|item| self.find(&item.range()).ok()?);
        plan.keep.extend(places.filter_map(|place| self.mappings[place].memory.clone()));
    }

    /// Where `range` is on the device, if all of it is present.
    pub fn device_address(&self, range: &Range<usize>) -> Option<Address> {
        Some(self.mappings[self.find(range).ok()??].translate(range.start))
    }

    /// The host address that `device` is the copy of.
    pub fn host_address(&self, device: Address) -> Option<usize> {
        let within =
            |m: &Mapping<M>| Some(device.checked_sub(m.device)? as usize).filter(|&offset| offset < m.host.len());
        self.mappings.iter().find_map(|mapping| Some(mapping.host.start + within(mapping)?))
    }

    /// Makes `host` present in device memory that the program owns. Doing the same again has no effect.
    pub fn associate(&mut self, host: Range<usize>, device: Address) -> Result {
        match self.find(&host)?.map(|place| &self.mappings[place]) {
            None => drop(self.insert(host, device, None)),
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

    /// Makes the device's copy of the pointer at `slot`, which holds `value`, point to the device's copy of its target.
    /// Does nothing unless both are present.
    pub fn attach(&mut self, slot: usize, value: usize) -> Option<PointerWrite<M>> {
        let target = self.device_address(&(value..value))?;
        let place = self.find(&(slot..slot + POINTER)).ok()??;
        let mapping = &mut self.mappings[place];
        match mapping.attached.get_mut(&slot) {
            Some((count, known)) if *known == target => *count += 1,
            _ => {
                mapping.attached.insert(slot, (1, target));
                return Some((mapping.translate(slot), target, mapping.memory.clone()));
            }
        }
        None
    }

    /// Undoes one attachment, or all. After the last, the device's copy holds the host's `value` again.
    pub fn detach(&mut self, slot: usize, value: usize, all: bool) -> Option<PointerWrite<M>> {
        let place = self.find(&(slot..slot + POINTER)).ok()??;
        let mapping = &mut self.mappings[place];
        let (count, _) = mapping.attached.get_mut(&slot)?;
        *count -= 1;
        (all || *count == 0).then(|| {
            mapping.attached.remove(&slot);
            (mapping.translate(slot), value as Address, mapping.memory.clone())
        })
    }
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

#[cfg(test)]
#[path = "table_tests.rs"]
mod tests;
