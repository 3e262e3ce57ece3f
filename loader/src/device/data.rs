//! Carrying out what the table decides, at once or later.

use std::ops::Range;
use std::sync::{Arc, MutexGuard};

use super::table::{Count, Plan, PointerWrite, Table};
use super::{Argument, Blamed, Device, argument::Position};
use crate::backend::{Address, Direction, Transfer};
use crate::error::{Result, error};
use crate::{log::log, sync::lock};

/// Device memory that is freed when neither the table nor queued work needs it.
pub type Memory = Arc<Allocation>;

pub struct Allocation {
    device: &'static Device,
    pub address: Address,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the address came from this device, and this was the last reference to it.
        if let Err(error) = unsafe { self.device.free(self.address) } {
            log!(Info, "memory could not be freed: {error}");
        }
    }
}

/// Something to do later, on another thread.
pub type Work = Box<dyn FnOnce() -> Result + Send>;

/// A data construct.
#[derive(Clone, Copy)]
pub enum Operation {
    Enter(Count),
    Exit { count: Count, must_be_present: bool },
    Update { must_be_present: bool },
}

impl Operation {
    pub fn check(self, items: &[Argument]) -> Result {
        let further = match self {
            Self::Enter(_) => 0,
            Self::Exit { count: Count::Structured, .. } | Self::Update { .. } => Argument::IF_PRESENT,
            Self::Exit { .. } => Argument::IF_PRESENT | Argument::DELETE,
        };
        Argument::check_items(items, Argument::USUAL | further)?;
        let undirected = items.iter().position(|item| item.has(Argument::TO) == item.has(Argument::FROM));
        match (self, undirected) {
            (Self::Update { .. }, Some(index)) => {
                Err(error!(Argument, "{}: an update goes either to the device or from it", Position(index)))
            }
            _ => Ok(()),
        }
    }
}

impl Device {
    pub(super) fn table(&self) -> Option<MutexGuard<'_, Table<Memory>>> {
        self.table.as_ref().map(lock)
    }

    pub fn allocate(&self, size: usize) -> Result<Address> {
        self.backend.allocate(size).map_err(|error| error.within(format_args!("cannot allocate {size} bytes")))
    }

    /// # Safety
    /// `address` came from [`allocate`](Self::allocate), and is not used again.
    pub unsafe fn free(&self, address: Address) -> Result {
        // SAFETY: passed on to the caller.
        unsafe { self.backend.free(address) }.map_err(|error| error.within(self))
    }

    /// Memory that is freed when it is dropped.
    pub fn allocate_owned(&'static self, size: usize) -> Result<Allocation> {
        self.allocate(size).map(|address| Allocation { device: self, address })
    }

    /// [`Table::enter`], with this device's memory.
    pub fn plan_entry(
        &'static self,
        table: &mut Table<Memory>,
        items_and_bases: (&[Argument], &[usize]),
        count: Count,
        plan: &mut Plan<Memory>,
        translated: &mut dyn FnMut(usize, Address),
    ) -> Result<(), Blamed> {
        let allocate = |size| self.allocate_owned(size).map(|memory| (memory.address, Arc::new(memory)));
        table.enter(items_and_bases, count, allocate, plan, translated)
    }

    /// Maps `items` and copies them in. If that fails, they are as they were.
    ///
    /// The table stays locked during the copies, so that no other thread finds data present before it has arrived.
    ///
    /// # Safety
    /// The items have been checked, and name valid host memory.
    pub(super) unsafe fn enter(
        &'static self,
        items: &[Argument],
        count: Count,
        mut translated: impl FnMut(usize, Address),
    ) -> Result {
        // Declared first, so that memory is freed after the lock is released: freeing waits for the whole GPU.
        let mut plan = Plan::default();
        let Some(mut table) = self.table() else { return Ok(()) };
        self.plan_entry(&mut table, (items, &[]), count, &mut plan, &mut translated)?;
        // SAFETY: the host ranges are the caller's, and the table keeps the device's.
        unsafe { self.transfer(&plan.transfers) }.inspect_err(|_| {
            // It cannot fail: they were all entered a moment ago.
            let _ = table.exit(items, count, false, &mut plan);
        })
    }

    /// Changes the table, and makes the copies that this calls for while it is still locked.
    ///
    /// # Safety
    /// The host ranges that `decide` plans copies for are valid.
    pub unsafe fn settle(&self, decide: impl FnOnce(&mut Table<Memory>, &mut Plan<Memory>) -> Result) -> Result {
        let mut plan = Plan::default();
        let Some(mut table) = self.table() else { return Ok(()) };
        decide(&mut table, &mut plan)?;
        // SAFETY: the host ranges are the caller's, and the plan keeps the device's.
        unsafe { self.transfer(&plan.transfers) }
    }

    fn decide(
        &'static self,
        operation: Operation,
        items: &[Argument],
        table: &mut Table<Memory>,
        plan: &mut Plan<Memory>,
    ) -> Result {
        Ok(match operation {
            Operation::Enter(count) => self.plan_entry(table, (items, &[]), count, plan, &mut |_, _| {}),
            Operation::Exit { count, must_be_present } => table.exit(items, count, must_be_present, plan),
            Operation::Update { must_be_present } => table.update(items, must_be_present, plan),
        }?)
    }

    /// Carries out a data construct.
    ///
    /// # Safety
    /// The items name valid host memory.
    pub unsafe fn perform(&'static self, operation: Operation, items: &[Argument]) -> Result {
        // SAFETY: the items are checked first, and the caller vouches for their memory.
        let done = operation.check(items).and_then(|()| unsafe {
            match operation {
                Operation::Enter(count) => self.enter(items, count, |_, _| {}),
                _ => self.settle(|table, plan| self.decide(operation, items, table, plan)),
            }
        });
        done.map_err(|error| error.within(self))
    }

    /// Changes the table now, and returns the copies to make later.
    ///
    /// # Safety
    /// The items name host memory that is valid until the work has run.
    pub unsafe fn defer(&'static self, operation: Operation, items: &[Argument]) -> Result<Work> {
        let mut plan = Plan::default();
        let mut decide = |mut table: MutexGuard<'_, _>| self.decide(operation, items, &mut table, &mut plan);
        operation.check(items).and_then(|()| self.table().map_or(Ok(()), &mut decide)).map_err(|e| e.within(self))?;
        // SAFETY: the host ranges are the caller's, and the plan keeps the device's.
        Ok(Box::new(move || unsafe { self.carry_out(plan) }.map_err(|error| error.within(self))))
    }

    /// # Safety
    /// The plan's host ranges are valid.
    unsafe fn carry_out(&self, plan: Plan<Memory>) -> Result {
        // SAFETY: the caller vouches for the host's ranges, and the plan keeps the device's.
        unsafe { self.transfer(&plan.transfers) }
    }

    /// # Safety
    /// As [`Backend::copy`](crate::backend::Backend::copy).
    pub unsafe fn transfer(&self, transfers: &[Transfer]) -> Result {
        if transfers.is_empty() {
            return Ok(());
        }
        for Transfer { direction, to, from, size } in transfers {
            log!(Debug, "{self}: copy {size} bytes from {from:#x} to {to:#x} ({direction:?})");
        }
        // SAFETY: passed on to the caller.
        unsafe { self.backend.copy(transfers) }
    }

    /// Where `range` is on this device, if all of it is present.
    pub fn device_address(&self, range: Range<usize>) -> Option<Address> {
        self.table().map_or(Some(range.start as Address), |table| table.device_address(&range))
    }

    /// Where a pointer with the value `address` leads on this device.
    pub fn follow(&self, address: usize) -> Option<Address> {
        self.table()?.follow(address).map(|found| found.0)
    }

    pub fn host_address(&self, address: Address) -> Option<usize> {
        self.table().map_or(Some(address as usize), |table| table.host_address(address))
    }

    pub fn associate(&self, item: Argument, address: Address) -> Result {
        item.check(0)?;
        if item.size == 0 || address == 0 {
            return Err(error!(Argument, "an association needs a size and a device address"));
        }
        self.table().map_or(Ok(()), |mut table| table.associate(item.range(), address)).map_err(|e| e.within(self))
    }

    pub fn disassociate(&self, host: usize) -> Result {
        self.table().map_or(Ok(()), |mut table| table.disassociate(host)).map_err(|error| error.within(self))
    }

    /// Counts an attachment of the host pointer at `slot`, and returns the write that it calls for.
    pub fn attach(&'static self, slot: &usize) -> Work {
        self.write_pointer(self.table().and_then(|mut table| table.attach(&raw const *slot as usize, *slot)))
    }

    /// The reverse of [`attach`](Self::attach).
    pub fn detach(&'static self, slot: &usize, all: bool) -> Work {
        self.write_pointer(self.table().and_then(|mut table| table.detach(&raw const *slot as usize, *slot, all)))
    }

    fn write_pointer(&'static self, write: Option<PointerWrite<Memory>>) -> Work {
        Box::new(move || {
            let Some((to, value, _memory)) = write else { return Ok(()) };
            let (from, size) = (&raw const value as Address, size_of_val(&value));
            // SAFETY: the source is a local, and the table found the destination within a mapping that is kept.
            unsafe { self.transfer(&[Transfer { direction: Direction::ToDevice, to, from, size }]) }
        })
    }
}
