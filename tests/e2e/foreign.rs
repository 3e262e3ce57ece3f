//! Other tool chains' fat binaries, beside those tool chains' own tools.

use unibin_tests::{Case, Machine, parsers, real_libraries, tool};

/// The sorted hashes of the files that `pattern` names.
fn hashes(case: &Case, pattern: &str) -> String {
    case.sh(&format!("sha256sum {pattern} | cut -c-64 | sort"))
}

#[test]
fn curand_reads_as_with_cuobjdump_and_packs_with_its_modules_apart() {
    let case = Case::new();
    let summary = case.sh(&format!(
        r#"{}; ln -s "$CURAND" lib.so; mkdir theirs; (cd theirs; for kind in -xelf -xptx; do "$CUOBJDUMP" $kind all ../lib.so; done >/dev/null)
        packager extract lib.so -o ours >/dev/null; packager pack lib.so -o k.unibin; packager extract k.unibin -o again >/dev/null
        packager list lib.so"#,
        real_libraries()
    ));
    assert_eq!(hashes(&case, "ours/*.cubin").lines().count(), 143);
    assert_eq!([hashes(&case, "ours/*"), hashes(&case, "again/*")], [(); 2].map(|()| hashes(&case, "theirs/*")));
    assert!(summary.contains("NVIDIA fatbin, 153 images in 11 module(s)") && summary.lines().count() < 25, "{summary}");
    assert!(summary.lines().any(|line| line.split_whitespace().take(5).eq(["sm_80", "cubin", "11", "6.3", "MB"])));
    assert_eq!(case.listed("k.unibin", "bundles", "modules"), "11");
    assert!(case.read("k.unibin").len() < 8_000_000);
    assert!(case.sh("packager list --kernels lib.so").contains("void gen_sequenced<curandStateXORWOW"));
    assert_eq!(case.on(&Machine::bare(), "packager list --kernels lib.so | head -1").stderr, "");
    case.sh("packager check lib.so --device 'A100,rtx 4090'");
    case.fails(&Machine::bare(), "packager check lib.so --device K80", &[]);
}

#[test]
fn rocrand_reads_as_with_the_bundler() {
    let case = Case::new();
    case.sh(&format!(
        r#"{}; llvm-objcopy --dump-section .hip_fatbin=fat "$ROCRAND" /dev/null; mkdir theirs; packager extract "$ROCRAND" -o ours
        for id in $(clang-offload-bundler --type=o --list --input=fat | grep gfx); do
            clang-offload-bundler --type=o --unbundle --targets=$id --input=fat --output=theirs/$id
        done"#,
        real_libraries()
    ));
    assert_eq!(hashes(&case, "ours/*"), hashes(&case, "theirs/*"));
    assert!(hashes(&case, "ours/*").lines().count() >= 7);
}

#[test]
fn every_container_is_known_by_its_contents_and_gives_the_same_images() {
    let case = parsers::samples();
    let listed = |file: &str| ["target", "kind", "sha256"].map(|field| case.listed(file, "images", field));
    let [plain, lz4, zstd] = ["none", "speed", "size"].map(|mode| listed(&format!("fatbin/{mode}")));
    assert_eq!(plain[..2], ["sm_80 sm_80 sm_90a", "cubin ptx cubin"].map(String::from)[..]);
    assert!(lz4 == zstd && plain[..2] == lz4[..2]);
    assert_eq!(case.listed("fatbin/speed", "entries", "demangled"), "void fill<int>(int*)");

    let amd = case.sh("echo -n $(sha256sum image/*.hsaco | cut -c-64)");
    for version in ["plain", "v1", "v2", "v3", "zlib"] {
        assert_eq!(
            listed(&format!("offload-bundle/{version}")),
            ["gfx906 gfx90a:xnack-", "hsaco hsaco", &amd],
            "{version}"
        );
    }
    // Many in a row, padded as a linker pads them, in an archive and in a library.
    case.sh("for version in zlib v1 plain v3 v2; do cat offload-bundle/$version >>many; truncate -s %4096 many; done
        cat fatbin/{none,size} >fatbins; echo | cc -c -xc - -o empty.o
        llvm-objcopy --add-section .hip_fatbin=many --add-section .nv_fatbin=fatbins --add-section .llvm.offloading=offload-binary/two \
            --set-section-flags .hip_fatbin=alloc,readonly --set-section-flags .nv_fatbin=alloc,readonly empty.o all.o
        ar rc all.a empty.o all.o; cc -shared all.o -o all.so; objcopy --only-keep-debug all.so all.debug");
    for file in ["all.o", "all.a", "all.so"] {
        assert_eq!(
            (&*case.listed(file, "bundles", "modules"), case.list(file)["images"].as_array().unwrap().len()),
            ("8", 18)
        );
    }
    case.fails(&Machine::bare(), "packager list all.debug", &["all.debug", "no contents", "debug"]);
    case.sh("packager pack all.a -o k.unibin; packager verify k.unibin");
    assert_eq!(case.listed("k.unibin", "bundles", "modules"), "8");
}

#[test]
fn a_magic_number_inside_an_image_starts_no_record() {
    let case = parsers::samples();
    case.sh("cat image/*gfx906* offload-bundle/{v2,plain} >nested; clang-offload-bundler --type=o --input=/dev/null --input=nested \
        --targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx906 --output=outer; packager extract outer -o out; cmp out/* nested");
}

#[test]
fn llvm_offload_binaries_read_as_with_the_packager() {
    let case = Case::new();
    case.sh("linker-wrapper clang-19 -O2 -fopenmp --offload-arch=sm_70,gfx906,host -c $ROOT/examples/openmp/left-host.c -o a.o
        mkdir theirs; (cd theirs; for triple in nvptx64-nvidia-cuda amdgcn-amd-amdhsa x86_64-pc-linux-gnu; do
            clang-offload-packager ../a.o --image=triple=$triple; done); packager extract a.o -o ours
        clang-19 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu $ROOT/examples/openmp/left-host.c -o stock");
    assert_eq!(hashes(&case, "ours/*.bc"), hashes(&case, "theirs/*"));
    assert_eq!(case.listed("a.o", "images", "target"), "gfx906 sm_70 x86-64");
    case.fails(&Machine::bare(), "packager check a.o --device sm_70", &["a.o", "still needs a device link"]);
    let ran = case.fails(&Machine::bare(), "packager check stock --device sm_70", &[]);
    assert!(ran.stdout.contains("only on the host") && ran.stdout.contains("--offload-arch=sm_70"), "{}", ran.stdout);
}

#[test]
fn a_fatbin_links_like_any_other_image() {
    let case = Case::new();
    let nvcc = tool("cuda13/nvidia/cu13/bin/nvcc");
    case.sh(&format!(
        "'{}' -fatbin -arch=compute_75 $P/vendor.cu -o k.fatbin; linker-wrapper cc $W $P/vendor.c k.fatbin -o app",
        nvcc.display()
    ));
    case.passes(&Machine::of("sm_80").with("SIM_CUDA_VERSION", "13000"), "./app");
}
