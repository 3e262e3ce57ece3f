//! Builds libunibin, which the wrapper carries inside itself, since `cargo install` delivers only executables.
//!
//! A plain Rust static library exports all of `std`, and clashes with any other Rust in the program. So it is built with
//! fat LTO, cut down to what the C functions reach, and left with no other global symbol.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let variable = |name| PathBuf::from(env::var_os(name).expect(name));
    let (out, loader, format) = (variable("OUT_DIR"), variable("DEP_UNIBIN_ROOT"), variable("DEP_UNIBIN_FORMAT_ROOT"));
    for path in
        ["src", "include", "openmp", "openacc"].map(|name| loader.join(name)).into_iter().chain([format.join("src")])
    {
        println!("cargo::rerun-if-changed={}", path.display());
    }
    env::set_current_dir(&out).unwrap();
    let library = compile(&loader, &format);
    let private = declared_functions(&loader, &["openmp/interface.h"]);
    let public = declared_functions(&loader, &["include/unibin.h", "include/unibin/omp.h", "include/unibin/acc.h"]);
    let functions = [&public[..], &private].concat();

    let unwinder = run(Command::new("cc").arg("-print-file-name=libgcc_eh.a"));
    let roots = functions.iter().map(|name| format!("--require-defined={name}"));
    let flags = ["-r", "--force-group-allocation", "--gc-sections", "--strip-debug", "-u_dl_find_object", "-owhole.o"];
    // Where the loader and the unwinder both define a function, the loader's stands.
    run(Command::new("ld").args(flags).args(roots).arg("-zmuldefs").arg(library).arg(unwinder.trim()));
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
    compile_c(&loader, "openmp", &["constructs.c", "tasks.c", "memory.c", "interop.c", "extensions.c"]);
    compile_c(&loader, "openacc", &["devices.c", "directives.c", "fortran.c", "routines.c"]);
    run(Command::new("ar").args(["crsD", "libunibin.a", "unibin.o", "openacc.o"]));
}

/// Makes `FOLDER.o` of the sources in one of the loader's folders.
fn compile_c(loader: &Path, folder: &str, sources: &[&str]) {
    let mut cc = Command::new("cc");
    cc.args(["-r", "-nostdlib", "-O2", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror"]);
    cc.arg("-I").arg(loader.join("include")).args(sources.iter().map(|name| loader.join(folder).join(name)));
    run(cc.arg(format!("-o{folder}.o")));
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
        profile.release = {{ lto = "fat", codegen-units = 1, opt-level = "s", package.sha2.opt-level = 3, package.unibin-format.opt-level = "z" }}
        [workspace]
        "#
    );
    fs::write("Cargo.toml", manifest).unwrap();
    fs::write("lib.rs", "extern crate unibin;").unwrap();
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
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.collect::<Vec<_>>().join("\x1f"));
    run(cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env_remove("CFLAGS").env_remove("CARGO_BUILD_BUILD_DIR"));
    ["target", &target, "release", "liblibunibin.a"].iter().collect()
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
