//! Linking for an AMD GPU.

use std::path::{Path, PathBuf};
use std::process::Command;

use memchr::memmem;
use unibin_format::{Gfx, hidden};
use unibin_packager::{Error, files, tools};

use super::{Job, NO_VERIFIER};
use crate::openmp::driver::AMD;

/// The functions of ROCm's device library that call the host.
const HOSTCALL_USERS: [&str; 6] =
    ["__ockl_hostcall", "__ockl_call_host", "__ockl_printf", "__ockl_fprintf", "__ockl_dm_", "__ockl_devmem"];

impl Job<'_> {
    /// Always at -O2: LLVM 19 crashes on its own device library at lower levels.
    pub(super) fn amd(&mut self, gfx: &Gfx) -> Result<(), Error> {
        let (tools, image) = (self.link.tools, self.file("image"));
        let mut lld = Command::new(tools.llvm("ld.lld")?);
        lld.args(["-shared", "--no-undefined", "--lto-O2", NO_VERIFIER, "-mllvm", tools::AMD_EXACT_DIVISION]);
        lld.arg(format!("-plugin-opt=mcpu={}", gfx.processor()));
        lld.args(gfx.fixed_features().map(|(name, sign)| format!("-plugin-opt=-mattr={sign}{name}")));
        lld.args(self.plan.units.iter().map(|(_, unit)| &unit.path)).arg("-o").arg(&image);
        lld.arg(self.amd_support(gfx)?).arg(tools.openmp_library(&format!("amdgpu-{}", gfx.processor()))?);
        if self.mentions(&["__llvm_omp_vprintf", "__assert_fail"])? {
            self.linked.warnings.push("printf and assert in target regions print nothing on AMD GPUs".into());
        }
        if self.mentions(&["__ocml_", "__ockl_"])? {
            let ocml = tools.math_library(&self.plan.target)?;
            lld.arg("--start-lib").args(math_libraries(&ocml, gfx)).arg("--end-lib");
        }
        self.execute(lld)?;
        let mut bytes = files::map(&image)?.to_vec();
        disarm_constructors(&mut bytes);
        hidden::withdraw(&mut bytes, hidden::DYNAMIC_LDS_SIZE);
        if !self.mentions(&HOSTCALL_USERS)? {
            hidden::withdraw(&mut bytes, hidden::HOSTCALL_BUFFER);
        }
        files::create(&image, |file| file.write_all(&bytes))?;
        self.keep(image);
        Ok(())
    }

    fn amd_support(&mut self, gfx: &Gfx) -> Result<PathBuf, Error> {
        let (source, bitcode) = (self.source("amd.c", include_str!("amd.c"))?, self.file("support.bc"));
        let mut clang = Command::new(&self.link.tools.clang);
        clang.args([&format!("--target={AMD}"), &format!("-mcpu={gfx}"), "-nogpulib", "-O2", "-emit-llvm", "-c"]);
        clang.args(["-fvisibility=hidden", "-Xclang", "-mcode-object-version=none", "-ffreestanding", "-xc"]);
        clang.arg(format!("-DUNIBIN_ISA_VERSION={}", isa_number(gfx)));
        clang.arg(source).arg("-o").arg(&bitcode);
        self.execute(clang).map(|()| bitcode)
    }
}

/// As OCML counts processors: 9010 for gfx90a, and 11000 for gfx1100.
fn isa_number(gfx: &Gfx) -> u32 {
    let digits = u32::from_str_radix(gfx.isa_version(), 16).unwrap_or(0x900);
    (digits >> 12) * 10_000 + (digits >> 8 & 15) * 1000 + (digits >> 4 & 15) * 100 + (digits & 15)
}

/// OCML, and the files beside it that set its switches.
fn math_libraries(ocml: &Path, gfx: &Gfx) -> impl Iterator<Item = PathBuf> {
    let wave = format!("wavefrontsize64_{}", if gfx.wave_size() == 64 { "on" } else { "off" });
    let switches = ["daz_opt_off", "unsafe_math_off", "finite_only_off", "correctly_rounded_sqrt_on", &wave];
    let names = switches.map(|switch| format!("oclc_{switch}.bc")).into_iter();
    let names = names.chain(["ocml.bc".into(), "ockl.bc".into()]);
    names.map(|name| ocml.with_file_name(name)).filter(|path| path.is_file())
}

/// HIP itself would run kernels of these kinds, before the image has its heap and its environment.
fn disarm_constructors(bytes: &mut [u8]) {
    // MessagePack, in which a value of the same length can take another's place.
    for pair in [b"\xa5.kind\xa4init", b"\xa5.kind\xa4fini"] {
        if let Some(start) = memmem::find(bytes, pair) {
            bytes[start..][..pair.len()].copy_from_slice(b"\xa5.kind\xa4none");
        }
    }
}
