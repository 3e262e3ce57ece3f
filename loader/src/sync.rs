//! The primitives that the thread pool and the scheduler are built on.
//!
//! `tests/interleavings.rs` compiles those two, and `crew.rs`, against loom's versions of everything here.

pub use std::sync::atomic::{AtomicU64, AtomicUsize};
pub use std::sync::{Arc, Condvar, Mutex, MutexGuard};
pub use std::thread::JoinHandle;

use std::sync::PoisonError;

/// A panic has been reported to its caller already, and must not make every later call panic too.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn wait<'a, T>(condition: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    condition.wait(guard).unwrap_or_else(PoisonError::into_inner)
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

const THREAD_NAME: &str = "unibin";

/// Starts a thread with as much stack as a kernel would have on the main thread.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    std::thread::Builder::new().name(THREAD_NAME.into()).stack_size(8 << 20).spawn(work)
}

/// Whether [`spawn`] started this thread.
pub fn on_own_thread() -> bool {
    std::thread::current().name() == Some(THREAD_NAME)
}
