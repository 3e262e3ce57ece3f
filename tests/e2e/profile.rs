//! `UNIBIN_PROFILE`

use serde_json::Value;
use unibin_tests::{Case, Machine};

use crate::{FEW, GFX90A, app};

/// The launches, the bytes in and the bytes out in the row that ends with `what`.
#[track_caller]
fn row<'a>(summary: &'a str, what: &str) -> [&'a str; 3] {
    let line = summary.lines().find(|line| line.ends_with(what)).unwrap_or_else(|| panic!("no `{what}` in\n{summary}"));
    let cells: Vec<_> = line.split_whitespace().collect();
    [cells[0], cells[3], cells[4]]
}

#[test]
fn the_summary_names_each_region_and_its_line() {
    let case = Case::new();
    case.write(
        "app.cpp",
        "struct Grid { static void step(double *x); };\nvoid Grid::step(double *x) {
        #pragma omp target map(to: x[0:100]) map(from: x[100:10])\nx[100] = x[0]; }
        int main() { static double x[110]; for (int i = 0; i < 3; i++) Grid::step(x);
        #pragma omp target enter data map(to: x)\n}",
    );
    for (flags, region, data) in
        [("", "at line 3", "(enter data)"), ("-g", "at app.cpp:3", "(enter data) at app.cpp:6")]
    {
        case.sh(&format!(
            "linker-wrapper clang++-19 $W {flags} -fopenmp --offload-arch=sm_70,gfx90a,host app.cpp -o app"
        ));
        for device in ["cpu", "sm_80", GFX90A] {
            let summary = case.on(&Machine::of(device), "UNIBIN_PROFILE=1 ./app").stderr;
            assert_eq!(row(&summary, &format!("region in Grid::step(double*) {region}")), ["3", "2400", "240"]);
            assert_eq!(row(&summary, data), ["0", "880", "0"]);
        }
    }
    assert_eq!(case.on(&Machine::of("sm_80"), "UNIBIN_PROFILE=0 ./app").stderr, "");
    case.fails(&Machine::bare(), "UNIBIN_PROFILE=out.txt ./app", &["UNIBIN_PROFILE is `out.txt`", "ends in .json"]);
}

#[test]
fn the_trace_has_the_devices_own_times_and_a_track_for_each_queue() {
    let case = app("$P/process.c", &format!("$P/basic.c --arch {FEW}"));
    for device in ["", "sm_80", GFX90A] {
        let machine = Machine::of(device).with("SIM_CUDA_KERNEL_TIME", "250000").with("SIM_HIP_KERNEL_TIME", "250000");
        assert_eq!(case.passes(&machine, "UNIBIN_PROFILE='My trace.JSON' ./app exit_early").stderr, "");
        let trace: Value = serde_json::from_slice(&case.read("My trace.JSON")).unwrap();
        let events = trace["traceEvents"].as_array().unwrap();
        let launches = Vec::from_iter(events.iter().filter(|event| event["name"] == "append at basic.c:13"));
        let tracks = std::collections::BTreeSet::from_iter(launches.iter().map(|event| event["tid"].as_u64()));
        assert_eq!((launches.len(), tracks.len()), (50, 5), "on {device}: {trace}");
        assert!(launches.iter().all(|event| event["ph"] == "X" && event["ts"].is_f64()));
        let shortest = launches.iter().map(|event| event["dur"].as_f64().unwrap()).fold(f64::MAX, f64::min);
        assert!(device.is_empty() || (250.0..260.0).contains(&shortest), "{shortest} µs");
        assert_eq!(
            events.iter().filter(|event| event["name"] == "copy out").count(),
            if device.is_empty() { 0 } else { 51 }
        );
    }
    case.passes(
        &Machine::bare(),
        "UNIBIN_PROFILE=rank-%p.json ./app width & wait $! || test -s rank-$!.json && exit 42",
    );
    let ran = case.passes(&Machine::bare(), "UNIBIN_PROFILE=absent/trace.json ./app width");
    assert!(ran.stderr.contains("cannot write") && ran.stderr.contains("absent/trace.json"), "{ran:?}");
}
