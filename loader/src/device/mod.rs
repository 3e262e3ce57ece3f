//! One device: its data, its kernels, and the work queued for it. Nothing here names a vendor.

mod argument;
mod copy;
mod data;
pub mod geometry;
mod launch;
mod scheduler;
mod table;
pub mod tasks;

use std::ffi::CString;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use unibin_format::{Convention, Image, Target};

use crate::backend::{Backend, Details, DeviceType, Found, Limit, LoadedImage, Properties, Stream};
use crate::environment;
use crate::error::Result;
use crate::log::log;
pub use argument::{Argument, Blamed};
pub use copy::{Copying, Rectangle};
pub use data::{Allocation, Operation, Work};
pub use geometry::Wish;
pub use launch::{Call, Kernel};
pub use table::Count;

/// Devices live as long as the process.
pub struct Device {
    /// Its place among the devices present. The host is last.
    pub index: usize,
    /// Given when an image first suits it, and never changed. The host has none.
    pub number: OnceLock<usize>,
    pub properties: Properties,
    /// Its name, architecture and driver, for C.
    pub texts: [CString; 3],
    backend: Box<dyn Backend>,
    /// The host has none: everything is present there.
    table: Option<Mutex<table::Table<data::Memory>>>,
    /// What the table says too, to be read without its lock.
    is_in_place: AtomicBool,
}

impl Device {
    pub fn new(index: usize, Found { properties, backend }: Found) -> Self {
        let texts = [&properties.name, &properties.architecture.to_string(), &properties.driver];
        let texts = texts.map(|text| CString::new(text.as_str()).unwrap_or_default());
        let table = (properties.kind != DeviceType::Host).then(Mutex::default);
        Self { index, number: OnceLock::new(), properties, texts, backend, table, is_in_place: AtomicBool::new(false) }
    }

    pub fn kind(&self) -> DeviceType {
        self.properties.kind
    }

    /// Makes a CPU device use the host's data where it lies. Only its images' globals are then copies.
    pub fn work_in_place(&self) {
        self.table().into_iter().for_each(|mut table| table.is_in_place = true);
        self.is_in_place.store(true, Relaxed);
    }

    pub fn works_in_place(&self) -> bool {
        self.is_in_place.load(Relaxed)
    }

    pub fn details(&self) -> Details {
        self.backend.details()
    }

    /// Its number, in a process with `count` usable devices. The host comes after them.
    pub fn number_among(&self, count: usize) -> usize {
        self.number.get().copied().unwrap_or(count)
    }

    /// What its code is told of it: its number, the number of devices, and the debug level.
    pub fn environment(&self, count: usize) -> Result<[u32; 3]> {
        let debug_level = environment::number("UNIBIN_DEVICE_DEBUG", u32::MAX as usize)?.unwrap_or(0);
        Ok([self.number_among(count), count, debug_level].map(|field| field as u32))
    }

    /// Makes it ready now, and not at its first use.
    pub fn activate(&self) -> Result {
        self.backend.activate()
    }

    /// Sets the limits that the code of `image` depends on. CUDA fixes the size of the heap when it loads such code.
    pub fn set_limits_for(&self, image: &Image) -> Result {
        let is_region = image.convention == Convention::OpenMp;
        // Earlier code objects have room for calls of unknown depth built in.
        let has_dynamic_stack = matches!(image.target, Target::Amd(_)) && image.version >= 5;
        if !self.kind().is_gpu() || !is_region && !has_dynamic_stack {
            return Ok(());
        }
        let (details, asked) = (self.details(), Limit::Stack.asked()?);
        if asked.is_some_and(|bytes| bytes > details.largest_stack) {
            let most = details.largest_stack;
            log!(Warning, "{self}: this driver gives a thread at most {most} bytes of stack\nhelp: update it");
        }
        let heap = Limit::Heap.asked()?.filter(|_| details.has_heap);
        for (limit, bytes) in [(Limit::Stack, asked.or(details.stack_size)), (Limit::Heap, heap)] {
            // A driver refuses once a kernel has used the heap, as one of another library's may have.
            if let Some(Err(error)) = bytes.map(|bytes| self.backend.set_limit(limit, bytes)) {
                log!(Info, "{self}: a limit stays as it is: {error}");
            }
        }
        Ok(())
    }

    /// `bytes` are those of `image`.
    pub fn load(&'static self, image: &Image, bytes: Vec<u8>) -> Result<Box<dyn LoadedImage>> {
        self.backend.load(image, bytes)
    }

    pub fn create_stream(&self) -> Result<Stream> {
        self.backend.create_stream().map_err(|error| error.within(self))
    }

    /// # Safety
    /// As [`Backend::finish_stream`].
    pub unsafe fn finish_stream(&self, stream: Stream, destroy: bool) -> Result {
        // SAFETY: passed on to the caller.
        unsafe { self.backend.finish_stream(stream, destroy) }.map_err(|error| error.within(self))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Properties { name, architecture, .. } = &self.properties;
        match self.number.get() {
            Some(number) => write!(f, "device {number} ({name}, {architecture})"),
            None if self.kind() == DeviceType::Host => write!(f, "the host ({architecture})"),
            None => write!(f, "{name} ({architecture})"),
        }
    }
}
