//! Reading environment variables. One that is empty counts as unset.

use std::path::PathBuf;

use unibin_format::Printable;

use crate::error::{Result, error};

/// A value without the space around it, in lower case.
pub fn word(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_ascii_lowercase()).filter(|word| !word.is_empty())
}

/// A whole number from 0 to `most`.
pub fn number(name: &str, most: usize) -> Result<Option<usize>> {
    let parse = |word: String| {
        let number = word.parse().ok().filter(|&number| number <= most);
        number.ok_or_else(|| error!(Argument, "{name} is `{}`\nhelp: give a number from 0 to {most}", Printable(&word)))
    };
    word(name).map(parse).transpose()
}

/// The first number of a list such as `8,2`. As in other runtimes, a value that makes no sense is passed over.
pub fn thread_count(name: &str) -> Option<usize> {
    word(name)?.split(',').next()?.trim().parse().ok().filter(|&count| count > 0)
}

/// A path that code will be loaded from. A set-uid program must not let its caller choose one.
pub fn trusted_path(name: &str) -> Option<PathBuf> {
    // SAFETY: `getauxval` only reads the process's auxiliary vector.
    let privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|value| !privileged && !value.is_empty()).map(PathBuf::from)
}
