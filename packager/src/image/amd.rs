//! AMD code objects, as LLVM's AMDGPUUsage defines them.

use std::collections::HashMap;

use object::read::elf::FileHeader;
use object::{Object, ObjectKind, ObjectSymbol, SymbolKind};
use serde::Deserialize;
use unibin_format::{Parameter, Shape, Target, architecture_in};

use super::{Binding, Description, Elf, Symbol};
use crate::{Error, error::damaged};

const NT_AMDGPU_METADATA: u32 = 32;

#[derive(Deserialize)]
struct Metadata {
    /// Read in preference to `e_flags`, whose numbers would need a table that a new processor is not in.
    #[serde(rename = "amdhsa.target")]
    target: String,
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".symbol")]
    descriptor: String,
    #[serde(rename = ".args", default)]
    arguments: Vec<Argument>,
}

#[derive(Deserialize)]
struct Argument {
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".size")]
    size: u32,
    #[serde(rename = ".value_kind")]
    kind: String,
}

pub(super) fn describe(file: &Elf<'_>) -> Result<Description, Error> {
    if file.kind() == ObjectKind::Relocatable {
        return Err(super::needs_device_link("link it with `ld.lld -shared`, or build it without -c"));
    }
    let version = u32::from(file.elf_header().e_ident().abi_version) + 2;
    if version < 4 {
        return Err(Error::input(format!("this code object has version {version}, and 4 is the oldest that is read"))
            .help("rebuild it with -mcode-object-version=4"));
    }
    let mut data = HashMap::new();
    for symbol in file.dynamic_symbols().filter(|symbol| symbol.is_definition() && symbol.kind() == SymbolKind::Data) {
        data.insert(symbol.name()?, symbol);
    }
    let (mut target, mut symbols) = (None, Vec::new());
    // Each object that went into the link left a note of its own.
    for (_, note) in super::notes(file, NT_AMDGPU_METADATA)?.into_iter().filter(|(owner, _)| owner == b"AMDGPU") {
        let metadata: Metadata = rmp_serde::from_slice(note).map_err(damaged)?;
        let id = architecture_in(&metadata.target).unwrap_or(&metadata.target);
        target = Some(Target::Amd(id.parse()?));
        for Kernel { name, descriptor, arguments } in metadata.kernels {
            let explicit = arguments.iter().filter(|argument| !argument.kind.starts_with("hidden_"));
            let parameters = explicit.map(|&Argument { offset, size, .. }| Parameter { offset, size }).collect();
            // The runtime cannot find a kernel whose descriptor is not exported.
            if let Some(descriptor) = data.remove(descriptor.as_str()) {
                symbols.push(Symbol { name, shape: Shape::Kernel(parameters), binding: Binding::of(&descriptor) });
            }
        }
    }
    symbols.extend(data.into_iter().map(|(name, symbol)| Symbol {
        name: name.to_owned(),
        shape: Shape::Global(symbol.size()),
        binding: Binding::of(&symbol),
    }));
    Description::new(target.ok_or_else(|| damaged("it has no metadata note"))?, version, symbols)
}
