//! Kernels and globals whose types have been declared, and that can therefore be used from safe code.

use std::ffi::CString;
use std::marker::PhantomData;

use bytemuck::Pod;

use super::signature::{Arguments, Gathered, Signature};
use super::{Device, Grid, Kernel, ask, c_string, check, here};
use crate::error::{Result, error};
use crate::front::c::{self, Argument};

/// How large a launch is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Extent {
    /// The kernel works with any number of teams and threads, and its loop has this many iterations. Use 0 if the
    /// number is not known.
    Loop(u64),
    /// The kernel needs exactly this grid, as a CUDA or HIP kernel does.
    Grid(Grid),
}

/// A kernel whose parameters have the types in the tuple `S`.
///
/// The compiler checks each launch against these types. An array that the kernel writes must be borrowed mutably, so
/// this does not compile:
///
/// ```compile_fail,E0277
/// # use unibin::{DeclaredKernel, Device, In, InOut};
/// fn scale(kernel: &DeclaredKernel<(f32, InOut<f32>)>, x: &[f32]) -> unibin::Result {
///     kernel.launch(Device::DEFAULT, (2.0, x))
/// }
/// ```
pub struct DeclaredKernel<S: Signature> {
    kernel: Kernel,
    rule: fn(S::Facts) -> Option<Extent>,
}

impl<S: Signature> DeclaredKernel<S> {
    /// Declares the types of a kernel's parameters.
    ///
    /// Before each launch, `rule` is called with a tuple that holds each value argument and the length of each array.
    /// It returns the size of the launch, or `None` to refuse the arguments.
    ///
    /// # Errors
    /// If the kernel's images record a different number of parameters, or different sizes.
    ///
    /// # Safety
    /// `S` must list the kernel's real parameter types, since an image records only their sizes. With any arguments
    /// that `rule` accepts, the kernel must stay within its arrays, write to no [`In`](crate::In), and do nothing else
    /// that C leaves undefined. That must hold whatever the arrays contain, and while other launches run.
    pub unsafe fn new(kernel: Kernel, rule: fn(S::Facts) -> Option<Extent>) -> Result<Self> {
        // SAFETY: the list has that length.
        check(unsafe { c::unibin_check_parameters(kernel.0, S::SIZES.as_ptr(), S::SIZES.len()) })?;
        Ok(Self { kernel, rule })
    }

    /// Runs the kernel and waits for it.
    ///
    /// # Errors
    /// If the declaration's rule refuses the arguments, or the device cannot run the kernel.
    pub fn launch<'a>(&self, device: Device, arguments: impl Arguments<'a, S>) -> Result {
        self.start(device, None, arguments, |kernel, extent, list| {
            let (first, count) = (list.as_ptr(), list.len());
            // SAFETY: the rule has accepted the arguments, which borrow what they name until this returns.
            check(unsafe {
                match extent {
                    Extent::Loop(trip_count) => c::unibin_launch(device.0, kernel.0, trip_count, first, count),
                    Extent::Grid(grid) => c::unibin_launch_grid(device.0, kernel.0, &grid.raw(), first, count),
                }
            })
        })
    }

    /// Calls `launch` if the rule accepts the arguments.
    fn start<'a>(
        &self,
        device: Device,
        queue: Option<u16>,
        arguments: impl Arguments<'a, S>,
        launch: impl FnOnce(Kernel, Extent, &[Argument]) -> Result,
    ) -> Result {
        let mut gathered = Gathered::default();
        let extent = (self.rule)(arguments.gather(&mut gathered)).ok_or_else(|| {
            error!(Argument, "the kernel's declaration refuses these arguments\nhelp: is an array too short?")
        })?;
        launch(self.kernel, extent, &gathered.raw(device, queue)?)
    }

    /// As `start`, for the calls that only set limits. `launch` is given the trip count.
    pub(super) fn start_loop<'a>(
        &self,
        device: Device,
        queue: Option<u16>,
        arguments: impl Arguments<'a, S>,
        launch: impl FnOnce(Kernel, u64, &[Argument]) -> Result,
    ) -> Result {
        self.start(device, queue, arguments, |kernel, extent, list| match extent {
            Extent::Loop(trip_count) => launch(kernel, trip_count, list),
            Extent::Grid(_) => {
                Err(error!(Argument, "the kernel is declared with an exact grid\nhelp: use `DeclaredKernel::launch`"))
            }
        })
    }
}

/// A device global whose first bytes hold a `T`. The global may be larger than `T`.
pub struct Global<T> {
    name: CString,
    value: PhantomData<T>,
}

impl<T: Pod> Global<T> {
    /// Declares the type of the global `NAME` or `MODULE:NAME`. The name is looked up at each read and write.
    ///
    /// # Errors
    /// If the name holds a NUL. Reading and writing fail if there is no such global, or if it is smaller than `T`.
    ///
    /// # Safety
    /// Writing any value of `T` to the global, at any time, must not make a declared kernel do something that C leaves
    /// undefined.
    pub unsafe fn new(name: &str) -> Result<Self> {
        c_string(name).map(|name| Self { name, value: PhantomData })
    }

    /// Reads the global's value on a device.
    pub fn read(&self, device: Device) -> Result<T> {
        let name = self.name.as_ptr();
        // SAFETY: it writes all the bytes of a `T`, and any bytes are a valid `T`.
        unsafe { ask(|to: *mut T| c::unibin_read_global_near(here(), device.0, name, 0, to as usize, size_of::<T>())) }
    }

    /// Sets the global's value on a device.
    pub fn write(&self, device: Device, value: &T) -> Result {
        let (name, from) = (self.name.as_ptr(), &raw const *value as usize);
        // SAFETY: it reads the bytes of a `T`.
        check(unsafe { c::unibin_write_global_near(here(), device.0, name, 0, from, size_of::<T>()) })
    }
}
