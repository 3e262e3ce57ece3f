//! NVIDIA's tools: the ptxas for each architecture, and the nvlink and the libdevice that come with one.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use rayon::prelude::*;
use unibin_format::{Sm, Suffix, Target};

use unibin_common::environment::{path_list, variable};

use super::{DATA_FOLDER, Tools, data_folder, execute, matching, missing, run::ask};
use unibin_common::Error;
use unibin_common::files::Scratch;

pub(super) struct Ptxas {
    path: PathBuf,
    knows: BTreeSet<Sm>,
}

impl Ptxas {
    fn at(path: PathBuf) -> Self {
        Self { knows: capabilities_in(&ask(&path, &["--help"])), path }
    }
}

/// Every ptxas on this machine, looked for when first needed.
#[derive(Default)]
pub struct Assemblers(OnceLock<Vec<Ptxas>>);

impl Assemblers {
    /// Tries to compile PTX for `sm`. Returns `Some(Ok)` if it compiles, `Some(Err)` with ptxas's first complaint if it
    /// does not, and `None` if no ptxas is new enough to tell.
    pub fn try_ptx(&self, ptx: &[u8], sm: Sm) -> Result<Option<Result<(), String>>, Error> {
        let all = || named_assemblers().unwrap_or_else(|| all_assemblers().collect());
        let (scratch, mut verdict) = (Scratch::within(&env::temp_dir())?, None);
        let source = scratch.join("image.ptx");
        std::fs::write(&source, unibin_format::ptx_text(ptx)).map_err(Error::io("write", &source))?;
        for Ptxas { path, knows } in self.0.get_or_init(|| all().into_iter().map(Ptxas::at).collect()) {
            let suits = |known: &&Sm| **known == sm || sm.suffix == Suffix::None && known.suffix == Suffix::None;
            let Some(device) = knows.range(sm..).find(suits) else { continue };
            let mut command = Command::new(path);
            command.args(["-O0", "-arch", &device.to_string()]).arg(&source).arg("-o").arg(scratch.join("image.cubin"));
            match execute(command, &scratch)? {
                Ok(_) => return Ok(Some(Ok(()))),
                Err(said) if said.contains("Unsupported .version") => {}
                Err(said) => {
                    let complaint = said.lines().find(|line| !line.contains("warning")).unwrap_or_default();
                    let complaint = complaint.replace(&format!("ptxas {}, ", source.display()), "");
                    verdict = Some(Err(format!("ptxas refuses it: {complaint}")));
                }
            }
        }
        Ok(verdict)
    }
}

impl Tools {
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

    /// An nvlink that knows `sm`.
    pub fn nvlink(&self, sm: Sm, toolkit: Option<&Path>) -> Result<PathBuf, Error> {
        let assemblers = toolkit.map(|root| root.join("bin/ptxas")).into_iter().chain(all_assemblers());
        let mut all = assemblers.map(|path| path.with_file_name("nvlink")).chain(which::which("nvlink"));
        all.find(|path| capabilities_in(&ask(path, &["--help"])).contains(&sm)).ok_or_else(|| {
            missing(
                format!("an object has relocatable cubins, and no nvlink that knows {sm} was found"),
                "compile it with linker-wrapper in front of clang, or with -foffload-lto; neither needs nvlink",
            )
        })
    }

    /// Returns `sm` if clang knows it, or else the nearest older architecture that it knows. ptxas may know newer cards
    /// than clang does, and can assemble the older PTX for them.
    pub fn nearest_for_clang(&self, sm: Sm) -> Sm {
        let known = self.capabilities();
        let older = known.range(..=sm).rev().find(|known| **known == sm || **known == Sm::plain(known.number));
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

    pub(super) fn libdevice(&self) -> Result<PathBuf, Error> {
        let beside =
            |ptxas: PathBuf| Some(ptxas.canonicalize().ok()?.parent()?.join("../nvvm/libdevice/libdevice.10.bc"));
        let assemblers = self.assemblers.iter().map(|ptxas| ptxas.path.clone()).chain(all_assemblers());
        let distribution = PathBuf::from("/usr/lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc");
        assemblers.filter_map(beside).chain([distribution]).find(|path| path.is_file()).ok_or_else(|| {
            missing("a kernel calls a maths function, and NVIDIA's libdevice was not found", &install_ptxas(90))
        })
    }
}

/// The help that says how to install a ptxas for `sm`. The wheels contain the same file names, so each gets a folder of
/// its own.
fn install_ptxas(sm: u32) -> String {
    let (folder, wheel) = match sm {
        ..=90 => ("cu11", "nvidia-cuda-nvcc-cu11==11.8.89"),
        100..=103 | 120 | 121 => ("cu12", "nvidia-cuda-nvcc-cu12==12.9.86"),
        _ => ("cu13", "nvidia-cuda-nvcc"),
    };
    format!("run `pip install --target ~/{DATA_FOLDER}/{folder} {wheel}`, or name a ptxas in UNIBIN_PTXAS")
}

fn find_assemblers(wanted: &[Sm], toolkit: Option<&Path>) -> Vec<Ptxas> {
    let examine = |paths: Vec<PathBuf>| -> Vec<Ptxas> { paths.into_par_iter().map(Ptxas::at).collect() };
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

/// The ptxas programs that `UNIBIN_PTXAS` names, or else those on `PATH`, in CUDA toolkits and in our data folder.
fn usual_assemblers() -> Vec<PathBuf> {
    named_assemblers().unwrap_or_else(|| {
        let mut paths: Vec<_> = which::which_all("ptxas").into_iter().flatten().collect();
        for root in ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable) {
            paths.extend(matching(Path::new(&root), "bin/ptxas"));
        }
        paths.extend(matching(Path::new("/usr/local"), "cuda*/bin/ptxas"));
        paths.extend(data_folder().iter().flat_map(|folder| matching(folder, "*/nvidia/*/bin/ptxas")));
        paths
    })
}

/// The ptxas programs that a plain `pip install` has put among Python's packages.
fn python_assemblers() -> Vec<PathBuf> {
    let folders = ask(Path::new("python3"), &["-c", "import sys; print(*sys.path[1:], sep='\\n')"]);
    folders.lines().flat_map(|folder| matching(Path::new(folder), "nvidia/*/bin/ptxas")).collect()
}

/// Every ptxas that can be found. Python is slow to start, so it is asked only if the caller reads past the usual ones.
fn all_assemblers() -> impl Iterator<Item = PathBuf> {
    usual_assemblers().into_iter().chain(std::iter::once_with(python_assemblers).flatten())
}

pub(super) fn capabilities_in(text: &str) -> BTreeSet<Sm> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter_map(|word| word.parse().ok()).collect()
}
