//! A link's command line: the little that we need to know of it, and the same line with our files added.
//!
//! Which objects end up in the program is not worked out here. The linker decides that, and its output tells us.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use unibin_packager::{Error, files, input};

use crate::{program, response};

const IMAGE_EXTENSIONS: [&str; 4] = ["cubin", "ptx", "hsaco", "unibin"];

/// Flags whose value is the next word, and may look like a file that is no input.
const TAKE_A_VALUE: [&str; 16] = [
    "-o",
    "--output",
    "-L",
    "-I",
    "-B",
    "-T",
    "-MF",
    "-MT",
    "-MQ",
    "-Map",
    "-soname",
    "-h",
    "-rpath",
    "-plugin",
    "-dynamic-linker",
    "--dependency-file",
];

/// Flags that start like `-oFILE` and are not.
const LONG_OPTIONS: [&str; 6] = ["-oformat", "-omagic", "-opt-", "-orphan-", "-objc", "-object"];

pub struct Line {
    pub program: OsString,
    /// Whether `program` is a compiler driver, and not a linker.
    is_driver: bool,
    /// The arguments as they were given, less our own flags.
    pub given: Vec<OsString>,
    /// The same with response files read.
    words: Vec<OsString>,
    /// The same again, with what a driver hands to the linker split out.
    flags: Vec<OsString>,
    pub wants_report: bool,
}

/// What a link is given beyond the user's line.
pub struct Additions<'a> {
    /// Goes before every other object.
    pub first: Option<&'a Path>,
    /// Stand in for the raw images, by their places among the words.
    pub packed: &'a [(usize, PathBuf)],
    pub loader: Option<&'a Path>,
    pub output: &'a Path,
    pub linker_flags: &'a [String],
}

impl Line {
    pub fn parse(own_name: &OsStr, mut given: Vec<OsString>) -> Result<Self, Error> {
        let (mut wants_report, mut named) = (false, std::env::var_os("UNIBIN_LINKER").filter(|name| !name.is_empty()));
        let mut take_own_flags = |words: &mut Vec<OsString>| {
            let before = words.len();
            words.retain(|word| {
                let word = word.as_bytes().strip_prefix(b"-Wl,").unwrap_or(word.as_bytes());
                let program = word.strip_prefix(b"--unibin-linker=");
                named = program.map(|program| OsStr::from_bytes(program).to_owned()).or(named.take());
                wants_report |= word == b"--unibin-report";
                program.is_none() && word != b"--unibin-report"
            });
            words.len() != before
        };
        take_own_flags(&mut given);
        let stands_in = program::is_linker(own_name);
        let in_front = !stands_in && given.first().is_some_and(|word| is_program(word));
        let first = in_front.then(|| given.remove(0));
        let mut words = response::expand(given.clone());
        if take_own_flags(&mut words) {
            given = words.clone();
        }

        // Every compiler driver gives its linker `-m EMULATION`; no build tool gives that to a driver.
        let called_as_linker =
            stands_in || words.iter().any(|word| word == "-m" || word.as_bytes().starts_with(b"-melf"));
        let (program, is_driver) = match first.or(named) {
            Some(program) => (program.clone(), !program::is_linker(&program) && (in_front || !called_as_linker)),
            None if called_as_linker => {
                (program::real_linker(if stands_in { own_name } else { "ld".as_ref() })?, false)
            }
            None => ("cc".into(), true),
        };
        Ok(Self { program, is_driver, flags: words.iter().flat_map(for_linker).collect(), given, words, wants_report })
    }

    /// Whether a driver is asked to stop before the link, or only to print something.
    pub fn is_not_a_link(&self) -> bool {
        let stops = |word: &[u8]| {
            matches!(
                word,
                b"-c" | b"-S" | b"-E" | b"-M" | b"-MM" | b"-fsyntax-only" | b"-###" | b"--version" | b"--help"
            ) || [&b"-print-"[..], b"--print-", b"-dumpm", b"-dumpv"].iter().any(|start| word.starts_with(start))
        };
        let own_words =
            self.words.iter().enumerate().filter(|&(place, _)| place == 0 || self.words[place - 1] != "-Xlinker");
        self.is_driver && own_words.into_iter().any(|(_, word)| stops(word.as_bytes()))
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.iter().any(|name| flag == name))
    }

    /// The last value given to a flag, as `NAME VALUE` or `NAME=VALUE`.
    pub fn value(&self, names: &[&str]) -> Option<&OsStr> {
        last_value(&self.flags, names)
    }

    pub fn output(&self) -> &Path {
        Path::new(self.value(&["-o", "--output"]).unwrap_or("a.out".as_ref()))
    }

    pub fn is_relocatable(&self) -> bool {
        self.has(&["-r", "--relocatable", "-Ur"])
    }

    /// Whether a source comes from standard input.
    pub fn reads_input(&self) -> bool {
        self.is_driver && self.files().any(|(_, word)| word == "-")
    }

    /// The words that name input files, with their places.
    pub fn files(&self) -> impl Iterator<Item = (usize, &OsString)> {
        self.words.iter().enumerate().filter(|&(place, word)| {
            (word == "-" || !word.as_bytes().starts_with(b"-"))
                && (place == 0 || !TAKE_A_VALUE.iter().any(|flag| self.words[place - 1] == *flag))
        })
    }

    /// Those that are raw images, perhaps with labels.
    pub fn images(&self) -> impl Iterator<Item = (usize, &OsString)> {
        let is_data = |place: usize| {
            let earlier: Vec<_> = self.words[..place].iter().flat_map(for_linker).collect();
            last_value(&earlier, &["-b", "--format", "-format"]).is_some_and(|format| format == "binary")
        };
        self.files().filter(move |&(place, word)| is_image(word) && !is_data(place))
    }

    /// Whether the output's own path gets into it or into a map, so that it cannot be linked elsewhere and moved.
    pub fn records_output_path(&self) -> bool {
        let has_versions =
            self.value(&["--version-script", "-version-script"]).is_some() || self.has(&["--default-symver"]);
        let has_map = self.value(&["-Map", "--Map"]).is_some() || self.has(&["-M", "--print-map"]);
        has_map || has_versions && self.value(&["-soname", "--soname", "-h"]).is_none()
    }

    /// Whether the words came from a response file, and so may be too many for a command line.
    pub fn had_response_file(&self) -> bool {
        self.words != self.given
    }

    /// The arguments of a link with `additions`.
    pub fn with(&self, additions: &Additions<'_>) -> Vec<OsString> {
        let to_linker = |words: &[&OsStr]| -> Vec<OsString> {
            let each =
                words.iter().flat_map(|&word| self.is_driver.then_some("-Xlinker".as_ref()).into_iter().chain([word]));
            each.map(OsStr::to_owned).collect()
        };
        let mut words = self.words.clone();
        for (place, object) in additions.packed {
            words[*place] = object.into();
        }
        if let Some(loader) = additions.loader {
            // Before glibc 2.34, threads and `dlopen` were in libraries of their own.
            let [push, plain, needed, pthread, dl, c, pop] =
                ["--push-state", "--no-whole-archive", "--as-needed", "-lpthread", "-ldl", "-lc", "--pop-state"]
                    .map(OsStr::new);
            // A linker's own line ends with the files that close the constructor and unwinding tables.
            let is_closing = |word: &OsString| {
                Path::new(word).file_name().is_some_and(|name| name.as_bytes().starts_with(b"crtend"))
            };
            let place = words.iter().rposition(is_closing).filter(|_| !self.is_driver).unwrap_or(words.len());
            words.splice(place..place, to_linker(&[push, plain, loader.as_ref(), needed, pthread, dl, c, pop]));
        }
        // The driver keeps the real name, since it derives those of side files from it. The linker's last `-o` wins.
        words.extend(to_linker(&["-o".as_ref(), additions.output.as_ref()]));
        words.extend(to_linker(&Vec::from_iter(additions.linker_flags.iter().map(OsStr::new))));
        words.splice(self.lead()..self.lead(), additions.first.map(OsString::from));
        words
    }

    /// How many words must stay at the front: the compiler that a launcher such as `ccache` is given, or lld's flavor.
    pub fn lead(&self) -> usize {
        match self.words.first() {
            Some(word) if word == "-flavor" => self.words.len().min(2),
            Some(word) => usize::from(self.is_driver && is_program(word)),
            None => 0,
        }
    }
}

/// What a word of a driver's line hands to the linker, or else the word itself.
fn for_linker(word: &OsString) -> Vec<OsString> {
    match word.as_bytes().strip_prefix(b"-Wl,") {
        Some(list) => response::expand(list.split(|&byte| byte == b',').map(|part| OsStr::from_bytes(part).to_owned())),
        None => Vec::from_iter((word != "-Xlinker").then(|| word.clone())),
    }
}

fn last_value<'a>(flags: &'a [OsString], names: &[&str]) -> Option<&'a OsStr> {
    flags.iter().enumerate().rev().find_map(|(place, flag)| {
        names.iter().find_map(|name| match flag.as_bytes().strip_prefix(name.as_bytes())? {
            [] => flags.get(place + 1).map(OsString::as_os_str),
            [b'=', value @ ..] => Some(OsStr::from_bytes(value)),
            value if *name == "-o" && !LONG_OPTIONS.iter().any(|long| flag.as_bytes().starts_with(long.as_bytes())) => {
                Some(OsStr::from_bytes(value))
            }
            _ => None,
        })
    })
}

fn is_image(word: &OsStr) -> bool {
    IMAGE_EXTENSIONS.iter().any(|extension| files::has_extension(input::path_of(word), extension))
}

/// Whether the first word names a program, and not a flag or an input.
fn is_program(word: &OsStr) -> bool {
    let is_input = ["o", "a", "so", "rlib", "c", "cc", "cpp"]
        .iter()
        .any(|extension| files::has_extension(word.as_ref(), extension));
    !matches!(word.as_bytes().first(), Some(b'-' | b'@'))
        && !is_input
        && !is_image(word)
        && (which::which(word).is_ok() || !Path::new(word).exists())
}
