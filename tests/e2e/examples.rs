//! The examples, on every kind of machine.

use unibin_tests::{Case, Machine};

use crate::{GFX90A, example};

#[test]
fn every_target_is_selected_and_runs_on_both_paths() {
    let (saxpy, jacobi) = (example("saxpy", "main"), example("jacobi", "main"));
    let exact = ["sm_37", "sm_60", "sm_70", "sm_80", "sm_90"].map(|sm| (sm, sm));
    let others =
        [("sm_86", "sm_80"), ("sm_120", "compute_37"), ("gfx906:sramecc-:xnack-", "gfx906"), (GFX90A, "gfx90a")];
    for (device, image) in exact.into_iter().chain(others) {
        for (case, model) in [(&saxpy, "omp"), (&saxpy, "acc"), (&jacobi, "omp"), (&jacobi, "acc")] {
            let ran = case.on(&Machine::of(device), &format!("./app --offload-model={model}"));
            assert!(
                ran.stdout.contains(&format!("({device}), {model} path")) && ran.stdout.ends_with(": correct\n"),
                "{ran:?}"
            );
            assert!(
                ran.events("load").len() == 1 && ran.events("load")[0].ends_with(&format!("image={image}")),
                "{}",
                ran.log
            );
            assert!(ran.stderr.is_empty() && ran.events("exit")[0].contains("allocations=0"));
        }
    }
}

#[test]
fn jacobi_copies_its_grids_once_each_way() {
    let case = example("jacobi", "main");
    for (vendor, device) in [("CUDA", "sm_80"), ("HIP", crate::GFX90A)] {
        let ran = case.on(&Machine::of(device), "./app");
        assert_eq!(
            ran.events("bytes=36864"),
            ["device", "host"].map(|to| format!("{vendor} copy device=0 to={to} bytes=36864"))
        );
        assert_eq!((ran.events("launch").len(), ran.events("copy").len()), (229, 2 + 2 * 229));
    }
}

#[test]
fn the_program_is_one_file_that_needs_nothing_of_ours_or_a_vendors() {
    let case = example("jacobi", "main");
    assert_eq!(case.sh("readelf -d app | sed -n 's/.*NEEDED.*\\[\\(lib.*\\)]/\\1/p'"), "libm.so.6\nlibc.so.6\n");
    let ran = case.on(&Machine::bare(), "mkdir empty; cp app empty; cd empty; ./app; ./app --offload-model acc");
    let paths: Vec<_> = ran.stdout.lines().map(|line| line.split_once("), ").unwrap().1).collect();
    assert_eq!((paths, &*ran.stderr), (vec!["omp path, 229 sweeps: correct", "acc path, 229 sweeps: correct"], ""));
}

#[test]
fn device_info_hears_from_every_device() {
    let case = example("devices", "device-info");
    let eight = [GFX90A; 8].join(",");
    for (devices, count) in [(&*eight, 8), ("sm_80,sm_80,gfx90a:xnack-,gfx906:xnack-", 4), ("", 0)] {
        for model in ["omp", "acc"] {
            let ran = case.on(&Machine::of(devices), &format!("./app --offload-model={model}"));
            let lines: Vec<_> = ran.stdout.lines().collect();
            assert_eq!(lines[0], format!("{count} devices present, {count} usable, {model} path"));
            for (number, name) in devices.split(',').take(count).enumerate() {
                let line = lines[1 + number];
                assert!(
                    line.starts_with(&format!("device {number} of {count}: Sim"))
                        && line.contains(&format!("({name}), 32 teams")),
                    "{line}"
                );
            }
            assert!(lines[1 + count].starts_with(&format!("device {count} of {count}: CPU")));
            assert_eq!(ran.events("launch").len(), count);
        }
    }
}

#[test]
fn on_gpu_follows_the_local_rank_when_asked_to() {
    let case = example("devices", "on-gpu");
    assert!(case.sh("./app").starts_with("ran on the CPU: device 0, CPU"));
    assert!(case.on(&Machine::of("sm_80"), "./app").stdout.starts_with("ran on a GPU: device 0"));
    for (setting, number) in
        [("OMPI_COMM_WORLD_LOCAL_RANK=1 SLURM_LOCALID=0", 1), ("MPI_LOCALRANKID=2", 2), ("SLURM_LOCALID=4", 1), ("", 0)]
    {
        let machine = Machine::of("sm_80,sm_70,gfx906,cpu");
        let ran = case.on(&machine, &format!("{setting} ./app --offload-device=local-rank"));
        assert!(ran.stdout.contains(&format!("device {number}, Simulated")), "{ran:?}");
        assert!(ran.events("context").len() <= 1, "no other GPU is woken: {}", ran.log);
        assert!(case.on(&machine, &format!("{setting} ./app")).stdout.contains("device 0,"));
    }
}

#[test]
fn balance_uses_every_device() {
    let case = example("devices", "balance");
    assert!(case.sh("./app").ends_with("balance over 1 devices: correct\n"));
    let ran = case.on(&Machine::of("sm_80,sm_90,gfx906,cpu"), "./app");
    assert!(
        ran.stdout.ends_with("balance over 5 devices: correct\n") && !ran.stdout.contains(": 0 iterations"),
        "{}",
        ran.stdout
    );
    assert_eq!(ran.events("launch").len(), 3 * 3);
}

#[test]
fn valgrind_finds_nothing_in_the_c_examples() {
    let valgrind =
        "valgrind -q --error-exitcode=9 --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite";
    let programs = [
        ("saxpy", "main"),
        ("jacobi", "main"),
        ("devices", "device-info"),
        ("devices", "on-gpu"),
        ("devices", "balance"),
    ];
    for case in programs.map(|(folder, program)| example(folder, program)) {
        assert_eq!(case.on(&Machine::of("cpu"), &format!("{valgrind} --fair-sched=yes ./app")).stderr, "");
    }
    example("saxpy", "main").on(&Machine::of(GFX90A), &format!("{valgrind} ./app"));
}

#[test]
fn the_headers_are_valid_c_and_cpp() {
    let case = Case::new();
    case.write(
        "all.c",
        "#include <unibin/acc.h>\n#include <unibin/omp.h>\nUNIBIN_DECLARE_KERNEL(k);\n\
        int f(int *p) { int n = 0; UNIBIN_CHECK(UNIBIN_LAUNCH(k, 1, UNIBIN_VALUE(n), UNIBIN_IN(p, n))); return n; }\n",
    );
    for compiler in ["gcc -std=c99", "clang-19 -std=c17", "g++ -std=c++11 -x c++", "clang++-19 -std=c++20 -x c++"] {
        assert_eq!(case.sh(&format!("{compiler} $W -pedantic -c all.c; nm -u all.o | grep -c unibin_")), "3\n");
    }
}
