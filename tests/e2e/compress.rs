//! `--compress`, and what images share.

use unibin_format::{Bundle, Codec};
use unibin_tests::{ALL_TARGETS, Case, Machine};

const EFFORTS: [&str; 4] = ["none", "fast", "default", "max"];

#[test]
fn every_effort_gives_every_image_back_in_pack_compile_and_the_wrapper() {
    let case = crate::linkers::parts();
    case.kernels("k.o", &format!("$P/features.c --arch {ALL_TARGETS}")).sh("packager extract k.o -o images");
    let sizes = EFFORTS.map(|effort| {
        case.sh(&format!(
            "packager pack images/* --compress {effort} -o {effort}; packager pack k.o --compress={effort} -o again; cmp {effort} again
            packager extract {effort} -o out; diff -r images out; packager pack {effort} -o kept; cmp {effort} kept"
        ));
        case.read(effort).len()
    });
    assert!(sizes.is_sorted_by(|a, b| a > b) && sizes[2] * 3 < sizes[0], "{sizes:?}");

    let stored = |file: &str| case.list(file)["bundles"][0]["size"].as_u64().unwrap();
    let [none, max] = ["--compress none", "-Wl,--compress=MAX"].map(|flag| {
        case.sh(&format!("linker-wrapper cc {flag} main.o ca.o cb.o a.o b.o -o app"));
        assert_eq!(case.passes(&Machine::of("sm_80"), "./app").stdout, "12");
        stored("app")
    });
    case.sh("linker-wrapper cc main.o ca.o cb.o a.o b.o -o app");
    assert!(max < stored("app") && stored("app") * 2 < none);
    case.sh("linker-wrapper --compress=none clang-19 -fopenmp --offload-arch=host $ROOT/examples/openmp/left-host.c -o app; ./app");
    assert_eq!(case.listed("app", "images", "size"), case.listed("app", "images", "stored_size"));
    case.sh("packager compile $P/named.c -DNAME=k -DVALUE=1 --arch sm_80 --compress none -o k.unibin");
    assert!(
        Bundle::parse(&case.read("k.unibin")).unwrap().catalog.blocks.iter().all(|block| block.codec == Codec::None)
    );
    case.fails(
        &Machine::bare(),
        "linker-wrapper cc --compress=tight main.o",
        &["`tight`", "none, fast, default or max"],
    );
}

#[test]
fn data_that_modules_and_architectures_repeat_is_stored_once() {
    let case = Case::new();
    let mut random = fastrand::Rng::with_seed(1);
    let numbers: Vec<_> = (0..25_000).map(|_| random.u32(..).to_string()).collect();
    case.write("k.c", format!("#include <unibin/kernel.h>\nstatic const unsigned table[] = {{{}}};\nUNIBIN_KERNEL(NAME, (unsigned *, p)) {{ *p = table[*p]; }}", numbers.join(",")));
    case.sh("for name in a b; do packager compile k.c -DNAME=$name --arch sm_60,sm_80,sm_90 -o $name.o; done
        packager pack a.o b.o --compress default -o small; packager extract small -o images
        for image in images/*; do head -c 9M /dev/zero >>$image; done; packager pack images/* -o large");
    // The second no longer fits in one block.
    for file in ["small", "large"] {
        assert!((100_000..115_000).contains(&case.read(file).len()), "{file}: {}", case.read(file).len());
        case.sh(&format!("packager verify {file}"));
    }
    assert!(Bundle::parse(&case.read("large")).unwrap().catalog.blocks.len() > 2);
}

#[test]
fn long_work_shows_progress_only_on_a_terminal() {
    let case = Case::new();
    case.sh("cc -shared -fPIC -DNAME=k -DVALUE=1 $P/named.c -o k.so; head -c 8M /dev/urandom >>k.so");
    assert_eq!(case.on(&Machine::bare(), "packager pack k.so -o k.o").stderr, "");
    assert!(
        case.sh("TERM=xterm script -qec 'stty cols 80; packager pack k.so -o k.o' /dev/null").contains("compressing")
    );
}
