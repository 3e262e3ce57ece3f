//! Finding clang, LLVM's and the vendors' other tools, and their libraries.

mod nvidia;
mod run;
pub mod versions;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use unibin_common::environment::{path_list, variable};
use unibin_common::{Error, ErrorKind};
use unibin_format::{Host, Sm, Target};

pub use nvidia::Assemblers;
use nvidia::{Ptxas, capabilities_in};
use run::ask;
pub use run::{Said, execute, failure, output};
use versions::Version;

/// The path of [`data_folder`] within the home folder.
const DATA_FOLDER: &str = ".local/share/unibin";

/// The folder for tools and libraries that the system's packages cannot supply.
pub fn data_folder() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(DATA_FOLDER))
}

const INSTALL_CLANG: &str = "install it with `apt install clang-19 lld-19`, or name one in UNIBIN_CLANG";

/// One clang, and the ptxas versions that go with some targets.
pub struct Tools {
    /// The compiler.
    pub clang: PathBuf,
    /// Its major version.
    pub version: Version,
    /// What the program is built for.
    pub host: Host,
    /// clang's version text, and its list of NVIDIA processors.
    about: String,
    /// The ptxas programs that have been found, oldest first.
    assemblers: Vec<Ptxas>,
    system_headers: OnceLock<Vec<PathBuf>>,
}

impl Tools {
    /// Checks the version of `clang`, and returns tools that use it. [`Self::find_assemblers`] adds ptxas later.
    pub fn of(clang: PathBuf, host: Host) -> Result<Self, Error> {
        let about = ask(&clang, &["--target=nvptx64-nvidia-cuda", "--print-supported-cpus"]);
        let version = Version::told_by(&about).filter(|&version| version >= Version::OLDEST).ok_or_else(|| {
            missing(format!("{} is not clang {} or newer", clang.display(), Version::OLDEST), INSTALL_CLANG)
        })?;
        Ok(Self { clang, version, host, about, assemblers: Vec::new(), system_headers: OnceLock::new() })
    }

    /// A string for cache keys, which changes whenever the compiler does.
    pub(crate) fn identity(&self) -> String {
        crate::cache::identity(&self.clang) + &self.about
    }

    /// The NVIDIA capabilities that clang knows.
    fn capabilities(&self) -> BTreeSet<Sm> {
        capabilities_in(&self.about)
    }

    /// The folder that clang is installed under.
    fn root(&self) -> PathBuf {
        let real = self.clang.canonicalize().unwrap_or_default();
        real.ancestors().nth(2).unwrap_or(&real).to_owned()
    }

    /// A command for another program of clang's own LLVM.
    pub fn llvm(&self, name: &str) -> Result<Command, Error> {
        let folder = self.root().join("bin");
        Some(folder.join(name)).filter(|path| path.is_file()).map(Command::new).ok_or_else(|| {
            let package = if name == "ld.lld" { "lld" } else { "llvm" };
            let help = format!("install it with `apt install {package}-{}`", self.version);
            missing(format!("{name} is not in {}", folder.display()), &help)
        })
    }

    /// Where the host's C and C++ headers are.
    pub(crate) fn system_headers(&self) -> &[PathBuf] {
        self.system_headers.get_or_init(|| {
            let mut clang = Command::new(&self.clang);
            clang.args([
                &format!("--target={}", self.host.facts().triple),
                "-nobuiltininc",
                "-E",
                "-v",
                "-xc++",
                "/dev/null",
            ]);
            clang.env_remove("CPATH").env_remove("CPLUS_INCLUDE_PATH");
            let said = output(clang).ok().and_then(Result::ok).unwrap_or_default();
            let lines = said.lines().skip_while(|line| !line.starts_with("#include <...>")).skip(1);
            lines.map_while(|line| line.strip_prefix(' ')).map(PathBuf::from).collect()
        })
    }

    /// LLVM's OpenMP device library for a GPU: clang's own if it has one, or else that of LLVM 19.
    pub(crate) fn openmp_library(&self, target: &Target) -> Result<PathBuf, Error> {
        let (own, names) = (self.root().join("lib"), versions::openmp_library_names(target));
        let folders = [own.join(versions::triple(target)), own.join(Host::NATIVE.facts().llvm_triple), own.clone()];
        let folders = folders.into_iter().chain(path_list("LIBRARY_PATH")).chain(["/usr/lib/llvm-19/lib".into()]);
        folders.flat_map(|folder| names.clone().map(|name| folder.join(name))).find(|path| path.is_file()).ok_or_else(
            || {
                missing(
                    format!("LLVM's OpenMP device library {} is not in {}", names[0], own.display()),
                    "install LLVM 19's with `apt install libomp-19-dev`, or name a folder that has one in LIBRARY_PATH",
                )
            },
        )
    }

    /// The bitcode of the vendor's maths library for `target`.
    pub(crate) fn math_library(&self, target: &Target) -> Result<PathBuf, Error> {
        if let Target::Amd(_) = target { ocml() } else { self.libdevice() }
    }
}

/// Finds the libclang that belongs to the clang whose resource folder is `resources`.
pub fn libclang(resources: &Path) -> Result<PathBuf, Error> {
    let (version, libraries) = (resources.file_name().unwrap_or_default(), resources.join("../.."));
    let folders = [libraries.clone(), libraries.join("../lib64")];
    let all =
        folders.iter().flat_map(|folder| ["libclang.so*", "libclang-[0-9]*.so*"].map(|name| matching(folder, name)));
    all.flatten().next().ok_or_else(|| {
        let cause = format!("OpenACC needs libclang, which is not in {}", libraries.display());
        missing(cause, &format!("install it with `apt install libclang1-{}`", version.display()))
    })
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
    let names = (Version::OLDEST.0..40).rev().map(|version| format!("clang-{version}")).chain(["clang".to_owned()]);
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
