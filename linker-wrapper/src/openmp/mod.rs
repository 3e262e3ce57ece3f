//! Programs with `#pragma omp target`: the wrapper does the work of clang-linker-wrapper.
//!
//! clang keeps each object's device code in a section that the host link drops. So the host is linked first. That tells
//! which files the linker read and which regions the program has. From those the device code is linked for each target,
//! and packed into one more object for the host link.

pub mod driver;
mod host;
pub mod level;
mod linking;
mod main_thread;
mod objects;
mod select;
mod twins;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use unibin_format::openmp::REGION_PREFIX;
use unibin_packager::build_record::{self, BuildRecord};
use unibin_packager::files::{self, Scratch};
use unibin_packager::tools::{self, Tools};
use unibin_packager::{Error, elf_object, pack};

use crate::line::Line;
pub use host::{is_needed_by, is_needed_by_failure};

/// The C functions that such a program calls, as an object.
pub const ENTRY_POINTS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/openmp.o"));

/// What every link that has [`ENTRY_POINTS`] is given.
pub fn linker_flags(line: &Line) -> Vec<OsString> {
    let allocators =
        ["alloc", "free"].map(|verb| ["device", "host", "shared"].map(|kind| format!("llvm_omp_target_{verb}_{kind}")));
    let for_libomp = allocators.as_flattened().iter().map(String::as_str).chain(["__tgt_get_num_devices"]);
    let mut flags: Vec<_> = for_libomp.map(|name| format!("--export-dynamic-symbol={name}")).collect();
    // The table of regions is a section that nothing but its bounds refer to, and lld collects those unasked.
    if line.uses_lld() || line.collects_bounded_sections() {
        flags.extend(["-z", "nostart-stop-gc"].map(String::from));
    }
    flags.into_iter().map(OsString::from).collect()
}

/// The clang that has called us, or that we stand in front of, since its libraries match its bitcode.
fn own_clang(line: &Line) -> Result<PathBuf, Error> {
    let parent = std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok();
    let is_clang = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"clang"));
    which::which(&line.program).ok().into_iter().chain(parent).find(is_clang).map_or_else(tools::find_clang, Ok)
}

/// What comes of trying to link the device code.
pub enum Images {
    /// The objects to add to the link, and what to warn of.
    Linked(Vec<PathBuf>, Vec<String>),
    /// The host must first be linked again, with a changed copy in the place of each of these inputs.
    NeedCopies(Vec<(PathBuf, PathBuf)>),
}

/// Links the device code that belongs to the program `draft`, whose linker wrote `dependencies` and was given `copies`.
pub fn link_images(
    line: &Line,
    draft: &Path,
    dependencies: &Path,
    copies: &[(PathBuf, PathBuf)],
    scratch: &Scratch,
) -> Result<Images, Error> {
    let mut tools = Tools::of(own_clang(line)?);
    let inputs = host::inputs(dependencies, copies, scratch)?;
    let containers = objects::open(&inputs, copies)?;
    let objects = objects::read(&containers, &tools, scratch)?;
    let wanted = host::declared_names(draft).map_err(|error| error.within(line.output().display()))?;
    if copies.is_empty() {
        let copies = twins::rename(&twins::find(&objects, &wanted), &inputs, &containers, &tools, scratch)?;
        if !copies.is_empty() {
            return Ok(Images::NeedCopies(copies));
        }
    }
    twins::refuse(&objects, &wanted)?;
    let (plans, mut warnings) = select::plan(&objects, &wanted, &tools)?;
    if plans.is_empty() {
        return Ok(Images::Linked(Vec::new(), warnings));
    }
    tools.find_assemblers(plans.iter().map(|plan| &plan.target), line.offload.cuda_path.as_deref())?;

    let link = linking::Link { line, tools: &tools, scratch, wanted: &wanted, inputs: &inputs };
    let linked: Vec<_> = plans.par_iter().with_max_len(1).map(|plan| link.run(plan)).collect();
    let mut images = Vec::new();
    for result in linked {
        let linked = result?;
        images.extend(linked.images);
        warnings.extend(linked.warnings.into_iter().filter(|warning| !warnings.contains(warning)).collect::<Vec<_>>());
    }
    let object = scratch.join("regions.o");
    pack::pack(&images, &object, None)?;
    Ok(Images::Linked(vec![object, markings(draft, &wanted, scratch)?], warnings))
}

/// An object that keeps the level of the host's code on record, and each private region's identity to this file.
fn markings(draft: &Path, wanted: &BTreeSet<String>, scratch: &Scratch) -> Result<PathBuf, Error> {
    let (path, level) =
        (scratch.join("markings.o"), build_record::host_level(&object::File::parse(&files::map(draft)?[..])?));
    let record = level.map(|host_level| BuildRecord { host_level, is_in_place: false });
    let private = wanted.iter().filter(|name| name.starts_with(REGION_PREFIX) && twins::may_be_private(name));
    elf_object::write_markings(record, private.map(|region| format!(".{region}.region_id")), &path).map(|()| path)
}
