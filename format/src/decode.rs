//! Reads a header and tables, checking every index and range, so that users of a `Catalog` need not.

use crate::layout::{self, CHECKSUM, HEADER_SIZE, MAGIC, NO_PREFIX, TABLES, VERSION};
use crate::{Block, Catalog, Codec, Convention, Digest, Entry, Error, Extent, Image, Model, Module, Parameter};
use crate::{Shape, Target};

/// A bundle whose tables have been read and checked. Its payloads have not been touched.
#[derive(Clone, Debug)]
pub struct Bundle<'a> {
    /// Its format version: major and minor.
    pub version: (u16, u16),
    /// The checksum of its header and tables. The tables hold each image's hash, so this identifies the bundle.
    pub checksum: Digest,
    /// Its length in bytes.
    pub size: u64,
    /// Its tables.
    pub catalog: Catalog,
    pub(crate) payload: &'a [u8],
}

impl<'a> Bundle<'a> {
    /// Reads a section or file: one bundle, or several in a row.
    ///
    /// # Errors
    /// If any of them is cut short, damaged, or of a version that this release cannot read.
    pub fn parse_all(mut bytes: &'a [u8]) -> Result<Vec<Self>, Error> {
        let mut bundles = Vec::new();
        loop {
            let bundle = Self::parse(bytes)?;
            bytes = &bytes[bundle.size as usize..];
            bundles.push(bundle);
            if bytes.is_empty() {
                return Ok(bundles);
            }
        }
    }

    /// Reads the bundle at the start of `bytes`.
    ///
    /// # Errors
    /// If it is cut short, damaged, or of a version that this release cannot read.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let require = |needed: u64| match bytes.len() as u64 {
            actual if actual < needed => Err(Error::Truncated { actual, needed }),
            _ => Ok(()),
        };
        if !bytes.iter().zip(&MAGIC).all(|(a, b)| a == b) {
            return Err(Error::NotABundle);
        }
        require(HEADER_SIZE as u64)?;
        let mut header = Fields(&bytes[MAGIC.len()..]);
        let version = (header.u16(), header.u16());
        if version.0 != VERSION.0 {
            return Err(Error::Version(version.0, version.1));
        }
        let (header_size, features, size, tables_size) = (header.u32(), header.u64(), header.u64(), header.u64());
        if features != 0 {
            return Err(Error::Feature(features.trailing_zeros()));
        }
        ensure(HEADER_SIZE <= header_size as usize && u64::from(header_size) <= tables_size, "the header's size")?;
        ensure(tables_size <= size, "the bundle's size")?;
        Error::check_limit("the bundle's tables", tables_size, layout::MAX_TABLES_SIZE)?;
        require(tables_size)?;
        let tables = &bytes[..tables_size as usize];
        let checksum = layout::checksum(tables);
        if checksum != tables[CHECKSUM] {
            return Err(Error::Checksum);
        }
        require(size)?;
        let payload = &bytes[tables.len()..size as usize];
        let catalog = read_catalog(tables, payload.len() as u64)?;
        catalog.check_expansion(size)?;
        Ok(Self { version, checksum, size, catalog, payload })
    }
}

fn ensure(condition: bool, what: &str) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(out_of_range(what)) }
}

fn out_of_range(what: &str) -> Error {
    Error::Invalid(format!("{what} is out of range"))
}

/// The unread part of a record whose length has been checked.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (field, rest) = self.0.split_first_chunk().expect("records are at least as long as their fields");
        self.0 = rest;
        *field
    }

    fn u16(&mut self) -> u16 {
        u16::from_le_bytes(self.take())
    }

    fn u32(&mut self) -> u32 {
        u32::from_le_bytes(self.take())
    }

    fn u64(&mut self) -> u64 {
        u64::from_le_bytes(self.take())
    }

    fn index(&mut self, count: usize, what: &str) -> Result<usize, Error> {
        let index = self.u32() as usize;
        ensure(index < count, what).map(|()| index)
    }
}

struct Table<'a> {
    name: &'static str,
    bytes: &'a [u8],
    record_size: usize,
    /// Ranges may not go back before this record, so the catalog is never much larger than the tables.
    next: usize,
}

impl<'a> Table<'a> {
    fn new(tables: &'a [u8], index: usize) -> Result<Self, Error> {
        let (name, least_size) = TABLES[index];
        let mut descriptor = Fields(&tables[CHECKSUM.end + index * layout::DESCRIPTOR_SIZE..]);
        let (offset, count, record_size) = (descriptor.u64(), descriptor.u32(), descriptor.u32() as usize);
        let bytes = tables.get(offset as usize..).and_then(|rest| rest.get(..count as usize * record_size));
        match bytes {
            Some(bytes) if record_size >= least_size => Ok(Self { name, bytes, record_size, next: 0 }),
            _ => Err(out_of_range(&format!("the {name} table"))),
        }
    }

    fn records(&self) -> impl Iterator<Item = Fields<'a>> + use<'a> {
        self.bytes.chunks_exact(self.record_size).map(Fields)
    }

    /// The records that the (first, count) pair at the start of `fields` names.
    fn range(&mut self, fields: &mut Fields<'_>) -> Result<Self, Error> {
        let (first, count) = (fields.u32() as usize, fields.u32() as usize);
        if first < self.next || first + count > self.bytes.len() / self.record_size {
            return Err(out_of_range(&format!("a reference to {} {first}", self.name)));
        }
        self.next = first + count;
        Ok(Self { bytes: &self.bytes[first * self.record_size..self.next * self.record_size], ..*self })
    }

    fn string(&mut self, fields: &mut Fields<'_>) -> Result<&'a str, Error> {
        let text = str::from_utf8(self.range(fields)?.bytes).ok().filter(|text| !text.contains('\0'));
        text.ok_or_else(|| Error::Invalid("a name is not UTF-8 text".into()))
    }
}

fn read_catalog(tables: &[u8], payload_size: u64) -> Result<Catalog, Error> {
    let [modules, images, extents, blocks, entries, parameters, definitions, strings] =
        std::array::from_fn(|index| Table::new(tables, index));
    let (mut extents, mut parameters, mut definitions, mut strings) = (extents?, parameters?, definitions?, strings?);
    let mut catalog = Catalog { blocks: read_blocks(&blocks?, payload_size)?, ..Catalog::default() };
    for record in modules?.records() {
        catalog.modules.push(read_module(record, &mut strings)?);
    }
    for record in images?.records() {
        catalog.images.push(read_image(record, &catalog, &mut strings, &mut extents)?);
    }
    for record in entries?.records() {
        catalog.entries.push(read_entry(record, &catalog, &mut strings, &mut parameters, &mut definitions)?);
    }
    if !catalog.entries.is_sorted_by(|a, b| (&a.name, a.module) < (&b.name, b.module)) {
        return Err(Error::Invalid("the entries are not sorted by name and module".into()));
    }
    Ok(catalog)
}

fn read_blocks(table: &Table<'_>, payload_size: u64) -> Result<Vec<Block>, Error> {
    let mut blocks = Vec::new();
    for mut record in table.records() {
        let (offset, stored_size, size) = (record.u64(), record.u64(), record.u32());
        ensure(offset.checked_add(stored_size).is_some_and(|end| end <= payload_size), "a block's position")?;
        let codec = match record.u16() {
            0 => Codec::None,
            1 => Codec::Zstd,
            _ => return Err(out_of_range("a block's codec")),
        };
        let level = record.u16();
        let prefix = Some(record.u32()).filter(|&index| index != NO_PREFIX).map(|index| index as usize);
        ensure(prefix.is_none_or(|index| index < blocks.len()), "a block's prefix")?;

        blocks.push(Block { codec, level, prefix, offset, stored_size, size });
    }
    Ok(blocks)
}

fn read_module(mut record: Fields<'_>, strings: &mut Table<'_>) -> Result<Module, Error> {
    let name = strings.string(&mut record)?.to_owned();
    let model = match record.u32() {
        0 => None,
        1 => Some(Model::Omp),
        2 => Some(Model::Acc),
        _ => return Err(out_of_range("a module's model")),
    };
    Ok(Module { name, model })
}

fn read_image(
    mut record: Fields<'_>,
    catalog: &Catalog,
    strings: &mut Table<'_>,
    extents: &mut Table<'_>,
) -> Result<Image, Error> {
    let module = record.index(catalog.modules.len(), "an image's module")?;
    let kind = record.u16();
    let convention = match record.u16() {
        0 => Convention::Unibin,
        1 => Convention::Vendor,
        2 => Convention::OpenMp,
        _ => return Err(out_of_range("an image's launch convention")),
    };
    let version = record.u32();
    let target = Target::from_record(kind, strings.string(&mut record)?);
    let extents = extents.range(&mut record)?.records().map(|mut extent| {
        let block = extent.index(catalog.blocks.len(), "an extent's block")?;
        let (offset, size) = (extent.u32(), extent.u32());
        ensure(offset.checked_add(size).is_some_and(|end| end <= catalog.blocks[block].size), "an extent")?;
        Ok(Extent { block, offset, size })
    });
    let extents = extents.collect::<Result<_, Error>>()?;
    let image = Image { module, target, version, convention, sha256: record.take(), extents };
    Error::check_limit("an image", image.size(), layout::MAX_IMAGE_SIZE)?;
    Ok(image)
}

fn read_entry(
    mut record: Fields<'_>,
    catalog: &Catalog,
    strings: &mut Table<'_>,
    parameters: &mut Table<'_>,
    definitions: &mut Table<'_>,
) -> Result<Entry, Error> {
    let name = strings.string(&mut record)?.to_owned();
    let module = record.index(catalog.modules.len(), "an entry's module")?;
    let (kind, flags, size) = (record.u16(), record.u16(), record.u64());
    let parameters = parameters.range(&mut record)?.records().map(|mut fields| {
        let (offset, size) = (fields.u32(), fields.u32());
        Error::check_limit("a kernel's parameters", u64::from(offset) + u64::from(size), layout::MAX_PARAMETER_BYTES)?;
        Ok(Parameter { offset, size })
    });
    let shape = match kind {
        layout::ENTRY_KERNEL => Shape::Kernel(parameters.collect::<Result<_, Error>>()?),
        layout::ENTRY_GLOBAL => Shape::Global(size),
        _ => return Err(out_of_range("an entry's kind")),
    };
    let images = definitions.range(&mut record)?.records().map(|mut fields| {
        let image = fields.index(catalog.images.len(), "an entry's image")?;
        ensure(catalog.images[image].module == module, "an entry's image").map(|()| image)
    });
    let images = images.collect::<Result<_, Error>>()?;
    Ok(Entry { name, module, weak: flags & layout::ENTRY_WEAK != 0, shape, images })
}
