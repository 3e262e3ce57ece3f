//! Building OpenACC programs: what the translator says, and how it fits into builds.

use unibin_tests::{Case, Machine};

const CC: &str = "linker-wrapper clang-19 -fopenacc --offload-arch=sm_70,host";

#[test]
fn what_cannot_be_translated_is_an_error_at_its_place() {
    let case = Case::new();
    let looping = "for (int i = 0; i < n; i++) a[i] = 0;";
    for (body, place, words) in [
        (format!("  #pragma acc parallel loop \\\n    copyn(a)\n{looping}"), "4:5", "`copyn` is not a clause"),
        (format!("#pragma acc parallel loop collapse(2)\n{looping}"), "3:27", "fewer are nested"),
        (format!("#pragma acc parallel default(none)\n{looping}"), "3:22", "is in no clause"),
        (format!("#pragma acc parallel copy(b[0:n])\n{looping}"), "3:", "undeclared identifier 'b'"),
        ("#pragma acc kernels loop\nn++;".into(), "3:21", "no loop follows"),
        ("#pragma acc serial\n{ if (n) return; }".into(), "4:10", "jumps out"),
        ("#pragma acc serial\n{\n #pragma acc update self(n)\n}".into(), "5:2", "cannot stand in a compute construct"),
        ("if (n)\n#pragma acc wait\n;".into(), "4:1", "put braces round it"),
        ("std::vector<int> v(n);\n#pragma acc serial\n  v[0] = 1;".into(), "5:3", "v.data()"),
        ("[](auto x) {\n#pragma acc serial\nx++; }(n);".into(), "4:1", "generic lambda"),
        ("#pragma acc serial\na[0] = outer();".into(), "4:8", "`outer` runs on the device and uses `global`"),
        ("#pragma acc serial\n   a[0] = nothing;".into(), "4:11", "undeclared identifier 'nothing'"),
    ] {
        // As Windows saves it.
        case.write("my file.cpp", format!("\u{feff}#include <vector>\nint global; int inner() {{ return global; }} int outer() {{ return inner(); }} void f(int n, int *a) {{\n{body}\n}}\n").replace('\n', "\r\n"));
        case.fails(&Machine::bare(), &format!("{CC} -c 'my file.cpp'"), &[&format!("my file.cpp:{place}"), words]);
    }
}

#[test]
fn each_loops_schedule_is_reported() {
    let case = Case::new();
    let cases = [
        ("r[i] = s[i - 1];", "shared among gangs and their threads"),
        ("r[i] = r[i - 1];", "may use an element of `r` that another writes"),
        ("p[i] = q[i];", "`p` and `q` may overlap"),
        ("cells[i].x /= cells->x;", "`cells` and `cells->x` may overlap"),
        ("r[3 * i] = r[3 * i + 1];", "shared among"),
        ("r[3 * i] = r[3 * i + 3];", "another writes"),
        ("for (int j = 0; j < n; j++) r[i * n + j] = 0;", "collapsed into"),
        ("for (int j = 0; j <= n; j++) r[i * n + j] = 0;", "another writes"),
        ("for (int j = 1; j < n; j++) r[i * n + j] += r[i * n + j - 1];", "shared among gangs"),
        ("x = fmax(x, s[i]);", "reduction(max:x)"),
        ("r[i] = x++;", "`x` may carry a value"),
        ("x = s[i];", "the last value of `x` is used after it"),
        ("r[i] = square(s[i]);", "shared among"),
        ("r[i] = unknown(i);", "it calls `unknown`"),
        ("if (s[i]) break;", "it can end early"),
        ("table[i] = s[2 * i];", "`table` is copied in and out"),
        ("r[i] = s[i];", "what is used of `s` is copied in,"),
    ];
    let function = |(number, (body, _)): (usize, &(&str, &str))| {
        format!(
            "double f{number}(int n, double *restrict r, double *restrict s, double *p, double *q, double x) {{ KERNELS for (int i = 1; i < n; i++) {{ {body} }} return x; }}\n"
        )
    };
    let head = "#include <math.h>\n#define KERNELS _Pragma(\"acc kernels\")\nstruct { double x; } *cells; double table[9], unknown(int); static double square(double x) { return x * x; }\n";
    case.write("a.c", head.to_owned() + &cases.iter().enumerate().map(function).collect::<String>());
    let notes = case.sh(&format!("{CC} -Minfo=accel -c a.c 2>&1"));
    for (line, (body, words)) in (4..).zip(cases) {
        assert!(
            notes.lines().any(|note| note.starts_with(&format!("a.c:{line}:")) && note.contains(words)),
            "{body}\n{notes}"
        );
    }
    assert_eq!(case.sh(&format!("{CC} -c a.c 2>&1")), "");
}

/// A library whose routine and whose variable a main program's construct uses, through a header.
fn project() -> Case {
    let case = Case::new();
    case.write("part.h", "extern int step;\n#pragma acc declare create(step)\n#pragma acc routine seq\nint next(int);\nint twice(int);\n");
    case.write("routine.c", "#include \"part.h\"\nint step = STEP;\nint next(int x) { return x + step; }\n");
    case.write("twice.c", "int twice(int x) {\n#pragma acc serial copy(x)\nx *= 2;\nreturn x; }\n");
    case.write(
        "main.c",
        "#include <openacc.h>\n#include \"part.h\"\nint main(void) { int x = 18;
        #pragma acc serial copy(x)\nx = next(x) + acc_on_device(acc_device_not_host);\nreturn twice(x); }\n",
    );
    case
}

#[test]
fn make_builds_archives_and_shared_libraries_and_tracks_headers() {
    let case = project();
    case.write(
        "Makefile",
        "CC = linker-wrapper clang-19\nCFLAGS = -g -fPIC -MD -DSTEP=2 -acc -gpu=cc70 --offload-arch=host
app: main.o libroutine.a libtwice.so\n\t$(CC) -acc main.o -L. -lroutine -ltwice -Wl,-rpath,. -o $@
libroutine.a: routine.o\n\tar rcs $@ $^\nlibtwice.so: twice.o\n\t$(CC) $(CFLAGS) -shared $^ -o $@\n-include *.d\n",
    );
    assert_eq!(case.on(&Machine::bare(), "make; make -q").stderr, "");
    for device in ["sm_80", "cpu"] {
        case.passes(&Machine::of(device), "./app");
    }
    assert!(case.sh("touch -d tomorrow part.h; make -n 2>/dev/null").contains("-o routine.o"));
    let debug = case.sh("readelf --debug-dump=info,decodedline main.o");
    assert!(debug.contains(": main.c") && !debug.contains("/.unibin-"), "{debug}");
    case.sh("packager check app --device A100; packager prune app --keep host -o small");
    assert!(!case.listed("small", "images", "target").contains("sm_70"));
    case.passes(&Machine::of("cpu"), "./small");
}

#[test]
fn cmake_builds_with_its_own_package_and_with_ours() {
    let case = project();
    let head = "cmake_minimum_required(VERSION 3.21)\nproject(app C)\nadd_compile_definitions(STEP=2)\nadd_executable(app main.c routine.c twice.c)\n";
    for (rest, settings) in [
        (
            "find_package(OpenACC REQUIRED)\ntarget_link_libraries(app OpenACC::OpenACC_C)",
            "CC='linker-wrapper clang-19' CFLAGS=--offload-arch=sm_70 cmake -DOpenACC_C_FLAGS=-fopenacc",
        ),
        (
            "find_package(unibin REQUIRED)\nunibin_offload_openacc(app ARCH sm_70)",
            "CC=clang-19 CMAKE_PREFIX_PATH=\"$SDK\" cmake",
        ),
    ] {
        case.write("CMakeLists.txt", format!("{head}{rest}"));
        case.sh(&format!(
            "rm -rf build; {settings} -G Ninja -B build; ninja -C build; ninja -C build | grep 'no work'"
        ));
        case.passes(&Machine::of("sm_80"), "build/app");
    }
}

#[test]
fn gcc_keeps_its_own_openacc_and_no_target_is_warned_of() {
    let case = project();
    case.sh("linker-wrapper gcc -fopenacc -DSTEP=2 *.c -o ours; gcc -fopenacc -DSTEP=2 *.c -o plain; cmp ours plain");
    let built = case.on(&Machine::bare(), "linker-wrapper clang-19 -fopenacc -DSTEP=3 *.c -o app");
    assert!(built.stderr.contains("no GPU is named"), "{built:?}");
    case.passes(&Machine::bare(), "./app");
    assert_eq!(
        case.sh("echo _OPENACC _OPENMP | linker-wrapper clang-19 -fopenacc -E -P -xc -").trim(),
        "201811 _OPENMP"
    );
}

#[test]
fn a_source_past_the_limits_is_refused() {
    let case = Case::new();
    let construct =
        |clauses: &str, value: &str| format!("void f(int x) {{\n#pragma acc serial {clauses}\nx = {value}; }}");
    case.write("deep.c", construct("", &vec!["x"; 2100].join(" + ")))
        .write("long.c", construct(&"copy(x) ".repeat(140_000), "1"));
    case.write("fine.c", construct(&"copy(x) ".repeat(100), &vec!["x"; 500].join(" + ")));
    case.fails(&Machine::bare(), &format!("{CC} -c deep.c"), &["deep.c:3", "more than 2000 deep"]);
    case.fails(&Machine::bare(), &format!("{CC} -c long.c"), &["long.c:2", "longer than 1048576 bytes"]);
    case.write(
        "subscripts.c",
        format!("int a[9];\n{}", construct("", &format!("{}0{}", "a[".repeat(60), "]".repeat(60)))),
    );
    case.write("always.c", construct("copy(alwaysout: x)", "1"));
    case.fails(&Machine::bare(), &format!("{CC} -c always.c"), &["always.c:2", "does not take `alwaysout:`"]);
    let nested = |start: &str, end: &str| construct("", &format!("{}0{}", start.repeat(60), end.repeat(60)));
    case.write("updates.c", format!("int a[9];\n{}", nested("a[a[", "]++] += 1")));
    case.sh(&format!("timeout 100 {CC} -c fine.c subscripts.c updates.c"));

    case.write("tangled.c", nested("({ x = x && ", "; })"));
    case.fails(&Machine::bare(), &format!("timeout 100 {CC} -c tangled.c"), &["tangled.c:3", "too tangled"]);
    case.write("many.c", format!("void f(void) {{\n{}}}", "#pragma acc wait\n".repeat(4001)));
    case.fails(&Machine::bare(), &format!("{CC} -c many.c"), &["many.c:4002", "more than 4000 directives"]);
}

#[test]
fn a_loop_past_the_limits_of_the_analysis_is_sequential() {
    let case = Case::new();
    let terms = |count| String::from_iter((0..count).map(|number| format!(" + v{number}")));
    let variables = terms(70).replace(" + ", ", int ");
    for (body, words) in [
        ("a[i]++;".repeat(1000), "shared among"),
        ("a[i]++;".repeat(1001), "more than 1000 accesses"),
        (format!("a[i{}]++;", terms(63)), "shared among"),
        (format!("a[i{}]++;", terms(64)), "another writes"),
    ] {
        let head = format!("void f(int n, int *a{variables}) {{\n#pragma acc kernels\n");
        case.write("a.c", format!("{head}for (int i = 0; i < n; i++) {{ {body} }} }}"));
        let notes = case.sh(&format!("{CC} -Minfo=accel -fsyntax-only a.c 2>&1"));
        assert!(notes.contains(words), "{words}: {notes}");
    }
}

#[test]
fn raw_strings_keep_bytes_that_are_not_utf_8() {
    let case = Case::new();
    let text = [&b"R\"x(a\n\xe9\n#pragma acc no\n\xe9)x\" R\"(\n#pragma acc no\n)\""[..], b"\"\xe9\0\""].join(&b' ');
    case.write(
        "a.cpp",
        [&b"#include <cstdio>\nint main() {\n#pragma acc wait\nstd::fputs("[..], &text, b", stdout); }"].concat(),
    );
    case.sh(&format!("{CC} -w a.cpp -o ours; clang-19 -w a.cpp -o plain; ./ours >ours.txt; ./plain >plain.txt"));
    assert_eq!(case.read("ours.txt"), case.read("plain.txt"));
}
