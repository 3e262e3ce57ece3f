//! `packager list`.

use std::collections::BTreeMap;
use std::io::Write;

use crate::commands::arguments::List;
use anyhow::Result;
use serde_json::{Value, json};
use unibin_common::table;
use unibin_containers::read::container::Container;
use unibin_containers::read::inventory::Inventory;
use unibin_containers::read::needs::Needs;
use unibin_format::{Catalog, Entry, Printable, Shape};

/// A table that is no longer than this is shown without being asked for.
const SHORT: usize = 48;

/// An inventory, with what every row of it repeats.
struct View<'a> {
    inventory: &'a Inventory<'a>,
    catalog: &'a Catalog,
    modules: Vec<&'a str>,
}

impl<'a> View<'a> {
    fn new(inventory: &'a Inventory<'_>) -> Self {
        Self { inventory, catalog: &inventory.catalog, modules: inventory.catalog.module_names() }
    }

    /// The version of a bundle, or the kinds of foreign container.
    fn format(&self) -> String {
        let mut names: Vec<_> =
            (0..self.modules.len()).filter_map(|module| Some(self.inventory.format_of(module)?.name())).collect();
        names.dedup();
        self.inventory
            .bundle()
            .map_or(table::commas(names), |bundle| format!("{}.{}", bundle.version.0, bundle.version.1))
    }

    /// A module that is named after a C++ kernel would fill the line.
    fn module_cells(&self, module: usize) -> [String; 2] {
        let name = Some(self.modules[module]).filter(|name| !name.is_empty()).unwrap_or("-");
        [table::shortened(name, 40), self.catalog.modules[module].model_word()]
    }

    fn image_row(&self, index: usize) -> [String; 7] {
        let (image, [size, stored]) = (&self.catalog.images[index], self.inventory.sizes[index].map(table::size));
        let ([module, model], hash) = (self.module_cells(image.module), hex::encode(&image.sha256[..6]));
        [module, image.target.architecture(), image.target.kind().to_owned(), model, size, stored, hash]
    }

    fn entry_row(&self, entry: &Entry) -> [String; 5] {
        let [module, model] = self.module_cells(entry.module);
        [table::demangled(&entry.name), kind(entry).to_owned(), module, model, entry.shape.to_string()]
    }

    fn image_json(&self, index: usize, bundle: usize) -> Value {
        let (image, [size, stored_size]) = (&self.catalog.images[index], self.inventory.sizes[index]);
        json!({
            "bundle": bundle,
            "module": self.modules[image.module],
            "target": image.target.architecture(),
            "kind": image.target.kind(),
            "model": self.catalog.modules[image.module].model_word(),
            "convention": image.convention.word(),
            "version": image.version,
            "size": size,
            "stored_size": stored_size,
            "sha256": hex::encode(image.sha256),
        })
    }

    fn entry_json(&self, entry: &Entry, bundle: usize, first_image: usize) -> Value {
        let mut value = json!({
            "bundle": bundle,
            "name": entry.name,
            "demangled": table::demangled(&entry.name),
            "kind": kind(entry),
            "module": self.modules[entry.module],
            "model": self.catalog.modules[entry.module].model_word(),
            "weak": entry.weak,
            "images": entry.images.iter().map(|image| first_image + image).collect::<Vec<_>>(),
        });
        match &entry.shape {
            Shape::Global(size) => value["size"] = json!(size),
            Shape::Kernel(list) => {
                value["parameters"] = list.iter().map(|p| json!({"offset": p.offset, "size": p.size})).collect()
            }
        }
        value
    }
}

fn kind(entry: &Entry) -> &'static str {
    if entry.is_kernel() { "kernel" } else { "global" }
}

pub fn list(container: &Container, wanted: &List, out: &mut impl Write) -> Result<()> {
    let mut inventories = Inventory::required(container)?;
    let needs = Needs::of(container, &container.bundles()?);
    let is_short = inventories.iter().map(|inventory| inventory.sizes.len()).sum::<usize>() <= SHORT;
    // The sums need only the containers' headers, and are worth having even if an image cannot be read.
    let is_examined = wanted.json || wanted.images || wanted.kernels || is_short;
    let examined = inventories.iter_mut().filter(|_| is_examined).try_for_each(Inventory::examine);
    let views: Vec<_> = inventories.iter().map(View::new).collect();
    if wanted.json {
        examined?;
        return Ok(super::print_json(&as_json(&views, needs), out)?);
    }
    super::print_lines(&summary(container, &views), out)?;
    out.flush().map_err(anyhow::Error::from).and(examined.map_err(Into::into))?;

    let shows_images = wanted.images || is_short && !wanted.kernels;
    let few_entries = is_short && views.iter().map(|view| view.catalog.entries.len()).sum::<usize>() <= SHORT;
    let shows_entries = wanted.kernels || few_entries && !wanted.images;
    for view in views.iter().filter(|_| shows_images || shows_entries) {
        if views.len() > 1 {
            writeln!(out, "\n{}:", Printable(view.inventory.origin))?;
        }
        if shows_images {
            let headings = ["MODULE", "TARGET", "KIND", "MODEL", "SIZE", "STORED", "SHA-256"];
            writeln!(out)?;
            super::print_lines(
                &table::headed(headings, (0..view.catalog.images.len()).map(|i| view.image_row(i))),
                out,
            )?;
        }
        if shows_entries {
            let headings = ["NAME", "KIND", "MODULE", "MODEL", "PARAMETERS (SIZE@OFFSET)"];
            writeln!(out)?;
            super::print_lines(&table::headed(headings, view.catalog.entries.iter().map(|e| view.entry_row(e))), out)?;
        }
    }
    if !shows_entries && !wanted.images {
        writeln!(out, "\n--images and --kernels show more")?;
    }
    if let Some(needs) = needs {
        writeln!(out, "\nneeds: {needs}")?;
    }
    Ok(())
}

/// A line for the file, and a row for each target.
fn summary(container: &Container, views: &[View<'_>]) -> Vec<String> {
    let (mut targets, mut total) = (BTreeMap::<_, [u64; 3]>::new(), [0; 3]);
    for (image, [size, stored]) in views.iter().flat_map(|view| view.catalog.images.iter().zip(&view.inventory.sizes)) {
        for sums in [targets.entry(&image.target).or_default(), &mut total] {
            *sums = [sums[0] + 1, sums[1] + size, sums[2] + stored];
        }
    }
    let mut formats: Vec<_> = views
        .iter()
        .map(|view| view.inventory.bundle().map_or("", |_| "format ").to_owned() + &view.format())
        .collect();
    formats.sort();
    formats.dedup();
    let (modules, size) =
        views.iter().fold((0, 0), |sum, view| (sum.0 + view.modules.len(), sum.1 + view.inventory.size));
    let (name, formats, size) = (Printable(container.name()), table::commas(formats), table::size(size));
    let row = |target: String, kind: &str, [count, size, stored]: [u64; 3]| {
        [target, kind.to_owned(), count.to_string(), table::size(size), table::size(stored)]
    };
    let rows = targets.into_iter().map(|(target, sums)| row(target.architecture(), target.kind(), sums));
    let rows =
        table::headed(["TARGET", "KIND", "IMAGES", "SIZE", "STORED"], rows.chain([row("all".into(), "", total)]));
    [vec![format!("{name}: {formats}, {} images in {modules} module(s), {size}\n", total[0])], rows].concat()
}

fn as_json(views: &[View<'_>], needs: Option<Needs>) -> Value {
    let (mut headers, mut images, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    for (index, view) in views.iter().enumerate() {
        let Inventory { origin, size, .. } = view.inventory;
        headers.push(json!({"origin": origin, "format": view.format(), "size": size, "modules": view.modules.len()}));
        entries.extend(view.catalog.entries.iter().map(|entry| view.entry_json(entry, index, images.len())));
        images.extend((0..view.catalog.images.len()).map(|image| view.image_json(image, index)));
    }
    let needs = needs.as_ref().map(Needs::json);
    json!({"bundles": headers, "images": images, "entries": entries, "needs": needs})
}
