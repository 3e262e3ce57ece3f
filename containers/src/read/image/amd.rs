//! AMD code objects, as LLVM's AMDGPUUsage defines them.

use std::collections::HashMap;

use object::read::elf::FileHeader;
use object::{LittleEndian, Object, ObjectKind, ObjectSymbol, SymbolKind};
use serde::Deserialize;
use unibin_format::{Parameter, Shape, Target, architecture_in};

use super::{Binding, Description, Elf, Symbol};
use unibin_common::Error;
use unibin_common::damaged;

const NT_AMDGPU_METADATA: u32 = 32;

#[derive(Deserialize)]
struct Metadata {
    /// Read in preference to `e_flags`, whose numbers would need a table that a new processor is not in.
    #[serde(rename = "amdhsa.target")]
    target: Option<String>,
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
    if version < 3 {
        return Err(Error::input(format!("this code object has version {version}, and 3 is the oldest that is read"))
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
        let id = match &metadata.target {
            Some(triple) => architecture_in(triple).unwrap_or(triple).to_owned(),
            None => target_of_version_3(file.elf_header().e_flags(LittleEndian).0)
                .filter(|_| version == 3)
                .ok_or_else(|| damaged("it names no processor"))?,
        };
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

/// Version 3 has its target only in `e_flags`, where a feature that the processor has is either on or off.
fn target_of_version_3(flags: u32) -> Option<String> {
    /// The processors that ROCm 4 knew, by their numbers from 0x20 on.
    const PROCESSORS: &str = "600 601 700 701 702 703 704 - 801 802 803 810 900 902 904 906 \
        908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a - - 1013";
    const FEATURES: [(&str, u32, &str); 2] = [
        ("sramecc", 0x200, "906 908 90a"),
        ("xnack", 0x100, "801 810 900 902 904 906 908 909 90a 90c 1010 1011 1012 1013"),
    ];
    let processor =
        PROCESSORS.split(' ').nth((flags & 0xff).checked_sub(0x20)? as usize).filter(|&name| name != "-")?;
    let features = FEATURES.iter().filter(|(.., processors)| processors.split(' ').any(|name| name == processor));
    let settings = features.map(|(name, bit, _)| format!(":{name}{}", if flags & bit == 0 { '-' } else { '+' }));
    Some(format!("gfx{processor}{}", settings.collect::<String>()))
}

#[test]
fn version_3_names_its_target_by_number() {
    let named =
        [0x2a, 0x32f, 0x230, 0x3f, 0x36, 0x142, 0x27, 0].map(|flags| target_of_version_3(flags).unwrap_or_default());
    let expected =
        "gfx803 gfx906:sramecc+:xnack+ gfx908:sramecc+:xnack- gfx90a:sramecc-:xnack- gfx1030 gfx1013:xnack+  ";
    assert_eq!(named.join(" "), expected);
}
