//! Linking for the CPU as a device.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use memchr::memmem;
use object::{Object, ObjectKind};
use unibin_format::openmp::{REGION_PREFIX, SPREADER_PREFIX};
use unibin_format::{CpuLevel, x86};
use unibin_packager::{Error, container, files};

use super::Job;
use crate::own_flags::split;

/// What clang adds to a function's name for the body of a construct in it.
const OUTLINED: &str = ".omp_outlined";

impl Job<'_> {
    /// What the device code does not define comes from the libraries of the host link, as with LLVM's wrapper.
    pub(super) fn cpu(&mut self, level: CpuLevel) -> Result<(), Error> {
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
        link.arg(format!("-DUNIBIN_LEVEL={}", level.number()))
            .args(self.plan.is_in_place.then_some("-DUNIBIN_IN_PLACE"));
        let spreaders = if self.plan.is_in_place { self.spreaders()? } else { String::new() };
        link.args(self.plan.is_in_place.then_some("-Wl,--wrap=__kmpc_push_num_teams"));
        link.arg("-xc")
            .arg(self.source("cpu.c", &(include_str!("cpu.c").to_owned() + &spreaders))?)
            .arg("-o")
            .arg(&image);
        link.args(line.has(&["-s", "--strip-all"]).then_some("-s"));
        link.args(flags.iter().flat_map(|flag| ["-Xlinker".as_ref(), flag.as_os_str()]));
        self.execute(link)?;
        self.keep(image);
        Ok(())
    }

    /// A line of C for each region that has teams, and no `parallel` in them. clang's names for its parts tell which.
    fn spreaders(&self) -> Result<String, Error> {
        let mut is_nested = BTreeMap::<_, bool>::new();
        for (_, unit) in &self.plan.units {
            let bytes = files::map(&unit.path)?;
            let starts: Vec<_> = memmem::find_iter(&bytes, REGION_PREFIX).collect();
            for (&start, &end) in starts.iter().zip(starts.iter().skip(1).chain([&bytes.len()])) {
                // Such as REGION.omp_outlined.omp_outlined. In bitcode nothing marks the end of a name.
                let symbol = bytes[start..end].split(|&byte| byte == 0).next().unwrap_or_default();
                let symbol = String::from_utf8_lossy(symbol).replace("_debug__", "");
                let Some((region, rest)) = symbol.split_once(OUTLINED) else { continue };
                *is_nested.entry(region.to_owned()).or_default() |= rest.starts_with(OUTLINED);
            }
        }
        let flat = is_nested.iter().filter(|&(region, &is_nested)| !is_nested && self.link.wanted.contains(region));
        let line = |(number, (region, _)): (usize, (&String, _))| {
            let escaped: String = region.bytes().map(|byte| format!("\\{byte:03o}")).collect();
            format!("SPREADER({number}, \"{SPREADER_PREFIX}{escaped}\")\n")
        };
        Ok(flat.enumerate().map(line).collect())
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
