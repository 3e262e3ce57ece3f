//! The number of threads that a region is built for.
//!
//! The main thread of a generic-mode region needs a warp to itself, in addition to the threads that `thread_limit`
//! counts. But clang compiles a kernel for at most `thread_limit` threads in all. With a small limit, the number of
//! workers then comes out as zero or negative.

use std::collections::BTreeSet;

use unibin_format::Target;

/// The number of warps that a kernel gets if it has no limit. A limit of at least this many is not raised, since losing
/// one warp then costs less than adding threads would.
const USUAL_WARPS: u32 = 4;
const AMD_LIMIT: &str = "\"amdgpu-flat-work-group-size\"=\"";
/// NVIDIA's thread limit is an annotation until LLVM 20, and an attribute after that.
const NVIDIA_ANNOTATION: &str = "!\"maxntidx\", i32 ";
const NVIDIA_LIMIT: &str = "\"nvvm.maxntid\"=\"";

const GENERIC: &str = "i8 1";
/// The mode of a generic kernel that the optimiser has converted, so that all threads run its sequential code.
pub const CONVERTED: &str = "i8 3";

/// If `line` has a kernel's settings, returns its name and its mode.
pub fn mode(line: &str) -> Option<(&str, &str)> {
    let (name, settings) = line.strip_prefix('@')?.split_once("_kernel_environment")?;
    // The settings start with two flags.
    Some((name.trim_start_matches('"'), settings.split_once("{ i8 ")?.1.split(", ").nth(2)?))
}

/// Gives each of `regions` teams of one thread.
pub fn with_one_thread(listing: &str, regions: &BTreeSet<String>) -> String {
    let limited = |line: &str| {
        let name = line.strip_prefix('@')?.split_once("_kernel_environment")?.0.trim_start_matches('"');
        // In the kernel's settings, the first `i32` is the minimum number of threads and the second is the maximum.
        let start = line.match_indices("i32 ").nth(1).filter(|_| regions.contains(name))?.0;
        Some(format!("{}i32 1{}", &line[..start], &line[start + line[start..].find(',')?..]))
    };
    listing.lines().map(|line| limited(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}

/// Like [`with_one_thread`], for code that is not optimised yet. It sets the kernels' attributes, since the optimiser
/// overwrites a kernel's settings from those.
pub fn built_for_one_thread(listing: &str, regions: &BTreeSet<String>) -> String {
    // Other kernels may share an attribute group, so each group is copied. The copy's number starts with these digits.
    const COPY: &str = " #100000";
    let limited = |line: &str| {
        if let Some(group) = line.strip_prefix("attributes #").and_then(|rest| rest.strip_suffix('}')) {
            return Some(format!("{line}\nattributes{COPY}{group}\"omp_target_thread_limit\"=\"1\" }}"));
        }
        let name = line.strip_prefix("define ")?.split_once('@')?.1.split_once('(')?.0;
        regions.contains(name).then(|| line.replace(" #", COPY))
    };
    listing.lines().map(|line| limited(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}

/// Raises the small limits of generic-mode regions by one warp. `None` if no limit needs it.
pub fn with_room(listing: &str, target: &Target) -> Option<String> {
    let warp = if let Target::Amd(gfx) = target { gfx.wave_size() } else { 32 };
    let generic = listing.lines().filter_map(mode).filter(|&(_, mode)| mode == GENERIC);
    let kernels = BTreeSet::from_iter(generic.map(|(name, _)| name));
    let names_one = |line: &str| line.split(['@', '"', '(', ',']).any(|word| kernels.contains(word));
    let groups_of = |is_wanted: &dyn Fn(&str) -> bool| {
        let definitions = listing.lines().filter(|line| line.starts_with("define ") && is_wanted(line));
        BTreeSet::from_iter(definitions.filter_map(|line| line.split(' ').find(|word| word.starts_with('#'))))
    };
    let (groups, of_kernels) = (groups_of(&names_one), groups_of(&|line| line.contains(" amdgpu_kernel ")));

    // For AMD, clang has copied the kernels' limits to the functions that they call. A function that still expected a
    // single wave would leave out its barriers.
    let forget = |line: &str| {
        line.strip_prefix("attributes ")?.split(' ').next().filter(|group| !of_kernels.contains(group))?;
        let (before, rest) = line.split_once(AMD_LIMIT)?;
        Some(format!("{before}{}", rest.split_once('"')?.1))
    };
    let raise = |line: &str| {
        let start = match line.split(' ').take(2).collect::<Vec<_>>()[..] {
            ["attributes", group] if groups.contains(group) => match line.find(AMD_LIMIT) {
                Some(range) => range + line[range..].find(',')? + 1,
                None => line.find(NVIDIA_LIMIT)? + NVIDIA_LIMIT.len(),
            },
            _ if line.starts_with('!') && names_one(line) => line.find(NVIDIA_ANNOTATION)? + NVIDIA_ANNOTATION.len(),
            _ => return None,
        };
        let end = start + line[start..].find(|c: char| !c.is_ascii_digit())?;
        let limit = line[start..end].parse::<u32>().ok().filter(|&limit| limit < USUAL_WARPS * warp)?;
        Some(format!("{}{}{}", &line[..start], limit + warp, &line[end..]))
    };
    let changed = |line: &str| raise(line).or_else(|| forget(line)).unwrap_or_else(|| line.to_owned()) + "\n";
    listing.lines().any(|line| raise(line).is_some()).then(|| listing.lines().map(changed).collect())
}
