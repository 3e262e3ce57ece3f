//! Finding and running clang, LLVM's and NVIDIA's other tools, and their libraries.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rayon::prelude::*;
use unibin_format::{Sm, Target, x86};

use crate::{Error, ErrorKind, files::Scratch, interrupt};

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

struct Ptxas {
    path: PathBuf,
    knows: BTreeSet<Sm>,
}

impl Tools {
    /// Finds what compiling for `targets` needs, or says what is missing before any work is done.
    pub fn find(targets: &BTreeSet<Target>) -> Result<Self, Error> {
        let (clang, mut tools) = find_clang().map(|clang| (clang.clone(), Self::of(clang)))?;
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

    /// Finds a ptxas for each cubin among `targets`. The one in `toolkit` is looked at too.
    pub fn find_assemblers<'a>(
        &mut self,
        targets: impl IntoIterator<Item = &'a Target>,
        toolkit: Option<&Path>,
    ) -> Result<(), Error> {
        let cubins: Vec<_> =
            targets.into_iter().filter_map(|t| if let Target::Cubin(sm) = t { Some(*sm) } else { None }).collect();
        self.assemblers = find_assemblers(&cubins, toolkit);
        cubins.iter().try_for_each(|&sm| self.ptxas(sm).map(drop))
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

    /// An nvlink that knows `sm`.
    pub fn nvlink(&self, sm: Sm, toolkit: Option<&Path>) -> Result<PathBuf, Error> {
        let assemblers = toolkit.map(|root| root.join("bin/ptxas")).into_iter().chain(usual_assemblers());
        let beside = assemblers
            .chain(std::iter::once_with(python_assemblers).flatten())
            .map(|path| path.with_file_name("nvlink"));
        let mut all = beside.chain(which::which("nvlink"));
        all.find(|path| capabilities_in(&ask(path, &["--help"])).contains(&sm)).ok_or_else(|| {
            missing(
                format!("an object has relocatable cubins, and no nvlink that knows {sm} was found"),
                "compile it with linker-wrapper in front of clang, or with -foffload-lto; neither needs nvlink",
            )
        })
    }

    /// What to ask clang for so that ptxas can make `sm` of it: ptxas may know cards that are newer than clang.
    pub fn nearest_for_clang(&self, sm: Sm) -> Sm {
        let older =
            self.clang_knows.range(..=sm).rev().find(|known| **known == sm || **known == Sm::plain(known.number));
        older.copied().unwrap_or(sm)
    }

    /// The oldest ptxas that knows `sm`: a driver refuses cubins from a later major version of CUDA than its own.
    pub fn ptxas(&self, sm: Sm) -> Result<&Path, Error> {
        let found = self.assemblers.iter().find(|ptxas| ptxas.knows.contains(&sm));
        found.map(|ptxas| ptxas.path.as_path()).ok_or_else(|| {
            let seen = self.assemblers.iter().filter_map(|Ptxas { path, knows }| {
                Some(format!("{} knows {} to {}", path.display(), knows.first()?, knows.last()?))
            });
            missing(format!("no ptxas that knows {sm} was found"), &install_ptxas(sm.number)).details(seen)
        })
    }

    /// The bitcode of the vendor's maths library for `target`.
    pub fn math_library(&self, target: &Target) -> Result<PathBuf, Error> {
        if let Target::Amd(_) = target {
            let roots = variable("ROCM_PATH").map(PathBuf::from).into_iter().chain(["/opt/rocm".into()]);
            let distribution =
                ["/usr/lib/*/amdgcn/bitcode/ocml.bc", "/usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode/ocml.bc"];
            let paths = distribution.iter().flat_map(|pattern| matching(Path::new(""), pattern));
            let mut paths = paths.chain(roots.map(|root| root.join("amdgcn/bitcode/ocml.bc")));
            paths.find(|path| path.is_file()).ok_or_else(|| {
                let cause = "a kernel calls a maths function, and AMD's ocml.bc was not found";
                missing(cause, "install it with `apt install rocm-device-libs`, or set ROCM_PATH")
            })
        } else {
            let beside =
                |ptxas: PathBuf| Some(ptxas.canonicalize().ok()?.parent()?.join("../nvvm/libdevice/libdevice.10.bc"));
            let chosen = self.assemblers.iter().map(|ptxas| ptxas.path.clone());
            let others = usual_assemblers().into_iter().chain(std::iter::once_with(python_assemblers).flatten());
            let distribution = PathBuf::from("/usr/lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc");
            chosen.chain(others).filter_map(beside).chain([distribution]).find(|path| path.is_file()).ok_or_else(|| {
                missing("a kernel calls a maths function, and NVIDIA's libdevice was not found", &install_ptxas(90))
            })
        }
    }
}

/// What a tool said, as `Ok` if it succeeded.
pub type Said = Result<String, String>;

/// Runs a tool, which keeps its temporary files in `scratch`.
pub fn execute(mut command: Command, scratch: &Scratch) -> Result<Said, Error> {
    command.env("TMPDIR", scratch.join(""));
    output(command)
}

/// Runs a tool that writes no file.
pub fn output(mut command: Command) -> Result<Said, Error> {
    let program = PathBuf::from(command.get_program());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = interrupt::run(command).map_err(Error::io("run", &program))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Ok(if output.status.success() { Ok(text) } else { Err(text) })
}

/// The error for a tool that has failed, with what it `said`.
pub fn failure(cause: &str, said: &str) -> Error {
    Error::new(ErrorKind::Compile, cause).details(said.lines().map(|line| line.replace('\t', "    ")))
}

fn missing(cause: impl std::fmt::Display, help: &str) -> Error {
    Error::new(ErrorKind::MissingTool, cause).help(help)
}

/// The two wheels hold the same file names, so each gets a folder of its own.
fn install_ptxas(sm: u32) -> String {
    let (folder, wheel) = match sm {
        ..=90 => ("cu11", "nvidia-cuda-nvcc-cu11==11.8.89"),
        100..=103 | 120 | 121 => ("cu12", "nvidia-cuda-nvcc-cu12==12.9.86"),
        _ => ("cu13", "nvidia-cuda-nvcc"),
    };
    format!("run `pip install --target ~/.local/share/unibin/{folder} {wheel}`, or name a ptxas in UNIBIN_PTXAS")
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

fn find_assemblers(wanted: &[Sm], toolkit: Option<&Path>) -> Vec<Ptxas> {
    let examine = |paths: Vec<PathBuf>| -> Vec<Ptxas> {
        paths.into_par_iter().map(|path| Ptxas { knows: capabilities_in(&ask(&path, &["--help"])), path }).collect()
    };
    if wanted.is_empty() {
        return Vec::new();
    }
    let mut found = examine(toolkit.map(|root| root.join("bin/ptxas")).into_iter().chain(usual_assemblers()).collect());
    if named_assemblers().is_none() && !wanted.iter().all(|sm| found.iter().any(|ptxas| ptxas.knows.contains(sm))) {
        found.extend(examine(python_assemblers()));
    }
    found.sort_by_key(|ptxas| (ptxas.knows.first().copied(), ptxas.knows.last().copied()));
    found
}

fn named_assemblers() -> Option<Vec<PathBuf>> {
    Some(path_list("UNIBIN_PTXAS")).filter(|list| !list.is_empty())
}

/// Those in `UNIBIN_PTXAS`; or else those on `PATH`, in CUDA toolkits and in our data folder.
fn usual_assemblers() -> Vec<PathBuf> {
    named_assemblers().unwrap_or_else(|| {
        let mut paths: Vec<_> = which::which_all("ptxas").into_iter().flatten().collect();
        for root in ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable) {
            paths.extend(matching(Path::new(&root), "bin/ptxas"));
        }
        paths.extend(matching(Path::new("/usr/local"), "cuda*/bin/ptxas"));
        paths
            .extend(env::home_dir().iter().flat_map(|home| matching(home, ".local/share/unibin/*/nvidia/*/bin/ptxas")));
        paths
    })
}

/// Those that a plain `pip install` has put where Python looks for packages.
fn python_assemblers() -> Vec<PathBuf> {
    let folders = ask(Path::new("python3"), &["-c", "import sys; print(*sys.path[1:], sep='\\n')"]);
    folders.lines().flat_map(|folder| matching(Path::new(folder), "nvidia/*/bin/ptxas")).collect()
}

fn matching(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten()
}

/// All that a program prints; nothing if it does not start.
fn ask(program: &Path, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    output
        .map(|output| String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
        .unwrap_or_default()
}

fn capabilities_in(text: &str) -> BTreeSet<Sm> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter_map(|word| word.parse().ok()).collect()
}
