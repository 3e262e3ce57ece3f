//! Warning of the `target update` directives that clang may get wrong.

use std::path::Path;

use unibin_common::Error;
use unibin_directives::c::doubtful_updates;

use crate::line::Line;
use crate::request::Request;
use crate::translator;

/// Looks through the sources that a line compiles with OpenMP.
pub fn warn_of_steps(line: &Line) -> Result<(), Error> {
    let request = Request::new(&line.words, false)?;
    if !request.has_openmp || request.has(&["-w", "-E", "-M", "-MM"]) {
        return Ok(());
    }
    let may_drop_steps = line.clang_version()?.is_none_or(|version| version.may_drop_steps());
    let sources = request.arguments.iter().filter(|argument| argument.source.is_some());
    // What is no plain file may be a pipe, which only clang must read. Clang also reports a file that cannot be read.
    for path in sources.map(|argument| Path::new(&argument.words[0])).filter(|path| path.is_file()) {
        let bytes = std::fs::read(path).unwrap_or_default();
        for (number, message) in doubtful_updates(&String::from_utf8_lossy(&bytes), may_drop_steps) {
            translator::print_at(path, number, None, &message);
        }
    }
    Ok(())
}
