//! Building programs with `#pragma omp target`.

use unibin_tests::{Case, Machine};

const PROLOGUE: &str = "CC='linker-wrapper clang-19 -fopenmp'
    part() { cp $P/openmp/part.c $1.c; $CC $W -fPIC -ffunction-sections -DNAME=$1 -DVALUE=$2 -c $1.c ${@:3}; }";

/// A case whose `main.o` has no device code, and prints `a(0)` and `b(0)`.
fn with_main() -> Case {
    let case = Case::new();
    case.write("main.c", "#include <stdio.h>\nint a(int), b(int);\nint main(void) { int first = a(0); printf(\"%d %d\", first, b(0)); return 42; }");
    case.sh("cc -c main.c");
    case
}

fn sh(case: &Case, script: &str) -> String {
    case.on(&Machine::bare(), &format!("{PROLOGUE}; {script}")).stderr
}

/// The globals in `file`, which tell whose device code it has.
fn globals(case: &Case, file: &str) -> String {
    case.listed(file, "entries", "name").split(' ').filter(|name| name.ends_with("_value")).collect()
}

#[test]
fn every_promised_target_builds_however_it_is_named() {
    let case = with_main();
    let old = "-fopenmp-targets=nvptx64-nvidia-cuda,amdgcn-amd-amdhsa -Xopenmp-target=nvptx64-nvidia-cuda -march=sm_60 \
        -Xopenmp-target=amdgcn-amd-amdhsa -march=gfx906";
    case.write("both.c", "#include <math.h>\nint b(int x) { return x; }\nint a(int x) {\n#pragma omp target map(x)\nx = 10 * cos(x) + pow(x, 1.5);\nreturn x; }");
    for (flags, targets) in [
        ("-O2 --offload-arch=sm_70,sm_80,gfx906,gfx90a", "sm_70 sm_80 sm_70 sm_80 gfx906 gfx90a"),
        (
            "-O0 -g --offload-arch=sm_37 --offload-arch=sm_90,gfx90a:xnack+ -fopenmp-targets=x86_64-pc-linux-gnu",
            "sm_37 sm_90 sm_37 sm_90 gfx90a:xnack+ x86-64",
        ),
        (&format!("-O1 {old}"), "sm_60 sm_60 gfx906"),
    ] {
        assert_eq!(sh(&case, &format!("$CC -Werror {flags} main.o both.c -lm -o app")), "");
        assert_eq!(case.listed("app", "images", "target").replace("compute_", "sm_"), targets);
        assert_eq!(case.passes(&Machine::bare(), "./app").stdout, "10 0");
    }
    assert_eq!(case.sh("find . -name '.unibin-*'"), "");
}

#[test]
fn archives_give_the_device_code_that_is_needed_with_every_linker() {
    let case = with_main();
    sh(&case, "H=--offload-arch=host; part a 1 $H -DHELPER=helper; part b 2 $H; part unused 3 $H; part helper 20 $H -DONLY_DEVICE
        mkdir 'a dir' x; cp b.o x/a.o; ar qc 'a dir/libk.a' unused.o a.o x/a.o; ar rc 'a dir/libh.a' helper.o
        ar rcT thin.a unused.o a.o b.o helper.o; echo 'GROUP(-lk -lh)' >libscript.so; $CC $H -r a.o b.o -o ab.o");
    for linker in ["bfd", "gold", "lld", "mold"] {
        for (inputs, expected) in [
            ("--offload-arch=host -lk -lh -Wl,--gc-sections -s", "a_valueb_value"),
            ("-L. -lscript -no-pie", "a_valueb_value"),
            ("--offload-arch=host -Wl,--whole-archive thin.a -Wl,--no-whole-archive", "a_valueb_valueunused_value"),
        ] {
            let script = format!("$CC -fuse-ld={linker} main.o -L'a dir' {inputs} -o app");
            assert_eq!(sh(&case, &script), "", "{script}");
            assert_eq!(case.passes(&Machine::bare(), "./app").stdout, "21 2", "{script}");
            assert_eq!(globals(&case, "app"), expected, "{script}");
        }
    }
    sh(&case, "$CC main.o ab.o helper.o -o app");
    assert_eq!(case.passes(&Machine::bare(), "./app").stdout, "21 2");
}

#[test]
fn gpu_code_links_across_objects_and_archives_and_with_lto() {
    let case = with_main();
    sh(&case, "G=--offload-arch=sm_70,gfx90a; part a 1 $G -DHELPER=helper -flto; part b 2 $G; part unused 3 $G; part helper 20 $G -DONLY_DEVICE
        llvm-ar rc libk.a unused.o helper.o a.o b.o; $CC $G -flto -fuse-ld=lld main.o libk.a -o app");
    for device in ["sm_80", "gfx90a"] {
        assert_eq!(case.passes(&Machine::of(device), "./app").stdout, "21 2");
    }
    assert_eq!(case.passes(&Machine::bare(), "./app").stdout, "1001 1002");
    assert_eq!(globals(&case, "app"), "a_valueb_value");
}

#[test]
fn cubins_from_a_plain_clang_are_linked_by_nvlink() {
    let case = with_main();
    let script = format!(
        "{PROLOGUE}; CUDA=~/.local/share/unibin/cu11/nvidia/cuda_nvcc; G=--offload-arch=sm_80
        CC='clang-19 -fopenmp' LIBRARY_PATH=/usr/lib/llvm-19/lib part a 1 $G -DHELPER=helper --cuda-path=$CUDA --cuda-feature=+ptx70 -Wno-unknown-cuda-version
        part b 2 $G; part helper 20 $G -DONLY_DEVICE; UNIBIN_PTXAS=$CUDA/bin/ptxas $CC main.o a.o b.o helper.o -o app"
    );
    case.fails(
        &Machine::bare(),
        &format!("PATH=$SDK/bin:/usr/bin; {script}"),
        &["no nvlink that knows sm_80", "-foffload-lto"],
    );
    sh(&case, "PATH=$PATH:$ROOT/.tools/cuda13/nvidia/cu13/bin; $CC main.o a.o b.o helper.o -o app");
    assert_eq!((&*case.listed("app", "images", "target"), &*globals(&case, "app")), ("sm_80", "a_valueb_value"));
}

#[test]
fn shared_libraries_load_and_unload_and_leave_nothing_behind() {
    let case = with_main();
    sh(&case, "G=--offload-arch=sm_70,gfx90a,host; part a 1 $G; part b 2 $G; $CC $G -shared a.o -o liba.so; $CC -shared b.o -o libb.so
        cc main.o ./liba.so ./libb.so -o app; $CC $W $P/openmp/reload.c -o reload");
    for machine in [Machine::bare(), Machine::of("sm_80"), Machine::of("gfx90a")] {
        assert_eq!(case.passes(&machine, "./app").stdout, "1 2");
        let growth: i64 =
            case.passes(&machine, "GLIBC_TUNABLES=glibc.malloc.tcache_count=0 ./reload").stdout.trim().parse().unwrap();
        assert!(growth < 180 * 16, "{growth} bytes in 180 rounds");
    }
}

#[test]
fn cpu_code_calls_the_programs_libraries_and_is_constructed_once() {
    let case = Case::new();
    case.write("lib/help.c", "int help(void) { return 42; }").write(
        "main.cpp",
        "#include <cstdio>\n#pragma omp declare target\nextern \"C\" int help();
        struct Loud { Loud() { std::puts(\"made\"); } } loud;\n#pragma omp end declare target
        int main() { int x[8];\n#pragma omp parallel for num_threads(8)\nfor (int i = 0; i < 8; i++)
        #pragma omp target map(x[i:1])\nx[i] = help();\nreturn x[7]; }",
    );
    case.sh("cc -shared lib/help.c -o lib/libhelp.so
        linker-wrapper clang++-19 -fopenmp --offload-arch=host main.cpp lib/libhelp.so /usr/lib/llvm-19/lib/libomptarget.so -o app");
    for _ in 0..5 {
        // Once for the host, and once for the device.
        assert_eq!(case.passes(&Machine::bare(), "OMP_TARGET_OFFLOAD=mandatory ./app").stdout, "made\nmade\n");
    }
}

#[test]
fn regions_and_unibin_kernels_share_one_table() {
    let case = Case::new();
    case.kernels("k.o", &crate::named("k", 7, "x86-64")).write(
        "main.c",
        "#include <unibin.h>\nUNIBIN_DECLARE_KERNEL(k);\nint main(void) { int x = 0;\n#pragma omp target data map(x)\n{
        int zero = 0; UNIBIN_CHECK(UNIBIN_LAUNCH(k, 1, UNIBIN_PRESENT(&x, 1), UNIBIN_VALUE(zero)));\n#pragma omp target map(x)\nx *= 6;\nif (x) exit(1); } return x; }",
    );
    let report = case.sh("linker-wrapper clang-19 -fopenmp --offload-arch=host --unibin-report main.c k.o -o app");
    assert!(report.contains("2 kernels in 2 images"), "{report}");
    case.passes(&Machine::bare(), "./app");
}

#[test]
fn what_cannot_be_linked_is_named() {
    let case = with_main();
    sh(&case, "part a 1 --offload-arch=sm_70,host; part b 2 --offload-arch=sm_80,gfx906; mv b.o gpu.o; part b 2 --offload-arch=gfx906
        part c 3 --offload-arch=sm_70 -DHELPER=absent; part d 4 --offload-arch=host -DHELPER=absent");
    let warnings = sh(&case, "$CC main.o a.o gpu.o -o app; cp app old");
    assert!(warnings.contains("gfx906 is left out, since a.o") && warnings.contains("x86-64 is left out, since gpu.o"));
    assert_eq!(case.passes(&Machine::of("sm_90"), "./app").stdout, "1 2");

    let mut object = case.read("a.o");
    let record = object.windows(8).position(|bytes| bytes == b"\x10\xff\x10\xad\x01\0\0\0").unwrap();
    object[record + 4] = 7;
    case.write("later.o", object);
    for (script, words) in [
        ("$CC main.o a.o b.o", &["no architecture in common", "a.o  sm_70, x86-64", "b.o  gfx906"][..]),
        ("$CC -shared c.o", &["sm_70", "absent", "declare target"]),
        ("$CC -shared d.o", &["x86-64", "d.o", "absent", "declare target"]),
        ("$CC -shared later.o", &["later.o", "version 7"]),
        ("UNIBIN_PTXAS=/absent $CC -shared a.o", &["no ptxas that knows sm_70", "pip install"]),
    ] {
        case.fails(&Machine::bare(), &format!("{PROLOGUE}; {script} -o app"), words);
        assert_eq!(case.read("app"), case.read("old"));
    }
}

#[test]
fn an_update_whose_step_clang_gets_wrong_is_warned_of() {
    let case = Case::new();
    let sections = [
        "b[1:2:3]",
        "n, \\\r\n a[1:2:3][0:2]",
        "a[0:2:3][0:2]",
        "b[1:2]) // was (b[1:2:3]",
        "b[n ? 1 : 2 : 3]",
        "b[0:2:1]",
    ];
    let updates = String::from_iter(sections.map(|section| format!(" # pragma omp target update to({section})\r\n")));
    case.write("my file.c", format!("\u{feff}int a[8][4], b[9], n; void f(void) {{\r\n{updates}}}"));
    for (compiler, lines) in [("clang-19", "2 3 5"), (&crate::clang_22(), "3"), ("clang-19 -w", "")] {
        let said = case.sh(&format!("linker-wrapper {compiler} -fopenmp --offload-arch=host -c 'my file.c' 2>&1"));
        let warnings = said.lines().filter(|line| line.contains("may copy the wrong elements"));
        assert_eq!(Vec::from_iter(warnings.filter_map(|line| line.split(':').nth(1))).join(" "), lines, "{said}");
    }
}
