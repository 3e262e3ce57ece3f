//! The threaded scenes under ThreadSanitizer, which watches the loader and the programs, and not the kernels.

use unibin_tests::{Case, Machine};

use crate::FEW;

#[test]
#[ignore = "slow: builds the loader again"]
fn thread_sanitizer_finds_no_race() {
    let case = Case::new();
    case.kernels("k.o", &format!("$P/basic.c --arch {FEW}")).sh(
        r#"$ROOT/tests/sanitized-loader loader.a; runtime=$(echo "$(rustc --print target-libdir)"/librustc-*_rt.tsan.a)
        for name in process data shuffle; do
            clang-19 $W -g -fsanitize=thread -c $P/$name.c
            cc $name.o k.o loader.a -Wl,--whole-archive "$runtime" -Wl,--no-whole-archive -rdynamic -lm -o $name
        done"#,
    );
    let mut runs = vec![("sm_80,gfx90a,cpu", "process threads"), ("sm_80", "process queue_errors")];
    for devices in ["cpu,cpu", "sm_80,sm_80", "gfx90a,gfx90a"] {
        let scenes = ["process threads", "process exit_early", "data omp_depend", "data acc_queues", "shuffle 1"];
        runs.extend(scenes.map(|scene| (devices, scene)));
    }
    runs.extend(["process width", "process nested", "process nested_tasks"].map(|scene| ("", scene)));
    for (devices, scene) in runs {
        // It needs the layout of memory that it knows.
        let ran = case.try_on(&Machine::of(devices), &format!("setarch -R ./{scene}"));
        assert!(ran.status == 42 && ran.stderr.is_empty(), "{scene} on {devices}:\n{}", ran.stderr);
    }
}
