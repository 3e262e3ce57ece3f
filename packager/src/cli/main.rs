//! The `packager` program.

mod devices;
mod extract;
mod list;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use unibin_packager::arguments::{Compile, Packager};
use unibin_packager::container::{self, Container};
use unibin_packager::{Error, compile, input::Input, interrupt, pack};

fn main() -> ExitCode {
    match run(Packager::parse(), &mut io::BufWriter::new(io::stdout().lock())) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen all that it wants, as with `| head`.
        Err(error) if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Packager, out: &mut impl Write) -> Result<()> {
    interrupt::install()?;
    match command {
        Packager::Pack { images, output } => pack::pack(&inputs(&images)?, &output)?,
        Packager::Compile(arguments) => compile(arguments)?,
        Packager::List { file, json } => list::list(&open(&file)?, json, out)?,
        Packager::Extract { file, output, arch } => extract::extract(&open(&file)?, &output, &arch, out)?,
        Packager::Verify { file } => {
            let count = container::verify(&open(&file)?.required_bundles()?)?;
            writeln!(out, "ok: the tables and all {count} images match their hashes")?;
        }
        Packager::Devices { json } => devices::devices(json, out)?,
    }
    Ok(out.flush()?)
}

fn open(file: &Path) -> Result<Container, Error> {
    Container::open(file, &file.display().to_string())
}

fn inputs(words: &[OsString]) -> Result<Vec<Input>, Error> {
    words.iter().map(|word| Input::parse(word)).collect()
}

fn compile(arguments: Compile) -> Result<()> {
    let mut flags = vec![format!("-O{}", arguments.optimise).into()];
    for (flag, values) in [("-I", arguments.include), ("-D", arguments.define)] {
        flags.extend(values.iter().map(|value| [OsStr::new(flag), value].into_iter().collect()));
    }
    flags.extend(arguments.flags);
    let (sources, targets) = (inputs(&arguments.sources)?, compile::parse_targets(&arguments.arch)?);
    let outcome =
        compile::compile(&compile::Options { sources, targets, flags, depfile: arguments.depfile }, &arguments.output)?;
    outcome.warnings.iter().for_each(|warning| eprint!("{warning}"));
    Ok(())
}

/// JSON leaves some characters that a terminal acts on as they are, so all but printable ASCII is escaped.
fn print_json(value: &serde_json::Value, out: &mut impl Write) -> io::Result<()> {
    for unit in format!("{value:#}\n").encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => out.write_all(&[byte])?,
            _ => write!(out, "\\u{unit:04x}")?,
        }
    }
    Ok(())
}

fn print_lines(lines: &[String], out: &mut impl Write) -> io::Result<()> {
    lines.iter().try_for_each(|line| writeln!(out, "{line}"))
}
