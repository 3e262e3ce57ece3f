//! The Rust API. It calls the C interface, so that it shares one runtime with every other copy of the loader.

pub mod acc;
mod data;
mod declared;
mod device;
mod kernel;
pub mod omp;
mod pinned;
mod signature;

use std::ffi::{CStr, CString, OsString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

pub use data::{Arg, Buffer, Map, Mapped};
pub use declared::{DeclaredKernel, Extent, Global};
pub use device::{Device, DeviceInfo};
pub use kernel::{Grid, Kernel};
pub use pinned::Pinned;
pub use signature::{ArgumentFor, Arguments, In, InOut, Out, Parameter, Signature};

use crate::error::{Error, ErrorKind, Result, error};
use crate::{Model, front::c};

/// Finds the devices, and checks what the environment asks for. The first use of a device does this too.
///
/// # Errors
/// If a variable is not valid, or names a device that is not there.
pub fn init() -> Result {
    // SAFETY: it takes no pointers.
    check(unsafe { c::unibin_init() })
}

/// As [`init`], but takes `--offload-model` and `--offload-device` from a command line that starts with the program's
/// name. Returns the other words.
///
/// # Errors
/// If a flag or a variable is not valid, or names a device that is not there.
pub fn init_args(words: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Vec<OsString>> {
    let words = words.into_iter().map(|word| c_string(word.into().as_bytes())).collect::<Result<Vec<_>>>()?;
    let mut argv: Vec<_> = words.iter().map(|word| word.as_ptr().cast_mut()).collect();
    let mut argc = argv.len() as c_int;
    // SAFETY: there are `argc` C strings, and the call only moves the pointers to them.
    check(unsafe { c::unibin_init_args(&mut argc, argv.as_mut_ptr()) })?;
    let kept = words.iter().filter(|word| argv[..argc as usize].contains(&word.as_ptr().cast_mut()));
    Ok(kept.map(|word| std::ffi::OsStr::from_bytes(word.as_bytes()).to_owned()).collect())
}

/// The code path that the portable calls take.
///
/// # Errors
/// As [`init`].
pub fn model() -> Result<Model> {
    // SAFETY: it writes one integer.
    unsafe { ask(|out| c::unibin_get_model(out)) }.map(|model| if model == 1 { Model::Omp } else { Model::Acc })
}

/// One line for each vendor's driver: what it reported when it was opened, or why it was not opened.
///
/// # Errors
/// As [`init`].
pub fn driver_report() -> Result<String> {
    // SAFETY: it writes a pointer to a C string that lives as long as the process.
    unsafe { ask(|out| c::unibin_get_driver_report(out)).map(|text| owned(text)) }
}

fn check(status: c_int) -> Result {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the message is a C string that lasts until this thread's next call.
    let message = unsafe { owned(c::unibin_last_error()) };
    Err(Error::new(ErrorKind::from_status(status), format_args!("{message}")))
}

/// # Safety
/// If `call` succeeds, it has written its answer.
unsafe fn ask<T>(call: impl FnOnce(*mut T) -> c_int) -> Result<T> {
    let mut answer = MaybeUninit::uninit();
    // SAFETY: passed on to the caller.
    check(call(answer.as_mut_ptr())).map(|()| unsafe { answer.assume_init() })
}

/// # Safety
/// `text` is a C string.
unsafe fn owned(text: *const c_char) -> String {
    // SAFETY: passed on to the caller.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|_| error!(Argument, "a name holds a NUL"))
}

/// An address in the file that this crate is linked into, whose kernels and globals are preferred.
fn here() -> *const c_void {
    static ANCHOR: u8 = 0;
    (&raw const ANCHOR).cast()
}

/// Runs `body` and then `wait`, even if `body` panics: until then, devices may be using what `body` has lent them.
fn then_wait<T>(body: impl FnOnce() -> Result<T>, wait: impl FnOnce() -> Result) -> Result<T> {
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
    let waited = wait();
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and_then(|value| waited.map(|()| value))
}
