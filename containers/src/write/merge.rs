//! Making one catalog out of many: dropping repeats, grouping images into modules, and refusing contradictions.
//!
//! Payloads are never decoded, and the result does not depend on the order of the sources.

use std::collections::BTreeMap;
use std::collections::hash_map::{self, HashMap};

use unibin_format::{Bundle, Catalog, Entry, Extent, Image, Model, Module, Shape};

use unibin_common::Error;
use unibin_common::ErrorKind;
use unibin_common::table;

/// A catalog with its stored blocks. An image that is yet to be compressed has no extents.
#[derive(Clone, Default)]
pub struct Contents<'a> {
    /// The tables. Block offsets are set only in the result of [`merge`].
    pub catalog: Catalog,
    /// The bytes of each block.
    pub stored: Vec<&'a [u8]>,
}

impl<'a> From<Bundle<'a>> for Contents<'a> {
    fn from(bundle: Bundle<'a>) -> Self {
        Self {
            stored: bundle.catalog.blocks.iter().map(|block| bundle.stored(block)).collect(),
            catalog: bundle.catalog,
        }
    }
}

impl Contents<'_> {
    /// With only the blocks that its images use, end to end in the order of their first use.
    pub(crate) fn tidied(mut self) -> Self {
        let (mut images, mut blocks, mut copied) =
            (std::mem::take(&mut self.catalog.images), Self::default(), HashMap::new());
        for extent in images.iter_mut().flat_map(|image| &mut image.extents) {
            extent.block = copy_block(&mut blocks, &mut copied, std::slice::from_ref(&self), 0, extent.block);
        }
        Self { catalog: Catalog { images, blocks: blocks.catalog.blocks, ..self.catalog }, stored: blocks.stored }
    }
}

/// Whether modules with different `module=` labels may define kernels of the same name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Namespaces {
    /// They may: whoever packs them has asked to keep them apart.
    PerModule,
    /// They may not: in a link, one symbol stands for each name.
    One,
}

/// Two definitions that cannot both stand.
#[derive(Debug)]
pub struct Conflict {
    cause: String,
    /// For each side, its source and what it has.
    sides: [(usize, String); 2],
    help: &'static str,
}

impl Conflict {
    /// The error, given a name for each source.
    pub fn explain(self, mut name_of: impl FnMut(usize) -> String) -> Error {
        let rows = self.sides.map(|(source, has)| [name_of(source), has]);
        Error::new(ErrorKind::Conflict, self.cause).details(table::columns(rows)).help(self.help)
    }
}

/// An image of one of the sources.
struct Item<'a> {
    source: usize,
    module: &'a Module,
    image: &'a Image,
    entries: Vec<&'a Entry>,
    stored_size: u64,
}

impl Item<'_> {
    fn identity(&self) -> impl Ord + '_ {
        (self.module, &self.image.target, &self.image.sha256)
    }
}

/// Merges `sources`.
pub fn merge<'a>(sources: &[Contents<'a>], namespaces: Namespaces) -> Result<Contents<'a>, Conflict> {
    let mut items = items(sources);
    items.sort_by(|a, b| (a.identity(), a.stored_size).cmp(&(b.identity(), b.stored_size)));
    check_kernels(&items, namespaces)?;
    let mut merged = Contents::default();
    let mut copied_blocks = HashMap::new();
    for mut group in group(&items) {
        group.dedup_by(|a, b| a.identity() == b.identity());
        let module = merged.catalog.modules.len();
        merged.catalog.modules.push(group[0].module.clone());
        merged.catalog.entries.extend(entries(&group, module, merged.catalog.images.len())?);
        for item in group {
            let extents = item.image.extents.iter().map(|extent| {
                let block = copy_block(&mut merged, &mut copied_blocks, sources, item.source, extent.block);
                Extent { block, ..*extent }
            });
            let image = Image { module, extents: extents.collect(), ..item.image.clone() };
            merged.catalog.images.push(image);
        }
    }
    merged.catalog.entries.sort_by(|a, b| (&a.name, a.module).cmp(&(&b.name, b.module)));
    Ok(merged)
}

fn items<'a>(sources: &'a [Contents<'_>]) -> Vec<Item<'a>> {
    let mut items = Vec::new();
    for (source, Contents { catalog, .. }) in sources.iter().enumerate() {
        let first = items.len();
        items.extend(catalog.images.iter().zip(catalog.stored_sizes()).map(|(image, stored_size)| {
            let module = &catalog.modules[image.module];
            Item { source, module, image, entries: Vec::new(), stored_size }
        }));
        for entry in &catalog.entries {
            entry.images.iter().for_each(|image| items[first + image].entries.push(entry));
        }
    }
    items
}

/// All definitions of a kernel agree on its parameters, and only weak ones repeat for one model, target and dialect.
fn check_kernels(items: &[Item<'_>], namespaces: Namespaces) -> Result<(), Conflict> {
    let (mut first_of_name, mut first_of_target) = (HashMap::new(), HashMap::new());
    for item in items {
        let namespace = if namespaces == Namespaces::PerModule { item.module.name.as_str() } else { "" };
        for &entry in item.entries.iter().filter(|entry| entry.is_kernel()) {
            // What stands together in one source was checked when that was packed.
            let (first, known) = *first_of_name.entry((namespace, &entry.name)).or_insert((item, entry));
            if first.source != item.source {
                check_shapes((first, known), (item, entry))?;
            }
            let key = (namespace, &entry.name, item.module.model, &item.image.target, item.image.dialect());
            let (first, known) = *first_of_target.entry(key).or_insert((item, entry));
            if first.source != item.source && first.identity() != item.identity() && !(known.weak && entry.weak) {
                return Err(Conflict {
                    cause: format!("kernel `{}` is defined twice for {}", entry.name, item.image.target),
                    sides: [(first.source, String::new()), (item.source, String::new())],
                    help: "rename one; or, if both come from one header, define it with UNIBIN_INLINE_KERNEL; \
                           or, if they are variants, label them model=omp and model=acc",
                });
            }
        }
    }
    Ok(())
}

fn check_shapes(a: (&Item<'_>, &Entry), b: (&Item<'_>, &Entry)) -> Result<(), Conflict> {
    let cause = match (&a.1.shape, &b.1.shape) {
        (one, other) if one == other => return Ok(()),
        (Shape::Kernel(_), Shape::Kernel(_)) => format!("the parameters (size@offset) of kernel `{}`", a.1.name),
        _ => format!("global `{}`", a.1.name),
    };
    Err(Conflict {
        cause: format!("two images disagree on {cause}"),
        sides: [a, b].map(|(item, entry)| (item.source, format!("{:<10} {}", item.image.target, entry.shape))),
        help: "build both from the same source, with the same -D flags",
    })
}

/// What makes two images part of one module.
#[derive(PartialEq, Eq, Hash)]
enum Bond<'a> {
    /// They were in one module of one source.
    Source(usize, usize),
    Label(&'a str, Option<Model>),
    Kernel(&'a str, Option<Model>),
    /// Having no kernel that is theirs alone, they define the same names.
    Names(Vec<&'a str>, Option<Model>),
}

fn bonds<'a>(item: &Item<'a>) -> Vec<Bond<'a>> {
    let Module { name, model } = item.module;
    let own_kernels = item.entries.iter().filter(|entry| entry.is_kernel() && !entry.weak);
    let mut bonds: Vec<_> = match name.as_str() {
        "" => own_kernels.map(|entry| Bond::Kernel(&entry.name, *model)).collect(),
        label => vec![Bond::Label(label, *model)],
    };
    if bonds.is_empty() {
        let has_kernels = item.entries.iter().any(|entry| entry.is_kernel());
        let telling = item.entries.iter().filter(|entry| entry.is_kernel() == has_kernels);
        bonds.push(Bond::Names(telling.map(|entry| entry.name.as_str()).collect(), *model));
    }
    bonds.push(Bond::Source(item.source, item.image.module));
    bonds
}

/// The modules, and the items of each, in the order of `items`.
fn group<'a, 'b>(items: &'b [Item<'a>]) -> impl Iterator<Item = Vec<&'b Item<'a>>> {
    // A disjoint-set forest in which each set's root is its first item.
    let mut parents: Vec<_> = (0..items.len()).collect();
    let root = |parents: &mut [usize], mut index: usize| {
        while parents[index] != index {
            parents[index] = parents[parents[index]];
            index = parents[index];
        }
        index
    };
    let mut holders = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        for bond in bonds(item) {
            let (a, b) = (root(&mut parents, index), root(&mut parents, *holders.entry(bond).or_insert(index)));
            parents[a.max(b)] = a.min(b);
        }
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, item) in items.iter().enumerate() {
        groups.entry(root(&mut parents, index)).or_default().push(item);
    }
    groups.into_values()
}

/// The entries of a module whose images are `group`, numbered from `first_image`.
fn entries(group: &[&Item<'_>], module: usize, first_image: usize) -> Result<Vec<Entry>, Conflict> {
    let mut entries = HashMap::<_, (&Item<'_>, Entry)>::new();
    for (image, &item) in (first_image..).zip(group) {
        for &entry in &item.entries {
            match entries.entry(&entry.name) {
                hash_map::Entry::Vacant(slot) => {
                    slot.insert((item, Entry { module, images: vec![image], ..entry.clone() }));
                }
                hash_map::Entry::Occupied(slot) => {
                    let (first, known) = slot.into_mut();
                    check_shapes((first, known), (item, entry))?;
                    known.weak &= entry.weak;
                    known.images.push(image);
                }
            }
        }
    }
    Ok(entries.into_values().map(|(_, entry)| entry).collect())
}

/// Appends a block after its prefixes, unless it is there already. Returns its new index.
fn copy_block<'a>(
    merged: &mut Contents<'a>,
    copied: &mut HashMap<(usize, usize), usize>,
    sources: &[Contents<'a>],
    source: usize,
    block: usize,
) -> usize {
    let Contents { catalog, stored } = &sources[source];
    let chain = std::iter::successors(Some(block), |&index| catalog.blocks[index].prefix);
    let missing: Vec<_> = chain.take_while(|&index| !copied.contains_key(&(source, index))).collect();
    for index in missing.into_iter().rev() {
        let mut copy = catalog.blocks[index];
        copy.prefix = copy.prefix.map(|prefix| copied[&(source, prefix)]);
        copy.offset = merged.catalog.blocks.last().map_or(0, |last| last.offset + last.stored_size);
        copied.insert((source, index), merged.stored.len());
        merged.catalog.blocks.push(copy);
        merged.stored.push(stored[index]);
    }
    copied[&(source, block)]
}
