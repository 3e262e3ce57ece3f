//! Finding devices, choosing one, and choosing an image for it.

use unibin_tests::{Case, Machine, tool};

use crate::{FEW, GFX90A, app, example, named};

fn by_name(targets: &str) -> Case {
    app("$P/by_name.c", &named("k", 5, targets))
}

#[test]
fn without_a_gpu_the_host_runs_it_in_silence() {
    let case = example("saxpy", "main");
    let cuda = |path| Machine::of("sm_80").with("UNIBIN_CUDA_LIBRARY", path);
    for (machine, reason) in [
        (Machine::bare(), "NVIDIA: /absent/libcuda.so.1: cannot open"),
        (Machine::of(""), "AMD: hipInit failed with A_SIMULATED_ERROR (100)"),
        (Machine::of("sm_80").with("SIM_CUDA_FAIL", "cuInit=34"), "cuInit failed with A_SIMULATED_ERROR (34)"),
        (cuda(case.path("k.o")), "NVIDIA: "),
    ] {
        let ran = case.on(&machine, "./app");
        assert!(
            ran.stdout.starts_with("saxpy on CPU")
                && ran.stdout.ends_with("omp path: correct\n")
                && ran.stderr.is_empty(),
            "{ran:?}"
        );
        let log = case.on(&machine, "UNIBIN_LOG=info ./app").stderr;
        assert!(log.contains(reason) && log.contains("the default is the host (x86-64"), "{log}");
    }
}

/// These are the vendors' own libraries, with no device behind them. Every function that we need is found in them.
#[test]
fn real_drivers_with_no_device_are_passed_over() {
    let case = example("saxpy", "main");
    let hidden = || Machine::bare().with("CUDA_VISIBLE_DEVICES", "-1").with("ROCR_VISIBLE_DEVICES", "-1");
    for (variable, library, reason) in [
        ("UNIBIN_CUDA_LIBRARY", tool("conda/cuda-compat/libcuda.so.1"), "cuInit failed with CUDA_ERROR_"),
        ("UNIBIN_HIP_LIBRARY", "libamdhip64.so".into(), "hipInit failed with hipError"),
        ("UNIBIN_HIP_LIBRARY", tool("conda/lib/libamdhip64.so.6"), "hipInit failed with hipError"),
    ] {
        let machine = hidden().with(variable, library);
        let ran = case.on(&machine, "./app");
        assert!(ran.stdout.starts_with("saxpy on CPU") && ran.stderr.is_empty(), "{ran:?}");
        let report = case.on(&machine, "packager devices").stdout;
        assert!(report.contains(reason), "{report}");
    }
}

#[test]
fn the_driver_is_found_by_its_soname_and_a_toolkits_stub_is_not() {
    let case = example("saxpy", "main");
    let script = "mkdir lib; cp $UNIBIN_CUDA_LIBRARY lib/libcuda.so.1; echo stub >lib/libcuda.so; UNIBIN_CUDA_LIBRARY= LD_LIBRARY_PATH=lib ./app";
    assert_eq!(case.on(&Machine::of("sm_80"), script).stdout, "saxpy on Simulated NVIDIA (sm_80), acc path: correct\n");
}

#[test]
fn flags_then_variables_choose_the_device_and_the_path() {
    let case = example("saxpy", "main");
    let machine = Machine::of("sm_70,sm_80,gfx906,cpu").with("UNIBIN_HIP_LIBRARY", Machine::hip_driver(5));
    for (command, expected) in [
        ("./app", "(sm_70), acc"),
        ("./app --offload-model=omp", "(sm_70), omp"),
        ("./app --offload-device=AMD", "(gfx906), acc"),
        ("./app x --offload-device 1 --offload-model omp", "(sm_80), omp"),
        ("./app --offload-device=nvidia:1", "(sm_80), acc"),
        ("./app --offload-device=cpu", "CPU device"),
        ("./app --offload-device=4", "on CPU ("),
        ("./app --offload-device=host", "), omp"),
        ("./app -- --offload-device=host", "(sm_70)"),
        ("UNIBIN_DEVICE=' Amd' UNIBIN_MODEL=OMP ./app", "(gfx906), omp"),
        ("UNIBIN_DEVICE=nonsense UNIBIN_MODEL=omp ./app --offload-device=1 --offload-model=auto", "(sm_80), acc"),
        ("OMP_DEFAULT_DEVICE=2 ACC_DEVICE_NUM=1 ./app --offload-model=omp", "(gfx906), omp"),
        ("OMP_DEFAULT_DEVICE=2 ACC_DEVICE_NUM=1 ./app --offload-model=acc", "(sm_80), acc"),
        ("OMP_TARGET_OFFLOAD=disabled ACC_DEVICE_NUM=0 ./app", "on CPU ("),
        ("ACC_DEVICE_TYPE=RADEON ./app", "(gfx906), acc"),
        ("OMP_TARGET_OFFLOAD=DISABLED ./app", "on CPU ("),
        ("CUDA_VISIBLE_DEVICES=1 ./app", "(sm_80)"),
        ("CUDA_VISIBLE_DEVICES= ./app", "(gfx906)"),
        ("CUDA_VISIBLE_DEVICES= HIP_VISIBLE_DEVICES=-1 ./app", "CPU device"),
    ] {
        let ran = case.on(&machine, command);
        assert!(ran.stdout.contains(expected) && ran.stdout.ends_with("correct\n"), "{command}: {}", ran.stdout);
    }
    for (command, words) in [
        ("./app --offload-model=cuda", "--offload-model is `cuda`\nhelp: give omp, acc or auto"),
        ("./app --offload-device", "--offload-device needs a value"),
        ("./app --offload-device=5", "there is no device 5\n  device 0 (Simulated NVIDIA, sm_70)"),
        ("UNIBIN_DEVICE=amd:1 ./app", "UNIBIN_DEVICE: there is no usable amd device 1"),
        ("UNIBIN_HOST_DEVICES=many ./app", "UNIBIN_HOST_DEVICES is `many`"),
    ] {
        case.fails(&machine, command, &[words]);
    }
}

#[test]
fn each_path_takes_its_variant() {
    for (sources, omp, acc) in [
        ("$P/named.c,model=omp $P/named.c,model=acc", "100", "200"),
        ("$P/named.c,model=acc", "200", "200"),
        ("$P/named.c,model=omp", "100", "100"),
    ] {
        let case = app("$P/by_name.c", &format!("{sources} -DNAME=k --arch {FEW}"));
        for machine in ["", "sm_80", GFX90A].map(Machine::of) {
            let run = |model| case.passes(&machine, &format!("./app k --offload-model={model}")).stdout;
            assert_eq!([run("omp"), run("acc")], [omp, acc]);
        }
    }
    let case = by_name(FEW);
    case.kernels("acc.o", &format!("$P/named.c,model=acc -DNAME=k --arch {FEW}"))
        .sh("linker-wrapper cc $P/by_name.c k.o acc.o -o app");
    assert_eq!(case.passes(&Machine::of("sm_80"), "./app k --offload-model=omp || ./app k").stdout, "5200");
}

#[test]
fn features_suffixes_and_generic_targets_are_matched() {
    let case =
        by_name("sm_90,sm_90a,sm_100f,sm_120,gfx90a:xnack+,gfx90a:sramecc+:xnack-,gfx9-generic,gfx942,gfx1100,gfx1201");
    for (device, image) in [
        ("sm_90", "sm_90a"),
        ("sm_103", "sm_100"),
        ("sm_121", "sm_120"),
        ("gfx90a:sramecc-:xnack+", "gfx90a:xnack+"),
        (GFX90A, GFX90A),
        ("gfx906:sramecc+:xnack-", "gfx9-generic"),
        ("gfx942:sramecc+:xnack-:future+", "gfx942"),
    ] {
        let ran = case.passes(&Machine::of(device), "./app k");
        assert!(ran.stdout == "5" && ran.events("load")[0].ends_with(&format!("={image}")), "{ran:?}");
    }
    for device in ["gfx1100", "gfx1201"] {
        let ran = case.try_on(&Machine::of(device), "./app k");
        assert!(ran.events("load")[0].ends_with(device) && ran.stderr.contains("loaded but not executed"), "{ran:?}");
    }
    case.fails(
        &Machine::of("gfx90a:sramecc-:xnack-"),
        "./app k",
        &["needs xnack+", "needs sramecc+", "no image of kernel `k` runs on the host"],
    );
}

#[test]
fn when_the_driver_refuses_an_image_the_next_is_tried() {
    let case = example("jacobi", "main");
    let ran = case.on(&Machine::of("sm_86").with("SIM_CUDA_REFUSE", "sm_80"), "UNIBIN_LOG=info ./app");
    assert_eq!(ran.events("load"), ["CUDA load device=0 image=compute_37"]);
    for line in [
        "not sm_70 cubin: built for another major version",
        "not sm_80 cubin: cuModuleLoadData failed",
        "chose sm_37 ptx (compiled by the driver)",
    ] {
        assert!(ran.stderr.contains(line), "{}", ran.stderr);
    }
    // Jacobi maps its data before its first launch, so this must be found out while the device is being chosen.
    let refusing = |devices| Machine::of(devices).with("SIM_CUDA_REFUSE", "all");
    assert!(case.on(&refusing("sm_86,gfx906"), "./app").stdout.contains("(gfx906), acc path"));
    let ran = case.on(&refusing("sm_86"), "./app");
    assert!(
        ran.stdout.contains("on CPU") && ran.stdout.contains("omp path") && ran.stderr.matches("warning").count() == 1,
        "{ran:?}"
    );
    case.fails(
        &refusing("sm_86"),
        "./app --offload-device=nvidia",
        &["no image of kernel `jacobi` runs on device 0", "update the driver"],
    );
}

#[test]
fn an_unusable_gpu_gives_one_warning_or_an_error() {
    let case = by_name("sm_70,compute_90,gfx906,x86-64");
    let ran = case.passes(&Machine::of("sm_86"), "./app k k");
    let warning = "unibin: warning: no image of this program runs on Simulated NVIDIA (sm_86)\n  \
        sm_70 cubin      built for another major version\n  sm_90 ptx        needs sm_90 or newer\nhelp: rebuild with --arch sm_86\n";
    assert_eq!((&*ran.stdout, &*ran.stderr), ("5 5", warning));
    assert_eq!(case.passes(&Machine::of("sm_86"), "./app k --offload-device=host").stderr, "");
    let old_driver = Machine::of("sm_90").with("SIM_CUDA_VERSION", "11040");
    assert!(
        case.passes(&old_driver, "./app k")
            .stderr
            .contains("needs a driver for CUDA 11.8 or newer; this one is for 11.4")
    );
    case.fails(&Machine::of("sm_86,gfx906"), "OMP_TARGET_OFFLOAD=mandatory ./app k", &["mandatory", "--arch sm_86"]);
    case.fails(&Machine::bare(), "OMP_TARGET_OFFLOAD=mandatory ./app k", &["mandatory, and no device is usable"]);

    let case = app("$ROOT/examples/devices/device-info.c", "$ROOT/examples/devices/kernels.c --arch x86-64");
    assert!(case.on(&Machine::of("sm_80,gfx906"), "./app").stdout.starts_with("2 devices present, 0 usable"));
}

#[test]
fn the_host_stands_in_only_while_the_device_is_being_chosen() {
    let case = by_name(FEW);
    case.kernels("host.o", &named("h", 6, "x86-64")).sh("linker-wrapper cc $P/by_name.c k.o host.o -o app");
    assert_eq!(case.passes(&Machine::of("sm_80"), "./app h k").stdout, "6 5");
    case.fails(
        &Machine::of("sm_80"),
        "./app k h",
        &["no image of kernel `h` runs on device 0", "rebuild with --arch sm_80"],
    );
}

#[test]
fn host_images_follow_the_cpus_features() {
    let case = by_name("host,x86-64-v2");
    // qemu has no AVX-512, so for x86-64-v4 it shows only the refusal.
    for (cpu, level) in
        [("qemu64", "x86-64"), ("Nehalem", "x86-64-v2"), ("Haswell", "x86-64-v3"), ("Haswell,-fma", "x86-64-v2")]
    {
        let ran = case.passes(&Machine::bare(), &format!("UNIBIN_LOG=info qemu-x86_64 -cpu {cpu} ./app k"));
        assert!(ran.stdout == "5" && ran.stderr.contains(&format!("chose {level} host (exact match)")), "{ran:?}");
        assert!(ran.stderr.contains("not x86-64-v4 host: needs x86-64-v4 or newer"));
    }
}

#[test]
fn damage_is_reported_and_never_run() {
    let case = by_name("sm_80,compute_80,x86-64");
    let (good, size) = (case.read("app"), case.list("app")["bundles"][0]["size"].as_u64().unwrap() as usize);
    let bundle = case.sh("objcopy -O binary -j .lrodata.unibin k.o k.unibin; head -c 72 k.unibin | od -An -v -tu1");
    let header: Vec<u8> = bundle.split_whitespace().map(|byte| byte.parse().unwrap()).collect();
    let start = good.windows(72).position(|window| window == header).unwrap();
    let payload = u64::from_le_bytes(header[32..40].try_into().unwrap()) as usize;
    for (offset, device, words) in [
        (payload + 200, "sm_80", "the sm_80 image is damaged"),
        (size - 200, "", "the x86-64 image is damaged"),
        (payload - 3, "sm_80", "tables are damaged"),
        (8, "", "format version 5.0, and this release reads version 1\nhelp: use a newer release"),
    ] {
        let mut bytes = good.clone();
        bytes[start + offset] ^= 4;
        let ran = case.write("app", bytes).fails(&Machine::of(device), "./app k", &["/app: ", words]);
        assert!(
            ran.stdout.is_empty() && ran.events("load").is_empty() && ran.stderr.matches("error").count() == 1,
            "{ran:?}"
        );
        case.fails(&Machine::bare(), "packager verify app", &["app: ", words]);
    }
}
