//! Asynchronous work and its results. Both code paths build their queues and dependences from these tasks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once, OnceLock};

use super::Work;
use super::scheduler::{Id, Scheduler};
use crate::error::{Result, error};
use crate::fork::{Busy, PerProcess};

static SCHEDULER: PerProcess<Scheduler> = PerProcess::new();

#[derive(Clone)]
pub struct Task {
    id: Id,
    result: Arc<OnceLock<Result>>,
}

impl PartialEq for Task {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Task {
    /// Runs `work` once the tasks in `after` are done. If one of those failed, it fails the same way without running.
    pub fn spawn(after: Vec<Self>, work: Work) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        static EXIT_HANDLER: Once = Once::new();
        EXIT_HANDLER.call_once(|| {
            // SAFETY: this copy of the loader is never unloaded.
            unsafe { libc::atexit(finish_all) };
        });

        let task = Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), result: Arc::default() };
        let (result, busy) = (task.result.clone(), Busy::enter()?);
        let ids: Vec<_> = after.iter().map(|task| task.id).collect();
        let run = move || {
            let attempt = || after.iter().try_for_each(|task| task.result().unwrap_or(Ok(()))).and_then(|()| work());
            let outcome =
                catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|_| Err(error!(Internal, "a task panicked")));
            let _ = result.set(outcome);
            drop(busy);
        };
        SCHEDULER.get().submit(task.id, ids.into_iter(), Box::new(run));
        Ok(task)
    }

    /// `None` while it is queued or running.
    pub fn result(&self) -> Option<Result> {
        self.result.get().cloned()
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.result.get(), Some(Ok(())))
    }
}

/// Waits for all of `tasks`, whatever becomes of any. Gives the first one's error.
pub fn wait_all(tasks: &[Task]) -> Result {
    for task in tasks {
        SCHEDULER.get().wait_until(|is_finished| is_finished(task.id));
    }
    tasks.iter().try_for_each(|task| task.result().unwrap_or(Ok(())))
}

/// Waits for one of `tasks`, which are not none, and gives its index.
pub fn wait_any(tasks: &[Task]) -> usize {
    let mut first = None;
    SCHEDULER.get().wait_until(|is_finished| {
        first = tasks.iter().position(|task| is_finished(task.id));
        first.is_some()
    });
    first.unwrap_or(0)
}

/// Work that is in flight at exit ends before the drivers are shut down.
extern "C" fn finish_all() {
    // A kernel that calls `exit` would be waiting for itself.
    if !crate::sync::on_own_thread() {
        for id in SCHEDULER.get().unfinished() {
            SCHEDULER.get().wait_until(|is_finished| is_finished(id));
        }
    }
}
