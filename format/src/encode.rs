//! Turns a catalog into a header and tables.

use crate::layout::{self, CHECKSUM, HEADER_SIZE, MAGIC, MAX_TABLES_SIZE, NO_PREFIX, TABLES, VERSION};
use crate::{Catalog, Error, Model, Shape};

/// Appends little-endian integers to a table.
macro_rules! put {
    ($table:expr $(, $value:expr)*) => { $($table.extend_from_slice(&$value.to_le_bytes());)* };
}

/// The start of a bundle. The stored blocks follow it, each at its offset.
///
/// # Errors
/// If a limit is passed. That on the tables also keeps every index within 32 bits.
pub fn encode_tables(catalog: &Catalog) -> Result<Vec<u8>, Error> {
    let tables = records(catalog);
    let tables_size = (HEADER_SIZE + tables.iter().map(Vec::len).sum::<usize>()) as u64;
    Error::check_limit("the bundle's tables", tables_size, MAX_TABLES_SIZE)?;
    let payload_size = catalog.blocks.iter().map(|block| block.offset + block.stored_size).max().unwrap_or(0);

    catalog.check_expansion(tables_size + payload_size)?;

    let mut bytes = MAGIC.to_vec();
    let required_features = 0u64;
    put!(bytes, VERSION.0, VERSION.1, HEADER_SIZE as u32, required_features, tables_size + payload_size, tables_size);
    bytes.resize(CHECKSUM.end, 0);
    let mut offset = HEADER_SIZE;
    for (table, (_, record_size)) in tables.iter().zip(TABLES) {
        put!(bytes, offset as u64, (table.len() / record_size) as u32, record_size as u32);
        offset += table.len();
    }
    bytes.extend(tables.iter().flatten());
    let checksum = layout::checksum(&bytes);
    bytes[CHECKSUM].copy_from_slice(&checksum);
    Ok(bytes)
}

fn records(catalog: &Catalog) -> [Vec<u8>; TABLES.len()] {
    let mut tables: [Vec<u8>; TABLES.len()] = Default::default();
    let [modules, images, extents, blocks, entries, parameters, definitions, strings] = &mut tables;
    let mut put_string = |record: &mut Vec<u8>, text: &str| {
        put!(record, strings.len() as u32, text.len() as u32);
        strings.extend_from_slice(text.as_bytes());
    };
    let put_range = |record: &mut Vec<u8>, next: &mut usize, count: usize| {
        put!(record, *next as u32, count as u32);
        *next += count;
    };
    let (mut next_extent, mut next_parameter, mut next_definition) = (0, 0, 0);

    for module in &catalog.modules {
        put_string(modules, &module.name);
        let model: u32 = match module.model {
            None => 0,
            Some(Model::Omp) => 1,
            Some(Model::Acc) => 2,
        };
        put!(modules, model);
    }
    for image in &catalog.images {
        put!(images, image.module as u32, image.target.kind_code(), image.convention as u16, image.version);
        put_string(images, &image.target.architecture());
        put_range(images, &mut next_extent, image.extents.len());
        images.extend_from_slice(&image.sha256);
        for extent in &image.extents {
            put!(extents, extent.block as u32, extent.offset, extent.size);
        }
    }
    for block in &catalog.blocks {
        let prefix = block.prefix.map_or(NO_PREFIX, |index| index as u32);
        put!(blocks, block.offset, block.stored_size, block.size, block.codec as u16, block.level, prefix);
    }
    for entry in &catalog.entries {
        let (kind, size, list) = match &entry.shape {
            Shape::Kernel(list) => (layout::ENTRY_KERNEL, 0, list.as_slice()),
            Shape::Global(size) => (layout::ENTRY_GLOBAL, *size, &[][..]),
        };
        put_string(entries, &entry.name);
        put!(entries, entry.module as u32, kind, if entry.weak { layout::ENTRY_WEAK } else { 0 }, size);
        put_range(entries, &mut next_parameter, list.len());
        put_range(entries, &mut next_definition, entry.images.len());
        for parameter in list {
            put!(parameters, parameter.offset, parameter.size);
        }
        for &image in &entry.images {
            put!(definitions, image as u32);
        }
    }
    tables
}
