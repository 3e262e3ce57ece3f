//! `packager extract`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use unibin_common::Error;
use unibin_common::files::Scratch;
use unibin_common::table;
use unibin_containers::read::container::Container;
use unibin_containers::read::inventory::Inventory;
use unibin_format::{Image, Target};

pub fn extract(
    container: &Container,
    folder: &Path,
    lists: &[String],
    module: Option<&str>,
    out: &mut impl Write,
) -> Result<()> {
    let inventories = Inventory::required(container)?;
    let targets: BTreeSet<_> = inventories.iter().flat_map(|i| &i.catalog.images).map(|image| &image.target).collect();
    let mut wanted = BTreeSet::new();
    for word in crate::compile::target_words(lists) {
        let matches = selector(word)?;
        if !targets.iter().any(|target| matches(target)) {
            let error = Error::input(format!("it has no image for {word}"));
            return Err(error.help(format!("it has {}", table::commas(targets))).within(container.name()).into());
        }
        wanted.extend(targets.iter().copied().filter(|target| matches(target)));
    }

    // Nothing is put in place until every image has proved whole.
    std::fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
    let (scratch, mut written, mut first) = (Scratch::within(folder)?, Vec::new(), 0);
    for inventory in &inventories {
        let (images, modules) = (&inventory.catalog.images, inventory.catalog.module_names());
        let is_wanted = |image: &Image| {
            (wanted.is_empty() || wanted.contains(&image.target))
                && module.is_none_or(|name| name == modules[image.module])
        };
        let name = |index: usize| file_name(first + index, modules[images[index].module], &images[index]);
        let chosen: Vec<_> = (0..images.len()).filter(|&index| is_wanted(&images[index])).collect();
        inventory.copy(&chosen, folder, |index| File::create(scratch.join(name(index))))?;
        written.extend(chosen.into_iter().map(name));
        first += images.len();
    }
    if let Some(name) = module.filter(|_| written.is_empty()) {
        let error = Error::input(format!("it has no such image in a module named `{name}`")).within(container.name());
        return Err(error.help("`packager list --images` shows the modules").into());
    }
    for name in &written {
        let path = folder.join(name);
        std::fs::rename(scratch.join(name), &path).map_err(Error::io("write", &path))?;
    }
    Ok(written.iter().try_for_each(|name| writeln!(out, "{}", folder.join(name).display()))?)
}

/// `cpu`, `host` and `ptx` select a whole kind, and an AMD processor with no features selects all of its settings.
fn selector(word: &str) -> Result<impl Fn(&Target) -> bool, Error> {
    let kind = Target::kind_named(word);
    let named: Option<Target> = kind.is_none().then(|| word.parse()).transpose()?;
    Ok(move |target: &Target| match (&named, target) {
        (Some(Target::Amd(named)), Target::Amd(gfx)) => named == gfx || *named == gfx.without_features(),
        (Some(named), Target::Unlinked { architecture, .. }) => named.architecture() == *architecture,
        (Some(named), _) => named == target,
        (None, _) => Some(target.kind()) == kind,
    })
}

/// The image's place in the listing keeps names apart. Text from the bundle is cut down to harmless characters.
fn file_name(index: usize, module: &str, image: &Image) -> String {
    let harmless = |text: &str| -> String {
        text.chars().take(64).map(|c| if c.is_ascii_alphanumeric() || "+-".contains(c) { c } else { '_' }).collect()
    };
    let extension = match image.target {
        Target::Host(_) => "so",
        Target::Unlinked { is_bitcode: true, .. } => "bc",
        Target::Unlinked { is_bitcode: false, .. } => "o",
        _ => image.target.kind(),
    };
    format!("{index}.{}.{}.{extension}", harmless(module), harmless(&image.target.architecture()))
}
