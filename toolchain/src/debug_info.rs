//! Keeping an image's debug information, dropping it, or putting it aside.

use std::path::{Path, PathBuf};

use object::Object;
use unibin_common::{Error, files};

use crate::Workbench;

/// What becomes of the debug information in CPU and AMD images. NVIDIA's have none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DebugInfo {
    /// It ships with the image.
    #[default]
    Keep,
    /// It is thrown away.
    Drop,
    /// It goes into this folder, where debuggers find it by the image's build ID.
    Split(PathBuf),
}

impl DebugInfo {
    pub(crate) fn apply(&self, image: &Path, bench: &Workbench<'_>) -> Result<(), Error> {
        if *self == Self::Keep {
            return Ok(());
        }
        let objcopy = |flag: &str, to: &Path| {
            let mut objcopy = bench.tools.llvm("llvm-objcopy")?;
            objcopy.arg(flag).arg(image).arg(to);
            bench.run(objcopy, "the debug information cannot be taken out of an image")
        };
        let bytes = files::map(image)?;
        let file = object::File::parse(&bytes[..])?;
        if let (Self::Split(folder), Some([first, rest @ ..]), true) =
            (self, file.build_id()?, file.has_debug_symbols())
        {
            let folder = folder.join(format!(".build-id/{first:02x}"));
            std::fs::create_dir_all(&folder).map_err(Error::io("make the folder", &folder))?;
            objcopy("--only-keep-debug", &folder.join(hex::encode(rest)).with_extension("debug"))?;
        }
        objcopy("--strip-debug", image)
    }
}
