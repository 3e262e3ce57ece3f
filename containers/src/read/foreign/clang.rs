//! clang's offload bundles, plain and compressed, as its "Clang Offload Bundler" page defines them.

use std::ops::Range;

use md5::{Digest, Md5};
use memmap2::MmapMut;
use unibin_format::{Target, architecture_in};

use super::expand::{Budget, Method, Packed};
use super::{Format, Image, Module, Place, Reader, check_count, past_padding, target_of, unknown_version};
use unibin_common::Error;
use unibin_common::damaged;

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const COMPRESSED: &[u8] = b"CCOB";
const LONGEST_ID: usize = 256;

/// A compressed bundle. It is decoded to be listed and again to be read, so that memory holds few at a time.
pub(super) struct Envelope<'a> {
    packed: Packed<'a>,
    /// The start of the MD5 of the plain bundle.
    hash: &'a [u8],
}

impl Envelope<'_> {
    pub fn open(&self) -> Result<MmapMut, Error> {
        let (bytes, _) = self.packed.expand()?;
        if Md5::digest(&bytes[..])[..8] == *self.hash {
            Ok(bytes)
        } else {
            Err(damaged("a compressed bundle does not match its hash"))
        }
    }
}

pub(super) fn modules<'a>(mut bytes: &'a [u8], budget: &mut Budget) -> Result<Vec<Module<'a>>, Error> {
    let (mut modules, mut count) = (Vec::new(), 0);
    while !bytes.is_empty() {
        let (module, length) = if bytes.starts_with(COMPRESSED) {
            compressed(bytes, budget)?
        } else {
            let (entries, length) = entries(bytes)?;
            let images = entries.into_iter().map(|(target, range)| Image::plain(target, &bytes[range])).collect();
            (Module { format: Format::Clang, images, envelope: None }, length)
        };
        count += module.images.len().max(1);
        check_count(count)?;
        modules.push(module);
        bytes = past_padding(&bytes[length..]);
    }
    Ok(modules)
}

type Entries = Vec<(Target, Range<usize>)>;

/// The device entries of the plain bundle at the start of `bytes`, and its length.
fn entries(bytes: &[u8]) -> Result<(Entries, usize), Error> {
    if !bytes.starts_with(MAGIC) {
        return Err(damaged("an offload bundle is expected, and something else is there"));
    }
    let (all, mut next) = (Reader(bytes), MAGIC.len() as u64 + 8);
    let (count, mut entries, mut end) = (all.number(next - 8, 8)?, Vec::new(), 0);
    check_count(count as usize)?;
    for _ in 0..count {
        let (offset, id) = (all.number(next, 8)?, all.range(next + 24, all.number(next + 16, 8)?)?);
        let image = all.range(offset, all.number(next + 8, 8)?)?;
        let range = offset as usize..offset as usize + image.len();
        (next, end) = (next + 24 + id.len() as u64, end.max(range.end));
        entries.extend(target(id, image)?.map(|target| (target, range)));
    }
    if entries.iter().map(|(_, range)| range.len()).sum::<usize>() > end {
        return Err(damaged("the entries of an offload bundle overlap"));
    }
    Ok((entries, end.max(next as usize)))
}

/// The target of the entry `KIND-ARCH-VENDOR-SYSTEM-[ENVIRONMENT-]TARGET`; `None` if it is the host's, or is empty.
pub(super) fn target(id: &[u8], image: &[u8]) -> Result<Option<Target>, Error> {
    let id = str::from_utf8(id).ok().filter(|id| id.len() <= LONGEST_ID && !id.contains('\0'));
    let (kind, triple) = id.and_then(|id| id.split_once('-')).ok_or_else(|| damaged("an entry's name is not valid"))?;
    let architecture = architecture_in(triple).unwrap_or(triple.trim_end_matches('-'));
    Ok((kind != "host" && !image.is_empty()).then(|| target_of(architecture, image)))
}

/// The compressed bundle at the start of `bytes`, and its length.
fn compressed<'a>(bytes: &'a [u8], budget: &mut Budget) -> Result<(Module<'a>, usize), Error> {
    let all = Reader(bytes);
    let (length, size, hash) = match all.number(4, 2)? {
        1 => (None, all.number(8, 4)?, 12),
        2 => (Some(all.number(8, 4)?), all.number(12, 4)?, 16),
        3 => (Some(all.number(8, 8)?), all.number(16, 8)?, 24),
        version => return Err(unknown_version("compressed offload bundle", version)),
    };
    let (hash, start) = (all.range(hash, 8)?, hash + 8);
    let method = match all.number(6, 2)? {
        0 => Method::Zlib,
        1 => Method::Zstd,
        other => return Err(damaged(format!("compression method {other} is not known"))),
    };
    // Version 1 does not record its length, so the stream itself must tell where it ends.
    let rest = &bytes[start as usize..];
    let stream = match (length, method) {
        (Some(length), _) => all.range(start, length.wrapping_sub(start))?,
        (None, Method::Zlib) => rest,
        (None, _) => {
            &rest[..zstd::zstd_safe::find_frame_compressed_size(rest).map_err(|_| damaged("its zstd frame"))?]
        }
    };
    let packed = Packed::new(method, stream, size, budget)?;
    let (plain, read) = packed.expand()?;
    let length = length.map_or(start as usize + read, |length| length as usize);
    let images = entries(&plain)?.0.into_iter().map(|(target, range)| {
        let stored_size = (length as u128 * range.len() as u128 / u128::from(size)) as u64;
        Image { target, size: range.len() as u64, stored_size, place: Place::Within(range) }
    });
    Ok((Module { format: Format::Clang, images: images.collect(), envelope: Some(Envelope { packed, hash }) }, length))
}
