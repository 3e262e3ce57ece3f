//! Rewriting one Fortran source: translating its OpenACC directives, and changing the OpenMP directives that flang gets
//! wrong.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use unibin_common::{Error, files};
use unibin_directives::fortran::{self, Source};
use unibin_directives::{Message, Severity};
use unibin_toolchain::tools;

use super::Build;
use crate::request::Argument;
use crate::translator;

const FIXED_FORM: [&str; 5] = ["f", "for", "fpp", "ftn", "f77"];

fn write(path: &Path, text: &str) -> Result<(), Error> {
    files::create(path, |file| file.write_all(text.as_bytes()))
}

/// Whether the file that an `include` line names has OpenACC directives, itself or in the files that it includes in turn.
fn includes_directives(name: &str, folders: &[&Path], seen: &mut BTreeSet<String>) -> bool {
    let found = folders.iter().find_map(|folder| std::fs::read(folder.join(name)).ok());
    let Some(bytes) = found.filter(|_| seen.insert(name.into())) else { return false };
    let source = Source::new(&String::from_utf8_lossy(&bytes), false);
    bytes.windows(4).any(|own| own.eq_ignore_ascii_case(b"$acc"))
        || source.included().any(|(_, inner)| includes_directives(inner, folders, seen))
}

impl Build<'_> {
    fn ask(&self, words: Vec<OsString>, cause: &str, name: &OsStr) -> Result<String, Error> {
        tools::output(self.driver(words))?.map_err(|said| tools::failure(cause, &said).within(name.display()))
    }

    /// Compiles the module `openacc`, if this run has not done so yet, and returns the folder that holds it.
    fn modules(&self) -> Result<PathBuf, Error> {
        let (folder, source) = (self.scratch.join("modules"), self.scratch.join("openacc.f90"));
        if !source.exists() {
            std::fs::create_dir(&folder).map_err(Error::io("make the folder", &folder))?;
            write(&source, fortran::MODULES)?;
            let words =
                vec!["-fsyntax-only".into(), "-w".into(), "-module-dir".into(), (&folder).into(), source.into()];
            self.ask(words, "flang cannot compile it", "the module openacc".as_ref())?;
        }
        Ok(folder)
    }

    /// The flags with which flang itself accepts OpenACC directives, for steps that only preprocess or check a source.
    pub(super) fn flags_for_reading(&self) -> Result<Vec<OsString>, Error> {
        let mut flags = Vec::from(
            ["-fopenacc", "-U_OPENACC", &format!("-D_OPENACC={}", unibin_directives::c::VERSION)].map(OsString::from),
        );
        flags.extend((!self.request.has_openmp).then(|| "-fno-openmp".into()));
        flags.extend(["-I".into(), self.modules()?.into()]);
        Ok(flags)
    }

    /// Returns an error for each Fortran `include` line whose file has OpenACC directives. The preprocessor does not
    /// expand those lines, so the directives would silently be treated as comments.
    fn hidden_directives(&self, source: &Source, folder: &Path) -> Vec<Message> {
        let said = self.request.arguments.iter().filter_map(|argument| argument.value("-I")).map(Path::new);
        let folders = Vec::from_iter([folder].into_iter().chain(said));
        let refusal = |(at, name): (usize, &str)| {
            includes_directives(name, &folders, &mut BTreeSet::new()).then(|| Message {
                severity: Severity::Error,
                at,
                word: String::new(),
                text: "the file that this `include` line reads has OpenACC directives, which would be ignored".into(),
                help: "use `#include` instead, and compile with -cpp".into(),
            })
        };
        source.included().filter_map(refusal).collect()
    }

    /// Rewrites a source into a scratch file if it needs that, and returns the driver arguments that compile it.
    /// `named` is the source's path, after its `-x` flag if it has one.
    pub(super) fn rewritten(&self, mut flags: Vec<OsString>, named: Vec<OsString>) -> Result<Vec<OsString>, Error> {
        let (request, name) = (&self.request, named[named.len() - 1].clone());
        let (path, words) = (Path::new(&name), |all: &[&str]| Vec::from_iter(all.iter().map(OsString::from)));
        let (beside, ending) = (Path::new(".").join(path).with_file_name(""), path.extension().unwrap_or_default());
        let found_in = self.has_openacc.then(|| self.modules()).transpose()?.into_iter().chain([beside.clone()]);
        let searched = Vec::from_iter(found_in.flat_map(|folder| ["-I".into(), folder.into()]));
        let is_for_reading = |own: &Argument| !own.is_about_output() && !own.is_for_dependencies();
        let reading = [request.words(is_for_reading), searched.clone(), words(&["-Qunused-arguments", "-w"])].concat();

        let copy = self.scratch.join(path.with_extension("f90").file_name().unwrap_or_default());
        let mut preprocessing = if self.has_openacc { self.flags_for_reading()? } else { Vec::new() };
        // `-E` expands macros in any file, so a file that is normally compiled without them needs `-nocpp`.
        let has_macros =
            request.has(&["-cpp"]) || ending == "fpp" || ending != ending.to_ascii_lowercase() || named.len() > 1;
        preprocessing.extend((!has_macros).then(|| "-nocpp".into()));
        preprocessing.extend(["-E".into(), "-o".into(), (&copy).into()]);
        self.ask(
            [reading.clone(), preprocessing, named.clone()].concat(),
            "flang's preprocessor failed on this file",
            &name,
        )?;
        let bytes = std::fs::read(&copy).map_err(Error::io("read", &copy))?;
        let text = String::from_utf8_lossy(&bytes);
        let mut source = Source::new(&text, request.has_openmp);
        if !source.avoid_faults_of_flang() && !self.has_openacc {
            return Ok([flags, named].concat());
        } else if matches!(text, Cow::Owned(_)) {
            let help = "convert the file, for example with `iconv -f latin1 -t utf-8`";
            return Err(Error::input("it has a string that is not UTF-8").within(name.display()).help(help));
        }

        let said =
            request.arguments.iter().map(Argument::flag).rfind(|flag| ["-ffixed-form", "-ffree-form"].contains(flag));
        let is_fixed =
            said.map_or(FIXED_FORM.iter().any(|own| ending.eq_ignore_ascii_case(own)), |flag| flag == "-ffixed-form");
        let form = if is_fixed { &["-ffixed-form", "-ffixed-line-length=none"][..] } else { &[] };
        let input = [words(form), words(&["-nocpp"]), vec![(&copy).into()]].concat();
        write(&copy, &source.plain())?;

        // Flang looks beside a source before it looks in the -I folders, and the copy lies elsewhere.
        let has_own_includes = source.included().any(|(_, name)| beside.join(name).is_file());
        let first = if has_own_includes { vec!["-I".into(), (&beside).into()] } else { Vec::new() };

        let mut found = if self.has_openacc { self.hidden_directives(&source, &beside) } else { Vec::new() };
        if self.has_openacc && source.needs_translation() {
            let job = self.job([first.clone(), reading, words(&["-fsyntax-only"]), input.clone()].concat(), &name)?;
            let mut listing = Command::new(&job[0]);
            listing.args(
                job[1..]
                    .iter()
                    .map(|word| if word == "-fsyntax-only" { "-fdebug-dump-symbols".as_ref() } else { &**word }),
            );
            let symbols = tools::output(listing)?
                .map_err(|said| tools::failure("flang found errors in this file", &said).within(name.display()))?;
            let targets = request.targets.unwrap_or_default();
            let (text, messages) =
                translator::with_large_stack(name.as_ref(), || fortran::translate(&source, &symbols, targets))?;
            found.extend(messages);
            write(&copy, &text)?;
            // Flang warns that `use_device_ptr` is deprecated here, but `use_device_addr` needs a version of OpenMP
            // that it also warns about.
            flags.extend(text.contains("use_device_ptr").then(|| "-Wno-open-mp-usage".into()));
        }
        translator::report(&found, request, path, |message| {
            let (file, line) = source.locate(message.at);
            translator::print_at(file.as_ref(), line, None, message);
        })?;
        flags.retain(|flag| flag != "-cpp");
        Ok([first, flags, searched, input].concat())
    }
}
