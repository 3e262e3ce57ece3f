//! Linking the device code for one target.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use memchr::memmem;
use object::{Object, ObjectKind, ObjectSymbol};
use unibin_format::openmp::REGION_PREFIX;
use unibin_format::{Gfx, Sm, Target, x86};
use unibin_packager::Error;
use unibin_packager::files::{self, Scratch};
use unibin_packager::input::{Input, Labels};
use unibin_packager::tools::{self, Tools};

use super::driver::AMD;
use super::select::Plan;
use crate::line::Line;

/// As in clang itself. LLVM 19's optimiser gives some functions of its device library attributes that it objects to.
const NO_VERIFIER: &str = "--disable-verify";

/// What the links of all targets share.
pub struct Link<'a> {
    pub line: &'a Line,
    pub tools: &'a Tools,
    pub scratch: &'a Scratch,
    /// The symbols that the loader will ask for.
    pub wanted: &'a BTreeSet<String>,
    /// The files of the host link.
    pub inputs: &'a [PathBuf],
}

#[derive(Default)]
pub struct Linked {
    pub images: Vec<Input>,
    pub warnings: Vec<String>,
}

struct Job<'a> {
    link: &'a Link<'a>,
    plan: &'a Plan<'a>,
    linked: Linked,
}

impl Link<'_> {
    pub fn run(&self, plan: &Plan<'_>) -> Result<Linked, Error> {
        let mut job = Job { link: self, plan, linked: Linked::default() };
        match &plan.target {
            Target::Cubin(sm) => job.nvidia(*sm)?,
            Target::Amd(gfx) => job.amd(gfx)?,
            _ => job.cpu()?,
        }
        Ok(job.linked)
    }
}

impl Job<'_> {
    /// Bitcode becomes self-contained PTX. Cubins, which clang makes when we are not in front of it, need nvlink.
    fn nvidia(&mut self, sm: Sm) -> Result<(), Error> {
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

    /// Always at -O2: LLVM 19 crashes on its own device library at lower levels.
    fn amd(&mut self, gfx: &Gfx) -> Result<(), Error> {
        let (tools, image) = (self.link.tools, self.file("image"));
        let mut lld = Command::new(tools.llvm("ld.lld")?);
        lld.args([
            "-shared",
            "--no-undefined",
            "--lto-O2",
            NO_VERIFIER,
            &format!("-plugin-opt=mcpu={}", gfx.processor()),
        ]);
        for feature in gfx.to_string().split(':').skip(1) {
            let (name, sign) = feature.split_at(feature.len() - 1);
            lld.arg(format!("-plugin-opt=-mattr={sign}{name}"));
        }
        lld.args(self.plan.units.iter().map(|(_, unit)| &unit.path)).arg("-o").arg(&image);
        lld.arg(tools.openmp_library(&format!("amdgpu-{}", gfx.processor()))?);
        if self.mentions(&["__llvm_omp_vprintf", "__assert_fail"])? {
            let (source, bitcode) =
                (self.source("no_output.c", include_str!("no_output.c"))?, self.file("no_output.bc"));
            let mut clang = Command::new(&tools.clang);
            clang.args([&format!("--target={AMD}"), &format!("-mcpu={gfx}"), "-nogpulib", "-O2", "-emit-llvm", "-c"]);
            clang
                .args(["-fvisibility=hidden", "-Xclang", "-mcode-object-version=none"])
                .arg("-xc")
                .arg(source)
                .arg("-o")
                .arg(&bitcode);
            self.execute(clang)?;
            lld.arg(bitcode);
            self.linked.warnings.push("printf and assert in target regions print nothing on AMD GPUs".into());
        }
        if self.mentions(&["__ocml_", "__ockl_"])? {
            let maths = tools.math_library(&self.plan.target)?;
            let (version, wide) =
                (gfx.processor().trim_start_matches("gfx"), if gfx.wave_size() == 64 { "on" } else { "off" });
            let settings =
                ["daz_opt_off", "unsafe_math_off", "finite_only_off", "correctly_rounded_sqrt_on"].map(String::from);
            let settings =
                settings.into_iter().chain([format!("wavefrontsize64_{wide}"), format!("isa_version_{version}")]);
            let names =
                settings.map(|setting| format!("oclc_{setting}.bc")).chain(["ocml.bc".into(), "ockl.bc".into()]);
            let libraries = names.map(|name| maths.with_file_name(name)).filter(|path| path.is_file());
            lld.arg("--start-lib").args(libraries).arg("--end-lib");
        }
        self.execute(lld)?;
        // HIP itself would run kernels of these kinds, before the image has its heap and its environment.
        let mut bytes = files::map(&image)?.to_vec();
        for kind in [b"\xa5.kind\xa4init", b"\xa5.kind\xa4fini"] {
            memmem::find(&bytes, kind)
                .into_iter()
                .for_each(|at| bytes[at + kind.len() - 4..][..4].copy_from_slice(b"none"));
        }
        files::create(&image, |file| file.write_all(&bytes))?;
        self.keep(image);
        Ok(())
    }

    /// What the device code does not define comes from the libraries of the host link, as with LLVM's wrapper.
    fn cpu(&mut self) -> Result<(), Error> {
        let (clang, image) = (&self.link.tools.clang, self.file("image"));
        let mut link = Command::new(clang);
        link.args(["-O2", "-fPIC", "-w", "-shared", "-nodefaultlibs", "-Wl,-Bsymbolic,-z,defs,-z,noseparate-code"]);
        link.args(self.plan.units.iter().map(|(_, unit)| &unit.path));
        link.arg("-xc").arg(self.source("cpu.c", include_str!("cpu.c"))?).arg("-o").arg(&image);
        link.args(self.link.line.has(&["-s", "--strip-all"]).then_some("-s"));
        link.arg("-Wl,--as-needed,--start-group");
        let to_linker = |words: &[&OsStr]| {
            words.iter().flat_map(|word| ["-Xlinker".into(), word.to_os_string()]).collect::<Vec<OsString>>()
        };
        for flag in &self.link.line.offload.linker_flags {
            let own = flag.strip_prefix(x86::OPENMP_TRIPLE).and_then(|rest| rest.strip_prefix('='));
            link.args(
                own.or(Some(flag.as_str()).filter(|flag| flag.starts_with('-')))
                    .map_or(Vec::new(), |flag| to_linker(&[flag.as_ref()])),
            );
        }
        for path in self.link.inputs {
            let bytes = files::map(path)?;
            if bytes.starts_with(&object::archive::MAGIC) || bytes.starts_with(&object::archive::THIN_MAGIC) {
                link.args(to_linker(&[path.as_ref()]));
            } else if object::File::parse(&bytes[..]).is_ok_and(|file| file.kind() == ObjectKind::Dynamic) {
                // Named as the program names it, since a library with no soname is recorded that way.
                if self.link.line.files().any(|(_, word)| word == path) {
                    link.args(to_linker(&[path.as_ref()]));
                    continue;
                }
                let folder = Path::new(".").join(path.with_file_name(""));
                let name: OsString = ["-l:".as_ref(), path.file_name().unwrap_or_default()].into_iter().collect();
                link.args(to_linker(&["-L".as_ref(), folder.as_ref(), &name]));
            }
        }
        link.args(["-lm", "-Wl,--end-group"]);
        for folder in self.link.line.values(&["-rpath", "--rpath"]) {
            link.args(to_linker(&["-rpath".as_ref(), folder]));
        }
        self.execute(link)?;
        self.keep(image);
        Ok(())
    }

    fn units(&self, bitcode: bool) -> Vec<PathBuf> {
        self.plan
            .units
            .iter()
            .filter(|(_, unit)| unit.is_bitcode == bitcode)
            .map(|(_, unit)| unit.path.clone())
            .collect()
    }

    /// Whether the device code has a symbol with one of these in it. Bitcode keeps its names as plain text.
    fn mentions(&self, texts: &[&str]) -> Result<bool, Error> {
        for (_, unit) in &self.plan.units {
            let bytes = files::map(&unit.path)?;
            if texts.iter().any(|text| memmem::find(&bytes, text.as_bytes()).is_some()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.link.scratch.join(format!("{}.{name}", self.plan.target))
    }

    fn source(&self, name: &str, text: &str) -> Result<PathBuf, Error> {
        let path = self.file(name);
        files::create(&path, |file| file.write_all(text.as_bytes())).map(|()| path)
    }

    fn keep(&mut self, path: PathBuf) {
        let name = format!("the target regions for {}", self.plan.target);
        self.linked.images.push(Input {
            path,
            name,
            labels: Labels { module: Some("openmp".into()), ..Labels::default() },
        });
    }

    fn execute(&mut self, command: Command) -> Result<(), Error> {
        let renamed = |text: String| {
            let units = self.plan.units.iter().map(|(origin, unit)| (unit.path.to_string_lossy(), *origin));
            let text = units.fold(text, |text, (path, origin)| text.replace(&*path, origin));
            text.replace(&*self.link.scratch.join("").to_string_lossy(), "")
        };
        match tools::execute(command, self.link.scratch)? {
            Ok(text) => {
                self.linked.warnings.extend(Some(renamed(text).trim_end().to_owned()).filter(|text| !text.is_empty()))
            }
            Err(text) => {
                let error = tools::failure(
                    &format!("the device code for {} does not link", self.plan.target),
                    &renamed(text.clone()),
                );
                let is_undefined = ["undefined", "Unresolved", "Undefined"].iter().any(|word| text.contains(word));

                return Err(match is_undefined {
                    true => {
                        error.help("define it inside `declare target`, in a file that is compiled for this target too")
                    }
                    false => error,
                });
            }
        }
        Ok(())
    }
}
