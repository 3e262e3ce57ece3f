//! Exit, unloading, and the loader's own threads.

use unibin_tests::{Case, Machine};

use crate::{FEW, GFX90A, app};

fn regions() -> Case {
    let case = Case::new();
    case.sh("flags='-fopenmp --offload-arch=sm_70,gfx90a,host'
        linker-wrapper clang++-19 $W $flags $P/openmp/lifetimes.cpp -o app
        linker-wrapper clang-19 $W $flags -shared -fPIC $P/openmp/plugin.c -o plugin.so");
    case
}

#[test]
fn constructs_work_until_the_end_of_the_program_and_of_a_library() {
    let case = regions();
    for device in ["cpu", "sm_80", GFX90A] {
        let machine = Machine::of(&[device; 2].join(",")).with("ROUNDS", if device == "cpu" { "1000" } else { "16" });
        for (scene, printed) in [
            ("at_exit", "handler 2 destructor 7 "),
            ("pending", "200"),
            ("inherited_device", ""),
            ("detached", ""),
            ("shared_pointer", ""),
            ("unloading", ""),
            ("unloading_with_tasks", ""),
        ] {
            let ran = case.passes(&machine, &format!("timeout 100 ./app {scene}"));
            assert_eq!((&*ran.stdout, &*ran.stderr), (printed, ""), "{scene} on {device}");
        }
    }
    case.sh("linker-wrapper clang++-19 $W -no-pie -fopenmp --offload-arch=sm_70 $P/openmp/lifetimes.cpp -o fixed");
    assert_eq!(case.passes(&Machine::of("sm_80"), "./fixed at_exit").stdout, "handler 2 destructor 7 ");
    case.fails(&Machine::of("sm_80"), "UNIBIN_KEEP_EXIT_ORDER=1 ./app at_exit", &["the driver has shut down"]);
}

#[test]
fn a_library_that_comes_too_late_for_the_driver_is_told_why() {
    let case = Case::new();
    case.write(
        "late.c",
        "__attribute__((destructor)) static void late(void) {\n#pragma omp target\n{} }
        void use(void) {\n#pragma omp target\n{} }",
    );
    case.sh("linker-wrapper clang-19 $W -fopenmp --offload-arch=sm_70 -shared -fPIC late.c -o late.so
        echo 'void use(void); int main(void) { use(); }' | cc -xc - -xnone ./late.so -o app");
    case.fails(&Machine::of("sm_80"), "./app", &["the process is exiting, and the driver has shut down"]);
}

#[test]
fn an_unknown_execution_mode_is_refused() {
    let case = crate::left_host("--offload-arch=sm_70");
    let script = r"clang-19 -O2 -fopenmp --offload-arch=sm_70 -foffload-lto -nogpulib -c $ROOT/examples/openmp/left-host.c -o host.o
        objcopy -R .llvm.offloading host.o; packager extract app -o images >/dev/null
        sed -E 's/(_kernel_environment\[[0-9]+\] = \{)[0-9]+/\1589824/' images/*.ptx >k.ptx
        packager pack k.ptx -o k.o; linker-wrapper clang-19 -fopenmp host.o k.o -o app";
    case.sh(script);
    case.fails(&Machine::of("sm_80"), "./app", &["execution mode 9, which is not known"]);
}

#[test]
fn the_loaders_threads_follow_the_programs_settings() {
    let case = app("$P/own_threads.c", &format!("$P/basic.c --arch {FEW}"));
    for (setting, megabytes) in [("ulimit -s 20480;", "20"), ("OMP_STACKSIZE=64M", "64"), ("OMP_STACKSIZE=3072", "3")] {
        assert_eq!(case.passes(&Machine::bare(), &format!("{setting} ./app stack")).stdout, megabytes);
    }
    for scene in ["signals", "main_leaves", "flood_of_launches", "flood_of_tasks"] {
        case.passes(&Machine::bare(), &format!("OMP_NUM_THREADS=3 ./app {scene}"));
    }
    case.passes(&Machine::of("sm_80"), "./app main_leaves");
}

#[test]
fn threads_wait_for_an_image_however_long_it_takes_to_load() {
    let case = Case::new();
    case.write(
        "k.c",
        "#include <stdio.h>\n#include <unistd.h>\n#include <unibin/kernel.h>\nstatic int value;
        __attribute__((constructor)) static void start(void) { printf(\"loaded \"); usleep(1500000); value = 21; }
        UNIBIN_KERNEL(k, (int *, sum)) { UNIBIN_FOR(i, 1) unibin_atomic_add(sum + i, value); }",
    );
    case.write("main.c", "#include <pthread.h>\n#include <unibin.h>\nUNIBIN_DECLARE_KERNEL(k); static int sum;
        static void *run(void *none) { UNIBIN_CHECK(UNIBIN_LAUNCH(k, 1, UNIBIN_INOUT(&sum, 1))); return none; }
        int main(void) { pthread_t other; pthread_create(&other, NULL, run, NULL); run(NULL); pthread_join(other, NULL); return sum; }");
    case.sh("cc $W -shared -fPIC k.c -o k.so; packager pack k.so -o k.o; linker-wrapper cc $W main.c k.o -o app");
    assert_eq!(case.passes(&Machine::bare(), "./app").stdout, "loaded ");
}
