//! The OpenMP-like path: teams and threads, and target tasks with `nowait` and `depend`.
//!
//! A deferred construct maps its data when it runs, as a target task does. Tasks are siblings if one thread made them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use unibin_format::Model;

use super::{Construct, this_thread};
use crate::device::tasks::{self, Task};
use crate::device::{Argument, Call, Copying, Count, Wish, Work};
use crate::error::{Result, error};
use crate::program::Handle;
use crate::{runtime, short_map::ShortMap, sync::lock};

/// `unibin_omp_depend`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Depend {
    pub address: usize,
    pub kind: u32,
}

impl Depend {
    pub const IN: u32 = 1;
    pub const OUT: u32 = 2;
    pub const INOUT: u32 = 3;
}

/// When a construct runs.
#[derive(Clone, Copy)]
pub struct Timing<'a> {
    pub nowait: bool,
    pub depend: &'a [Depend],
}

/// One thread's tasks that it has not waited for.
#[derive(Default)]
struct Siblings {
    tasks: Vec<Task>,
    /// By address. Boxed values let this map share code with the loader's others.
    users: BTreeMap<usize, Box<Users>>,
}

/// The last task that writes an address, and those that have read it since.
#[derive(Default)]
struct Users {
    writer: Option<Task>,
    readers: Vec<Task>,
}

/// Not thread-local, because thread-locals are gone by the time that `atexit` handlers run.
static SIBLINGS: Mutex<ShortMap<u64, Siblings>> = Mutex::new(ShortMap(Vec::new()));

impl Siblings {
    fn predecessors(&self, depend: &[Depend]) -> Vec<Task> {
        let mut found = Vec::new();
        for item in depend {
            if let Some(Users { writer, readers }) = self.users.get(&item.address).map(|users| &**users) {
                found.extend(writer.iter().chain(readers.iter().filter(|_| item.kind != Depend::IN)).cloned());
            }
        }
        found
    }

    fn add(&mut self, task: Task, depend: &[Depend]) {
        // A program may never call `taskwait`. Tidying only when the list is full keeps the cost constant.
        if self.tasks.len() == self.tasks.capacity() {
            self.tasks.retain(|task| !task.has_succeeded());
            self.tasks.reserve(self.tasks.len());
            for (address, mut users) in std::mem::take(&mut self.users) {
                users.writer.take_if(|task| task.has_succeeded());
                users.readers.retain(|task| !task.has_succeeded());
                if users.writer.is_some() || !users.readers.is_empty() {
                    self.users.insert(address, users);
                }
            }
        }
        for item in depend {
            let users = &mut **self.users.entry(item.address).or_default();
            match item.kind {
                Depend::IN => users.readers.push(task.clone()),
                _ => *users = Users { writer: Some(task.clone()), readers: Vec::new() },
            }
        }
        self.tasks.push(task);
    }
}

impl Timing<'_> {
    fn check(self) -> Result {
        match self.depend.iter().find(|item| !matches!(item.kind, Depend::IN | Depend::OUT | Depend::INOUT)) {
            Some(item) => Err(error!(Argument, "{} is not a kind of dependence", item.kind)),
            None => Ok(()),
        }
    }

    /// For a construct that is not deferred.
    #[inline]
    fn wait(self) -> Result {
        if self.depend.is_empty() {
            return Ok(());
        }
        self.check()?;
        let earlier = lock(&SIBLINGS).get(&this_thread()).map(|siblings| siblings.predecessors(self.depend));
        tasks::wait_all(&earlier.unwrap_or_default())
    }

    fn start(self, work: Work) -> Result {
        if !self.nowait {
            return self.wait().and_then(|()| work());
        }
        self.check()?;
        let earlier = lock(&SIBLINGS).get_or_insert_with(this_thread(), Siblings::default).predecessors(self.depend);
        let task = Task::spawn(earlier, work)?;
        lock(&SIBLINGS).get_or_insert_with(this_thread(), Siblings::default).add(task, self.depend);
        Ok(())
    }
}

/// `target teams`
///
/// # Safety
/// The handle is valid; the arguments are what the kernel expects, and name memory that is valid until it has run.
#[inline]
pub unsafe fn target(
    device: i32,
    kernel: *const Handle,
    wish: Wish,
    timing: Timing<'_>,
    arguments: &[Argument],
) -> Result {
    // SAFETY: passed on to the caller. `Call::new` has copied the values by the time that this returns.
    unsafe {
        let (kernel, model) = runtime::get()?.kernel(kernel, device, Some(Model::Omp))?;
        let threads = super::cpu_threads(model);
        if timing.nowait {
            let (mut call, arguments) = (Call::new(kernel.clone(), wish, threads, arguments)?, arguments.to_vec());
            timing.start(Box::new(move || call.run(&arguments)))
        } else {
            timing.wait()?;
            Call::new(&**kernel, wish, threads, arguments)?.run(arguments)
        }
    }
}

/// `target enter data`, `target exit data` and `target update`. Absent data is passed over.
///
/// # Safety
/// The items name memory that is valid until the construct has run.
pub unsafe fn data(construct: Construct, device: i32, timing: Timing<'_>, items: &[Argument]) -> Result {
    let (device, operation) = (runtime::get()?.device(device, None)?, construct.operation(Count::PerConstruct, false));
    operation.check(items)?;
    let items = items.to_vec();
    // SAFETY: passed on to the caller.
    timing.start(Box::new(move || unsafe { device.perform(operation, &items) }))
}

/// `omp_target_memcpy` in all its forms.
///
/// # Safety
/// Both ends are valid until the copy has been made.
pub unsafe fn copy(copying: Copying, timing: Timing<'_>) -> Result {
    // SAFETY: passed on to the caller.
    timing.start(Box::new(move || unsafe { copying.run() }))
}

/// Waits for the tasks that `depend` names; if it is empty, for all of this thread's.
pub fn taskwait(depend: &[Depend]) -> Result {
    if !depend.is_empty() {
        return Timing { nowait: false, depend }.wait();
    }
    let siblings = lock(&SIBLINGS).remove(&this_thread());
    tasks::wait_all(&siblings.unwrap_or_default().tasks)
}
