//! What goes wrong. The C interface gives the kind as a status, and the message through `unibin_last_error`.

use std::fmt;

/// The result of a call to the loader.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// The sort of thing that went wrong. The numbers are those of `unibin_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument, a flag or an environment variable is not valid.
    Argument = 1,
    /// The device asked for is not there.
    NoDevice,
    /// No bundle has a kernel or a global of that name.
    NotFound,
    /// None of a kernel's images runs on the device.
    NoImage,
    /// A bundle is damaged, or was written by a later release.
    Bundle,
    /// Data is absent from the device, or only partly present.
    Mapping,
    /// The device has no room.
    OutOfMemory,
    /// A driver or the operating system reported a failure.
    Driver,
    /// This process was forked from one whose state it cannot use.
    Forked,
    /// A fault in the loader itself.
    Internal,
}

impl ErrorKind {
    pub(crate) fn from_status(status: i32) -> Self {
        use ErrorKind::*;
        let known = [Argument, NoDevice, NotFound, NoImage, Bundle, Mapping, OutOfMemory, Driver, Forked];
        known.into_iter().find(|&kind| kind as i32 == status).unwrap_or(Internal)
    }
}

/// An error. It displays as its cause, any details, and usually a `help:` line.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub(crate) fn new(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self { kind, message: message.to_string().into() }
    }

    /// The sort of thing that went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says where it happened.
    #[cold]
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        #[inline(never)]
        fn after(place: &dyn fmt::Display, error: Error) -> Error {
            Error::new(error.kind, format_args!("{place}: {error}"))
        }
        after(&place, self)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The message, because this is what `main` prints when it returns an error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// An [`Error`] of the named kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($message)*))
    };
}
pub(crate) use error;
