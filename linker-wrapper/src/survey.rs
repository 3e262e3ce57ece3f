//! Telling whether a link has anything to do with us, from its inputs or from its output.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use memchr::memmem;
use object::{Object, ObjectSymbol, archive, elf};
use unibin_format::embed;
use unibin_packager::container::Program;
use unibin_packager::files;

use crate::line::Line;

/// What every symbol of a packed object and of the loader starts with.
const SYMBOL_PREFIX: &[u8] = b"unibin_";

/// A quick guess, which only saves a link: whether a file on the line is, or holds, a packed object.
pub fn inputs_look_packed(line: &Line) -> bool {
    line.files().any(|(_, word)| looks_packed(word.as_ref()).unwrap_or(false))
}

fn looks_packed(path: &Path) -> Option<bool> {
    if !(files::has_extension(path, "o") || files::has_extension(path, "a")) || !path.is_file() {
        return None;
    }
    // An archive's magic, and then the header of its index.
    let (mut file, mut head) = (File::open(path).ok()?, [0; 68]);
    file.read_exact(&mut head).ok()?;
    if head.starts_with(&archive::MAGIC) || head.starts_with(&archive::THIN_MAGIC) {
        let index_size: usize = str::from_utf8(&head[56..66]).ok()?.trim().parse().ok()?;
        return Some(memmem::find(files::map(path).ok()?.get(..head.len() + index_size)?, b"unibin_bundle_").is_some());
    }
    // Few other objects have this OS ABI, so most are passed over without being mapped.
    let worth_a_look = head.starts_with(&elf::ELFMAG) && head[7] == elf::ELFOSABI_GNU.0;
    Some(
        worth_a_look
            && object::File::parse(&files::map(path).ok()?[..]).ok()?.section_by_name(embed::SECTION).is_some(),
    )
}

/// Whether a linked file has a bundle or the loader in it, or is a shared library that calls the loader.
pub fn output_involves_us(path: &Path) -> bool {
    let Ok(bytes) = files::map(path) else { return false };
    let calls_loader = || {
        let file = object::File::parse(&bytes[..]).ok()?;
        let mut undefined = file.dynamic_symbols().filter(|symbol| symbol.is_undefined());
        undefined.find(|symbol| symbol.name_bytes().is_ok_and(|name| name.starts_with(SYMBOL_PREFIX))).map(drop)
    };
    matches!(Program::parse(&bytes), Ok(Some(program)) if !program.notes.is_empty() || calls_loader().is_some())
}

/// Whether a failed link's messages name one of our symbols.
pub fn failure_involves_us(messages: &[u8]) -> bool {
    memmem::find(messages, SYMBOL_PREFIX).is_some()
}
