//! The thread pool and the scheduler under loom, which runs the interleavings of their threads one by one.
//!
//! Each `UnsafeCell` here fails the test if two accesses to it are not ordered by the code under test.

#[path = "../src/crew.rs"]
mod crew;
#[allow(dead_code)]
#[path = "../src/backend/host/pool.rs"]
mod pool;
#[allow(dead_code)]
#[path = "../src/device/scheduler.rs"]
mod scheduler;

/// What `src/sync.rs` is to the real build.
mod sync {
    pub use loom::sync::atomic::{AtomicU64, AtomicUsize};
    pub use loom::sync::{Arc, Condvar, Mutex, MutexGuard};
    pub use loom::thread::JoinHandle;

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

    pub fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
        Ok(loom::thread::spawn(work))
    }
}

use sync::Arc;

#[derive(Default)]
struct Plain(loom::cell::UnsafeCell<usize>);

// SAFETY: loom panics at an access that races, before it takes place.
unsafe impl Sync for Plain {}

impl Plain {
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

fn run_jobs(pool: &pool::Pool, jobs: usize) {
    let cells = [Plain::default(), Plain::default()];
    for digit in 1..=jobs {
        pool.run(2, &|lane| assert_ne!(cells[lane].append(digit), 0));
    }
    assert_eq!(cells.map(|cell| cell.append(0)), [[10; 2], [120; 2]][jobs - 1]);
}

#[test]
fn each_lane_runs_once_and_is_seen_by_the_next_job() {
    explore(3, || run_jobs(&pool::Pool::default(), 2));
}

#[test]
fn two_callers_share_the_pool() {
    explore(2, || {
        let pool = Arc::new(pool::Pool::default());
        let shared = pool.clone();
        let other = loom::thread::spawn(move || run_jobs(&shared, 1));
        run_jobs(&pool, 1);
        other.join().unwrap();
    });
}

#[test]
fn a_lane_may_start_a_job() {
    explore(2, || {
        let pool = pool::Pool::default();
        pool.run(2, &|_| run_jobs(&pool, 1));
    });
}

#[test]
fn a_task_runs_after_those_it_depends_on() {
    explore(2, || {
        let (scheduler, cells) = (scheduler::Scheduler::default(), Arc::new([Plain::default(), Plain::default()]));
        for (id, after, touched) in [(1, vec![], 0..1), (2, vec![], 1..2), (3, vec![1, 2], 0..2)] {
            let cells = cells.clone();
            let run = move || cells[touched].iter().for_each(|cell| assert_ne!(cell.append(id as usize), 0));
            scheduler.submit(id, after.into_iter(), Box::new(run));
        }
        scheduler.wait_until(|is_finished| is_finished(3));
        assert_eq!([cells[0].append(0), cells[1].append(0)], [130, 230]);
    });
}
