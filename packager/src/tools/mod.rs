//! Finding clang, LLVM's and the vendors' other tools, and their libraries.

mod nvidia;
mod run;

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use unibin_format::{Sm, Target, x86};

use crate::{Error, ErrorKind};
pub(crate) use nvidia::Assemblers;
use nvidia::{Ptxas, capabilities_in};
use run::ask;
pub use run::{Said, execute, failure, output};

/// An option of LLVM for all AMD code. Without it, LLVM 19 divides `(size_t)-1` as if it had 32 bits.
pub const AMD_EXACT_DIVISION: &str = "-amdgpu-codegenprepare-disable-idiv-expansion";

/// An environment variable. An empty one counts as unset.
pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The paths in a variable that is like `PATH`.
pub fn path_list(name: &str) -> Vec<PathBuf> {
    variable(name).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}

/// The first clang with the `nvptx_kernel` attribute and generic AMD targets.
const OLDEST_CLANG: u32 = 19;
const INSTALL_CLANG: &str = "install it with `apt install clang-19 lld-19`, or name one in UNIBIN_CLANG";

/// One clang, and the ptxas versions that go with some targets.
pub struct Tools {
    /// The compiler.
    pub clang: PathBuf,
    /// The NVIDIA capabilities that clang knows.
    clang_knows: BTreeSet<Sm>,
    /// Oldest first.
    assemblers: Vec<Ptxas>,
}

impl Tools {
    /// Finds what compiling for `targets` needs, or says what is missing before any work is done.
    pub fn find(targets: &BTreeSet<Target>) -> Result<Self, Error> {
        let clang = find_clang()?;
        let mut tools = Self::of(clang.clone());
        let (about, assemblers) = rayon::join(
            || ask(&clang, &["--target=nvptx64-nvidia-cuda", "--print-supported-cpus"]),
            || tools.find_assemblers(targets, None),
        );
        let version =
            about.split_once("clang version ").and_then(|(_, rest)| rest.split_once('.')?.0.parse::<u32>().ok());
        if version.is_none_or(|version| version < OLDEST_CLANG) {
            return Err(missing(format!("{} is not clang {OLDEST_CLANG} or newer", clang.display()), INSTALL_CLANG));
        }
        assemblers.map(|()| Self { clang_knows: capabilities_in(&about), ..tools })
    }

    /// This clang, and no ptxas yet.
    pub fn of(clang: PathBuf) -> Self {
        Self { clang, clang_knows: BTreeSet::new(), assemblers: Vec::new() }
    }

    /// The folder that clang is installed under, and the version that Debian's packages of it end in.
    fn installation(&self) -> (PathBuf, String) {
        let real = self.clang.canonicalize().unwrap_or_default();
        let root = real.ancestors().nth(2).unwrap_or(&real).to_owned();
        let version = root.file_name().and_then(|name| name.to_str()?.strip_prefix("llvm-"));
        (root.clone(), version.map_or(OLDEST_CLANG.to_string(), str::to_owned))
    }

    /// Another program of clang's own LLVM.
    pub fn llvm(&self, name: &str) -> Result<PathBuf, Error> {
        let (root, version) = self.installation();
        Some(root.join("bin").join(name)).filter(|path| path.is_file()).ok_or_else(|| {
            let package = if name == "ld.lld" { "lld" } else { "llvm" };
            let cause = format!("{name} is not in {}", root.join("bin").display());
            missing(cause, &format!("install it with `apt install {package}-{version}`"))
        })
    }

    /// LLVM's OpenMP device library for a target such as `nvptx-sm_80`.
    pub fn openmp_library(&self, target: &str) -> Result<PathBuf, Error> {
        let (name, root) = (format!("libomptarget-{target}.bc"), self.installation().0);
        let named = path_list("LIBRARY_PATH");
        let folders = [root.join("lib"), root.join("lib").join(x86::LLVM_TRIPLE)].into_iter().chain(named);
        folders.map(|folder| folder.join(&name)).find(|path| path.is_file()).ok_or_else(|| {
            missing(
                format!("LLVM's OpenMP device library {name} is not in {}", root.join("lib").display()),
                "build with clang-19, after `apt install libomp-19-dev`, for an architecture that it has a library for",
            )
        })
    }

    /// The bitcode of the vendor's maths library for `target`.
    pub fn math_library(&self, target: &Target) -> Result<PathBuf, Error> {
        if let Target::Amd(_) = target { ocml() } else { self.libdevice() }
    }
}

fn ocml() -> Result<PathBuf, Error> {
    let roots = variable("ROCM_PATH").map(PathBuf::from).into_iter().chain(["/opt/rocm".into()]);
    let distribution = ["/usr/lib/*/amdgcn/bitcode/ocml.bc", "/usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode/ocml.bc"];
    let paths = distribution.iter().flat_map(|pattern| matching(Path::new(""), pattern));
    let mut paths = paths.chain(roots.map(|root| root.join("amdgcn/bitcode/ocml.bc")));
    paths.find(|path| path.is_file()).ok_or_else(|| {
        let cause = "a kernel calls a maths function, and AMD's ocml.bc was not found";
        missing(cause, "install it with `apt install rocm-device-libs`, or set ROCM_PATH")
    })
}

fn missing(cause: impl std::fmt::Display, help: &str) -> Error {
    Error::new(ErrorKind::MissingTool, cause).help(help)
}

/// The newest clang that has its lld, which AMD targets need; failing that, the newest.
pub fn find_clang() -> Result<PathBuf, Error> {
    if let Some(named) = variable("UNIBIN_CLANG") {
        let cause =
            |_| missing(format!("UNIBIN_CLANG names {}, which is not a program", named.display()), INSTALL_CLANG);
        return which::which(&named).map_err(cause);
    }
    let names = (OLDEST_CLANG..40).rev().map(|version| format!("clang-{version}")).chain(["clang".to_owned()]);
    let found: Vec<_> = names.filter_map(|name| which::which(name).ok()).collect();
    let has_lld = |clang: &&PathBuf| clang.canonicalize().is_ok_and(|path| path.with_file_name("ld.lld").exists());
    let versioned = found.iter().filter(|clang| !clang.ends_with("clang"));
    let best = versioned.clone().find(has_lld).or(found.first());
    best.cloned().ok_or_else(|| missing("clang was not found", INSTALL_CLANG))
}

fn matching(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten()
}
