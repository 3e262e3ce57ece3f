//! Everything that the Rust crates know about x86-64. Its C counterpart is `unibin/detail/x86_64.h`.

use std::{fmt, str::FromStr};

use crate::ParseError;

/// The host's `e_machine`.
pub const ELF_MACHINE: u16 = 62;
/// `R_X86_64_PC64`: a 64-bit distance, which no payload is too large for.
pub const RELOCATION_PC64: u32 = 24;
/// `SHF_X86_64_LARGE`: keeps a section out of the 2 GiB that code must be able to reach.
pub const SECTION_FLAG_LARGE: u64 = 0x1000_0000;
/// The GNU property that marks an object as fit for control-flow protection (IBT and shadow stacks), and its value.
/// One input without it would switch the protection off for the whole program.
pub const CONTROL_FLOW_PROPERTY: (u32, u32) = (0xc000_0002, 3);
/// `GNU_PROPERTY_X86_ISA_1_NEEDED`: a bit for each level that a file's code needs, from the baseline up.
pub const ISA_NEEDED_PROPERTY: u32 = 0xc000_8002;
/// The target that clang compiles host images for.
pub const TRIPLE: &str = "x86_64-linux-gnu";
/// The same, as clang's `-fopenmp-targets` spells it.
pub const OPENMP_TRIPLE: &str = "x86_64-pc-linux-gnu";
/// The same, as LLVM's own builds name their library folder.
pub const LLVM_TRIPLE: &str = "x86_64-unknown-linux-gnu";
/// `R_X86_64_RELATIVE`: the address that the file is loaded at, plus an addend.
pub const RELOCATION_RELATIVE: u32 = 8;
/// How many word-sized arguments are passed in registers. The rest lie on the stack as a struct passed by value would,
/// and the caller removes them, so a function may be given more than it takes.
pub const REGISTER_ARGUMENTS: usize = 6;

pub(crate) const BASELINE_NAME: &str = "x86-64";

/// Whether one of LLVM's triples, however it is spelt, is the host's.
pub fn is_triple(triple: &str) -> bool {
    triple.split('-').next() == Some("x86_64")
}

/// A micro-architecture level of the x86-64 psABI. Code for one level runs on every later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CpuLevel(u8);

impl CpuLevel {
    /// The level that every CPU has.
    pub const BASELINE: Self = Self(1);
    /// Every level, which is what `cpu` stands for.
    pub const ALL: [Self; 4] = [Self(1), Self(2), Self(3), Self(4)];
    /// The levels that `--arch host` stands for.
    pub const DEFAULT_SET: [Self; 3] = [Self(1), Self(3), Self(4)];

    /// Level 1, 2, and so on.
    pub fn new(level: u32) -> Option<Self> {
        (1..=9).contains(&level).then_some(Self(level as u8))
    }

    /// 1 for the baseline, 2 for `x86-64-v2`, and so on.
    pub fn number(self) -> u32 {
        self.0.into()
    }

    /// The lowest level that covers what a compiler may use, given which macros it defines.
    pub fn of_macros(is_defined: impl Fn(&str) -> bool) -> Self {
        let signs = ["__SSE3__ __POPCNT__", "__AVX__ __BMI__ __BMI2__ __LZCNT__ __MOVBE__", "__AVX512F__"];
        Self(signs.iter().rposition(|macros| macros.split(' ').any(&is_defined)).map_or(1, |index| index as u8 + 2))
    }

    /// The highest level in the value of the GNU property [`ISA_NEEDED_PROPERTY`].
    pub fn of_property(bits: u32) -> Option<Self> {
        Self::new(u32::BITS - bits.leading_zeros())
    }

    /// The level of the CPU that this runs on.
    pub fn of_this_cpu() -> Self {
        macro_rules! has {
            ($($feature:tt)*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
        }
        let v2 = has!("cmpxchg16b" "popcnt" "sse3" "ssse3" "sse4.1" "sse4.2");
        let v3 = v2 && has!("avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe" "xsave");
        let v4 = v3 && has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl");
        Self(1 + u8::from(v2) + u8::from(v3) + u8::from(v4))
    }
}

impl FromStr for CpuLevel {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let level = match text.replace('_', "-").strip_prefix(BASELINE_NAME) {
            Some("") => Some(Self::BASELINE),
            Some(rest) => rest.strip_prefix("-v").and_then(|digit| digit.parse().ok()).and_then(Self::new),
            None => None,
        };
        level.ok_or_else(|| ParseError::target(text))
    }
}

impl fmt::Display for CpuLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            1 => f.write_str(BASELINE_NAME),
            level => write!(f, "{BASELINE_NAME}-v{level}"),
        }
    }
}
