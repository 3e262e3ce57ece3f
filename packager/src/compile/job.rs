//! Building one source for one target.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use unibin_format::{Gfx, Model, Sm, Target, hidden, x86};

use super::depfile;
use crate::files::{self, Scratch};
use crate::input::Input;
use crate::tools::{self, Said, Tools};
use crate::{Error, image::ptx};

pub(super) struct Job<'a> {
    /// Tells its files from those of other jobs.
    pub index: usize,
    pub source: &'a Input,
    pub target: &'a Target,
    pub flags: &'a [OsString],
    pub tools: &'a Tools,
    pub scratch: &'a Scratch,
}

pub(super) struct Built {
    pub image: Input,
    pub warnings: String,
    pub dependencies: Vec<PathBuf>,
}

impl Job<'_> {
    pub fn run(&self) -> Result<Built, Error> {
        let image = self.file("image");
        let warnings = match self.target {
            Target::Cubin(sm) => self.cubin(*sm, &image)?,
            Target::Ptx(sm) => match self.tools.nearest_for_clang(*sm) {
                known if known == *sm => self.ptx(*sm, &image)?,
                older => {
                    self.ptx(*sm, &image)? + &format!("warning: clang does not know {sm}, so the PTX is for {older}\n")
                }
            },
            Target::Amd(gfx) => self.code_object(gfx, &image)?,
            _ => self.shared_object(&image)?,
        };
        let rule = self.file("d");
        let mut dependencies = depfile::parse(&fs::read(&rule).map_err(Error::io("read", &rule))?);
        dependencies.retain(|path| !path.iter().any(|part| part == self.scratch.name()));
        let name = format!("{} for {}", self.source.name, self.target);
        Ok(Built { image: Input { path: image, name, labels: self.source.labels.clone() }, warnings, dependencies })
    }

    fn cubin(&self, sm: Sm, output: &Path) -> Result<String, Error> {
        let text = self.file("ptx");
        let warnings = self.ptx(sm, &text)?;
        let mut ptxas = Command::new(self.tools.ptxas(sm)?);
        ptxas.arg(format!("-arch={sm}")).arg(&text).arg("-o").arg(output);
        Ok(warnings + &self.check(self.execute(ptxas)?)?)
    }

    fn ptx(&self, sm: Sm, output: &Path) -> Result<String, Error> {
        let sm = self.tools.nearest_for_clang(sm);
        let attempt = |library| {
            let mut clang = self.gpu_clang(output, library)?;
            clang.args(["--target=nvptx64-nvidia-cuda", "-S", &format!("-march={sm}"), "-fno-verbose-asm"]);
            self.check(self.execute(clang)?)
        };
        let warnings = attempt(None)?;
        let text = files::map(output)?;
        let calls_library =
            ptx::declarations(&text)?.is_some_and(|ptx| ptx.undefined.iter().any(|f| f.starts_with("__nv_")));
        drop(text);
        if calls_library { attempt(Some(self.tools.math_library(self.target)?)) } else { Ok(warnings) }
    }

    fn code_object(&self, gfx: &Gfx, output: &Path) -> Result<String, Error> {
        const VERSION_FLAG: &str = "-mcode-object-version=";
        let is_chosen = self.flags.iter().any(|flag| flag.as_encoded_bytes().starts_with(VERSION_FLAG.as_bytes()));
        // Version 4 loads on the most releases of ROCm; generic targets need 6.
        let version = if gfx.is_generic() { 6 } else { 4 };
        let attempt = |library| {
            let mut clang = self.gpu_clang(output, library)?;
            clang.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-Wl,--no-undefined"]);
            clang.args(["-mllvm", crate::tools::AMD_EXACT_DIVISION]);
            clang.arg(format!("-mcpu={gfx}")).args((!is_chosen).then(|| format!("{VERSION_FLAG}{version}")));
            self.execute(clang)
        };
        let warnings = self.check(match attempt(None)? {
            Err(text) if text.contains("symbol: __ocml_") => attempt(Some(self.tools.math_library(self.target)?))?,
            said => said,
        })?;
        // No library that calls the host is ever linked in.
        let mut bytes = files::map(output)?.to_vec();
        hidden::withdraw(&mut bytes, hidden::HOSTCALL_BUFFER);
        files::create(output, |file| file.write_all(&bytes)).map(|()| warnings)
    }

    fn shared_object(&self, output: &Path) -> Result<String, Error> {
        let mut clang = self.clang(output)?;
        clang.args([format!("--target={}", x86::TRIPLE), format!("-march={}", self.target)]);
        clang.args(["-fPIC", "-shared", "-nostartfiles", "-Wl,-z,defs,-z,noseparate-code,--as-needed", "-lm"]);
        self.check(self.execute(clang)?)
    }

    fn gpu_clang(&self, output: &Path, math_library: Option<PathBuf>) -> Result<Command, Error> {
        let mut clang = self.clang(output)?;
        clang.args(["-ffreestanding", "-fbuiltin", "-nostdlibinc", "-fconvergent-functions", "-isystem"]);
        clang.arg(self.scratch.join("include-gpu"));
        if let Some(library) = math_library {
            clang.args(["-DUNIBIN__LINK_MATH_LIBRARY", "-Xclang", "-mlink-builtin-bitcode", "-Xclang"]).arg(library);
        }
        Ok(clang)
    }

    fn clang(&self, output: &Path) -> Result<Command, Error> {
        let mut clang = Command::new(&self.tools.clang);
        clang.args(["-O3", "-fno-math-errno", "-fvisibility=hidden", "-fno-ident", "-MMD", "-MT", "image", "-MF"]);
        clang.arg(self.file("d")).arg("-isystem").arg(self.scratch.join("include"));
        clang.arg(
            [OsStr::new("-ffile-prefix-map="), self.scratch.join("").as_ref(), "=unibin/".as_ref()]
                .into_iter()
                .collect::<OsString>(),
        );
        clang.args(self.source.labels.model.map(|model| match model {
            Model::Omp => "-DUNIBIN_MODEL_OMP",
            Model::Acc => "-DUNIBIN_MODEL_ACC",
        }));
        let path = &self.source.path;
        if path.extension().is_some_and(|extension| extension == "c") {
            clang.args(["-x", "c"]);
        } else if ["c", "cc", "cpp", "cxx", "c++"].iter().any(|extension| files::has_extension(path, extension)) {
            // No device unwinds the stack or runs a constructor when an image is loaded.
            clang.args([
                "-x",
                "c++",
                "-fno-exceptions",
                "-fno-rtti",
                "-fno-threadsafe-statics",
                "-Werror=global-constructors",
            ]);
        } else {
            return Err(Error::input("this is not named as C or C++ source")
                .within(&self.source.name)
                .help("end the name in .c or .cpp; `packager pack` takes images that another compiler has built"));
        }
        // clang would take these for a flag and for a response file.
        let misleading = matches!(path.as_os_str().as_encoded_bytes().first(), Some(b'-' | b'@'));
        clang.arg(if misleading { Path::new(".").join(path) } else { path.clone() });
        clang.args(self.flags).arg("-o").arg(output);
        Ok(clang)
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.scratch.join(format!("{}.{extension}", self.index))
    }

    fn execute(&self, command: Command) -> Result<Said, Error> {
        let shorten = |text: String| text.replace(&*self.scratch.join("include/").to_string_lossy(), "");
        Ok(tools::execute(command, self.scratch)?.map(shorten).map_err(shorten))
    }

    fn check(&self, said: Said) -> Result<String, Error> {
        said.map_err(|text| {
            let error =
                tools::failure(&format!("it does not compile for {}", self.target), &text).within(&self.source.name);
            if text.contains("Executable \"ld.lld\" doesn't exist") {
                error.help("AMD targets need clang's linker: install it with `apt install lld-19`")
            } else if text.contains("invalid target ID") {
                error.help("check the target's name, or name a clang that knows it in UNIBIN_CLANG")
            } else {
                error
            }
        })
    }
}
