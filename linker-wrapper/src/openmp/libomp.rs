//! LLVM's libomp, which a program with target regions needs when it is linked and when it runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use unibin_common::Error;
use unibin_common::files::{self, Scratch};
use unibin_format::Host;
use unibin_toolchain::tools;

/// The sonames of Debian's libomp, and of one built from LLVM's source.
const RUN_TIME_NAMES: [&str; 2] = ["libomp.so.5", "libomp.so"];

/// The folder into which `scripts/setup --arm` unpacks the libomp of another host, which Debian cannot install beside
/// the native one. It must be searched first, because lld stops at the first libomp that it finds, even one for the
/// wrong host.
pub fn cross_folder(host: Host) -> Option<PathBuf> {
    let folder = tools::data_folder()?.join(host.facts().triple);
    (host != Host::NATIVE && folder.is_dir()).then_some(folder)
}

/// Returns flags that let the linker find libomp if no other folder has it. Debian can install the link-time files of
/// only one LLVM version's libomp, although every version uses the same library.
pub fn search_flags(clang: &Path, scratch: &Scratch) -> Result<Vec<OsString>, Error> {
    let mut ask = Command::new(clang);
    ask.arg(format!("-print-file-name={}", RUN_TIME_NAMES[0]));
    let (library, alias) = (tools::output(ask)?.unwrap_or_default(), scratch.join("libomp.so"));
    std::os::unix::fs::symlink(library.trim_end(), &alias).map_err(Error::io("write", &alias))?;
    Ok(vec!["-L".into(), scratch.join("").into()])
}

/// Copies the libomp that the linked file `draft` needs into the folder of `output`. `inputs` are the files of its
/// link.
pub fn carry(draft: &Path, inputs: &[PathBuf], output: &Path) -> Result<(), Error> {
    let bytes = files::map(draft)?;
    let needed = goblin::elf::Elf::parse(&bytes).map_err(Error::input)?.libraries;
    let Some(name) = RUN_TIME_NAMES.into_iter().find(|name| needed.contains(name)) else { return Ok(()) };
    let is_it = |path: &&PathBuf| {
        let soname = |bytes: files::Mmap| Some(goblin::elf::Elf::parse(&bytes).ok()?.soname? == name);
        files::map(path).ok().and_then(soname).unwrap_or(false)
    };
    let unknown =
        || Error::input(format!("the linker does not say where it found {name}")).help("copy it beside the program");
    let (library, copy) = (inputs.iter().find(is_it).ok_or_else(unknown)?, output.with_file_name(name));
    if files::same_file(library, &copy) { Ok(()) } else { files::replace(&copy, &files::map(library)?) }
}
