//! Code that comes in several forms: one name with two bodies, and one target with two versions.

use std::collections::BTreeSet;

use unibin_tests::{Case, Machine};

use crate::{GFX90A, left_host};

#[test]
fn each_file_runs_its_own_region_of_a_header() {
    let case = Case::new();
    case.write(
        "shared.h",
        "static inline int get(void) { int x = 0;\n#pragma omp target map(x)\nx = VALUE;\nreturn x; }",
    )
    .write("a.c", "#define VALUE 1\n#include \"shared.h\"\nint a(void) { return get(); }")
    .write("b.c", "#define VALUE 2\n#include \"shared.h\"\nint b(void) { return get(); }")
    .write(
        "main.c",
        "#include <stdio.h>\nint a(void), b(void);\nint main(void) { printf(\"%d %d\", a(), b()); return 42; }",
    );
    let prologue = "CC='linker-wrapper clang-19 -O2 -fPIC -fopenmp --offload-arch=sm_70,host'";
    case.sh(&format!("{prologue}; $CC -c a.c b.c; cc -c main.c; ar rc both.a a.o b.o; ar rcT thin.a a.o b.o; ld -r a.o b.o -o joined.o"));
    for link in [
        "$CC main.o a.c b.c",
        "$CC main.o both.a",
        "$CC -flto -fuse-ld=lld main.o a.c b.c",
        "$CC -shared b.o -o libb.so; $CC main.o a.o ./libb.so",
        "$ROOT/.tools/release-0.1/sdk/bin/$CC -shared b.c -o libb.so; $CC main.o a.o ./libb.so",
    ] {
        case.sh(&format!("{prologue}; {link} -o app"));
        for machine in [Machine::bare(), Machine::of("sm_80")] {
            assert_eq!(case.passes(&machine, "OMP_TARGET_OFFLOAD=mandatory ./app").stdout, "1 2", "{link}");
        }
    }
    case.fails(&Machine::bare(), &format!("{prologue}; $CC main.o thin.a -o app"), &["(a.o)", "(b.o)", "`get_l2`"]);
    case.fails(&Machine::bare(), &format!("{prologue}; $CC main.o joined.o -o app"), &["joined.o", "`get_l2`"]);
}

#[test]
fn the_driver_gets_the_newest_version_that_it_takes() {
    let case = Case::new();
    case.sh(
        "build() { packager compile $P/named.c -DNAME=k -DVALUE=$1 --arch $2 -o $1.unibin -- ${@:3}; }
        build 1 compute_70 --cuda-feature=+ptx63; build 2 compute_70; packager extract 2.unibin -o new; sed -i 's/^.version .*/.version 8.4/' new/*
        build 4 gfx90a -mcode-object-version=4; build 5 gfx90a -mcode-object-version=5
        packager pack 1.unibin new/* 4.unibin 5.unibin -o k.o; linker-wrapper cc $P/by_name.c k.o -o app 2>/dev/null",
    );
    let versions = |file| BTreeSet::from_iter(case.listed(file, "images", "version").split(' ').map(str::to_owned));
    assert_eq!(versions("app"), ["4", "5", "63", "84"].map(String::from).into());
    for (cuda, value) in [("12040", "2"), ("12020", "1")] {
        assert_eq!(case.passes(&Machine::of("sm_80").with("SIM_CUDA_VERSION", cuda), "./app k").stdout, value);
    }
    for (hip, value) in [("60200000", "5"), ("50221153", "4")] {
        assert_eq!(case.passes(&Machine::of(GFX90A).with("SIM_HIP_VERSION", hip), "./app k").stdout, value);
    }
    case.sh("packager check app --device A100@12.2,MI250X@5.2; packager prune k.o --keep A100,MI250X@5.2 -o kept.o");
    assert_eq!(versions("kept.o"), ["4", "63", "84"].map(String::from).into());
}

#[test]
fn regions_are_written_in_the_version_of_code_object_that_is_asked_for() {
    let case = left_host("--offload-arch=gfx90a");
    let refusal = case.fails(&Machine::bare(), "packager check app --device MI250X@5.2", &[]).stdout;
    assert!(refusal.contains("ROCm 5.3") && refusal.contains("-mcode-object-version=4"), "{refusal}");
    let case = left_host("--offload-arch=gfx90a -mcode-object-version=4");
    assert_eq!(case.listed("app", "images", "version"), "4");
    case.sh("packager check app --device MI250X@5.2");
}

#[test]
fn a_template_kernel_from_both_vendors_compilers_is_one_kernel() {
    let case = Case::new();
    case.write("k.cu", "template <class T> __attribute__((global)) void k(T *x) { *x = 1; }\ntemplate __attribute__((global)) void k<int>(int *);");
    case.write("main.c", "int main(void) { return 0; }").sh(
        "clang-19 -O2 --cuda-device-only -nogpuinc -nogpulib --offload-arch=sm_70 -S k.cu -o k.ptx
        clang-19 -O2 -xhip --cuda-device-only -nogpuinc -nogpulib --offload-arch=gfx90a,gfx906 k.cu -o k.hipfb
        packager pack k.ptx -o nvidia.o; packager pack k.hipfb -o amd.o; linker-wrapper cc main.c nvidia.o amd.o -o app",
    );
    assert_eq!(case.sh("packager check app --device A100,MI250X").matches(" ok\n").count(), 2);
}

#[test]
fn code_objects_of_version_3_are_read() {
    let case = Case::new();
    case.sh("packager compile $P/named.c -DNAME=k -DVALUE=1 --arch gfx906 -o k.unibin; packager extract k.unibin -o v4; mv v4/* k.hsaco");
    // Version 3 has the ABI version 1, single bits for the features, and no target in its metadata.
    let mut image = case.read("k.hsaco");
    let key = image.windows(13).position(|bytes| bytes == b"amdhsa.target").unwrap();
    (image[8], image[49], image[key]) = (1, 0x02, b'x');
    case.write("k.hsaco", image).sh("packager pack k.hsaco -o old.unibin; packager verify old.unibin");
    assert_eq!(
        ["version", "target"].map(|field| case.listed("old.unibin", "images", field)),
        ["3", "gfx906:sramecc+:xnack-"]
    );
    case.sh("packager check old.unibin --device MI50");
}
