//! Fortran programs, with OpenMP and with OpenACC.

use unibin_tests::{Case, Machine};

use crate::GFX90A;
use crate::openacc_run::machines;

const FC: &str = "linker-wrapper flang-22 -O2 -Werror";
const ALL: &str = "--offload-arch=sm_70,gfx90a,cpu";

fn project() -> Case {
    let case = Case::new();
    case.sh("cp $P/fortran/* .");
    case
}

fn passes_everywhere(case: &Case, program: &str) {
    machines().iter().for_each(|machine| drop(case.passes(machine, program)));
}

#[test]
fn target_regions_built_by_make_can_be_listed_checked_and_pruned() {
    let case = project();
    let rules = "app: regions.o check.o physics.o\n\t$(FC) -fopenmp $^ -o $@\nregions.o: check.o physics.o\n\
        %.o: %.f90\n\t$(FC) -fopenmp $(FFLAGS) -c $<\n";
    let built = case.write("Makefile", rules).on(&Machine::bare(), &format!("make FC='{FC}' FFLAGS={ALL}"));
    assert!(built.stderr.contains("regions.f90:71: on a GPU this region has one thread in each team"), "{built:?}");
    passes_everywhere(&case, "./app");
    assert!(!case.sh("readelf -d app").to_lowercase().contains("flang"));
    case.sh("packager check app --device A100 --device gfx90a; packager prune app --keep gfx90a -o small");
    assert!(case.listed("app", "images", "target").contains("sm_70"));
    assert!(!case.listed("small", "images", "target").contains("sm_70"));
    case.passes(&Machine::of(GFX90A).with("OMP_TARGET_OFFLOAD", "mandatory"), "./small");
}

#[test]
fn openacc_constructs() {
    let case = project();
    let built =
        case.on(&Machine::bare(), &format!("{FC} -fopenacc {ALL} -Minfo=accel check.f90 constructs.f90 -o app"));
    for note in ["since `next` and `a` may overlap", "reduction(+:total)", "warning: one thread runs this"] {
        assert!(built.stderr.contains(note), "{note}: {built:?}");
    }
    assert_eq!(built.stderr.matches("warning").count(), 3, "{built:?}");
    passes_everywhere(&case, "./app");
}

#[test]
fn declare_deep_copies_and_device_addresses() {
    let case = project();
    case.sh(&format!(
        "for f in check declared lifetimes; do {FC} -fopenacc {ALL} -c $f.f90; done; {FC} -fopenacc *.o -o app"
    ));
    passes_everywhere(&case, "./app");
}

#[test]
fn blocks_private_arrays_and_absent_arguments() {
    let case = project();
    case.sh(&format!("{FC} -fopenacc {ALL} check.f90 locals.f90 -o app"));
    passes_everywhere(&case, "./app");
}

#[test]
fn an_array_that_is_present_in_two_parts_must_have_one_named() {
    let (case, data) = (Case::new(), "real a(9)\n!$acc enter data create(a(1:2), a(7:9))");
    case.write("a.f90", format!("{data}\n!$acc serial\na(1) = 1\n!$acc end serial\nend"));
    case.sh(&format!("{FC} -fopenacc --offload-arch=sm_70 a.f90 -o app"));
    case.fails(&Machine::of("sm_80"), "./app", &["a.f90:3", "`a`", "several separate parts"]);
}

#[test]
fn fixed_form_with_both_models_on_one_loop_as_windows_saves_it() {
    let case = project();
    case.sh(&format!(
        "sed 's/$/\\r/' both.f >'my file.F'; {FC} -acc -mp -module-dir . {ALL} check.f90 'my file.F' -o app"
    ));
    passes_everywhere(&case, "./app");
    assert_eq!(case.passes(&Machine::of("sm_80"), "./app").events("launch").len(), 2);
}

#[test]
fn cmake_builds_fortran_c_and_a_native_kernel_that_share_data() {
    let case = project();
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(app Fortran C)\nfind_package(unibin)\nset(UNIBIN_ARCH sm_70,cpu)\n\
        add_library(shared STATIC shared.c)\nunibin_offload_openmp(shared)\n\
        unibin_add_kernels(shared SOURCES kernel.c ARCH sm_70 ptx host)\n\
        add_executable(app mixed.f90 check.f90)\nunibin_offload_openacc(app)\ntarget_link_libraries(app shared)";
    case.write("CMakeLists.txt", lists);
    let configure = "CC=clang-22 cmake -DCMAKE_PREFIX_PATH=\"$SDK\"";
    case.fails(&Machine::bare(), &format!("FC=flang-22 {configure} -B plain"), &["needs the wrapper for Fortran"]);
    for (generator, folder) in [("Unix Makefiles", "make"), ("Ninja", "ninja")] {
        case.sh(&format!(
            "FC='linker-wrapper flang-22' {configure} -G '{generator}' -B {folder}; cmake --build {folder}"
        ));
        machines()[2..4].iter().for_each(|machine| drop(case.passes(machine, &format!("{folder}/app"))));
    }
}

#[test]
fn both_jacobis_compute_what_they_do_without_directives() {
    let case = Case::new();
    let right = case.sh("flang-22 $ROOT/examples/fortran/jacobi_omp.f90 -o plain; ./plain 12");
    for (model, name) in [("openmp", "omp"), ("openacc", "acc")] {
        case.sh(&format!("{FC} -f{model} {ALL} $ROOT/examples/fortran/jacobi_{name}.f90 -o app"));
        machines().iter().for_each(|machine| assert_eq!(case.on(machine, "./app 12").stdout, right));
    }
}

#[test]
fn a_program_with_no_region_still_finds_its_gpu() {
    let case = Case::new();
    case.write("a.f90", "use openacc\nif (acc_get_device_type() == acc_device_nvidia) stop 42, quiet=.true.\nend");
    case.sh(&format!("{FC} -fopenacc --offload-arch=sm_70 -fuse-ld=lld a.f90 -o app"));
    case.passes(&Machine::of("sm_80"), "./app");
}

#[test]
fn a_file_beside_the_source_is_included_before_one_in_another_folder() {
    let case = Case::new();
    case.write("src/n.h", "parameter (n = 42)").write("other/n.h", "parameter (n = 1)");
    case.write("src/a.f90", "include 'n.h'\n!$acc wait\nstop n, quiet=.true.\nend");
    case.sh(&format!("{FC} -fopenacc --offload-arch=cpu -Iother src/a.f90 -o app"));
    case.passes(&Machine::bare(), "./app");
}

#[test]
fn a_region_can_stop_and_cannot_print() {
    let (case, build) = (Case::new(), format!("{FC} -fopenmp --offload-arch=sm_70 a.f90 -o app"));
    case.write("a.f90", "!$omp target\nstop 'enough'\n!$omp end target\nend").sh(&build);
    let ran = case.try_on(&Machine::of("sm_80"), "./app 2>&1");
    assert!(ran.status == 1 && ran.stdout.contains("no STOP is reached"), "{ran:?}");
    case.write("a.f90", "!$omp target\nprint *, 1\n!$omp end target\nend");
    case.fails(&Machine::bare(), &build, &["_FortranAio"]);
}

#[test]
fn a_routine_cannot_use_a_variable_that_is_not_declared() {
    let case = Case::new();
    for declaration in ["real :: gam = 1", "common /b/ gam"] {
        let module = format!("module m\n{declaration}\ncontains\nfunction f()\n!$acc routine seq\nf = gam\nend\nend");
        case.write("a.f90", format!("{module}\nuse m\ngam = 2\n!$acc serial copy(x)\nx = f()\n!$acc end serial\nend"));
        for target in ["sm_70", "gfx90a", "cpu"] {
            case.fails(
                &Machine::bare(),
                &format!("{FC} -fopenacc --offload-arch={target} a.f90"),
                &["`declare create`"],
            );
        }
    }
}

#[test]
fn what_flang_would_get_wrong_is_refused() {
    let case = Case::new();
    for (value, words) in
        [("ichar(c(2:2))", ["a.f90:4:", "first letter"]), ("merge(1, 0, present(o))", ["a.f90:5:", "`present`"])]
    {
        let head = "subroutine s(c, o)\ncharacter(4) :: c\nreal, optional :: o(:)";
        case.write("a.f90", format!("{head}\n!$omp target map(i)\ni = {value}\n!$omp end target\nend"));
        case.fails(&Machine::bare(), &format!("{FC} -fopenmp --offload-arch=cpu -c a.f90"), &words);
    }
}

#[test]
fn what_cannot_be_translated_is_an_error_at_its_line() {
    let case = Case::new();
    case.write("hidden.h", "include 'deeper.h'\n").write("deeper.h", "!$acc wait\n");
    for (lines, place, cause) in [
        ("!$acc parallel lop", "a.f90:3:16", "not a clause"),
        ("!$acc data copy(a)", "a.f90:3:", "has no end"),
        ("!$acc end kernels", "a.f90:3:", "no `kernels` construct ends here"),
        ("!$acc parallel loop\na = 1", "a.f90:3:", "no loop follows"),
        ("!$acc serial\nreturn\n!$acc end serial", "a.f90:4:", "jumps out"),
        ("!$acc data copy(a)\nreturn\n!$acc end data", "a.f90:4:", "jumps out"),
        ("!$acc routine seq bind(other)", "a.f90:3:19", "not supported in Fortran"),
        ("!$acc enter data attach(a)", "a.f90:3:18", "not a pointer"),
        ("!$acc update self(/c/)", "a.f90:3:", "no common block"),
        ("!$acc declare copy(a)\nentry other(a)", "a.f90:4:", "cannot have an `entry`"),
        ("!$acc parallel default(none)\na = 1\n!$acc end parallel", "a.f90:3:", "`a` is in no clause"),
        (
            &format!("!$acc serial\na = {}1{}\n!$acc end serial", "abs(&\n".repeat(101), "&\n)".repeat(101)),
            "a.f90:4:",
            "more than 100 deep",
        ),
        ("!$acc parallel\n!$acc loop\ndo i = 1, 4\n!$acc end parallel\nend do", "a.f90:5:", "does not end there"),
        (
            "type t\nreal, pointer :: p\nend type\ntype(t) :: b(1,1,1,1,1,1,1,1)
            !$acc serial\na = b(1,1,1,1,1,1,1,1)%p\n!$acc end serial",
            "a.f90:8:",
            "more than 7 subscripts",
        ),
        (&"!$acc wait\n".repeat(4001), "a.f90:4003:", "more than 4000 directives"),
        (&format!("!$acc update &\n{}!$acc self(a)", "!$acc self(a) &\n".repeat(160_000)), "a.f90:3:", "longer than"),
        ("include 'hidden.h'", "a.f90:3:", "use `#include`"),
        ("!$acc update self(a(1, 1))", "a.f90:3:", "rank"),
    ] {
        case.write("a.f90", format!("subroutine s(a)\nreal :: a(4)\n{lines}\nend\n"));
        case.fails(&Machine::bare(), &format!("{FC} -fopenacc --offload-arch=cpu -c a.f90"), &[place, cause]);
    }
}
