//! The simulator of PTX: that it computes as the host does, and that it catches mistakes.

use unibin_tests::{Case, Machine};

use crate::app;

#[test]
fn faulty_kernels_are_caught_and_their_right_versions_pass() {
    let [right, wrong] =
        ["", "-DWRONG"].map(|define| app("$P/faulty_main.c", &format!("$P/faulty.c {define} --arch sm_80")));
    for (kernel, status, words) in [
        ("missing_barrier", 2, "not so: out[0] == 128"),
        ("plain_sum", 2, "not so: out[0] == 128"),
        ("plain_sum_of_teams", 2, "not so: out[0] == 128"),
        ("unset_shared", 2, "not so: out[0] == 128"),
        ("off_by_one", 70, "kernel `off_by_one`, block [0, 0, 0] thread [2, 0, 0], PTX line"),
        ("shared_overrun", 70, "thread [63, 0, 0]"),
        ("misaligned", 70, "a misaligned access to 4 bytes"),
        ("divergent_barrier", 70, "a barrier that cannot complete"),
    ] {
        for seed in 1..=3 {
            let (machine, command) = (Machine::of("sm_80"), format!("SIM_CUDA_SEED={seed} ./app {kernel}"));
            right.passes(&machine, &command);
            let ran = wrong.try_on(&machine, &command);
            assert!(ran.status == status && ran.stderr.contains(words), "{command}: {ran:?}");
        }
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
            "'{}' >k.c; packager compile k.c --arch compute_70,x86-64 -O{level} -o k.o -- -w -fwrapv -ffp-contract=off
            linker-wrapper cc $W $P/generated_main.c k.o -o app",
            env!("CARGO_BIN_EXE_generate-kernel")
        ));
        assert_eq!(case.passes(&Machine::of("sm_70"), "./app").events("launch").len(), 200);
    }
}
