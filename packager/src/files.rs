//! Reading inputs without copying them, and replacing outputs in one step.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use memmap2::Mmap;
use tempfile::TempDir;

use crate::{Error, interrupt};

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

/// A folder for intermediate files, removed on drop and on an interrupt.
pub struct Scratch(TempDir);

impl Scratch {
    /// Makes one on the file system of `output`, so that a draft can be renamed to it.
    pub fn beside(output: &Path) -> Result<Self, Error> {
        let parent = if is_special(output) { std::env::temp_dir() } else { folder_of(output).to_owned() };
        Self::within(&parent)
    }

    /// Makes one in `parent`.
    pub fn within(parent: &Path) -> Result<Self, Error> {
        let mut live = interrupt::live();
        // Canonical, so that a tool which tidies the paths that it is given prints this one unchanged.
        let folder =
            parent.canonicalize().and_then(|parent| tempfile::Builder::new().prefix(".unibin-").tempdir_in(parent));
        let folder = folder.map_err(|error| {
            // The error's own text would name the scratch folder.
            Error::io("write in the folder", parent)(error.kind().into())
                .help("name an output in a folder that exists and can be written")
        })?;
        live.folders.push(folder.path().to_owned());
        Ok(Self(folder))
    }

    /// The path of a file in it.
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Its own name, which no other path contains.
    pub fn name(&self) -> &str {
        self.0.path().file_name().and_then(|name| name.to_str()).expect("the name is made of ASCII letters")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut live = interrupt::live();
        // Removed under the lock: an interrupt must find the folder either listed or gone.
        let _ = fs::remove_dir_all(self.0.path());
        live.folders.retain(|folder| folder != self.0.path());
    }
}

/// What tells one writing of a regular file from the next; `None` if there is no such file.
pub(crate) type Stamp = Option<(u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}

pub(crate) fn remove_if_changed(path: &Path, before: Stamp) {
    if stamp(path).is_some() && stamp(path) != before {
        let _ = fs::remove_file(path);
    }
}

/// An output that another program writes in place. Whatever that writes is removed on drop and on an interrupt, unless
/// it is kept.
pub struct Provisional(PathBuf, Stamp);

impl Provisional {
    /// Notes what is at `path` now.
    pub fn new(path: &Path) -> Self {
        let before = stamp(path);
        interrupt::live().outputs.push((path.to_owned(), before));
        Self(path.to_owned(), before)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether the file has been written since.
    pub fn is_written(&self) -> bool {
        stamp(&self.0) != self.1
    }

    /// Lets the file stand as it is now.
    pub fn keep(mut self) {
        self.1 = stamp(&self.0);
    }
}

impl Drop for Provisional {
    fn drop(&mut self) {
        let mut live = interrupt::live();
        remove_if_changed(&self.0, self.1);
        live.outputs.retain(|(path, _)| *path != self.0);
    }
}

/// An output as it was before another program ran. Linkers and compiler drivers remove theirs when they fail.
pub struct Old<'a>(&'a Path, Option<(File, SystemTime)>);

impl<'a> Old<'a> {
    /// Holds on to the regular file at `path`, if there is one.
    pub fn of(path: &'a Path) -> Self {
        let open = || File::open(path).and_then(|file| file.metadata()?.modified().map(|date| (file, date))).ok();
        Self(path, stamp(path).and_then(|_| open()))
    }

    /// Puts it back, with its date, if its path is free and it was not written to before it was removed.
    pub fn restore_if_removed(self) -> Result<(), Error> {
        let Self(path, Some((mut old, date))) = self else { return Ok(()) };
        let metadata = old.metadata().map_err(Error::io("read", path))?;
        if path.exists() || metadata.modified().ok() != Some(date) {
            return Ok(());
        }
        let scratch = Scratch::beside(path)?;
        let copied = File::create(scratch.join("old")).and_then(|mut copy| {
            io::copy(&mut old, &mut copy)?;
            copy.set_permissions(metadata.permissions()).and_then(|()| copy.set_modified(date))
        });
        copied.map_err(Error::io("write", path)).and_then(|()| publish(&scratch.join("old"), path))
    }
}
