//! Decoded images that wait in a file to be compressed again, so that they need no room on the heap.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Seek};
use std::ops::Range;

use unibin_format::{Catalog, Digest};

use crate::read::inventory::Inventory;
use unibin_common::Error;
use unibin_common::files::{self, Mmap, Scratch};

/// The file, and where each image lies in it.
pub struct Spool(Mmap, HashMap<Digest, Range<usize>>);

impl Spool {
    /// Each image's hash and bytes.
    pub fn images(&self) -> impl Iterator<Item = (Digest, &[u8])> {
        self.1.iter().map(|(digest, range)| (*digest, &self.0[range.clone()]))
    }
}

/// Decodes those images of examined `inventories` that `catalog` has yet to compress.
pub fn write(inventories: &[Inventory<'_>], catalog: &Catalog, scratch: &Scratch) -> Result<Spool, Error> {
    let path = scratch.join("images");
    files::create(&path, |_| Ok(()))?;
    let mut needed: HashSet<_> =
        catalog.images.iter().filter(|i| i.extents.is_empty()).map(|image| image.sha256).collect();
    let (mut places, mut end) = (HashMap::new(), 0);
    for inventory in inventories {
        let images = &inventory.catalog.images;
        let wanted: Vec<_> = (0..images.len()).filter(|&index| needed.remove(&images[index].sha256)).collect();
        for &index in &wanted {
            let start = end;
            end += inventory.sizes[index][0] as usize;
            places.insert(images[index].sha256, start..end);
        }
        inventory.copy(&wanted, &scratch.join(".."), |index| {
            let mut file = File::options().write(true).open(&path)?;
            file.seek(io::SeekFrom::Start(places[&images[index].sha256].start as u64)).map(|_| file)
        })?;
    }
    Ok(Spool(files::map(&path)?, places))
}
