//! Reading inputs without copying them, and replacing outputs in one step.

mod in_place;
mod leftovers;
mod scratch;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub use memmap2::Mmap;

use crate::Error;
pub use in_place::{Old, Provisional};
pub(crate) use leftovers::leftovers;
pub use scratch::Scratch;

/// A file's bytes.
pub fn map(path: &Path) -> Result<Mmap, Error> {
    let failed = Error::io("read", path);
    if !fs::metadata(path).map_err(&failed)?.is_file() {
        return Err(failed(io::Error::other("it is not a regular file")));
    }
    let file = File::open(path).map_err(&failed)?;
    // SAFETY: as for any linker, inputs must not change during the run. Our own outputs never change in place.
    unsafe { Mmap::map(&file) }.map_err(failed)
}

/// Creates a file, and any folder on the way to it.
pub fn create<T>(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> Result<T, Error> {
    let attempt = || {
        fs::create_dir_all(folder_of(path))?;
        let mut writer = BufWriter::new(File::create(path)?);
        let value = fill(&mut writer)?;
        writer.flush().map(|()| value)
    };
    attempt().map_err(Error::io("write", path))
}

/// Replaces `path` with `bytes`.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let scratch = Scratch::beside(path)?;
    let draft = scratch.join("draft");
    create(&draft, |file| file.write_all(bytes))?;
    publish(&draft, path)
}

/// Moves a finished file out of a [`Scratch`] that was made beside `output`.
pub fn publish(draft: &Path, output: &Path) -> Result<(), Error> {
    let moved = if is_special(output) {
        File::open(draft).and_then(|mut draft| io::copy(&mut draft, &mut File::create(output)?)).map(drop)
    } else {
        fs::rename(draft, output)
    };
    moved.map_err(Error::io("write", output))
}

/// Whether two paths lead to one file.
pub fn same_file(a: &Path, b: &Path) -> bool {
    let identity = |path| fs::metadata(path).map(|metadata| (metadata.dev(), metadata.ino())).ok();
    identity(a).is_some() && identity(a) == identity(b)
}

/// Whether `path` has this extension, in any letter case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Something like `/dev/null`, which is written to and never replaced.
pub fn is_special(path: &Path) -> bool {
    // These name a descriptor, whatever that leads to.
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start));
    is_descriptor || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
