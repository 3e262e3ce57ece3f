//! Rules for `make` that list what an output was built from.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The prerequisites of the one rule in `text`, which clang wrote.
pub fn parse(text: &[u8]) -> Vec<PathBuf> {
    let mut words = vec![Vec::new()];
    let mut rest = text;
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        let literal = match (byte, after.first()) {
            (b'\\', Some(b' ' | b'#')) | (b'$', Some(b'$')) => rest.split_off_first().copied(),
            (b'\\', Some(b'\n')) | (b' ' | b'\n', _) => None,
            _ => Some(byte),
        };
        match literal {
            Some(byte) => words.last_mut().expect("there is always a word").push(byte),
            None => words.push(Vec::new()),
        }
    }
    words.into_iter().skip(1).filter(|word| !word.is_empty()).map(|word| OsString::from_vec(word).into()).collect()
}

/// The rules in `text`, without the prerequisite `path` and its own empty rule.
pub fn without(text: &[u8], path: &Path) -> Vec<u8> {
    let (name, mut kept, mut done) = (escape(path), Vec::new(), 0);
    for start in memchr::memmem::find_iter(text, &name) {
        kept.extend(&text[done..start]);
        done = start + name.len() + usize::from(text.get(start + name.len()) == Some(&b':'));
    }
    [&kept, &text[done..]].concat()
}

/// A rule for `output`, and an empty one for each prerequisite, so that deleting a header does not stop `make`.
pub fn render<'a>(output: &Path, prerequisites: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    let (mut rule, mut empty_rules) = ([&escape(output)[..], b":"].concat(), b"\n".to_vec());
    for path in prerequisites.into_iter().map(|path| escape(path)) {
        rule.extend([b" \\\n  ", &path[..]].concat());
        empty_rules.extend([&path[..], b":\n"].concat());
    }
    [rule, empty_rules].concat()
}

fn escape(path: &Path) -> Vec<u8> {
    let escaped = path.as_os_str().as_bytes().iter().flat_map(|&byte| match byte {
        b' ' | b'#' => vec![b'\\', byte],
        b'$' => vec![b'$', byte],
        _ => vec![byte],
    });
    escaped.collect()
}

#[test]
fn awkward_names_survive() {
    let paths = parse(b"image: my\\ k.c \\\n  a\\#$$.h\n");
    assert_eq!(paths, ["my k.c", "a#$.h"].map(PathBuf::from));
    assert_eq!(render(Path::new("k 1.o"), &paths), b"k\\ 1.o: \\\n  my\\ k.c \\\n  a\\#$$.h\nmy\\ k.c:\na\\#$$.h:\n");
}
