//! `packager check`.

use unibin_tests::{Case, Machine};

use crate::named;

/// `app` has kernel `a` for sm_70, its PTX, gfx90a:xnack+ and the host, and `b` for sm_80 and gfx9-generic.
fn case() -> Case {
    let case = Case::new();
    case.kernels("a.o", &named("a", 1, "sm_70,ptx,gfx90a:xnack+,x86-64"))
        .kernels("b.o", &named("b", 2, "sm_80,gfx9-generic"));
    case.sh("linker-wrapper cc $P/by_name.c a.o b.o -o app 2>/dev/null");
    case
}

#[test]
fn each_verdict_has_its_reasons_its_fix_and_its_status() {
    let case = case();
    for (arguments, status, words) in [
        ("a.o --device V100", 0, &["V100 (sm_70): 1 kernel(s): 1 run natively", "from sm_70 cubin: `a`"][..]),
        (
            "app --device 'geforce RTX 3090'",
            0,
            &["1 run natively, 1 run by JIT", "another major version", "--arch sm_86"],
        ),
        ("app --device sm_75", 1, &["do not run at all: `b`", "sm_80 cubin  built for another major version"]),
        ("a.o --device gfx90a:xnack-", 1, &["only on the host: `a`", "needs xnack+", "rebuild with --arch gfx90a"]),
        ("a.o --device mi250x:xnack+", 0, &["1 run natively"]),
        (
            "a.o --device sm_70@418.87",
            1,
            &["sm_70, CUDA 10.1", "the loader needs a driver for CUDA 11.0", "only on the host", "update the driver"],
        ),
        ("a.o --device gfx90a@4.5", 1, &["the loader needs a driver for ROCm 5.0"]),
        ("b.o --device MI50 --driver 6.3", 1, &["needs a driver for ROCm 6.4"]),
        ("b.o --device MI50@6.4 --driver 6.2", 0, &["from gfx9-generic hsaco"]),
        ("a.o --device host", 0, &["from x86-64 host"]),
        ("app", 1, &["1 run natively, 1 do not run at all", "--arch cpu"]),
    ] {
        let ran = case.try_on(&Machine::bare(), &format!("packager check {arguments}"));
        assert!(ran.status == status && words.iter().all(|word| ran.stdout.contains(word)), "{arguments}: {ran:#?}");
    }
    case.fails(&Machine::bare(), "packager check app --device 'Voodoo 2'", &["`Voodoo 2` is not a device", "sm_86"]);
    case.fails(&Machine::bare(), "packager check app --device A100@new", &["`new` is not a driver's version"]);
    case.fails(&Machine::bare(), "packager check app --device A100@8.0", &["not a version of the driver for A100"]);
    case.fails(&Machine::bare(), "packager check app --device A100 --driver 6.2", &["for any of these devices"]);
    assert_eq!(case.try_on(&Machine::bare(), "packager check app --driver 12.2").status, 2);
    case.sh(r#"echo '{"devices": [{"target": "sm_70"}]}' >old.json"#);
    case.fails(
        &Machine::bare(),
        "packager check a.o --device old.json,T4@12.2 --driver 10.2 >&2",
        &["sm_70, CUDA 10.2"],
    );
    case.fails(&Machine::bare(), "packager check app --device sm_50 | true", &[]);
}

#[test]
fn many_devices_are_a_matrix_and_a_customers_file_stands_for_their_machine() {
    let (case, machine) = (case(), Machine::of("sm_80,sm_80,gfx906").with("SIM_HIP_VERSION", "60342131"));
    let matrix = case.fails(&Machine::bare(), "packager check app --device A100,T4 --device gfx906", &[]).stdout;
    let rows: Vec<_> =
        matrix.lines().take(4).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[1..], ["A100 (sm_80) 1 1 0 0 ok", "T4 (sm_75) 1 0 0 1 FAILS", "gfx906 1 0 1 0 FAILS"]);

    let here = case.fails(&machine, "packager devices --json >plain; packager check app", &[]).stdout;
    case.sh(r"{ printf '\xef\xbb\xbf'; sed 's/$/\r/' plain; } >'their devices.JSON'");
    assert_eq!(case.fails(&Machine::bare(), "packager check app --device 'their devices.JSON'", &[]).stdout, here);
    assert_eq!(here.matches("Simulated NVIDIA (sm_80, CUDA").count(), 2, "{here}");
    let json = case.fails(&Machine::bare(), "packager check app --device plain --json", &[]).stdout;
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!([&json["devices"][0]["runs"], &json["devices"][1]["runs"]], ["jit", "none"]);
    assert_eq!(json["devices"][0]["driver"], "CUDA 13.0");
    case.fails(&Machine::bare(), "packager check app --device a.o", &["a.o: this is not a list of devices"]);
}

#[test]
fn it_agrees_with_the_loader() {
    let case = case();
    for device in ["sm_60", "sm_70", "sm_75", "sm_86", "sm_90", "gfx906", "gfx90a:xnack+", "gfx90a:xnack-"] {
        for kernel in ["a", "b"] {
            let checked = case.try_on(&Machine::bare(), &format!("packager check {kernel}.o --device {device}"));
            let ran = case.try_on(&Machine::of(device), &format!("./app {kernel}"));
            assert_eq!(checked.status == 0, !ran.events("launch").is_empty(), "{kernel} on {device}: {ran:?}");
        }
    }
}
