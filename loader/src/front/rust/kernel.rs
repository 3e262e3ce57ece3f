//! Naming a kernel.

use super::{ask, c_string, here};
use crate::error::Result;
use crate::front::c;

/// A kernel that is linked into the program. [`kernel!`](crate::kernel) and [`Kernel::find`] give one.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(pub(super) *const c::Handle);

// SAFETY: the loader reads and writes a handle only atomically.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

impl Kernel {
    /// Looks up `NAME` or `MODULE:NAME`: in the caller's own file first, then in the executable and each library.
    /// A kernel of a library is valid for as long as that library is loaded.
    ///
    /// # Errors
    /// If there is no such kernel.
    pub fn find(name: &str) -> Result<Self> {
        let name = c_string(name)?;
        // SAFETY: the name is a C string, and the call writes one pointer.
        unsafe { ask(|kernel| c::unibin_find_kernel_near(here(), name.as_ptr(), kernel)) }.map(Self)
    }

    /// # Safety
    /// `symbol` is the address of a kernel's symbol in a packed object.
    #[doc(hidden)]
    pub const unsafe fn from_symbol(symbol: *const u64) -> Self {
        Self(symbol.cast())
    }
}

/// The [`Kernel`] of this name. If the program has none, it does not link.
#[macro_export]
macro_rules! kernel {
    ($name:ident) => {{
        unsafe extern "C" {
            #[link_name = concat!("unibin_kernel_", stringify!($name))]
            static mut SYMBOL: u64;
        }
        // SAFETY: only packed objects define symbols with this prefix.
        unsafe { $crate::Kernel::from_symbol(&raw const SYMBOL) }
    }};
}

/// An exact geometry, as a CUDA or HIP launch has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
}

impl Grid {
    /// This many blocks, of this many threads, in x, y and z.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self { grid, block, shared_bytes: 0 }
    }

    /// Dynamic shared memory for each block.
    #[must_use]
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    pub(super) fn raw(self) -> c::Grid {
        let Self { grid, block, shared_bytes } = self;
        c::Grid { grid, block, shared_bytes, stream: crate::backend::Stream::NULL, reserved: [0; 2] }
    }
}
