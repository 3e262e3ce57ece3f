//! What CUDA and HIP have in common. Their driver calls differ in name, and hardly at all in meaning.
//!
//! Every result is taken as a plain integer, since a newer driver may return a code that no enum of ours has.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;
use unibin_format::{DriverVersion, Image, Platform, Target};

use super::discovery::Missing;
use super::{Address, Backend, Details, Direction, Function, Launch, Limit, LoadedImage, Stream, Transfer};
use crate::error::{Error, Result, error};
use crate::{fork, log::log, sync::lock};

pub type Handle = *mut c_void;

/// Codes and an attribute that have one number in both drivers. Each vendor's tests hold them against its own.
pub const OUT_OF_MEMORY: c_int = 2;
pub const DEINITIALIZED: c_int = 4;
pub const NOT_FOUND: c_int = 500;
pub const MAX_THREADS_PER_BLOCK: c_int = 0;

/// A driver's function, with the name that it was found by.
#[derive(Clone, Copy)]
pub struct Named<F> {
    pub name: &'static str,
    pub call: F,
}

/// A driver's library. It is never closed: drivers start threads and register exit handlers.
pub struct Library(std::mem::ManuallyDrop<libloading::os::unix::Library>);

impl Library {
    pub fn open(path: &std::path::Path) -> Result<Self> {
        super::open_library(path).map(|library| Self(std::mem::ManuallyDrop::new(library)))
    }

    pub fn is_loaded(name: &str) -> bool {
        // SAFETY: with this flag nothing is loaded, so no code runs.
        unsafe { libloading::os::unix::Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
    }

    #[inline(never)]
    pub fn function(&self, name: &'static str) -> Result<Named<Handle>> {
        // SAFETY: the address is only returned, and not followed.
        let found = unsafe { self.0.get::<Handle>(name) };
        let symbol = found.map_err(|_| error!(Driver, "the driver is too old: it has no {name}"))?;
        Ok(Named { name, call: symbol.into_raw() })
    }

    pub fn functions<const N: usize>(&self, names: [&'static str; N]) -> Result<[Named<Handle>; N]> {
        let mut found = names.map(|name| Named { name, call: null_mut() });
        for function in &mut found {
            *function = self.function(function.name)?;
        }
        Ok(found)
    }
}

impl Named<Handle> {
    /// # Safety
    /// `F` is the type of the function.
    pub unsafe fn typed<F: Copy>(self) -> Named<F> {
        const { assert!(size_of::<F>() == size_of::<Handle>()) };
        // SAFETY: the caller vouches for the type, and a driver's library stays loaded.
        Named { name: self.name, call: unsafe { std::mem::transmute_copy(&self.call) } }
    }
}

/// Declares a struct of driver functions.
macro_rules! functions {
    ($table:ident { $($field:ident($($parameter:ty),*);)* }) => {
        pub struct $table {
            $(pub $field: $crate::backend::gpu::Named<unsafe extern "C" fn($($parameter),*) -> c_int>,)*
        }
    };
}
pub(super) use functions;

/// Fills such a struct, all at once, so that a missing function shows before anything is called.
macro_rules! resolve {
    ($library:expr, $table:ident { $($field:ident: $name:expr,)* }) => {{
        let [$($field),*] = $library.functions([$($name),*])?;
        $table { $($field: $field.typed(),)* }
    }};
}
pub(super) use resolve;

/// Calls a driver function and turns its result into ours.
macro_rules! call {
    ($vendor:expr, $function:expr $(, $argument:expr)*) => {
        $vendor.check($function.name, ($function.call)($($argument),*))
    };
}
pub(super) use call;

functions!(Common {
    allocate(*mut Address, usize);
    free(Address);
    copy_to_device(Address, Address, usize, Stream);
    copy_to_host(Address, Address, usize, Stream);
    copy_within(Address, Address, usize, Stream);
    load(*mut Handle, *const c_void);
    unload(Handle);
    function(*mut Handle, Handle, *const c_char);
    function_attribute(*mut c_int, c_int, Handle);
    global(*mut Address, *mut usize, Handle, *const c_char);
    launch(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream, *mut Handle, *mut Handle);
    create_stream(*mut Stream, c_uint);
    wait_for_stream(Stream);
    destroy_stream(Stream);
});

pub type SetLimit = Named<unsafe extern "C" fn(c_int, usize) -> c_int>;

/// One vendor's driver.
pub trait Vendor: Sync + 'static {
    /// What it takes to make one of its devices current.
    type Device: Send + Sync;

    fn common(&self) -> &Common;

    /// The name of a result code, or null.
    fn error_name(&self, code: c_int) -> *const c_char;

    /// Runs `work` with `device` current on this thread, and then restores any that the program itself had set.
    fn with_current<T>(&self, device: &Self::Device, work: impl FnOnce() -> Result<T>) -> Result<T>;

    fn details(&self, device: &Self::Device) -> Details;

    /// Early versions of HIP 5 do not have it.
    fn limit_setter(&self) -> Result<SetLimit>;

    /// Checks or arranges whatever this vendor needs before a launch.
    fn prepare(&self, launch: &Launch<'_>) -> Result;

    /// Changes in an image what this release of the driver would misread.
    fn adapt(&self, _image: &mut [u8]) {}

    /// Takes back what a failed call has left on this thread for the program's own code to find.
    fn forget_failure(&self) {}

    fn check(&self, function: &str, code: c_int) -> Result {
        if code == 0 { Ok(()) } else { Err(self.failure(function, code)) }
    }

    /// As `check`, for the calls that start the driver.
    fn check_start(&self, platform: Platform, function: &str, code: c_int) -> Result<(), Missing> {
        let kind = if platform.means_no_gpu(code) { Missing::Gpu } else { Missing::WorkingDriver };
        self.check(function, code).map_err(kind)
    }

    #[cold]
    fn failure(&self, function: &str, code: c_int) -> Error {
        self.forget_failure();
        let name = self.error_name(code);
        // SAFETY: drivers name their errors with static C strings.
        let name = if name.is_null() { c"an unknown error" } else { unsafe { CStr::from_ptr(name) } }.to_string_lossy();
        match code {
            OUT_OF_MEMORY => error!(OutOfMemory, "{function} failed with {name} ({code})"),
            DEINITIALIZED => error!(
                Driver,
                "{function} failed with {name} ({code}): the driver has shut down\n\
                 help: call unibin_init() before registering an exit handler, or making a static object, that uses a GPU"
            ),
            _ => error!(Driver, "{function} failed with {name} ({code})"),
        }
    }
}

pub fn check_version(platform: Platform, has: DriverVersion) -> Result {
    let needs = platform.oldest();
    if has < needs {
        return Err(error!(Driver, "the driver is too old: it is for {platform} {has}, and {needs} is needed"));
    }
    Ok(())
}

/// The text in a buffer that a driver has filled.
pub fn text(buffer: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy();
    unibin_format::Printable(text.trim()).to_string()
}

pub struct Gpu<V: Vendor> {
    vendor: &'static V,
    device: V::Device,
    /// Each operation borrows a stream, so that those of different threads overlap.
    idle_streams: Mutex<Vec<usize>>,
    /// Memory that could not be freed because the device could not be made current. It goes as soon as that works.
    unfreed: Mutex<Vec<Address>>,
    any_unfreed: AtomicBool,
    generation: usize,
}

impl<V: Vendor> Gpu<V> {
    pub fn new(vendor: &'static V, device: V::Device) -> Box<Self> {
        Box::new(Self {
            vendor,
            device,
            idle_streams: Mutex::default(),
            unfreed: Mutex::default(),
            any_unfreed: AtomicBool::default(),
            generation: fork::generation(),
        })
    }

    fn current<T>(&self, work: impl FnOnce(&V, &Common) -> Result<T>) -> Result<T> {
        if self.generation != fork::generation() {
            return Err(error!(
                Forked,
                "a GPU cannot be used in a process that was forked after the driver was opened\n\
                 help: fork before the first use of unibin, or use the host"
            ));
        }
        self.vendor.with_current(&self.device, || {
            if self.any_unfreed.load(Relaxed) {
                self.free_leftovers();
            }
            work(self.vendor, self.vendor.common())
        })
    }

    #[cold]
    fn free_leftovers(&self) {
        self.any_unfreed.store(false, Relaxed);
        for address in std::mem::take(&mut *lock(&self.unfreed)) {
            // SAFETY: it is an allocation of this device, which is current, and a caller has given it up.
            let _ = unsafe { call!(self.vendor, self.vendor.common().free, address) };
        }
    }

    /// Lets `submit` put work on a stream, and waits for that work even if it fails part-way.
    fn blocking(&self, submit: impl FnOnce(&V, &Common, Stream) -> Result) -> Result {
        self.current(|vendor, calls| {
            let idle = lock(&self.idle_streams).pop();
            let stream = idle.map_or_else(|| self.create_stream(), |stream| Ok(stream as Stream))?;
            let submitted = submit(vendor, calls, stream);
            // SAFETY: the stream is this device's, and borrowed by this thread alone.
            let finished = unsafe { call!(vendor, calls.wait_for_stream, stream) };
            lock(&self.idle_streams).push(stream as usize);
            submitted.and(finished)
        })
    }
}

impl<V: Vendor> Backend for Gpu<V> {
    fn activate(&self) -> Result {
        self.blocking(|_, _, _| Ok(()))
    }

    fn details(&self) -> Details {
        self.vendor.details(&self.device)
    }

    fn set_limit(&self, limit: Limit, bytes: usize) -> Result {
        let set = self.vendor.limit_setter()?;
        // SAFETY: it takes any numbers.
        self.current(|vendor, _| unsafe { call!(vendor, set, limit as c_int, bytes) })
    }

    fn allocate(&self, size: usize) -> Result<Address> {
        let mut address = 0;
        // SAFETY: the driver writes one address.
        self.current(|vendor, calls| unsafe { call!(vendor, calls.allocate, &mut address, size) })?;
        Ok(address)
    }

    unsafe fn free(&self, address: Address) -> Result {
        // SAFETY: the caller gives up an allocation of this device.
        self.current(|vendor, calls| Ok(unsafe { call!(vendor, calls.free, address) })).inspect_err(|_| {
            lock(&self.unfreed).push(address);
            self.any_unfreed.store(true, Relaxed);
        })?
    }

    unsafe fn copy(&self, transfers: &[Transfer]) -> Result {
        self.blocking(|vendor, calls, stream| {
            transfers.iter().try_for_each(|transfer| {
                let copy = match transfer.direction {
                    Direction::ToDevice => calls.copy_to_device,
                    Direction::ToHost => calls.copy_to_host,
                    Direction::WithinDevice => calls.copy_within,
                };
                // SAFETY: the caller vouches for the ranges, and `blocking` does not return while they are in use.
                unsafe { call!(vendor, copy, transfer.to, transfer.from, transfer.size, stream) }
            })
        })
    }

    fn load(&'static self, image: &Image, mut bytes: Vec<u8>) -> Result<Box<dyn LoadedImage>> {
        if let Target::Ptx(_) = image.target {
            bytes = [unibin_format::ptx_text(&bytes), &[0]].concat();
        }
        self.vendor.adapt(&mut bytes);
        let mut handle = null_mut();
        // SAFETY: the image is whole, as its hash has shown, and outlives the module.
        self.current(|vendor, calls| unsafe { call!(vendor, calls.load, &mut handle, bytes.as_ptr().cast()) })?;
        Ok(Box::new(Module { gpu: self, handle: handle as usize, _bytes: bytes }))
    }

    unsafe fn launch(&self, launch: &Launch<'_>) -> Result {
        let argument = |offset: u32| launch.buffer.wrapping_add(offset as usize) as Handle;
        let mut arguments: SmallVec<[Handle; 32]> = launch.parameters.iter().map(|p| argument(p.offset)).collect();
        let mut submit = |vendor: &V, calls: &Common, stream| {
            vendor.prepare(launch)?;
            let (function, shared) = (launch.function.handle as Handle, launch.geometry.shared_bytes);
            let ([gx, gy, gz], [bx, by, bz]) = (launch.geometry.grid, launch.geometry.block);
            let arguments = arguments.as_mut_ptr();
            // SAFETY: there is one pointer for each parameter, and the driver copies the values before it returns.
            unsafe {
                call!(vendor, calls.launch, function, gx, gy, gz, bx, by, bz, shared, stream, arguments, null_mut())
            }
        };
        if launch.stream.is_null() {
            self.blocking(submit)
        } else {
            self.current(|vendor, calls| submit(vendor, calls, launch.stream))
        }
    }

    fn create_stream(&self) -> Result<Stream> {
        let mut stream = null_mut();
        // SAFETY: the driver writes one handle. With no flags, the stream is ordered with the program's default one.
        self.current(|vendor, calls| unsafe { call!(vendor, calls.create_stream, &mut stream, 0) })?;
        Ok(stream)
    }

    unsafe fn finish_stream(&self, stream: Stream, destroy: bool) -> Result {
        // SAFETY: the caller vouches for the stream.
        self.current(|vendor, calls| unsafe {
            let finished = call!(vendor, calls.wait_for_stream, stream);
            finished.and(if destroy { call!(vendor, calls.destroy_stream, stream) } else { Ok(()) })
        })
    }
}

struct Module<V: Vendor> {
    gpu: &'static Gpu<V>,
    handle: usize,
    /// HIP reads a code object after the call that loads it, and CUDA may when it loads lazily.
    _bytes: Vec<u8>,
}

impl<V: Vendor> LoadedImage for Module<V> {
    fn function(&self, name: &CStr) -> Result<Function> {
        let (mut handle, mut max_threads) = (null_mut(), 0);
        // SAFETY: the module is loaded, and each call writes one value.
        self.gpu.current(|vendor, calls| unsafe {
            call!(vendor, calls.function, &mut handle, self.handle as Handle, name.as_ptr())?;
            call!(vendor, calls.function_attribute, &mut max_threads, MAX_THREADS_PER_BLOCK, handle)
        })?;
        Ok(Function { handle: handle as usize, max_threads: max_threads.max(1) as u32 })
    }

    fn global(&self, name: &CStr) -> Result<Option<(Address, usize)>> {
        let (mut address, mut size) = (0, 0);
        self.gpu.current(|vendor, calls| {
            // SAFETY: the module is loaded, and the driver writes an address and a size.
            let code = unsafe { (calls.global.call)(&mut address, &mut size, self.handle as Handle, name.as_ptr()) };
            if code == NOT_FOUND {
                vendor.forget_failure();
                return Ok(None);
            }
            vendor.check(calls.global.name, code).map(|()| Some((address, size)))
        })
    }
}

impl<V: Vendor> Drop for Module<V> {
    fn drop(&mut self) {
        // SAFETY: every function of the module holds it alive, so none is left.
        let unloaded = self.gpu.current(|vendor, calls| unsafe { call!(vendor, calls.unload, self.handle as Handle) });
        if let Err(error) = unloaded {
            log!(Info, "an image could not be unloaded: {error}");
        }
    }
}
