//! Loading a host image from memory.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use libloading::os::unix::Library;
use unibin_format::{Convention, embed::TRAMPOLINE_PREFIX};

use crate::backend::{Address, Function, LoadedImage, open_library};
use crate::error::{Result, error};

/// Each load makes a new copy, with globals of its own.
pub struct SharedObject {
    library: Library,
    /// What a kernel's name follows in its symbol.
    prefix: &'static str,
}

impl SharedObject {
    pub fn load(bytes: &[u8], convention: Convention) -> Result<Self> {
        let failed = |cause| error!(Driver, "a host image needs memfd_create and /proc: {cause}");
        let file = memory_file(bytes).map_err(failed)?;
        let library = open_library(&unique_path(&file).map_err(failed)?)?;
        Ok(Self { library, prefix: if convention == Convention::OpenMp { "" } else { TRAMPOLINE_PREFIX } })
    }

    fn symbol(&self, name: &[u8]) -> Option<*mut c_void> {
        // SAFETY: the address is only returned, and not followed.
        unsafe { self.library.get::<*mut c_void>(name) }.ok().map(|symbol| symbol.into_raw())
    }
}

fn memory_file(bytes: &[u8]) -> io::Result<File> {
    // The system call is older than glibc's wrapper for it.
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::syscall(libc::SYS_memfd_create, c"unibin-image".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor as c_int) };
    file.write_all(bytes).map(|()| file)
}

/// `dlopen` returns the library that it has for a path without looking at the file, and descriptor numbers are used
/// again. So each path spells a counter, in `/` and `./`, and the descriptor need not stay open.
fn unique_path(file: &File) -> io::Result<PathBuf> {
    static LOADS: AtomicU64 = AtomicU64::new(1);
    let spelt = format!("{:b}", LOADS.fetch_add(1, Ordering::Relaxed)).replace('1', "./").replace('0', "/");
    // Not `self`, which a debugger would take for its own descriptor.
    let process = std::fs::read_link("/proc/self")?;
    Ok(format!("/proc/{}/fd/{spelt}{}", process.display(), file.as_raw_fd()).into())
}

impl LoadedImage for SharedObject {
    fn function(&self, name: &CStr) -> Result<Function> {
        let code = self.symbol(&[self.prefix.as_bytes(), name.to_bytes()].concat());
        let code = code.ok_or_else(|| error!(Driver, "the image does not have the kernel"))?;
        Ok(Function { handle: code as usize, max_threads: 1 })
    }

    fn global(&self, name: &CStr) -> Result<Option<(Address, usize)>> {
        const RTLD_DL_SYMENT: c_int = 1;
        let Some(address) = self.symbol(name.to_bytes()) else { return Ok(None) };
        let mut entry: *mut c_void = std::ptr::null_mut();
        // SAFETY: zero is a valid `Dl_info`. With this flag, `entry` becomes null or points into the image's symbols.
        let entry = unsafe {
            libc::dladdr1(address, &mut std::mem::zeroed(), &mut entry, RTLD_DL_SYMENT);
            entry.cast::<libc::Elf64_Sym>().as_ref()
        };
        Ok(entry.map(|entry| (address as Address, entry.st_size as usize)))
    }
}
