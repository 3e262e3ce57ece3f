//! Runs tasks on worker threads, each after the tasks that it depends on.
//!
//! A worker takes only tasks that are ready, so any number of queues can share a few.

use std::collections::{BTreeMap, VecDeque};

use crate::sync::{Arc, Condvar, Mutex, lock, spawn, wait, wait_for_work};

/// A worker is busy for as long as its task's device is, so this many operations can be in flight.
const MAX_WORKERS: usize = 64;

pub type Id = u64;

#[derive(Default)]
pub struct Scheduler(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    work: Condvar,
    done: Condvar,
}

#[derive(Default)]
struct State {
    unfinished: BTreeMap<Id, Task>,
    ready: VecDeque<Id>,
    workers: usize,
    running: usize,
    /// Threads in `wait_for`. Any of them may be a worker whose kernel has started a task of its own.
    waiting: usize,
}

struct Task {
    run: Option<Box<dyn FnOnce() + Send>>,
    blockers: usize,
    dependents: Vec<Id>,
    is_awaited: bool,
}

impl Scheduler {
    /// Queues `run`, which must not panic, under an `id` that no other task has had.
    /// If no thread can be started at all, it runs here and now.
    pub fn submit(&self, id: Id, after: impl Iterator<Item = Id>, run: Box<dyn FnOnce() + Send>) {
        let mut state = lock(&self.0.state);
        if state.workers == 0 && !add_worker(&self.0, &mut state) {
            drop(state);
            return run();
        }
        let mut blockers = 0;
        for earlier in after {
            if let Some(task) = state.unfinished.get_mut(&earlier) {
                task.dependents.push(id);
                blockers += 1;
            }
        }
        state.unfinished.insert(id, Task { run: Some(run), blockers, dependents: Vec::new(), is_awaited: false });
        if blockers == 0 {
            state.ready.push_back(id);
            announce(&self.0, &mut state);
        }
    }

    pub fn is_finished(&self, id: Id) -> bool {
        !lock(&self.0.state).unfinished.contains_key(&id)
    }

    pub fn wait_for(&self, id: Id) {
        let mut state = lock(&self.0.state);
        state.waiting += 1;
        while let Some(task) = state.unfinished.get_mut(&id) {
            task.is_awaited = true;
            staff(&self.0, &mut state);
            state = wait(&self.0.done, state);
        }
        state.waiting -= 1;
    }

    pub fn unfinished(&self) -> Vec<Id> {
        lock(&self.0.state).unfinished.keys().copied().collect()
    }
}

fn add_worker(shared: &Arc<Shared>, state: &mut State) -> bool {
    let shared = shared.clone();
    let has_started = spawn(move || serve(&shared));
    state.workers += usize::from(has_started);
    has_started
}

/// Adds a worker if a task is ready and none is free to take it.
fn staff(shared: &Arc<Shared>, state: &mut State) {
    if state.workers < (state.running + state.ready.len()).min(MAX_WORKERS + state.waiting) {
        add_worker(shared, state);
    }
}

/// Finds a worker for a task that has become ready.
fn announce(shared: &Arc<Shared>, state: &mut State) {
    staff(shared, state);
    shared.work.notify_one();
}

fn serve(shared: &Arc<Shared>) {
    let (mut state, mut is_unneeded) = (lock(&shared.state), false);
    loop {
        let Some(id) = state.ready.pop_front() else {
            if is_unneeded {
                state.workers -= 1;
                return;
            }
            (state, is_unneeded) = wait_for_work(&shared.work, state);
            continue;
        };
        let run = state.unfinished.get_mut(&id).and_then(|task| task.run.take());
        state.running += 1;
        drop(state);
        run.expect("a task is made ready once")();
        (state, is_unneeded) = (lock(&shared.state), false);
        state.running -= 1;
        let finished = state.unfinished.remove(&id).expect("a task finishes once");
        for dependent in finished.dependents {
            let task = state.unfinished.get_mut(&dependent).expect("a dependent cannot finish first");
            task.blockers -= 1;
            if task.blockers == 0 {
                state.ready.push_back(dependent);
                // This worker takes one itself.
                if state.ready.len() > 1 {
                    announce(shared, &mut state);
                }
            }
        }
        if finished.is_awaited {
            shared.done.notify_all();
        }
    }
}
