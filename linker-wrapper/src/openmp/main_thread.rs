//! Making room for the main thread of a generic-mode region.
//!
//! That thread has a warp to itself, beside the threads that `thread_limit` counts. But clang compiles a kernel for at
//! most `thread_limit` threads in all. A small limit then leaves no workers, or fewer than none.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use memchr::memmem;
use unibin_format::Target;
use unibin_format::openmp::REGION_PREFIX;
use unibin_packager::tools::{self, Tools};
use unibin_packager::{Error, files};

/// Kernels with no limit of their own get this many warps. From there on, losing one costs less than more threads would.
const USUAL_WARPS: u32 = 4;
const AMD_LIMIT: &str = "\"amdgpu-flat-work-group-size\"=\"";
const NVIDIA_LIMIT: &str = "!\"maxntidx\", i32 ";

/// Raises the small limits in a file of bitcode by one warp.
pub fn make_room(bitcode: &Path, target: &Target, tools: &Tools) -> Result<(), Error> {
    let warp = match target {
        _ if memmem::find(&files::map(bitcode)?, REGION_PREFIX.as_bytes()).is_none() => return Ok(()),
        Target::Cubin(_) => 32,
        Target::Amd(gfx) => gfx.wave_size(),
        _ => return Ok(()),
    };
    let run = |tool: &str, flags: &[&str], from: &Path, to: &Path| {
        let mut command = Command::new(tools.llvm(tool)?);
        command.args(flags).arg(from).arg("-o").arg(to);
        tools::output(command)?
            .map(drop)
            .map_err(|text| tools::failure(&format!("{tool} cannot read its device code"), &text))
    };
    let listing = bitcode.with_extension("ll");
    run("llvm-dis", &[], bitcode, &listing)?;
    let Some(changed) = raised(&String::from_utf8_lossy(&files::map(&listing)?), warp) else { return Ok(()) };
    files::create(&listing, |file| file.write_all(changed.as_bytes()))?;
    run("llvm-as", &["--disable-verify"], &listing, bitcode)
}

/// `None` if no limit needs it.
fn raised(listing: &str, warp: u32) -> Option<String> {
    // A kernel's settings start with two flags, and then its mode.
    let kernel_if_generic = |line| {
        let (name, settings) = str::split_once(line, "_kernel_environment")?;
        let mode = settings.split_once("{ i8 ")?.1.split(", ").nth(2)?;
        (mode == "i8 1").then(|| name.trim_start_matches(['@', '"']))
    };
    let kernels: BTreeSet<_> =
        listing.lines().filter(|line| line.starts_with('@')).filter_map(kernel_if_generic).collect();
    let names_one = |line: &str| line.split(['@', '"', '(', ',']).any(|word| kernels.contains(word));
    let definitions = listing.lines().filter(|line| line.starts_with("define ") && names_one(line));
    let groups: BTreeSet<_> =
        definitions.filter_map(|line| line.split(' ').find(|word| word.starts_with('#'))).collect();

    let raise = |line: &str| {
        let start = match line.split(' ').take(2).collect::<Vec<_>>()[..] {
            ["attributes", group] if groups.contains(group) => {
                let range = line.find(AMD_LIMIT)?;
                range + line[range..].find(',')? + 1
            }
            _ if line.starts_with('!') && names_one(line) => line.find(NVIDIA_LIMIT)? + NVIDIA_LIMIT.len(),
            _ => return None,
        };
        let end = start + line[start..].find(|c: char| !c.is_ascii_digit())?;
        let limit = line[start..end].parse::<u32>().ok().filter(|&limit| limit < USUAL_WARPS * warp)?;
        Some(format!("{}{}{}", &line[..start], limit + warp, &line[end..]))
    };
    listing
        .lines()
        .any(|line| raise(line).is_some())
        .then(|| listing.lines().map(|line| raise(line).unwrap_or_else(|| line.to_owned()) + "\n").collect())
}
