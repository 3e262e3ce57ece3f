//! `packager extract`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use unibin_format::{Image, Target};
use unibin_packager::container::Container;
use unibin_packager::files::{self, Scratch};
use unibin_packager::{Error, table};

pub fn extract(container: &Container, folder: &Path, lists: &[String], out: &mut impl Write) -> Result<()> {
    let bundles = container.required_bundles()?;
    let all: Vec<_> =
        bundles.iter().flat_map(|found| found.bundle.catalog.images.iter().map(move |i| (found, i))).collect();
    let mut wanted = BTreeSet::new();
    for word in unibin_packager::compile::target_words(lists) {
        let matches = selector(word)?;
        if !all.iter().any(|(_, image)| matches(&image.target)) {
            let targets: BTreeSet<_> = all.iter().map(|(_, image)| &image.target).collect();
            let error =
                Error::input(format!("it has no image for {word}")).help(format!("it has {}", table::commas(targets)));
            return Err(error.within(bundles[0].origin).into());
        }
        wanted.extend(all.iter().map(|(_, image)| &image.target).filter(|target| matches(target)));
    }

    // Nothing is put in place until every image has proved whole.
    std::fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
    let (scratch, mut names) = (Scratch::within(folder)?, Vec::new());
    let modules = bundles.iter().map(|found| &found.bundle.catalog).flat_map(|catalog| {
        let names = catalog.module_names();
        catalog.images.iter().map(move |image| names[image.module])
    });
    for (index, ((found, image), module)) in all.iter().zip(modules).enumerate() {
        if !wanted.is_empty() && !wanted.contains(&image.target) {
            continue;
        }
        let name = file_name(index, module, image);
        let whole = files::create(&scratch.join(&name), |file| {
            let mut written = Ok(());
            let whole = found.bundle.stream(image, |piece| {
                if written.is_ok() {
                    written = file.write_all(piece);
                }
            });
            written.map(|()| whole)
        })?;
        whole.map_err(|error| Error::from(error).within(found.origin))?;
        names.push(name);
    }
    for name in &names {
        let path = folder.join(name);
        std::fs::rename(scratch.join(name), &path).map_err(Error::io("write", &path))?;
    }
    Ok(names.iter().try_for_each(|name| writeln!(out, "{}", folder.join(name).display()))?)
}

/// `host` and `ptx` select a whole kind, and an AMD processor with no features selects all of its settings.
fn selector(word: &str) -> Result<impl Fn(&Target) -> bool, Error> {
    let kind = ["host", "ptx"].into_iter().find(|kind| word.eq_ignore_ascii_case(kind));
    let named: Option<Target> = kind.is_none().then(|| word.parse()).transpose()?;
    Ok(move |target: &Target| match (&named, target) {
        (Some(Target::Amd(named)), Target::Amd(gfx)) => named == gfx || *named == gfx.without_features(),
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
        _ => image.target.kind(),
    };
    format!("{index}.{}.{}.{extension}", harmless(module), harmless(&image.target.architecture()))
}
