//! Response files (`@FILE`), with the quoting of GCC, clang and the GNU linkers.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// Past this, a file is taken to include itself. It is left for the real tool to complain of.
const MOST_FILES: usize = 2000;

/// `words`, with each response file replaced by its words. One that cannot be read stays as it is.
pub fn expand(words: impl IntoIterator<Item = OsString, IntoIter: DoubleEndedIterator>) -> Vec<OsString> {
    let (mut pending, mut expanded, mut files) = (Vec::from_iter(words.into_iter().rev()), Vec::new(), 0);
    while let Some(word) = pending.pop() {
        let path = word.as_bytes().strip_prefix(b"@").filter(|_| files < MOST_FILES).map(OsStr::from_bytes);
        // A pipe could be read only once, and that is the real tool's to do.
        match path.filter(|path| std::path::Path::new(path).is_file()).and_then(|path| std::fs::read(path).ok()) {
            Some(text) => {
                files += 1;
                pending.extend(split(&text).into_iter().rev());
            }
            None => expanded.push(word),
        }
    }
    expanded
}

pub fn split(text: &[u8]) -> Vec<OsString> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.get_or_insert_default().extend(bytes.next()),
            (_, Some(open)) if byte == open => quote = None,
            (b'"' | b'\'', None) => {
                word.get_or_insert_default();
                quote = Some(byte);
            }
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

/// The text of a response file that holds `words`.
pub fn join(words: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for word in words {
        text.push(b'"');
        for &byte in word.as_bytes() {
            text.extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]));
        }
        text.extend(b"\"\n");
    }
    text
}

#[test]
fn quoting_is_undone_and_redone() {
    let words = split(b"\xef\xbb\xbfa\r\n'b c' \"d\\\"e\"f g\\ h '' i\\\\");
    assert_eq!(words, ["a", "b c", "d\"ef", "g h", "", "i\\"]);
    assert_eq!(split(&join(&words)), words);
}
