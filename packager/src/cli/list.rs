//! `packager list`.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use unibin_format::{Catalog, Convention, Entry, Image, Printable, Shape};
use unibin_packager::container::{Container, Found};
use unibin_packager::needs::Needs;
use unibin_packager::table;

/// A bundle's catalog, with what every row of it repeats.
struct View<'a> {
    catalog: &'a Catalog,
    modules: Vec<&'a str>,
}

impl<'a> View<'a> {
    fn new(found: &'a Found<'_>) -> Self {
        Self { catalog: &found.bundle.catalog, modules: found.bundle.catalog.module_names() }
    }

    fn model(&self, module: usize) -> String {
        self.catalog.modules[module].model.map_or("both".to_owned(), |model| model.to_string())
    }

    /// A module that is named after a C++ kernel would fill the line.
    fn short_name(&self, module: usize) -> String {
        let name = self.modules[module];
        match name.char_indices().nth(40) {
            Some((end, _)) => format!("{}...", &name[..end]),
            None if name.is_empty() => "-".to_owned(),
            None => name.to_owned(),
        }
    }

    fn image_row(&self, image: &Image) -> [String; 7] {
        [
            self.short_name(image.module),
            image.target.architecture(),
            image.target.kind().to_owned(),
            self.model(image.module),
            table::size(image.size()),
            table::size(self.catalog.stored_size(image)),
            hex::encode(&image.sha256[..6]),
        ]
    }

    fn entry_row(&self, entry: &Entry) -> [String; 5] {
        let module = self.short_name(entry.module);
        [entry.name.clone(), kind(entry).to_owned(), module, self.model(entry.module), entry.shape.to_string()]
    }

    fn image_json(&self, image: &Image, bundle: usize) -> Value {
        json!({
                   "bundle": bundle,
                   "module": self.modules[image.module],
                   "target": image.target.architecture(),
                   "kind": image.target.kind(),
                   "model": self.model(image.module),
                   "convention": match image.convention {
        Convention::Unibin => "unibin",
        Convention::Vendor => "vendor",
        Convention::OpenMp => "openmp",
        },
                   "version": image.version,
                   "size": image.size(),
                   "stored_size": self.catalog.stored_size(image),
                   "sha256": hex::encode(image.sha256),
               })
    }

    fn entry_json(&self, entry: &Entry, bundle: usize, first_image: usize) -> Value {
        let mut value = json!({
            "bundle": bundle,
            "name": entry.name,
            "kind": kind(entry),
            "module": self.modules[entry.module],
            "model": self.model(entry.module),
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

pub fn list(container: &Container, json: bool, out: &mut impl Write) -> Result<()> {
    let bundles = container.required_bundles()?;
    let needs = Needs::of(container, &bundles);
    if json {
        return Ok(crate::print_json(&as_json(&bundles, needs), out)?);
    }
    for (index, found) in bundles.iter().enumerate() {
        let (view, (major, minor)) = (View::new(found), found.bundle.version);
        let Catalog { images, entries, .. } = view.catalog;
        let (gap, origin, size) =
            (if index > 0 { "\n" } else { "" }, Printable(found.origin), table::size(found.bundle.size));
        writeln!(out, "{gap}{origin}: format {major}.{minor}, {} images, {size}\n", images.len())?;
        let headings = ["MODULE", "TARGET", "KIND", "MODEL", "SIZE", "STORED", "SHA-256"];
        crate::print_lines(&table::headed(headings, images.iter().map(|image| view.image_row(image))), out)?;
        writeln!(out)?;
        let headings = ["NAME", "KIND", "MODULE", "MODEL", "PARAMETERS (SIZE@OFFSET)"];
        crate::print_lines(&table::headed(headings, entries.iter().map(|entry| view.entry_row(entry))), out)?;
    }
    if let Some(needs) = needs {
        let all = needs.glibc().map(|version| format!("glibc {version}")).into_iter().chain(needs.libraries);
        writeln!(out, "\nneeds: {}", Printable(&table::commas(all)))?;
    }
    Ok(())
}

fn as_json(bundles: &[Found<'_>], needs: Option<Needs>) -> Value {
    let (mut headers, mut images, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    for (index, found) in bundles.iter().enumerate() {
        let (view, (major, minor)) = (View::new(found), found.bundle.version);
        headers.push(json!({"origin": found.origin, "format": format!("{major}.{minor}"), "size": found.bundle.size}));
        entries.extend(view.catalog.entries.iter().map(|entry| view.entry_json(entry, index, images.len())));
        images.extend(view.catalog.images.iter().map(|image| view.image_json(image, index)));
    }
    let needs = needs.map(|needs| json!({"glibc": needs.glibc(), "libraries": needs.libraries}));
    json!({"bundles": headers, "images": images, "entries": entries, "needs": needs})
}
