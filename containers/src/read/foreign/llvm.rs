//! LLVM's offload binaries, as clang's "Offloading Design" defines them.

use std::ffi::CStr;

use unibin_format::architecture_in;

use super::{Format, Image, Module, Reader, check_count, past_padding, target_of, unknown_version};
use unibin_common::Error;
use unibin_common::damaged;

/// The section that holds them.
pub const SECTION: &str = ".llvm.offloading";
/// Their first bytes.
pub const MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];
/// The first bytes of LLVM bitcode.
pub const BITCODE: &[u8] = b"BC\xc0\xde";
/// `Record::language` for OpenMP.
pub const OPENMP: u64 = 1;
/// What to do about a record of a version that is not known.
pub const OTHER_CLANG: &str = "build it with clang 19 to 22, or use a newer release of unibin";

const HEADER_SIZE: u64 = 32;
const MOST_STRINGS: u64 = 256;
const LONGEST_STRING: usize = 4096;

/// One piece of device code.
pub struct Record<'a> {
    /// What it was compiled from.
    pub language: u64,
    /// LLVM's name for the kind of device.
    pub triple: &'a str,
    /// The architecture. For a CPU it may be a level, or a word that says nothing.
    pub architecture: &'a str,
    /// An object, bitcode, a cubin or PTX.
    pub bytes: &'a [u8],
}

/// The records that lie one after the other in `bytes`.
pub fn records(mut bytes: &[u8]) -> Result<Vec<Record<'_>>, Error> {
    let mut records = Vec::new();
    while !bytes.is_empty() {
        let all = Reader(bytes);
        if all.range(0, 4)? != MAGIC {
            return Err(damaged("an LLVM offload binary is followed by something else"));
        }
        let version = all.number(4, 4)?;
        if version != 1 {
            return Err(unknown_version("LLVM offload binary", version).help(OTHER_CLANG));
        }
        let own = Reader(all.range(0, all.number(8, 8)?.max(HEADER_SIZE))?);
        records.push(record(own)?);
        check_count(records.len())?;
        bytes = past_padding(&bytes[own.0.len()..]);
    }
    Ok(records)
}

/// Nothing says which records belong together, but one source file has one for each target, and they are adjacent.
pub(super) fn modules(bytes: &[u8]) -> Result<Vec<Module<'_>>, Error> {
    let mut modules = Vec::<Module<'_>>::new();
    for Record { triple, architecture, bytes, .. } in records(bytes)? {
        let name = architecture_in(triple).or(Some(architecture).filter(|a| !a.is_empty())).unwrap_or(triple);
        let image = Image::plain(target_of(name, bytes), bytes);
        let is_open = |last: &&mut Module<'_>| {
            last.images.len() < 256 && last.images.iter().all(|other| other.target != image.target)
        };
        match modules.last_mut().filter(is_open) {
            Some(last) => last.images.push(image),
            None => modules.push(Module { format: Format::Llvm, images: vec![image], envelope: None }),
        }
    }
    Ok(modules)
}

fn record(own: Reader<'_>) -> Result<Record<'_>, Error> {
    let entry = Reader(own.range(own.number(16, 8)?, 40)?);
    let count = entry.number(16, 8)?;
    if count > MOST_STRINGS {
        return Err(damaged(format!("a record has {count} strings, and the limit is {MOST_STRINGS}")));
    }
    let pairs = Reader(own.range(entry.number(8, 8)?, count * 16)?);
    let text = |field| {
        let rest = own.0.get(pairs.number(field, 8)? as usize..).unwrap_or_default();
        let text = CStr::from_bytes_until_nul(&rest[..rest.len().min(LONGEST_STRING)]).ok();
        text.and_then(|text| text.to_str().ok()).ok_or_else(|| damaged("a record's string is not text"))
    };
    let bytes = own.range(entry.number(24, 8)?, entry.number(32, 8)?)?;
    let mut record = Record { language: entry.number(2, 2)?, triple: "", architecture: "", bytes };
    for pair in (0..count).map(|index| index * 16) {
        match text(pair)? {
            "triple" => record.triple = text(pair + 8)?,
            "arch" => record.architecture = text(pair + 8)?,
            _ => {}
        }
    }
    Ok(record)
}
