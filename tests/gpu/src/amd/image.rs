//! Loading a code object: its segments, its relocations, and the metadata of its kernels.

use std::collections::HashMap;

use object::{
    Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget,
};
use serde::Deserialize;

use crate::memory::Storage;

const ABSOLUTE_64: u32 = 3;
const RELATIVE_64: u32 = 13;
/// The note's header, and its owner `AMDGPU` with padding.
const BEFORE_METADATA: usize = 20;

pub struct Image {
    pub file: Vec<u8>,
    /// Such as `gfx90a`.
    pub processor: String,
    pub storage: Storage,
    /// The offset and the size of each.
    pub symbols: HashMap<String, (u64, usize)>,
    pub kernels: HashMap<String, Kernel>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<Kernel>,
    #[serde(rename = "amdhsa.target", default)]
    target: String,
}

#[derive(Deserialize)]
pub struct Kernel {
    #[serde(rename = ".name")]
    name: String,
    /// The name of its descriptor.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    #[serde(rename = ".args", default)]
    pub arguments: Vec<Argument>,
    #[serde(rename = ".kernarg_segment_size")]
    pub argument_bytes: usize,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_threads: u32,
    /// The offset and the size of each argument that the caller gives.
    #[serde(skip)]
    pub parameters: Vec<[u32; 2]>,
}

#[derive(Deserialize)]
pub struct Argument {
    #[serde(rename = ".offset")]
    pub offset: u32,
    #[serde(rename = ".size")]
    pub size: u32,
    #[serde(rename = ".value_kind")]
    pub kind: String,
}

pub fn load(bytes: &[u8]) -> Result<Image, String> {
    read(bytes).map_err(|error| format!("the code object cannot be loaded: {error}"))
}

fn read(bytes: &[u8]) -> Result<Image, Box<dyn std::error::Error>> {
    let file = object::File::parse(bytes)?;
    let size = file.segments().map(|segment| segment.address() + segment.size()).max().unwrap_or(0);
    let storage = Storage::new(size as usize, 4096, 0);
    for segment in file.segments() {
        storage.write(segment.address() as usize, segment.data()?);
    }
    for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let symbol = match (relocation.flags(), relocation.target(), file.dynamic_symbol_table()) {
            (RelocationFlags::Elf { r_type }, ..) if r_type.0 == RELATIVE_64 => 0,
            (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(index), Some(table))
                if r_type.0 == ABSOLUTE_64 =>
            {
                let symbol = table.symbol_by_index(index)?;
                if symbol.is_undefined() {
                    return Err(format!("`{}` is not defined", symbol.name()?).into());
                }
                symbol.address()
            }
            (flags, ..) => return Err(format!("the relocation {flags:?} is not supported").into()),
        };
        let address = (storage.range().start + symbol).wrapping_add_signed(relocation.addend());
        storage.write(offset as usize, &address.to_le_bytes());
    }
    let defined = file.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
    let symbols =
        defined.filter_map(|symbol| Some((symbol.name().ok()?.into(), (symbol.address(), symbol.size() as usize))));

    let mut notes = file.section_by_name(".note").ok_or("it has no metadata")?.data()?;
    let (mut kernels, mut target) = (Vec::new(), String::new());
    // Each object that went into the link has left one.
    while let Some((header, rest)) = notes.split_first_chunk::<BEFORE_METADATA>() {
        let size = u32::from_le_bytes(header[4..8].try_into()?) as usize;
        let metadata: Metadata = rmp_serde::from_slice(rest)?;
        kernels.extend(metadata.kernels);
        (target, notes) = (metadata.target, rest.get(size.next_multiple_of(4)..).unwrap_or_default());
    }
    for kernel in &mut kernels {
        let given = kernel.arguments.iter().filter(|argument| !argument.kind.starts_with("hidden_"));
        kernel.parameters = given.map(|argument| [argument.offset, argument.size]).collect();
    }
    let processor = target.rsplit("--").next().and_then(|id| id.split(':').next()).unwrap_or_default().to_owned();
    let kernels = kernels.into_iter().map(|kernel| (kernel.name.clone(), kernel)).collect();
    Ok(Image { file: bytes.to_vec(), processor, storage, symbols: symbols.collect(), kernels })
}
