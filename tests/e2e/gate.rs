//! What `packager check` approves runs there, and a typing slip loses nothing.

use unibin_format::{Bundle, Codec};
use unibin_tests::{Case, Machine};

use crate::{FEW, left_host, linkers, named};

#[track_caller]
fn refuses(case: &Case, arguments: &str, words: &[&str]) {
    case.fails(&Machine::bare(), &format!("packager check {arguments} >&2"), words);
}

#[test]
fn an_x86_program_is_refused_for_gpus_that_come_with_arm_cpus() {
    let case = left_host("--offload-arch=sm_70,cpu");
    for device in ["GH200", "'NVIDIA GB200'", "'Jetson AGX Orin'", "sm_87", "'DGX Spark'", "T4G"] {
        refuses(&case, &format!("app --device {device}"), &["app is built for x86-64", "Arm"]);
    }
    let approval = case.sh("packager check app --device H200,B200,T4");
    assert!(approval.contains("needs: glibc 2.") && approval.contains("libomp.so.5"), "{approval}");
}

#[test]
fn ptx_that_would_not_compile_is_refused() {
    let case = Case::new();
    case.kernels("k.o", &named("k", 1, "compute_70")).kernels("other.o", &named("other", 1, "sm_80"));
    case.sh(
        r"packager extract k.o -o images; cp images/* k.ptx; sed '1a // caf\xc3\xa9' k.ptx >accent.ptx
        sed 's/\bret;/retreat;/' k.ptx >wrong.ptx; sed '/^.address_size/q' k.ptx >cut.ptx
        for name in wrong cut; do packager pack $name.ptx -o $name.unibin; done; packager pack cut.ptx other.o -o mixed.unibin
        $ROOT/.tools/release-0.1/sdk/bin/packager pack accent.ptx -o accent.unibin; packager check k.o --device A100",
    );
    case.fails(&Machine::bare(), "packager pack accent.ptx -o none", &["accent.ptx", "line 2", "not ASCII"]);
    refuses(&case, "accent.unibin --device A100", &["not ASCII"]);
    refuses(&case, "wrong.unibin --device A100", &["ptxas refuses it: line"]);
    refuses(&case, "cut.unibin --device A100", &["cut short"]);
    refuses(&case, "mixed.unibin --device A100", &["cut short"]);
    assert!(case.sh("UNIBIN_PTXAS=/absent packager check k.o --device A100").contains("1 PTX image(s) were not tried"));
}

#[test]
fn a_damaged_image_is_refused() {
    let case = Case::new();
    case.kernels("k.o", &named("k", 1, "sm_80")).sh("packager pack k.o --compress none -o k.unibin");
    let mut bytes = case.read("k.unibin");
    assert_eq!(Bundle::parse(&bytes).unwrap().catalog.blocks[0].codec, Codec::None);
    let inside = bytes.len() - 100;
    bytes[inside] ^= 1;
    refuses(case.write("k.unibin", bytes), "k.unibin --device A100", &["k.unibin", "damaged"]);
}

#[test]
fn the_libraries_that_a_program_needs_are_judged_too() {
    let case = linkers::parts();
    case.kernels("b.o", &named("b", 2, "sm_80,x86-64")).write("empty.c", "int nothing;").sh(
        "mkdir 'a lib'; linker-wrapper cc -shared cb.o b.o -o 'a lib/libb.so'; L=(-L'a lib' -Wl,--no-as-needed,-rpath-link,'a lib')
        cc -shared empty.c \"${L[@]}\" -lb -o 'a lib/libmiddle.so'; cc -shared empty.c -Wl,--unresolved-symbols=ignore-all -o plain.so
        linker-wrapper cc main.o ca.o a.o \"${L[@]}\" -lmiddle -Wl,--copy-dt-needed-entries,--disable-new-dtags,-rpath,'$ORIGIN/a lib' -Wl,--unresolved-symbols=ignore-all -o app",
    );
    assert!(case.sh("packager check app --device A100").contains("a lib/libb.so"));
    refuses(&case, "app --device MI250X", &["run only on the host: `b`"]);
    case.sh("packager check app --device MI250X --no-libraries; mv 'a lib/libb.so' .");
    refuses(&case, "app --device A100", &["needs libb.so, which was not found"]);
    case.sh("packager check app libb.so --device A100; LD_LIBRARY_PATH=. packager check app --device A100");
}

#[test]
fn check_and_the_loader_give_the_same_advice_and_it_can_be_followed() {
    let case = left_host("--offload-arch=sm_80,gfx906");
    for (device, advice) in [
        ("sm_60", "rebuild with --offload-arch=sm_60"),
        ("gfx1201", "rebuild with --offload-arch=gfx1201"),
        ("gfx950", "clang 20"),
    ] {
        refuses(&case, &format!("app --device {device}"), &[advice]);
        case.fails(&Machine::of(device), "./app", &[advice]);
    }
    assert!(case.sh("packager check app --device B200").contains("clang 20"));
}

#[test]
fn a_slip_in_a_name_loses_nothing() {
    let case = Case::new();
    case.kernels("k.o", &named("k", 1, "sm_86,gfx90a,x86-64"));
    for (keep, words) in [
        ("sm_68", &["no such target as `sm_68`", "did you mean sm_86"][..]),
        ("sm_86,gfx90", &["gfx90", "did you mean gfx90a"]),
        ("sm_130", &["no such target"]),
        ("compute_80,cpu", &["no compute_80 image"]),
        ("T4", &["none of its GPU images", "sm_86"]),
        ("90a", &["ambiguous", "sm_90a, gfx90a"]),
    ] {
        case.fails(&Machine::bare(), &format!("packager prune k.o --keep {keep} -o none.o"), words);
    }
    refuses(&case, "k.o --device sm_68", &["did you mean sm_86"]);
    assert!(!case.path("none.o").exists());
    let pasted = "GPU 0: NVIDIA A10 (UUID: GPU-1)\r\n  MIG 1g.5gb     Device  0: (UUID: MIG-2)\n  Name:    gfx90a\n";
    for (keep, targets) in [("8.6,cpu", "sm_86 x86-64"), (pasted, "sm_86 gfx90a")] {
        case.sh(&format!("packager prune k.o --keep '{keep}' -o kept.o"));
        assert_eq!(case.listed("kept.o", "images", "target"), targets);
    }
}

#[test]
fn the_folder_of_a_killed_run_is_removed_by_the_next() {
    let case = Case::new();
    case.kernels("k.o", &named("k", 1, FEW)).write("cc", "#!/bin/sh\nkill -9 $PPID").sh("chmod +x cc");
    assert_eq!(case.try_on(&Machine::bare(), "linker-wrapper ./cc k.o -o app").status, 137);
    assert_ne!(case.sh("find . -name '.unibin-*'"), "");
    assert_eq!(case.sh("packager pack k.o -o again.o; find . -name '.unibin-*'"), "");
}

#[test]
fn code_that_the_loader_would_not_find_or_could_not_use_is_refused() {
    let case = left_host("--offload-arch=sm_70,cpu");
    case.sh("CC='linker-wrapper clang-19 -fopenmp -fPIC -DNAME=a -DVALUE=1'; $CC --offload-arch=sm_70 -shared $P/openmp/part.c -o gpu.so
        objcopy -R .note.unibin gpu.so lost.so; $ROOT/.tools/release-0.1/sdk/bin/$CC --offload-arch=host -shared $P/openmp/part.c -o old.so
        packager check gpu.so --device cpu; packager check old.so --device cpu; patchelf --set-rpath /$(printf 'x/%.0s' {1..200}) old.so");
    refuses(&case, "app gpu.so --device cpu", &["1 do not run at all"]);
    refuses(&case, "app lost.so --device A100", &["lost.so has lost the note"]);
    refuses(&case, "old.so --device cpu", &["old.so has the loader of release 0.1"]);
    refuses(&case, "app --device B200@12.2", &["needs 12.8 or newer"]);
    case.sh("packager prune app --keep 7.0+PTX -o kept");
    assert_eq!(case.listed("kept", "images", "kind"), "cubin ptx");
}
