//! What a forked child may use.
//!
//! A child has one thread. If no other was inside the loader at the fork, no lock is held, and the child can go on
//! with the CPU once it has new worker threads. Otherwise every call fails. No GPU driver survives a fork.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use crate::error::{Result, error};

static BUSY: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);
static INHERITED_LOCKS: AtomicBool = AtomicBool::new(false);

/// Held for the length of each call, and of each asynchronous task.
pub struct Busy(());

impl Busy {
    pub fn enter() -> Result<Self> {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.load(Relaxed) && !WATCHING.swap(true, Relaxed) {
            // SAFETY: the handler touches only atomics, and this copy of the loader is never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
        if INHERITED_LOCKS.load(Relaxed) {
            return Err(error!(
                Forked,
                "this process was forked while offloaded work was in progress\n\
                 help: fork before the first use of unibin, or wait for all work first"
            ));
        }
        BUSY.fetch_add(1, Acquire);
        Ok(Self(()))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, Release);
    }
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    INHERITED_LOCKS.fetch_or(BUSY.load(Relaxed) > 0, Relaxed);
}

/// A number that is different in a forked child.
pub fn generation() -> usize {
    FORKS.load(Relaxed)
}

/// A value that owns threads: made on first use, never dropped, and made anew in a forked child.
pub struct PerProcess<T>(AtomicPtr<(usize, T)>);

impl<T: Default + Send + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn get(&self) -> &T {
        loop {
            let current = self.0.load(Acquire);
            // SAFETY: a published pointer comes from a box that is never freed.
            match unsafe { current.as_ref() } {
                Some((made_in, value)) if *made_in == generation() => return value,
                _ => {}
            }
            let fresh = Box::into_raw(Box::new((generation(), T::default())));
            if self.0.compare_exchange(current, fresh, AcqRel, Relaxed).is_err() {
                // SAFETY: it was not published, so this is still the only pointer to it.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}
