//! Running a translator of directives, and showing its messages as a compiler would.

use std::path::Path;

use unibin_common::Error;
use unibin_directives::c::Preprocessed;
use unibin_directives::{Message, Severity};
use unibin_format::Printable;

use crate::request::Request;

/// Runs a translator on a thread of its own, since it recurses as deep as the source at `path` nests.
pub fn with_large_stack<T: Send>(path: &Path, translate: impl FnOnce() -> T + Send) -> Result<T, Error> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, translate);
        let thread = thread.map_err(Error::io("translate", path))?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Calls `print` for each message that the user's flags ask to see. Fails if any message is an error. `path` is the
/// source.
pub fn report(all: &[Message], request: &Request, path: &Path, print: impl Fn(&Message)) -> Result<(), Error> {
    let is_shown = |message: &&Message| match message.severity {
        Severity::Note => request.wants_notes,
        Severity::Warning => !request.has(&["-w"]),
        Severity::Error => true,
    };
    all.iter().filter(is_shown).for_each(print);
    if all.iter().any(|message| message.severity == Severity::Error) {
        return Err(Error::input("its OpenACC directives cannot be translated").within(path.display()));
    }
    Ok(())
}

/// Prints `FILE:LINE:COLUMN: SEVERITY: TEXT`, and any help.
pub fn print(source: &Preprocessed, message: &Message) {
    let location = source.locate(message);
    print_at(&location.file, location.line, location.column, message);
}

/// Prints a message for a given file and line. If there is no column, it finds one by searching the directive for the
/// message's word.
pub fn print_at(file: &Path, line: usize, column: Option<usize>, message: &Message) {
    let (line, column) = column.map(|column| (line, column)).unwrap_or_else(|| {
        let text = std::fs::read(file).unwrap_or_default();
        find_in_directive(&String::from_utf8_lossy(&text), line, &message.word)
    });
    let severity = match message.severity {
        Severity::Note => "note",
        Severity::Warning => "warning",
        Severity::Error => "error",
    };
    eprintln!("{}:{line}:{column}: {severity}: {}", Printable(&file.to_string_lossy()), Printable(&message.text));
    if !message.help.is_empty() {
        eprintln!("help: {}", Printable(&message.help));
    }
}

/// Returns the line and column of `word` in the directive that starts on line `first`, or those of the directive's
/// start if the word is not found.
fn find_in_directive(text: &str, first: usize, word: &str) -> (usize, usize) {
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut start = None;
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()).skip(first.saturating_sub(1)) {
        start = start.or(Some((number, line.len() - line.trim_start().len() + 1)));
        let is_whole = |&(at, _): &(usize, &str)| {
            !line[..at].ends_with(is_letter) && !line[at + word.len()..].starts_with(is_letter)
        };
        if let Some((at, _)) = line.match_indices(word).find(is_whole).filter(|_| !word.is_empty()) {
            return (number, at + 1);
        } else if !line.trim_end().ends_with(['\\', '&']) {
            break;
        }
    }
    start.unwrap_or((first, 1))
}
