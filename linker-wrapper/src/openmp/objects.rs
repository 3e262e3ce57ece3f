//! Taking the device code out of the objects and archives of a link.

use std::path::{Path, PathBuf};
use std::process::Command;

use memchr::memmem;
use object::{Object as _, ObjectKind, ObjectSection};
use rayon::prelude::*;
use unibin_format::openmp::Layout;
use unibin_format::{CpuLevel, Target, x86};
use unibin_packager::Error;
use unibin_packager::container::Container;
use unibin_packager::files::{self, Scratch};
use unibin_packager::foreign::llvm::{self, BITCODE, Record};
use unibin_packager::tools::{self, Tools};

use super::driver::{AMD, NVIDIA, family};

/// What one source file has for the devices.
pub struct Object {
    /// `a.o`, or `libk.a(a.o)`.
    pub origin: String,
    /// Whether it is in an archive, and so is linked only if it is needed.
    pub is_member: bool,
    /// Whether it has regions or `declare target` globals, which every image must then have.
    pub declares: bool,
    pub units: Vec<Unit>,
}

/// Device code for one target, not yet linked.
pub struct Unit {
    pub target: Target,
    pub is_bitcode: bool,
    /// A file in the scratch folder.
    pub path: PathBuf,
}

pub fn open(inputs: &[PathBuf]) -> Result<Vec<Container>, Error> {
    inputs.iter().map(|path| Container::open(path, &path.display().to_string())).collect()
}

/// The objects that have device code, in the order of the link.
pub fn read(containers: &[Container], tools: &Tools, scratch: &Scratch) -> Result<Vec<Object>, Error> {
    let parts: Vec<_> = containers
        .iter()
        .flat_map(|container| container.parts().map(|(origin, bytes)| (origin, bytes, container.bytes().is_none())))
        .collect();
    let read = |(index, &(origin, bytes, is_member)): (usize, &(&str, &[u8], bool))| {
        let folder = scratch.join(format!("object{index}"));
        let found = match bytes.starts_with(BITCODE) {
            true => compiled(bytes, tools, &folder, scratch)
                .and_then(|object| object.map_or(Ok(None), |o| units(&o, &folder))),
            false => units(bytes, &folder),
        };
        let found = found.map_err(|error| error.within(origin))?;
        Ok(found.map(|(declares, units)| Object { origin: origin.to_owned(), is_member, declares, units }))
    };
    let objects: Vec<Result<_, Error>> = parts.par_iter().enumerate().map(read).collect();
    objects.into_iter().filter_map(Result::transpose).collect()
}

/// With `-flto` an object is bitcode, and has no sections until it has been compiled.
fn compiled(bitcode: &[u8], tools: &Tools, folder: &Path, scratch: &Scratch) -> Result<Option<files::Mmap>, Error> {
    if memmem::find(bitcode, b"llvm.embedded.object").is_none() {
        return Ok(None);
    }
    let (source, object) = (folder.join("host.bc"), folder.join("host.o"));
    files::create(&source, |file| file.write_all(bitcode))?;
    let mut clang = Command::new(&tools.clang);
    clang.args(["-c", "-O0", "-w"]).arg(&source).arg("-o").arg(&object);
    tools::execute(clang, scratch)?.map_err(|text| tools::failure("clang cannot read its bitcode", &text))?;
    files::map(&object).map(Some)
}

/// If `bytes` are an object with device code: whether it declares anything, and that code, written into `folder`.
fn units(bytes: &[u8], folder: &Path) -> Result<Option<(bool, Vec<Unit>)>, Error> {
    let Some(file) = object::File::parse(bytes).ok().filter(|file| file.kind() == ObjectKind::Relocatable) else {
        return Ok(None);
    };
    let mut units = Vec::new();
    for section in file.sections().filter(|section| section.name() == Ok(llvm::SECTION)) {
        for record in llvm::records(section.data()?)? {
            let (target, is_bitcode) = (target_of(&record)?, record.bytes.starts_with(BITCODE));
            let extension = match target {
                _ if is_bitcode => "bc",
                Target::Cubin(_) => "cubin",
                _ => "o",
            };
            let path = folder.join(format!("{}.{extension}", units.len()));
            files::create(&path, |file| file.write_all(record.bytes))?;
            units.push(Unit { target, is_bitcode, path });
        }
    }
    let declares = Layout::ALL.iter().any(|layout| file.section_by_name(layout.section()).is_some());
    Ok((!units.is_empty()).then_some((declares, units)))
}

fn target_of(record: &Record<'_>) -> Result<Target, Error> {
    let Record { triple, architecture, .. } = record;
    if record.language != llvm::OPENMP {
        return Err(Error::input(
            "it has CUDA or HIP code that awaits a device link, and only OpenMP's is linked here",
        )
        .help("compile it with --no-offload-new-driver"));
    }
    match architecture.parse() {
        Ok(target @ Target::Cubin(_)) if family(triple) == family(NVIDIA) => Ok(target),
        Ok(target @ Target::Amd(_)) if family(triple) == family(AMD) => Ok(target),
        _ if x86::is_triple(triple) => Ok(Target::Host(CpuLevel::BASELINE)),
        _ => Err(Error::input(format!("it has device code for `{triple} {architecture}`, which is not supported"))
            .help("name NVIDIA or AMD architectures in --offload-arch, or the CPU as `host`")),
    }
}
