//! The OpenACC-like path: gangs, workers and vector lanes, two reference counts, and numbered queues on each device.
//!
//! An asynchronous construct changes the table of present data at once; only its copies and its kernel wait in the queue.

use std::cell::Cell;
use std::sync::Mutex;

use unibin_format::Model;

use super::{Construct, this_thread};
use crate::device::tasks::{self, Task};
use crate::device::{Argument, Call, Count, Device, Operation, Wish, Work};
use crate::error::{Result, error};
use crate::program::Handle;
use crate::{runtime, short_map::ShortMap, sync::lock};

/// `acc_async_noval`, `acc_async_sync` and `acc_async_default`.
pub const NOVAL: i32 = -1;
pub const SYNC: i32 = -2;
pub const INITIAL: i32 = -3;

thread_local! {
    static DEFAULT_QUEUE: Cell<i32> = const { Cell::new(INITIAL) };
}

/// A device's index, and a queue of that device.
type Key = (usize, i32);

struct Queues {
    /// Those that have not been waited for: the last task of each, and the threads that have given it work.
    active: ShortMap<Key, (Task, Vec<u64>)>,
    /// Failures that another thread's wait has cleared from a queue, each kept for a thread whose work it may have cost.
    unheard: Vec<(Key, Task, u64)>,
}

static QUEUES: Mutex<Queues> = Mutex::new(Queues { active: ShortMap(Vec::new()), unheard: Vec::new() });

pub fn default_queue() -> i32 {
    DEFAULT_QUEUE.get()
}

pub fn set_default_queue(queue: i32) -> Result {
    resolve(queue).map(|resolved| DEFAULT_QUEUE.set(resolved.unwrap_or(SYNC)))
}

/// The queue that an `async` argument names; `None` for no queue.
fn resolve(queue: i32) -> Result<Option<i32>> {
    match if queue == NOVAL { default_queue() } else { queue } {
        SYNC => Ok(None),
        queue @ (INITIAL | 0..) => Ok(Some(queue)),
        other => Err(error!(Argument, "{other} is not a queue\nhelp: give a number from 0, or UNIBIN_ACC_SYNC")),
    }
}

/// Runs the work that `prepare` returns on a queue, after the tasks in `after`.
fn enqueue(device: &Device, queue: i32, mut after: Vec<Task>, prepare: impl FnOnce() -> Result<Work>) -> Result {
    // The table must change in the order that the queue runs in.
    let mut queues = lock(&QUEUES);
    let (key, thread) = ((device.index, queue), this_thread());
    after.extend(queues.active.get(&key).map(|(last, _)| last.clone()));
    let task = Task::spawn(after, prepare()?)?;
    let (last, users) = queues.active.get_or_insert_with(key, || (task.clone(), Vec::new()));
    *last = task;
    users.extend((!users.contains(&thread)).then_some(thread));
    Ok(())
}

/// Runs the work that `prepare` returns: now, or on a queue.
pub fn submit(device: i32, queue: i32, prepare: impl FnOnce(&'static Device) -> Result<Work>) -> Result {
    let device = runtime::get()?.device(device, None)?;
    match resolve(queue)? {
        None => prepare(device)?(),
        Some(queue) => enqueue(device, queue, Vec::new(), || prepare(device)),
    }
}

/// A gang has `workers` times `vector` threads.
pub fn wish(gangs: u32, workers: u32, vector: u32, trip_count: u64) -> Wish {
    const VECTOR: u32 = 32;
    let threads = if vector == 0 { workers.saturating_mul(VECTOR) } else { workers.max(1).saturating_mul(vector) };
    Wish::Limits { teams: gangs, threads, trip_count }
}

/// `parallel`
///
/// # Safety
/// The handle is valid; the arguments are what the kernel expects, and name memory that is valid until it has run.
#[inline]
pub unsafe fn parallel(device: i32, queue: i32, kernel: *const Handle, wish: Wish, arguments: &[Argument]) -> Result {
    // SAFETY: passed on to the caller.
    unsafe {
        let (kernel, model) = runtime::get()?.kernel(kernel, device, Some(Model::Acc))?;
        let threads = super::cpu_threads(model);
        match resolve(queue)? {
            None => Call::new(&**kernel, wish, threads, arguments)?.run(arguments),
            Some(queue) => {
                let call = Call::new(kernel.clone(), wish, threads, arguments)?;
                enqueue(kernel.device, queue, Vec::new(), || call.defer(arguments))
            }
        }
    }
}

/// The two ends of a `data` region.
pub const BEGIN: Operation = Operation::Enter(Count::Structured);
pub const END: Operation = Operation::Exit { count: Count::Structured, must_be_present: false };

/// `enter data`, `exit data` and `update`. Absent data is an error only in the last.
pub fn operation(construct: Construct) -> Operation {
    construct.operation(Count::PerItem, matches!(construct, Construct::Update))
}

/// # Safety
/// The items name memory that is valid until the construct has run.
pub unsafe fn data(operation: Operation, device: i32, queue: i32, items: &[Argument]) -> Result {
    // SAFETY: passed on to the caller.
    unsafe {
        match resolve(queue)? {
            None => runtime::get()?.device(device, None)?.perform(operation, items),
            Some(_) => submit(device, queue, |device| device.defer(operation, items)),
        }
    }
}

/// The last task of each of `queues`, with its place in that list. `None` stands for all of the device's.
fn last_tasks(device: &Device, queues: Option<&[i32]>) -> Result<(Vec<usize>, Vec<Task>)> {
    let resolved = queues.unwrap_or_default().iter().map(|&queue| resolve(queue)).collect::<Result<Vec<_>>>()?;
    let (all, thread) = (lock(&QUEUES), this_thread());
    let unheard = all.unheard.iter().filter(|(.., user)| *user == thread).map(|(key, task, _)| (key, task));
    let each = unheard.chain(all.active.0.iter().map(|(key, (last, _))| (key, last)));
    let wanted = each.filter(|(key, _)| key.0 == device.index).filter_map(|(key, task)| {
        let place = queues.map_or(Some(0), |_| resolved.iter().position(|&queue| queue == Some(key.1)))?;
        Some((place, task.clone()))
    });
    Ok(wanted.collect())
}

/// Waits for `tasks`, and gives their first error once: after that their queues work again.
fn collect(tasks: &[Task]) -> Result {
    let (result, thread) = (tasks::wait_all(tasks), this_thread());
    let Queues { active, unheard } = &mut *lock(&QUEUES);
    active.0.retain(|(key, (last, users))| {
        let finished = tasks.contains(last);
        if finished && !last.has_succeeded() {
            unheard.extend(users.iter().map(|&user| (*key, last.clone(), user)));
        }
        !finished
    });
    unheard.retain(|(_, task, user)| *user != thread || !tasks.contains(task));
    result
}

/// `wait`: makes the caller, or else the queue `waiter`, wait for `queues`.
pub fn wait(device: i32, queues: Option<&[i32]>, waiter: i32) -> Result {
    let device = runtime::get()?.device(device, None)?;
    let (_, tasks) = last_tasks(device, queues)?;
    match resolve(waiter)? {
        None => collect(&tasks),
        Some(waiter) => enqueue(device, waiter, tasks, || Ok(Box::new(|| Ok(())))),
    }
}

/// Whether `queues` have finished their work.
pub fn test(device: i32, queues: Option<&[i32]>) -> Result<bool> {
    let (_, tasks) = last_tasks(runtime::get()?.device(device, None)?, queues)?;
    if tasks.iter().all(|task| task.result().is_some()) { collect(&tasks).map(|()| true) } else { Ok(false) }
}

/// Waits until one of `queues` is idle, and gives its place in the list; `None` if none of them is a queue.
pub fn wait_any(device: i32, queues: &[i32]) -> Result<Option<usize>> {
    let (places, tasks) = last_tasks(runtime::get()?.device(device, None)?, Some(queues))?;
    let idle = (0..queues.len()).find(|place| queues[*place] != SYNC && !places.contains(place));
    if idle.is_some() || tasks.is_empty() {
        return Ok(idle);
    }
    let first = tasks::wait_any(&tasks);
    collect(&tasks[first..=first]).map(|()| Some(places[first]))
}
