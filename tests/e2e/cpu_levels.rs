//! Regions on the CPU: an image for each level, true labels, and `cpu` beside `host`. Older CPUs are emulated by QEMU.

use unibin_tests::{Case, Machine};

fn built(flags: &str) -> Case {
    let case = Case::new();
    case.sh(&format!("linker-wrapper clang-19 $W -fopenmp {flags} $P/openmp/in_place.c -o app"));
    case
}

fn on_cpu(case: &Case, model: &str) -> String {
    case.passes(&Machine::bare(), &format!("qemu-x86_64 -cpu {model} ./app 2>/dev/null")).stdout
}

#[test]
fn cpu_has_every_level_and_copies_nothing() {
    let case = built("--offload-arch=cpu");
    assert_eq!(case.listed("app", "images", "target"), "x86-64 x86-64-v2 x86-64-v3 x86-64-v4");
    for (model, level) in [("qemu64", 1), ("Nehalem", 2), ("Haswell", 3)] {
        assert_eq!(on_cpu(&case, model), format!("level {level}, in place\n"));
    }
    assert!(case.passes(&Machine::of("cpu"), "./app").stdout.ends_with("on a copy\n"));
    case.fails(
        &Machine::bare(),
        "linker-wrapper clang-19 -fopenmp --offload-arch=cpu,host -c $P/openmp/in_place.c",
        &["both `cpu` and `host`"],
    );
}

#[test]
fn each_level_that_is_named_gets_an_image() {
    let case = built("--offload-arch=host,x86-64-v3,x86-64-v4");
    assert_eq!(case.listed("app", "images", "target"), "x86-64 x86-64-v3 x86-64-v4");
    assert_eq!([on_cpu(&case, "Nehalem"), on_cpu(&case, "Haswell")], ["level 1, on a copy\n", "level 3, on a copy\n"]);
}

#[test]
fn a_label_follows_from_what_was_compiled_and_check_knows_the_hosts_level() {
    for flags in ["-march=haswell", "-mavx2", "-march=x86-64-v3 -s", "-Xclang -target-feature -Xclang +avx2"] {
        let case = built(&format!("--offload-arch=sm_70,host {flags}"));
        assert!(case.listed("app", "images", "target").ends_with(" x86-64-v3"), "{flags}");
        case.sh("llvm-strip app");
        assert_eq!(case.list("app")["needs"]["cpu"], "x86-64-v3");
        let refusal = case.fails(&Machine::bare(), "packager check app --device x86-64-v2", &[]).stdout;
        assert!(refusal.contains("the host code of app needs x86-64-v3"), "{refusal}");
        assert!(case.sh("packager check app --device x86-64-v3,A100").contains("needs: an x86-64-v3 CPU, glibc 2."));
        case.write("old.json", r#"{"devices": [{"target": "sm_80"}, {"target": "x86-64-v2"}]}"#);
        case.fails(&Machine::bare(), "packager check app --device old.json >&2", &["needs x86-64-v3"]);
    }
}

#[test]
fn the_other_test_programs_give_the_same_answers_in_place() {
    let case = Case::new();
    case.sh("CC='linker-wrapper clang-19 -O2 -fopenmp --offload-arch=cpu'; $CC $P/openmp/teams.c -o teams; $CC $ROOT/examples/openmp/jacobi.c -lm -o jacobi");
    case.passes(&Machine::bare(), "./teams");
    assert!(case.sh("OMP_TARGET_OFFLOAD=mandatory ./jacobi").ends_with("correct\n"));
}

#[test]
fn teams_with_no_parallel_in_them_use_every_core() {
    let case = Case::new();
    case.write(
        "teams.c",
        "#include <omp.h>\n#include <stdio.h>\nint main(void) { int alone[64], nested[64], asked[64];
        #pragma omp target teams distribute thread_limit(128)
        for (int i = 0; i < 64; i++) alone[i] = omp_get_num_teams();
        #pragma omp target teams distribute parallel for nowait
        for (int i = 0; i < 64; i++) nested[i] = omp_get_num_threads();
        #pragma omp target teams distribute num_teams(1)
        for (int i = 0; i < 64; i++) asked[i] = omp_get_num_teams();
        #pragma omp taskwait
        printf(\"%d %d %d\", alone[63], nested[63], asked[63]); }",
    );
    let cores = std::thread::available_parallelism().unwrap().get().min(2);
    for flags in ["--offload-arch=cpu -O2 -s", "--offload-arch=cpu,gfx90a -g"] {
        case.sh(&format!("linker-wrapper clang-19 -fopenmp {flags} teams.c -o app"));
        let printed = case.sh("OMP_NUM_THREADS=2 ./app");
        assert_eq!(printed, format!("{cores} {cores} 1"), "{flags}");
    }
}

#[test]
fn flags_for_one_side_alone_count_for_that_side() {
    let x86 = "-Xopenmp-target=x86_64-pc-linux-gnu";
    for (flags, images, host) in [
        ("--offload-arch=x86-64 -Xarch_host -march=haswell", "x86-64", "x86-64-v3"),
        ("--offload-arch=cpu -Xarch_device -mavx2", "x86-64-v3 x86-64-v4", "x86-64"),
        (&format!("--offload-arch=host {x86} -mavx2"), "x86-64-v3", "x86-64"),
        (&format!("-fopenmp-targets=x86_64-pc-linux-gnu {x86} -march=haswell"), "x86-64-v3", "x86-64"),
    ] {
        let case = built(flags);
        assert_eq!(
            (&*case.listed("app", "images", "target"), &case.list("app")["needs"]["cpu"]),
            (images, &host.into()),
            "{flags}"
        );
    }
}

#[test]
fn a_pointer_into_a_declared_global_works_or_is_refused() {
    let case = Case::new();
    case.write(
        "global.c",
        "int items[8];\n#pragma omp declare target(items)\nint main(int argc, char **) { struct { int *p; } s = {items};
        if (argc > 1) {\n#pragma omp target enter data map(to: s, s.p[0:8])\n}
        #pragma omp target map(s, s.p[0:8])\ns.p[1] = 41, items[1]++;\n#pragma omp target update from(items)\nreturn items[1]; }",
    );
    case.sh("linker-wrapper clang-19 -std=c23 -fopenmp --offload-arch=cpu global.c -o app");
    case.passes(&Machine::bare(), "./app");
    case.fails(&Machine::bare(), "./app data", &["pointer into a `declare target` global", "UNIBIN_HOST_DEVICES=1"]);
    case.passes(&Machine::of("cpu"), "./app data");
}
