//! The numbers of `format-spec.md`: magic, versions, record sizes and limits.

/// The first bytes of a bundle.
pub const MAGIC: [u8; 8] = *b"\x89UNIBIN\n";
/// The format version that this release writes. It reads every minor version of this major version.
pub const VERSION: (u16, u16) = (1, 0);

/// The most that the header and the tables may take up.
pub const MAX_TABLES_SIZE: u64 = 64 << 20;
/// The largest image.
pub const MAX_IMAGE_SIZE: u64 = 4 << 30;
/// The most that a block and its chain of prefixes may decode to. So may all that an image shares with others.
pub const MAX_CHAIN_SIZE: u64 = 64 << 20;
/// The largest parameter buffer of a kernel.
pub const MAX_PARAMETER_BYTES: u64 = 1 << 16;

/// The most that all the images, or all the blocks, of a bundle of `size` bytes may decode to.
pub fn max_decoded_size(size: u64) -> u64 {
    size.saturating_mul(1024).saturating_add(2 * MAX_IMAGE_SIZE)
}

/// The offset of the bundle's size in its header.
pub(crate) const BUNDLE_SIZE: u64 = 24;
pub(crate) const CHECKSUM: std::ops::Range<usize> = 40..72;
pub(crate) const DESCRIPTOR_SIZE: usize = 16;
pub(crate) const HEADER_SIZE: usize = CHECKSUM.end + TABLES.len() * DESCRIPTOR_SIZE;
pub(crate) const NO_PREFIX: u32 = u32::MAX;
pub(crate) const ENTRY_KERNEL: u16 = 1;
pub(crate) const ENTRY_GLOBAL: u16 = 2;
pub(crate) const ENTRY_WEAK: u16 = 1;

/// Each table's name and record size, in the order of the header.
pub(crate) const TABLES: [(&str, usize); 8] = [
    ("module", 12),
    ("image", 60),
    ("extent", 12),
    ("block", 28),
    ("entry", 40),
    ("parameter", 8),
    ("definition", 4),
    ("string", 1),
];

/// The checksum of a bundle's header and tables, which leaves its own field out.
pub(crate) fn checksum(tables: &[u8]) -> crate::Digest {
    use sha2::Digest as _;
    sha2::Sha256::new().chain_update(&tables[..CHECKSUM.start]).chain_update(&tables[CHECKSUM.end..]).finalize().into()
}
