//! Shared libraries, each with its own bundle and its own copy of the loader.

use unibin_tests::{Case, Machine};

use crate::{FEW, lasting, named};

#[test]
fn each_file_keeps_its_own_kernel_of_one_name() {
    let case = Case::new();
    for (name, value) in [("own", 1), ("x", 2), ("y", 3)] {
        case.kernels(&format!("k{name}.o"), &named("k", value, FEW))
            .sh(&format!("cc $W -fPIC -DNAME=k -DENTRY={name} -c $P/caller.c -o {name}.o"));
    }
    case.write("main.cpp", "#include <cstdio>\n#include <cstdlib>\nextern \"C\" int own(), x(), y();\n\
        static void all() { printf(\"%d%d%d \", own(), x(), y()); }\nstatic int early = (atexit(all), all(), 42);\nint main() { return early; }");
    case.sh("for l in x y; do linker-wrapper cc -shared $l.o k$l.o -o lib$l.so; done; linker-wrapper c++ $W main.cpp own.o kown.o ./libx.so ./liby.so -o app");
    assert_eq!(case.sh("nm -D --defined-only libx.so | cut -c20-"), "x\n");
    for device in ["", "sm_80", "gfx90a"] {
        assert_eq!(case.passes(&Machine::of(device), "./app").stdout, "123 123 ");
    }
}

#[test]
fn libraries_share_data_and_come_and_go_without_growth() {
    let case = Case::new();
    case.kernels("k.o", &format!("$P/basic.c --arch {FEW}"));
    case.sh("for l in a b; do linker-wrapper cc $W -shared -fPIC $P/plugin.c k.o -o $l.so; done; cc $W $P/plugin_host.c -o app");
    for device in ["cpu", "sm_80", "gfx90a"] {
        // The allocator's cache would count freed memory as used, and a worker may first allocate in any round.
        let ran = case.passes(&lasting(device), "GLIBC_TUNABLES=glibc.malloc.tcache_count=0 OMP_NUM_THREADS=1 ./app");
        let (bytes, mappings) = ran.stdout.split_once(" bytes, ").unwrap();
        // Chunk sizes wander a little. The smallest leak would be 32 bytes in each of 998 rounds.
        assert!(bytes.parse::<i64>().unwrap() < 1000 && mappings == "0 mappings\n", "on {device}: {}", ran.stdout);
    }
    case.passes(&Machine::of("cpu"), "./app");
}

#[test]
fn a_later_library_appends_the_gpus_that_it_makes_usable() {
    let case = Case::new();
    case.kernels("amd.o", &named("k", 1, "gfx90a")).kernels("all.o", &format!("$P/basic.c --arch {FEW}"));
    case.write("main.c", "#include <dlfcn.h>\n#include <unibin/omp.h>\nstatic void show(void) { unibin_device_info info;\n\
        for (int d = 0; d < unibin_omp_get_num_devices() && !unibin_get_device_info(d, &info); d++) printf(\"%s \", info.architecture); }\n\
        int main(void) { show(); dlopen(\"./a.so\", RTLD_NOW); show(); return 42; }");
    case.sh("linker-wrapper cc -shared -fPIC $P/plugin.c all.o -o a.so; linker-wrapper cc $W main.c amd.o -o app; linker-wrapper cc $W main.c -o none");
    let ran = case.passes(&lasting("sm_80,gfx90a"), "./app");
    assert_eq!((&*ran.stdout, ran.stderr.matches("warning").count()), ("gfx90a gfx90a sm_80 ", 1));
    let ran = case.passes(&lasting("sm_80,gfx90a"), "./none");
    assert_eq!((&*ran.stdout, &*ran.stderr), ("sm_80 gfx90a ", ""));
}
