//! Builds libunibin, which the wrapper carries inside itself, since `cargo install` delivers only executables.
//!
//! A plain Rust static library exports all of `std`, and clashes with any other Rust in the program. So it is built with
//! fat LTO, cut down to what the C functions reach, and left with no other global symbol.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SymbolIndex};

/// A function that only returns zero, which as a `fmt::Result` is `Ok`.
const NOTHING: &str = "__unibin_nothing";

/// One version of each decoding loop, in place of several that are each a little faster on some input.
const ZSTD_FLAGS: &str = "-O2 -DHUF_FORCE_DECOMPRESS_X1 -DZSTD_FORCE_DECOMPRESS_SEQUENCES_SHORT -DZSTD_STRIP_ERROR_STRINGS \
    -DDYNAMIC_BMI2=0 -DHUF_DISABLE_FAST_DECODE";

/// The same for hashing on a CPU that has no SHA instructions.
const SHA_FLAG: &str = r#"--cfg=sha2_backend_soft="compact""#;

fn main() {
    let variable = |name| PathBuf::from(env::var_os(name).expect(name));
    let (out, loader, format) = (variable("OUT_DIR"), variable("DEP_UNIBIN_ROOT"), variable("DEP_UNIBIN_FORMAT_ROOT"));
    for path in [loader.join("src"), loader.join("include"), loader.join("openmp"), format.join("src")] {
        println!("cargo::rerun-if-changed={}", path.display());
    }
    env::set_current_dir(&out).unwrap();
    let library = compile(&loader, &format);
    let private = declared_functions(&loader, &["openmp/interface.h"]);
    let public = declared_functions(&loader, &["include/unibin.h", "include/unibin/omp.h", "include/unibin/acc.h"]);
    let functions = [&public[..], &private].concat();

    let unwinder = run(Command::new("cc").arg("-print-file-name=libgcc_eh.a"));
    let keep_reachable = |inputs: &[&Path], output| {
        let roots = functions.iter().map(|name| format!("--require-defined={name}"));
        let flags = ["-r", "--force-group-allocation", "--gc-sections", "--strip-debug", "-o", output];
        run(Command::new("ld").args(flags).args(roots).args(["-u_dl_find_object", "-u", NOTHING]).args(inputs));
    };
    keep_reachable(&[&library, unwinder.trim().as_ref()], "reached.o");
    fs::write("cut.o", without_backtraces(&fs::read("reached.o").unwrap())).unwrap();
    keep_reachable(&["cut.o".as_ref()], "whole.o");
    fs::write("exports", functions.join("\n") + "\n").unwrap();
    run(Command::new("objcopy").args([
        "--keep-global-symbols=exports",
        "-R.llvmbc",
        "-R.llvmcmd",
        "-R.comment",
        "whole.o",
    ]));
    let shared =
        ["-shared", "-s", "-Wl,-soname,libunibin.so.1,--gc-sections,-z,defs,--as-needed", "-o", "libunibin.so"];
    run(Command::new("cc").args(shared).args(["whole.o", &hiding(&private, "private"), "-lpthread", "-ldl"]));

    // A library that links the archive should not export our functions as its own.
    run(Command::new("ld").args(["-r", "-o", "unibin.o", "whole.o", &hiding(&functions, "all")]));
    run(Command::new("ar").args(["crsD", "libunibin.a", "unibin.o"]));

    let flags =
        ["-r", "-nostdlib", "-O2", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror", "-o", "openmp.o"];
    let sources =
        ["constructs.c", "memory.c", "interop.c", "extensions.c"].map(|name| loader.join("openmp").join(name));
    run(Command::new("cc").args(flags).arg("-I").arg(loader.join("include")).args(sources));
}

/// Makes an object that keeps `functions` from being exported by what it is linked into.
fn hiding(functions: &[String], name: &str) -> String {
    let text: String = functions.iter().map(|name| format!(".globl {name}\n.hidden {name}\n")).collect();
    fs::write(format!("{name}.s"), text + ".section .note.GNU-stack, \"\", %progbits\n").unwrap();
    run(Command::new("cc").args(["-c", &format!("{name}.s")]));
    format!("{name}.o")
}

/// Runs cargo on a crate that only links the loader, so that the profile is ours, whatever built the wrapper.
fn compile(loader: &Path, format: &Path) -> PathBuf {
    let manifest = format!(
        r#"
        package = {{ name = "libunibin", edition = "2024" }}
        lib = {{ path = "lib.rs", crate-type = ["staticlib"] }}
        dependencies.unibin = {{ path = {loader:?}, features = ["c-abi"] }}
        patch.crates-io.unibin-format.path = {format:?}
        profile.release = {{ lto = "fat", codegen-units = 1, opt-level = "s", package.sha2.opt-level = 3 }}
        [workspace]
        "#
    );
    fs::write("Cargo.toml", manifest).unwrap();
    fs::write(
        "lib.rs",
        format!("extern crate unibin; #[unsafe(no_mangle)] extern \"C\" fn {NOTHING}() -> usize {{ 0 }}"),
    )
    .unwrap();
    // The workspace's lock file, or the one in a published crate: the versions that cargo has downloaded.
    let own = Path::new(env!("CARGO_MANIFEST_DIR"));
    let lock = own.ancestors().map(|folder| folder.join("Cargo.lock")).find(|lock| lock.exists());
    fs::copy(lock.expect("a Cargo.lock"), "Cargo.lock").unwrap();

    // Flags such as `-C target-cpu=native` suit the wrapper, but not what it ships to other machines.
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let places = [(cargo_home.as_deref(), "cargo"), (Some(loader), "unibin"), (Some(format), "unibin-format")];
    let flags = places
        .iter()
        .filter_map(|(path, name)| Some(format!("--remap-path-prefix={}={name}", path.as_ref()?.display())));
    let target = env::var("TARGET").unwrap();
    let mut cargo = Command::new(env::var_os("CARGO").unwrap());
    cargo.args(["build", "--release", "--target-dir", "target", "--target", &target]);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.chain([SHA_FLAG.into()]).collect::<Vec<_>>().join("\x1f"));
    run(cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env("CFLAGS", ZSTD_FLAGS).env_remove("CARGO_BUILD_BUILD_DIR"));
    ["target", &target, "release", "liblibunibin.a"].iter().collect()
}

/// `std` reads DWARF to print a panic's backtrace, which is a third of the library, and stable Rust has no
/// switch for it. This sends what refers to that printer to [`NOTHING`] instead.
fn without_backtraces(bytes: &[u8]) -> Vec<u8> {
    let file = ElfFile64::<LE>::parse(bytes).unwrap();
    let is_printer = |name: &str| name.contains("DisplayBacktrace") && name.ends_with("3fmt");
    let printers = file
        .symbols()
        .filter(|symbol| symbol.kind() == object::SymbolKind::Text && symbol.name().is_ok_and(is_printer));
    let printers: Vec<_> = printers.map(|symbol| symbol.section_index()).collect();
    let nothing = file.symbol_by_name(NOTHING).unwrap().index().0 as u32;
    let mut patched = bytes.to_vec();
    for section in file
        .sections()
        .filter(|section| section.name().is_ok_and(|name| name.starts_with(".rela.") && name != ".rela.eh_frame"))
    {
        let (start, _) = section.file_range().unwrap();
        let (relocations, _) = section.elf_section_header().rela(LE, bytes).unwrap().unwrap();
        for (index, relocation) in relocations.iter().enumerate() {
            let target = file.symbol_by_index(SymbolIndex(relocation.r_sym(LE, false) as usize));
            if target.is_ok_and(|symbol| printers.contains(&symbol.section_index())) {
                // The symbol is the upper half of `r_info`.
                patched[start as usize + index * size_of_val(relocation) + 12..][..4]
                    .copy_from_slice(&nothing.to_le_bytes());
            }
        }
    }
    patched
}

/// The functions that the headers declare and do not define. One that the loader lacks fails the build.
fn declared_functions(root: &Path, headers: &[&str]) -> Vec<String> {
    let text: String = headers.iter().map(|name| fs::read_to_string(root.join(name)).unwrap()).collect();
    let declarations =
        text.lines().filter_map(|line| line.strip_prefix("unibin_status ").or(line.strip_prefix("const char *")));
    declarations.filter_map(|rest| Some(rest.split_once('(')?.0.to_owned())).collect()
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
