//! What work costs on a GPU, and in what order it runs. The simulated drivers count, so nothing here is timed.

use unibin_tests::{Case, Machine};

use crate::{FEW, GFX90A, app};

/// Each vendor with `count` GPUs, and with `DRIVER` set for `programs/simulated.h`.
fn vendors(count: usize) -> [(&'static str, Machine); 2] {
    [("CUDA", "sm_80", Machine::cuda_driver("")), ("HIP", GFX90A, Machine::hip_driver(6))]
        .map(|(vendor, gpu, driver)| (vendor, Machine::of(&vec![gpu; count].join(",")).with("DRIVER", driver)))
}

fn program(name: &str) -> Case {
    app(&format!("$P/{name}.c"), &format!("$P/basic.c --arch {FEW}"))
}

#[test]
fn a_warm_region_waits_once_and_allocates_nothing() {
    let case = Case::new();
    case.sh("linker-wrapper clang-19 $W -fopenmp --offload-arch=sm_70,gfx90a $P/openmp/costs.c -o app");
    for (vendor, machine) in vendors(1) {
        for (scene, most_calls) in [("reduction", 8), ("three_arrays", 10)] {
            let ran = case.passes(&machine, &format!("./app {scene}"));
            let (calls, rest) = ran.stdout.split_once(' ').unwrap();
            assert!(
                calls.parse::<u32>().unwrap() <= most_calls && rest == "1 0 0",
                "{scene} on {vendor}: {}",
                ran.stdout
            );
            println!("{scene} on {vendor}: {calls} calls");
        }
    }
}

#[test]
fn queues_and_threads_overlap() {
    let case = program("costs");
    for (vendor, machine) in vendors(1) {
        for scene in ["long_queue", "pageable", "two_threads", "long_waits_sleep"] {
            assert!(case.passes(&machine, &format!("./app {scene}")).left_nothing_on(2), "{scene} on {vendor}");
        }
        let ratio = case.passes(&machine, &format!("SIM_{vendor}_KERNEL_TIME=420000 ./app chunks")).stdout;
        assert!((1.0..=1.2).contains(&ratio.parse::<f64>().unwrap()), "{ratio} on {vendor}");
        println!("chunks on {vendor}: {ratio} of the busiest engine");
    }
}

#[test]
fn the_pool_saves_allocations_and_never_costs_room() {
    let case = program("costs");
    for (vendor, machine) in vendors(1) {
        case.passes(&machine, &format!("SIM_{vendor}_MEMORY=1048576 ./app released"));
        for (size, allocations) in [("", "0"), ("1G", "0"), ("0", "10")] {
            let ran = case.passes(&machine, &format!("SIM_{vendor}_MEMORY=1048576 UNIBIN_POOL_SIZE={size} ./app pool"));
            assert!(ran.stdout == allocations && ran.left_nothing_on(2), "{size} on {vendor}: {ran:?}");
        }
    }
    case.fails(
        &Machine::bare(),
        "UNIBIN_POOL_SIZE=lots ./app managed || exit $(($? - 1))",
        &["UNIBIN_POOL_SIZE is `lots`"],
    );
}

#[test]
fn managed_memory_peers_and_a_programs_own_work() {
    let case = program("costs");
    case.passes(&Machine::of("cpu"), "./app managed");
    for (vendor, machine) in vendors(2) {
        assert!(case.passes(&machine, &format!("SIM_{vendor}_CONCURRENT_MANAGED=no ./app managed")).left_nothing_on(2));
        (0..5).for_each(|seed| drop(case.passes(&machine, &format!("SIM_{vendor}_SEED={seed} ./app own_work"))));
        case.passes(&machine, "./app own_context");
        for (peers, enabled) in [("yes", 2), ("no", 0)] {
            case.passes(&machine, &format!(": >calls; SIM_CALLS=calls SIM_{vendor}_PEERS={peers} ./app peers"));
            let calls = String::from_utf8(case.read("calls")).unwrap();
            assert_eq!(["EnablePeerAccess", "MemcpyPeerAsync"].map(|name| calls.matches(name).count()), [enabled, 2]);
        }
    }
}

#[test]
fn random_constructs_on_queues_give_the_one_right_answer() {
    let case = program("shuffle");
    for seed in 0..12 {
        let pool = ["", "0"][seed % 2];
        let script = format!("SIM_CUDA_SEED={seed} SIM_HIP_SEED={seed} UNIBIN_POOL_SIZE={pool} ./app {seed}");
        for device in ["", "cpu", "sm_80", GFX90A] {
            assert!(case.passes(&Machine::of(device), &script).left_nothing_on(2), "{script} on {device}");
        }
    }
}

#[test]
fn an_error_has_the_log_of_the_drivers_compiler() {
    let case = app("$P/by_name.c", &crate::named("k", 1, "compute_80"));
    let ran =
        case.try_on(&Machine::of("sm_80").with("SIM_CUDA_FAIL", "cuModuleLoadDataEx=218"), "UNIBIN_DEVICE=0 ./app k");
    assert!(ran.stderr.contains("(218)\n    ptxas fatal : simulated\n    ptxas has given up\n"), "{ran:?}");
}

#[test]
fn a_team_of_one_still_has_vector_code() {
    let case = Case::new();
    for example in ["saxpy", "jacobi"] {
        case.sh(&format!(
            "packager compile $ROOT/examples/{example}/kernels.c --arch x86-64-v3 -o k.o
            objdump --disassemble=__unibin_entry_{example} $(packager extract k.o -o {example}) >code; grep -q ymm code"
        ));
    }
}

#[test]
fn an_exact_grid_is_exact_on_every_device() {
    let case = app("$P/grid_main.c", &format!("$P/grid.c --arch {FEW},x86-64-v3"));
    for device in ["", "cpu", "sm_80", GFX90A] {
        assert_eq!(case.passes(&Machine::of(device), "OMP_NUM_THREADS=3 ./app").stderr, "");
    }
    for build in [
        "gcc $W -shared -fPIC $P/grid.c -o k.so; packager pack k.so -o k.o",
        "packager compile $P/grid.c --arch x86-64 -O0 -o k.o",
    ] {
        case.passes(&Machine::bare(), &format!("{build}; linker-wrapper cc $P/grid_main.c k.o -o app; ./app"));
    }
    let old = unibin_tests::tool("release-0.1/sdk/bin/packager");
    case.sh(&format!(
        "CPATH= '{}' compile $P/grid.c --arch x86-64 -o k.o; linker-wrapper cc $P/grid_main.c k.o -o app",
        old.display()
    ));
    assert!(case.try_on(&Machine::bare(), "./app").stderr.contains("each of its teams is one thread"));
}
