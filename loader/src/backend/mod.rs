//! What differs between kinds of device. Nothing above this module names a vendor.

mod cuda;
mod discovery;
mod gpu;
mod hip;
mod host;

use std::ffi::{CStr, c_void};

use unibin_format::{Convention, Image, Parameter, matching};

use crate::error::{Result, error};
pub use discovery::{Discovery, Fault, discover_gpus};
pub use host::{NewMemory, cpu, hardware_threads};

/// What every allocation is aligned to, as CUDA's and HIP's are.
pub const ALIGNMENT: usize = 256;

/// The kind of a device. The numbers are those of `unibin_device_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceType {
    /// The CPU, working in the program's own memory.
    Host = 1,
    /// The CPU, running an image of target regions, or as one of the devices that `UNIBIN_HOST_DEVICES` adds.
    Cpu,
    /// An NVIDIA GPU.
    Nvidia,
    /// An AMD GPU.
    Amd,
}

impl DeviceType {
    /// Whether it is a GPU.
    pub fn is_gpu(self) -> bool {
        matches!(self, Self::Nvidia | Self::Amd)
    }

    /// `host`, `cpu`, `nvidia` or `amd`: the word that `--offload-device` takes.
    pub fn word(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Cpu => "cpu",
            Self::Nvidia => "nvidia",
            Self::Amd => "amd",
        }
    }

    const ALL: [Self; 4] = [Self::Host, Self::Cpu, Self::Nvidia, Self::Amd];

    /// Also takes the words that OpenACC compilers use.
    pub(crate) fn from_word(word: &str) -> Option<Self> {
        match word {
            "radeon" => Some(Self::Amd),
            "multicore" => Some(Self::Host),
            _ => Self::ALL.into_iter().find(|kind| kind.word() == word),
        }
    }

    pub(crate) fn from_number(number: i32) -> Option<Self> {
        Self::ALL.into_iter().find(|&kind| kind as i32 == number)
    }
}

/// A device that discovery found.
pub struct Found {
    pub properties: Properties,
    pub backend: Box<dyn Backend>,
}

pub struct Properties {
    pub kind: DeviceType,
    pub name: String,
    pub architecture: matching::Device,
    /// The driver's version, for people.
    pub driver: String,
    /// Multiprocessors, compute units or hardware threads.
    pub cores: u32,
    pub memory: u64,
}

/// What few programs need to know of a device, so that it is asked only for them.
pub struct Details {
    /// Whether its code can use any of the host's memory.
    pub shares_memory: bool,
    /// Whether its code has a `malloc` from the driver.
    pub has_heap: bool,
    /// The bytes of stack that a thread needs for calls whose depth is not known, if the driver's own choice is too few.
    pub stack_size: Option<usize>,
    /// The most that the driver gives, whatever it is asked for.
    pub largest_stack: usize,
    /// The ticks in a second of its wall clock.
    pub clock_rate: u64,
}

/// What device code has a limit on. The numbers are those of both drivers.
#[derive(Clone, Copy)]
pub enum Limit {
    Stack = 0,
    Heap = 2,
}

impl Limit {
    /// What the environment asks for.
    pub fn asked(self) -> Result<Option<usize>> {
        let name = match self {
            Self::Stack => "LIBOMPTARGET_STACK_SIZE",
            Self::Heap => "LIBOMPTARGET_HEAP_SIZE",
        };
        crate::environment::number(name, isize::MAX as usize)
    }
}

/// An address in a device's memory.
pub type Address = u64;

/// A stream of the vendor's driver.
pub type Stream = *mut c_void;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToDevice,
    ToHost,
    WithinDevice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub direction: Direction,
    pub to: Address,
    pub from: Address,
    pub size: usize,
}

/// A kernel of a loaded image.
#[derive(Clone, Copy)]
pub struct Function {
    pub handle: usize,
    /// The largest team that it can run as.
    pub max_threads: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// How many threads a CPU shares the teams out over.
    pub cpu_threads: usize,
}

pub struct Launch<'a> {
    pub function: Function,
    pub convention: Convention,
    pub geometry: Geometry,
    /// The arguments, laid out as `parameters` say.
    pub buffer: *const u8,
    pub parameters: &'a [Parameter],
    /// The caller's stream, to leave the kernel running on; null to wait for it.
    pub stream: Stream,
}

/// One device. Any thread may call any method.
pub trait Backend: Send + Sync {
    /// Makes the device ready, which every other method does too.
    fn activate(&self) -> Result {
        Ok(())
    }

    fn details(&self) -> Details;

    fn set_limit(&self, _limit: Limit, _bytes: usize) -> Result {
        Ok(())
    }

    fn allocate(&self, size: usize) -> Result<Address>;

    /// # Safety
    /// `address` came from `allocate`, and is not used again.
    unsafe fn free(&self, address: Address) -> Result;

    /// Copies, and waits until that is done.
    ///
    /// # Safety
    /// Each range is valid on the side that its direction says.
    unsafe fn copy(&self, transfers: &[Transfer]) -> Result;

    fn load(&'static self, image: &Image, bytes: Vec<u8>) -> Result<Box<dyn LoadedImage>>;

    /// # Safety
    /// The function's image is still loaded on this device, and the arguments are what the kernel expects.
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result;

    fn create_stream(&self) -> Result<Stream>;

    /// Waits for a stream's work, and then destroys it if asked to.
    ///
    /// # Safety
    /// `stream` is a live stream of this device.
    unsafe fn finish_stream(&self, stream: Stream, destroy: bool) -> Result;
}

/// An image on a device. Dropping it unloads it.
pub trait LoadedImage: Send + Sync {
    fn function(&self, name: &CStr) -> Result<Function>;

    /// A global's address and size, if the image has it.
    fn global(&self, name: &CStr) -> Result<Option<(Address, usize)>>;
}

/// Opens a library by name or path.
fn open_library(path: &std::path::Path) -> Result<libloading::os::unix::Library> {
    use std::error::Error;
    // SAFETY: it is a vendor's driver or a checked host image, and running its constructors is the purpose.
    unsafe { libloading::os::unix::Library::open(Some(path), libc::RTLD_NOW | libc::RTLD_LOCAL) }
        .map_err(|error| error!(Driver, "{}", unibin_format::Printable(&error.source().unwrap_or(&error).to_string())))
}
