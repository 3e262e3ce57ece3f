//! The executable and the shared libraries that are loaded now, and our notes in them.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

use unibin_format::embed::{self, Note};

/// A loaded file. The dynamic linker cannot unload it while this is in hand.
pub struct LinkedFile<'a>(&'a libc::dl_phdr_info);

impl LinkedFile<'_> {
    /// Its path; empty for the executable.
    pub fn path(&self) -> &CStr {
        // SAFETY: the dynamic linker names every file with a C string.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    /// The number of times that any file has been loaded or unloaded.
    pub fn changes(&self) -> u64 {
        self.0.dlpi_adds + self.0.dlpi_subs
    }

    /// Where its segments of this type, with at least these permissions, lie.
    pub fn segments(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<u64>> {
        // SAFETY: the dynamic linker gives the address and the number of the file's program headers.
        let headers = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind && header.p_flags & flags == flags).map(|header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr);
            start..start.wrapping_add(header.p_memsz)
        })
    }

    /// From its first loaded byte to its last.
    pub fn span(&self) -> Range<u64> {
        self.segments(libc::PT_LOAD, 0).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    /// Whether `size` bytes at `address` lie in one of its segments, with the `PF_` permissions `flags`.
    pub fn holds(&self, address: u64, size: u64, flags: u32) -> bool {
        self.segments(libc::PT_LOAD, flags).any(|range| range.contains(&address) && size <= range.end - address)
    }

    /// Our notes in it, each once.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        for Range { start, end } in self.segments(libc::PT_NOTE, 0) {
            if self.holds(start, end.wrapping_sub(start), libc::PF_R) {
                // SAFETY: the range has just been found readable, and the file stays loaded during the visit.
                let segment = unsafe { std::slice::from_raw_parts(start as *const u8, (end - start) as usize) };
                notes.extend(embed::notes(segment, start));
            }
        }
        embed::without_repeats(notes)
    }
}

/// Visits each file, the executable first, until `visit` returns false. It must not panic.
///
/// glibc holds one process-wide, recursive lock for the whole walk.
pub fn visit<F: FnMut(&LinkedFile<'_>) -> bool>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(&LinkedFile<'_>) -> bool>(
        info: *mut libc::dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: `visit` is the closure passed below, and `info` is valid for the length of this call.
        let go_on = unsafe { (*visit.cast::<F>())(&LinkedFile(&*info)) };
        c_int::from(!go_on)
    }
    // SAFETY: `step` has the signature asked for, and the closure outlives the walk.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}
