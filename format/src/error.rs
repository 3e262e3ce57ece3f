//! Why a bundle cannot be read or written.

use crate::layout::VERSION;

/// Why a bundle cannot be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes do not start with the magic number.
    #[error("this is not a unibin bundle")]
    NotABundle,
    /// The bundle ends early.
    #[error("the bundle is cut short: it has {actual} bytes and needs {needed}")]
    Truncated {
        /// The bytes at hand.
        actual: u64,
        /// The bytes that the header calls for.
        needed: u64,
    },
    /// The major version is not ours.
    #[error("the bundle has format version {0}.{1}, and this release reads version {major}", major = VERSION.0)]
    Version(u16, u16),
    /// A required feature bit that this release does not know.
    #[error("the bundle requires format feature {0}, which this release does not have")]
    Feature(u32),
    /// The header or a table does not match the checksum.
    #[error("the bundle's tables are damaged: their checksum does not match")]
    Checksum,
    /// The tables contradict themselves.
    #[error("the bundle's tables are not valid: {0}")]
    Invalid(String),
    /// A stated limit is passed.
    #[error("{what} takes {actual} bytes, and the limit is {limit}")]
    Limit {
        /// What is too large.
        what: &'static str,
        /// Its size.
        actual: u64,
        /// The most that is allowed.
        limit: u64,
    },
    /// An image does not decode to the bytes that were packed.
    #[error("the {target} image is damaged: {cause}")]
    Damaged {
        /// Which image.
        target: crate::Target,
        /// How it showed.
        cause: &'static str,
    },
}

impl Error {
    /// What the user can do about it.
    pub fn help(&self) -> &'static str {
        match self {
            Self::Version(..) | Self::Feature(_) => "use a newer release of unibin",
            Self::Limit { .. } => "split the device code into smaller pieces",
            _ => "copy or build the file again",
        }
    }

    pub(crate) fn check_limit(what: &'static str, actual: u64, limit: u64) -> Result<(), Self> {
        if actual > limit { Err(Self::Limit { what, actual, limit }) } else { Ok(()) }
    }
}
