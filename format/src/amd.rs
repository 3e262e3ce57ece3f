//! AMD target IDs.

use std::{fmt, str::FromStr};

use crate::ParseError;

/// The members of each generic target, from LLVM 22's AMDGPUUsage. Names do not tell: gfx908 is in none.
const GENERIC_TARGETS: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx1010", "gfx1011", "gfx1012", "gfx1013"]),
    ("gfx10-3-generic", &["gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"]),
    ("gfx11-generic", &["gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"]),
    ("gfx12-generic", &["gfx1200", "gfx1201"]),
];

/// The setting of `xnack` or `sramecc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Feature {
    /// Not named: code runs with either setting.
    Any,
    /// `-`
    Off,
    /// `+`
    On,
}

/// A processor with its features, such as `gfx90a:xnack+`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gfx {
    processor: String,
    sramecc: Feature,
    xnack: Feature,
}

impl Gfx {
    /// What a driver calls a device. Features that are not known are left out, since no image here can fix one.
    pub fn of_device(id: &str) -> Option<Self> {
        let known = id.split(':').filter(|part| ["gfx", "xnack", "sramecc"].iter().any(|name| part.starts_with(name)));
        known.collect::<Vec<_>>().join(":").parse().ok()
    }

    /// The processor's name without `gfx`, by which ROCm names its libraries.
    pub fn isa_version(&self) -> &str {
        &self.processor["gfx".len()..]
    }

    /// The name without features.
    pub fn processor(&self) -> &str {
        &self.processor
    }

    /// Whether this is a target that stands for a whole family, such as `gfx11-generic`.
    pub fn is_generic(&self) -> bool {
        self.processor.ends_with("-generic")
    }

    /// The number of threads that run in step, in the mode that compilers choose unless told otherwise.
    pub fn wave_size(&self) -> u32 {
        if self.processor.starts_with("gfx1") { 32 } else { 64 }
    }

    /// The same processor, with either setting of each feature.
    pub fn without_features(&self) -> Self {
        Self { processor: self.processor.clone(), sramecc: Feature::Any, xnack: Feature::Any }
    }

    /// The same processor with each setting of the features that this leaves open.
    pub fn settings(&self) -> impl Iterator<Item = Self> {
        let each = |feature| if feature == Feature::Any { vec![Feature::Off, Feature::On] } else { vec![feature] };
        let with =
            move |sramecc| each(self.xnack).into_iter().map(move |xnack| Self { sramecc, xnack, ..self.clone() });
        each(self.sramecc).into_iter().flat_map(with)
    }

    /// The features that it sets one way or the other.
    pub fn fixed_features(&self) -> impl Iterator<Item = (&'static str, Feature)> {
        self.features().into_iter().filter(|(_, setting)| *setting != Feature::Any)
    }

    pub(crate) fn features(&self) -> [(&'static str, Feature); 2] {
        [("sramecc", self.sramecc), ("xnack", self.xnack)]
    }

    /// The processors that a generic target stands for.
    pub fn members(&self) -> impl Iterator<Item = &'static str> {
        GENERIC_TARGETS.iter().filter(|(name, _)| *name == self.processor).flat_map(|(_, members)| *members).copied()
    }

    pub(crate) fn is_generic_for(&self, device: &Self) -> bool {
        self.members().any(|member| member == device.processor())
    }
}

impl FromStr for Gfx {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let mut parts = text.split(':');
            let processor = parts.next()?;
            let model = processor.strip_prefix("gfx")?;
            let well_formed = model.starts_with(|c: char| c.is_ascii_digit())
                && model.len() <= 24
                && model.bytes().all(|b| b.is_ascii_digit() || b.is_ascii_lowercase() || b == b'-');
            let mut gfx = Self { processor: processor.to_owned(), sramecc: Feature::Any, xnack: Feature::Any };
            for part in parts {
                let (name, setting) = match part.strip_suffix('+') {
                    Some(name) => (name, Feature::On),
                    None => (part.strip_suffix('-')?, Feature::Off),
                };
                let feature = match name {
                    "sramecc" => &mut gfx.sramecc,
                    "xnack" => &mut gfx.xnack,
                    _ => return None,
                };
                if std::mem::replace(feature, setting) != Feature::Any {
                    return None;
                }
            }
            well_formed.then_some(gfx)
        };
        parse().ok_or_else(|| ParseError::target(text))
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "",
            Self::Off => "-",
            Self::On => "+",
        })
    }
}

impl fmt::Display for Gfx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        self.fixed_features().try_for_each(|(name, setting)| write!(f, ":{name}{setting}"))
    }
}
