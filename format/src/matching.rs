//! Which images run on a device. The loader, the tools and every error message ask here, so they cannot disagree.

use std::fmt;

use crate::{CpuLevel, CudaVersion, Feature, Gfx, Image, Sm, Suffix, Target};

/// What matters about a device when an image is chosen for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Device {
    /// An NVIDIA GPU.
    Nvidia {
        /// Its compute capability.
        sm: Sm,
        /// The CUDA version of its driver. If it is not known, every image is worth trying.
        driver: Option<CudaVersion>,
    },
    /// An AMD GPU. A feature that is not named is not known, and suits either setting.
    Amd(Gfx),
    /// A CPU.
    Cpu(CpuLevel),
}

impl Device {
    /// The word to give `--arch` to get an image for this device.
    pub fn arch_flag(&self) -> String {
        match self {
            Self::Nvidia { sm, .. } => sm.to_string(),
            Self::Amd(gfx) => gfx.processor().to_owned(),
            Self::Cpu(_) => "host".to_owned(),
        }
    }

    /// The number of threads that run in step.
    pub fn warp_size(&self) -> u32 {
        match self {
            Self::Nvidia { .. } => 32,
            Self::Amd(gfx) => gfx.wave_size(),
            Self::Cpu(_) => 1,
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nvidia { sm, .. } => sm.fmt(f),
            Self::Amd(gfx) => gfx.fmt(f),
            Self::Cpu(level) => level.fmt(f),
        }
    }
}

/// How an image suits a device, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// Machine code for this very architecture.
    Exact,
    /// Machine code for an architecture that this one includes.
    Compatible,
    /// The driver compiles it.
    Jit,
    /// Machine code that the driver may or may not take.
    Doubtful,
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Exact => "exact match",
            Self::Compatible => "compatible",
            Self::Jit => "compiled by the driver",
            Self::Doubtful => "possibly compatible",
        })
    }
}

/// Why an image does not run on a device.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// It is for another vendor's GPU, or for a CPU and not a GPU, or the reverse.
    #[error("built for another kind of device")]
    OtherKind,
    /// A later release wrote it.
    #[error("of a kind that this release does not know")]
    Unknown,
    /// No driver can load it as it is.
    #[error("still needs a device link")]
    Unlinked,
    /// Cubins, and PTX with the `f` suffix, stay within a major version.
    #[error("built for another major version")]
    OtherMajor,
    /// The device is older than the target.
    #[error("needs {0} or newer")]
    NeedsNewer(String),
    /// The `a` suffix.
    #[error("runs on {0} only")]
    OnlyOn(Sm),
    /// The driver is older than the tools that made the image.
    #[error("needs a driver for CUDA {needs} or newer; this one is for {has}")]
    DriverTooOld {
        /// The least that would do.
        needs: CudaVersion,
        /// The driver's version.
        has: CudaVersion,
    },
    /// AMD processors do not run each other's code.
    #[error("built for another processor")]
    OtherProcessor,
    /// The image fixes a feature that the device has set the other way.
    #[error("needs {0}{1}")]
    Feature(&'static str, Feature),
}

/// The verdict on a set of images, each named by the key that the caller gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranking<K> {
    /// The images that may run, best first.
    pub candidates: Vec<(K, Fit)>,
    /// The others, in the order given.
    pub refused: Vec<(K, Refusal)>,
}

/// Ranks `images` for `device`.
pub fn rank<'a, K>(images: impl IntoIterator<Item = (K, &'a Image)>, device: &Device) -> Ranking<K> {
    let (mut candidates, mut refused) = (Vec::new(), Vec::new());
    for (key, image) in images {
        match judge(image, device) {
            Ok(fit) => candidates.push((key, fit, &image.target)),
            Err(refusal) => refused.push((key, refusal)),
        }
    }
    // Among equal fits, the later target is the newer or the more specialised one.
    crate::sort_short(&mut candidates, |&(_, fit, target)| (fit, std::cmp::Reverse(target)));
    Ranking { candidates: candidates.into_iter().map(|(key, fit, _)| (key, fit)).collect(), refused }
}

/// Whether one image runs on `device`.
///
/// # Errors
/// The reason why it does not.
pub fn judge(image: &Image, device: &Device) -> Result<Fit, Refusal> {
    match (&image.target, device) {
        (Target::Cubin(built), Device::Nvidia { sm, driver }) => {
            let fit = judge_cubin(*built, *sm)?;
            check_driver(CudaVersion { major: image.version, minor: 0 }, *driver).map(|()| fit)
        }
        (Target::Ptx(built), Device::Nvidia { sm, driver }) => {
            check_capability(*built, *sm, built.suffix != Suffix::None)?;
            check_driver(CudaVersion::for_ptx(image.version), *driver).map(|()| Fit::Jit)
        }
        (Target::Amd(built), Device::Amd(gfx)) => judge_amd(built, gfx),
        (Target::Host(built), Device::Cpu(level)) if built > level => Err(Refusal::NeedsNewer(built.to_string())),
        (Target::Host(built), Device::Cpu(level)) => Ok(if built == level { Fit::Exact } else { Fit::Compatible }),
        (Target::Unlinked { .. }, _) => Err(Refusal::Unlinked),
        (Target::Unknown { .. }, _) => Err(Refusal::Unknown),
        _ => Err(Refusal::OtherKind),
    }
}

/// The oldest CUDA driver that the loader opens: the cubins of the oldest ptxas in use load on any CUDA 11 driver.
pub const OLDEST_CUDA: CudaVersion = CudaVersion { major: 11, minor: 0 };

/// The oldest major version of HIP that the loader opens.
pub const OLDEST_HIP: u32 = 5;

/// The first release of ROCm that loads an image, if older ones that the loader works with do not.
///
/// The loader leaves this to the runtime, which distributions patch.
pub fn oldest_rocm(image: &Image) -> Option<(u32, u32)> {
    (matches!(image.target, Target::Amd(_)) && image.version >= 6).then_some((6, 3))
}

fn judge_cubin(built: Sm, device: Sm) -> Result<Fit, Refusal> {
    check_capability(built, device, true)?;
    Ok(if built.number == device.number {
        Fit::Exact
    } else if device.is_jetson() {
        Fit::Doubtful
    } else {
        Fit::Compatible
    })
}

fn check_capability(built: Sm, device: Sm, within_major: bool) -> Result<(), Refusal> {
    if built.suffix == Suffix::Architecture && built.number != device.number {
        Err(Refusal::OnlyOn(Sm::plain(built.number)))
    } else if within_major && built.major() != device.major() {
        Err(Refusal::OtherMajor)
    } else if built.number > device.number {
        Err(Refusal::NeedsNewer(Sm::plain(built.number).to_string()))
    } else {
        Ok(())
    }
}

fn check_driver(needs: CudaVersion, driver: Option<CudaVersion>) -> Result<(), Refusal> {
    driver.filter(|has| *has < needs).map_or(Ok(()), |has| Err(Refusal::DriverTooOld { needs, has }))
}

fn judge_amd(built: &Gfx, device: &Gfx) -> Result<Fit, Refusal> {
    let fit = if built.processor() == device.processor() {
        Fit::Exact
    } else if built.is_generic_for(device) {
        Fit::Compatible
    } else {
        return Err(Refusal::OtherProcessor);
    };
    for ((name, needs), (_, has)) in built.features().into_iter().zip(device.features()) {
        if needs != Feature::Any && has != Feature::Any && needs != has {
            return Err(Refusal::Feature(name, needs));
        }
    }
    Ok(fit)
}
