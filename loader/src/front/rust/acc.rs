//! The OpenACC-like path: gangs, workers and vector lanes, and numbered queues.

use std::cell::RefCell;
use std::ffi::c_int;
use std::marker::PhantomData;

use bytemuck::Pod;

use super::signature::Gathered;
use super::{
    Arg, ArgumentFor, Arguments, DeclaredKernel, Device, InOut, Kernel, Signature, check, data::raw, then_wait,
};
use crate::error::Result;
use crate::front::{c, native::queues::SYNC};

/// Upper limits on a launch, as in `Gangs::default().num_gangs(8)`. One that is unset or zero is left to the loader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gangs {
    num_gangs: u32,
    num_workers: u32,
    vector_length: u32,
    trip_count: u64,
}

impl Gangs {
    /// Sets the most gangs that the launch may have.
    #[must_use]
    pub fn num_gangs(self, num_gangs: u32) -> Self {
        Self { num_gangs, ..self }
    }

    /// Sets the most workers in each gang.
    #[must_use]
    pub fn num_workers(self, num_workers: u32) -> Self {
        Self { num_workers, ..self }
    }

    /// Sets the most vector lanes in each worker.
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

/// Runs a kernel's `acc` variant and waits for it.
///
/// # Errors
/// As [`Device::launch`].
#[deprecated(since = "0.2.0", note = "nothing checks its types, so it can crash: use `DeclaredKernel::parallel`")]
pub fn parallel<'a>(
    device: Device,
    kernel: Kernel,
    gangs: Gangs,
    arguments: impl IntoIterator<Item = Arg<'a>>,
) -> Result {
    start(device, SYNC, kernel, gangs, &raw(device, arguments)?)
}

impl<S: Signature> DeclaredKernel<S> {
    /// Runs the kernel's `acc` variant and waits for it. The trip count comes from the rule in the kernel's
    /// declaration, and replaces any that `gangs` has.
    ///
    /// # Errors
    /// As [`launch`](Self::launch).
    pub fn parallel<'a>(&self, device: Device, gangs: Gangs, arguments: impl Arguments<'a, S>) -> Result {
        self.start_loop(device, None, arguments, |kernel, count, list| {
            start(device, SYNC, kernel, gangs.trip_count(count), list)
        })
    }
}

fn start(device: Device, queue: c_int, kernel: Kernel, gangs: Gangs, arguments: &[c::Argument]) -> Result {
    let Gangs { num_gangs, num_workers, vector_length, trip_count } = gangs;
    let clauses = c::AccClauses { num_gangs, num_workers, vector_length, trip_count, reserved: [0; 2] };
    // SAFETY: the callers have borrowed what the arguments name for longer than the launch lasts.
    check(unsafe { c::unibin_acc_parallel(device.0, queue, kernel.0, &clauses, arguments.as_ptr(), arguments.len()) })
}

fn wait(device: Device, waiter: c_int, queue: c_int) -> Result {
    // SAFETY: the list is one integer.
    check(unsafe { c::unibin_acc_wait_queues(device.0, waiter, &queue, 1) })
}

/// An array that has been [lent](Queues::lend) to one queue. Any number of that queue's launches may read and write it.
#[derive(Clone, Copy)]
pub struct Lent<'env, T> {
    pub(super) raw: c::Argument,
    pub(super) length: usize,
    pub(super) device: Device,
    pub(super) queue: u16,
    borrow: PhantomData<(&'env mut [T], *mut ())>,
}

/// The queues of every device. Launches on them may borrow anything that outlives the call to [`queues`].
pub struct Queues<'env> {
    used: RefCell<Vec<(Device, c_int)>>,
    borrow: PhantomData<*mut &'env ()>,
}

impl<'env> Queues<'env> {
    fn note(&self, device: Device, queue: u16) -> Result<(Device, c_int)> {
        let key = (device.fixed()?, queue.into());
        if !self.used.borrow().contains(&key) {
            self.used.borrow_mut().push(key);
        }
        Ok(key)
    }

    /// Lends an array to a queue for the rest of `'env`, so that several launches on that queue can use it. The array
    /// is a mutable reference to a slice, a `Mapped` or a `Buffer`.
    ///
    /// # Errors
    /// If the array is in another device's memory, or has been lent to another queue.
    pub fn lend<T: Pod>(
        &self,
        device: Device,
        queue: u16,
        array: impl ArgumentFor<'env, InOut<T>>,
    ) -> Result<Lent<'env, T>> {
        let (device, mut gathered) = (device.fixed()?, Gathered::default());
        let length = array.pass(&mut gathered);
        Ok(Lent { raw: gathered.raw(device, Some(queue))?[0], length, device, queue, borrow: PhantomData })
    }

    /// Puts a launch of the kernel's `acc` variant on a queue and returns at once, as `parallel async(queue)` does.
    ///
    /// # Errors
    /// If the kernel or its arguments are wrong. A failure while the kernel runs is returned by a later wait.
    pub fn enqueue<S: Signature>(
        &self,
        device: Device,
        queue: u16,
        kernel: &DeclaredKernel<S>,
        gangs: Gangs,
        arguments: impl Arguments<'env, S>,
    ) -> Result {
        let (device, number) = self.note(device, queue)?;
        kernel.start_loop(device, Some(queue), arguments, |kernel, count, list| {
            start(device, number, kernel, gangs.trip_count(count), list)
        })
    }

    /// Puts a launch on a queue, as `parallel async(queue)` does.
    ///
    /// # Errors
    /// If the kernel or its arguments are wrong. A failure while the kernel runs is returned by a later wait.
    #[deprecated(since = "0.2.0", note = "nothing checks its types, so it can crash: use `Queues::enqueue`")]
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

    /// Waits for a queue to finish its work, as `wait(queue)` does.
    ///
    /// # Errors
    /// The error of the first launch on the queue that failed.
    pub fn wait(&self, device: Device, queue: u16) -> Result {
        wait(device, SYNC, queue.into())
    }

    /// Makes the queue `waiter` wait for `queue`, as `wait(queue) async(waiter)` does. The caller does not wait.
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
/// The error of `body`, or else that of the first launch that failed.
pub fn queues<'env, T>(body: impl FnOnce(&Queues<'env>) -> Result<T>) -> Result<T> {
    let queues = Queues { used: RefCell::default(), borrow: PhantomData };
    let wait_for_each =
        || queues.used.take().into_iter().map(|(device, queue)| wait(device, SYNC, queue)).fold(Ok(()), Result::and);
    then_wait(|| body(&queues), wait_for_each)
}
