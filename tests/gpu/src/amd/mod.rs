//! AMD code objects for the processors with waves of 64, by AMD's Vega and CDNA instruction set manuals and LLVM's
//! AMDGPU user guide. LLVM's disassembler does the decoding.
//!
//! Approximate instructions give exact results, subnormal numbers are always kept, and every access takes effect at once.

mod access;
mod image;
mod launch;
mod listing;
mod operand;
mod scalar;
mod start;
mod vector;
mod wave;

pub use image::load;

use crate::{Code, Kernel, Launch, Result};

const WAVE: usize = 64;

impl Code for image::Image {
    fn global(&self, name: &str) -> Option<(u64, usize)> {
        self.symbols.get(name).map(|&(offset, size)| (self.storage.range().start + offset, size))
    }

    fn kernel(&self, name: &str) -> Option<Kernel> {
        let kernel = self.kernels.get(name)?;
        let declares = |kind| kernel.arguments.iter().any(|argument| argument.kind == kind);
        Some(Kernel {
            uses_hostcall: declares("hidden_hostcall_buffer"),
            declares_lds_size: declares("hidden_dynamic_lds_size"),
            ..Kernel::new(&kernel.parameters, kernel.max_threads)
        })
    }

    fn run(&self, launch: &Launch<'_>) -> Result<u64> {
        launch::run(self, launch)
    }
}
