//! OpenACC's directives, translated into calls to the loader for data, and into OpenMP target regions for compute.
//!
//! [`syntax`] reads a directive. [`plan`] decides what becomes of a compute construct, given some [`facts`] about the
//! code around it. None of those knows a language or does I/O. [`c`] gathers the facts and prints the text for C and
//! C++, and [`fortran`] for Fortran.

pub mod c;
pub mod facts;
pub mod fortran;
pub mod plan;
pub mod polynomial;
pub mod syntax;

/// How much a message matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Describes what the translator did. It is shown only on request.
    Note,
    /// The code is translated, but may be slower than its directives ask for, or may not do what was meant.
    Warning,
    /// The code cannot be translated.
    Error,
}

/// Something to tell the user about a place in the source.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// How much it matters.
    pub severity: Severity,
    /// An offset in the text. Within a directive's line it stands for that directive.
    pub at: usize,
    /// The word in the directive that the message is about, or an empty string.
    pub word: String,
    /// The message itself.
    pub text: String,
    /// What to write instead.
    pub help: String,
}

impl Message {
    pub(crate) fn error(at: usize, text: impl Into<String>, help: impl Into<String>) -> Self {
        Self { severity: Severity::Error, at, word: String::new(), text: text.into(), help: help.into() }
    }

    pub(crate) fn warning(at: usize, text: impl Into<String>, help: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(at, text, help) }
    }

    pub(crate) fn note(at: usize, text: impl Into<String>) -> Self {
        Self { severity: Severity::Note, ..Self::error(at, text, "") }
    }

    pub(crate) fn about(self, word: &str) -> Self {
        Self { word: word.into(), ..self }
    }
}
