//! The steps from source or bitcode to an image, for NVIDIA GPUs, AMD GPUs and the CPU.
//!
//! [`kernels`] builds a source that is written with `unibin/kernel.h`. [`regions`] links the device code of an OpenMP
//! program. Both work at a [`Workbench`], and both link the device support library, whose source is in `library/`.

mod amd;
mod cache;
pub mod cpu;
mod debug_info;
pub mod depfile;
pub mod fortran;
mod ir;
pub mod kernels;
mod library;
mod nvidia;
pub mod regions;
pub mod tools;
mod workbench;

pub use debug_info::DebugInfo;
pub use workbench::Workbench;
