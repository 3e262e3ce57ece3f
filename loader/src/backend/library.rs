//! Finding a driver's functions in its library, and calling them.

use std::ffi::c_void;
use std::ptr::null_mut;

use crate::error::{Result, error};

pub type Handle = *mut c_void;

/// A driver's function, with the name that it was found by.
#[derive(Clone, Copy)]
pub struct Named<F> {
    pub name: &'static str,
    pub call: F,
}

/// A driver's library. It is never closed: drivers start threads and register exit handlers.
pub struct Library(std::mem::ManuallyDrop<libloading::os::unix::Library>);

impl Library {
    pub fn open(path: &std::path::Path) -> Result<Self> {
        super::open_library(path).map(|library| Self(std::mem::ManuallyDrop::new(library)))
    }

    pub fn is_loaded(name: impl AsRef<std::ffi::OsStr>) -> bool {
        // SAFETY: with this flag nothing is loaded, so no code runs.
        unsafe { libloading::os::unix::Library::open(Some(name.as_ref()), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
    }

    pub fn function(&self, name: &'static str) -> Result<Named<Handle>> {
        // SAFETY: the address is only returned, and not followed.
        let found = unsafe { self.0.get::<Handle>(name) };
        let symbol = found.map_err(|_| error!(Driver, "the driver is too old: it has no {name}"))?;
        Ok(Named { name, call: symbol.into_raw() })
    }

    pub fn functions<const N: usize>(&self, names: [&'static str; N]) -> Result<[Named<Handle>; N]> {
        let mut found = names.map(|name| Named { name, call: null_mut() });
        for function in &mut found {
            *function = self.function(function.name)?;
        }
        Ok(found)
    }
}

impl Named<Handle> {
    /// # Safety
    /// `F` is the type of the function.
    pub unsafe fn typed<F: Copy>(self) -> Named<F> {
        const { assert!(size_of::<F>() == size_of::<Handle>()) };
        // SAFETY: the caller vouches for the type, and a driver's library stays loaded.
        Named { name: self.name, call: unsafe { std::mem::transmute_copy(&self.call) } }
    }
}

/// Declares a struct of driver functions.
macro_rules! functions {
    ($table:ident { $($field:ident($($parameter:ty),*);)* }) => {
        pub struct $table {
            $(pub $field: $crate::backend::library::Named<unsafe extern "C" fn($($parameter),*) -> c_int>,)*
        }
    };
}
pub(super) use functions;

/// Fills such a struct, all at once, so that a missing function shows before anything is called.
macro_rules! resolve {
    ($library:expr, $table:ident { $($field:ident: $name:expr,)* }) => {{
        let [$($field),*] = $library.functions([$($name),*])?;
        $table { $($field: $field.typed(),)* }
    }};
}
pub(super) use resolve;

/// Calls a driver function and turns its result into ours.
macro_rules! call {
    ($vendor:expr, $function:expr $(, $argument:expr)*) => {
        $vendor.check($function.name, ($function.call)($($argument),*))
    };
}
pub(super) use call;
