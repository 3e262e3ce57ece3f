//! The primitives that the workers, the scheduler and timelines are built on.
//!
//! `tests/interleavings.rs` compiles those three against loom's versions of everything here.

pub use std::sync::atomic::{AtomicU64, AtomicUsize};
pub use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use std::sync::PoisonError;
use std::time::Duration;

pub use crate::threads::spawn;

/// A panic has been reported to its caller already, and must not make every later call panic too.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn wait<'a, T>(condition: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    condition.wait(guard).unwrap_or_else(PoisonError::into_inner)
}

/// Also gives whether the thread has been idle for so long that it should end. A process whose `main` has called
/// `pthread_exit` lasts as long as its last thread.
pub fn wait_for_work<'a, T>(condition: &Condvar, guard: MutexGuard<'a, T>) -> (MutexGuard<'a, T>, bool) {
    const PATIENCE: Duration = Duration::from_millis(500);
    let (guard, outcome) = condition.wait_timeout(guard, PATIENCE).unwrap_or_else(PoisonError::into_inner);
    (guard, outcome.timed_out())
}

/// Polls for some hundreds of microseconds, which spans the gap between the launches of a loop.
pub fn spin_until(ready: impl Fn() -> bool) -> bool {
    for _ in 0..32 {
        for _ in 0..512 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        // With more threads than cores, the one that is waited for may need this core.
        std::thread::yield_now();
    }
    false
}
