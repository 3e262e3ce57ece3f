//! The OpenMP-like path: teams and threads, and deferred launches with dependences.

use std::marker::PhantomData;

use super::{Arg, Device, Kernel, check, data::raw, then_wait};
use crate::abi;
use crate::error::Result;

/// Upper limits on a launch, as in `Teams::default().num_teams(8)`. One that is unset or zero is left to the loader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Teams {
    num_teams: u32,
    thread_limit: u32,
    trip_count: u64,
}

impl Teams {
    /// How many teams.
    #[must_use]
    pub fn num_teams(self, num_teams: u32) -> Self {
        Self { num_teams, ..self }
    }

    /// How many threads in each.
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
    /// After the earlier launches that name the key as `Out`.
    In(usize),
    /// After all earlier launches that name the key.
    Out(usize),
}

/// Runs a kernel's `omp` variant to its end.
///
/// # Errors
/// As [`Device::launch`].
pub fn target<'a>(
    device: Device,
    kernel: Kernel,
    teams: Teams,
    arguments: impl IntoIterator<Item = Arg<'a>>,
) -> Result {
    start(device, kernel, teams, None, &raw(device, arguments)?)
}

fn start(
    device: Device,
    kernel: Kernel,
    teams: Teams,
    nowait: Option<&[abi::Depend]>,
    arguments: &[abi::Argument],
) -> Result {
    let (Teams { num_teams, thread_limit, trip_count }, list) = (teams, nowait.unwrap_or_default());
    let (nowait, depend, num_depend) = (nowait.is_some().into(), list.as_ptr() as usize, list.len());
    let clauses = abi::OmpClauses { num_teams, thread_limit, trip_count, nowait, depend, num_depend, reserved: [0; 2] };
    // SAFETY: both callers have borrowed what the arguments name for longer than the launch lasts.
    check(unsafe { abi::unibin_omp_target(device.0, kernel.0, &clauses, arguments.as_ptr(), arguments.len()) })
}

/// Deferred launches, which may borrow anything that outlives their [`taskgroup`]:
///
/// ```compile_fail,E0597
/// # use unibin::{Arg, Device, Kernel, omp};
/// omp::taskgroup(|tasks| {
///     let mut data = [0.0f32; 8];
///     tasks.target(Device::DEFAULT, Kernel::find("k")?, omp::Teams::default(), &[], [Arg::in_out(&mut data)])
/// });
/// ```
pub struct Tasks<'env>(PhantomData<*mut &'env ()>);

impl<'env> Tasks<'env> {
    /// `target nowait depend(...)`
    ///
    /// # Errors
    /// If the kernel or its arguments are wrong. What goes wrong later comes from [`taskgroup`].
    pub fn target(
        &self,
        device: Device,
        kernel: Kernel,
        teams: Teams,
        depend: &[Depend],
        arguments: impl IntoIterator<Item = Arg<'env>>,
    ) -> Result {
        let depend = depend.iter().map(|item| match *item {
            Depend::In(address) => abi::Depend { address, kind: abi::Depend::IN },
            Depend::Out(address) => abi::Depend { address, kind: abi::Depend::INOUT },
        });
        start(device, kernel, teams, Some(&depend.collect::<Vec<_>>()), &raw(device, arguments)?)
    }
}

/// Runs `body`, and then waits for all of this thread's deferred launches.
///
/// # Errors
/// That of `body`, or else of the first launch that failed.
pub fn taskgroup<'env, T>(body: impl FnOnce(&Tasks<'env>) -> Result<T>) -> Result<T> {
    // SAFETY: an empty list is not read.
    then_wait(|| body(&Tasks(PhantomData)), || check(unsafe { abi::unibin_omp_taskwait_depend(std::ptr::null(), 0) }))
}
