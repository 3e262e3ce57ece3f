//! NVIDIA cubins. NVIDIA does not document them: this follows what ptxas 11.8 to 13 writes.

use std::collections::HashMap;

use object::read::elf::{ElfSection64, FileHeader, SectionHeader, Sym};
use object::{LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolKind};
use unibin_format::{Parameter, Shape, Sm, Suffix, Target};

use super::{Binding, Description, Elf, Symbol};
use crate::read::repeats::Repeats;
use unibin_common::Error;
use unibin_common::damaged;

/// In `st_other`.
const KERNEL: u8 = 0x10;
/// Attributes of `.nv.info.<kernel>`. The second replaces the first past 4 kB of parameters.
const PARAMETER: u8 = 0x17;
const LARGE_PARAMETER: u8 = 0x45;
/// An attribute of `.nv.compat`: non-zero for the `a` suffix.
const ARCHITECTURE_SPECIFIC: u8 = 0x09;
/// The note that holds the version and the command line of the tool that wrote the file.
const NOTE_TOOL: u32 = 2000;

pub(super) fn describe(file: &Elf<'_>) -> Result<Description, Error> {
    if file.kind() == ObjectKind::Relocatable {
        return Err(super::needs_device_link("link it with nvlink, or build it without -c and -rdc"));
    }
    let sections: HashMap<_, _> = file.sections().filter_map(|section| Some((section.name().ok()?, section))).collect();
    let mut read = Repeats::of("kernels' attributes", file.data());
    let mut records = |name: &str| {
        let bytes = sections.get(name).map_or(Ok(&[][..]), |section| section.data())?;
        read.add(bytes.len()).and_then(|()| records(bytes))
    };
    let mut symbols = Vec::new();
    for symbol in file.symbols().filter(|symbol| symbol.section_index().is_some()) {
        let name = symbol.name()?;
        let shape = match symbol.kind() {
            SymbolKind::Text if symbol.elf_symbol().st_other().0 & KERNEL != 0 => {
                Shape::Kernel(parameters(&records(&format!(".nv.info.{name}"))?)?)
            }
            SymbolKind::Data => Shape::Global(symbol.size()),
            _ => continue,
        };
        symbols.push(Symbol { name: name.to_owned(), shape, binding: Binding::of(&symbol) });
    }
    let (sm, toolkit) = identify(file, &records(".nv.compat")?)?;
    Description::new(Target::Cubin(sm), toolkit, symbols)
}

/// Sections of NVIDIA's own types may describe memory, as `.bss` does, and take no room in the file.
pub(super) fn is_unstored(section: &ElfSection64<'_, '_, LittleEndian>) -> bool {
    section.elf_section_header().sh_type(LittleEndian).0 >= 0x7000_0000
}

/// The capability, and the major version of the toolkit.
fn identify(file: &Elf<'_>, compatibility: &[(u8, &[u8])]) -> Result<(Sm, u32), Error> {
    let header = file.elf_header();
    let flags = header.e_flags(LittleEndian).0;
    let (number, specific, toolkit, family) = match header.e_ident().abi_version {
        7 => (flags & 0xff, flags & 0x800 != 0, header.e_version(LittleEndian) / 10, false),
        8 => {
            let tool = String::from_utf8_lossy(super::notes(file, NOTE_TOOL)?.first().map_or(&[], |(_, body)| body));
            let number = flags >> 8 & 0xff;
            let recorded = compatibility
                .iter()
                .any(|(attribute, value)| (*attribute, value[..].first()) == (ARCHITECTURE_SPECIFIC, Some(&1)));
            let release = tool.split_once("release ").and_then(|(_, rest)| rest.split_once('.')?.0.parse().ok());
            (number, flags & 0x8 != 0 || recorded, release.unwrap_or(0), tool.contains(&format!("sm_{number}f")))
        }
        version => {
            return Err(Error::input(format!("this cubin has ABI version {version}, and this release reads 7 and 8"))
                .help("use a newer release of unibin, or pack the PTX"));
        }
    };
    let suffix = match (family, specific) {
        (true, _) => Suffix::Family,
        (_, true) => Suffix::Architecture,
        _ => Suffix::None,
    };
    if number < 10 { Err(damaged("it names no architecture")) } else { Ok((Sm { number, suffix }, toolkit)) }
}

/// The (attribute, value) records of a `.nv.info` or `.nv.compat` section.
fn records(mut bytes: &[u8]) -> Result<Vec<(u8, &[u8])>, Error> {
    const HAS_PAYLOAD: u8 = 4;
    let mut records = Vec::new();
    while let Some((head, rest)) = bytes.split_first_chunk::<4>() {
        let (value, rest) = match head[0] {
            HAS_PAYLOAD => rest
                .split_at_checked(u16::from_le_bytes([head[2], head[3]]).into())
                .ok_or_else(|| damaged("an attribute is longer than its section"))?,
            _ => (&head[2..], rest),
        };
        records.push((head[1], value));
        bytes = rest;
    }
    Ok(records)
}

fn parameters(records: &[(u8, &[u8])]) -> Result<Vec<Parameter>, Error> {
    let mut numbered = Vec::new();
    for &(attribute, value) in records.iter().filter(|record| matches!(record.0, PARAMETER | LARGE_PARAMETER)) {
        let Some(&[_, _, _, _, n0, n1, o0, o1, s0, s1, s2, s3]) = value.first_chunk() else {
            return Err(damaged("a parameter's record is too short"));
        };
        let size = u32::from_le_bytes([s0, s1, s2, s3]) >> if attribute == PARAMETER { 18 } else { 0 };
        numbered.push((u16::from_le_bytes([n0, n1]), Parameter { offset: u16::from_le_bytes([o0, o1]).into(), size }));
    }
    numbered.sort();
    Ok(numbered.into_iter().map(|(_, parameter)| parameter).collect())
}
