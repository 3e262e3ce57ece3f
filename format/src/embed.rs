//! The names and notes by which a bundle, its kernels and the loader are found in an ELF file.

/// The section that holds bundles in an object file.
pub const SECTION: &str = ".lrodata.unibin";
/// The section that holds the notes in an object file.
pub const NOTE_SECTION: &str = ".note.unibin";
/// The owner of our notes, padded as it is stored.
pub const NOTE_OWNER: &[u8; 8] = b"unibin\0\0";
/// The length of the owner with its terminator.
pub const NOTE_OWNER_SIZE: u32 = 7;
/// The type of the note that points to a bundle. `readelf` takes low numbers for other owners' types.
pub const NOTE_BUNDLE: u32 = 0x5542_0001;
/// The type of the note that marks a copy of the loader.
pub const NOTE_LOADER: u32 = 0x5542_0002;
/// What the start of a bundle's checksum follows in the signature of its COMDAT group.
pub const BUNDLE_SYMBOL_PREFIX: &str = "unibin_bundle_";
/// What a kernel's name follows in the symbol of its handle.
pub const KERNEL_SYMBOL_PREFIX: &str = "unibin_kernel_";
/// What a kernel's name follows in the symbol of its trampoline in a host image.
pub const TRAMPOLINE_PREFIX: &str = "__unibin_entry_";
/// What a kernel's name follows in the symbol of its parameter list in a host image.
pub const PARAMETERS_PREFIX: &str = "__unibin_params_";
/// The symbol that holds a host image's interface version and CPU level.
pub const HOST_IMAGE_SYMBOL: &str = "__unibin_host_image";
/// The interface version of host images.
pub const HOST_IMAGE_VERSION: u32 = 1;
/// The global that the loader writes the device environment to. Images built with `unibin/kernel.h` have it.
pub const ENVIRONMENT_SYMBOL: &str = "__unibin_environment";

/// One of our notes, with its distances turned into addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    /// The file carries a bundle.
    Bundle {
        /// Where it starts.
        address: u64,
        /// Its length.
        size: u64,
        /// A writable word, zero until the loader has seen this copy of the file.
        mark: u64,
    },
    /// The file carries a copy of the loader.
    Loader {
        /// A writable word: zero, or the function table of the copy that serves the process.
        slot: u64,
    },
}

/// Our notes in a `PT_NOTE` segment that lies at `address`.
///
/// mold puts notes of 4-byte and 8-byte alignment in one segment, so this ignores the segment's alignment and takes
/// any 4-byte word of zeros between notes as padding. gold may cover one note with two segments: see [`without_repeats`].
pub fn notes(segment: &[u8], address: u64) -> impl Iterator<Item = Note> {
    let u32_at = |at: usize| Some(u32::from_le_bytes(*segment.get(at..)?.first_chunk()?));
    let u64_at = |at: usize| Some(u64::from_le_bytes(*segment.get(at..)?.first_chunk()?));
    let pointer_at = move |at: usize| Some(address.wrapping_add(at as u64).wrapping_add(u64_at(at)?));
    let mut next = 0;
    std::iter::from_fn(move || {
        loop {
            let start = next;
            let owner_size = u32_at(start)?;
            if owner_size == 0 {
                next += 4;
                continue;
            }
            let (size, kind) = (u32_at(start + 4)? as usize, u32_at(start + 8)?);
            let body = start + 12 + (owner_size as usize).next_multiple_of(4);
            next = body + size.next_multiple_of(4);
            let ours = segment.get(start + 12..body)? == NOTE_OWNER;
            match kind {
                NOTE_BUNDLE if ours && size >= 24 => {
                    let (address, size, mark) = (pointer_at(body)?, u64_at(body + 8)?, pointer_at(body + 16)?);
                    return Some(Note::Bundle { address, size, mark });
                }
                NOTE_LOADER if ours && size >= 8 => return Some(Note::Loader { slot: pointer_at(body)? }),
                _ => {}
            }
        }
    })
}

/// Each of a file's notes once, in the order of their addresses.
pub fn without_repeats(mut notes: Vec<Note>) -> Vec<Note> {
    crate::compact_sort(&mut notes, |note| *note);
    notes.dedup();
    notes
}
