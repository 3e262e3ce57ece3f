//! C and C++: from the preprocessor's output to a source that clang compiles for every target.

mod calls;
mod compute;
mod edits;
mod file_scope;
mod gather;
mod items;
mod source;
mod steps;
mod translate;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use unibin_common::Error;

use crate::Message;
pub use gather::MOST_DEPTH;
use source::{Family, Source};
pub use steps::doubtful_updates;

/// The macro that the translated source expects in each pass for a device.
pub const DEVICE_MACRO: &str = "__UNIBIN_DEVICE";
/// The macro that it also expects when that device is the CPU.
pub const CPU_MACRO: &str = "__UNIBIN_CPU";
/// The value of `_OPENACC`: version 2.7.
pub const VERSION: &str = "201811";

/// What `clang -E -dD` has made of a source file.
pub struct Preprocessed(Source);

/// How a source is to be translated.
pub struct Options<'a> {
    /// The flags for libclang, which must name the language.
    pub flags: &'a [String],
    /// Whether OpenMP is enabled. If not, the source's OpenMP pragmas are removed.
    pub has_openmp: bool,
    /// What it is compiled for.
    pub targets: Targets,
    /// A string that differs for each source of a program. It makes the symbols of `static` device variables unique.
    pub identity: &'a str,
}

/// The kinds of device that get an image.
#[derive(Clone, Copy, Default)]
pub struct Targets {
    /// Whether any GPU gets an image.
    pub has_gpu: bool,
    /// Whether the CPU gets an image.
    pub has_cpu: bool,
}

/// A translated source.
pub struct Translation {
    /// The new source, which must be compiled after `unibin/detail/directives.h`. It is unusable if any message is an
    /// error.
    pub text: String,
    /// The notes, warnings and errors, in the order of the source.
    pub messages: Vec<Message>,
}

/// A place in the user's source.
pub struct Location {
    /// The file, as the compiler names it.
    pub file: PathBuf,
    /// The line, counted from 1.
    pub line: usize,
    /// The column, counted from 1. It is `None` for a directive, since the preprocessor moves those to the margin.
    pub column: Option<usize>,
}

impl Preprocessed {
    /// Reads the preprocessor's output.
    pub fn new(bytes: &[u8]) -> Self {
        Self(Source::new(bytes))
    }

    /// Whether the source has any OpenACC directives.
    pub fn has_directives(&self) -> bool {
        self.0.pragmas.iter().any(|pragma| pragma.family == Family::OpenAcc)
    }

    /// Expands the macros in OpenACC directives, which clang leaves alone. `preprocess` is given a small source with
    /// only the macro definitions and the directives, and must return it preprocessed.
    pub fn expand_macros(&mut self, preprocess: impl FnOnce(&str) -> Result<String, Error>) -> Result<(), Error> {
        let Some(text) = self.0.for_expansion.take() else { return Ok(()) };
        let lost = || Error::input("a macro in a directive lacks its closing bracket").help("add `)`");
        self.0.expand(&preprocess(&text)?).then_some(()).ok_or_else(lost)
    }

    /// Translates the source. This loads libclang if there are directives, and may need a stack of 64 MB.
    pub fn translate(&self, options: &Options<'_>) -> Result<Translation, Error> {
        translate::file(&self.0, options)
    }

    /// The place in the user's source that a message is about.
    pub fn locate(&self, message: &Message) -> Location {
        let (position, is_directive) =
            (self.0.position(message.at), !self.0.pragmas_in(message.at..message.at + 1).is_empty());
        let file = OsString::from_vec(position.path()).into();
        Location { file, line: position.line, column: (!is_directive).then_some(position.column) }
    }
}
