//! The link itself.
//!
//! The system linker resolves every symbol, by its own rules. We add the loader, link into a scratch folder, and read
//! which bundles ended up in the output. If there are several, we merge them and link again with the merged object
//! first: it claims the COMDAT groups of the others, so the linker drops them.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use memchr::memmem;
use unibin_format::{Catalog, Digest};
use unibin_packager::container::{self, Container, Found, Program};
use unibin_packager::files::{self, Provisional, Scratch};
use unibin_packager::merge::{Contents, Namespaces, merge};
use unibin_packager::{Error, elf_object, input::Input, interrupt, pack};

use crate::capture::{self, Captured};
use crate::line::{Additions, Line};
use crate::{large, report, response, sdk, survey};

pub fn link(line: &Line) -> Result<ExitCode> {
    let has_images = line.images().next().is_some();
    if line.is_not_a_link() || std::env::var_os(capture::NESTED).is_some() || line.is_relocatable() && !has_images {
        return Err(
            Error::io("run", line.program.as_ref())(Command::new(&line.program).args(&line.given).exec()).into()
        );
    }
    interrupt::install()?;
    let input = line.reads_input().then(saved_input).transpose()?;
    let unchanged = || capture::run(&line.program, &line.given, input.as_ref());

    if !has_images && !survey::inputs_look_packed(line) {
        let (output, plain) = (Provisional::new(line.output()), unchanged()?);
        let involves_us = match plain.status.code() {
            Some(0) => output.is_written() && survey::output_involves_us(line.output()),
            Some(_) => survey::failure_involves_us(&plain.stderr),
            None => false,
        };
        if !involves_us {
            output.keep();
            return Ok(plain.finish());
        }
    }
    let outcome = DeviceLink::prepare(line, input.as_ref())?.run()?;
    Ok(outcome.map_or_else(unchanged, Ok)?.finish())
}

/// Standard input, in a form that can be read once for each link.
fn saved_input() -> std::io::Result<File> {
    let mut file = tempfile::tempfile()?;
    std::io::copy(&mut std::io::stdin(), &mut file).map(|_| file)
}

struct DeviceLink<'a> {
    line: &'a Line,
    input: Option<&'a File>,
    scratch: Scratch,
    /// Where the linker writes: in the scratch folder, unless that path would be recorded.
    draft: PathBuf,
    written: Provisional,
    loader: Option<PathBuf>,
    packed: Vec<(usize, PathBuf)>,
    /// Each of our files, and what the user knows it as.
    aliases: Vec<(PathBuf, PathBuf)>,
}

impl<'a> DeviceLink<'a> {
    fn prepare(line: &'a Line, input: Option<&'a File>) -> Result<Self> {
        let scratch = Scratch::beside(line.output())?;
        let in_place = line.records_output_path() && !files::is_special(line.output());
        let draft = if in_place { line.output().to_owned() } else { scratch.join("output") };
        let (archive, own) = (scratch.join("libunibin.a"), std::env::current_exe()?);
        let mut aliases = vec![
            (draft.clone(), line.output().into()),
            (scratch.join("merged.o"), own.clone()),
            (archive.clone(), own),
        ];
        let mut packed = Vec::new();
        for (place, word) in line.images() {
            let (image, object) = (Input::parse(word)?, scratch.join(format!("image{place}.o")));
            pack::refuse_overwrite(&image, line.output())?;
            pack::pack(std::slice::from_ref(&image), &object)?;
            aliases.push((object.clone(), image.path));
            packed.push((place, object));
        }
        let loader = (!line.is_relocatable()).then_some(archive);
        loader.iter().try_for_each(|path| files::create(path, |file| file.write_all(sdk::ARCHIVE)))?;
        Ok(Self { line, input, scratch, written: Provisional::new(&draft), draft, loader, packed, aliases })
    }

    /// `None` if the output turns out to have nothing of ours in it.
    fn run(self) -> Result<Option<Captured>> {
        let mut linked = self.link_once(None, &[])?;
        if !linked.status.success() {
            large::explain_failure(&mut linked);
            return Ok(Some(linked));
        }
        if !self.line.is_relocatable() {
            if !self.written.is_written() || !survey::output_involves_us(&self.draft) {
                return Ok(None);
            }
            self.refuse_static()?;
            let (catalog, relinked) = self.merge()?;
            linked = relinked.unwrap_or(linked);
            if !linked.status.success() {
                large::explain_failure(&mut linked);
                return Ok(Some(linked));
            }
            large::check_output(&self.draft).map_err(|error| error.within(self.line.output().display()))?;
            linked.stderr.extend(report::warnings(&catalog).bytes());
            if self.line.wants_report {
                linked.stdout.extend(report::report(&catalog).bytes());
            }
        }
        let side_files =
            [&["--dependency-file", "-dependency-file"], &["-Map", "--Map"]].map(|names| self.line.value(names));
        for path in
            side_files.into_iter().flatten().map(Path::new).filter(|path| path.is_file() && !files::is_special(path))
        {
            files::replace(path, &self.rename_within(&files::map(path)?))?;
        }
        if self.draft != self.line.output() {
            files::publish(&self.draft, self.line.output())?;
        }
        self.written.keep();
        Ok(Some(linked))
    }

    fn link_once(&self, first: Option<&Path>, linker_flags: &[String]) -> Result<Captured, Error> {
        let additions = Additions {
            first,
            packed: &self.packed,
            loader: self.loader.as_deref(),
            output: &self.draft,
            linker_flags,
        };
        let mut words = self.line.with(&additions);
        // An earlier link's draft may be mapped, and some linkers write an existing output in place.
        if self.written.is_written() {
            let _ = fs::remove_file(&self.draft);
        }
        if self.line.had_response_file() {
            let (path, rest) = (self.scratch.join("arguments"), words.split_off(self.line.lead()));
            files::create(&path, |file| file.write_all(&response::join(&rest)))?;
            words.push(["@".as_ref(), path.as_os_str()].into_iter().collect::<OsString>());
        }
        let said = capture::run(&self.line.program, &words, self.input)?;
        Ok(Captured { stdout: self.rename_within(&said.stdout), stderr: self.rename_within(&said.stderr), ..said })
    }

    /// `text`, with our scratch files called what the user knows them as. A depfile may have escaped their spaces.
    fn rename_within(&self, text: &[u8]) -> Vec<u8> {
        let escaped = |path: &[u8]| path.split(|&byte| byte == b' ').collect::<Vec<_>>().join(&b"\\ "[..]);
        self.aliases.iter().fold(text.to_vec(), |text, (ours, theirs)| {
            let (ours, theirs) = (ours.as_os_str().as_bytes(), theirs.as_os_str().as_bytes());
            replace(&replace(&text, ours, theirs), &escaped(ours), &escaped(theirs))
        })
    }

    fn refuse_static(&self) -> Result<(), Error> {
        let has_interpreter =
            Program::parse(&files::map(&self.draft)?)?.is_some_and(|program| program.has_interpreter());
        if has_interpreter || self.line.has(&["-shared", "--shared", "-Bshareable"]) {
            return Ok(());
        }
        Err(Error::input(
            "a fully static program cannot load a GPU driver or a host image, which both need the dynamic linker",
        )
        .within(self.line.output().display())
        .help("link without -static; -static-libgcc and -static-libstdc++ work, and the loader is always linked in"))
    }

    /// Checks the bundles in the draft, and gives their joint catalog. If there are several, links again with one.
    fn merge(&self) -> Result<(Catalog, Option<Captured>), Error> {
        let draft = Container::open(&self.draft, &self.line.output().display().to_string())?;
        let bundles = draft.bundles()?;
        let mut checksums: Vec<_> = bundles.iter().map(|found| found.bundle.checksum).collect();
        let sources: Vec<Contents<'_>> = bundles.iter().map(|found| found.bundle.clone().into()).collect();
        let merged = merge(&sources, Namespaces::One)
            .map_err(|conflict| conflict.explain(|source| self.origin(&checksums[source])))?;
        let relink = || {
            let object = self.scratch.join("merged.o");
            checksums.sort_unstable();
            pack::write_object(&merged, &checksums, &object)?;
            self.link_once(Some(&object), &[])
        };
        // Damage would otherwise show only at a customer who has the one device that needs the image.
        let (whole, relinked) = std::thread::scope(|scope| {
            let check = scope.spawn(|| container::verify(&bundles));
            let relinked = (bundles.len() > 1).then(relink).transpose();
            (check.join().is_ok_and(|checked| checked.is_ok()), relinked)
        });
        for Found { bundle, .. } in bundles.iter().filter(|_| !whole) {
            let damage = bundle.catalog.images.iter().find_map(|image| bundle.stream(image, |_| {}).err());
            damage.map_or(Ok(()), |damage| Err(Error::from(damage).within(self.origin(&bundle.checksum))))?;
        }
        Ok((merged.catalog, relinked?))
    }

    /// The input that a bundle came from. Only the linker knows, so it is asked.
    fn origin(&self, checksum: &Digest) -> String {
        let symbol = elf_object::signature(checksum);
        let flags = [format!("--trace-symbol={symbol}")];
        let said = self.link_once(None, &flags).map(|said| [said.stdout, said.stderr].concat()).unwrap_or_default();
        let said = String::from_utf8_lossy(&said);
        // [PROGRAM: ]FILE: definition of SYMBOL, perhaps translated. lld also lists members that it does not take.
        let lines = said
            .lines()
            .filter(|line| line.contains(&symbol) && !line.contains("lazy") && !line.contains("--trace-symbol"));
        lines.filter_map(|line| line.rsplit(": ").nth(1)).next().unwrap_or("an input").to_owned()
    }
}

fn replace(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut result, mut done) = (Vec::new(), 0);
    for start in memmem::find_iter(text, old) {
        result.extend([&text[done..start], new].concat());
        done = start + old.len();
    }
    [&result, &text[done..]].concat()
}
