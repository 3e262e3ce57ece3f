//! What device code may call: C's libraries, and the parts of OpenMP that LLVM's device library lacks.

use unibin_tests::{Case, Machine};

use crate::{GFX90A, clang_22};

const PRINTED: &str = "first\nword wo  1.50 1099511627776   7% c 0xff\nplain\nlast\n";
const DEVICES: [&str; 3] = ["sm_80", GFX90A, "cpu"];

/// Builds `conforming.c` with `compiler`, and runs it on each kind of device.
fn conforms(compiler: &str) {
    let case = Case::new();
    let build = format!(
        "linker-wrapper {compiler} -Wall -Wextra -Werror -fopenmp -fopenmp-version=51 --offload-arch=sm_70,gfx90a,host \
         $P/openmp/conforming.c -lm -o app"
    );
    assert!(case.on(&Machine::bare(), &build).stderr.contains("a region that takes a lock has one thread"));
    for device in DEVICES {
        let machine = Machine::of(device).with("OMP_TARGET_OFFLOAD", "mandatory");
        assert_eq!(case.passes(&machine, "./app").stdout, PRINTED, "on {device}");
        let failed = case.try_on(&machine, "FAIL=1 ./app output");
        let is_told = failed.stderr.contains("conforming.c:") && failed.stderr.contains("!fails");
        assert!(is_told && failed.status != 42 && !failed.stdout.contains("last"), "{failed:?}");
    }
}

#[test]
fn conforming_code_runs_under_a_distributions_hardening_flags() {
    conforms(
        "clang-19 -O2 -g -D_FORTIFY_SOURCE=3 -fstack-protector-strong -fstack-clash-protection -fcf-protection \
         -fexceptions -fasynchronous-unwind-tables -mno-omit-leaf-frame-pointer -m64 -mtune=generic -Wl,-z,relro,-z,now",
    );
}

#[test]
fn conforming_code_runs_with_its_maths_as_intrinsics() {
    conforms("clang-19 -O3 -fno-math-errno -DPREFIX=__builtin_");
}

#[test]
fn conforming_code_runs_with_clang_22() {
    conforms(&format!("{} -O2 -fno-math-errno -DPREFIX=__builtin_", clang_22()));
}

#[test]
fn kernels_of_our_own_have_the_same_library() {
    for (clang, flags) in [("clang-19".into(), ""), (unibin_tests::tool("clang22/bin/clang-22"), "-DPREFIX=__builtin_")]
    {
        let case = Case::new();
        case.sh(&format!(
            "cp $P/library_kernels.cpp more.cpp
            UNIBIN_CLANG='{}' packager compile $P/library_kernels.c more.cpp --arch compute_70,gfx90a,x86-64 -o k.o -- $W {flags}
            linker-wrapper clang-19 $W $P/library_main.c k.o -lm -o app",
            clang.display()
        ));
        for device in DEVICES {
            assert_eq!(case.passes(&Machine::of(device), "./app").stdout, "0.260 0.544 1.346 6 4\n", "on {device}");
            let failed = case.try_on(&Machine::of(device), "./app fail");
            assert!(failed.status != 42 && failed.stderr.contains("v[0] > 0"), "{failed:?}");
        }
    }
}

#[test]
fn a_call_into_a_shared_library_runs_on_the_cpu_and_is_explained_for_a_gpu() {
    let case = Case::new();
    case.write(
        "far.c",
        "#pragma omp declare target\nint far(int x) { return x + 41; }\n#pragma omp end declare target",
    );
    case.write(
        "main.c",
        "int far(int);\nint main(int x, char **v) {\n#pragma omp target map(x)\nx = far(x);\nreturn x; }",
    );
    let build = |arch: &str| {
        format!(
            "CC='linker-wrapper clang-19 -fopenmp --offload-arch={arch}'
            $CC -shared -fPIC far.c -o libfar.so; $CC main.c ./libfar.so -o app"
        )
    };
    case.sh(&build("cpu"));
    case.passes(&Machine::bare(), "./app");
    for arch in ["sm_70", "gfx90a"] {
        case.fails(
            &Machine::bare(),
            &build(arch),
            &["`far`", "libfar.so, and a GPU cannot call into a shared library"],
        );
    }
}

#[test]
fn a_variable_that_clang_shares_by_mistake_is_warned_of() {
    let case = Case::new();
    let body = "int own = 1;\n#pragma omp allocate(own) allocator(omp_default_mem_alloc)\n";
    case.write("a.c", format!("#include <omp.h>\nint main(void) {{\n#pragma omp target parallel\n{{ {body} }} }}"));
    let ran = case.on(&Machine::bare(), &format!("linker-wrapper {} -fopenmp --offload-arch=sm_70 a.c", clang_22()));
    assert!(ran.stderr.contains("clang makes one `own` for all threads"), "{ran:?}");
}

#[test]
fn a_reduction_of_which_clang_would_lose_bytes_is_refused() {
    let case = Case::new();
    case.write(
        "a.c",
        "struct pair { char x, y; };\n#pragma omp declare reduction(+: struct pair: omp_out.y += omp_in.y)
        int main(void) { TYPE a LENGTH = {0}; char b = 0;\n#pragma omp target parallel for reduction(+: a, b)
        for (int i = 0; i < 9; i++) ++*(char *)&a, b++;\nreturn *(char *)&a + b; }",
    );
    let arrays = [("char", "[5]"), ("short", "[301]"), ("char", "[2]"), ("char", "[1]"), ("short", "[1]")];
    for (compiler, flags) in [
        ("clang-19".into(), "-O0 --offload-arch=sm_70"),
        ("clang-19".into(), "-O2 -g --offload-arch=gfx90a"),
        (clang_22(), "-O2 --offload-arch=sm_70"),
    ] {
        for (kind, length) in arrays.into_iter().chain([("_Float16", ""), ("struct pair", "")]) {
            let build = format!("linker-wrapper {compiler} -fopenmp {flags} '-DTYPE={kind}' '-DLENGTH={length}' a.c");
            case.fails(&Machine::bare(), &build, &["a multiple of 4 bytes"]);
        }
    }
}

#[test]
fn small_integers_and_loosely_aligned_arrays_are_reduced() {
    let case = Case::new();
    case.write(
        "a.c",
        "int main(void) { char bytes[8] = {0}, byte = 0; short shorts[6] = {0}, half = 0; int ints[3] = {0}; _Bool any = 0;
        #pragma omp target parallel for reduction(+: byte, bytes, half, shorts, ints) reduction(||: any)
        for (int i = 0; i < 96; i++) byte++, bytes[i % 8]++, half++, shorts[i % 6]++, ints[i % 3]++, any = any || i == 70;
        return byte == 96 && bytes[7] == 12 && half == 96 && shorts[5] == 16 && ints[2] == 32 && any ? 42 : 1; }",
    );
    for level in ["-O0", "-O2"] {
        case.sh(&format!("linker-wrapper clang-19 -fopenmp {level} --offload-arch=sm_70,gfx90a a.c -o app"));
        for device in ["sm_80", GFX90A] {
            case.passes(&Machine::of(device).with("OMP_TARGET_OFFLOAD", "mandatory"), "./app");
        }
    }
}

#[test]
fn assumptions_reach_the_library_if_every_file_makes_them() {
    let case = Case::new();
    let function = |name: &str| {
        format!(
            "__attribute__((noinline)) static void step(int *x) {{\n#pragma omp parallel\n++*x; }}\n\
             void {name}(int *x, int n) {{\n#pragma omp target teams distribute parallel for map(x[:n])\n\
             for (int i = 0; i < n; i++) step(x + i); }}"
        )
    };
    case.write("a.c", function("a")).write("b.c", function("b"));
    let lines = |flags_of_b: &str| {
        let count = case.sh(&format!(
            "CC='linker-wrapper clang-19 -O2 -fPIC -fopenmp --offload-arch=sm_70'; A='-fopenmp-assume-no-thread-state'
            $CC $A -c a.c; $CC {flags_of_b} -c b.c; $CC -shared a.o b.o -o lib.so
            rm -rf out; wc -l <\"$(packager extract lib.so --arch ptx -o out)\""
        ));
        count.trim().parse::<u32>().unwrap()
    };
    let (both, one) = (lines("$A"), lines(""));
    assert!(both * 5 < one * 4, "{both} and {one} lines of PTX");
}
