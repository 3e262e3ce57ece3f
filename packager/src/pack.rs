//! From images and bundles to one bundle or object.

use std::path::Path;

use rayon::prelude::*;
use unibin_format::{Block, Catalog, Digest, Entry, Extent, Image, Module, encode_tables, layout};

use crate::container::{self, Container};
use crate::files::{self, Scratch};
use crate::image::{self, Binding};
use crate::input::{Input, Labels};
use crate::merge::{Contents, Namespaces, merge};
use crate::{Error, compress::compress, elf_object};

/// Packs `inputs` into `output`: an ELF object if its name ends in `.o`, else a bare bundle.
pub fn pack(inputs: &[Input], output: &Path) -> Result<(), Error> {
    let containers =
        inputs.iter().map(|input| Container::open(&input.path, &input.name)).collect::<Result<Vec<_>, _>>()?;
    let read: Vec<_> = inputs.par_iter().zip(&containers).map(|(input, file)| read_image(input, file)).collect();

    let (mut loose, mut names, mut sources) = (Vec::new(), Vec::new(), Vec::new());
    for ((input, container), image) in inputs.iter().zip(&containers).zip(read) {
        if let Some((catalog, bytes)) = image.map_err(|error| error.within(&input.name))? {
            refuse_overwrite(input, output)?;
            loose.push((sources.len(), bytes));
            names.push(input.name.as_str());
            sources.push(Contents { catalog, stored: Vec::new() });
            continue;
        }
        let bundles = container.bundles()?;
        check_bundles(input, container, bundles.is_empty()).map_err(|error| error.within(&input.name))?;
        container::verify(&bundles)?;
        for found in bundles {
            names.push(found.origin);
            sources.push(found.bundle.into());
        }
    }

    let scratch = Scratch::beside(output)?;
    let spool = scratch.join("blocks");
    let images: Vec<_> = loose.iter().map(|(_, bytes)| *bytes).collect();
    let blocks = compress(&images, &spool).map_err(Error::io("write", output))?;
    let spool = files::map(&spool)?;
    for ((source, _), blocks) in loose.iter().zip(blocks) {
        attach(&mut sources[*source], blocks, &spool);
    }

    let merged =
        merge(&sources, Namespaces::PerModule).map_err(|conflict| conflict.explain(|i| names[i].to_owned()))?;
    let draft = scratch.join("draft");
    if files::has_extension(output, "o") {
        write_object(&merged, &[], &draft)?;
    } else {
        write_bundle(&merged, &draft)?;
    }
    files::publish(&draft, output)
}

/// An output must not replace the only copy of something that it cannot give back as it was.
pub fn refuse_overwrite(input: &Input, output: &Path) -> Result<(), Error> {
    if files::same_file(&input.path, output) {
        return Err(Error::input("the output would replace this input")
            .within(&input.name)
            .help("name another output"));
    }
    Ok(())
}

/// The catalog of a loose image, still without blocks, and its bytes.
fn read_image<'a>(input: &Input, container: &'a Container) -> Result<Option<(Catalog, &'a [u8])>, Error> {
    let Some(bytes) = container.bytes() else { return Ok(None) };
    let Some(found) = image::describe(bytes)? else { return Ok(None) };
    if bytes.len() as u64 > layout::MAX_IMAGE_SIZE {
        let (actual, limit) = (bytes.len() as u64, layout::MAX_IMAGE_SIZE);
        return Err(unibin_format::Error::Limit { what: "the image", actual, limit }.into());
    }
    let labels = &input.labels;
    let entries = found.symbols.into_iter().map(|symbol| Entry {
        name: symbol.name,
        module: 0,
        weak: symbol.binding == Binding::Weak,
        shape: symbol.shape,
        images: vec![0],
    });
    let image = Image {
        module: 0,
        target: labels.refine(found.target)?,
        version: found.version,
        convention: found.convention,
        sha256: unibin_format::digest(bytes),
        extents: Vec::new(),
    };
    let module = Module { name: labels.module.clone().unwrap_or_default(), model: labels.model };
    Ok(Some((
        Catalog { modules: vec![module], images: vec![image], entries: entries.collect(), blocks: Vec::new() },
        bytes,
    )))
}

fn check_bundles(input: &Input, container: &Container, has_none: bool) -> Result<(), Error> {
    if has_none {
        let help = match container.bytes() {
            Some(bytes) if bytes.starts_with(&object::elf::ELFMAG) => {
                "a host image is a shared object whose kernels are written with unibin/kernel.h"
            }
            Some([0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => "if it is PTX in UTF-16, save it as UTF-8",
            _ => "give a cubin, PTX, an AMD code object or a host shared object; `packager compile` takes source",
        };
        Err(Error::input("this is neither an image nor a file that holds a bundle").help(help))
    } else if input.labels != Labels::default() {
        Err(Error::input("labels are for loose images, and this is a bundle")
            .help("label its images when packing them"))
    } else {
        Ok(())
    }
}

/// Gives a loose image the blocks that were made of it.
fn attach<'a>(source: &mut Contents<'a>, blocks: Vec<Block>, spool: &'a [u8]) {
    let extents = blocks.iter().enumerate().map(|(index, block)| Extent { block: index, offset: 0, size: block.size });
    source.catalog.images[0].extents = extents.collect();
    source.stored = blocks.iter().map(|block| &spool[block.offset as usize..][..block.stored_size as usize]).collect();
    source.catalog.blocks = blocks;
}

fn write_bundle(contents: &Contents<'_>, path: &Path) -> Result<(), Error> {
    let tables = encode_tables(&contents.catalog)?;
    files::create(path, |file| [&tables[..]].iter().chain(&contents.stored).try_for_each(|piece| file.write_all(piece)))
}

/// Writes an object at `path`, which is in a scratch folder. See [`elf_object::write`] for `absorbed`.
pub fn write_object(contents: &Contents<'_>, absorbed: &[Digest], path: &Path) -> Result<(), Error> {
    // The ELF writer takes a section as one slice; mapping a file gives one without using the heap.
    let bundle = path.with_extension("bundle");
    write_bundle(contents, &bundle)?;
    let bytes = files::map(&bundle)?;
    std::fs::remove_file(&bundle).map_err(Error::io("remove", &bundle))?;
    elf_object::write(&bytes, absorbed, path)
}
