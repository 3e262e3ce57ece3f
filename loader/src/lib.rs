//! Runs the kernels that are linked into a program on NVIDIA GPUs, AMD GPUs, or every core of the CPU.
//!
//! ```no_run
//! use unibin::{DeclaredKernel, Device, Extent, In, InOut, Kernel};
//!
//! # fn main() -> unibin::Result {
//! unibin::init_args(std::env::args_os())?; // --offload-model and --offload-device
//! // SAFETY: these are the types of saxpy's parameters, and it touches only the first `n` elements of each array.
//! let saxpy = unsafe {
//!     DeclaredKernel::<(i64, f32, In<f32>, InOut<f32>)>::new(Kernel::find("saxpy")?, |(n, _, x, y)| {
//!         (n as usize <= x.min(y)).then_some(Extent::Loop(n as u64))
//!     })
//! }?;
//! let (x, mut y) = (vec![1.0; 1000], vec![2.0; 1000]);
//! saxpy.launch(Device::DEFAULT, (1000, 3.0, &x, &mut y))?;
//! # Ok(()) }
//! ```
//!
//! A kernel is C code, so [declaring](DeclaredKernel::new) one is `unsafe`. Everything after that is safe.
//!
//! The loader has two code paths, one modelled on OpenMP and one on OpenACC. [`Device`] and [`DeclaredKernel`] have the
//! portable calls, which take whichever path the user has chosen. [`omp`] and [`acc`] have the calls that are
//! particular to each.

mod backend;
mod device;
mod environment;
mod error;
mod exec;
mod fork;
mod front;
mod linked;
mod log;
mod memory;
mod profile;
mod program;
mod runtime;
#[doc(hidden)]
pub mod sdk;
mod sync;
mod table;
mod threads;
mod timeline;

pub use backend::DeviceType;
pub use bytemuck::Pod;
pub use error::{Error, ErrorKind, Result};
pub use front::rust::*;
pub use unibin_format::Model;
