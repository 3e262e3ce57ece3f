//! Fortran's Jacobi in each model, beside the same loops under `parallel do`.

use crate::{Bench, at_most, best_of};

pub fn measure(bench: &Bench) {
    bench.sh("FC=\"linker-wrapper flang-22 -O3 -Werror $B/jacobi.F90\"
        $FC -fopenacc --offload-arch=cpu -o OpenACC; $FC -fopenmp -DTARGET --offload-arch=cpu -o OpenMP
        FC=\"$FC -fopenmp -L/usr/lib/llvm-19/lib\"; $FC -o plain; $FC -march=native -o native");
    for model in ["OpenMP", "OpenACC"] {
        for (settings, peer, what) in [
            ("UNIBIN_DEVICE=host", "./plain", "on the host path, beside `parallel do`"),
            ("", "./native", "for `cpu`, beside that with `-march=native`"),
        ] {
            for size in [256, 2000] {
                let [ours, peer] = best_of(bench, [&format!("{settings} ./{model} {size}"), &format!("{peer} {size}")]);
                assert!((ours[1] - peer[1]).abs() <= 1e-8 * peer[1], "both compute the same");
                at_most(&format!("Fortran, {model}: jacobi {size} {what}"), ours[0], peer[0], 1.2);
            }
        }
    }
}
