//! The OpenMP-like path: teams and threads, and deferred launches with dependences.

use std::marker::PhantomData;

use super::{Arg, Arguments, DeclaredKernel, Device, Kernel, Signature, check, data::raw, then_wait};
use crate::error::Result;
use crate::front::c;

/// Upper limits on a launch, as in `Teams::default().num_teams(8)`. One that is unset or zero is left to the loader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Teams {
    num_teams: u32,
    thread_limit: u32,
    trip_count: u64,
}

impl Teams {
    /// Sets the most teams that the launch may have.
    #[must_use]
    pub fn num_teams(self, num_teams: u32) -> Self {
        Self { num_teams, ..self }
    }

    /// Sets the most threads in each team.
    #[must_use]
    pub fn thread_limit(self, thread_limit: u32) -> Self {
        Self { thread_limit, ..self }
    }

    /// The number of iterations of the kernel's loop.
    #[must_use]
    pub fn trip_count(self, trip_count: u64) -> Self {
        Self { trip_count, ..self }
    }
}

/// A dependence on a key of the caller's choosing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Depend {
    /// The launch runs after the earlier ones that name the key as `Out`.
    In(usize),
    /// The launch runs after all earlier ones that name the key.
    Out(usize),
}

/// Runs a kernel's `omp` variant and waits for it.
///
/// # Errors
/// As [`Device::launch`].
#[deprecated(since = "0.2.0", note = "nothing checks its types, so it can crash: use `DeclaredKernel::target`")]
pub fn target<'a>(
    device: Device,
    kernel: Kernel,
    teams: Teams,
    arguments: impl IntoIterator<Item = Arg<'a>>,
) -> Result {
    start(device, kernel, teams, None, &raw(device, arguments)?)
}

impl<S: Signature> DeclaredKernel<S> {
    /// Runs the kernel's `omp` variant and waits for it. The trip count comes from the rule in the kernel's
    /// declaration, and replaces any that `teams` has.
    ///
    /// # Errors
    /// As [`launch`](Self::launch).
    pub fn target<'a>(&self, device: Device, teams: Teams, arguments: impl Arguments<'a, S>) -> Result {
        self.start_loop(device, None, arguments, |kernel, count, list| {
            start(device, kernel, teams.trip_count(count), None, list)
        })
    }
}

fn start(
    device: Device,
    kernel: Kernel,
    teams: Teams,
    nowait: Option<&[c::Depend]>,
    arguments: &[c::Argument],
) -> Result {
    let (Teams { num_teams, thread_limit, trip_count }, list) = (teams, nowait.unwrap_or_default());
    let (nowait, depend, num_depend) = (nowait.is_some().into(), list.as_ptr() as usize, list.len());
    let clauses = c::OmpClauses { num_teams, thread_limit, trip_count, nowait, depend, num_depend, reserved: [0; 2] };
    // SAFETY: the callers have borrowed what the arguments name for longer than the launch lasts.
    check(unsafe { c::unibin_omp_target(device.0, kernel.0, &clauses, arguments.as_ptr(), arguments.len()) })
}

/// Deferred launches, which may borrow anything that outlives their [`taskgroup`]:
///
/// ```compile_fail,E0597
/// # use unibin::{DeclaredKernel, Device, InOut, omp};
/// # fn example(kernel: &DeclaredKernel<(InOut<f32>,)>) {
/// omp::taskgroup(|tasks| {
///     let mut data = [0.0f32; 8];
///     tasks.spawn(Device::DEFAULT, kernel, omp::Teams::default(), &[], (&mut data,))
/// });
/// # }
/// ```
pub struct Tasks<'env>(PhantomData<*mut &'env ()>);

impl<'env> Tasks<'env> {
    /// Starts a deferred launch, as `target nowait depend(...)` does.
    ///
    /// An array that the kernel writes stays borrowed until the [`taskgroup`] ends, so no other launch can use it. To
    /// pass one array to several launches, [lend it to a queue](super::acc::Queues::lend).
    ///
    /// # Errors
    /// If the kernel or its arguments are wrong. A failure while the kernel runs is returned by [`taskgroup`].
    pub fn spawn<S: Signature>(
        &self,
        device: Device,
        kernel: &DeclaredKernel<S>,
        teams: Teams,
        depend: &[Depend],
        arguments: impl Arguments<'env, S>,
    ) -> Result {
        kernel.start_loop(device, None, arguments, |kernel, count, list| {
            start(device, kernel, teams.trip_count(count), Some(&raw_depend(depend)), list)
        })
    }

    /// Starts a deferred launch, as `target nowait depend(...)` does.
    ///
    /// # Errors
    /// If the kernel or its arguments are wrong. A failure while the kernel runs is returned by [`taskgroup`].
    #[deprecated(since = "0.2.0", note = "nothing checks its types, so it can crash: use `Tasks::spawn`")]
    pub fn target(
        &self,
        device: Device,
        kernel: Kernel,
        teams: Teams,
        depend: &[Depend],
        arguments: impl IntoIterator<Item = Arg<'env>>,
    ) -> Result {
        start(device, kernel, teams, Some(&raw_depend(depend)), &raw(device, arguments)?)
    }
}

fn raw_depend(depend: &[Depend]) -> Vec<c::Depend> {
    let each = depend.iter().map(|item| match *item {
        Depend::In(address) => c::Depend { address, kind: c::Depend::IN },
        Depend::Out(address) => c::Depend { address, kind: c::Depend::INOUT },
    });
    each.collect()
}

/// Runs `body`, and then waits for all of this thread's deferred launches.
///
/// # Errors
/// The error of `body`, or else that of the first launch that failed.
pub fn taskgroup<'env, T>(body: impl FnOnce(&Tasks<'env>) -> Result<T>) -> Result<T> {
    // SAFETY: an empty list is not read.
    then_wait(|| body(&Tasks(PhantomData)), || check(unsafe { c::unibin_omp_taskwait_depend(std::ptr::null(), 0) }))
}
