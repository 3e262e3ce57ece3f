//! The versions of GPU drivers.

use std::fmt;

/// A vendor's software, whose releases a driver's version is told by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Platform {
    /// NVIDIA's.
    Cuda,
    /// AMD's. HIP has the same major and minor versions.
    Rocm,
}

/// A release of CUDA or ROCm, such as 12.4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DriverVersion {
    /// The number before the dot.
    pub major: u32,
    /// The number after it.
    pub minor: u32,
}

impl Platform {
    /// The oldest release that the loader opens. The cubins of the oldest ptxas in use load on any CUDA 11 driver.
    pub fn oldest(self) -> DriverVersion {
        let major = match self {
            Self::Cuda => 11,
            Self::Rocm => 5,
        };
        DriverVersion { major, minor: 0 }
    }
}

impl DriverVersion {
    /// The version of CUDA that an NVIDIA driver such as 535.104 is for, given the number before the first dot.
    pub fn of_nvidia_release(release: u32) -> Self {
        const FIRST_RELEASES: [(u32, &[u32]); 4] = [
            (10, &[410, 418, 440]),
            (11, &[450, 455, 460, 465, 470, 495, 510, 515, 520]),
            (12, &[525, 530, 535, 545, 550, 555, 560, 565, 570, 575]),
            (13, &[580, 590, 595]),
        ];
        let reached = FIRST_RELEASES.iter().rev().find_map(|&(major, releases)| {
            Some(Self { major, minor: releases.iter().rposition(|&first| first <= release)? as u32 })
        });
        reached.unwrap_or(Self { major: 9, minor: 0 })
    }

    /// The first release of CUDA whose driver compiles PTX ISA `version` (ten times major, plus minor).
    pub(crate) fn for_ptx(version: u32) -> Self {
        let (major, minor) = match version {
            ..70 => (0, 0),
            86..=88 => (12, version - 79),
            _ => (version / 10 + 4, version % 10),
        };
        Self { major, minor }
    }

    /// The first release of ROCm that loads code objects of `version`, if that is later than the oldest in use.
    pub(crate) fn for_code_object(version: u32) -> Self {
        if version >= 6 { Self { major: 6, minor: 3 } } else { Self { major: 0, minor: 0 } }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "CUDA",
            Self::Rocm => "ROCm",
        })
    }
}

impl fmt::Display for DriverVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
