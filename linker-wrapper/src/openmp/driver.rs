//! clang's command lines: what it is given when we stand in front of it, and what it gives its linker wrapper.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use unibin_format::{Target, x86};
use unibin_packager::files;

use crate::own_flags::split;

/// The program that clang looks for in its `-B` folders when it links with offloading.
pub const STOCK_NAME: &str = "clang-linker-wrapper";
pub const NVIDIA: &str = "nvptx64-nvidia-cuda";
pub const AMD: &str = "amdgcn-amd-amdhsa";

/// Flags for the stock wrapper that change nothing here, since device code is always linked in one way.
const PASSED_OVER: &str = "--bitcode-library --builtin-bitcode --clang-backend --compress --compression-level \
    --device-compiler --device-debug --embed-bitcode --host-triple -mllvm --offload-opt --opt-level --override-image \
    --pass-remarks --pass-remarks-analysis --pass-remarks-missed --save-temps --should-extract --wrapper-jobs \
    --wrapper-time-trace --wrapper-time-trace-granularity --wrapper-verbose";

/// What clang has said about device code, when we are its linker wrapper.
#[derive(Default)]
pub struct Offload {
    pub is_asked: bool,
    pub cuda_path: Option<PathBuf>,
    pub ptxas_flags: Vec<OsString>,
    /// `-Xoffload-linker`: each word, perhaps after `TRIPLE=`.
    pub linker_flags: Vec<OsString>,
}

impl Offload {
    /// Takes the stock wrapper's own flags out of `words`, and gives the linker that they name.
    pub fn take(&mut self, words: &mut Vec<OsString>) -> Option<OsString> {
        let (mut linker, mut rest) = (None, std::mem::take(words).into_iter());
        while let Some(word) = rest.next() {
            match split(&word) {
                ("--linker-path", Some(path)) => linker = Some(path.into()),
                ("--cuda-path", Some(path)) => self.cuda_path = Some(path.into()),
                ("--ptxas-arg", Some(flag)) => self.ptxas_flags.push(flag.into()),
                ("--device-linker", Some(flag)) => self.linker_flags.push(flag.into()),
                ("-mllvm", None) => drop(rest.next()),
                (name, _) if PASSED_OVER.split(' ').any(|flag| flag == name) => {}
                _ => words.push(word),
            }
        }
        self.is_asked = true;
        linker
    }
}

/// Whether a word names LLVM's offload runtime, whose place the loader takes.
pub fn is_stock_runtime(word: &OsStr) -> bool {
    let file = Path::new(word).file_name().unwrap_or_default().as_bytes();
    word == "-lomptarget"
        || [&b"-lomptarget."[..], b"-l:libomptarget.", b"libomptarget."].iter().any(|start| file.starts_with(start))
}

fn values<'a>(words: &'a [OsString], flag: &'a str) -> impl Iterator<Item = &'a str> {
    let own = words.iter().enumerate().filter(|&(place, _)| !is_forwarded(words, place));
    own.filter_map(move |(_, word)| word.to_str()?.strip_prefix(flag)).flat_map(|list| list.split(','))
}

fn is_forwarded(words: &[OsString], place: usize) -> bool {
    place > 0 && words[place - 1].as_bytes().starts_with(b"-X")
}

/// If a compiler driver's line asks for OpenMP offloading, the same line as clang needs it.
///
/// GPU code is kept as bitcode, which needs no vendor's tool kit to compile, and from which PTX can be made.
pub fn rewrite(program: &OsStr, words: &[OsString]) -> Option<Vec<OsString>> {
    let (triples, architectures) =
        (Vec::from_iter(values(words, "-fopenmp-targets=")), Vec::from_iter(values(words, "--offload-arch=")));
    let has_openmp = words.iter().any(|word| word == "-fopenmp" || word.as_bytes().starts_with(b"-fopenmp="));
    if !has_openmp || triples.len() + architectures.len() == 0 || is_kernel_language(program, words) {
        return None;
    }
    let triple_of = |architecture: &str| match architecture.parse() {
        Ok(Target::Cubin(_)) => Some(NVIDIA),
        Ok(Target::Amd(_)) => Some(AMD),
        Ok(Target::Host(_)) => Some(x86::OPENMP_TRIPLE),
        _ => (architecture == "host").then_some(x86::OPENMP_TRIPLE),
    };
    let (mut kept, mut added) = (words.to_vec(), vec!["--start-no-unused-arguments".to_owned()]);
    let mut all: Vec<_> = triples.iter().copied().chain(architectures.iter().filter_map(|a| triple_of(a))).collect();
    let is_cpu = |triple: &str| ![NVIDIA, AMD].iter().any(|gpu| family(gpu) == family(triple));

    // clang would give every architecture to every triple, so each is told its own.
    let is_mixed = !architectures.is_empty() && (!triples.is_empty() || all.iter().any(|triple| is_cpu(triple)));
    if is_mixed && architectures.iter().all(|architecture| triple_of(architecture).is_some()) {
        let is_replaced = |place: usize| {
            let names_targets = |flag: &&str| words[place].as_bytes().starts_with(flag.as_bytes());
            !is_forwarded(words, place) && ["-fopenmp-targets=", "--offload-arch="].iter().any(names_targets)
        };
        kept = (0..words.len()).filter(|&place| !is_replaced(place)).map(|place| words[place].clone()).collect();
        all.sort_by_key(|triple| family(triple));
        all.dedup_by_key(|triple| family(triple));
        added.push(format!("-fopenmp-targets={}", all.join(",")));
        for triple in all.iter().filter(|triple| !is_cpu(triple)) {
            for architecture in architectures.iter().filter(|a| triple_of(a).map(family) == Some(family(triple))) {
                added.extend([format!("-Xopenmp-target={triple}"), format!("--offload-arch={architecture}")]);
            }
        }
    }
    if all.is_empty() || !all.iter().all(|triple| is_cpu(triple)) {
        // LLVM's device library needs PTX 6.3.
        added.extend(["-foffload-lto", "-nogpulib", "--cuda-feature=+ptx63"].map(String::from));
    }
    added.push("--end-no-unused-arguments".into());
    let end = kept.iter().position(|word| word == "--").unwrap_or(kept.len());
    kept.splice(end..end, added.into_iter().map(OsString::from));
    Some(kept)
}

/// The first part of a triple, which is all that its spellings have in common.
pub fn family(triple: &str) -> &str {
    triple.split('-').next().unwrap_or_default()
}

/// CUDA and HIP take `--offload-arch` too, and may use OpenMP on the host.
fn is_kernel_language(program: &OsStr, words: &[OsString]) -> bool {
    let is_named = |pair: &[OsString]| pair[0] == "-x" && (pair[1] == "hip" || pair[1] == "cuda");
    let is_implied = |word: &OsString| {
        ["-xhip", "-xcuda", "--hip-link"].iter().any(|flag| word == flag)
            || ["cu", "hip"].iter().any(|extension| files::has_extension(word.as_ref(), extension))
    };
    Path::new(program).ends_with("hipcc") || words.windows(2).any(is_named) || words.iter().any(is_implied)
}

#[test]
fn only_the_stock_wrappers_own_flags_are_taken() {
    let line = "--host-triple=t --linker-path=/a=b/ld --compress -mllvm -x a.o \
        --compress-sections=s=zstd --compress-debug-sections";
    let mut words = line.split(' ').map(OsString::from).collect();
    assert_eq!(Offload::default().take(&mut words), Some("/a=b/ld".into()));
    assert_eq!(words, ["a.o", "--compress-sections=s=zstd", "--compress-debug-sections"]);
}

#[test]
fn each_triple_gets_its_own_architectures() {
    let rewritten = |line: &str| {
        let words = rewrite("clang".as_ref(), &line.split(' ').map(OsString::from).collect::<Vec<_>>())?;
        Some(words.join(" ".as_ref()).into_string().unwrap().replace("-no-unused-arguments", ""))
    };
    assert_eq!(rewritten("-fopenmp a.c"), None);
    assert_eq!(rewritten("-fopenmp --offload-arch=gfx906 -x hip a.c"), None);
    assert_eq!(
        rewritten("-fopenmp -fopenmp-targets=x86_64").unwrap(),
        "-fopenmp -fopenmp-targets=x86_64 --start --end"
    );
    assert_eq!(
        rewritten("-fopenmp --offload-arch=sm_70,host -fopenmp-targets=x86_64").unwrap(),
        "-fopenmp --start -fopenmp-targets=nvptx64-nvidia-cuda,x86_64 -Xopenmp-target=nvptx64-nvidia-cuda \
         --offload-arch=sm_70 -foffload-lto -nogpulib --cuda-feature=+ptx63 --end"
    );
}
