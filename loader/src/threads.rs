//! Starting the loader's own threads, and telling threads apart.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::environment;

thread_local!(static IS_WORKING: Cell<bool> = const { Cell::new(false) });

/// A number that no other thread has had. `pthread_t` values are used again.
pub fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    thread_local!(static OWN: u64 = NEXT.fetch_add(1, Relaxed));
    OWN.with(|own| *own)
}

/// Whether this thread is within the work that [`spawn`] gave it.
pub fn is_working() -> bool {
    IS_WORKING.get()
}

/// Starts a thread that nobody joins. Gives `false` if the system has no more.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> bool {
    let _while_it_inherits_the_mask = SignalsBlocked::new();
    let builder = std::thread::Builder::new().name("unibin".into()).stack_size(stack_size());
    let run = || {
        IS_WORKING.set(true);
        work();
        IS_WORKING.set(false);
    };
    builder.spawn(run).is_ok()
}

/// What `OMP_STACKSIZE` says, or else as much as a kernel would have on the main thread.
pub fn stack_size() -> usize {
    const FOR_NO_LIMIT: usize = 256 << 20;
    const LEAST: usize = 256 << 10;
    static SIZE: LazyLock<usize> = LazyLock::new(|| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: it writes one struct.
        unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) };
        let usual = if limit.rlim_cur == libc::RLIM_INFINITY { FOR_NO_LIMIT } else { limit.rlim_cur as usize };
        // As in other runtimes, a value that makes no sense is passed over.
        environment::bytes("OMP_STACKSIZE", 1 << 10).ok().flatten().unwrap_or(usual).max(LEAST)
    });
    *SIZE
}

/// While it lives, this thread takes no signal but those that its own faults and a profiler raise.
struct SignalsBlocked(libc::sigset_t);

impl SignalsBlocked {
    fn new() -> Self {
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};
        let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::zeroed());
        // SAFETY: the first call fills the set, and all zeros is a set too.
        unsafe {
            libc::sigfillset(blocked.as_mut_ptr());
            for signal in [SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP] {
                libc::sigdelset(blocked.as_mut_ptr(), signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
            Self(before.assume_init())
        }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: it reads one set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}
