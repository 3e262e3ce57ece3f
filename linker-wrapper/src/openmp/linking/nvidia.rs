//! Linking for an NVIDIA GPU.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSymbol};
use unibin_format::Sm;
use unibin_format::openmp::REGION_PREFIX;
use unibin_packager::{Error, files};

use super::{Job, NO_VERIFIER};

impl Job<'_> {
    /// Bitcode becomes self-contained PTX. Cubins, which clang makes when we are not in front of it, need nvlink.
    pub(super) fn nvidia(&mut self, sm: Sm) -> Result<(), Error> {
        let (tools, [ptx, assembled, image]) = (self.link.tools, ["ptx", "cubin", "image"].map(|name| self.file(name)));
        let (offload, cubins) = (&self.link.line.offload, self.units(false));
        let mut kept = self.link.wanted.clone();
        for cubin in &cubins {
            let bytes = files::map(cubin)?;
            let file = object::File::parse(&bytes[..])?;
            kept.extend(
                file.symbols().filter(ObjectSymbol::is_undefined).filter_map(|s| Some(s.name().ok()?.to_owned())),
            );
        }
        self.ptx(sm, &kept, &ptx)?;
        let mut ptxas = Command::new(tools.ptxas(sm)?);
        ptxas.arg(format!("-arch={sm}")).arg(&ptx).arg("-o").arg(if cubins.is_empty() { &image } else { &assembled });
        ptxas.args((!cubins.is_empty()).then_some("-c")).args(&offload.ptxas_flags);
        self.execute(ptxas)?;
        if !cubins.is_empty() {
            let mut nvlink = Command::new(tools.nvlink(sm, offload.cuda_path.as_deref())?);
            nvlink.arg(format!("-arch={sm}")).args(cubins).arg(assembled).arg("-o").arg(&image);
            self.execute(nvlink)?;
        }
        if self.plan.adds_ptx {
            self.keep(ptx);
        }
        self.keep(image);
        Ok(())
    }

    /// Compiles the bitcode and its libraries as a whole, in which only regions and the symbols `kept` stay visible.
    fn ptx(&mut self, sm: Sm, kept: &BTreeSet<String>, output: &Path) -> Result<(), Error> {
        let [joined, optimised, list] = ["joined.bc", "optimised.bc", "kept"].map(|name| self.file(name));
        let tools = self.link.tools;
        let join = |flags: &[&str], files: &[PathBuf]| {
            let mut join = Command::new(tools.llvm("llvm-link")?);
            join.args(["--suppress-warnings", NO_VERIFIER]).args(flags).args(files).arg("-o").arg(&joined);
            Ok::<_, Error>(join)
        };
        let library = tools.openmp_library(&format!("nvptx-{}", Sm::plain(sm.number)))?;
        self.execute(join(&[], &[self.units(true), vec![library]].concat())?)?;
        if self.mentions(&["__nv_"])? {
            self.execute(join(&["--only-needed"], &[joined.clone(), tools.math_library(&self.plan.target)?])?)?;
        }

        let patterns = [format!("{REGION_PREFIX}*"), "__omp_rtl_device*".into()];
        files::create(&list, |file| patterns.iter().chain(kept).try_for_each(|name| writeln!(file, "{name}")))?;
        let mut opt = Command::new(tools.llvm("opt")?);
        // ptxas takes no debug information with optimised code.
        opt.args(["--strip-debug", NO_VERIFIER, "-passes=internalize,lto<O2>", "-internalize-public-api-file"])
            .arg(list);
        opt.arg(&joined).arg("-o").arg(&optimised);
        self.execute(opt)?;
        let mut llc = Command::new(tools.llvm("llc")?);
        llc.args([&format!("-mcpu={sm}"), "-mattr=+ptx63", "-asm-verbose=false", NO_VERIFIER])
            .arg(optimised)
            .arg("-o")
            .arg(output);
        self.execute(llc)
    }

    fn units(&self, bitcode: bool) -> Vec<PathBuf> {
        self.plan
            .units
            .iter()
            .filter(|(_, unit)| unit.is_bitcode == bitcode)
            .map(|(_, unit)| unit.path.clone())
            .collect()
    }
}
