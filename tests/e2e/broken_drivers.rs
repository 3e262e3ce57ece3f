//! A customer whose GPU is there and does not work is told so.

use unibin_tests::Machine;

use crate::{GFX90A, example, left_host};

#[test]
fn a_broken_driver_is_a_warning_and_under_mandatory_an_error() {
    let (regions, kernels) = (left_host("--offload-arch=sm_70,gfx90a,cpu"), example("saxpy", "main"));
    let nvidia = |name, value| Machine::of("sm_80").with(name, value);
    for (machine, reason) in [
        (nvidia("SIM_CUDA_FAIL", "cuInit=803"), "(803)"),
        (nvidia("SIM_CUDA_FAIL", "cuInit=999"), "(999)"),
        (nvidia("SIM_CUDA_VERSION", "10020"), "too old: it is for CUDA 10.2"),
        (Machine::of(GFX90A).with("SIM_HIP_FAIL", "hipInit=999"), "hipInit failed"),
        (Machine::of(GFX90A).with("SIM_HIP_VERSION", "40500000"), "too old: it is for ROCm 4.5, and 5.0"),
        (
            nvidia("SIM_CUDA_SEED", "0").with("UNIBIN_CUDA_LIBRARY", Machine::cuda_driver("SIM_LACKS_A_FUNCTION")),
            "it has no cuLaunchKernel",
        ),
    ] {
        let machine = machine.with("UNIBIN_HOST_DEVICES", "");
        for case in [&regions, &kernels] {
            let ran = case.on(&machine, "./app");
            assert!(ran.stderr.matches("warning").count() == 1 && ran.stderr.contains(reason), "{ran:?}");
            case.fails(&machine, "OMP_TARGET_OFFLOAD=mandatory ./app", &["mandatory", reason]);
            case.fails(&machine, "UNIBIN_DEVICE=gpu ./app", &[reason]);
            assert_eq!(case.on(&machine, "UNIBIN_DEVICE=host ./app >/dev/null || [ $? = 1 ]").stderr, "");
        }
        kernels.on(&machine, "packager devices --json >theirs.json");
        let checked = kernels.fails(&Machine::bare(), "packager check app --device theirs.json", &[]).stdout;
        assert!(checked.contains("driver error") && checked.contains(reason), "{checked}");
    }
}

#[test]
fn gpu_means_any_gpu_and_nothing_else() {
    let case = example("saxpy", "main");
    for (devices, choice, expected) in
        [("sm_80,cpu", "gpu", "(sm_80)"), ("gfx906,cpu", "GPU", "(gfx906)"), ("sm_80,gfx906", "gpu:1", "(gfx906)")]
    {
        assert!(case.on(&Machine::of(devices), &format!("./app --offload-device={choice}")).stdout.contains(expected));
    }
    for machine in [Machine::bare(), Machine::of("cpu"), Machine::of("gfx1100")] {
        case.fails(&machine, "UNIBIN_DEVICE=gpu ./app", &["UNIBIN_DEVICE", "no usable GPU"]);
    }
}

#[test]
fn the_log_says_which_release_this_is_and_where_regions_ran() {
    let case = left_host("--offload-arch=sm_70");
    for (machine, place) in
        [(Machine::of("sm_80"), "runs on device 0 (Simulated"), (Machine::bare(), "runs on the host")]
    {
        let log = case.try_on(&machine, "UNIBIN_LOG=info ./app").stderr;
        assert!(log.contains(concat!("unibin ", env!("CARGO_PKG_VERSION"))), "{log}");
        assert!(log.lines().any(|line| line.contains("_main_l") && line.contains(place)), "{log}");
    }
}
