//! Runs tasks on worker threads, each after the tasks that it depends on.
//!
//! A worker takes only tasks that are ready, so any number of queues can share a few.

use std::collections::{BTreeMap, VecDeque};

use crate::crew::Crew;
use crate::sync::{Arc, Condvar, Mutex, lock, wait};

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
    /// Boxed values let this map share code with the loader's others.
    unfinished: BTreeMap<Id, Box<Task>>,
    ready: VecDeque<Id>,
    crew: Crew,
    running: usize,
    /// Threads in `wait_until`. Any of them may be a worker whose kernel has started a task of its own.
    waiting: usize,
}

struct Task {
    run: Option<Box<dyn FnOnce() + Send>>,
    blockers: usize,
    dependents: Vec<Id>,
}

impl Scheduler {
    /// Queues `run`, which must not panic, under an `id` that no other task has had.
    /// If no thread can be started at all, it runs here and now.
    pub fn submit(&self, id: Id, after: impl Iterator<Item = Id>, run: Box<dyn FnOnce() + Send>) {
        let mut state = lock(&self.0.state);
        if state.crew.size() == 0 && !add_worker(&self.0, &mut state) {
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
        state.unfinished.insert(id, Box::new(Task { run: Some(run), blockers, dependents: Vec::new() }));
        if blockers == 0 {
            make_ready(&self.0, &mut state, id);
        }
    }

    /// Waits until `enough` is content with which tasks are finished.
    pub fn wait_until(&self, mut enough: impl FnMut(&dyn Fn(Id) -> bool) -> bool) {
        let mut state = lock(&self.0.state);
        state.waiting += 1;
        while !enough(&|id| !state.unfinished.contains_key(&id)) {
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
    state.crew.add(move || serve(&shared))
}

/// Adds a worker if a task is ready and none is free to take it.
fn staff(shared: &Arc<Shared>, state: &mut State) {
    if state.crew.size() < (state.running + state.ready.len()).min(MAX_WORKERS + state.waiting) && !state.crew.stopping
    {
        add_worker(shared, state);
    }
}

fn make_ready(shared: &Arc<Shared>, state: &mut State, id: Id) {
    state.ready.push_back(id);
    staff(shared, state);
    shared.work.notify_one();
}

fn serve(shared: &Arc<Shared>) {
    let mut state = lock(&shared.state);
    loop {
        let Some(id) = state.ready.pop_front() else {
            if state.crew.stopping {
                return;
            }
            state = wait(&shared.work, state);
            continue;
        };
        let run = state.unfinished.get_mut(&id).and_then(|task| task.run.take());
        state.running += 1;
        drop(state);
        run.expect("a task is made ready once")();
        state = lock(&shared.state);
        state.running -= 1;
        for dependent in state.unfinished.remove(&id).into_iter().flat_map(|task| task.dependents) {
            let task = state.unfinished.get_mut(&dependent).expect("a dependent cannot finish first");
            task.blockers -= 1;
            if task.blockers == 0 {
                make_ready(shared, &mut state, dependent);
            }
        }
        shared.done.notify_all();
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        Crew::stop(&self.0.state, |state| &mut state.crew, &self.0.work);
    }
}
