//! Devices, and the portable calls on them.

use std::ffi::c_int;
use std::fmt;

use bytemuck::Pod;

use super::{Arg, Global, Grid, Kernel, ask, check, data::raw, owned};
use crate::error::Result;
use crate::{DeviceType, front::c, runtime};

/// A GPU, a CPU device or the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device(pub(super) c_int);

/// What is known of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its number; `None` if the program has no image for it. The host's is the number of other usable devices.
    pub number: Option<usize>,
    /// Its kind.
    pub kind: DeviceType,
    /// The product's name.
    pub name: String,
    /// Such as `sm_86`, `gfx90a:sramecc+:xnack-` or `x86-64-v3`.
    pub architecture: String,
    /// Such as `CUDA 12.4`; empty for a CPU.
    pub driver: String,
    /// Multiprocessors, compute units or hardware threads.
    pub cores: u32,
    /// In bytes.
    pub memory: u64,
}

impl DeviceInfo {
    /// # Safety
    /// If `call` succeeds, it has filled the struct.
    unsafe fn from(call: impl FnOnce(*mut c::DeviceInfo) -> c_int) -> Result<Self> {
        // SAFETY: the caller vouches for the struct, whose strings live as long as the process.
        unsafe {
            let raw = ask(call)?;
            Ok(Self {
                number: raw.number.try_into().ok(),
                kind: DeviceType::from_number(raw.kind).unwrap_or(DeviceType::Cpu),
                name: owned(raw.name),
                architecture: owned(raw.architecture),
                driver: owned(raw.driver),
                cores: raw.cores,
                memory: raw.memory,
            })
        }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.architecture)
    }
}

/// Every method fails if the device is not there, or if [`init`](crate::init) would.
impl Device {
    /// The CPU, working in the program's own memory.
    pub const HOST: Self = Self(runtime::HOST);
    /// The device that this thread has [made its default](Self::make_default), or else the one chosen for the process.
    pub const DEFAULT: Self = Self(runtime::DEFAULT);

    /// The device with this number.
    pub fn number(number: usize) -> Self {
        Self(number.try_into().unwrap_or(c_int::MAX))
    }

    /// The devices that the program has an image for, in the order of their numbers. The host is not among them.
    pub fn usable() -> Result<Vec<Self>> {
        // SAFETY: it writes one integer.
        Ok((0..unsafe { ask(|count| c::unibin_count_devices(0, count)) }?).map(Self).collect())
    }

    /// Every device but the host, whether or not the program has an image for it.
    pub fn present() -> Result<Vec<DeviceInfo>> {
        // SAFETY: each call writes its answer.
        unsafe {
            let count = ask(|count| c::unibin_count_present_devices(count))?;
            (0..count).map(|index| DeviceInfo::from(|info| c::unibin_get_present_device_info(index, info))).collect()
        }
    }

    /// The usable device of a type that has this number within the type.
    pub fn of_type(kind: DeviceType, number: usize) -> Result<Self> {
        // SAFETY: it writes one integer.
        unsafe { ask(|device| c::unibin_find_device(kind as c_int, Self::number(number).0, device)) }.map(Self)
    }

    /// Describes the device.
    pub fn info(self) -> Result<DeviceInfo> {
        // SAFETY: it fills the struct.
        unsafe { DeviceInfo::from(|info| c::unibin_get_device_info(self.0, info)) }
    }

    /// Makes the device this thread's [`DEFAULT`](Self::DEFAULT).
    pub fn make_default(self) -> Result {
        // SAFETY: it takes no pointers.
        check(unsafe { c::unibin_set_default_device(self.0) })
    }

    /// The same device, as a value that keeps its meaning. The default device and the host's number can both change.
    pub(super) fn fixed(self) -> Result<Self> {
        // SAFETY: it fills the struct.
        let info = unsafe { ask(|info| c::unibin_get_device_info(self.0, info)) }?;
        Ok(if info.kind == DeviceType::Host as c_int { Self::HOST } else { Self(info.number) })
    }

    /// Runs a kernel and waits for it. `trip_count` is the number of iterations of the kernel's loop, from which the
    /// loader chooses the size of the launch. Pass 0 if it is not known.
    #[deprecated(since = "0.2.0", note = "nothing checks its types, so it can crash: use `DeclaredKernel::launch`")]
    pub fn launch<'a>(self, kernel: Kernel, trip_count: u64, arguments: impl IntoIterator<Item = Arg<'a>>) -> Result {
        let arguments = raw(self, arguments)?;
        // SAFETY: the arguments borrow what they name until this returns.
        check(unsafe { c::unibin_launch(self.0, kernel.0, trip_count, arguments.as_ptr(), arguments.len()) })
    }

    /// Runs a kernel with exactly this geometry, as a CUDA or HIP kernel needs, and waits for it.
    #[deprecated(since = "0.2.0", note = "nothing checks its types, so it can crash: use `DeclaredKernel::launch`")]
    pub fn launch_grid<'a>(self, kernel: Kernel, grid: Grid, arguments: impl IntoIterator<Item = Arg<'a>>) -> Result {
        let (grid, arguments) = (grid.raw(), raw(self, arguments)?);
        // SAFETY: the arguments borrow what they name until this returns.
        check(unsafe { c::unibin_launch_grid(self.0, kernel.0, &grid, arguments.as_ptr(), arguments.len()) })
    }

    /// Reads the start of a device global. It fails if the global is smaller than `T`.
    pub fn read_global<T: Pod>(self, name: &str) -> Result<T> {
        // SAFETY: it is only read.
        unsafe { Global::new(name) }?.read(self)
    }

    /// Writes the start of a device global. It fails if the global is smaller than `T`.
    #[deprecated(since = "0.2.0", note = "nothing checks its types, so it can crash: use `Global::write`")]
    pub fn write_global<T: Pod>(self, name: &str, value: &T) -> Result {
        // SAFETY: the caller is trusted, which is why this is deprecated.
        unsafe { Global::new(name) }?.write(self, value)
    }
}
