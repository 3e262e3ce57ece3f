//! PTX, by NVIDIA's PTX ISA manual.
//!
//! The lanes of a warp that are at one instruction run it together, which is what makes this fast. As on Volta and later
//! they need not stay together, and now and then they are pulled apart on purpose.

mod access;
mod arithmetic;
mod decode;
mod group;
mod launch;
mod parse;
mod program;
mod rows;
mod services;

pub use parse::parse;

use crate::{Code, Kernel, Launch, Result};

const WARP: usize = 32;

impl Code for program::Module {
    fn global(&self, name: &str) -> Option<(u64, usize)> {
        self.globals.get(name).map(|storage| (storage.range().start, storage.range().size as usize))
    }

    fn kernel(&self, name: &str) -> Option<Kernel> {
        self.kernels.get(name).map(|entry| Kernel::new(&entry.parameters, entry.max_threads))
    }

    fn uses_heap(&self) -> bool {
        self.functions.iter().any(|function| function.name == "malloc" && function.code.is_empty())
    }

    fn run(&self, launch: &Launch<'_>) -> Result<u64> {
        launch::run(self, launch)
    }
}
