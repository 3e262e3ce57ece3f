//! What goes wrong, said as: where, why, and what to do.

use std::{fmt, io, path::Path};

use unibin_format::Printable;

/// The sort of thing that went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read or written.
    Io,
    /// A file, a label or a target is not what it should be.
    Input,
    /// Inputs contradict each other.
    Conflict,
    /// A compiler or a library is not installed.
    MissingTool,
    /// A compiler refused a source.
    Compile,
}

/// An error, which displays as its cause, any details, and a `help:` line.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    details: Vec<String>,
    help: Option<String>,
}

impl Error {
    /// The sort of thing that went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Its first line.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// An error with no details and no help.
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self { kind, cause: cause.to_string(), details: Vec::new(), help: None }
    }

    /// The same, of the kind [`Input`](ErrorKind::Input).
    pub fn input(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, cause)
    }

    /// For `map_err`: `verb` is what could not be done to `path`.
    pub fn io(verb: &str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::new(ErrorKind::Io, format!("cannot {verb} {}: {error}", path.display()))
    }

    /// Says what to do about it.
    pub fn help(self, help: impl fmt::Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    /// Gives it lines to show under its cause.
    pub fn details(self, lines: impl IntoIterator<Item = String>) -> Self {
        Self { details: lines.into_iter().collect(), ..self }
    }

    /// Changes some text in its details.
    pub fn replacing(self, old: &str, new: &str) -> Self {
        Self { details: self.details.iter().map(|line| line.replace(old, new)).collect(), ..self }
    }

    /// Names the file that the error is about.
    pub fn within(self, file: impl fmt::Display) -> Self {
        Self { cause: format!("{file}: {}", self.cause), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(&self.cause).fmt(f)?;
        self.details.iter().try_for_each(|line| write!(f, "\n  {}", Printable(line)))?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {}", Printable(help)))
    }
}

impl std::error::Error for Error {}

impl From<unibin_format::Error> for Error {
    fn from(error: unibin_format::Error) -> Self {
        Self::input(&error).help(error.help())
    }
}

impl From<unibin_format::ParseError> for Error {
    fn from(error: unibin_format::ParseError) -> Self {
        Self::input(error)
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        damaged(error)
    }
}

impl From<goblin::error::Error> for Error {
    fn from(error: goblin::error::Error) -> Self {
        damaged(error)
    }
}

/// The error for a file whose own structure does not hold together.
pub fn damaged(cause: impl fmt::Display) -> Error {
    Error::input(format!("the file is damaged or cut short ({cause})")).help("copy or build the file again")
}
