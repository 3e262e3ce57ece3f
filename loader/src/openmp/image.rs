//! Making an image of target regions ready on a device: its globals, what LLVM's device library reads, its constructors.

use std::ffi::{CStr, CString};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use unibin_format::openmp::{CONSTRUCTOR_PREFIX, DEVICE_ENVIRONMENT, Declared, STARTERS};
use unibin_format::{Convention, Printable, compact_sort};

use super::region::Region;
use crate::backend::{Address, Direction, Function, Geometry, Launch, Limit, LoadedImage, Transfer};
use crate::device::{Allocation, Argument, Device};
use crate::environment;
use crate::error::{Result, error};
use crate::runtime::NEEDS_SHARED_MEMORY;

const MOST_HEAP: u64 = 512 << 20;
const WORD: usize = size_of::<Address>();

/// What the environment asks for each team.
pub fn dynamic_shared_bytes() -> Result<u32> {
    Ok(environment::number("LIBOMPTARGET_SHARED_MEMORY_SIZE", i32::MAX as usize)?.unwrap_or(0) as u32)
}

/// A `declare target` global, or an `indirect` function.
pub struct Symbol<'a> {
    pub name: &'a CStr,
    pub host: Address,
    pub kind: Declared,
}

pub struct Image {
    pub device: &'static Device,
    pub loaded: Arc<dyn LoadedImage>,
    /// By the place of each in its library's table.
    pub regions: Box<[OnceLock<Region>]>,
    /// The host addresses that it has made present.
    present: Vec<usize>,
    memory: Vec<Allocation>,
}

/// An image whose symbols have been looked up, and that nothing has been written to.
pub struct Opened<'a> {
    image: Image,
    globals: Vec<(Symbol<'a>, Address)>,
    /// The kernel that runs its constructors.
    starter: Option<Function>,
    /// Where the image holds the address of each constructor, in the order in which they are to run.
    constructors: Vec<Address>,
}

impl Image {
    /// `names` are those of the image's globals. `places` is the length of the library's table.
    pub fn open<'a>(
        device: &'static Device,
        loaded: Arc<dyn LoadedImage>,
        symbols: Vec<Symbol<'a>>,
        names: &[&str],
        places: usize,
    ) -> Result<Opened<'a>> {
        let mut globals = Vec::new();
        for symbol in symbols {
            // The compiler lists some that it then leaves out of the image.
            let Some((address, has)) = loaded.global(symbol.name)? else { continue };
            if let Declared::Global(size) = symbol.kind
                && (has as u64) < size
            {
                let name = symbol.name.to_string_lossy();
                return Err(error!(
                    Mapping,
                    "`{}` has {size} bytes on the host and {has} on {device}",
                    Printable(&name)
                ));
            }
            globals.push((symbol, address));
        }
        let starter = names.iter().find(|name| STARTERS.contains(name));
        let starter = starter.map(|name| loaded.function(&CString::new(*name).unwrap_or_default())).transpose()?;
        let mut names: Vec<_> = names.iter().filter(|name| name.starts_with(CONSTRUCTOR_PREFIX)).collect();
        compact_sort(&mut names, |name| name.rsplit('_').next().and_then(|priority| priority.parse::<usize>().ok()));
        let mut constructors = Vec::new();
        for name in names {
            constructors.extend(loaded.global(&CString::new(*name).unwrap_or_default())?.map(|found| found.0));
        }
        let regions = (0..places).map(|_| OnceLock::new()).collect();
        let image = Self { device, loaded, regions, present: Vec::new(), memory: Vec::new() };
        Ok(Opened { image, globals, starter, constructors })
    }

    /// Takes its globals out of the device's table.
    pub fn retire(&self) {
        // It fails only if the program has taken one out itself.
        self.present.iter().for_each(|&host| _ = self.device.disassociate(host));
    }

    /// Reads the start of a global. Gives `false` if the image has none of that name and size.
    pub fn read_global(&self, name: &CStr, words: &mut [u32]) -> Result<bool> {
        let size = size_of_val(words);
        let Some((from, _)) = self.loaded.global(name)?.filter(|found| found.1 >= size) else { return Ok(false) };
        // SAFETY: the global has just been found to be long enough.
        unsafe { self.copy(Direction::ToHost, words.as_mut_ptr() as Address, from, size) }.map(|()| true)
    }

    /// Fills the start of a global, if the image has it.
    fn write_global(&self, name: &CStr, words: &[u64]) -> Result {
        let size = size_of_val(words);
        let Some((to, _)) = self.loaded.global(name)?.filter(|found| found.1 >= size) else { return Ok(()) };
        // SAFETY: the global has just been found to have room.
        unsafe { self.copy(Direction::ToDevice, to, words.as_ptr() as Address, size) }
    }

    /// # Safety
    /// Both ranges are valid.
    unsafe fn copy(&self, direction: Direction, to: Address, from: Address, size: usize) -> Result {
        // SAFETY: passed on to the caller.
        unsafe { self.device.transfer(&[Transfer { direction, to, from, size }]) }
    }

    /// # Safety
    /// `from` is the address of a global that holds a pointer.
    unsafe fn read_pointer(&self, from: Address) -> Result<Address> {
        let mut value = 0;
        // SAFETY: passed on to the caller.
        unsafe { self.copy(Direction::ToHost, &raw mut value as Address, from, WORD) }?;
        Ok(value)
    }

    /// Memory that lasts as long as the image. Of no bytes, it is null.
    fn allocate(&mut self, size: usize) -> Result<Address> {
        let memory = (size > 0).then(|| self.device.allocate_owned(size)).transpose()?;
        let address = memory.as_ref().map_or(0, |memory| memory.address);
        self.memory.extend(memory);
        Ok(address)
    }

    fn upload(&mut self, words: &[Address]) -> Result<Address> {
        let (size, to) = (size_of_val(words), self.allocate(size_of_val(words))?);
        if size > 0 {
            // SAFETY: the memory has just been allocated with that size.
            unsafe { self.copy(Direction::ToDevice, to, words.as_ptr() as Address, size) }?;
        }
        Ok(to)
    }

    /// `functions` are the host's and the device's address of each `indirect` function.
    fn start_device_library(&mut self, mut functions: Vec<[Address; 2]>, device_count: usize) -> Result {
        let (device, details) = (self.device, self.device.details());
        compact_sort(&mut functions, |pair| pair[0]);
        let table = self.upload(functions.as_flattened())?;
        let [number, count, debug] = device.environment(device_count)?.map(u64::from);
        // The most warps that the device runs at once.
        let warps = u64::from(device.properties.cores) * 64;
        let shared = u64::from(dynamic_shared_bytes()?);
        let fields =
            [debug | count << 32, number | shared << 32, details.clock_rate, table, functions.len() as u64, warps];
        self.write_global(&CString::new(DEVICE_ENVIRONMENT).unwrap_or_default(), &fields)?;
        if !details.has_heap {
            let size = Limit::Heap.asked()?.unwrap_or(MOST_HEAP.min(device.properties.memory / 32) as usize);
            let pool = [self.allocate(size)?, size as u64];
            self.write_global(c"__omp_rtl_device_memory_pool", &pool)?;
        }
        Ok(())
    }

    /// Runs the constructors. NVIDIA's linker does not list them, so they are listed here.
    fn construct(&mut self, function: Function, constructors: &[Address]) -> Result {
        // SAFETY: each is the address of a global that holds a pointer.
        let each = constructors.iter().map(|&holder| unsafe { self.read_pointer(holder) });
        let list = each.collect::<Result<Vec<_>>>()?;
        if !list.is_empty() {
            let start = self.upload(&list)?;
            self.write_global(c"__init_array_start", &[start])?;
            self.write_global(c"__init_array_end", &[start + size_of_val(&list[..]) as Address])?;
        }
        let geometry = Geometry { grid: [1; 3], block: [1; 3], shared_bytes: 0, cpu_threads: 1 };
        let (convention, buffer, stream) = (Convention::OpenMp, std::ptr::dangling(), std::ptr::null_mut());
        // SAFETY: the kernel takes no arguments, and its image is loaded.
        unsafe {
            self.device
                .launch("constructors", &Launch { function, convention, geometry, buffer, parameters: &[], stream })
        }
    }
}

impl Opened<'_> {
    /// Does what must be done once, before the first region.
    pub fn start(self, device_count: usize) -> Result<Image> {
        let Self { mut image, globals, starter, constructors } = self;
        let mut functions = Vec::new();
        for (Symbol { host, kind, name }, mut address) in globals {
            let size = match kind {
                Declared::Global(size) => size as usize,
                _ => {
                    // SAFETY: the symbol of an `indirect` function is that of a pointer to it.
                    address = unsafe { image.read_pointer(address) }?;
                    functions.push([host, address]);
                    // Making its first byte present turns the host's pointers to it into the device's.
                    1
                }
            };
            // With shared memory, the device has pointers to the host's globals in place of copies.
            if NEEDS_SHARED_MEMORY.load(Relaxed) && size == WORD && name.to_bytes().ends_with(b"_decl_tgt_ref_ptr") {
                // SAFETY: both are globals of at least that size.
                unsafe { image.copy(Direction::ToDevice, address, host, size) }?;
            }
            // Several files may define one inline variable. The first one's stands.
            if image.device.associate(Argument { address: host as usize, size, flags: 0 }, address).is_ok() {
                image.present.push(host as usize);
            }
        }
        if image.device.kind().is_gpu() {
            image.start_device_library(functions, device_count)?;
            starter.map_or(Ok(()), |starter| image.construct(starter, &constructors))?;
        }
        Ok(image)
    }
}
