//! Which clangs and which GPUs can be built with and for, and the flags of real projects.

use unibin_tests::{Case, Machine};

use crate::{GFX90A, clang_22};

#[test]
fn clang_22_builds_c_and_cpp_regions_for_every_kind_of_device() {
    let case = Case::new();
    let build =
        format!("linker-wrapper {} $W -fopenmp -fopenmp-extensions --offload-arch=sm_70,gfx90a,host", clang_22());
    case.sh(&format!(
        "{build} $P/openmp/clauses.c -o clauses; {build} $P/openmp/teams.c -lm -o teams
        {build} $P/openmp/classes.cpp -lstdc++ -lm -o classes"
    ));
    for devices in ["sm_80,sm_80", &format!("{GFX90A},{GFX90A}"), "cpu,cpu"] {
        for program in ["./clauses", "./teams", "./classes"] {
            case.passes(&Machine::of(devices).with("OMP_TARGET_OFFLOAD", "mandatory"), program);
        }
    }
}

#[test]
fn portable_covers_every_gpu_that_the_compiler_knows() {
    let (case, source) = (Case::new(), "$ROOT/examples/openmp/left-host.c");
    case.sh(&format!("linker-wrapper {} $W -fopenmp --offload-arch=portable {source} -o app", clang_22()));
    let targets = case.listed("app", "images", "target");
    assert!(["sm_100 sm_120 sm_37 sm_120", "x86-64-v4"].iter().all(|part| targets.contains(part)), "{targets}");
    let gpus = "sm_37 sm_61 sm_75 sm_89 H100 B200 sm_103 sm_120 gfx900 gfx90a gfx942 gfx950 gfx1010 gfx1031 gfx1100 gfx1151 gfx1201";
    case.sh(&format!("for gpu in {gpus}; do packager check app --device $gpu; done"));
    for device in ["sm_130", "gfx942"] {
        case.on(&Machine::of(device), "./app");
    }

    case.sh("packager compile $P/named.c -DNAME=k -DVALUE=1 --arch portable -o k.unibin");
    case.sh("for gpu in sm_37 B200 gfx1031 gfx1201; do packager check k.unibin --device $gpu; done");
}

#[test]
fn a_compiler_that_cannot_serve_is_refused_by_name() {
    let (case, source) = (Case::new(), "$ROOT/examples/openmp/left-host.c");
    for target in ["sm_100", "sm_120", "gfx950"] {
        let script = format!("linker-wrapper clang-19 -fopenmp --offload-arch={target} {source}");
        case.fails(&Machine::bare(), &script, &[&format!("clang 19 cannot compile for {target}"), "clang 20 or newer"]);
    }
    for version in [18, 23] {
        case.write("clang", format!("#!/bin/sh\nclang-19 \"$@\" 2>&1 | sed 's/version 19/version {version}/'"));
        let script = format!("chmod +x clang; linker-wrapper ./clang -fopenmp --offload-arch=sm_70 -c {source}");
        case.fails(&Machine::bare(), &script, &[&format!("is clang {version}"), "clang 19 to 22"]);
    }
}

#[test]
fn cmake_finds_libraries_and_precompiles_headers() {
    let case = Case::new();
    case.write("all.h", "#include <cmath>\n#include <vector>\ninline int answer(double x) { return std::sqrt(x); }");
    case.write("main.cpp", "int main(int x, char **) {\n#pragma omp target map(x)\nx = answer(x * 1764);\nreturn x; }");
    case.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)
        project(app CXX)
        add_executable(app main.cpp)
        target_precompile_headers(app PRIVATE all.h)
        find_library(MATHS m REQUIRED)",
    );
    case.write("c++", "#!/bin/sh\nexec linker-wrapper clang++-19 \"$@\"");
    case.sh("chmod +x c++; CXXFLAGS='-fopenmp --offload-arch=sm_70,gfx90a,host' cmake -B build -DCMAKE_CXX_COMPILER=\"$PWD/c++\"
        make -C build");
    for device in ["sm_80", GFX90A, "cpu"] {
        case.passes(&Machine::of(device).with("OMP_TARGET_OFFLOAD", "mandatory"), "build/app");
    }
}
