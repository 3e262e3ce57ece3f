//! The two code paths, threads, forks and faults. The scenes are in `programs/data.c` and `programs/process.c`.

use unibin_tests::{Case, Machine, tool};

use crate::{EXECUTED, FEW, GFX90A, app};

fn program(name: &str) -> Case {
    app(&format!("$P/{name}.c"), &format!("$P/basic.c --arch {FEW},gfx906,gfx942"))
}

#[test]
fn the_rules_for_data_hold_on_every_kind_of_device() {
    let case = program("data");
    let scenes = [
        "portable",
        "mistakes",
        "omp_counts",
        "omp_routines",
        "omp_depend",
        "acc_counts",
        "acc_routines",
        "acc_queues",
        "globals",
    ];
    for devices in ["sm_80,gfx90a", "gfx90a,gfx90a", "gfx906,gfx942", "sm_80,sm_80", "cpu,cpu"] {
        for (scene, model) in scenes.into_iter().flat_map(|scene| [(scene, "omp"), (scene, "acc")]) {
            let ran = case
                .passes(&Machine::of(devices), &format!("UNIBIN_DEVICE_DEBUG=3 ./app {scene} --offload-model={model}"));
            assert!(ran.left_nothing_on(2), "{scene} leaks on {devices}: {}", ran.log);
        }
    }
    case.passes(&Machine::of("sm_80,gfx90a,gfx90a"), "./app acc_between");
    case.fails(&Machine::bare(), "UNIBIN_DEVICE_DEBUG=yes ./app none || exit $(($? - 1))", &["UNIBIN_DEVICE_DEBUG is"]);
}

#[test]
fn the_macros_take_what_is_right_and_refuse_what_is_not() {
    let case = Case::new();
    let kernels = "#include <unibin/kernel.h>\ntypedef int64_t team; typedef struct { int x[2]; } buffer;
        UNIBIN_GLOBAL int64_t seen;\n__attribute__((noinline)) UNIBIN_KERNEL(none) {}
        UNIBIN_KERNEL(wide, (const team, t), (buffer, b), (int64_t *, out)) { *out = t + b.x[1] + seen; }";
    let main = "#include <unibin/acc.h>\n#include <unibin/omp.h>\n#define NAME wide
        UNIBIN_DECLARE_KERNEL(NAME); UNIBIN_DECLARE_KERNEL(none);
        int main(void) { int64_t t = 1ll << 32, seen = 20, out[2]; int b[] = {0, 1};
        UNIBIN_CHECK(UNIBIN_LAUNCH(none, 1, ));
        UNIBIN_CHECK(unibin_write_global(UNIBIN_DEFAULT, \"seen\", 0, &seen, 8));
        #define ARGS(i) UNIBIN_ARGS(UNIBIN_VALUE(t), UNIBIN_VALUE(b), UNIBIN_OUT(out + i, 1))
        UNIBIN_CHECK(unibin_omp_target(UNIBIN_DEFAULT, UNIBIN_KERNEL_OF(NAME), NULL, ARGS(0)));
        UNIBIN_CHECK(unibin_acc_parallel(UNIBIN_DEFAULT, UNIBIN_ACC_SYNC, UNIBIN_KERNEL_OF(NAME), NULL, ARGS(1)));
        return out[0] > t ? (int)(out[0] + out[1] - 2 * t) : 1; }\n";
    for (extension, compilers) in [("c", "gcc clang-19"), ("cpp", "g++ clang++-19")] {
        let (standard, [k, m, bad]) = (
            if extension == "c" { "c11" } else { "c++11" },
            ["k", "main", "bad"].map(|name| format!("{name}.{extension}")),
        );
        case.write(&k, kernels).write(&m, main);
        case.sh(&format!("packager compile {k},model=omp {k},model=acc --arch compute_80,gfx90a,x86-64 -o k.o -- $W"));
        for cc in compilers.split(' ') {
            case.sh(&format!("linker-wrapper {cc} -std={standard} $W -Wpedantic {m} k.o -o app"));
            for machine in ["", "sm_80", GFX90A].map(Machine::of) {
                case.passes(&machine, "./app");
            }
            case.write(&bad, "#include <unibin.h>\nunibin_arg f(const int *p) { return UNIBIN_INOUT(p, 1); }");
            case.fails(&Machine::bare(), &format!("{cc} $W -c {bad}"), &["const"]);
        }
        case.write(&bad, "#include <unibin/kernel.h>\nUNIBIN_KERNEL(k, (const float[2], pair)) {}");
        for target in ["x86-64", "ptx"] {
            let script = format!("packager compile {bad} --arch {target} -o k.o");
            case.fails(&Machine::bare(), &script, &["parameter pair is an array"]);
        }
    }
}

#[test]
fn a_write_to_a_global_reaches_its_variants_and_nothing_else() {
    let case = Case::new();
    let source = |kernel, count| {
        format!(
            "#include <unibin/kernel.h>\nUNIBIN_GLOBAL int g[{count}];\nUNIBIN_KERNEL({kernel}, (int *, x)) {{ *x = *g; }}"
        )
    };
    for (kernel, count) in [("own", 2), ("untagged", 2), ("other", 2), ("smaller", 1)] {
        case.write(&format!("{kernel}.c"), source(kernel, count));
    }
    case.write(
        "main.c",
        r#"#include <unibin.h>
        int main(int argc, char **argv) { int values[] = {7, 7}, x; const unibin_kernel *kernel;
            UNIBIN_CHECK(unibin_write_global(UNIBIN_DEFAULT, "g", 0, values, sizeof values));
            for (int i = 1; i < argc; i++) {
                UNIBIN_CHECK(unibin_find_kernel(argv[i], &kernel));
                UNIBIN_CHECK(unibin_launch(UNIBIN_DEFAULT, kernel, 1, UNIBIN_ARGS(UNIBIN_OUT(&x, 1))));
                printf("%d", x); } }"#,
    );
    for (third, label, expected) in [("other", "", "777"), ("other", ",module=b", "770"), ("smaller", "", "770")] {
        let said = case.sh(&format!(
            "packager compile own.c,model=omp untagged.c {third}.c,model=acc{label} --arch x86-64 -o k.o
            linker-wrapper cc $W main.c k.o -o app; ./app own untagged {third}"
        ));
        assert_eq!(said, expected, "{third}{label}");
    }
}

#[test]
fn every_feature_of_the_kernel_header_works() {
    let case =
        app("$P/features_main.c", &format!("$P/features.c --arch {FEW},sm_37,compute_70,gfx906,gfx942,x86-64-v3"));
    for machine in ["", "cpu", "sm_37", "sm_90"].into_iter().chain(EXECUTED).map(Machine::of) {
        case.passes(&machine, "./app --offload-model=omp");
        case.passes(&machine, "./app --offload-model=acc");
    }
    case.sh("cp $P/features.c k.cpp; packager compile k.cpp -I$P --arch sm_80,compute_80,gfx90a,gfx1100,x86-64 -O0 -o k.o -- -Wall -Wextra -Werror
        linker-wrapper cc $P/features_main.c k.o -lm -o clang
        gcc $W -shared -fPIC $P/features.c -lm -o k.so; packager pack k.so -o k.o; linker-wrapper cc $P/features_main.c k.o -lm -o gcc");
    case.passes(&Machine::bare(), "./clang");
    case.passes(&Machine::of("sm_90"), "./clang");
    case.passes(&Machine::of(GFX90A), "./clang");
    case.passes(&Machine::bare(), "./gcc");
}

#[test]
fn the_examples_kernels_work_at_awkward_sizes() {
    let case = app(
        "$P/features_main.c",
        &format!("$ROOT/examples/{{saxpy,jacobi,devices}}/kernels.c --arch {FEW},gfx906,gfx942"),
    );
    for machine in EXECUTED.into_iter().chain([""]).map(Machine::of) {
        case.passes(&machine, "./app examples --offload-model=omp");
        case.passes(&machine, "./app examples --offload-model=acc");
    }
}

#[test]
fn kernels_built_by_nvcc_and_by_clangs_hip_mode_launch() {
    let case = Case::new();
    let nvcc = tool("cuda13/nvidia/cu13/bin/nvcc").display().to_string();
    case.sh(&format!(
        "'{nvcc}' -cubin -arch=sm_80 $P/vendor.cu -o k.cubin; '{nvcc}' -ptx -arch=sm_80 $P/vendor.cu -o k.ptx
        clang-19 -O2 -x hip --offload-arch=gfx90a --cuda-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -c $P/vendor.cu -o k.hsaco
        linker-wrapper cc $W $P/vendor.c k.cubin k.ptx k.hsaco -o app"
    ));
    case.twin("k.cubin", "k.ptx");
    assert_eq!(case.listed("app", "images", "convention"), "vendor vendor vendor");
    assert_eq!(case.listed("app", "entries", "weak"), "true false", "a template, and a global");
    // The HIP kernel declares the size of its dynamic shared memory, which HIP 6.0 does not know of.
    for (device, hip) in [("sm_80", ""), ("sm_90", ""), (GFX90A, "60400000"), (GFX90A, "60000000")] {
        let ran = case.passes(&Machine::of(device).with("SIM_HIP_VERSION", hip), "./app");
        assert!(
            ran.events("launch").len() == 2 && ran.events("launch")[1].ends_with("grid=1,1,1 block=8,4,1 shared=128"),
            "{}",
            ran.log
        );
    }
}

#[test]
fn an_environment_symbol_that_is_too_small_is_left_alone() {
    let case = Case::new();
    case.write(
        "k.c",
        "const unsigned __unibin_host_image[] = {1, 1}, __unibin_params_k[] = {2, 8, 8, 4, 4};\n\
        int __unibin_environment = 9;\nvoid __unibin_entry_k(int **out) { **out = __unibin_environment; }",
    );
    case.sh("cc $W -shared -fPIC k.c -o k.so; packager pack k.so -o k.o; linker-wrapper cc $P/by_name.c k.o -o app");
    let ran = case.passes(&Machine::bare(), "./app k");
    assert!(ran.stdout == "9" && ran.stderr.contains("has 4 bytes and needs 16"), "{ran:?}");
}

/// Rust's standard library panics if `pthread_attr_init` fails.
#[test]
fn a_panic_stops_at_the_c_interface() {
    let case = Case::new();
    case.kernels("k.o", &format!("$P/basic.c --arch {FEW}")).sh("linker-wrapper c++ $W $P/panic.cpp k.o -o app");
    case.passes(&Machine::bare(), "RUST_BACKTRACE=1 ./app");
}

#[test]
fn threads_share_every_device() {
    let case = program("process");
    case.passes(&Machine::of("sm_80"), "./app queue_errors");
    for _ in 0..5 {
        let ran = case.passes(&Machine::of("sm_80,gfx90a,cpu"), "./app threads");
        assert_eq!(ran.events("allocations=0 modules=1 busy=0").len(), 2, "{:?}", ran.events("exit"));
    }
}

#[test]
fn no_thread_lowers_the_shared_memory_that_another_has_asked_for() {
    let ran = program("shared_limit").passes(&Machine::of("sm_80"), "./app");
    assert_eq!(["shared=65536", "shared=98304"].map(|size| ran.events(size).len()), [1, 1]);
}

#[test]
fn the_host_runs_as_many_threads_as_it_may() {
    let case = program("process");
    let cores = std::thread::available_parallelism().unwrap().get();
    let one_core = "taskset -c $(taskset -cp $$ | sed 's/.*[ ,-]//')";
    for (setting, threads) in [
        ("", cores),
        (one_core, 1),
        ("OMP_NUM_THREADS=5,2", 5),
        ("OMP_NUM_THREADS=5 ACC_NUM_CORES=3 UNIBIN_MODEL=acc", 3),
    ] {
        assert_eq!(case.passes(&Machine::bare(), &format!("{setting} ./app width")).stdout, format!("{threads}\n"));
    }
    case.passes(&Machine::bare(), "./app nested");
    case.passes(&Machine::bare(), "./app nested_tasks");
    case.passes(&Machine::bare(), "OMP_NUM_THREADS=7 ./app nested");
}

#[test]
fn a_forked_child_runs_on_the_host_or_gets_an_error() {
    let case = program("process");
    for device in ["sm_80", GFX90A] {
        case.passes(&Machine::of(device), "./app forks");
    }
}

#[test]
fn exit_waits_for_work_in_flight() {
    let case = program("process");
    for device in ["", "sm_80", GFX90A] {
        let ran = case.passes(&Machine::of(device), "./app exit_early");
        assert!(ran.stderr.is_empty() && ran.left_nothing_on(2), "{ran:?}");
    }
}

#[test]
fn each_driver_call_fails_in_turn() {
    let case = program("process");
    for (vendor, other) in [("CUDA", "HIP"), ("HIP", "CUDA")] {
        let mut failed = std::collections::BTreeSet::new();
        for call in 1.. {
            // The second is a code that no driver has yet.
            let fail = format!("#{call}={}", if call % 2 == 0 { 999 } else { 12345 });
            let machine = Machine::of("sm_80,gfx90a,gfx90a").with(&format!("SIM_{vendor}_FAIL"), fail);
            let ran = case.passes(&machine, "./app faults");
            let Some(function) = ran.events("injected").first().map(|line| line.rsplit(' ').next().unwrap().to_owned())
            else {
                break;
            };
            let launches = ran.events(&format!("{other} launch")).len();
            assert_eq!(launches, if other == "HIP" { 6 } else { 3 }, "the other vendor is untouched by {function}");
            // Memory cannot be freed if the driver refuses that, or fails while the pool is emptied at exit.
            let has_started = !["cuDriverGetVersion", "cuInit", "hipInit"].contains(&&*function);
            let may_leak = function.contains("Free") || ran.log.find("main has ended") < ran.log.find("injected");
            assert!(
                may_leak || ran.left_nothing_on(if has_started { 2 } else { 1 }),
                "call {call}, {function}: {}",
                ran.log
            );
            failed.insert(function);
        }
        assert!(failed.len() >= 20, "{failed:?}");
    }
}
