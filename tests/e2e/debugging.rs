//! Debuggers and sanitizers on the CPU device.

use unibin_tests::{Case, Machine};

const CRASH: &str = "int main(int count, char **words) {
    int *volatile nowhere = 0;
#pragma omp target is_device_ptr(nowhere)
    nowhere[count] = 1;
}";

fn built(source: &str, flags: &str) -> Case {
    let case = Case::new();
    case.write("main.c", source)
        .sh(&format!("linker-wrapper clang-19 -g -fopenmp --offload-arch=host {flags} main.c -o app"));
    case
}

fn machine() -> Machine {
    Machine::of("cpu").with("TMPDIR", ".")
}

#[test]
fn a_core_file_names_the_region_and_its_line() {
    let backtrace = |case: &Case, setting: &str| {
        let script = format!(
            "gdb -batch -ex run -ex 'gcore core' ./app >/dev/null; gdb -batch -iex '{setting}' -ex bt ./app core"
        );
        case.on(&machine(), &script).stdout.lines().find(|line| line.starts_with("#0")).unwrap().to_owned()
    };
    let is_named = |frame: &str| frame.contains("main_l3") && frame.contains("main.c:4");
    let has_debug_information =
        |case: &Case| case.sh("readelf -S \"$(packager extract app -o out)\"").contains(".debug_line");

    let whole = built(CRASH, "");
    let frame = backtrace(&whole, "echo");
    assert!(is_named(&frame) && has_debug_information(&whole), "{frame}");
    let split = built(CRASH, "-s --unibin-split-debug=symbols");
    let frame = backtrace(&split, "set debug-file-directory symbols");
    assert!(!has_debug_information(&split) && !is_named(&frame), "{frame}");
    let script = "export UNIBIN_IMAGE_FOLDER=images; gdb -batch -ex run -ex 'gcore core' ./app >/dev/null
        gdb -batch -iex 'set debug-file-directory symbols' -ex bt ./app core";
    assert!(is_named(&split.on(&machine(), script).stdout));
    for flag in ["--unibin-strip-debug", "-s"] {
        assert!(!has_debug_information(&built(CRASH, flag)), "{flag}");
    }
}

#[test]
fn valgrind_names_a_kernel_and_its_line() {
    let case = Case::new();
    case.write("k.c", "#include <unibin/kernel.h>\nUNIBIN_KERNEL(k, (int *, out)) {\n*(volatile int *)8 = *out; }");
    case.sh("packager compile k.c --arch x86-64 -o k.o -- -gdwarf-4; linker-wrapper cc $P/faulty_main.c k.o -o app");
    let report = case.try_on(&machine(), "valgrind -q ./app k").stderr;
    assert!(report.contains("(k.c:3)"), "{report}");
    case.sh(
        "packager compile k.c --arch x86-64,gfx90a --split-debug symbols -o k.o -- -g; packager extract k.o -o out",
    );
    assert_eq!(
        case.sh("readelf -S out/* | grep -c debug_line || true; find symbols -name '*.debug' | wc -l"),
        "0\n2\n"
    );
}

#[test]
fn address_sanitizer_finds_a_missing_map_and_one_that_is_too_short() {
    let case = built(
        "#include <stdlib.h>
        int main(int count, char **words) {
            int *data = calloc(100, sizeof *data), length = count > 1 ? atoi(words[1]) : 100;
            if (length) {
        #pragma omp target enter data map(to : data[:length])
            }
        #pragma omp target
            data[99] = 42;
        #pragma omp target exit data map(from : data[:length])
            return count = data[99], free(data), count; }",
        "-fsanitize=address",
    );
    case.passes(&machine(), "./app");
    for length in [99, 0] {
        case.fails(&machine(), &format!("./app {length}"), &["AddressSanitizer", "main.c:8"]);
    }
}

#[test]
fn thread_sanitizer_finds_a_race_in_a_region_and_nothing_else() {
    let source = "int main(int count, char **words) { int sum = 0;
        #pragma omp target parallel for num_threads(2) map(sum) CLAUSE
        for (int i = 0; i < 42; i++) sum++;
        return sum; }";
    let run = "TSAN_OPTIONS=ignore_noninstrumented_modules=1:exitcode=1 setarch -R ./app";
    built(source, "-fsanitize=thread '-DCLAUSE=reduction(+:sum)'").passes(&machine(), run);
    built(source, "-fsanitize=thread -DCLAUSE=").fails(&machine(), run, &["data race", "main.c:3"]);
}
