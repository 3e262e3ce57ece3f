//! The simulated drivers themselves: that they keep a real driver's rules, and that any program can use them.

use std::collections::BTreeSet;

use unibin_tests::{Case, Machine, tool};

use crate::{left_host, named};

/// `cuda` and `hip` are `driver_rules.c`, linked with each driver.
fn rules() -> (Case, Machine) {
    let (case, machine) = (Case::new(), Machine::of("sm_80,sm_80,gfx90a,gfx90a"));
    let headers = tool("cuda12/nvidia/cuda_runtime/include");
    case.kernels("k.o", &named("k", 1, "compute_70,gfx90a")).on(
        &machine,
        &format!(
            "packager extract k.o -o .; mv *.ptx cuda.image; mv *.hsaco hip.image; CC=\"cc $W $P/driver_rules.c\"
            $CC -isystem '{}' $UNIBIN_CUDA_LIBRARY -Wl,-rpath,${{UNIBIN_CUDA_LIBRARY%/*}} -o cuda
            $CC -DHIP $UNIBIN_HIP_LIBRARY -Wl,-rpath,${{UNIBIN_HIP_LIBRARY%/*}} -o hip",
            headers.display()
        ),
    );
    (case, machine)
}

#[test]
fn work_keeps_only_the_order_that_streams_and_events_promise() {
    let (case, machine) = rules();
    for vendor in ["cuda", "hip"] {
        let run =
            |seed| case.passes(&machine, &format!("SIM_CUDA_SEED={seed} SIM_HIP_SEED={seed} ./{vendor} order")).stdout;
        let outcomes: BTreeSet<_> = (0..100).map(run).collect();
        assert_eq!(Vec::from_iter(outcomes), ["00111", "01111", "10111", "11111"], "{vendor}");
        assert_eq!(run(7), run(7));
    }
}

#[test]
fn callbacks_pools_and_the_clock_behave_and_misuse_is_named() {
    let (case, machine) = rules();
    for vendor in ["cuda", "hip"] {
        for scene in ["callback", "overlap", "pool"] {
            case.passes(&machine, &format!("./{vendor} {scene}"));
        }
        assert_eq!(case.try_on(&machine, &format!("./{vendor} host_reads_device")).status, 128 + 11);
        for (scene, words) in [
            ("foreign_event", "an event on another device's stream"),
            ("call_in_callback", "a call from a host callback"),
            ("early_unload", "unloading a module whose kernels have not ended"),
        ] {
            case.passes(&machine, &format!("SIM_LOG={vendor}.log ./{vendor} {scene} <{vendor}.image"));
            case.sh(&format!("grep \"misuse: {words}\" {vendor}.log"));
        }
    }
    assert_eq!(case.passes(&machine, "./cuda late").stdout, "4");
    case.sh("rm *.log");
    assert_eq!(case.try_on(&machine, "SIM_LOG=log SIM_CUDA_VERSION=11010 ./cuda pool").status, 2);
}

#[test]
fn two_variables_are_enough_and_each_call_is_listed() {
    let case = left_host("--offload-arch=sm_80,gfx90a");
    for (vendor, library, device, launch) in [
        ("CUDA", Machine::cuda_driver(""), "sm_80", "cuLaunchKernel"),
        ("HIP", Machine::hip_driver(6), "gfx90a:sramecc+:xnack-", "hipModuleLaunchKernel"),
    ] {
        let script = format!(
            "cp '{}' driver; env -i UNIBIN_{vendor}_LIBRARY=./driver SIM_{vendor}_DEVICES={device} SIM_CALLS={vendor} \
            CUDA_VISIBLE_DEVICES=0 UNIBIN_DEVICE=gpu ./app",
            library.display()
        );
        assert!(case.sh(&script).starts_with("the region ran on device"));
        let calls = String::from_utf8(case.read(vendor)).unwrap();
        assert_eq!(calls.lines().filter(|name| *name == launch).count(), 1, "{calls}");
    }
}

/// What a real client does and the driver refuses is the driver's fault.
#[test]
fn llvms_own_runtime_runs_on_the_simulated_cuda_driver() {
    let case = Case::new();
    // One keeps the PTX, as the cubin's twin. The other gives the cubin CUDA 12's header, the last that LLVM 19 reads.
    let real = tool("cuda13/nvidia/cu13/bin");
    case.write(
        "bin/ptxas",
        format!("#!/bin/bash\nfor a; do [[ $a != *.s ]] || cp \"$a\" k.ptx; done; '{}/ptxas' \"$@\"", real.display()),
    );
    case.write(
        "bin/nvlink",
        format!(
            r#"#!/bin/bash
            '{}/nvlink' "$@" || exit; while [ "$1" != -o ]; do shift; done
            for change in '8 \7' '20 \170' '48 \120\5\120\0'; do
                printf "${{change#* }}" | dd of="$2" bs=1 seek="${{change% *}}" conv=notrunc status=none
            done"#,
            real.display()
        ),
    );
    for (program, status) in [("$ROOT/examples/openmp/jacobi.c", 0), ("$P/openmp/teams.c", 42)] {
        let cubin = case.sh(&format!(
            "chmod +x bin/*; PATH=$PWD/bin:$PATH; rm -rf images
            clang-19 -O2 -fopenmp --offload-arch=sm_80 -foffload-lto -nogpulib --cuda-feature=+ptx70 {program} -lm \
                -Xarch_device -fno-math-errno -nogpuinc \
                -lomptarget.devicertl -Wl,-rpath,/usr/lib/llvm-19/lib -o app; packager extract app -o images"
        ));
        case.twin(cubin.trim(), "k.ptx");
        let script = "cp $UNIBIN_CUDA_LIBRARY libcuda.so; LD_LIBRARY_PATH=. OMP_TARGET_OFFLOAD=mandatory ./app";
        let ran = case.try_on(&Machine::of("sm_80"), script);
        assert!(ran.status == status && ran.stderr.is_empty() && ran.events("launch").len() > 5, "{ran:?}");
    }
}
