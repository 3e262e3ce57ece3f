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
fn fixed_form_with_both_models_on_one_loop_as_windows_saves_it() {
    let case = project();
    case.sh(&format!(
        "sed 's/$/\\r/' both.f >'my file.F'; {FC} -acc -mp -module-dir . {ALL} check.f90 'my file.F' -o app"
    ));
    passes_everywhere(&case, "./app");
    assert_eq!(case.passes(&Machine::of("sm_80"), "./app").events("launch").len(), 2);
}

#[test]
fn cmake_builds_fortran_and_c_that_share_data() {
    let case = project();
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(app Fortran C)\nadd_executable(app mixed.f90 check.f90 shared.c)\n\
        target_compile_options(app PRIVATE --offload-arch=sm_70,cpu $<IF:$<COMPILE_LANGUAGE:C>,-fopenmp,-fopenacc>)\n\
        target_link_options(app PRIVATE -fopenacc --offload-arch=sm_70,cpu)";
    case.write("CMakeLists.txt", lists);
    case.sh("FC='linker-wrapper flang-22' CC='linker-wrapper clang-22' cmake -B build; cmake --build build");
    machines()[2..4].iter().for_each(|machine| drop(case.passes(machine, "build/app")));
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
fn a_program_may_have_routines_and_no_directive() {
    let case = Case::new();
    case.write("a.f90", "use openacc\nif (acc_get_device_type() == acc_device_host) stop 42, quiet=.true.\nend");
    case.sh(&format!("{FC} -fopenacc --offload-arch=cpu a.f90 -o app"));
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
    case.write("hidden.h", "!$acc wait\n");
    for (lines, place, cause) in [
        ("!$acc parallel lop", "a.f90:3:16", "not a clause"),
        ("!$acc data copy(a)", "a.f90:3:", "has no end"),
        ("!$acc end kernels", "a.f90:3:", "no `kernels` construct ends here"),
        ("!$acc parallel loop\na = 1", "a.f90:3:", "no loop follows"),
        ("!$acc serial\nreturn\n!$acc end serial", "a.f90:4:", "jumps out"),
        ("!$acc data copy(a)\nreturn\n!$acc end data", "a.f90:4:", "jumps out"),
        ("!$acc serial deviceptr(a)\na = 1\n!$acc end serial", "a.f90:3:14", "not supported in Fortran"),
        ("!$acc declare copy(a)", "a.f90:3:", "only a module's variables"),
        ("!$acc parallel default(none)\na = 1\n!$acc end parallel", "a.f90:3:", "`a` is in no clause"),
        (
            "type t; real, pointer :: p; end type; type(t) x\n!$acc serial\ncall f(x)\n!$acc end serial",
            "a.f90:5:",
            "as a whole",
        ),
        ("include 'hidden.h'", "a.f90:3:", "use `#include`"),
        ("!$acc update self(a(1, 1))", "a.f90:3:", "rank"),
    ] {
        case.write("a.f90", format!("subroutine s(a)\nreal :: a(4)\n{lines}\nend\n"));
        case.fails(&Machine::bare(), &format!("{FC} -fopenacc --offload-arch=cpu -c a.f90"), &[place, cause]);
    }
}
