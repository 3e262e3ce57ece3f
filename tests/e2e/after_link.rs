//! Device code survives what packagers do to a linked file, and a file that has lost it says so.

use unibin_tests::{Case, Machine, tool};

use crate::{left_host, linkers, named};

/// Each is applied to what the one before has left. Many of them move the notes.
const PATCHES: [&str; 8] = [
    "--set-rpath /usr/lib/llvm-19/lib:/$(printf 'x/%.0s' {1..150})",
    "--add-needed libm.so.6",
    "--force-rpath --set-rpath /usr/lib/llvm-19/lib$(printf ':/y%s' {1..1000})",
    "--remove-needed libm.so.6",
    "--add-rpath /z$(printf ':/z%s' {1..2000})",
    "--shrink-rpath",
    "--add-needed libdl.so.2",
    "--replace-needed libdl.so.2 libpthread.so.0",
];

fn patchelfs() -> [String; 2] {
    ["patchelf".to_owned(), format!("'{}'", tool("wheel/bin/patchelf").display())]
}

#[test]
fn kernels_survive_patchelf_with_every_linker() {
    let case = linkers::parts();
    for linker in ["bfd", "gold", "lld", "mold"] {
        for patchelf in patchelfs() {
            case.sh(&format!(
                "LINK='linker-wrapper cc -fuse-ld={linker}'; $LINK -shared cb.o b.o -o libb.so; $LINK main.o ca.o a.o ./libb.so -o app"
            ));
            for patch in PATCHES {
                case.sh(&format!("{patchelf} {patch} app; {patchelf} {patch} libb.so"));
                let ran = case.passes(&Machine::of("sm_80"), "./app");
                let seen = (&*ran.stdout, &*ran.stderr, ran.events("launch").len());
                assert_eq!(seen, ("12", "", 2), "{linker}: {patchelf} {patch}");
                assert_eq!(["app", "libb.so"].map(|file| case.listed(file, "entries", "name")), ["a", "b"]);
            }
        }
    }
}

#[test]
fn regions_survive_patchelf_strip_objcopy_and_dwz() {
    for flags in ["-fuse-ld=bfd", "-fuse-ld=bfd -no-pie", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold"] {
        let case = left_host(&format!("-gdwarf-4 --offload-arch=host {flags}"));
        let [old, new] = patchelfs();
        for change in [
            "dwz app".to_owned(),
            "objcopy --compress-debug-sections --add-section .extra=/etc/passwd app".to_owned(),
            "strip app".to_owned(),
            format!("{old} {} app", PATCHES[0]),
            format!("{new} {} app", PATCHES[2]),
        ] {
            let ran = case.on(&Machine::bare(), &format!("{change}; packager verify app >/dev/null; ./app"));
            assert_eq!(ran.stdout, "the region ran on device 0 of 1\n", "{flags}: {change}");
        }
    }
}

#[test]
fn the_table_of_regions_survives_start_stop_gc() {
    for linker in ["bfd", "lld", "mold"] {
        let case = left_host(&format!("--offload-arch=host -fuse-ld={linker} -Wl,--gc-sections,-z,start-stop-gc"));
        assert_eq!(case.sh("./app"), "the region ran on device 0 of 1\n", "{linker}");
    }
}

#[test]
fn a_wheel_survives_auditwheel() {
    let case = Case::new();
    case.kernels("k.o", &named("k", 7, "sm_80,x86-64"))
        .write("extra.c", "int extra(void) { return 1; }")
        .write("demo/demo-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1\n")
        .write(
            "demo/demo-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n",
        );
    case.sh(
        "export PYTHONPATH=$ROOT/.tools/wheel PATH=$ROOT/.tools/wheel/bin:$PATH; python=$ROOT/.tools/venv/bin/python
        mkdir demo/demo lib; cc -shared extra.c -o lib/libextra.so
        linker-wrapper cc -shared -fPIC -DNAME=k $P/caller.c k.o -Llib -Wl,--no-as-needed -lextra -o demo/demo/libk.so
        $python -m wheel pack demo; LD_LIBRARY_PATH=$PWD/lib $python -m auditwheel repair demo-1-*.whl
        rm -r lib; unzip wheelhouse/*.whl -d site; ls site/demo.libs/libextra-*; packager check site/demo/libk.so -d sm_80,cpu",
    );
    let ran = case
        .on(&Machine::of("sm_80"), r#"python3 -c 'import ctypes; print(ctypes.CDLL("site/demo/libk.so").k_value())'"#);
    assert_eq!((&*ran.stdout, &*ran.stderr, ran.events("launch").len()), ("7\n", "", 1));
}

/// Renames the owner of every note of ours, so that none is found.
fn lose_notes(case: &Case) {
    let mut program = case.read("app");
    let notes: Vec<_> = (0..program.len()).filter(|&at| program[at..].starts_with(b"\x01\0BUunibin\0")).collect();
    assert!(!notes.is_empty());
    notes.into_iter().for_each(|at| program[at + 4] = b'x');
    case.write("app", program);
}

#[test]
fn a_program_that_has_lost_its_device_code_says_so() {
    let case = left_host("--offload-arch=host");
    lose_notes(&case);
    let warned = case.fails(&Machine::bare(), "./app", &["warning", "app", "device code"]);
    assert_eq!((&*warned.stdout, warned.stderr.matches("warning").count()), ("the region ran on the host\n", 1));
    assert_eq!(case.fails(&Machine::bare(), "OMP_TARGET_OFFLOAD=mandatory ./app", &["device code"]).stdout, "");

    let case = linkers::parts();
    case.sh("linker-wrapper cc main.o ca.o cb.o a.o b.o -o app");
    lose_notes(&case);
    case.fails(&Machine::bare(), "./app", &["app", "device code"]);
}
