//! Linking for the CPU as a device.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use object::{Object, ObjectKind};
use unibin_format::x86;
use unibin_packager::{Error, container, files};

use super::Job;
use crate::own_flags::split;

impl Job<'_> {
    /// What the device code does not define comes from the libraries of the host link, as with LLVM's wrapper.
    pub(super) fn cpu(&mut self) -> Result<(), Error> {
        let (line, image) = (self.link.line, self.file("image"));
        let mut flags = vec![OsString::from("--as-needed"), "--start-group".into()];
        flags.extend(line.offload.linker_flags.iter().filter_map(|flag| for_cpu(flag)).map(OsStr::to_owned));
        for path in self.link.inputs {
            flags.extend(self.as_library(path)?);
        }
        flags.extend(["-lm".into(), "--end-group".into()]);
        flags.extend(line.values(&["-rpath", "--rpath"]).flat_map(|folder| ["-rpath".into(), folder.into()]));

        let mut link = Command::new(&self.link.tools.clang);
        link.args(["-O2", "-fPIC", "-w", "-shared", "-nodefaultlibs", "-Wl,-Bsymbolic,-z,defs,-z,noseparate-code"]);
        link.args(self.plan.units.iter().map(|(_, unit)| &unit.path));
        link.arg("-xc").arg(self.source("cpu.c", include_str!("cpu.c"))?).arg("-o").arg(&image);
        link.args(line.has(&["-s", "--strip-all"]).then_some("-s"));
        link.args(flags.iter().flat_map(|flag| ["-Xlinker".as_ref(), flag.as_os_str()]));
        self.execute(link)?;
        self.keep(image);
        Ok(())
    }

    /// The linker's words for a file of the host link; none unless it is a library.
    fn as_library(&self, path: &Path) -> Result<Vec<OsString>, Error> {
        let bytes = files::map(path)?;
        let is_shared = object::File::parse(&bytes[..]).is_ok_and(|file| file.kind() == ObjectKind::Dynamic);
        // A shared one is named as the program names it, since a library with no soname is recorded that way.
        Ok(if container::is_archive(&bytes) || is_shared && self.link.line.files().any(|(_, word)| word == path) {
            vec![path.into()]
        } else if is_shared {
            let name = ["-l:".as_ref(), path.file_name().unwrap_or_default()].into_iter().collect();
            vec!["-L".into(), Path::new(".").join(path.with_file_name("")).into(), name]
        } else {
            Vec::new()
        })
    }
}

/// What `-Xoffload-linker` has given, if it is for every target or for this one.
fn for_cpu(flag: &OsStr) -> Option<&OsStr> {
    match split(flag) {
        (name, _) if name.starts_with('-') => Some(flag),
        (triple, value) => value.filter(|_| x86::is_triple(triple)),
    }
}
