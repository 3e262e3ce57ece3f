//! The `linker-wrapper` program: stands in front of a compiler driver or a linker, or in the linker's place.

mod capture;
mod fortran;
mod large;
mod line;
mod link;
mod loader;
mod offload_flags;
mod openacc;
mod openmp;
mod own_flags;
mod precompiled;
mod program;
mod report;
mod request;
mod response;
mod route;
mod sdk;
mod survey;
mod translator;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Links unibin kernels and their loader into a program, inside an ordinary build
///
/// Put it in front of a compiler driver or a linker: `linker-wrapper cc main.o kernels.o -o app`. With no program
/// named, it is itself the linker (clang's --ld-path, or -B with the SDK's libexec/unibin) or the compiler driver
/// (cargo's `linker`). Files ending in .cubin, .ptx, .hsaco, .fatbin, .hipfb and .unibin may stand among the objects.
/// A link with no device code is left as it is.
#[derive(Parser)]
#[command(name = "linker-wrapper", version, arg_required_else_help = true)]
struct Arguments {
    /// Write the tools, headers, libraries, CMake package, pkg-config file, manual pages and completions under DIR
    #[arg(long, value_name = "DIR", exclusive = true)]
    install_sdk: Option<PathBuf>,
    /// Print each kernel's targets and their sizes. It may stand anywhere on the line
    #[arg(long)]
    unibin_report: bool,
    /// Compress all device code anew. It may stand anywhere on the line [default: as each object has it]
    #[arg(long, value_name = "EFFORT")]
    compress: Option<unibin_containers::write::compress::Effort>,
    /// Copy LLVM's libomp beside a program with OpenMP or OpenACC regions, and make the program look for it there
    #[arg(long)]
    unibin_carry_libomp: bool,
    /// Leave debug information out of the images of target regions, as the linker's -s and -S do
    #[arg(long)]
    unibin_strip_debug: bool,
    /// Move the debug information of target regions' images into DIR, where debuggers find it by build ID
    #[arg(long, value_name = "DIR", require_equals = true)]
    unibin_split_debug: Option<PathBuf>,
    /// The program to run when none is named; also UNIBIN_LINKER [default: cc, or the linker that is stood in for]
    #[arg(long, value_name = "PROGRAM", require_equals = true)]
    unibin_linker: Option<OsString>,
    /// The compiler driver or linker, and its arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("linker-wrapper: error: {error}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let mut words = std::env::args_os();
    let own_name = words.next().unwrap_or_default();
    let (own_name, words) = (Path::new(&own_name).file_name().unwrap_or_default(), Vec::from_iter(words));
    if !program::is_linker(own_name) && is_for_us(&words) {
        if let Some(folder) = Arguments::parse().install_sdk {
            unibin_common::interrupt::install()?;
            sdk::install(&folder)?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    route::take(&line::Line::parse(own_name, words)?)
}

/// Only a linker knows its own flags, so clap sees a line only if it cannot be a link.
fn is_for_us(words: &[OsString]) -> bool {
    match words {
        [] => true,
        [only] if ["-h", "--help", "-V", "--version"].iter().any(|flag| only == flag) => true,
        [first, ..] => first.as_encoded_bytes().starts_with(b"--install-sdk"),
    }
}
