//! NVIDIA's fatbins. NVIDIA does not document them: this follows what CUDA 11 to 13 write, and what cuobjdump reads.

use unibin_format::{Sm, Suffix, Target, ptx_text};

use super::expand::{Budget, Method, Packed};
use super::{Format, Image, Module, Place, Reader, check_count, past_padding, unknown_version};
use unibin_common::Error;
use unibin_common::damaged;

pub(super) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const HEADER_SIZE: u64 = 16;
const ENTRY_SIZE: u64 = 64;

const PTX: u64 = 1;
const CUBIN: u64 = 2;
const COMPILER_IR: u64 = 8;

const ZLIB: u64 = 0x1000;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// The payload is scrambled, as that of compiler IR is.
const SCRAMBLED: u64 = 0x1_0000;
const ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;

pub(super) fn modules<'a>(mut bytes: &'a [u8], budget: &mut Budget) -> Result<Vec<Module<'a>>, Error> {
    let (mut modules, mut count) = (Vec::new(), 0);
    while !bytes.is_empty() {
        let all = Reader(bytes);
        if all.range(0, 4)? != MAGIC {
            return Err(damaged("a fatbin is followed by something else"));
        }
        let (version, start, size) = (all.number(4, 2)?, all.number(6, 2)?.max(HEADER_SIZE), all.number(8, 8)?);
        if version != 1 {
            return Err(unknown_version("fatbin", version));
        }
        let (mut entries, mut images) = (all.range(start, size)?, Vec::new());
        while !entries.is_empty() {
            let (header, payload) = (Reader(entries), Reader(entries).number(4, 4)?.max(ENTRY_SIZE));
            let stored = header.range(payload, header.number(8, 8)?)?;
            images.push(image(header, stored, budget)?);
            check_count(count + images.len())?;
            entries = &entries[payload as usize + stored.len()..];
        }
        count += images.len().max(1);
        check_count(count)?;
        modules.push(Module { format: Format::Nvidia, images, envelope: None });
        bytes = past_padding(&bytes[(start + size) as usize..]);
    }
    Ok(modules)
}

fn image<'a>(header: Reader<'a>, stored: &'a [u8], budget: &mut Budget) -> Result<Image<'a>, Error> {
    let (kind, flags) = (header.number(0, 2)?, header.number(40, 8)?);
    let suffixes = [(FAMILY_SPECIFIC, Suffix::Family), (ARCHITECTURE_SPECIFIC, Suffix::Architecture)];
    let suffix = suffixes.into_iter().find(|(flag, _)| flags & flag != 0).map_or(Suffix::None, |found| found.1);
    let sm = Sm { number: header.number(28, 4)? as u32, suffix };
    let target = match kind {
        _ if sm.to_string().parse() != Ok(sm) => return Err(damaged("an entry of a fatbin names no architecture")),
        PTX if flags & SCRAMBLED == 0 => Target::Ptx(sm),
        CUBIN if flags & SCRAMBLED == 0 => Target::Cubin(sm),
        COMPILER_IR => Target::Unlinked { is_bitcode: true, architecture: sm.to_string() },
        _ => Target::Unknown { kind: 0, architecture: sm.to_string() },
    };
    let method = [(LZ4, Method::Lz4), (ZSTD, Method::Zstd), (ZLIB, Method::Zlib)]
        .into_iter()
        .find(|(flag, _)| flags & flag != 0);
    let Some((_, method)) = method.filter(|_| flags & SCRAMBLED == 0) else {
        let bytes = trimmed(&target, stored);
        return Ok(Image { stored_size: stored.len() as u64, ..Image::plain(target, bytes) });
    };
    let (compressed, size) = (Reader(stored).range(0, header.number(16, 4)?)?, header.number(56, 8)?);
    Ok(Image {
        target,
        size,
        stored_size: stored.len() as u64,
        place: Place::Packed(Packed::new(method, compressed, size, budget)?),
    })
}

/// An image without the NULs that follow PTX.
pub(super) fn trimmed<'a>(target: &Target, bytes: &'a [u8]) -> &'a [u8] {
    if let Target::Ptx(_) = target { ptx_text(bytes) } else { bytes }
}
