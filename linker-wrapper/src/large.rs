//! Device code of more than 2 GiB, which a linker must keep out of the way of 32-bit references.

use std::ffi::OsString;
use std::path::Path;

use memchr::memmem;
use object::{Object, ObjectSection};
use unibin_common::Error;
use unibin_common::files;

use crate::{capture::Captured, line::Line};

const HELP: &str =
    "for more than 2 GiB of device code, link with GNU ld (-fuse-ld=bfd), gold, or lld 19 or newer (-fuse-ld=lld)";
const REACH: u64 = 1 << 31;

/// Has lld put the bundle last, as the GNU linkers do. There it is out of the way, and `packager prune` can cut it.
pub fn placement_flags(line: &Line) -> Vec<OsString> {
    let wanted = line.uses_lld() && !line.is_relocatable();
    ["-z", "lrodata-after-bss"].into_iter().filter(|_| wanted).map(OsString::from).collect()
}

fn mentions_overflow(messages: &[u8]) -> bool {
    ["relocation overflow", "relocation truncated", "out of range"]
        .iter()
        .any(|text| memmem::find(messages, text.as_bytes()).is_some())
}

/// Adds advice to a link that failed because something was out of reach.
pub fn explain_failure(failed: &mut Captured) {
    if mentions_overflow(&failed.stderr) {
        failed.stderr.extend(format!("linker-wrapper: help: {HELP}\n").bytes());
    }
}

/// Some linkers put the payload between the code and its unwinding tables, and let the offsets wrap without a word.
pub fn check_output(path: &Path) -> Result<(), Error> {
    let bytes = files::map(path)?;
    if (bytes.len() as u64) < REACH {
        return Ok(());
    }
    let file = object::File::parse(&bytes[..])?;
    let address = |name| file.section_by_name(name).map(|section| section.address());
    let apart = |table| address(table).zip(address(".text")).is_some_and(|(table, code)| table.abs_diff(code) >= REACH);
    if apart(".eh_frame") || apart(".eh_frame_hdr") {
        return Err(
            Error::input("this linker has put the device code between the program and its unwinding tables").help(HELP)
        );
    }
    Ok(())
}
