//! C and C++: from the preprocessor's output to a source that clang compiles for every target.

mod calls;
mod compute;
mod edits;
mod file_scope;
mod gather;
mod items;
mod source;
mod translate;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use unibin_common::Error;

use crate::Message;
pub use gather::MOST_DEPTH;
use source::{Family, Source};

/// The macro that the translated source expects in each pass for a device.
pub const DEVICE_MACRO: &str = "__UNIBIN_DEVICE";
/// The one that it expects as well if that device is the CPU.
pub const CPU_MACRO: &str = "__UNIBIN_CPU";
/// The value of `_OPENACC`: version 2.7.
pub const VERSION: &str = "201811";

/// What `clang -E -dD` has made of a source file.
pub struct Preprocessed(Source);

/// How a source is to be translated.
pub struct Options<'a> {
    /// For libclang. They name the language.
    pub flags: &'a [String],
    /// Whether OpenMP's own pragmas count.
    pub has_openmp: bool,
    /// What it is compiled for.
    pub targets: Targets,
    /// Tells this source from the program's others.
    pub identity: &'a str,
}

/// The kinds of device that get an image.
#[derive(Clone, Copy, Default)]
pub struct Targets {
    /// Whether some GPU does.
    pub has_gpu: bool,
    /// Whether the CPU does.
    pub has_cpu: bool,
}

/// A translated source.
pub struct Translation {
    /// It needs `unibin/detail/directives.h` before it. It is of no use if a message is an error.
    pub text: String,
    /// In the order of the source.
    pub messages: Vec<Message>,
}

/// A place in the user's source.
pub struct Location {
    /// As the compiler has named it.
    pub file: PathBuf,
    /// From 1.
    pub line: usize,
    /// From 1. It is `None` for a directive, which the preprocessor has moved to the margin.
    pub column: Option<usize>,
}

impl Preprocessed {
    /// Reads it.
    pub fn new(bytes: &[u8]) -> Self {
        Self(Source::new(bytes))
    }

    /// Whether it has any of OpenACC's.
    pub fn has_directives(&self) -> bool {
        self.0.pragmas.iter().any(|pragma| pragma.family == Family::OpenAcc)
    }

    /// Clang leaves the macros in these directives alone. So `preprocess` is given a small source that has them all.
    pub fn expand_macros(&mut self, preprocess: impl FnOnce(&str) -> Result<String, Error>) -> Result<(), Error> {
        let Some(text) = self.0.for_expansion.take() else { return Ok(()) };
        let lost = || Error::input("a macro in a directive lacks its closing bracket").help("add `)`");
        self.0.expand(&preprocess(&text)?).then_some(()).ok_or_else(lost)
    }

    /// It loads libclang if there are directives, and may need a stack of 64 MB.
    pub fn translate(&self, options: &Options<'_>) -> Result<Translation, Error> {
        translate::file(&self.0, options)
    }

    /// Where a message is about.
    pub fn locate(&self, message: &Message) -> Location {
        let (position, is_directive) =
            (self.0.position(message.at), !self.0.pragmas_in(message.at..message.at + 1).is_empty());
        let file = OsString::from_vec(position.path()).into();
        Location { file, line: position.line, column: (!is_directive).then_some(position.column) }
    }
}
