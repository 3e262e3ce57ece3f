//! The self-contained hardware test: it builds, its script works, and it passes on this machine's GPUs if it has any.

use unibin_tests::{Case, Machine};

#[test]
fn the_hardware_test_builds_and_runs_where_there_is_a_gpu() {
    let case = Case::new();
    let has_gpu = case
        .on(&Machine::real(), "packager devices")
        .stdout
        .lines()
        .any(|line| line.starts_with("nvidia ") || line.starts_with("amd "));
    // With no GPU to run them, the other targets would only take time.
    case.sh(&format!("{} $ROOT/tests/hardware/build out", if has_gpu { "" } else { "ARCH=sm_90,gfx90a,x86-64" }));
    assert!(case.sh("du -sm out | cut -f1").trim().parse::<u32>().unwrap() < 64);
    assert_eq!(case.list("out/features")["needs"]["glibc"], "2.28");
    let ran = case.try_on(&Machine::real(), "out/run");
    assert_eq!(ran.status, if has_gpu { 0 } else { 77 }, "{}", ran.stdout);
    let verdict = if has_gpu {
        &ran.stdout
    } else {
        "SKIPPED: the hardware test was built but not run, since this machine has no GPU\n"
    };
    // Written past the harness, which would hide it.
    std::io::Write::write_all(&mut std::io::stderr(), verdict.as_bytes()).unwrap();
}
