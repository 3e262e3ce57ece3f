//! Linking the device code for one target.

mod amd;
mod cpu;
mod nvidia;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use memchr::memmem;
use unibin_format::Target;
use unibin_packager::Error;
use unibin_packager::files::{self, Scratch};
use unibin_packager::input::{Input, Labels};
use unibin_packager::tools::{self, Tools};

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
            Target::Host(level) => job.cpu(*level)?,
            other => unreachable!("no object's code is taken to be for {other}"),
        }
        Ok(job.linked)
    }
}

impl Job<'_> {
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
        let said = tools::execute(command, self.link.scratch)?.map(renamed).map_err(renamed);
        let text = said.map_err(|text| {
            let error = tools::failure(&format!("the device code for {} does not link", self.plan.target), &text);
            match ["undefined", "Unresolved", "Undefined"].iter().any(|word| text.contains(word)) {
                true => error.help("define it inside `declare target`, in a file that is compiled for this target too"),
                false => error,
            }
        })?;
        self.linked.warnings.extend(Some(text.trim_end().to_owned()).filter(|text| !text.is_empty()));
        Ok(())
    }
}
