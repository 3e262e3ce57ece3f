//! NVIDIA GPUs, through the CUDA driver API.
//!
//! The types and constants are cudarc's. Its calls are not used: it panics on a missing library or function, prefers a
//! toolkit's stub to the driver, and returns results as an enum.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use cudarc::driver::sys::{
    CUcontext, CUdevice, CUdevice_attribute as Attribute, CUfunction, CUfunction_attribute, CUresult,
};
use unibin_format::{DriverVersion, Platform, Sm, matching};

use super::discovery::{Discovered, Missing};
use super::gpu::{self, Common, Gpu, Library, Vendor, call, functions, resolve};
use super::{Details, DeviceType, Found, Launch, Properties};
use crate::environment;
use crate::error::Result;

const _: () = {
    assert!(gpu::OUT_OF_MEMORY == CUresult::CUDA_ERROR_OUT_OF_MEMORY as c_int);
    assert!(gpu::DEINITIALIZED == CUresult::CUDA_ERROR_DEINITIALIZED as c_int);
    assert!(gpu::NOT_FOUND == CUresult::CUDA_ERROR_NOT_FOUND as c_int);
    assert!(gpu::MAX_THREADS_PER_BLOCK == CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK as c_int);
};

functions!(Own {
    init(c_uint);
    version(*mut c_int);
    error_name(c_int, *mut *const c_char);
    count(*mut c_int);
    device(*mut CUdevice, c_int);
    name(*mut c_char, c_int, CUdevice);
    attribute(*mut c_int, Attribute, CUdevice);
    memory(*mut usize, CUdevice);
    retain_context(*mut CUcontext, CUdevice);
    get_context(*mut CUcontext);
    set_context(CUcontext);
    push_context(CUcontext);
    pop_context(*mut CUcontext);
    set_function_attribute(CUfunction, CUfunction_attribute, c_int);
});

struct Cuda {
    common: Common,
    own: Own,
    set_limit: Result<gpu::SetLimit>,
}

struct Device {
    handle: CUdevice,
    /// The primary context, which CUDA's runtime library uses too, so that pointers and streams can be shared with it.
    context: OnceLock<usize>,
}

/// The device file proves nothing by itself, since NVIDIA's library makes it even where there is no GPU.
fn kernel_offers_gpu() -> bool {
    ["/proc/driver/nvidia/gpus", "/dev/nvidiactl"].iter().all(|path| Path::new(path).exists())
}

pub fn discover() -> Discovered {
    // Never `libcuda.so`, which is often a toolkit's stub.
    let named = environment::trusted_path("UNIBIN_CUDA_LIBRARY");
    let missing = if named.is_none() && kernel_offers_gpu() { Missing::Setup } else { Missing::Gpu };
    let path = named.unwrap_or_else(|| "libcuda.so.1".into());
    static CUDA: OnceLock<Cuda> = OnceLock::new();
    let cuda = Cuda::resolve(&Library::open(&path).map_err(missing)?).map(|cuda| CUDA.get_or_init(|| cuda))?;
    let (mut version, mut count) = (0, 0);
    // SAFETY: `cuInit` takes flags that must be zero. The others write one integer.
    unsafe {
        cuda.check_start(Platform::Cuda, cuda.own.version.name, (cuda.own.version.call)(&mut version))?;
        cuda.check_start(Platform::Cuda, cuda.own.init.name, (cuda.own.init.call)(0))?;
        cuda.check_start(Platform::Cuda, cuda.own.count.name, (cuda.own.count.call)(&mut count))?;
    }
    let version = DriverVersion { major: version as u32 / 1000, minor: version as u32 % 1000 / 10 };
    gpu::check_version(Platform::Cuda, version)?;
    Ok((0..count).map(|ordinal| cuda.describe(ordinal, version)).collect())
}

impl Cuda {
    fn resolve(library: &Library) -> Result<Self> {
        // SAFETY: the signatures are those of cuda.h, which the simulated driver is compiled against.
        unsafe {
            let own = resolve!(
                library,
                Own {
                    init: "cuInit",
                    version: "cuDriverGetVersion",
                    error_name: "cuGetErrorName",
                    count: "cuDeviceGetCount",
                    device: "cuDeviceGet",
                    name: "cuDeviceGetName",
                    attribute: "cuDeviceGetAttribute",
                    memory: "cuDeviceTotalMem_v2",
                    retain_context: "cuDevicePrimaryCtxRetain",
                    get_context: "cuCtxGetCurrent",
                    set_context: "cuCtxSetCurrent",
                    push_context: "cuCtxPushCurrent_v2",
                    pop_context: "cuCtxPopCurrent_v2",
                    set_function_attribute: "cuFuncSetAttribute",
                }
            );
            let common = resolve!(
                library,
                Common {
                    allocate: "cuMemAlloc_v2",
                    free: "cuMemFree_v2",
                    copy_to_device: "cuMemcpyHtoDAsync_v2",
                    copy_to_host: "cuMemcpyDtoHAsync_v2",
                    copy_within: "cuMemcpyDtoDAsync_v2",
                    load: "cuModuleLoadData",
                    unload: "cuModuleUnload",
                    function: "cuModuleGetFunction",
                    function_attribute: "cuFuncGetAttribute",
                    global: "cuModuleGetGlobal_v2",
                    launch: "cuLaunchKernel",
                    create_stream: "cuStreamCreate",
                    wait_for_stream: "cuStreamSynchronize",
                    destroy_stream: "cuStreamDestroy_v2",
                }
            );
            Ok(Self { common, own, set_limit: library.function("cuCtxSetLimit").map(|found| found.typed()) })
        }
    }

    fn describe(&'static self, ordinal: c_int, driver: DriverVersion) -> Result<Found> {
        let (mut handle, mut name, mut memory) = (0, [0u8; 256], 0);
        // SAFETY: each call writes one value, or text of at most the length given.
        unsafe {
            call!(self, self.own.device, &mut handle, ordinal)?;
            call!(self, self.own.name, name.as_mut_ptr().cast(), name.len() as c_int - 1, handle)?;
            call!(self, self.own.memory, &mut memory, handle)?;
        }
        let attribute = |which| self.attribute(which, handle);
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let sm = Sm::plain(major * 10 + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?);
        let properties = Properties {
            kind: DeviceType::Nvidia,
            name: gpu::text(&name),
            architecture: matching::Device::Nvidia { sm, driver: Some(driver) },
            driver: format!("CUDA {driver}"),
            cores: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            memory: memory as u64,
        };
        Ok(Found { properties, backend: Gpu::new(self, Device { handle, context: OnceLock::new() }) })
    }

    fn attribute(&self, which: Attribute, device: c_int) -> Result<u32> {
        let mut value = 0;
        // SAFETY: it writes one integer.
        unsafe { call!(self, self.own.attribute, &mut value, which, device) }.map(|()| value as u32)
    }

    fn context(&self, device: &Device) -> Result<CUcontext> {
        if let Some(&context) = device.context.get() {
            return Ok(context as CUcontext);
        }
        let mut context = null_mut();
        // SAFETY: it writes one handle. Threads that race here all get the same one, which is never released.
        unsafe { call!(self, self.own.retain_context, &mut context, device.handle) }?;
        Ok(*device.context.get_or_init(|| context as usize) as CUcontext)
    }
}

impl Vendor for Cuda {
    type Device = Device;

    fn common(&self) -> &Common {
        &self.common
    }

    fn error_name(&self, code: c_int) -> *const c_char {
        let mut name = null();
        // SAFETY: it writes one pointer, which is null for a code that it does not know.
        unsafe { (self.own.error_name.call)(code, &mut name) };
        name
    }

    /// Unless the program has set a context, a thread keeps the one that it last used. Finding none, CUDA's runtime
    /// library would choose one, perhaps of another device than the program's data is on.
    fn with_current<T>(&self, device: &Device, work: impl FnOnce() -> Result<T>) -> Result<T> {
        thread_local!(static LEFT: Cell<CUcontext> = const { Cell::new(null_mut()) });
        let (context, mut previous) = (self.context(device)?, null_mut());
        // SAFETY: it writes one handle.
        unsafe { call!(self, self.own.get_context, &mut previous) }?;
        if previous == context {
            return work();
        }
        if previous.is_null() || previous == LEFT.get() {
            // SAFETY: the context is retained.
            unsafe { call!(self, self.own.set_context, context) }?;
            LEFT.set(context);
            return work();
        }
        // SAFETY: the context is retained.
        unsafe { call!(self, self.own.push_context, context) }?;
        let result = work();
        // SAFETY: it writes one handle. If it fails the work is done all the same, and its result must not be lost.
        unsafe { (self.own.pop_context.call)(&mut null_mut()) };
        result
    }

    fn details(&self, device: &Device) -> Details {
        let pageable = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device.handle);
        Details {
            shares_memory: pageable == Ok(1),
            has_heap: true,
            stack_size: None,
            largest_stack: usize::MAX,
            clock_rate: 1_000_000_000,
        }
    }

    fn limit_setter(&self) -> Result<gpu::SetLimit> {
        self.set_limit.clone()
    }

    /// A kernel must ask for dynamic shared memory beyond the default limit.
    fn prepare(&self, launch: &Launch<'_>) -> Result {
        let (function, bytes) = (launch.function.handle as CUfunction, launch.geometry.shared_bytes);
        if bytes == 0 {
            return Ok(());
        }
        let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // Otherwise one thread could lower the limit that another has just raised.
        static RAISING: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let (_alone, mut allowed) = (crate::sync::lock(&RAISING), 0);
        // SAFETY: the function is loaded, and the first call writes one integer.
        unsafe {
            call!(self, self.common.function_attribute, &mut allowed, limit as c_int, function.cast())?;
            if bytes > allowed as u32 {
                call!(self, self.own.set_function_attribute, function, limit, bytes as c_int)
            } else {
                Ok(())
            }
        }
    }
}
