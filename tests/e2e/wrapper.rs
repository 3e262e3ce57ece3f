//! The ways into the wrapper, its checks, and its behaviour when a link is none of its business.

use unibin_tests::{Case, Machine, tool};

use crate::linkers::{check, parts};
use crate::{FEW, named};

#[test]
fn every_way_in_gives_one_table() {
    let case = parts();
    case.write("main.f90", "program p\ninterface\ninteger(4) function a() bind(c, name='a_value')\nend\n\
        integer(4) function b() bind(c, name='b_value')\nend\nend interface\ni = 10 * a() + b()\nwrite(*, '(i2)', advance='no') i\ncall exit(42)\nend\n");
    case.sh(
        "packager extract a.o -o x; cp x/*.cubin 'A 1.CUBIN'; cp x/*.hsaco a.hsaco; packager pack x/*.so -o a.unibin",
    );
    let raw = "'A 1.CUBIN' a.hsaco a.unibin b.o";
    let own_line =
        "$(cc -### main.o ca.o cb.o a.o b.o -o app 2>&1 | grep collect2 | tr -d '\"' | sed 's/.*--build-id//')";
    for script in [
        "linker-wrapper gcc $O -o app".into(),
        "linker-wrapper g++ $O -o app".into(),
        "linker-wrapper clang-19 $O -o app".into(),
        "linker-wrapper gfortran main.f90 ca.o cb.o a.o b.o -o app".into(),
        "linker-wrapper env cc $O -o app".into(),
        "linker-wrapper cc ca.o cb.o a.o b.o -o app -x c - <main.c".into(),
        "linker-wrapper -m64 $O -o app".into(),
        "linker-wrapper cc $O; mv a.out app".into(),
        format!("linker-wrapper ld {own_line}"),
        "clang-19 --ld-path=$SDK/bin/linker-wrapper $O -o app".into(),
        "clang-19 --ld-path=$SDK/bin/linker-wrapper -Wl,--unibin-linker=ld.lld $O -o app; grep -q 'Linker: .*LLD' app"
            .into(),
        "gcc -B$SDK/libexec/unibin $O -o app".into(),
        "gcc -B$SDK/libexec/unibin -fuse-ld=mold $O -o app; readelf -p.comment app | grep -q mold".into(),
        "clang-19 -B$SDK/libexec/unibin -fuse-ld=gold $O -o app; readelf -n app | grep -c gold".into(),
        "linker-wrapper gcc -B$SDK/libexec/unibin $O -o app".into(),
        format!("linker-wrapper cc main.o ca.o cb.o {raw} -o app"),
        format!("gcc -B$SDK/libexec/unibin main.o ca.o cb.o {raw} -o app"),
        format!("linker-wrapper ld -r {raw} -o raw.o; linker-wrapper cc main.o ca.o cb.o raw.o -o app"),
        "linker-wrapper cc $O -L$SDK/lib -lunibin -Wl,-rpath,$SDK/lib -o app; readelf -d app | grep -c libunibin.so.1"
            .into(),
    ] {
        check(&case, &format!("O='main.o ca.o cb.o a.o b.o'; {script}"), "app", "a b");
    }
}

#[test]
fn a_link_with_no_device_code_passes_through() {
    let case = parts();
    case.write("plain.c", "#include <stdio.h>\nint main(void) { return !tmpnam(0); }")
        .write("broken.c", "int f(void); int main(void) { return f(); }");
    case.write("dies", "#!/bin/sh\necho out; echo err >&2; echo out; kill -SEGV $$")
        .write("three", "#!/bin/sh\nexit 3");
    case.sh("echo text >data.ptx; chmod +x dies three; cc -c plain.c broken.c; ar rcs unused.a a.o");
    for command in [
        "cc plain.o -o out",
        "cc plain.o unused.a -o out",
        "cc -static plain.o unused.a -o out",
        "cc -fno-use-linker-plugin -v plain.o -Wl,-t,-Map=/dev/stdout -o out",
        "cc broken.o -o out",
        "cc -c plain.c -o out",
        "cc -r plain.o broken.c -Wl,-z,muldefs -o out",
        "cc --version",
        "cc -v",
        "cc -Wl,--version -fno-use-linker-plugin",
        "ld --version",
        "ld -v",
        "ld -r -b binary data.ptx -oout",
        "./three",
        "./dies 2>&1",
    ] {
        let run = |prefix| {
            let ran = case.try_on(&Machine::bare(), &format!("rm -f out; ulimit -c 0; exec {prefix} {command}"));
            (ran, case.sh("ls -A; [ ! -e out ] || sha256sum out"))
        };
        assert_eq!(run("linker-wrapper"), run(""), "{command}");
    }
    assert_eq!(case.sh("$SDK/libexec/unibin/ld --version"), case.sh("ld --version"));
    let on_terminal =
        |prefix| case.sh(&format!("TERM=xterm script -qc '{prefix} clang-19 -fuse-ld=lld broken.o' /dev/null || true"));
    assert!(on_terminal("").contains("\x1b[") && on_terminal("linker-wrapper") == on_terminal(""));
}

#[test]
fn only_inline_kernels_may_repeat() {
    let case = Case::new();
    let inline = |value, more: &str| format!("{} -DINLINE {more}", named("k", value, FEW));
    case.kernels("one.o", &inline(5, ""))
        .kernels("two.o", &inline(5, "-O0"))
        .kernels("long.o", &inline(5, "-DTYPE=long"));
    case.kernels("strong.o", &named("k", 5, FEW))
        .sh("cc -c $P/by_name.c; linker-wrapper cc by_name.o one.o two.o -o app");
    assert_eq!(case.passes(&Machine::of("gfx90a"), "./app k").stdout, "5");
    let link = |other| format!("linker-wrapper cc by_name.o one.o {other} -o app");
    case.fails(
        &Machine::bare(),
        &link("long.o"),
        &["disagree on the parameters", "one.o ", "(8@0, 4@8)", "long.o ", "(8@0, 8@8)"],
    );
    case.fails(&Machine::bare(), &link("strong.o"), &["defined twice", "one.o", "strong.o"]);
    assert_eq!(case.passes(&Machine::bare(), "./app k").stdout, "5", "the earlier output is still there");
    case.fails(
        &Machine::bare(),
        "cc -c -DNAME=misspelt $P/caller.c; linker-wrapper cc by_name.o caller.o one.o -o x",
        &["unibin_kernel_misspelt"],
    );
}

#[test]
fn missing_targets_are_a_warning_and_the_report_shows_all() {
    let case = parts();
    case.kernels("b.o", &named("b", 2, "x86-64"));
    let ran =
        case.on(&Machine::bare(), "linker-wrapper --unibin-report cc main.o ca.o cb.o a.o b.o -o app | tr -s ' '");
    assert!(
        ran.stderr.starts_with(
            "linker-wrapper: warning: kernel `b` has no image for sm_80, gfx90a, which other kernels have\n"
        )
    );
    let rows: Vec<_> =
        ran.stdout.lines().map(|line| line.splitn(3, ' ').take(2).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows, ["KERNEL TARGET", "a sm_80", "a gfx90a", "a x86-64", "b x86-64", "2 kernels"]);
    assert_eq!(ran.stdout.matches(" kB").count() + ran.stdout.matches(" B").count(), 9);
}

#[test]
fn a_linkers_depfile_names_no_scratch_file() {
    let case = parts();
    for linker in ["bfd", "lld", "mold"] {
        let link =
            format!("linker-wrapper cc -fuse-ld={linker} main.o ca.o cb.o a.o b.o -Wl,--dependency-file=app.d -o app");
        let rule = case.sh(&format!("{link}; cat app.d"));
        assert!(rule.starts_with("app:") && rule.contains("b.o") && !rule.contains(".unibin-"), "{rule}");
    }
}

#[test]
fn an_interrupted_link_leaves_nothing() {
    let case = parts();
    // The first link succeeds; the second, which has the merged object, sends the signal and waits for it to come back.
    case.write("slow-cc", "#!/bin/sh\ncc \"$@\"\ncase $1 in *merged.o) kill -$SIGNAL $PPID; exec sleep 60;; esac");
    let before = case.sh("chmod +x slow-cc; ls -A");
    for (signal, number) in [("TERM", 15), ("HUP", 1)] {
        let script = format!(
            "SIGNAL={signal} exec env --default-signal linker-wrapper ./slow-cc main.o ca.o cb.o a.o b.o -o app"
        );
        assert_eq!((case.try_on(&Machine::bare(), &script).status, case.sh("ls -A")), (128 + number, before.clone()));
    }
    case.fails(&Machine::bare(), "linker-wrapper cc main.o ca.o a.o b.o -o app", &["b_value"]);
    // This one is first tried as it is given, and its linker outlives the driver.
    case.write("slow-cc", "#!/bin/sh\ncc \"$@\"\n(kill -TERM $PPID; sleep 60; touch late) & wait");
    let ran = case.try_on(
        &Machine::bare(),
        "exec env --default-signal linker-wrapper ./slow-cc -shared -L. -l:ca.o -l:a.o -o lib.so",
    );
    assert_eq!(ran.status, 128 + 15);
    assert_eq!(case.sh("ls -A"), before);
}

#[test]
fn programs_link_against_and_run_on_glibc_2_28() {
    let case = Case::new();
    case.kernels("k.o", "$P/features.c --arch x86-64");
    let sysroot = format!("S='{}'", tool("conda/x86_64-conda-linux-gnu/sysroot").display());
    case.sh(&format!(
        "{sysroot}; linker-wrapper cc $W --sysroot=$S -B$S/usr/lib64 -L$S/usr/lib64 $P/features_main.c k.o -lm -o app"
    ));
    let needs = &case.list("app")["needs"];
    assert!(needs["glibc"] == "2.28" && needs["libraries"].to_string().contains("libpthread.so.0"), "{needs}");
    case.passes(&Machine::bare(), &format!("{sysroot}; $S/lib64/ld-linux-x86-64.so.2 --library-path $S/lib64 ./app"));

    let newest = "objdump -T $1 | grep -o 'GLIBC_[0-9.]*' | sort -uV | tail -1";
    let script = format!(
        "newest() {{ {newest}; }}; linker-wrapper cc $P/by_name.c k.o -o app; echo 'int main() {{}}' | cc -xc -; newest app; newest a.out"
    );
    let versions = case.sh(&script);
    assert_eq!(versions.lines().next(), versions.lines().nth(1), "an empty program built here needs as much");
}

#[test]
fn a_damaged_object_is_neither_linked_nor_packed() {
    let case = parts();
    let mut bytes = case.read("b.o");
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0xff;
    case.write("b.o", bytes);
    for command in ["linker-wrapper cc main.o ca.o cb.o a.o b.o -o out", "packager pack b.o -o out"] {
        case.fails(&Machine::bare(), command, &["error: b.o: the ", " image is damaged"]);
        assert!(!case.path("out").exists());
    }
}

#[test]
fn a_map_may_go_to_any_descriptor() {
    let case = crate::linkers::parts();
    for path in ["/dev/fd/3", "/proc/self/fd/3"] {
        case.sh(&format!(
            "linker-wrapper cc main.o ca.o cb.o a.o b.o -Wl,-Map={path} -o app 3>map; grep -q a_value map"
        ));
        case.passes(&Machine::bare(), "./app");
    }
}
