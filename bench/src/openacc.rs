//! OpenACC, beside the same loops in OpenMP.

use unibin_tests::Machine;

use crate::{Bench, at_most, best_of, row};

pub fn measure(bench: &Bench) {
    bench.sh("linker-wrapper clang-19 $W -O3 -fopenacc --offload-arch=cpu $B/loops.c -o acc
        $OMP $W -O3 $B/loops.c -lm -o plain; $OMP $W -O3 -march=native $B/loops.c -lm -o native");
    for (ours, peer, what) in [
        ("ACC_DEVICE_TYPE=host ./acc", "./plain", "on the host path, beside `omp parallel for`"),
        ("./acc", "./native", "for `cpu`, beside that with `-march=native`"),
    ] {
        for case in ["saxpy 100000", "saxpy 30000000", "jacobi 256", "jacobi 3000"] {
            let [ours, peer] = best_of(bench, [&format!("{ours} {case}"), &format!("{peer} {case}")]);
            assert!((ours[1] - peer[1]).abs() <= 1e-8 * peer[1], "both compute the same");
            at_most(&format!("OpenACC: {case} {what}"), ours[0], peer[0], 1.1);
        }
    }

    let build = "linker-wrapper clang-19 -O2 --offload-arch=sm_70,gfx90a,cpu costs.c";
    bench.sh(&format!(
        "mkdir costs; cp $P/{{scenes,simulated}}.h .; cd costs; cp $P/openacc/costs.c .; {build} -fopenacc -o acc; {build} -fopenmp -o omp"
    ));
    let [ours, _, peer, _] =
        bench.numbers(&format!("cd costs; ../alternate 10 {build} -c -fopenacc -- {build} -c -fopenmp"));
    at_most("OpenACC: compiling for 2 GPUs and `cpu`, beside the OpenMP version", ours, peer, 2.0);
    for (gpu, driver) in [("sm_80", Machine::cuda_driver("")), ("gfx90a", Machine::hip_driver(6))] {
        let machine = Machine::of(gpu).with("DRIVER", driver);
        for scene in ["saxpy", "jacobi", "rows"] {
            let [ours, peer] = ["acc", "omp"].map(|program| {
                let counts = bench.0.passes(&machine, &format!("costs/{program} {scene}")).stdout;
                Vec::from_iter(counts.split(' ').map(|count| count.parse::<f64>().unwrap()))
            });
            let worst = (ours[0] / peer[0]).max(ours[2] / peer[2]);
            let [ours, peer] = [ours, peer].map(|counts| format!("{}, {}", counts[0], counts[2]));
            let what =
                format!("OpenACC: driver calls and instructions of {scene} on a simulated {gpu}, beside OpenMP's");
            row(&what, [ours, peer, format!("{worst:.3}")], "≤ 1.100", worst <= 1.1);
        }
    }
}
