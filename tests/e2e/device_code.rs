//! The interpreters of PTX and of AMD code: that they compute as the host does, and that they catch mistakes.

use unibin_tests::{Case, Machine};

use crate::{EXECUTED, app};

const ABORTED: i32 = 128 + 6;

#[test]
fn faulty_kernels_are_caught_and_their_right_versions_pass() {
    let [right, wrong] = ["", "-DWRONG"]
        .map(|define| app("$P/faulty_main.c", &format!("$P/faulty.c {define} --arch sm_80,gfx906,gfx90a,gfx942")));
    // How each ends on NVIDIA and on AMD. A wave stays together, and needs no alignment.
    for (kernel, nvidia, amd, words) in [
        ("missing_barrier", 2, 2, "not so: out[0] == 256"),
        ("plain_sum", 2, 2, "not so: out[0] == 256"),
        ("plain_sum_of_teams", 2, 2, "not so: out[0] == 256"),
        ("unset_shared", 2, 2, "not so: out[0] == 256"),
        ("off_by_one", 2, ABORTED, "kernel `off_by_one`, block [0, 0, 0] thread [2, 0, 0]"),
        ("shared_overrun", 2, ABORTED, "thread [127, 0, 0]"),
        ("misaligned", 2, 0, "a misaligned access to 4 bytes"),
        ("divergent_barrier", 70, 0, "a barrier that cannot complete"),
    ] {
        for (device, status) in EXECUTED.into_iter().zip([nvidia, amd, amd, amd]) {
            // The pool rounds sizes up, which would hide a small overrun.
            let (machine, command) = (Machine::of(device).with("UNIBIN_POOL_SIZE", "0"), |seed| {
                format!("SIM_CUDA_SEED={seed} SIM_HIP_SEED={seed} ./app {kernel}")
            });
            (1..=3).for_each(|seed| drop(right.passes(&machine, &command(seed))));
            // A race need not show in every order.
            let caught = (1..=3).map(|seed| wrong.try_on(&machine, &command(seed))).find(|ran| ran.status != 42);
            let is_caught = caught.as_ref().is_some_and(|ran| ran.status == status && ran.stderr.contains(words));
            assert!(status == 0 || is_caught, "{kernel} on {device}: {caught:?}");
        }
    }
}

#[test]
fn code_with_debug_information_and_no_optimisation_runs() {
    let case = Case::new();
    case.sh("packager compile $P/faulty.c --arch compute_70,gfx906,gfx90a,gfx942 -O0 -o k.o -- -g; linker-wrapper cc $P/faulty_main.c k.o -o app");
    for device in EXECUTED {
        assert_eq!(case.passes(&Machine::of(device), "./app missing_barrier").events("launch").len(), 1);
    }
}

#[test]
fn an_instruction_that_it_does_not_know_is_named() {
    let case = Case::new();
    case.write(
        "k.ptx",
        ".version 7.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 p) {\ntanh.approx.f32 %f1, %f1;\n}",
    );
    let ran = case.try_on(&Machine::of("sm_80"), "linker-wrapper cc $P/faulty_main.c k.ptx -o app; ./app k");
    assert_eq!(
        (ran.status, &*ran.stderr),
        (70, "simulated GPU: PTX line 5: the instruction `tanh.approx.f32` is not supported\n")
    );
    case.write(
        "k.c",
        "#include <unibin/kernel.h>\nUNIBIN_KERNEL(k, (int *, out)) { __asm__ volatile(\"s_ttracedata\"); }",
    );
    let script = "packager compile k.c --arch gfx90a -o k.o; linker-wrapper cc $P/faulty_main.c k.o -o app; ./app k";
    let ran = case.try_on(&Machine::of("gfx90a"), script);
    assert!(
        ran.status == 70 && ran.stderr.contains("`s_ttracedata` at") && ran.stderr.ends_with("is not supported\n"),
        "{ran:?}"
    );
}

#[test]
fn shuffles_and_votes_work() {
    let case = app("$P/warp_main.c", "$P/warp.c --arch sm_70");
    for seed in 1..=3 {
        case.passes(&Machine::of("sm_70"), &format!("SIM_CUDA_SEED={seed} ./app"));
    }
}

#[test]
fn generated_kernels_give_what_the_host_gives() {
    let case = Case::new();
    for level in [0, 3] {
        case.sh(&format!(
            "'{}' >k.c; packager compile k.c --arch compute_70,gfx906,gfx90a,gfx942,x86-64 -O{level} -o k.o -- -w -fwrapv -ffp-contract=off
            linker-wrapper cc $W $P/generated_main.c k.o -o app",
            env!("CARGO_BIN_EXE_generate-kernel")
        ));
        for device in EXECUTED {
            assert_eq!(case.passes(&Machine::of(device), "./app").events("launch").len(), 200, "{device}");
        }
    }
}
