//! Which CPU level some code is compiled for.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use iced_x86::{CpuidFeature, Decoder, DecoderOptions, EncodingKind, Instruction, Mnemonic};
use object::{Object, ObjectSection, SectionKind};
use unibin_common::{Error, files};
use unibin_format::CpuLevel;

use crate::tools::{self, Tools};

/// The level that a compiler may use when it is given `flags`, which only it can tell for the likes of `-march=native`.
///
/// `launcher` has the compiler's name if `program` is something like ccache.
pub fn of_flags(program: &OsStr, launcher: &[OsString], flags: &[&OsString]) -> Result<CpuLevel, Error> {
    if flags.is_empty() {
        return Ok(CpuLevel::BASELINE);
    }
    let mut compiler = Command::new(program);
    compiler.args(launcher).args(flags).args(["-w", "-E", "-dM", "-xc", "/dev/null"]);
    let macros = tools::output(compiler)?.map_err(|text| tools::failure("the compiler refuses its flags", &text))?;
    Ok(CpuLevel::of_macros(|name| macros.contains(&format!("#define {name} "))))
}

/// The level that a file of bitcode may use, by the features that its functions are marked with.
pub fn of_bitcode(path: &Path, tools: &Tools) -> Result<CpuLevel, Error> {
    let mut listing = Command::new(&tools.clang);
    listing.args(["-w", "-S", "-emit-llvm", "-o", "-"]).arg(path);
    let text = tools::output(listing)?.map_err(|text| tools::failure("clang cannot read its bitcode", &text))?;
    let lists = text.split("\"target-features\"=\"").skip(1).filter_map(|rest| rest.split('"').next());
    let features: Vec<_> = lists.flat_map(|list| list.split(',')).filter_map(|word| word.strip_prefix('+')).collect();
    Ok(CpuLevel::of_macros(|name| features.iter().any(|feature| feature.eq_ignore_ascii_case(name.trim_matches('_')))))
}

/// The level that an object's instructions need. An object does not record what it was compiled for.
pub fn of_object(path: &Path) -> Result<CpuLevel, Error> {
    let (bytes, mut level) = (files::map(path)?, CpuLevel::BASELINE);
    for section in object::File::parse(&bytes[..])?.sections().filter(|section| section.kind() == SectionKind::Text) {
        let instructions = Decoder::new(64, section.data()?, DecoderOptions::NONE).into_iter();
        level = instructions.map(|instruction| of_instruction(&instruction)).fold(level, CpuLevel::max);
    }
    Ok(level)
}

fn of_instruction(instruction: &Instruction) -> CpuLevel {
    use CpuidFeature::{CMPXCHG16B, LZCNT, MOVBE, POPCNT, SSE3, SSE4_1, SSE4_2, SSSE3};
    let [baseline, v2, v3, v4] = CpuLevel::ALL;
    match (instruction.encoding(), instruction.cpuid_features()) {
        // Compilers write this for every CPU, since an old one takes it for `bsf`.
        _ if instruction.mnemonic() == Mnemonic::Tzcnt => baseline,
        (EncodingKind::EVEX, _) => v4,
        (EncodingKind::VEX, _) | (_, [LZCNT | MOVBE]) => v3,
        (_, [CMPXCHG16B | POPCNT | SSE3 | SSSE3 | SSE4_1 | SSE4_2]) => v2,
        _ => baseline,
    }
}
