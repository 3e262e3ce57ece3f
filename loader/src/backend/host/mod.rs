//! The CPU: the host itself, and the CPU devices that stand in for GPUs.

mod image;
mod pool;
mod region;

use std::ffi::c_void;
use std::sync::LazyLock;

use unibin_format::{Convention, CpuLevel, Image, matching};

use super::{
    ALIGNMENT, Address, Backend, Details, DeviceType, Found, Launch, LoadedImage, Properties, Stream, Transfer,
};
use crate::error::{Result, error};
use crate::fork::PerProcess;

/// What a CPU's memory holds when it has just been allocated.
#[derive(Clone, Copy, PartialEq)]
pub enum NewMemory {
    Untouched,
    /// NaNs and -1s, so that a missing copy changes the answer.
    Spoilt,
}

/// The threads that this process may run at once, given its affinity mask and its cgroup's quota.
pub fn hardware_threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *THREADS
}

/// The host, or a CPU device.
pub fn cpu(kind: DeviceType, new_memory: NewMemory) -> Found {
    // SAFETY: `sysconf` takes any name.
    let memory = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) };
    let properties = Properties {
        kind,
        name: if kind == DeviceType::Host { "CPU" } else { "CPU device" }.into(),
        architecture: matching::Device::Cpu(CpuLevel::of_this_cpu()),
        driver: String::new(),
        cores: hardware_threads() as u32,
        memory: memory as u64,
    };
    Found { properties, backend: Box::new(Cpu(new_memory)) }
}

struct Cpu(NewMemory);

/// What a host image exports for each kernel.
type Trampoline = unsafe extern "C" fn(buffer: *const u8, team: u32, teams: u32);

impl Backend for Cpu {
    fn details(&self) -> Details {
        Details {
            shares_memory: true,
            has_heap: true,
            stack_size: None,
            largest_stack: usize::MAX,
            clock_rate: 1_000_000_000,
        }
    }

    fn allocate(&self, size: usize) -> Result<Address> {
        let mut memory = std::ptr::null_mut();
        // SAFETY: the alignment is a power of two, and on success `size` bytes are ours to fill.
        unsafe {
            if libc::posix_memalign(&mut memory, ALIGNMENT, size) != 0 {
                return Err(error!(OutOfMemory, "the system has no more memory"));
            }
            if self.0 == NewMemory::Spoilt {
                memory.write_bytes(0xff, size);
            }
        }
        Ok(memory as Address)
    }

    unsafe fn free(&self, address: Address) -> Result {
        // SAFETY: the caller gives up what `allocate` returned.
        unsafe { libc::free(address as *mut c_void) };
        Ok(())
    }

    unsafe fn copy(&self, transfers: &[Transfer]) -> Result {
        for transfer in transfers {
            // SAFETY: the caller vouches for both ranges, and here both are ordinary memory.
            unsafe { std::ptr::copy(transfer.from as *const u8, transfer.to as *mut u8, transfer.size) };
        }
        Ok(())
    }

    fn load(&'static self, image: &Image, bytes: Vec<u8>) -> Result<Box<dyn LoadedImage>> {
        Ok(Box::new(image::SharedObject::load(&bytes, image.convention)?))
    }

    unsafe fn launch(&self, launch: &Launch<'_>) -> Result {
        static POOL: PerProcess<pool::Pool> = PerProcess::new();
        no_stream(launch.stream)?;
        if launch.convention == Convention::OpenMp {
            // SAFETY: passed on to the caller.
            return unsafe { region::call(launch) };
        }
        // SAFETY: the handle is the address of a trampoline in an image that the caller keeps loaded.
        let trampoline: Trampoline = unsafe { std::mem::transmute(launch.function.handle) };
        let (buffer, teams) = (launch.buffer as usize, launch.geometry.grid[0]);
        // SAFETY: the caller vouches for the arguments, and the buffer outlives the launch.
        let run = |team: usize| unsafe { trampoline(buffer as *const u8, team as u32, teams) };
        let teams = teams as usize;
        match launch.geometry.cpu_threads.min(teams).min(pool::MAX_LANES) {
            ..=1 => (0..teams).for_each(run),
            lanes => POOL.get().run(lanes, &|lane| (teams * lane / lanes..teams * (lane + 1) / lanes).for_each(run)),
        }
        Ok(())
    }

    /// Null stands for a stream, and launches on it finish before they return.
    fn create_stream(&self) -> Result<Stream> {
        Ok(std::ptr::null_mut())
    }

    unsafe fn finish_stream(&self, stream: Stream, _destroy: bool) -> Result {
        no_stream(stream)
    }
}

fn no_stream(stream: Stream) -> Result {
    if stream.is_null() { Ok(()) } else { Err(error!(Argument, "the stream is another device's: a CPU's is NULL")) }
}
