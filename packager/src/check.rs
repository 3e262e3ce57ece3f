//! What will become of each kernel on a device.

use std::collections::{BTreeMap, BTreeSet};

use unibin_format::matching::{self, Device, Fit, Ranking, Refusal};
use unibin_format::{Convention, Image, Target};

use crate::foreign::Format;
use crate::inventory::Inventory;

/// How a kernel runs, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// As machine code for the device.
    Native,
    /// Once the driver has compiled its PTX.
    Jit,
    /// Not on the device, but the program has a version for the CPU.
    HostOnly,
    /// Nowhere.
    Never,
}

impl Verdict {
    /// All of them, in order.
    pub const ALL: [Self; 4] = [Self::Native, Self::Jit, Self::HostOnly, Self::Never];

    /// Whether the kernel runs on the device.
    pub fn passes(self) -> bool {
        self <= Self::Jit
    }
}

/// What some kernels have in common on one device.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outcome {
    /// How they run.
    pub verdict: Verdict,
    /// The image that is used.
    pub chosen: Option<Target>,
    /// Each image that is turned down, and why.
    pub refused: BTreeSet<(Target, Refusal)>,
    /// What would make them run natively.
    pub fix: Option<String>,
}

/// A kernel, with the images of all its variants.
pub struct Kernel<'a> {
    name: &'a str,
    images: Vec<&'a Image>,
    format: Option<Format>,
}

/// The kernels of examined `inventories`. Modules with names of their own may each have a kernel of one name.
pub fn kernels<'a>(inventories: &'a [Inventory<'_>]) -> Vec<Kernel<'a>> {
    let mut kernels = BTreeMap::new();
    for (index, inventory) in inventories.iter().enumerate() {
        let catalog = &inventory.catalog;
        for entry in catalog.kernels() {
            let format = inventory.format_of(entry.module);
            let key = (format.map(|_| index), &catalog.modules[entry.module].name, &entry.name);
            let kernel = kernels.entry(key).or_insert_with(|| Kernel { name: &entry.name, images: Vec::new(), format });
            kernel.images.extend(entry.images.iter().map(|&image| &catalog.images[image]));
        }
    }
    kernels.into_values().collect()
}

/// The names of the `kernels` that have each outcome on `device`.
pub fn outcomes<'a>(kernels: &[Kernel<'a>], device: &Device) -> BTreeMap<Outcome, Vec<&'a str>> {
    let mut outcomes = BTreeMap::<_, Vec<_>>::new();
    kernels.iter().for_each(|kernel| outcomes.entry(kernel.on(device)).or_default().push(kernel.name));
    outcomes
}

impl Kernel<'_> {
    fn on(&self, device: &Device) -> Outcome {
        let Ranking { mut candidates, mut refused } =
            matching::rank(self.images.iter().map(|&image| (&image.target, image)), device);
        // Other tool chains' programs do not use the loader.
        let outdated = device.outdated().filter(|_| self.format.is_none());
        if let Some(why) = &outdated {
            refused.extend(candidates.drain(..).map(|(target, _)| (target, why.clone())));
        }
        let is_cpu = matches!(device, Device::Cpu(_));
        // clang puts a version of each target region in the program itself.
        let is_region = self.images.iter().any(|image| image.convention == Convention::OpenMp);
        let has_host_image = self.images.iter().any(|image| matches!(image.target, Target::Host(_)));
        let verdict = match candidates.first() {
            Some((_, Fit::Jit)) => Verdict::Jit,
            Some(_) => Verdict::Native,
            None if is_region && is_cpu => Verdict::Native,
            None if is_region || has_host_image && !is_cpu => Verdict::HostOnly,
            None => Verdict::Never,
        };
        // Images for other kinds of device are shown only if nothing else explains a failure.
        if verdict.passes() || refused.iter().any(|(_, why)| *why != Refusal::OtherKind) {
            refused.retain(|(_, why)| *why != Refusal::OtherKind);
        }
        let refused: BTreeSet<_> = refused.into_iter().map(|(target, why)| (target.clone(), why)).collect();
        let fix = match verdict {
            Verdict::Native => None,
            _ if outdated.is_some() => Some("update the driver".to_owned()),
            _ => self.fix(device, is_region, &refused),
        };
        Outcome { verdict, chosen: candidates.first().map(|&(target, _)| target.clone()), refused, fix }
    }

    /// In the words of the tool that built it. `None` if that tool cannot build for the device.
    fn fix(&self, device: &Device, is_region: bool, refused: &BTreeSet<(Target, Refusal)>) -> Option<String> {
        let name = device.arch_flag();
        let flag = match (self.format, device) {
            _ if is_region => format!("--offload-arch={name}"),
            (None, _) => format!("--arch {name}"),
            (Some(Format::Nvidia), Device::Nvidia { sm, .. }) => {
                format!("-gencode arch=compute_{},code={name}", sm.number)
            }
            (Some(Format::Nvidia), _) | (_, Device::Cpu(_)) => return None,
            _ => format!("--offload-arch={name}"),
        };
        let is_outdated = refused.iter().any(|(_, why)| matches!(why, Refusal::DriverTooOld { .. }));
        Some(if is_outdated {
            format!("update the driver, or use an older tool kit to rebuild with {flag}")
        } else {
            format!("rebuild with {flag}")
        })
    }
}
