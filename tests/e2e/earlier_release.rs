//! What was written and built with release 0.1 works with today's tools, and beside today's loader.

use unibin_tests::{Case, Machine, root, tool};

/// `old COMMAND` runs a command with that release's SDK. `$OLD` is its checkout.
fn sh(case: &Case, script: &str) -> String {
    let folder = tool("release-0.1");
    case.sh(&format!(
        "OLD='{}'; old() {{ PATH=$OLD/sdk/bin:$PATH CPATH=$OLD/sdk/include \"$@\"; }}; {script}",
        folder.display()
    ))
}

#[test]
fn the_c_interface_has_only_grown() {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let (then, now) = (read(tool("release-0.1/tests/golden/abi.txt")), read(root().join("tests/golden/abi.txt")));
    let mut later = now.lines();
    assert!(then.lines().count() > 100);
    then.lines().for_each(|line| assert!(later.any(|kept| kept == line), "`{line}` has gone or moved"));
    let table = |text: &str| text.rsplit_once("# the table").unwrap().1.to_owned();
    assert!(table(&now).starts_with(&table(&then)), "new functions go at the end of the table");
}

#[test]
fn its_sources_and_objects_build_and_run_with_todays_tools() {
    let case = Case::new();
    // `old` compiles with the old tools, and `env` with today's.
    for compiler in ["old", "env"] {
        sh(&case, &format!(
            "S=$OLD/examples; {compiler} packager compile $S/saxpy/kernels.c --arch compute_70,host -o k.o; {compiler} cc $W -c $S/saxpy/main.c
            {compiler} linker-wrapper clang-19 $W -fopenmp -fopenmp-extensions --offload-arch=sm_70,host -c $OLD/tests/programs/openmp/clauses.c
            linker-wrapper cc main.o k.o -o saxpy; linker-wrapper clang-19 -fopenmp clauses.o -lm -o clauses"
        ));
        for (devices, launches_on_gpu) in [("cpu", false), ("sm_80", true)] {
            let machine = Machine::of(devices);
            let (saxpy, clauses) = (case.on(&machine, "./saxpy"), case.passes(&machine, "./clauses"));
            assert!(saxpy.stdout.ends_with("correct\n") && saxpy.stderr.is_empty(), "{saxpy:?}");
            assert_eq!([saxpy, clauses].map(|ran| !ran.events("launch").is_empty()), [launches_on_gpu; 2]);
        }
    }
}

#[test]
fn its_loader_shares_a_process_with_todays_whichever_comes_first() {
    let case = Case::new();
    sh(&case, "T=$OLD/tests/programs; cc $T/plugin_host.c -o kernels
        echo 'int a(int), b(int); int main(int count, char **) { int first = count > 1 ? a(0) : b(0); return first + a(10) + b(20) + 7 + (count > 1); }' >main.c
        build() { $1 packager compile $T/basic.c --arch compute_70,x86-64 -o k.o; $1 linker-wrapper cc -shared -fPIC $T/plugin.c k.o -o $1.so
            $1 linker-wrapper clang-19 -fopenmp --offload-arch=sm_70,host -shared -fPIC -DNAME=$2 -DVALUE=$3 $T/openmp/part.c -o lib$2.so; }
        build old a 1; build env b 2; clang-19 -std=c23 main.c ./liba.so ./libb.so -o regions");
    for (first, second, argument) in [("old", "env", "a"), ("env", "old", "")] {
        case.sh(&format!("cp {first}.so a.so; cp {second}.so b.so"));
        for machine in [Machine::of("cpu"), crate::lasting("sm_80")] {
            // One library maps the data that the other computes on.
            case.passes(&machine, "./kernels");
            let log =
                case.try_on(&machine, &format!("UNIBIN_LOG=info OMP_TARGET_OFFLOAD=mandatory ./regions {argument}"));
            assert_eq!((log.status, log.stderr.matches("found the host").count()), (43, 1), "{first} first: {log:?}");
        }
    }
}
