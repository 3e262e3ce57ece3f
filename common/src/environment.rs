//! Reading environment variables. One that is empty counts as unset.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

/// A variable's value.
pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The paths in a variable that is like `PATH`.
pub fn path_list(name: &str) -> Vec<PathBuf> {
    variable(name).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}
