//! The simulator of PTX: that it computes as the host does, that it catches mistakes, and that it runs OpenMP's code.

use std::fmt::Write;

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
fn openmp_regions_with_llvms_device_library_run() {
    let case = Case::new();
    case.sh("$P/regions-ptx >k.ptx; linker-wrapper cc $W $P/regions_main.c k.ptx -o app");
    for instruction in ["callprototype", "barrier.sync", "shfl.sync.down", "atom.inc", "cvta.shared"] {
        case.sh(&format!("grep -qF {instruction} k.ptx"));
    }
    for seed in 1..=3 {
        case.passes(&Machine::of("sm_70"), &format!("SIM_CUDA_SEED={seed} ./app"));
    }
}

const INTEGERS: [&str; 8] = ["int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "uint64_t"];

/// A C expression of the inputs `v[0..4]` whose value is defined, given `-fwrapv`, and is the same on every target.
fn expression(random: &mut fastrand::Rng, depth: u32, floating: bool) -> String {
    let kind = if floating { ["float", "double"][random.usize(..2)] } else { INTEGERS[random.usize(..8)] };
    if depth == 0 {
        return format!("({kind})v[{}]", random.usize(..4));
    }
    let [a, b] = [(); 2].map(|()| expression(random, depth - 1, floating));
    let other = expression(random, depth - 1, !floating);
    let forms: &[&str] = if floating {
        &[
            "A + B",
            "A - B",
            "A * B",
            "A / (fabs(B) + 1)",
            "sqrt(fabs(A))",
            "-A",
            "fmin(A, B)",
            "fmax(A, B)",
            "fma(A, B, 0.3)",
            "fmaf(A, 0.1f, B)",
            "floor(A / 7)",
            "rint(A / 4)",
            "round(A / 2)",
            "trunc(A / 3)",
            "copysign(A, B + 0.5)",
            "O",
            "O & 1 ? A : B",
        ]
    } else {
        &[
            "A + B",
            "A - B",
            "A * B",
            "A / (B % 1000 * 2 | 1 << 11)",
            "A % (B & 0x7f | 2)",
            "A / 7",
            "A & B",
            "A | B",
            "A ^ ~B",
            "-A",
            "(uint64_t)A << (B & 63)",
            "A >> (B & 31)",
            "A >> 5 & 0x3ff",
            "A < B",
            "A >= B ? A : B",
            "A == B",
            "(int64_t)(int32_t)A * (int32_t)B",
            "__builtin_clzll(A | 1)",
            "__builtin_popcountll(A)",
            "(int64_t)fmax(fmin(O, 1e15), -1e15)",
            "O > 1e6",
            "!(O <= 0)",
        ]
    };
    let filled = forms[random.usize(..forms.len())].chars().map(|c| match c {
        'A' => format!("({a})"),
        'B' => format!("({b})"),
        'O' => format!("({other})"),
        _ => c.to_string(),
    });
    format!("({kind})({})", filled.collect::<String>())
}

#[test]
fn generated_kernels_give_what_the_host_gives() {
    const COUNT: usize = 400;
    let (case, mut random) = (Case::new(), fastrand::Rng::with_seed(5));
    let mut body = String::new();
    for index in 0..COUNT {
        let (floating, depth) = (index % 2 == 0, 1 + index as u32 % 3);
        let field = if floating { "real" } else { "whole" };
        writeln!(body, "out[{index}].{field} = {};", expression(&mut random, depth, floating)).unwrap();
    }
    let result = "union result { double real; int64_t whole; };";
    case.write(
        "k.c",
        format!(
            "#include <unibin/kernel.h>\n{result}\nUNIBIN_KERNEL(k, (const int64_t *, v), (union result *, out)) {{\n\
        if (unibin_team_id() || unibin_thread_id()) return;\n{body}}}"
        ),
    );
    case.write("main.c", format!("#include <math.h>\n#include \"check.h\"\n{result} UNIBIN_DECLARE_KERNEL(k);\nint main(void) {{\n\
        for (int round = 0; round < 200; round++) {{ int64_t v[4]; union result out[2][{COUNT}];\n\
        for (int i = 0; i < 4; i++) v[i] = (int64_t)((uint64_t)mrand48() << 32 ^ (uint32_t)mrand48()) >> lrand48() % 64;\n\
        for (int side = 0; side < 2; side++) OK(unibin_launch(side, UNIBIN_KERNEL_OF(k), 1, UNIBIN_ARGS(UNIBIN_IN(v, 4), UNIBIN_OUT(out[side], {COUNT}))));\n\
        for (int i = 0; i < {COUNT}; i++) if (i % 2 ? out[0][i].whole != out[1][i].whole : out[0][i].real != out[1][i].real && !(isnan(out[0][i].real) && isnan(out[1][i].real)))\n\
        return fprintf(stderr, \"round %d, result %d: %lx, and %lx on the host\", round, i, out[0][i].whole, out[1][i].whole), 1; }}\nreturn PASSED; }}"));
    for level in [0, 3] {
        case.sh(&format!(
            "packager compile k.c --arch compute_70,x86-64 -O{level} -o k.o -- -w -fwrapv -ffp-contract=off
            linker-wrapper cc $W -I$P main.c k.o -o app"
        ));
        assert_eq!(case.passes(&Machine::of("sm_70"), "./app").events("launch").len(), 200);
    }
}
