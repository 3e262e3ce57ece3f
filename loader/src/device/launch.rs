//! Launching a kernel: checking its arguments, mapping them, running it, and copying its results back.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use unibin_format::{Convention, Parameter, Printable};

use super::data::Memory;
use super::geometry::{self, Abilities, Wish};
use super::table::{Count, Plan, Table};
use super::{Argument, Device, Work, argument::Position};
use crate::backend::{Address, Function, Geometry, Launch, LoadedImage, Stream};
use crate::error::{Error, Result, error};
use crate::log::log;

impl Device {
    /// # Safety
    /// As [`Backend::launch`](crate::backend::Backend::launch).
    pub unsafe fn launch(&self, name: &str, launch: &Launch<'_>) -> Result {
        let Geometry { grid, block, .. } = launch.geometry;
        log!(Debug, "{self}: launch `{}` with grid {grid:?} and block {block:?}", Printable(name));
        // SAFETY: passed on to the caller.
        unsafe { self.backend.launch(launch) }
    }
}

/// A kernel that is loaded on a device.
pub struct Kernel {
    pub name: String,
    pub device: &'static Device,
    pub function: Function,
    pub convention: Convention,
    pub parameters: Vec<Parameter>,
    pub _image: Arc<dyn LoadedImage>,
}

/// Host code may load an argument with the alignment of its type.
#[repr(C, align(64))]
#[derive(Clone, Copy)]
struct Line([u8; 64]);

/// A kernel's parameter buffer. An ordinary one needs no allocation.
struct Buffer(SmallVec<[Line; 4]>);

impl Buffer {
    fn write(&mut self, parameter: Parameter, value: &[u8]) {
        // SAFETY: a `Line` is plain bytes with no padding.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast::<u8>(), size_of_val(&*self.0)) };
        bytes[parameter.offset as usize..][..value.len()].copy_from_slice(value);
    }
}

/// A launch whose arguments have been checked, and whose values have been copied. `K` is a reference to its kernel.
pub struct Call<K> {
    kernel: K,
    geometry: Geometry,
    buffer: Buffer,
}

impl Kernel {
    #[cold]
    fn blame(&self, error: Error) -> Error {
        error.within(format_args!("kernel `{}` on {}", Printable(&self.name), self.device))
    }

    /// # Safety
    /// Each value can be read.
    unsafe fn fill(&self, arguments: &[Argument]) -> Result<Buffer> {
        if self.convention == Convention::OpenMp {
            return Err(error!(Argument, "it is a target region, which only its own `#pragma omp target` can start"));
        }
        if arguments.len() != self.parameters.len() {
            let sizes: Vec<_> = self.parameters.iter().map(|parameter| parameter.size).collect();
            let (takes, given) = (sizes.len(), arguments.len());
            return Err(error!(Argument, "it takes {takes} argument(s), of {sizes:?} bytes, and was given {given}"));
        }
        let size = self.parameters.iter().map(|p| (p.offset + p.size) as usize).max().unwrap_or(0);
        let mut buffer = Buffer(smallvec![Line([0; 64]); size.div_ceil(size_of::<Line>())]);
        for (index, (argument, &parameter)) in arguments.iter().zip(&self.parameters).enumerate() {
            argument.check(Argument::USUAL).map_err(|error| error.within(Position(index)))?;
            let is_value = argument.has(Argument::VALUE);
            let size = if is_value { argument.size } else { size_of::<Address>() };
            if size != parameter.size as usize {
                let (position, what, takes) =
                    (Position(index), if is_value { "a value" } else { "a pointer" }, parameter.size);
                return Err(error!(
                    Argument,
                    "{position} is {what} of {size} bytes, and the kernel takes {takes} there\n\
                     help: pass it as the type that the kernel declares"
                ));
            }
            if !is_value {
                buffer.write(parameter, &argument.address.to_ne_bytes());
            } else if size > 0 {
                // SAFETY: the caller vouches for it, and it has been found not to be null.
                buffer.write(parameter, unsafe { std::slice::from_raw_parts(argument.address as *const u8, size) });
            }
        }
        Ok(buffer)
    }
}

impl<K: std::ops::Deref<Target = Kernel>> Call<K> {
    /// # Safety
    /// Each value can be read.
    #[inline]
    pub unsafe fn new(kernel: K, wish: Wish, cpu_threads: usize, arguments: &[Argument]) -> Result<Self> {
        let properties = &kernel.device.properties;
        let gpu_cores = properties.kind.is_gpu().then_some(properties.cores);
        let can = Abilities {
            convention: kernel.convention,
            max_threads: kernel.function.max_threads,
            gpu_cores,
            cpu_threads,
        };
        // SAFETY: passed on to the caller.
        let buffer = unsafe { kernel.fill(arguments) }.map_err(|error| kernel.blame(error))?;
        let geometry = geometry::choose(wish, &can).map_err(|error| kernel.blame(error))?;
        Ok(Self { kernel, geometry, buffer })
    }

    /// # Safety
    /// The buffer holds what the kernel expects, and `stream` is null or one of this device.
    unsafe fn launch(&self, stream: Stream) -> Result {
        let (&Kernel { device, function, convention, .. }, geometry) = (&*self.kernel, self.geometry);
        let (buffer, parameters) = (self.buffer.0.as_ptr().cast(), &self.kernel.parameters);
        // SAFETY: the kernel keeps its image loaded; the rest is passed on to the caller.
        unsafe {
            device.launch(&self.kernel.name, &Launch { function, convention, geometry, buffer, parameters, stream })
        }
    }

    /// Maps the arguments, runs the kernel to its end, and unmaps them. After a failure nothing is copied back.
    ///
    /// # Safety
    /// `arguments` are those given to `new`, name valid memory, and are what the kernel expects.
    #[inline]
    pub unsafe fn run(&mut self, arguments: &[Argument]) -> Result {
        // SAFETY: passed on to the caller.
        unsafe { self.run_on(std::ptr::null_mut(), arguments) }
    }

    /// As [`run`](Self::run), but on a stream that is not null the kernel is left running, so nothing can be copied.
    ///
    /// # Safety
    /// As for `run`; and the stream is one of this device.
    #[inline]
    pub unsafe fn run_on(&mut self, stream: Stream, arguments: &[Argument]) -> Result {
        let (kernel, device) = (&*self.kernel, self.kernel.device);
        let translated =
            |index: usize, address: Address| self.buffer.write(kernel.parameters[index], &address.to_ne_bytes());
        // SAFETY: `new` has checked the arguments, and the caller vouches for the rest.
        unsafe {
            device.enter(arguments, Count::Structured, translated).map_err(|error| kernel.blame(error))?;
            let ran = self.launch(stream);
            let left = device.settle(|table, plan| {
                table.exit(arguments, Count::Structured, false, plan)?;
                plan.transfers.truncate(if ran.is_ok() { usize::MAX } else { 0 });
                Ok(())
            });
            ran.and(left).map_err(|error| kernel.blame(error))
        }
    }
}

impl Call<Arc<Kernel>> {
    /// Finds the present arguments now, and returns the copies and the launch to make later.
    ///
    /// The absent ones are this launch's alone. They get memory only when it runs, so a long queue needs no more than one.
    ///
    /// # Safety
    /// As for [`run`](Self::run), until the work has run.
    pub unsafe fn defer(mut self, arguments: &[Argument]) -> Result<Work> {
        const LEFT_OUT: Argument = Argument { address: 0, size: 0, flags: Argument::VALUE };
        let (device, mut plans) = (self.kernel.device, [Plan::default(), Plan::default()]);
        let (mut present, mut absent) = (arguments.to_vec(), vec![LEFT_OUT; arguments.len()]);
        if let Some(mut table) = device.table() {
            for (argument, later) in
                present.iter_mut().zip(&mut absent).filter(|(argument, _)| table.would_create(argument))
            {
                std::mem::swap(argument, later);
            }
            self.plan(&mut table, &present, &mut plans).map_err(|error| self.kernel.blame(error))?;
        }
        Ok(Box::new(move || {
            let planned = self.plan(&mut Table::default(), &absent, &mut plans);
            // SAFETY: the plans keep the device's memory, and the caller vouches for the rest.
            let done = planned.and_then(|()| unsafe {
                device.transfer(&plans[0].transfers)?;
                self.launch(std::ptr::null_mut())?;
                device.transfer(&plans[1].transfers)
            });
            done.map_err(|error| self.kernel.blame(error))
        }))
    }

    /// Takes `table` through the whole launch, and adds to what is to be done before the kernel and after it.
    fn plan(
        &mut self,
        table: &mut Table<Memory>,
        arguments: &[Argument],
        [before, after]: &mut [Plan<Memory>; 2],
    ) -> Result {
        let Kernel { device, parameters, .. } = &*self.kernel;
        let mut translated =
            |index: usize, address: Address| self.buffer.write(parameters[index], &address.to_ne_bytes());
        device.plan_entry(table, (arguments, &[]), Count::Structured, before, &mut translated)?;
        table.keep(arguments, after);
        Ok(table.exit(arguments, Count::Structured, false, after)?)
    }
}
