//! The examples for Make, CMake, cargo and Python.

use unibin_tests::{Case, Machine};

fn examples() -> Case {
    let case = Case::new();
    case.sh("tar -C $ROOT/examples --exclude target -c . | tar -x");
    case
}

#[test]
fn make_and_python() {
    let case = examples();
    case.sh("unset CPATH; make -C saxpy ARCH=host; make -q -C saxpy; make -C python ARCH=host");
    assert!(case.sh("saxpy/saxpy").ends_with("omp path: correct\n"));
    assert_eq!(
        case.sh("python3 python/saxpy.py; UNIBIN_HOST_DEVICES=1 python3 python/saxpy.py"),
        "saxpy from Python: correct\n".repeat(2)
    );
    case.fails(&Machine::bare(), "UNIBIN_DEVICE=amd python3 python/saxpy.py", &["no usable amd device"]);
}

fn cmake_rebuilds_what_changed(generator: &str) {
    let case = examples();
    case.write("my include/value.h", "#define VALUE (BASE + 1)")
        .write("k.c", "#include \"value.h\"\n#include \"named.c\"");
    case.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nfind_package(unibin 0.1 REQUIRED)\n\
        add_subdirectory(cmake)\nadd_executable(app by_name.c)\nunibin_add_kernels(app SOURCES k.c ARCH x86-64 gfx906)\n\
        target_include_directories(app PRIVATE \"my include\")\ntarget_compile_definitions(app PRIVATE NAME=k BASE=${BASE})\n");
    let configure = format!("cmake -S . -B build -G '{generator}' -DCMAKE_PREFIX_PATH=$SDK -DUNIBIN_ARCH=x86-64");
    let build = |change: &str| {
        let said = case.sh(&format!("unset CPATH; {change}; cmake --build build"));
        (
            said.matches("Building kernels").count(),
            said.contains("Linking"),
            case.passes(&Machine::bare(), "build/app k").stdout,
        )
    };
    assert_eq!(build(&format!("cp $P/{{named.c,by_name.c,check.h}} .; {configure} -DBASE=10")), (3, true, "11".into()));
    assert_eq!(build("true"), (0, false, "11".into()));
    assert_eq!(build("echo '#define VALUE (BASE + 2)' >'my include/value.h'"), (1, true, "12".into()));
    assert_eq!(build(&format!("{configure} -DBASE=20")), (1, true, "22".into()));
    assert_eq!(build("touch by_name.c"), (0, true, "22".into()));
    assert_eq!(case.sh("build/cmake/saxpy; build/cmake/balance").matches("correct").count(), 2);
}

#[test]
fn cmake_with_ninja() {
    cmake_rebuilds_what_changed("Ninja");
}

#[test]
fn cmake_with_make() {
    cmake_rebuilds_what_changed("Unix Makefiles");
}

#[test]
fn cmake_keeps_every_variant_in_a_static_library_that_is_built_up_across_folders() {
    let case = Case::new();
    let add =
        |model| format!("unibin_add_kernels(k SOURCES $ENV{{P}}/named.c MODEL {model} ARCH x86-64 OPTIONS -DNAME=k)\n");
    case.write("sub/CMakeLists.txt", add("acc")).write("CMakeLists.txt", format!(
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nfind_package(unibin REQUIRED)\nadd_library(k STATIC $ENV{{P}}/caller.c)\n\
        target_compile_definitions(k PRIVATE NAME=k)\nadd_subdirectory(sub)\n{}add_executable(app $ENV{{P}}/by_name.c)\n\
        target_link_libraries(app k -uk_value)", add("omp")));
    for generator in ["Ninja", "Unix Makefiles"] {
        case.sh(&format!(
            "rm -rf build; cmake -S . -B build -G '{generator}' -DCMAKE_PREFIX_PATH=$SDK; cmake --build build -j2"
        ));
        assert_eq!(case.passes(&Machine::bare(), "build/app k || build/app k --offload-model=acc").stdout, "100200");
    }
}

#[test]
fn cmakes_probes_see_the_same_compiler_through_the_wrapper() {
    let case = Case::new();
    case.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n\
        message(\"${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION} ${CMAKE_C_IMPLICIT_LINK_LIBRARIES} ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES}\")");
    let probe = |folder, compiler| case.on(&Machine::bare(), &format!("CC='{compiler}' cmake -S . -B {folder}")).stderr;
    assert!(probe("a", "cc").starts_with("GNU ") && probe("b", "linker-wrapper cc") == probe("c", "cc"));
}

/// The example, with `programs/api.rs` and `programs/declared.rs` beside it.
#[test]
fn cargo_with_the_build_helper_and_with_the_wrapper_as_linker() {
    let case = examples();
    case.kernels("basic.o", &format!("$P/basic.c --arch {}", crate::FEW));
    case.kernels("twins.o", "$ROOT/examples/cargo/src/kernels.c --arch sm_80,x86-64");
    let cargo = "cd cargo; export CARGO_TARGET_DIR=$ROOT/target/example; cargo";
    case.sh(&format!(
        "sed -i \"s|\\.\\./\\.\\.|$ROOT|\" cargo/Cargo.toml; cp $ROOT/Cargo.lock cargo; mkdir cargo/src/bin; cp $P/*.rs cargo/src/bin
        {cargo} build -q --bin saxpy; cp $CARGO_TARGET_DIR/debug/saxpy ../app
        for program in api declared; do
            cargo rustc -q --bin $program -- -C linker=linker-wrapper -C link-arg=\"$PWD/../basic.o\" -D warnings
            cp $CARGO_TARGET_DIR/debug/$program ..
        done"
    ));
    assert!(case.sh("./app --offload-model=acc").ends_with("acc path: correct\n"));
    assert_eq!(
        case.on(&Machine::of("sm_80"), "./app").stdout,
        "saxpy on Simulated NVIDIA (sm_80), acc path: correct\n"
    );
    assert_eq!(case.listed("api", "bundles", "format"), "1.0");
    for devices in ["", "cpu", "sm_80,gfx90a"] {
        case.passes(&Machine::of(devices), "./api --offload-model omp kept");
        case.passes(&Machine::of(devices), "./declared");
    }
}
