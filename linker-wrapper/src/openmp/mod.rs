//! Programs with `#pragma omp target`: the wrapper does the work of clang-linker-wrapper.
//!
//! clang keeps each object's device code in a section that the host link drops. So the host is linked first. That tells
//! which files the linker read and which regions the program has. From those the device code is linked for each target,
//! and packed into one more object for the host link.

mod host;
mod libomp;
mod libraries;
mod objects;
mod select;
mod steps;
mod twins;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use unibin_common::Error;
use unibin_common::files::{self, Scratch};
use unibin_containers::read::build_record::{self, BuildRecord};
use unibin_containers::write::elf_object;
use unibin_containers::write::pack;
use unibin_format::openmp::REGION_PREFIX;
use unibin_toolchain::tools::{self, Tools};

use unibin_containers::read::input::{Input, Labels};
use unibin_format::{Host, Target};
use unibin_toolchain::regions::{Plan, Unit};
use unibin_toolchain::tools::versions::Version;
use unibin_toolchain::{DebugInfo, Workbench};

use crate::line::Line;
use crate::offload_flags;
pub use host::{is_needed_by, is_needed_by_failure};
pub use libomp::cross_folder;
pub use steps::warn_of_steps;

/// Returns the linker flags that every host link of a program with target regions needs.
pub fn linker_flags(line: &Line, scratch: &Scratch) -> Result<Vec<OsString>, Error> {
    let allocators =
        ["alloc", "free"].map(|verb| ["device", "host", "shared"].map(|kind| format!("llvm_omp_target_{verb}_{kind}")));
    let for_libomp = allocators.as_flattened().iter().map(String::as_str).chain(["__tgt_get_num_devices"]);
    let mut flags: Vec<_> = for_libomp.map(|name| format!("--export-dynamic-symbol={name}")).collect();
    // Only its `__start_` and `__stop_` symbols refer to the table of regions, and lld discards such sections by
    // default.
    if line.uses_linker("lld") || line.collects_bounded_sections() {
        flags.extend(["-z", "nostart-stop-gc"].map(String::from));
    }
    flags.extend(["-rpath", "$ORIGIN"].into_iter().filter(|_| line.own.carries_libomp).map(String::from));
    let search =
        if line.host()? == Host::NATIVE { libomp::search_flags(&own_clang(line)?, scratch)? } else { Vec::new() };
    Ok(flags.into_iter().map(OsString::from).chain(search).collect())
}

/// The clang that has called us, or that we stand in front of, since its libraries match its bitcode.
fn own_clang(line: &Line) -> Result<PathBuf, Error> {
    let parent = std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok();
    let is_clang = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"clang"));
    let mut candidates = line.offload.clang.clone().into_iter().chain(which::which(&line.program).ok()).chain(parent);
    candidates.find(is_clang).map_or_else(tools::find_clang, Ok)
}

/// The outcome of [`link_images`].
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
    let mut tools = Tools::of(own_clang(line)?, line.host()?)?;
    Version::for_regions(Some(tools.version), tools.clang.display())?;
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
    if line.own.carries_libomp {
        libomp::carry(draft, &inputs, line.output())?;
    }
    if plans.is_empty() {
        return Ok(Images::Linked(Vec::new(), warnings));
    }
    tools.find_assemblers(plans.iter().map(|plan| &plan.target), line.offload.cuda_path.as_deref())?;

    let bench = Workbench::new(&tools, scratch)?;
    let images = link_each(&plans, line, &wanted, &inputs, &bench)?;
    warnings.extend(bench.finish());
    let object = scratch.join("regions.o");
    pack::pack(&images, &object, None, Some(tools.host))?;
    Ok(Images::Linked(vec![object, markings(draft, &wanted, tools.host, scratch)?], warnings))
}

/// Links for all targets at once.
fn link_each(
    choices: &[select::Choice<'_>],
    line: &Line,
    wanted: &BTreeSet<String>,
    inputs: &[PathBuf],
    bench: &Workbench<'_>,
) -> Result<Vec<Input>, Error> {
    /// The number of files, counted once for each target, from which a link takes seconds.
    const LONG: usize = 40;
    if choices.iter().map(|choice| choice.units.len()).sum::<usize>() >= LONG {
        bench.show_progress();
    }
    let is_stripped = line.own.debug_info == DebugInfo::Keep && line.has(&["-s", "--strip-all", "-S", "--strip-debug"]);
    let has_cpu = choices.iter().any(|choice| matches!(choice.target, Target::Host(_)));
    let cpu_linker_flags = if has_cpu { libraries::cpu_linker_flags(line, inputs)? } else { Vec::new() };
    let link = |select::Choice { target, units, adds_ptx, is_in_place }: &select::Choice<'_>| {
        // A flag such as `-fopenmp-assume-no-thread-state` applies only if every file was compiled with it.
        let flags = units.first().into_iter().flat_map(|(object, _)| &object.library_flags);
        let shared = flags.filter(|flag| units.iter().all(|(object, _)| object.library_flags.contains(flag)));
        let settings: BTreeMap<_, _> = shared.filter_map(|flag| offload_flags::library_setting(flag)).collect();
        let plan = Plan {
            target: target.clone(),
            units: units
                .iter()
                .map(|(object, unit)| Unit { origin: &object.origin, path: &unit.path, is_bitcode: unit.is_bitcode })
                .collect(),
            wanted,
            settings: &Vec::from_iter(settings),
            debug_info: if is_stripped { &DebugInfo::Drop } else { &line.own.debug_info },
            help_for_undefined: &|symbol| libraries::help_for_undefined(symbol, inputs),
            adds_ptx: *adds_ptx,
            ptxas_flags: &line.offload.ptxas_flags,
            toolkit: line.offload.cuda_path.as_deref(),
            is_in_place: *is_in_place,
            cpu_linker_flags: &cpu_linker_flags,
        };
        let (name, labels) =
            (format!("the target regions for {target}"), Labels { module: Some("openmp".into()), ..Labels::default() });
        Ok(Vec::from_iter(plan.link(bench)?.into_iter().map(|path| Input {
            path,
            name: name.clone(),
            labels: labels.clone(),
        })))
    };
    let linked: Vec<Result<_, Error>> = choices.par_iter().with_max_len(1).map(link).collect();
    Ok(linked.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

/// Writes an object that records the CPU level of the host code, and keeps the IDs of private regions from being shared
/// with other programs or libraries. Returns its path.
fn markings(draft: &Path, wanted: &BTreeSet<String>, host: Host, scratch: &Scratch) -> Result<PathBuf, Error> {
    let (path, level) =
        (scratch.join("markings.o"), build_record::host_level(&object::File::parse(&files::map(draft)?[..])?));
    let record = level.map(|host_level| BuildRecord { host_level, is_in_place: false, library_flags: Vec::new() });
    let private = wanted.iter().filter(|name| name.starts_with(REGION_PREFIX) && twins::may_be_private(name));
    elf_object::write_markings(record, private.map(|region| format!(".{region}.region_id")), host, &path).map(|()| path)
}
