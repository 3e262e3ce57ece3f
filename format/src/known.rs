//! The architectures that exist, and what can build code for each. Matching needs none of this, so that a GPU which is
//! newer than these lists still runs what suits it.

use crate::{CpuLevel, Gfx, Sm, Target};

const CAPABILITIES: [u32; 27] =
    [20, 21, 30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121];
/// The oldest that a ptxas in use assembles for.
pub(crate) const OLDEST_CAPABILITY: u32 = 35;
/// The newest that LLVM 19 has an OpenMP device library for.
pub(crate) const NEWEST_OPENMP_CAPABILITY: u32 = 90;

/// The processors that LLVM 19 has an OpenMP device library for.
const OPENMP_PROCESSORS: &str = "700 701 801 803 900 902 906 908 90a 90c 940 941 942 1010 1030 1031 1032 1033 1034 1035 \
    1036 1100 1101 1102 1103 1150 1151 1152";
/// The others, by the first clang in use that knows them.
const OTHER_PROCESSORS: [(u32, &str); 3] = [
    (19, "600 601 602 702 703 704 705 802 805 810 904 909 1011 1012 1013 1200 1201"),
    (20, "950 1153"),
    (22, "1250 1251"),
];

/// Every GPU architecture and CPU level.
pub fn all() -> impl Iterator<Item = Target> {
    let lists = [OPENMP_PROCESSORS].into_iter().chain(OTHER_PROCESSORS.map(|(_, list)| list));
    let processors = lists.flat_map(str::split_whitespace).filter_map(|number| format!("gfx{number}").parse().ok());
    let capabilities = CAPABILITIES.map(|number| Target::Cubin(Sm::plain(number)));
    capabilities.into_iter().chain(processors).chain(CpuLevel::ALL.map(Target::Host))
}

/// Whether there are devices of this architecture, whatever its suffix or features.
pub fn exists(target: &Target) -> bool {
    match target {
        Target::Cubin(sm) | Target::Ptx(sm) => CAPABILITIES.contains(&sm.number),
        Target::Amd(gfx) => first_clang_for(gfx).is_some() || gfx.members().next().is_some(),
        Target::Host(level) => CpuLevel::ALL.contains(level),
        _ => false,
    }
}

fn is_listed(gfx: &Gfx, list: &str) -> bool {
    list.split(' ').any(|number| number == gfx.isa_version())
}

pub(crate) fn has_openmp_library(gfx: &Gfx) -> bool {
    is_listed(gfx, OPENMP_PROCESSORS)
}

pub(crate) fn first_clang_for(gfx: &Gfx) -> Option<u32> {
    let mut lists = [(19, OPENMP_PROCESSORS)].into_iter().chain(OTHER_PROCESSORS);
    lists.find(|(_, list)| is_listed(gfx, list)).map(|(version, _)| version)
}
