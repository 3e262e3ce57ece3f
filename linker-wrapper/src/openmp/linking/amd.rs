//! Linking for an AMD GPU.

use std::path::{Path, PathBuf};
use std::process::Command;

use memchr::memmem;
use unibin_format::Gfx;
use unibin_packager::{Error, files};

use super::{Job, NO_VERIFIER};
use crate::openmp::driver::AMD;

impl Job<'_> {
    /// Always at -O2: LLVM 19 crashes on its own device library at lower levels.
    pub(super) fn amd(&mut self, gfx: &Gfx) -> Result<(), Error> {
        let (tools, image) = (self.link.tools, self.file("image"));
        let mut lld = Command::new(tools.llvm("ld.lld")?);
        lld.args(["-shared", "--no-undefined", "--lto-O2", NO_VERIFIER]);
        lld.arg(format!("-plugin-opt=mcpu={}", gfx.processor()));
        lld.args(gfx.fixed_features().map(|(name, sign)| format!("-plugin-opt=-mattr={sign}{name}")));
        lld.args(self.plan.units.iter().map(|(_, unit)| &unit.path)).arg("-o").arg(&image);
        lld.arg(tools.openmp_library(&format!("amdgpu-{}", gfx.processor()))?);
        if self.mentions(&["__llvm_omp_vprintf", "__assert_fail"])? {
            lld.arg(self.silent_output(gfx)?);
            self.linked.warnings.push("printf and assert in target regions print nothing on AMD GPUs".into());
        }
        if self.mentions(&["__ocml_", "__ockl_"])? {
            let ocml = tools.math_library(&self.plan.target)?;
            lld.arg("--start-lib").args(math_libraries(&ocml, gfx)).arg("--end-lib");
        }
        self.execute(lld)?;
        disarm_constructors(&image)?;
        self.keep(image);
        Ok(())
    }

    fn silent_output(&mut self, gfx: &Gfx) -> Result<PathBuf, Error> {
        let (source, bitcode) = (self.source("no_output.c", include_str!("no_output.c"))?, self.file("no_output.bc"));
        let mut clang = Command::new(&self.link.tools.clang);
        clang.args([&format!("--target={AMD}"), &format!("-mcpu={gfx}"), "-nogpulib", "-O2", "-emit-llvm", "-c"]);
        clang.args(["-fvisibility=hidden", "-Xclang", "-mcode-object-version=none", "-xc"]);
        clang.arg(source).arg("-o").arg(&bitcode);
        self.execute(clang).map(|()| bitcode)
    }
}

/// OCML, and the files beside it that set its switches.
fn math_libraries(ocml: &Path, gfx: &Gfx) -> impl Iterator<Item = PathBuf> {
    let wave = format!("wavefrontsize64_{}", if gfx.wave_size() == 64 { "on" } else { "off" });
    let isa = format!("isa_version_{}", gfx.isa_version());
    let switches = ["daz_opt_off", "unsafe_math_off", "finite_only_off", "correctly_rounded_sqrt_on", &wave, &isa];
    let names = switches.map(|switch| format!("oclc_{switch}.bc")).into_iter();
    let names = names.chain(["ocml.bc".into(), "ockl.bc".into()]);
    names.map(|name| ocml.with_file_name(name)).filter(|path| path.is_file())
}

/// HIP itself would run kernels of these kinds, before the image has its heap and its environment.
fn disarm_constructors(image: &Path) -> Result<(), Error> {
    let mut bytes = files::map(image)?.to_vec();
    // MessagePack, in which a value of the same length can take another's place.
    for pair in [b"\xa5.kind\xa4init", b"\xa5.kind\xa4fini"] {
        if let Some(start) = memmem::find(&bytes, pair) {
            bytes[start..][..pair.len()].copy_from_slice(b"\xa5.kind\xa4none");
        }
    }
    files::create(image, |file| file.write_all(&bytes))
}
