//! A link's command line: the little that we need to know of it, and the same line with our files added.
//!
//! Which objects end up in the program is not worked out here. The linker decides that, and its output tells us.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use unibin_common::Error;
use unibin_common::environment;
use unibin_common::files::{self, Scratch};
use unibin_containers::read::input;
use unibin_format::Host;

use crate::offload_flags::{self, Offload};
use crate::{own_flags::OwnFlags, program, request, response};
use unibin_toolchain::cpu::level;
use unibin_toolchain::tools::{self, versions, versions::Version};

const IMAGE_EXTENSIONS: [&str; 6] = ["cubin", "ptx", "hsaco", "unibin", "fatbin", "hipfb"];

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
    /// `given`, with response files expanded.
    pub words: Vec<OsString>,
    /// `words`, with the linker flags inside `-Wl,` and `-Xlinker` split out.
    flags: Vec<OsString>,
    pub own: OwnFlags,
    pub offload: Offload,
    about: OnceLock<String>,
    host: OnceLock<Host>,
}

/// What a link is given beyond the user's line.
pub struct Additions<'a> {
    /// Objects that go before every other object.
    pub first: &'a [PathBuf],
    /// The packed objects that replace raw images, each with its image's index among the words.
    pub packed: &'a [(usize, PathBuf)],
    /// Pairs of an input and the changed copy that replaces it. The copy has the same file name.
    pub copies: &'a [(PathBuf, PathBuf)],
    /// A folder that is searched for libraries before the line's own folders.
    pub folder: Option<&'a Path>,
    pub loader: Option<&'a Path>,
    pub output: &'a Path,
    pub linker_flags: &'a [OsString],
}

impl Line {
    pub fn parse(own_name: &OsStr, mut given: Vec<OsString>) -> Result<Self, Error> {
        let mut own = OwnFlags::default();
        own.take(&mut given)?;
        let stands_in = program::is_linker(own_name);
        let in_front = !stands_in && given.first().is_some_and(|word| is_program(word));
        let first = in_front.then(|| given.remove(0));
        let mut words = response::expand(given.clone());
        if own.take(&mut words)? {
            given = words.clone();
        }

        let mut offload = Offload::default();
        let for_clang = (own_name == offload_flags::STOCK_NAME).then(|| offload.take(&mut words)).flatten();
        if offload.is_asked {
            words.retain(|word| !offload_flags::is_stock_runtime(word));
            given = words.clone();
        }

        // Every compiler driver gives its linker `-m EMULATION`; no build tool gives that to a driver.
        let called_as_linker = stands_in
            || words
                .iter()
                .any(|word| word == "-m" || word.as_bytes().starts_with(b"-melf") || word == "-maarch64linux");
        let named = own.linker.clone().or_else(|| environment::variable("UNIBIN_LINKER"));
        let (program, is_driver) = match first.or(for_clang).or(named) {
            Some(program) => (program.clone(), !program::is_linker(&program) && (in_front || !called_as_linker)),
            None if called_as_linker => {
                let host = host_of_emulation(&words).unwrap_or_default();
                (program::real_linker(if stands_in { own_name } else { "ld".as_ref() }, host)?, false)
            }
            None => ("cc".into(), true),
        };
        let flags = words.iter().flat_map(for_linker).collect();
        Ok(Self {
            program,
            is_driver,
            flags,
            given,
            words,
            own,
            offload,
            about: OnceLock::new(),
            host: OnceLock::new(),
        })
    }

    /// If this asks a compiler driver for OpenMP offloading, the arguments that it needs for that.
    pub fn for_offloading(&self) -> Result<Option<Vec<OsString>>, Error> {
        if !self.is_driver || !offload_flags::asks_for_offloading(&self.program, &self.words) {
            return Ok(None);
        }
        self.offloading(&self.words).map(Some)
    }

    /// The words that start the compiler: the program, followed by the real compiler if the program is a launcher such
    /// as ccache.
    pub fn compiler(&self) -> Vec<OsString> {
        [std::slice::from_ref(&self.program), &self.words[..self.lead()]].concat()
    }

    /// The compiler's output for `--version`, or an empty string if that fails.
    pub fn about(&self) -> Result<&str, Error> {
        if let Some(known) = self.about.get() {
            return Ok(known);
        }
        let mut compiler = Command::new(&self.program);
        compiler.args(&self.words[..self.lead()]).arg("--version");
        let said = tools::output(compiler)?.unwrap_or_default();
        Ok(self.about.get_or_init(|| said))
    }

    /// The host architecture that the output is built for.
    pub fn host(&self) -> Result<Host, Error> {
        if let Some(&known) = self.host.get() {
            return Ok(known);
        }
        let said = all_values(&self.words, &["--target", "-target"]).next_back().filter(|_| self.is_driver);
        let of_clang = self.about.get().and_then(|about| about.lines().find_map(|line| line.strip_prefix("Target: ")));
        let triple = match (said, of_clang) {
            (Some(triple), _) => triple.to_string_lossy().into_owned(),
            (None, Some(triple)) => triple.into(),
            (None, None) if self.is_driver => {
                let mut compiler = Command::new(&self.program);
                compiler.args(&self.words[..self.lead()]).arg("-dumpmachine");
                tools::output(compiler)?.unwrap_or_default()
            }
            (None, None) => Path::new(&self.program).file_name().unwrap_or_default().to_string_lossy().into_owned(),
        };
        let host = host_of_emulation(&self.words).or(Host::of_triple(&triple)).unwrap_or_default();
        Ok(*self.host.get_or_init(|| host))
    }

    pub fn clang_version(&self) -> Result<Option<Version>, Error> {
        self.about().map(Version::told_by)
    }

    /// Rewrites `words`, which ask for offloading, into the form that this line's clang needs.
    pub fn offloading(&self, words: &[OsString]) -> Result<Vec<OsString>, Error> {
        let launcher = &self.words[..self.lead()];
        let version = Version::for_regions(self.clang_version()?, launcher.first().unwrap_or(&self.program).display())?;
        let host = self.host()?;
        offload_flags::rewrite(words, version, host, |flags| level::of_flags(&self.program, launcher, host, flags))
    }

    /// Returns the compiler's arguments if this line asks flang for offloading, or has it link OpenMP objects.
    pub fn for_flang(&self) -> Result<Option<&[OsString]>, Error> {
        let has = |start: &str| self.words.iter().any(|word| word.as_bytes().starts_with(start.as_bytes()));
        let is_asked = offload_flags::asks_for_offloading(&self.program, &self.words)
            || request::asks_for_openacc(&self.words)
            || has("-mp") && has("--offload-arch=");
        // A link with only `-fopenmp` may have objects with device code, so we take it too. We leave a line with
        // `-fopenmp=LIBRARY` alone, because that is how we call flang for the link ourselves.
        let only_links = has("-fopenmp")
            && !self.is_not_a_link()
            && !has("-fopenmp=")
            && request::Request::new(&self.words[self.lead()..], false)
                .is_ok_and(|own| own.arguments.iter().all(|own| own.source.is_none()));
        let wanted = if is_asked { "flang version ".into() } else { format!("flang version {}.", versions::FLANG) };
        Ok((self.is_driver && (is_asked || only_links) && self.about()?.contains(&wanted))
            .then(|| &self.words[self.lead()..]))
    }

    /// Returns the compiler's arguments if this line asks clang for OpenACC. Other compilers are left to use their own
    /// OpenACC support.
    pub fn for_openacc(&self) -> Result<Option<&[OsString]>, Error> {
        let is_asked = self.is_driver && request::asks_for_openacc(&self.words) && self.clang_version()?.is_some();
        Ok(is_asked.then(|| &self.words[self.lead()..]))
    }

    /// Whether the linker's file name contains `name`, such as `lld` or `gold`.
    pub fn uses_linker(&self, name: &str) -> bool {
        let chosen = if self.is_driver {
            self.value(&["-fuse-ld", "--ld-path"]).unwrap_or("ld".as_ref())
        } else {
            &self.program
        };
        let real = which::which(chosen).ok().and_then(|path| path.canonicalize().ok());
        let is_it = |path: &Path| path.file_name().is_some_and(|own| own.to_string_lossy().contains(name));
        is_it(chosen.as_ref()) || real.as_deref().is_some_and(is_it)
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

    /// Whether the linker is told to discard sections that only their `__start_` and `__stop_` symbols refer to.
    pub fn collects_bounded_sections(&self) -> bool {
        self.has(&["-zstart-stop-gc"]) || self.values(&["-z"]).any(|keyword| keyword == "start-stop-gc")
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.iter().any(|name| flag == name))
    }

    /// The last value given to a flag, as `NAME VALUE` or `NAME=VALUE`.
    pub fn value(&self, names: &[&str]) -> Option<&OsStr> {
        all_values(&self.flags, names).next_back()
    }

    /// Every value given to a flag.
    pub fn values<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a OsStr> {
        all_values(&self.flags, names)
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

    /// The input files that are raw images, perhaps with labels.
    pub fn images(&self) -> impl Iterator<Item = (usize, &OsString)> {
        let is_data = |place: usize| {
            let earlier: Vec<_> = self.words[..place].iter().flat_map(for_linker).collect();
            all_values(&earlier, &["-b", "--format", "-format"]).next_back().is_some_and(|format| format == "binary")
        };
        self.files().filter(move |&(place, word)| is_image(word) && !is_data(place))
    }

    /// Whether the linker records the output's path, in the output or in a map file. If so, we cannot link to a scratch
    /// path and move the result.
    pub fn records_output_path(&self) -> bool {
        let has_versions =
            self.value(&["--version-script", "-version-script"]).is_some() || self.has(&["--default-symver"]);
        let has_map = self.value(&["-Map", "--Map"]).is_some() || self.has(&["-M", "--print-map"]);
        has_map || has_versions && self.value(&["-soname", "--soname", "-h"]).is_none()
    }

    /// Returns `words`, moved into a response file if this line used one, since they may then be too long for a command
    /// line.
    pub fn shortened(&self, mut words: Vec<OsString>, scratch: &Scratch) -> Result<Vec<OsString>, Error> {
        if self.words != self.given {
            let (path, rest) = (scratch.join("arguments"), words.split_off(self.lead()));
            files::create(&path, |file| file.write_all(&response::join(&rest)))?;
            words.push(["@".as_ref(), path.as_os_str()].into_iter().collect());
        }
        Ok(words)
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
        let mut folders = Vec::from_iter(additions.folder.into_iter().flat_map(|folder| ["-L".into(), folder.into()]));
        for (original, copy) in additions.copies {
            let named = self.files().filter(|(_, word)| files::same_file(word.as_ref(), original));
            named.for_each(|(place, _)| words[place] = copy.into());
            // It may be named with -l too.
            folders.extend(["-L".into(), copy.with_file_name("").into()]);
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
        words.extend(to_linker(&Vec::from_iter(additions.linker_flags.iter().map(OsString::as_os_str))));
        words.splice(self.lead()..self.lead(), folders.into_iter().chain(additions.first.iter().map(OsString::from)));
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

/// The host that a linker's `-m` names.
fn host_of_emulation(words: &[OsString]) -> Option<Host> {
    let joined = words.iter().filter_map(|word| word.as_bytes().strip_prefix(b"-m"));
    let mut names = all_values(words, &["-m"]).map(OsStr::as_bytes).chain(joined);
    names.find_map(|name| Host::ALL.into_iter().find(|host| name.starts_with(host.facts().emulation.as_bytes())))
}

/// What a word of a driver's line hands to the linker, or else the word itself.
fn for_linker(word: &OsString) -> Vec<OsString> {
    match word.as_bytes().strip_prefix(b"-Wl,") {
        Some(list) => response::expand(list.split(|&byte| byte == b',').map(|part| OsStr::from_bytes(part).to_owned())),
        None => Vec::from_iter((word != "-Xlinker").then(|| word.clone())),
    }
}

fn all_values<'a>(flags: &'a [OsString], names: &[&str]) -> impl DoubleEndedIterator<Item = &'a OsStr> {
    flags.iter().enumerate().filter_map(move |(place, flag)| {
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
