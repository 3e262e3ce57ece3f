//! Running programs with `#pragma omp target`.

use unibin_tests::{Case, Machine, tool};

use crate::{EXECUTED, GFX90A};

/// Builds `tests/programs/openmp/SOURCE` as `app`.
fn app(source: &str, targets: &str) -> Case {
    let (case, clang) = (Case::new(), if source.ends_with(".cpp") { "clang++-19" } else { "clang-19" });
    let flags = "$W -g -fopenmp -fopenmp-extensions";
    let ran = case.on(
        &Machine::bare(),
        &format!("linker-wrapper {clang} {flags} --offload-arch={targets} $P/openmp/{source} -lm -o app"),
    );
    // The steps in `clauses.c` are among those that clang gets right, which the wrapper cannot tell.
    let is_about_steps = |line: &str| line.contains("may copy the wrong elements") || line.contains("without a step");
    assert!(ran.stderr.lines().all(is_about_steps), "{}", ran.stderr);
    case
}

/// With a CPU image there is a device, unless `UNIBIN_HOST_DEVICES` says otherwise.
fn unconfigured() -> Machine {
    Machine::bare()
}

#[test]
fn every_clause_and_routine_works_on_cpu_devices_and_simulated_gpus() {
    let case = app("clauses.c", "sm_70,gfx906,gfx90a,gfx942,host");
    for machine in [unconfigured(), Machine::of("cpu,cpu")] {
        case.passes(&machine, "./app");
    }
    // An sm_80 takes the PTX, which the simulated driver executes.
    for default in ["0", "1", "2"] {
        let ran = case.passes(&Machine::of("sm_80,sm_80,cpu").with("OMP_DEFAULT_DEVICE", default), "./app");
        assert!(!ran.events("launch device=1").is_empty());
    }
    for default in ["0", "1", "2", "3"] {
        let ran = case.passes(&Machine::of(&EXECUTED.join(",")).with("OMP_DEFAULT_DEVICE", default), "./app");
        assert!(!ran.events("HIP launch").is_empty());
    }
    assert_eq!(case.listed("app", "images", "convention"), ["openmp"; 6].join(" "));
    case.sh("packager extract app --arch ptx -o images; grep -q callprototype images/*");
    assert!(!case.sh("ldd app").contains("omptarget") && !case.sh("ldd app").contains("LLVM"));
}

#[test]
fn objects_from_clang_22_work_on_the_cpu_device() {
    let (case, clang) = (Case::new(), tool("clang22/bin/clang-22"));
    let flags = "$W -fopenmp -fopenmp-extensions -fopenmp-targets=x86_64-pc-linux-gnu";
    case.sh(&format!(
        "ln -s '{}' clang22; ./clang22 {flags} -c $P/openmp/clauses.c $P/openmp/classes.cpp
        linker-wrapper ./clang22 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -L/usr/lib/llvm-19/lib clauses.o -o clauses
        clang-19 {flags} -DNAME=a -DVALUE=1 -c $P/openmp/part.c
        linker-wrapper clang++-19 -fopenmp classes.o part.o -o classes",
        clang.display()
    ));
    case.passes(&Machine::of("cpu,cpu"), "./clauses");
    case.passes(&unconfigured(), "./classes");
    assert!(case.listed("classes", "entries", "name").contains("a_value"));
}

#[test]
fn classes_lambdas_and_constructors_work() {
    let case = app("classes.cpp", "sm_70,gfx906,gfx90a,gfx942,host");
    case.passes(&unconfigured(), "./app");
    let ran = case.passes(&Machine::of("sm_80"), "./app");
    assert_eq!(ran.events("kernel=nvptx$device$init grid=1,1,1").len(), 1);
    for device in &EXECUTED[1..] {
        assert_eq!(case.passes(&Machine::of(device), "./app").events("kernel=amdgcn.device.init grid=1,1,1").len(), 1);
    }
    let metadata = case.sh("packager extract app --arch gfx90a -o . >/dev/null; llvm-readelf --notes *.hsaco");
    assert!(
        metadata.contains(".kind:") && !metadata.lines().any(|line| line.contains(".kind:") && !line.ends_with("none"))
    );
    let limited = case.passes(&Machine::of("sm_80"), "LIBOMPTARGET_STACK_SIZE=4096 LIBOMPTARGET_HEAP_SIZE=99000 ./app");
    assert_eq!(limited.events("limit"), ["CUDA limit 0=4096", "CUDA limit 2=99000"]);
}

#[test]
fn reductions_and_generic_regions_run_on_simulated_gpus_and_on_the_host() {
    let case = app("teams.c", "sm_70,gfx906,gfx90a,gfx942,host");
    let images = case.sh("packager extract app -o images");
    let image = |kind: &str| images.lines().find(|file| file.ends_with(kind)).unwrap();
    case.twin(image(".cubin"), image(".ptx"));
    for instruction in ["barrier.sync", "shfl.sync.down", "atom.inc"] {
        case.sh(&format!("grep -qF {instruction} images/*.ptx"));
    }
    for (machine, seed) in [("sm_70", 1), ("sm_80", 2), ("sm_90", 3)] {
        let ran = case.passes(&Machine::of(machine), &format!("SIM_CUDA_SEED={seed} ./app"));
        assert_eq!(ran.stdout, "3 teams of 64\n");
        let shapes =
            ran.events("launch").into_iter().filter_map(|line| line.split_once("grid=")?.1.split_once(" shared"));
        let shapes: Vec<_> = shapes.map(|shape| shape.0.replace(",1,1", "").replace(" block=", "x")).collect();
        // No iterations, then 1, 31 and 931; the generic region, with a warp for its main thread; no teams construct.
        assert_eq!(shapes, ["3200x128", "1x128", "1x128", "8x128", "3x128", "1x128"]);
    }
    for (device, seed) in EXECUTED[1..].iter().flat_map(|device| [1, 2, 3].map(|seed| (device, seed))) {
        assert_eq!(case.passes(&Machine::of(device), &format!("SIM_HIP_SEED={seed} ./app")).stdout, "3 teams of 64\n");
    }
    let ran = case.passes(&Machine::of(GFX90A), "./app");
    assert_eq!((ran.events("launch").len(), ran.events("limit")), (6, vec!["HIP limit 0=16384"]));
    assert_eq!((ran.events("grid=8,1,1 block=128").len(), ran.events("grid=1,1,1 block=256").len()), (1, 1));
    for script in ["./app", "UNIBIN_HOST_DEVICES=0 ./app", "OMP_TARGET_OFFLOAD=disabled ./app"] {
        case.passes(&unconfigured(), script);
    }
}

#[test]
fn shared_memory_is_used_where_it_is_required_and_other_devices_are_left_out() {
    let case = app("shared_memory.c", "sm_70,host");
    assert_eq!(case.passes(&unconfigured(), "./app").stdout, "1\n");
    let ran = case.passes(&Machine::of("sm_80"), "./app");
    assert!(ran.stdout == "0\n" && ran.stderr.contains("requires unified_shared_memory"), "{ran:?}");
}

#[test]
fn a_mistake_names_the_variable_and_the_line() {
    let case = Case::new();
    case.write(
        "bad.c",
        "int __tgt_target_kernel(void *, long, int, int, void *, void *);
        int main(int argc, char **argv) { int grid[8]; switch (argv[argc - 1][0]) { case 'o':
        #pragma omp target data map(grid[0:4])
        #pragma omp target map(grid[2:4])
        grid[2] = 1; case 'a':
        #pragma omp target map(present, to: grid)
        grid[2] = 1; case 'n':
        #pragma omp target map(grid[0:-argc])
        grid[2] = 1; case 'd':
        #pragma omp target device(7)
        {} case 'v': __tgt_target_kernel(0, 0, 1, 1, 0, (int[32]){9}); } }",
    );
    case.sh("for g in -g -g0; do linker-wrapper clang-19 $g -fopenmp --offload-arch=host bad.c -o bad$g; done");
    for (script, words) in [
        (
            "./bad-g overlap",
            &["bad.c:4:9: region `", "on device 0 (CPU device", "`grid[2:4]`: ", "only partly present"][..],
        ),
        ("./bad-g absent", &["bad.c:6:9", "`grid`: ", "is not present"]),
        ("./bad-g0 absent", &["is not present", "build with -g"]),
        ("./bad-g negative", &["bad.c:8:9", "`grid[0:-argc]`", "negative"]),
        ("./bad-g device", &["bad.c:10:9", "there is no device 7", "as device 1"]),
        ("./bad-g version", &["version 9 of LLVM's offload interface"]),
        ("UNIBIN_HOST_DEVICES=0 OMP_TARGET_OFFLOAD=mandatory ./bad-g absent", &["mandatory, and no device is usable"]),
        ("UNIBIN_HOST_DEVICES=0 UNIBIN_DEVICE=amd ./bad-g absent", &["there is no usable amd device"]),
    ] {
        case.fails(&unconfigured(), script, words);
    }

    let (mut program, list) = (case.read("bad-g"), case.list("bad-g"));
    let bundle = program.windows(8).rposition(|bytes| bytes == b"\x89UNIBIN\n").unwrap();
    let bundle = (0..=bundle).find(|&at| program[at..].starts_with(b"\x89UNIBIN\n\x01\0\0\0\xc8")).unwrap();
    program[bundle + list["bundles"][0]["size"].as_u64().unwrap() as usize - 100] ^= 4;
    case.write("flipped", program);
    case.fails(&unconfigured(), "chmod +x flipped; ./flipped absent", &["flipped", "x86-64", "damaged"]);
}

/// The programs with these seeds print the same with LLVM's runtime and with ours.
fn compare(first: u32, count: u32) {
    let case = Case::new();
    let flags = "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu";
    case.sh(&format!(
        "'{}' {first} {count} >all.c; clang-19 -w {flags} -c all.c
        clang-19 {flags} all.o -Wl,-rpath,/usr/lib/llvm-19/lib -o stock; linker-wrapper clang-19 {flags} all.o -o ours",
        env!("CARGO_BIN_EXE_generate-regions")
    ));
    // LLVM 19's runtime now and then aborts on a mutex of its own when several threads use it.
    let [stock, ours] = [("stock", 1), ("ours", 4)].map(|(name, threads)| {
        case.sh(&format!("OMP_NUM_THREADS={threads} OMP_TARGET_OFFLOAD=mandatory UNIBIN_HOST_DEVICES=1 ./{name}"))
    });
    assert_eq!(stock.lines().count(), count as usize);
    stock.lines().zip(ours.lines().chain(std::iter::repeat(""))).for_each(|(stock, ours)| assert_eq!(ours, stock));
}

#[test]
fn generated_programs_print_what_they_print_with_libomptarget() {
    compare(0, 100);
}

#[test]
#[ignore = "takes minutes"]
fn thousands_of_generated_programs_print_what_they_print_with_libomptarget() {
    (1..=20).for_each(|batch| compare(batch * 200, 200));
}

#[test]
fn the_examples_build_with_cmake_and_use_every_device() {
    let case = Case::new();
    case.sh("CC=clang-19 cmake -G Ninja -S $ROOT/examples/openmp -B . -DCMAKE_PREFIX_PATH=$SDK -DCMAKE_C_FLAGS=\"$W\" -DUNIBIN_ARCH='sm_70;gfx90a;host'; ninja");
    let mixed = Machine::of("sm_80,sm_90,cpu");
    let report = case.on(&mixed, "OMP_NUM_TEAMS=2 ./report").stdout;
    assert!(
        report.starts_with("device 0: 2 teams of 128 threads\ndevice 1: 2 teams of 128 threads\ndevice 2: "),
        "{report}"
    );
    assert!(report.contains("\nhost 3: "));
    assert_eq!(case.on(&mixed, "./left-host").stdout, "the region ran on device 0 of 3\n");
    assert_eq!(case.on(&mixed, "UNIBIN_DEVICE=cpu ./left-host").stdout, "the region ran on device 2 of 3\n");
    let first = case.on(&mixed, "OMP_DEFAULT_DEVICE=0 ACC_DEVICE_TYPE=host ./left-host");
    assert_eq!(first.stdout, "the region ran on device 0 of 3\n");
    for script in ["UNIBIN_DEVICE=host ./left-host", "SIM_CUDA_REFUSE=all UNIBIN_HOST_DEVICES=0 ./left-host"] {
        assert_eq!(case.fails(&mixed, script, &[]).stdout, "the region ran on the host\n");
    }
    case.fails(&Machine::of("sm_60"), "./left-host", &["no image of this program runs on", "--offload-arch=sm_60"]);
    case.fails(
        &Machine::of("sm_60"),
        "UNIBIN_DEVICE=nvidia ./left-host",
        &["no image: rebuild with --offload-arch=sm_60"],
    );
    let spread = case.on(&mixed, "./spread");
    assert_eq!((&*spread.stdout, spread.events("launch").len()), ("3 part(s): correct\n", 2));
    let amd = Machine::of("gfx90a,gfx90a");
    assert_eq!(case.on(&amd, "./spread").stdout, "2 part(s): correct\n");
    assert!(case.on(&amd, "OMP_NUM_TEAMS=2 ./report").stdout.starts_with("device 0: 2 teams of 256 threads\n"));
    let answers = [Machine::of("sm_80"), Machine::of(GFX90A), unconfigured(), Machine::of("")]
        .map(|machine| case.on(&machine, "./jacobi").stdout);
    assert!(answers[0].ends_with("correct\n") && answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
}
