//! The OpenACC-like path: gangs, workers and vector lanes, and numbered queues.

use std::cell::RefCell;
use std::ffi::c_int;
use std::marker::PhantomData;

use super::{Arg, Device, Kernel, check, data::raw, then_wait};
use crate::error::Result;
use crate::{abi, model::acc::SYNC};

/// Upper limits on a launch, as in `Gangs::default().num_gangs(8)`. One that is unset or zero is left to the loader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gangs {
    num_gangs: u32,
    num_workers: u32,
    vector_length: u32,
    trip_count: u64,
}

impl Gangs {
    /// How many gangs.
    #[must_use]
    pub fn num_gangs(self, num_gangs: u32) -> Self {
        Self { num_gangs, ..self }
    }

    /// How many workers in each.
    #[must_use]
    pub fn num_workers(self, num_workers: u32) -> Self {
        Self { num_workers, ..self }
    }

    /// How many lanes in each worker.
    #[must_use]
    pub fn vector_length(self, vector_length: u32) -> Self {
        Self { vector_length, ..self }
    }

    /// The number of iterations of the kernel's loop.
    #[must_use]
    pub fn trip_count(self, trip_count: u64) -> Self {
        Self { trip_count, ..self }
    }
}

/// Runs a kernel's `acc` variant to its end.
///
/// # Errors
/// As [`Device::launch`].
pub fn parallel<'a>(
    device: Device,
    kernel: Kernel,
    gangs: Gangs,
    arguments: impl IntoIterator<Item = Arg<'a>>,
) -> Result {
    start(device, SYNC, kernel, gangs, &raw(device, arguments)?)
}

fn start(device: Device, queue: c_int, kernel: Kernel, gangs: Gangs, arguments: &[abi::Argument]) -> Result {
    let Gangs { num_gangs, num_workers, vector_length, trip_count } = gangs;
    let clauses = abi::AccClauses { num_gangs, num_workers, vector_length, trip_count, reserved: [0; 2] };
    // SAFETY: both callers have borrowed what the arguments name for longer than the launch lasts.
    check(unsafe { abi::unibin_acc_parallel(device.0, queue, kernel.0, &clauses, arguments.as_ptr(), arguments.len()) })
}

fn wait(device: Device, waiter: c_int, queue: c_int) -> Result {
    // SAFETY: the list is one integer.
    check(unsafe { abi::unibin_acc_wait_queues(device.0, waiter, &queue, 1) })
}

/// The queues of every device. Launches on them may borrow anything that outlives the call to [`queues`].
pub struct Queues<'env> {
    used: RefCell<Vec<(Device, c_int)>>,
    borrow: PhantomData<*mut &'env ()>,
}

impl<'env> Queues<'env> {
    fn note(&self, device: Device, queue: u16) -> Result<(Device, c_int)> {
        let key = (device.pinned()?, queue.into());
        if !self.used.borrow().contains(&key) {
            self.used.borrow_mut().push(key);
        }
        Ok(key)
    }

    /// `parallel async(queue)`
    ///
    /// # Errors
    /// If the kernel or its arguments are wrong. What goes wrong later comes from a wait.
    pub fn parallel(
        &self,
        device: Device,
        queue: u16,
        kernel: Kernel,
        gangs: Gangs,
        arguments: impl IntoIterator<Item = Arg<'env>>,
    ) -> Result {
        let (device, queue) = self.note(device, queue)?;
        start(device, queue, kernel, gangs, &raw(device, arguments)?)
    }

    /// `wait(queue)`
    ///
    /// # Errors
    /// That of the first launch on it that failed.
    pub fn wait(&self, device: Device, queue: u16) -> Result {
        wait(device, SYNC, queue.into())
    }

    /// `wait(queue) async(waiter)`
    ///
    /// # Errors
    /// If the device is not there.
    pub fn wait_async(&self, device: Device, queue: u16, waiter: u16) -> Result {
        self.note(device, waiter).and_then(|(device, waiter)| wait(device, waiter, queue.into()))
    }
}

/// Runs `body`, and then waits for every queue that it used.
///
/// # Errors
/// That of `body`, or else of the first launch that failed.
pub fn queues<'env, T>(body: impl FnOnce(&Queues<'env>) -> Result<T>) -> Result<T> {
    let queues = Queues { used: RefCell::default(), borrow: PhantomData };
    let wait_for_each =
        || queues.used.take().into_iter().map(|(device, queue)| wait(device, SYNC, queue)).fold(Ok(()), Result::and);
    then_wait(|| body(&queues), wait_for_each)
}
