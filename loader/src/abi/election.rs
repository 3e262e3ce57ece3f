//! Picking the one copy of the loader that serves the process: the first to be used.
//!
//! Each copy has a slot, and an ELF note that points to it. A copy that finds every slot empty fills its own, and makes
//! sure that its file is never unloaded.

use std::sync::atomic::{AtomicPtr, Ordering};

use unibin_format::embed::{self, Note};

use super::functions::{OWN_TABLE, Table};
use crate::linked;

std::arch::global_asm!(
    ".pushsection .bss.unibin_loader, \"aw\", %nobits",
    ".balign 8",
    ".globl __unibin_loader_slot",
    ".hidden __unibin_loader_slot",
    "__unibin_loader_slot: .zero 8",
    ".popsection",
    ".pushsection .note.unibin_loader, \"a\", %note",
    ".balign 4",
    ".long {owner_size}, 8, {kind}",
    ".quad {owner}",
    ".quad __unibin_loader_slot - .",
    ".popsection",
    owner_size = const embed::NOTE_OWNER_SIZE,
    kind = const embed::NOTE_LOADER,
    owner = const u64::from_ne_bytes(*embed::NOTE_OWNER),
);

// SAFETY: the slot is defined above as an aligned word of zeros, which is a valid atomic pointer.
unsafe extern "C" {
    #[link_name = "__unibin_loader_slot"]
    safe static SLOT: AtomicPtr<Table>;
}

#[inline]
pub fn table() -> *const Table {
    let table = SLOT.load(Ordering::Acquire);
    if table.is_null() { elect() } else { table }
}

#[cold]
fn elect() -> *const Table {
    let own = (&raw const OWN_TABLE).cast_mut();
    let (mut elected, mut own_file) = (own, None);
    // The outer walk holds the dynamic linker's lock, so that two copies cannot both find every slot empty.
    linked::visit(|_| {
        linked::visit(|file| {
            if file.span().contains(&(own as u64)) {
                own_file = Some(file.path().to_owned());
            }
            let filled = file.notes().into_iter().find_map(|note| match note {
                Note::Loader { slot } if slot % 8 == 0 && file.holds(slot, 8, libc::PF_W) => {
                    // SAFETY: the word is aligned and loaded, and every copy of the loader treats it as an atomic.
                    let table = unsafe { AtomicPtr::from_ptr(slot as *mut *mut Table) }.load(Ordering::Acquire);
                    (!table.is_null()).then_some(table)
                }
                _ => None,
            });
            elected = filled.unwrap_or(elected);
            filled.is_none()
        });
        SLOT.store(elected, Ordering::Release);
        false
    });
    if let Some(path) = own_file.filter(|path| elected == own && !path.is_empty()) {
        // SAFETY: the file is loaded already, so this only changes its flags.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
    }
    elected
}
