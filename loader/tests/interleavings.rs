//! The workers, the scheduler, timelines and the table under loom, which runs the interleavings of their threads one
//! by one.
//!
//! Each `UnsafeCell` here fails the test if two accesses to it are not ordered by the code under test.

#![allow(dead_code, unused_imports, reason = "only a part of each module is used here")]

#[path = "../src/error.rs"]
mod error;
#[path = "../src/backend/host/scheduler.rs"]
mod scheduler;
#[path = "../src/table/mod.rs"]
mod table;
#[path = "../src/timeline.rs"]
mod timeline;
#[path = "../src/backend/host/workers.rs"]
mod workers;

/// The plain types that those take from the rest of the loader.
mod backend {
    pub const ALIGNMENT: usize = 256;
    pub type Address = u64;
    pub struct Stream;

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Direction {
        ToDevice,
        ToHost,
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Transfer {
        pub direction: Direction,
        pub to: Address,
        pub from: Address,
        pub size: usize,
    }
}

mod memory {
    pub struct Block {
        pub address: u64,
        pub size: usize,
        pub users: crate::timeline::Users,
    }
}

/// What `src/sync.rs` is to the real build.
mod sync {
    pub use loom::sync::atomic::{AtomicU64, AtomicUsize};
    pub use loom::sync::{Arc, Condvar, Mutex, MutexGuard};

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }

    pub fn wait<'a, T>(condition: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        condition.wait(guard).unwrap()
    }

    /// One poll, which loom lets come both before and after what it waits for.
    pub fn spin_until(ready: impl Fn() -> bool) -> bool {
        ready()
    }

    /// An idle thread ends at once, which is the hardest case for whoever has work for it.
    pub fn wait_for_work<'a, T>(_: &Condvar, guard: MutexGuard<'a, T>) -> (MutexGuard<'a, T>, bool) {
        (guard, true)
    }

    pub fn spawn(work: impl FnOnce() + Send + 'static) -> bool {
        loom::thread::spawn(work);
        true
    }
}

use backend::Direction;
use memory::Block;
use sync::{Arc, Mutex, lock};
use table::{Argument, Count, Data, Plan, Refusal, Submitter, Table};
use timeline::{Event, Timeline};

#[derive(Default)]
struct Plain(loom::cell::UnsafeCell<usize>);

// SAFETY: loom panics at an access that races, before it takes place.
unsafe impl Sync for Plain {}

impl Plain {
    fn get(&self) -> usize {
        // SAFETY: as above.
        self.0.with(|value| unsafe { *value })
    }

    fn set(&self, new: usize) {
        // SAFETY: as above.
        self.0.with_mut(|value| unsafe { *value = new });
    }

    /// Appends a decimal digit, and gives the result.
    fn append(&self, digit: usize) -> usize {
        // SAFETY: as above.
        self.0.with_mut(|value| unsafe {
            *value = *value * 10 + digit;
            *value
        })
    }
}

fn explore(preemptions: usize, scenario: impl Fn() + Sync + Send + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(scenario);
}

fn run_jobs(all: &workers::Workers, jobs: usize) {
    let cells = [Plain::default(), Plain::default()];
    for digit in 1..=jobs {
        all.run(2, &|lane| assert_ne!(cells[lane].append(digit), 0));
    }
    assert_eq!(cells.map(|cell| cell.append(0)), [[10; 2], [120; 2]][jobs - 1]);
}

fn each_lane_runs_once_and_is_seen_by_the_next_job() {
    explore(3, || run_jobs(&workers::Workers::default(), 2));
}

fn two_callers_share_the_workers() {
    explore(2, || {
        let all = Arc::new(workers::Workers::default());
        let shared = all.clone();
        let other = loom::thread::spawn(move || run_jobs(&shared, 1));
        run_jobs(&all, 1);
        other.join().unwrap();
    });
}

fn a_lane_may_start_a_job() {
    explore(2, || {
        let all = workers::Workers::default();
        all.run(2, &|_| run_jobs(&all, 1));
    });
}

fn a_task_runs_after_those_it_depends_on() {
    explore(2, || {
        let (scheduler, cells) = (scheduler::Scheduler::default(), Arc::new([Plain::default(), Plain::default()]));
        for (id, after, touched) in [(1, vec![], 0..1), (2, vec![], 1..2), (3, vec![1, 2], 0..2)] {
            let cells = cells.clone();
            let run = move || cells[touched].iter().for_each(|cell| assert_ne!(cell.append(id as usize), 0));
            scheduler.submit(id, after.into_iter(), Box::new(run));
        }
        scheduler.wait_for(3);
        assert_eq!([cells[0].append(0), cells[1].append(0)], [130, 230]);
    });
}

fn a_wait_for_an_event_ends_and_sees_the_work() {
    explore(3, || {
        let (timeline, cell) = (Timeline::leak(false), Arc::new(Plain::default()));
        let (event, shared) = (timeline.next(), cell.clone());
        let other = loom::thread::spawn(move || {
            event.wait_for_issue();
            event.wait_for_completion();
            assert_eq!(shared.append(2), 12);
        });
        timeline.issue();
        cell.append(1);
        event.complete();
        other.join().unwrap();
    });
}

/// One host array, and a device with a block of memory for each thread. A block's address is its place.
#[derive(Default)]
struct Machine {
    table: Mutex<Table>,
    host: Plain,
    blocks: [Plain; 2],
}

/// A thread that does what the table's plans say, and nothing more.
struct Construct {
    timeline: &'static Timeline,
    block: u64,
}

impl Submitter for Construct {
    fn event(&mut self) -> Event {
        self.timeline.next()
    }

    fn block(&mut self, size: usize) -> Option<Block> {
        Some(Block { address: self.block, size, users: Default::default() })
    }
}

impl Construct {
    fn step(
        &mut self,
        machine: &Machine,
        mut ask: impl FnMut(&mut Table, &mut Self, &mut Plan) -> Result<(), Refusal>,
    ) {
        let plan = loop {
            let mut plan = Plan::default();
            let answer = ask(&mut lock(&machine.table), self, &mut plan);
            match answer {
                Ok(()) => break plan,
                Err(Refusal::BeingFilled(event)) => event.wait_for_issue(),
                Err(Refusal::BeingCopiedBack(event)) => event.wait_for_completion(),
                Err(_) => unreachable!("the construct is right, and there is memory"),
            }
        };
        plan.after.iter().for_each(|event| event.wait_for_completion());
        // The device works after the commands have been issued.
        self.timeline.issue();
        for transfer in plan.transfers {
            match transfer.direction {
                Direction::ToDevice => machine.blocks[transfer.to as usize].set(machine.host.get()),
                Direction::ToHost => machine.host.set(machine.blocks[transfer.from as usize].get()),
            }
        }
        self.timeline.last().complete();
    }
}

fn data_that_two_threads_map_has_arrived_before_either_uses_it() {
    explore(3, || {
        let machine = Arc::new(Machine::default());
        machine.host.set(7);
        let threads = [0, 1].map(|block| {
            let machine = machine.clone();
            loom::thread::spawn(move || {
                let items = [Argument { address: 0x1000, size: 8, flags: Argument::TO | Argument::FROM }];
                let (data, mut address) = (Data::of(&items, Count::Structured), [0]);
                let mut own = Construct { timeline: Timeline::leak(false), block };
                own.step(&machine, |table, own, plan| table.enter(&data, own, plan, &mut address));
                assert_eq!(machine.blocks[address[0] as usize].get(), 7);
                own.step(&machine, |table, own, plan| table.exit(&data, false, own, plan));
            })
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!((machine.host.get(), lock(&machine.table).follow(0x1000)), (7, None));
    });
}

fn main() {
    each_lane_runs_once_and_is_seen_by_the_next_job();
    two_callers_share_the_workers();
    a_lane_may_start_a_job();
    a_task_runs_after_those_it_depends_on();
    a_wait_for_an_event_ends_and_sees_the_work();
    data_that_two_threads_map_has_arrived_before_either_uses_it();
}
