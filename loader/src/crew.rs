//! Worker threads that wait on one condition, and end together. The thread pool and the scheduler each have a crew.

use crate::sync::{Condvar, JoinHandle, Mutex, lock, spawn};

/// It lies in the state that its threads lock.
#[derive(Default)]
pub struct Crew {
    threads: Vec<JoinHandle<()>>,
    pub stopping: bool,
}

impl Crew {
    pub fn size(&self) -> usize {
        self.threads.len()
    }

    /// Gives `false` if the system has no more threads.
    pub fn add(&mut self, serve: impl FnOnce() + Send + 'static) -> bool {
        spawn(serve).map(|thread| self.threads.push(thread)).is_ok()
    }

    /// Wakes the threads of the crew in `state`, and waits for them to end.
    pub fn stop<S>(state: &Mutex<S>, crew: fn(&mut S) -> &mut Self, work: &Condvar) {
        let old = std::mem::replace(crew(&mut lock(state)), Self { threads: Vec::new(), stopping: true });
        work.notify_all();
        old.threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}
