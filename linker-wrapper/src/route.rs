//! Deciding what a command line needs: nothing, a compiler set up for offloading, or a link of ours.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::Result;
use unibin_common::Error;
use unibin_common::environment;
use unibin_common::files::{Old, Provisional, Scratch};
use unibin_common::interrupt;

use crate::capture::{self, Captured};
use crate::fortran;
use crate::line::Line;
use crate::link::DeviceLink;
use crate::offload_flags::STOCK_NAME;
use crate::openacc::{self, Next};
use crate::openmp;
use crate::survey::{self, Need};

pub fn take(line: &Line) -> Result<ExitCode> {
    let (has_images, is_nested) = (line.images().next().is_some(), environment::variable(capture::NESTED).is_some());
    if let Some(words) = if is_nested { None } else { line.for_flang()? } {
        interrupt::install()?;
        return Ok(fortran::run(line, words)?.finish());
    }
    let for_openacc = if is_nested { None } else { line.for_openacc()? };
    let offloading = if is_nested || for_openacc.is_some() { None } else { line.for_offloading()? };
    if for_openacc.is_some() || offloading.is_some() {
        openmp::warn_of_steps(line)?;
    }
    if let Some(words) = for_openacc {
        return with_openacc(line, words);
    }
    if is_nested || line.is_not_a_link() || line.is_relocatable() && !has_images && offloading.is_none() {
        let failure = Command::new(&line.program).args(offloading.as_ref().unwrap_or(&line.given)).exec();
        return Err(Error::io("run", line.program.as_ref())(failure).into());
    }
    interrupt::install()?;
    if let Some(words) = offloading {
        return run_clang(line, words).map(end_as);
    }
    Ok(link(line)?.finish())
}

/// Runs a link, and adds the loader and the device code if it turns out to need them.
pub fn link(line: &Line) -> Result<Captured> {
    if line.offload.is_verbose {
        // CMake learns the system's folders and libraries from this line.
        let mut link = Command::new(&line.program);
        eprintln!(" {:?}", link.args(&line.given));
    }
    let input = line.reads_input().then(saved_input).transpose()?;
    let unchanged = || capture::run(&line.program, &line.given, input.as_ref());

    let mut need = if line.offload.is_asked || line.own.carries_libomp { Need::OpenMp } else { Need::Loader };
    if need != Need::OpenMp && line.images().next().is_none() && !survey::inputs_look_packed(line) {
        let (old, output, plain) = (Old::of(line.output()), Provisional::new(line.output()), unchanged()?);
        need = survey::need(&plain, &output);
        if need == Need::Nothing {
            output.keep();
            return Ok(plain);
        }
        drop(output);
        old.restore_if_removed()?;
    }
    let outcome = DeviceLink::prepare(line, input.as_ref())?.run(need)?;
    Ok(outcome.map_or_else(unchanged, Ok)?)
}

fn with_openacc(line: &Line, words: &[OsString]) -> Result<ExitCode> {
    let scratch = Scratch::within(&std::env::temp_dir())?;
    let build = openacc::Build::new(line.compiler(), words, &scratch)?;
    interrupt::install()?;
    let status = match build.translate()? {
        Next::Run(words) => run_clang(line, line.offloading(&words)?)?,
        Next::End(status) => status,
    };
    drop(scratch);
    Ok(end_as(status))
}

fn end_as(status: ExitStatus) -> ExitCode {
    Captured::from(status).finish()
}

/// Runs clang, and has it call us as its linker wrapper. When clang compiles and links in one step, the objects exist
/// only while it runs, so we cannot link them afterwards.
fn run_clang(line: &Line, mut words: Vec<OsString>) -> Result<ExitStatus> {
    let scratch = Scratch::beside(line.output())?;
    let stand_in = scratch.join(STOCK_NAME);
    std::os::unix::fs::symlink(std::env::current_exe()?, &stand_in).map_err(Error::io("write", &stand_in))?;
    let own_flags = line.own.passed_on.iter().flat_map(|flag| ["-Xlinker".into(), flag.clone()]);
    words.splice(line.lead()..line.lead(), ["-B".into(), scratch.join("").into()].into_iter().chain(own_flags));
    let mut clang = Command::new(&line.program);
    clang.args(line.shortened(words, &scratch)?);
    let old = Old::of(line.output());
    let status = interrupt::run(clang).map_err(Error::io("run", line.program.as_ref()))?.status;
    old.restore_if_removed()?;
    Ok(status)
}

/// Standard input, in a form that can be read once for each link.
fn saved_input() -> std::io::Result<File> {
    let mut file = tempfile::tempfile()?;
    std::io::copy(&mut std::io::stdin(), &mut file).map(|_| file)
}
