//! Runs the kernels that are linked into a program on NVIDIA GPUs, AMD GPUs, or every core of the CPU.
//!
//! ```no_run
//! use unibin::{Arg, Device, Kernel};
//!
//! # fn main() -> unibin::Result {
//! unibin::init_args(std::env::args_os())?; // --offload-model and --offload-device
//! let (x, mut y) = (vec![1.0f32; 1000], vec![2.0f32; 1000]);
//! let arguments = [Arg::value(&1000i64), Arg::value(&3.0f32), Arg::input(&x), Arg::in_out(&mut y)];
//! Device::DEFAULT.launch(Kernel::find("saxpy")?, 1000, arguments)?;
//! # Ok(()) }
//! ```
//!
//! [`Device`] has the portable calls, which take whichever code path the user has chosen. [`omp`] and [`acc`] have
//! what is particular to each path.
//!
//! The borrow checker keeps host memory alive for as long as a device may use it, and every launch is checked against
//! the number and the sizes of the kernel's parameters. A kernel is trusted like any other C code that is linked in, and
//! its images record no types. So it is the caller who must see to it that each argument has the type that the kernel
//! declares, that an array which it writes is not an [`Arg::input`], and that deferred launches which share an array
//! are ordered.

mod abi;
mod api;
mod backend;
mod crew;
mod device;
mod environment;
mod error;
mod fork;
mod linked;
mod log;
mod model;
mod openmp;
mod program;
mod runtime;
#[doc(hidden)]
pub mod sdk;
mod short_map;
mod sync;

pub use api::*;
pub use backend::DeviceType;
pub use bytemuck::Pod;
pub use error::{Error, ErrorKind, Result};
pub use unibin_format::Model;
