//! The two code paths, and the portable calls that take whichever the user has chosen.

pub mod acc;
pub mod omp;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use unibin_format::{Model, Printable};

use crate::backend::{self, Address, Direction, Stream, Transfer};
use crate::device::{Argument, Call, Count, Operation, Wish};
use crate::error::{Result, error};
use crate::program::Handle;
use crate::{environment, runtime};

/// How many threads a launch on a CPU has.
fn cpu_threads(model: Model) -> usize {
    static THREADS: LazyLock<[usize; 2]> = LazyLock::new(|| {
        ["OMP_NUM_THREADS", "ACC_NUM_CORES"]
            .map(|name| environment::thread_count(name).unwrap_or_else(backend::hardware_threads))
    });
    THREADS[model as usize].min(u32::MAX as usize)
}

/// A number that no other thread has had. `pthread_t` values are used again.
fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    thread_local!(static OWN: u64 = NEXT.fetch_add(1, Ordering::Relaxed));
    OWN.with(|own| *own)
}

/// Launches a kernel, and waits for it unless a stream is given.
///
/// # Safety
/// The handle and the stream are valid, and the arguments name valid memory and are what the kernel expects.
#[inline]
pub unsafe fn launch(device: i32, kernel: *const Handle, wish: Wish, stream: Stream, arguments: &[Argument]) -> Result {
    // SAFETY: passed on to the caller.
    unsafe {
        let (kernel, model) = runtime::get()?.kernel(kernel, device, None)?;
        let mut call = Call::new(&**kernel, wish, cpu_threads(model), arguments)?;
        if stream.is_null() { call.run(arguments) } else { call.run_on(stream, &present_only(arguments)?) }
    }
}

/// The arguments of a launch that nobody waits for, and so nobody can copy back or free for.
fn present_only(arguments: &[Argument]) -> Result<Vec<Argument>> {
    if arguments.iter().any(|argument| argument.has(Argument::ALWAYS)) {
        return Err(error!(
            Argument,
            "a launch on a stream copies nothing\nhelp: use unibin_update before or after it"
        ));
    }
    Ok(arguments.iter().map(|a| if a.is_mapped() { Argument { flags: Argument::PRESENT, ..*a } } else { *a }).collect())
}

/// Copies `host` to or from a device global, as its flags say, from `offset` on.
///
/// Each variant has a copy. A write goes to all, since the paths can be mixed; a read is of that of the program's path.
///
/// # Safety
/// `host` names valid memory.
pub unsafe fn copy_global(near: usize, device: i32, name: &str, offset: usize, host: Argument) -> Result {
    let runtime = runtime::get()?;
    let (device, is_write) = (runtime.device(device, None)?, host.has(Argument::TO));
    host.check(Argument::USUAL)?;
    let (size, addresses) = runtime.find_global(near, name, device, is_write)?;
    if offset > size || host.size > size - offset {
        let (name, given) = (Printable(name), host.size);
        return Err(error!(Argument, "global `{name}` has {size} bytes, so {given} at offset {offset} do not fit"));
    }
    for address in addresses.into_iter().filter(|_| host.size > 0) {
        let (global, local) = (address + offset as Address, host.address as Address);
        let transfer = match is_write {
            true => Transfer { direction: Direction::ToDevice, to: global, from: local, size: host.size },
            false => Transfer { direction: Direction::ToHost, to: local, from: global, size: host.size },
        };
        // SAFETY: the range has been found to lie within the global.
        unsafe { device.transfer(&[transfer]) }.map_err(|error| error.within(device))?;
    }
    Ok(())
}

/// The three data constructs that both paths have.
#[derive(Clone, Copy)]
pub enum Construct {
    Enter,
    Exit,
    Update,
}

impl Construct {
    fn operation(self, count: Count, must_be_present: bool) -> Operation {
        match self {
            Self::Enter => Operation::Enter(count),
            Self::Exit => Operation::Exit { count, must_be_present },
            Self::Update => Operation::Update { must_be_present },
        }
    }
}

/// The paths differ in how they count and on absent data. Portable code must get one answer on both, so it counts each
/// item, and absent data is an error.
///
/// # Safety
/// The items name valid memory.
pub unsafe fn data(construct: Construct, device: i32, items: &[Argument]) -> Result {
    // SAFETY: passed on to the caller.
    unsafe { runtime::get()?.device(device, None)?.perform(construct.operation(Count::PerItem, true), items) }
}
