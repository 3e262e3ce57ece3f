//! Which targets each kernel has.

use std::collections::{BTreeMap, BTreeSet};

use unibin_common::table;
use unibin_format::{Catalog, Target};

/// A warning for each set of kernels that lack targets which others have.
pub fn warnings(catalog: &Catalog) -> Vec<String> {
    let kernels = catalog.images_by_kernel();
    let all: BTreeSet<&Target> =
        kernels.iter().flat_map(|(_, images)| images).map(|&image| &catalog.images[image].target).collect();
    let mut lacking = BTreeMap::<Vec<&Target>, Vec<&str>>::new();
    for (name, images) in &kernels {
        let missing =
            all.iter().copied().filter(|&target| images.iter().all(|&image| catalog.images[image].target != *target));
        lacking.entry(missing.collect()).or_default().push(name);
    }
    let warning = |(missing, names): (Vec<&Target>, Vec<&str>)| {
        let shown = table::some_names(&names);
        let (subject, missing) = (
            if names.len() == 1 { format!("kernel {shown} has") } else { format!("kernels {shown} have") },
            table::commas(missing),
        );
        format!("{subject} no image for {missing}, which other kernels have\nhelp: give every kernel the same --arch")
    };
    lacking.into_iter().filter(|(missing, _)| !missing.is_empty()).map(warning).collect()
}

/// The table that `--unibin-report` prints. The sizes are those of whole images, which a module's kernels share.
pub fn report(catalog: &Catalog) -> String {
    let stored = &catalog.stored_sizes();
    let rows = catalog.images_by_kernel().into_iter().flat_map(|(name, images)| {
        images.into_iter().map(move |index| {
            let image = &catalog.images[index];
            [
                name.to_owned(),
                image.target.to_string(),
                catalog.modules[image.module].model_word(),
                table::size(image.size()),
                table::size(stored[index]),
            ]
        })
    });
    let stored = table::size(catalog.blocks.iter().map(|block| block.stored_size).sum());
    let lines = table::headed(["KERNEL", "TARGET", "MODEL", "IMAGE", "STORED"], rows).join("\n");
    format!(
        "{lines}\n{} kernels in {} images, stored in {stored}\n",
        catalog.kernel_names().len(),
        catalog.images.len()
    )
}
