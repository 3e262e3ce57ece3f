//! From kernel sources to a bundle, by way of clang and ptxas.

pub mod depfile;
mod job;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use unibin_format::{CpuLevel, Sm, Target};

use crate::compress::Effort;
use crate::files::{self, Scratch};
use crate::input::Input;
use crate::tools::Tools;
use crate::{Error, pack};
use job::Job;

/// What to compile, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The sources, each of which becomes a module.
    pub sources: Vec<Input>,
    /// What each is built for.
    pub targets: BTreeSet<Target>,
    /// Passed to clang after our own flags.
    pub flags: Vec<OsString>,
    /// How hard to compress.
    pub effort: Effort,
    /// Where to write a rule for `make` that lists every file that was read.
    pub depfile: Option<PathBuf>,
}

/// What a compilation found out.
pub struct Outcome {
    /// What the compilers said, without repeats.
    pub warnings: Vec<String>,
    /// The sources and the headers that they included.
    pub dependencies: BTreeSet<PathBuf>,
}

/// The words of `--arch` lists, which commas, semicolons or spaces divide.
pub fn target_words(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| list.split([',', ';', ' '])).map(str::trim).filter(|word| !word.is_empty())
}

/// The targets that `--arch` lists name.
///
/// `cpu` stands for every CPU level, and `host` for three. `ptx` stands for PTX of the oldest NVIDIA target named, which every later
/// card can compile.
pub fn parse_targets(lists: &[String]) -> Result<BTreeSet<Target>, Error> {
    let (mut targets, mut wants_ptx) = (BTreeSet::new(), false);
    for word in target_words(lists) {
        match word.to_ascii_lowercase().as_str() {
            "cpu" => targets.extend(CpuLevel::ALL.map(Target::Host)),
            "host" => targets.extend(CpuLevel::DEFAULT_SET.map(Target::Host)),
            "ptx" => wants_ptx = true,
            _ => targets
                .extend([word.parse().map_err(|e| Error::from(e).help("`cpu`, `host` and `ptx` are allowed too"))?]),
        }
    }
    if wants_ptx {
        let oldest =
            targets.iter().find_map(|target| if let Target::Cubin(sm) = target { Some(sm.number) } else { None });
        targets.insert(Target::Ptx(Sm::plain(oldest.unwrap_or(50))));
    }
    if targets.is_empty() {
        return Err(Error::input("no target is named").help("give a list such as --arch sm_80,ptx,gfx90a,cpu"));
    }
    Ok(targets)
}

/// Builds every source for every target, in parallel, and packs the images into `output`.
pub fn compile(options: &Options, output: &Path) -> Result<Outcome, Error> {
    for source in &options.sources {
        files::map(&source.path)?;
        pack::refuse_overwrite(source, output)?;
        options.depfile.iter().try_for_each(|depfile| pack::refuse_overwrite(source, depfile))?;
        if source.labels.target.is_some() {
            return Err(Error::input("a source takes no target= label").within(&source.name).help("use --arch"));
        }
    }
    let tools = Tools::find(&options.targets)?;
    let scratch = Scratch::beside(output)?;
    write_headers(&scratch)?;

    let pairs = options.sources.iter().flat_map(|source| options.targets.iter().map(move |target| (source, target)));
    let jobs: Vec<_> = pairs
        .enumerate()
        .map(|(index, (source, target))| Job {
            index,
            source,
            target,
            flags: &options.flags,
            tools: &tools,
            scratch: &scratch,
        })
        .collect();
    // Every job runs to its end, so that the error that is shown does not depend on timing.
    let built: Vec<_> = jobs.par_iter().with_max_len(1).map(Job::run).collect();

    let (mut images, mut outcome) = (Vec::new(), Outcome { warnings: Vec::new(), dependencies: BTreeSet::new() });
    for result in built {
        let built = result?;
        images.push(built.image);
        outcome.dependencies.extend(built.dependencies);
        if !built.warnings.is_empty() && !outcome.warnings.contains(&built.warnings) {
            outcome.warnings.push(built.warnings);
        }
    }
    pack::pack(&images, output, Some(options.effort))?;
    if let Some(path) = &options.depfile {
        files::replace(path, &depfile::render(output, &outcome.dependencies))?;
    }
    Ok(outcome)
}

fn write_headers(scratch: &Scratch) -> Result<(), Error> {
    let ours = unibin::sdk::HEADERS.iter().map(|(path, text)| (scratch.join("include").join(path), *text));
    // A GPU has no C library, but sources shared with the CPU include this one header of it.
    let math = (scratch.join("include-gpu/math.h"), "#include <unibin/kernel.h>\n");
    ours.chain([math]).try_for_each(|(path, text)| files::create(&path, |file| file.write_all(text.as_bytes())))
}
