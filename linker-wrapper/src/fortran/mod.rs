//! Command lines that ask flang for offloading. We compile each source ourselves, and then run an ordinary link.

mod rewrite;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use unibin_common::files::Scratch;
use unibin_common::{Error, ErrorKind, interrupt};
use unibin_toolchain::Workbench;
use unibin_toolchain::cpu::level;
use unibin_toolchain::fortran::Job;
use unibin_toolchain::tools::versions::FLANG;
use unibin_toolchain::tools::{self, Tools};

use crate::capture::Captured;
use crate::line::Line;
use crate::openacc::NO_GPU;
use crate::request::{self, Argument, Language, Request};
use crate::{offload_flags, openmp, response, route};

/// Prefixes of the flags that matter only for compiling Fortran. Neither the link nor clang is given them.
const FOR_SOURCES: &str = "-x -J -module- -mmlir -Xflang -cpp -nocpp -std= -ffixed- -ffree- -fdefault- -fimplicit- \
    -fintrinsic- -fbackslash -fconvert -fstack-arrays -funderscoring -fno-underscoring -fno-automatic -frealloc-";

struct Build<'a> {
    line: &'a Line,
    request: Request,
    has_openacc: bool,
    tools: Tools,
    scratch: &'a Scratch,
}

fn suits_clang(argument: &Argument) -> bool {
    !FOR_SOURCES.split_whitespace().any(|start| argument.flag().starts_with(start))
}

/// Finds the clang that is installed beside flang, which builds the device support library. `about` is the output of
/// `flang --version`.
fn own_clang(about: &str) -> Result<PathBuf, Error> {
    let version = about.split_once("flang version ").and_then(|parts| parts.1.split('.').next()).unwrap_or_default();
    let missing = |cause: String, help: &str| Error::new(ErrorKind::MissingTool, cause).help(help);
    if version != FLANG {
        return Err(missing(
            format!("this is flang {version}, and offloading needs flang {FLANG}"),
            "run `scripts/setup --fortran`",
        ));
    }
    let folder = Path::new(about.lines().find_map(|line| line.strip_prefix("InstalledDir: ")).unwrap_or_default());
    let help = format!("install it with `apt install clang-{FLANG} llvm-{FLANG} lld-{FLANG}`");
    Some(folder.join("clang"))
        .filter(|path| path.is_file())
        .ok_or_else(|| missing(format!("clang is not in {}", folder.display()), &help))
}

pub fn run(line: &Line, words: &[OsString]) -> anyhow::Result<Captured> {
    let (scratch, has_openacc) = (Scratch::within(&std::env::temp_dir())?, request::asks_for_openacc(words));
    let mut request = Request::new(words, false)?;
    if has_openacc && request.targets.is_none() {
        if request.arguments.iter().any(|argument| argument.source.is_some()) && !request.has(&["-w", "-E"]) {
            eprintln!("linker-wrapper: warning: {NO_GPU}");
        }
        request = Request::new(&[words, &["--offload-arch=cpu".into()]].concat(), false)?;
    }
    if has_openacc && request.has(&["-fno-underscoring"]) {
        let help = "leave the flag out, and give `bind(c)` to the procedures that C calls";
        return Err(Error::input("OpenACC's routines cannot be called with -fno-underscoring").help(help).into());
    } else if has_openacc {
        request.arguments.push(Argument { words: vec!["-fopenmp".into()], source: None });
    }
    let build = Build {
        line,
        request,
        has_openacc,
        tools: Tools::of(own_clang(line.about()?)?, line.host()?)?,
        scratch: &scratch,
    };
    build.all()
}

impl Build<'_> {
    fn driver(&self, words: Vec<OsString>) -> Command {
        let mut command = Command::new(&self.line.program);
        command.args(&self.line.compiler()[1..]).args(words);
        command
    }

    fn status(&self, command: Command) -> Result<ExitStatus, Error> {
        interrupt::run(command).map(|output| output.status).map_err(Error::io("run", self.line.program.as_ref()))
    }

    /// Returns the `flang -fc1` command line that the driver would run for `words`. `name` is the source, for messages.
    fn job(&self, words: Vec<OsString>, name: &OsStr) -> Result<Vec<OsString>, Error> {
        let mut driver = self.driver(words);
        driver.arg("-###");
        let failure = |cause, said: &str| tools::failure(cause, said).within(name.display());
        let said = tools::output(driver)?.map_err(|said| failure("flang rejects the flags for this file", &said))?;
        let job = said.lines().find(|line| line.contains(" \"-fc1\" "));
        job.map(|job| response::split(job.as_bytes()))
            .ok_or_else(|| failure("`flang -###` shows no command that compiles this file", &said))
    }

    fn all(&self) -> anyhow::Result<Captured> {
        let (request, is_fortran) = (&self.request, |argument: &Argument| {
            argument.source.as_ref().is_some_and(|source| source.0 == Language::Fortran)
        });
        let compiles_only = request.has(&["-c", "-S"]);
        if self.line.is_not_a_link() && !compiles_only || request.has(&["-###"]) {
            let mut words = request.words(|argument| !argument.is_for_devices());
            if self.has_openacc {
                words.extend(self.flags_for_reading()?);
            }
            return Ok(self.status(self.driver(words))?.into());
        }
        let mut words = Vec::new();
        for (number, argument) in
            request.arguments.iter().enumerate().filter(|(_, argument)| !argument.is_for_devices())
        {
            if !is_fortran(argument) {
                words.extend(argument.words.iter().filter(|_| suits_clang(argument)).cloned());
                continue;
            }
            let object = (!compiles_only).then(|| {
                self.scratch
                    .join(number.to_string())
                    .join(Path::new(&argument.words[0]).with_extension("o").file_name().unwrap_or_default())
            });
            let status = self.compile(argument, object.as_deref())?;
            if !status.success() {
                return Ok(status.into());
            }
            words.extend(object.map(OsString::from));
        }
        match request.arguments.iter().find(|argument| argument.is_file() && !is_fortran(argument)) {
            Some(other) if compiles_only || other.source.is_some() => Err(Error::input("flang compiles only Fortran")
                .within(other.words[0].display())
                .help("compile it with clang, and link its object")
                .into()),
            _ if compiles_only => Ok(ExitStatus::default().into()),
            _ => self.link(words),
        }
    }

    /// Compiles one source for the host and every device. If `object` is given, the output goes there instead of where
    /// the command line says.
    fn compile(&self, source: &Argument, object: Option<&Path>) -> Result<ExitStatus, Error> {
        let is_wanted = |argument: &Argument| {
            !argument.is_for_devices()
                && !argument.is_file()
                && argument.value("-x").is_none()
                && (object.is_none() || argument.value("-o").is_none())
        };
        let said = source.source.iter().map(|source| OsString::from(&source.1)).filter(|said| said != "-xnone");
        let (flags, named) = (self.request.words(is_wanted), Vec::from_iter(said.chain(source.words.clone())));
        let mut words = self.rewritten(flags, named)?;
        if let Some(object) = object {
            std::fs::create_dir_all(object.with_file_name("")).map_err(Error::io("write", object))?;
            words.extend(["-c".into(), "-Qunused-arguments".into(), "-o".into(), object.into()]);
        }
        let (words, name) = (self.job(words, &source.words[0])?, source.words[0].to_string_lossy());

        let level_of = |flags: &[&OsString]| level::of_flags(self.tools.clang.as_ref(), &[], self.tools.host, flags);
        let (targets, record) =
            offload_flags::targets(&self.request.words(suits_clang), self.tools.version, self.tools.host, level_of)?;
        let (job, host) = (Job { words, targets }, self.scratch.join("host.bc"));
        let status = self.status(job.host_pass(&host, &record.to_string()))?;
        if status.success() {
            // A workbench numbers its files from 0, so each source's workbench needs a folder of its own.
            let scratch = Scratch::within(&self.scratch.join(""))?;
            let bench = Workbench::new(&self.tools, &scratch)?;
            job.finish(&host, &name, &bench)?;
            bench
                .finish()
                .iter()
                // The host pass has already warned that flang's support for this version of OpenMP is incomplete.
                .filter(|warning| !self.request.has(&["-w"]) && !warning.ends_with("is still incomplete"))
                .for_each(|warning| eprintln!("linker-wrapper: warning: {warning}"));
        }
        Ok(status)
    }

    fn link(&self, words: Vec<OsString>) -> anyhow::Result<Captured> {
        let mut added = vec!["-Qunused-arguments".into(), "-fopenmp=libomp".into()];
        // Flang always adds libatomic, which few programs use and not every machine has. CPU images may call into libm
        // and libomp even if the host's code does not.
        let only_if_used = "-Wl,--push-state,--no-as-needed,-lm,-lomp,--pop-state,--as-needed";
        added.extend((!self.line.is_relocatable()).then(|| only_if_used.into()));
        // For Arm, flang also links compiler-rt, which it looks for only among its own resources.
        added.extend(
            openmp::cross_folder(self.tools.host)
                .into_iter()
                .flat_map(|folder| ["-resource-dir".into(), folder.into()]),
        );
        let all = [&self.line.compiler()[..], &self.line.own.passed_on, &words, &added].concat();
        let mut line = Line::parse("linker-wrapper".as_ref(), all)?;
        // A program with no region needs its images too, or its routines and data directives would find no device.
        line.offload.is_asked = true;
        line.offload.clang = Some(self.tools.clang.clone());
        route::link(&line)
    }
}
