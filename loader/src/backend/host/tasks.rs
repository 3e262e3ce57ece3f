//! The process's one scheduler, which runs the CPU's streams and deferred constructs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use super::scheduler::Id;
use super::scheduler::Scheduler;
use crate::error::Result;
use crate::fork::{Busy, PerProcess};

static SCHEDULER: PerProcess<Scheduler> = PerProcess::new();

/// Runs `work`, which must not panic, once the tasks in `after` have finished.
pub fn spawn(after: impl IntoIterator<Item = Id>, work: impl FnOnce() + Send + 'static) -> Result<Id> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let (id, busy) = (NEXT_ID.fetch_add(1, Relaxed), Busy::enter()?);
    let run = move || {
        work();
        drop(busy);
    };
    SCHEDULER.get().submit(id, after.into_iter(), Box::new(run));
    Ok(id)
}

pub fn is_finished(id: Id) -> bool {
    SCHEDULER.get().is_finished(id)
}

pub fn wait_for(id: Id) {
    SCHEDULER.get().wait_for(id);
}

/// Waits for the tasks that there are now.
pub fn wait_for_all() {
    SCHEDULER.get().unfinished().into_iter().rev().for_each(wait_for);
}
