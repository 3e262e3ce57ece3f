//! Cutting a bundle down to the images that some devices need.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use object::{Object, ObjectSection};
use unibin_format::{Catalog, Target};

use crate::compress::{self, Effort};
use crate::container::{self, Container, Program};
use crate::files::{self, Scratch};
use crate::inventory::{self, Inventory};
use crate::machine::{self, Named};
use crate::merge::{self, Contents, Namespaces};
use crate::{Error, pack, shrink, table};

/// What pruning has done.
pub struct Outcome {
    /// The number of images after, and before.
    pub images: [usize; 2],
    /// The file's size after, and before.
    pub sizes: [u64; 2],
    /// Which kernels the devices cannot run.
    pub warnings: Vec<String>,
}

/// Writes `file` to `output` with only what the comma-separated devices in `lists` need.
pub fn prune(file: &Path, lists: &[String], output: &Path, effort: Option<Effort>) -> Result<Outcome, Error> {
    let container = Container::open(file, &file.display().to_string())?;
    let within = |error: Error| error.within(container.name());
    let inventories = Inventory::required(&container)?;
    let bytes = container.bytes().filter(|_| inventories.iter().any(|inventory| inventory.bundle().is_some()));
    let bytes = bytes.ok_or_else(|| {
        within(Error::input("only a unibin bundle, a packed object or a program linked with one can be pruned"))
            .help("prune the program that it goes into; or make a bundle of it with `packager pack`")
    })?;
    let bundles = container.bundles()?;
    let (program, is_object) = (Program::parse(bytes)?, bytes.starts_with(&object::elf::ELFMAG));
    if program.is_none() && is_object && !is_packed_object(bytes)? {
        return Err(within(Error::input("this object has host code too")).help("prune the program that it goes into"));
    }
    container::verify(&bundles)?;

    let sources: Vec<Contents<'_>> = bundles.iter().map(|found| found.bundle.clone().into()).collect();
    let whole = match &sources[..] {
        [only] => only.clone(),
        _ => merge::merge(&sources, Namespaces::PerModule)
            .map_err(|conflict| conflict.explain(|_| container.name().into()))?,
    };
    let (kept, warnings) = choose(&whole.catalog, lists).map_err(within)?;
    let pruned = keep(&whole, &kept, effort.is_some());

    let scratch = Scratch::beside(output)?;
    let own: Vec<_> = bundles.iter().map(Inventory::of_bundle).collect();
    let (spool, bundle) = (inventory::spool(&own, &pruned.catalog, &scratch)?, scratch.join("pruned"));
    let effort = effort.unwrap_or(Effort::of(&whole.catalog.blocks));
    compress::complete(&pruned, &spool.images().collect(), effort, &scratch, |all| pack::write(all, None, &bundle))?;

    let draft = scratch.join("draft");
    let written = match program {
        Some(program) => shrink::replace_bundle(bytes, &program, &files::map(&bundle)?, &draft).map(|()| &draft),
        None if is_object || files::has_extension(output, "o") => {
            crate::elf_object::write(&files::map(&bundle)?, &[], &draft).map(|()| &draft)
        }
        None => Ok(&bundle),
    };
    let written = written.map_err(within)?;
    let size = files::map(written)?.len() as u64;
    std::fs::metadata(file)
        .and_then(|old| std::fs::set_permissions(written, old.permissions()))
        .map_err(Error::io("write", output))?;
    files::publish(written, output)?;
    Ok(Outcome { images: [kept.len(), whole.catalog.images.len()], sizes: [size, bytes.len() as u64], warnings })
}

/// Whether all that an object would add to a program is ours.
fn is_packed_object(bytes: &[u8]) -> Result<bool, Error> {
    let file = object::File::parse(bytes)?;
    let is_ours = |name: &str| {
        name.ends_with(".unibin") || name.starts_with(".note") || name.ends_with("tab") || name == ".group"
    };
    Ok(file.sections().all(|section| section.size() == 0 || section.name().is_ok_and(is_ours)))
}

/// The images to keep, and warnings of what the devices cannot run.
fn choose(catalog: &Catalog, lists: &[String]) -> Result<(BTreeSet<usize>, Vec<String>), Error> {
    let (mut kept, mut devices, mut warnings) = (BTreeSet::new(), Vec::new(), Vec::new());
    for word in machine::words(lists) {
        let of_kind = |index: &usize| catalog.images[*index].target.kind().eq_ignore_ascii_case(word.trim());
        match word.trim().to_ascii_lowercase().as_str() {
            "host" | "ptx" => kept.extend((0..catalog.images.len()).filter(of_kind)),
            lower if lower.starts_with("compute_") => {
                let target: Target = lower.parse()?;
                kept.extend((0..catalog.images.len()).filter(|&index| catalog.images[index].target == target));
            }
            _ => devices.extend(machine::named(&[word.to_owned()], None)?),
        }
    }
    // A module's globals, or even its being loaded, may matter though it has no kernel.
    let mut modules = vec![Vec::new(); catalog.modules.len()];
    catalog.images.iter().enumerate().for_each(|(index, image)| modules[image.module].push(index));
    catalog.entries.iter().for_each(|entry| modules[entry.module].clear());
    let best = |device: &Named, images: &[usize]| -> Vec<usize> {
        let pick = |setting: Named| setting.best(images.iter().map(|&index| (index, &catalog.images[index])));
        device.settings().into_iter().filter_map(pick).map(|(index, _)| index).collect()
    };
    for device in &devices {
        let needs = catalog.entries.iter().map(|entry| &entry.images).chain(&modules);
        kept.extend(needs.flat_map(|images| best(device, images)));
        let mut lacking = Vec::new();
        for (&(_, name), images) in &catalog.images_by_kernel() {
            if best(device, images).is_empty() {
                kept.extend(
                    images.iter().copied().filter(|&index| matches!(catalog.images[index].target, Target::Host(_))),
                );
                lacking.push(name);
            }
        }
        if !lacking.is_empty() {
            warnings
                .push(format!("{device} has no image of {}; any for the host is kept", table::some_names(&lacking)));
        }
    }
    if kept.is_empty() {
        let targets: BTreeSet<_> = catalog.images.iter().map(|image| &image.target).collect();
        return Err(
            Error::input("none of its images suits these devices").help(format!("it has {}", table::commas(targets)))
        );
    }
    Ok((kept, warnings))
}

/// `whole` with only the images `kept`. Those that shared a block with another, or `all`, are left to be compressed.
fn keep<'a>(whole: &Contents<'a>, kept: &BTreeSet<usize>, all: bool) -> Contents<'a> {
    let (catalog, mut pruned) = (&whole.catalog, whole.clone());
    let dropped =
        (0..catalog.images.len()).filter(|index| !kept.contains(index)).flat_map(|i| &catalog.images[i].extents);
    let spoilt: BTreeSet<_> = dropped.filter(|extent| catalog.is_partial(extent)).map(|extent| extent.block).collect();
    pruned.catalog.images = kept.iter().map(|&index| catalog.images[index].clone()).collect();
    for image in &mut pruned.catalog.images {
        if all || image.extents.iter().any(|extent| spoilt.contains(&extent.block)) {
            image.extents.clear();
        }
    }
    // A kernel that has lost every image keeps its entry, so that programs which name it still link.
    let places: HashMap<_, _> = kept.iter().zip(0..).collect();

    for entry in &mut pruned.catalog.entries {
        entry.images = entry.images.iter().filter_map(|image| places.get(image).copied()).collect();
    }
    pruned
}
