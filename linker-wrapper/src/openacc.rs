//! Command lines with `-fopenacc`. We translate each C or C++ source, and clang compiles the result with OpenMP
//! offloading.
//!
//! The host's preprocessed text serves every target. That works because the device support library has C's maths under
//! its usual names, so a GPU needs none of clang's own headers.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use unibin_common::files::{self, Scratch};
use unibin_common::{Error, interrupt};
use unibin_directives::c::{CPU_MACRO, DEVICE_MACRO, Options, Preprocessed, Targets, VERSION};
use unibin_format::Host;
use unibin_toolchain::{depfile, tools};

use crate::request::{Argument, Language, Request};
use crate::translator;

pub const NO_GPU: &str = "no GPU is named, so OpenACC's constructs will run on the CPU\n\
    help: add --offload-arch=portable, or name the targets; --offload-arch=cpu silences this";
/// The header that clang puts before every source for a GPU.
const GPU_PRELUDE: &str = "__clang_openmp_device_functions.h";
/// Warnings that are switched off when clang checks the original source. Clang ignores the directives then, and they
/// may be the only use of a variable.
const MISLEADING_WARNINGS: [&str; 9] = [
    "unknown-pragmas",
    "source-uses-openacc",
    "macro-redefined",
    "unused-variable",
    "unused-parameter",
    "unused-but-set-variable",
    "unused-const-variable",
    "unused-function",
    "unused-command-line-argument",
];

/// What the caller must do after translation.
pub enum Next {
    /// Run the compiler with these arguments.
    Run(Vec<OsString>),
    /// Exit with this status, because a step has failed or there is nothing more to do.
    End(ExitStatus),
}

pub struct Build<'a> {
    /// The compiler, after any launcher.
    compiler: Vec<OsString>,
    request: Request,
    scratch: &'a Scratch,
}

fn header(name: &str) -> &'static str {
    unibin::sdk::HEADERS.iter().find(|header| header.0 == name).expect("the loader has it").1
}

/// Points `LIBCLANG_PATH` at the compiler's own libclang, the only one that is sure to accept its preprocessed output.
fn choose_libclang(compiler: &[OsString]) -> Result<(), Error> {
    // The compiler may be a script, so we ask it where it is installed.
    let mut clang = Command::new(&compiler[0]);
    clang.args(&compiler[1..]).arg("-print-resource-dir");
    let resources = tools::output(clang)?.map_err(|said| {
        tools::failure("libclang cannot be found, because the compiler failed on -print-resource-dir", &said)
    })?;
    let path = tools::libclang(resources.lines().next().unwrap_or_default().as_ref())?;
    // SAFETY: no other thread is running, so none reads the environment.
    unsafe { std::env::set_var("LIBCLANG_PATH", path) };
    Ok(())
}

impl<'a> Build<'a> {
    /// The process must not have started a thread yet.
    pub fn new(compiler: Vec<OsString>, words: &[OsString], scratch: &'a Scratch) -> Result<Self, Error> {
        let is_cpp_driver = compiler
            .iter()
            .any(|word| Path::new(word).file_name().is_some_and(|name| name.to_string_lossy().contains("++")))
            || words.iter().any(|word| word == "--driver-mode=g++");
        let request = Request::new(words, is_cpp_driver)?;
        if request.arguments.iter().any(|argument| argument.source.is_some()) {
            choose_libclang(&compiler)?;
        }
        Ok(Self { compiler, request, scratch })
    }

    fn header_path(&self) -> PathBuf {
        self.scratch.join("include/openacc.h")
    }

    fn own_flags(&self) -> [OsString; 3] {
        [format!("-D_OPENACC={VERSION}").into(), "-isystem".into(), self.scratch.join("include").into()]
    }

    fn command(&self, words: Vec<OsString>) -> Command {
        let mut command = Command::new(&self.compiler[0]);
        command.args(&self.compiler[1..]).args(self.own_flags()).args(words);
        command
    }

    fn run(&self, command: Command) -> Result<std::process::Output, Error> {
        interrupt::run(command).map_err(Error::io("run", self.compiler[0].as_ref()))
    }

    pub fn translate(&self) -> Result<Next, Error> {
        files::create(&self.header_path(), |file| file.write_all(header("unibin/openacc/openacc.h").as_bytes()))?;
        let request = &self.request;
        let makes_header = request.value("-x").is_some_and(|language| language.to_string_lossy().ends_with("-header"));
        if request.has(&["-E", "-M", "-MM"]) || makes_header {
            return self.only_preprocess();
        }
        let (mut words, mut further, mut has_directives) = (Vec::new(), Vec::<OsString>::new(), false);
        for (number, argument) in request.arguments.iter().enumerate() {
            let Some((language, said)) = argument.source.as_ref().filter(|source| source.0 != Language::Fortran) else {
                words.extend(argument.words.iter().filter(|_| !argument.is_for_preprocessor()).cloned());
                continue;
            };
            let mut path = PathBuf::from(&argument.words[0]);
            let translated = self.scratch.join(number.to_string()).join(path.file_name().unwrap_or_default());
            if argument.flag() == "-" {
                path = self.scratch.join("standard input");
                files::create(&path, |file| std::io::copy(&mut std::io::stdin(), file))?;
            }
            let mut source = match self.read(&path, *language)? {
                Ok(source) => source,
                Err(status) => return Ok(Next::End(status)),
            };
            has_directives |= source.has_directives();
            let text = self.translated(&mut source, &path, *language)?;
            files::create(&translated, |file| file.write_all(text.as_bytes()))?;
            let renaming =
                [translated.with_file_name("").as_os_str(), "=".as_ref(), path.with_file_name("").as_os_str()]
                    .join("".as_ref());
            further.push(["-ffile-prefix-map=".as_ref(), &*renaming].join("".as_ref()));
            words.extend([language.flag().into(), translated.into(), said.into()]);
        }
        if request.targets.is_none() {
            if has_directives {
                eprintln!("linker-wrapper: warning: {NO_GPU}");
            }
            words.push("--offload-arch=cpu".into());
        }
        words.extend((!request.has_openmp).then(|| "-fopenmp".into()));
        if !request.has(&["-c", "-S", "-fsyntax-only"]) {
            // PGI links libm by default, and reductions of complex numbers need libatomic.
            words.push("-Wl,--push-state,--as-needed,-lm,-latomic,--pop-state".into());
        }
        if !further.is_empty() {
            // Clang has already shown its warnings for the original source, and the macros are already expanded.
            files::create(&self.scratch.join("gpu").join(GPU_PRELUDE), |_| Ok(()))?;
            words.extend(["-w".into(), "-undef".into(), "-I".into(), self.scratch.join("gpu").into()]);
            words.extend(["-Xarch_device".into(), format!("-D{DEVICE_MACRO}").into()]);
            words.extend(
                Host::ALL.into_iter().flat_map(Host::levels).flat_map(|level| {
                    [format!("-Xarch_{}", level.names().cpu).into(), format!("-D{CPU_MACRO}").into()]
                }),
            );
        }
        Ok(Next::Run([&self.compiler[1..], &words, &further].concat()))
    }

    fn only_preprocess(&self) -> Result<Next, Error> {
        let mut command = self.command(self.request.words(|argument| !argument.is_for_devices()));
        command.stdout(Stdio::piped());
        let output = self.run(command)?;
        let is_rule = self.request.has(&["-M"]);
        let text = if is_rule { depfile::without(&output.stdout, &self.header_path()) } else { output.stdout };
        std::io::Write::write_all(&mut std::io::stdout(), &text).map_err(Error::io("write", "the output".as_ref()))?;
        let written = self.request.value("-MF").or(self.request.value("-o").filter(|_| is_rule));
        written.map_or(Ok(()), |path| self.forget_header(path.as_ref())).map(|()| Next::End(output.status))
    }

    /// Removes our `openacc.h` from a dependency file. The header is deleted when this run ends, so no rule may depend
    /// on it.
    fn forget_header(&self, rules: &Path) -> Result<(), Error> {
        if !rules.is_file() {
            return Ok(());
        }
        let kept = depfile::without(&files::map(rules)?, &self.header_path());
        files::replace(rules, &kept)
    }

    /// Returns the flags that write a source's dependency file, and the path of that file. The file and its rule get
    /// the names that clang would give them.
    fn dependency_flags(&self, source: &Path) -> (Vec<OsString>, Option<PathBuf>) {
        let (request, mut words) = (&self.request, self.request.words(Argument::is_for_dependencies));
        let object = request
            .value("-o")
            .map_or_else(|| Path::new(source.file_name().unwrap_or_default()).with_extension("o"), PathBuf::from);
        let mut path = request.value("-MF").or(request.value("-Wp,-MD,")).map(PathBuf::from);
        if request.has(&["-MD", "-MMD"]) && path.is_none() {
            words.extend(["-MF".into(), path.insert(object.with_extension("d")).clone().into()]);
        }
        if !words.is_empty() && request.value("-MT").or(request.value("-MQ")).is_none() {
            words.extend(["-MQ".into(), object.into()]);
        }
        (words, path)
    }

    /// Has clang check the original source and preprocess it. The inner `Err` is clang's exit status if the check
    /// fails.
    fn read(&self, source: &Path, language: Language) -> Result<Result<Preprocessed, ExitStatus>, Error> {
        let is_wanted = |argument: &Argument| {
            !argument.is_about_output()
                && !argument.is_for_dependencies()
                && argument.words.get(1).is_none_or(|word| word != "-include-pch")
        };
        let (dependency_flags, rules) = self.dependency_flags(source);
        // PGI's C++ accepts C's `restrict`. If the program defines that macro itself, its definition comes later and
        // wins.
        let restrict = (language == Language::Cpp).then(|| OsString::from("-Drestrict=__restrict"));
        let words = Vec::from_iter(restrict.into_iter().chain(self.request.words(is_wanted)));
        let [mut check, mut preprocess] = [(); 2].map(|()| self.command(words.clone()));
        check.args(MISLEADING_WARNINGS.map(|name| format!("-Wno-{name}"))).args(dependency_flags).arg("-fsyntax-only");
        check.arg(language.flag()).arg(source);
        preprocess.args(["-w", "-E", "-dD", language.flag()]).arg(source).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (checked, preprocessed) = rayon::join(|| self.run(check), || self.run(preprocess));
        let (checked, preprocessed) = (checked?.status, preprocessed?);
        rules.map_or(Ok(()), |rules| self.forget_header(&rules))?;
        match (checked.success(), preprocessed.status.success()) {
            (false, _) => Ok(Err(checked)),
            (_, false) => Err(tools::failure(
                "clang's preprocessor failed on this file",
                &String::from_utf8_lossy(&preprocessed.stderr),
            )
            .within(source.display())),
            _ => Ok(Ok(Preprocessed::new(&preprocessed.stdout))),
        }
    }

    fn translated(&self, source: &mut Preprocessed, path: &Path, language: Language) -> Result<String, Error> {
        let is_about_language = |argument: &Argument| {
            [
                "-std=",
                "--std=",
                "--target=",
                "-march=",
                "-m64",
                "-ansi",
                "-fms-",
                "-fgnu",
                "-fno-exceptions",
                "-funsigned-char",
                "-fchar8_t",
                "-fblocks",
            ]
            .iter()
            .any(|start| argument.flag().starts_with(start))
        };
        let mut flags = Vec::from_iter(
            self.request.words(is_about_language).iter().map(|word| word.to_string_lossy().into_owned()),
        );
        flags.extend(
            ["-w", "-undef", "-nostdinc", "-ferror-limit=0", "-Wno-everything", language.flag()].map(String::from),
        );
        source
            .expand_macros(|text| {
                let (path, mut clang) = (self.scratch.join("macros"), Command::new(&self.compiler[0]));
                files::create(&path, |file| file.write_all(text.as_bytes()))?;
                clang.args(&self.compiler[1..]).args(&flags).args(["-E", "-P"]).arg(path);
                tools::output(clang)?
                    .map_err(|said| tools::failure("the macros in its directives cannot be expanded", &said))
            })
            .map_err(|error| error.within(path.display()))?;

        let place =
            [std::path::absolute(path).unwrap_or_default().as_os_str(), self.request.value("-o").unwrap_or_default()]
                .join("".as_ref());
        let identity: String =
            unibin_format::digest(place.as_encoded_bytes())[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let targets = self.request.targets.unwrap_or(Targets { has_gpu: false, has_cpu: true });
        let options = Options { flags: &flags, targets, has_openmp: self.request.has_openmp, identity: &identity };
        let source = &*source;
        let translation = translator::with_large_stack(path, || source.translate(&options))??;
        translator::report(&translation.messages, &self.request, path, |message| translator::print(source, message))?;
        // Macros from `-D` flags are still defined when the translated text is compiled, and must not be expanded a
        // second time.
        let defined = self
            .request
            .arguments
            .iter()
            .filter_map(|argument| argument.value("-D")?.to_str()?.split(['=', '(']).next());
        let forgetting: String = defined.map(|name| format!("#undef {name}\n")).collect();
        let text = translation.text.replace(&*self.header_path().to_string_lossy(), "openacc.h");
        Ok(format!("{forgetting}# 1 \"unibin/detail/directives.h\" 3\n{}{text}", header("unibin/detail/directives.h")))
    }
}
