//! Executes PTX and AMD machine code for the simulated drivers. It is test support, and is never shipped.
//!
//! It knows the instructions that compilers give for ordinary programs; any other stops the process and is named. It is
//! stricter than a GPU: every access is checked, memory starts as garbage, and warps take turns in a seeded random
//! order. `tests/drivers/gpu.h` declares this interface.

mod amd;
mod memory;
mod ptx;

use std::ffi::{CStr, CString, c_char};

use memory::{Memory, Range};

/// Several teams run at once, so that races between them show too.
const RESIDENT_TEAMS: usize = 3;
const GARBAGE: u8 = 0xa5;

/// Why a kernel has stopped.
struct Fault {
    /// CUDA's number for what a GPU would report, or 0 if the simulator cannot go on.
    code: i32,
    text: String,
}

type Result<T = ()> = std::result::Result<T, Fault>;

impl Fault {
    const ILLEGAL_ADDRESS: i32 = 700;
    const ASSERTION: i32 = 710;
    const MISALIGNED: i32 = 716;
    const TRAP: i32 = 719;

    #[cold]
    fn new(code: i32, text: impl Into<String>) -> Self {
        Self { code, text: text.into() }
    }

    fn at(self, place: String) -> Self {
        Self { text: format!("{place}: {}", self.text), ..self }
    }
}

impl<T: Into<String>> From<T> for Fault {
    fn from(text: T) -> Self {
        Self::new(0, text)
    }
}

/// A loaded image.
trait Code {
    /// The address and the size of a global.
    fn global(&self, name: &str) -> Option<(u64, usize)>;

    fn kernel(&self, name: &str) -> Option<Kernel>;

    /// Whether it calls the driver's `malloc`.
    fn uses_heap(&self) -> bool {
        false
    }

    /// Gives the number of instructions that the threads have executed between them.
    fn run(&self, launch: &Launch<'_>) -> Result<u64>;
}

/// `struct gpu_kernel`.
#[repr(C)]
#[derive(Default)]
struct Kernel {
    /// The offset and the size of each parameter. They live as long as the image.
    parameters: Option<std::ptr::NonNull<[u32; 2]>>,
    count: u32,
    max_threads: u32,
    uses_hostcall: bool,
    declares_lds_size: bool,
}

impl Kernel {
    fn new(parameters: &[[u32; 2]], max_threads: u32) -> Self {
        let (parameters, count) = (Some(std::ptr::NonNull::from(parameters).cast()), parameters.len() as u32);
        Self { parameters, count, max_threads, ..Self::default() }
    }
}

/// `struct gpu_launch`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Settings {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    device: u32,
    seed: u64,
    heap_bytes: u64,
    stack_bytes: u64,
}

struct Launch<'a> {
    kernel: &'a str,
    settings: Settings,
    arguments: &'a [u8],
    allocations: &'a [Range],
}

impl Launch<'_> {
    /// The device's allocations, and `more`.
    fn memory(&self, more: impl IntoIterator<Item = Range>) -> Memory {
        self.allocations.iter().copied().chain(more).collect()
    }

    fn threads(&self) -> usize {
        self.settings.block.iter().product::<u32>() as usize
    }

    /// The place of each team in the grid, in the order in which they start. As on a GPU, none starts far out of
    /// turn: the reductions of LLVM's device library depend on that.
    fn teams(&self, random: &mut fastrand::Rng) -> Vec<[u32; 3]> {
        let count = self.settings.grid.iter().map(|&size| size as usize).product();
        let mut teams: Vec<_> = (0..count).map(|index| point(index, self.settings.grid)).collect();
        teams.chunks_mut(256).for_each(|wave| random.shuffle(wave));
        teams
    }
}

/// The coordinates of an item in a box, in which x changes fastest.
#[inline]
fn point(index: usize, [x, y, z]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (x as usize, y as usize);
    if y == 1 && z == 1 {
        [index as u32, 0, 0]
    } else {
        [index % x, index / x % y, index / x / y].map(|axis| axis as u32)
    }
}

/// The numbers of the bits that are set in `mask`.
#[inline]
fn lanes(mask: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut rest = mask.into();
    std::iter::from_fn(move || {
        let lane = (rest != 0).then(|| rest.trailing_zeros() as usize & 63);
        rest &= rest.wrapping_sub(1);
        lane
    })
}

/// A message that the caller never frees: each one ends a process or a context.
fn leak(message: String) -> *const c_char {
    CString::new(message).unwrap_or_default().into_raw()
}

/// # Safety
/// It is a C string.
unsafe fn text<'a>(pointer: *const c_char) -> &'a str {
    // SAFETY: passed on to the caller.
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap_or_default()
}

type Handle = Box<dyn Code>;

#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_load(image: *const u8, length: usize, code: &mut *mut Handle) -> *const c_char {
    // SAFETY: the driver has measured the image.
    let bytes = unsafe { std::slice::from_raw_parts(image, length) };
    let loaded = match bytes.starts_with(&object::elf::ELFMAG) {
        true => amd::load(bytes).map(|image| Box::new(image) as Handle),
        false => ptx::parse(&String::from_utf8_lossy(bytes)).map(|module| Box::new(module) as Handle),
    };
    loaded.map(|loaded| *code = Box::into_raw(Box::new(loaded))).map_or_else(leak, |()| std::ptr::null())
}

#[unsafe(no_mangle)]
extern "C" fn gpu_unload(_code: Box<Handle>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_global(code: &Handle, name: *const c_char, size: &mut usize) -> u64 {
    // SAFETY: it is a C string.
    code.global(unsafe { text(name) }).inspect(|found| *size = found.1).map_or(0, |found| found.0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_kernel(code: &Handle, name: *const c_char, kernel: &mut Kernel) -> bool {
    // SAFETY: it is a C string.
    code.kernel(unsafe { text(name) }).map(|found| *kernel = found).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn gpu_uses_heap(code: &Handle) -> bool {
    code.uses_heap()
}

/// `struct gpu_outcome`.
#[repr(C)]
struct Outcome {
    fault: *const c_char,
    code: i32,
    instructions: u64,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_run(
    code: &Handle,
    name: *const c_char,
    settings: &Settings,
    arguments: *const u8,
    size: usize,
    allocations: *const Range,
    count: usize,
) -> Outcome {
    // SAFETY: the driver gives a C string, and arrays of these lengths.
    let (kernel, arguments, allocations) = unsafe {
        (text(name), std::slice::from_raw_parts(arguments, size), std::slice::from_raw_parts(allocations, count))
    };
    match code.run(&Launch { kernel, settings: *settings, arguments, allocations }) {
        Ok(instructions) => Outcome { fault: std::ptr::null(), code: 0, instructions },
        Err(Fault { code, text }) => {
            Outcome { fault: leak(format!("kernel `{kernel}`, {text}")), code, instructions: 0 }
        }
    }
}
