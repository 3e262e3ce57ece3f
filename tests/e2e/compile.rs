//! `packager compile`.

use unibin_tests::{Case, Machine};

#[test]
fn flags_reach_clang_and_the_depfile_lists_what_was_read() {
    let case = Case::new();
    case.write("my include/value.h", "\u{feff}#define VALUE (BASE + 1)\r\n");
    case.write("my k.CPP", "\u{feff}#include <math.h>\r\n#include \"value.h\"\r\n#include <named.c>\r\n#ifdef __OPTIMIZE__\r\n#error\r\n#endif\r\n");
    case.sh("cp $P/named.c .; env -u CPATH packager compile 'my k.CPP' -I 'my include' -I. -DNAME=k -D BASE=6 -O2 -O0 --arch 'HOST, sm_70' --arch gfx906 \
        --depfile k.d -o k.o; linker-wrapper cc $P/by_name.c k.o -o app");
    assert_eq!(case.listed("k.o", "images", "target"), "sm_70 gfx906 x86-64 x86-64-v3 x86-64-v4");
    assert_eq!(case.passes(&Machine::bare(), "./app k").stdout, "7");
    assert!(
        case.read("k.d").starts_with(b"k.o: \\\n  my\\ include/value.h \\\n  my\\ k.CPP \\\n  named.c\n"),
        "{}",
        case.sh("cat k.d")
    );
}

#[test]
fn the_same_source_gives_the_same_bytes_anywhere() {
    Case::new().sh("for folder in a 'b c'; do mkdir \"$folder\"; cp $P/features* \"$folder\"
        packager compile \"$PWD/$folder/features.c\" --arch sm_120,ptx,gfx90a,x86-64 -o \"$folder/k.o\"; done; cmp a/k.o 'b c/k.o'
        for out in 1 2; do packager compile a/features.c --arch gfx90a,ptx,x86-64 -o $out -- -g; done; cmp 1 2");
}

#[test]
fn each_target_gets_the_oldest_ptxas_that_knows_it() {
    let case = Case::new();
    case.kernels("k.o", &crate::named("k", 1, "sm_37,sm_90,sm_120"));
    assert_eq!(case.listed("k.o", "images", "version"), "11 11 12");
}

#[test]
fn what_is_missing_or_wrong_is_named() {
    let case = Case::new();
    case.write("bad.c", "#include <unibin/kernel.h>\nUNIBIN_KERNEL(k, (int *, p)) { *p = oops; }");
    case.write(
        "undefined.c",
        "#include <unibin/kernel.h>\nint helper(void);\nUNIBIN_KERNEL(k, (int *, p)) { *p = helper(); }",
    );
    let compile = "packager compile $ROOT/examples/saxpy/kernels.c -o k.o";
    for (script, words) in [
        (format!("UNIBIN_CLANG=clang-none {compile} --arch host"), &["clang-none", "apt install clang-19"][..]),
        (format!("UNIBIN_CLANG=gcc {compile} --arch host"), &["is not clang 19 or newer"]),
        (
            format!("UNIBIN_PTXAS=~/.local/share/unibin/cu12/nvidia/cuda_nvcc/bin/ptxas {compile} --arch sm_37"),
            &["knows sm_50 to", "cu11==11.8.89"],
        ),
        (format!("UNIBIN_PTXAS=/absent {compile} --arch sm_120"), &["no ptxas that knows sm_120", "pip install"]),
        (format!("{compile} --arch volta"), &["`volta` is not a target"]),
        (format!("{compile} --arch gfx9999"), &["does not compile for gfx9999", "check the target's name"]),
        (
            "packager compile bad.c --arch sm_80,gfx906,host -o k.o".into(),
            &["bad.c: it does not compile for sm_80", "bad.c:2:", "oops"],
        ),
        ("packager compile undefined.c --arch ptx -o k.o".into(), &["`helper` is used but not defined"]),
        ("packager compile undefined.c --arch gfx906 -o k.o".into(), &["helper"]),
        ("packager compile undefined.c --arch host -o k.o".into(), &["helper"]),
        ("packager compile bad.c --arch host -o bad.c".into(), &["would replace this input"]),
        ("packager compile absent.c --arch host -o k.o".into(), &["cannot read absent.c"]),
    ] {
        let ran = case.fails(&Machine::bare(), &script, words);
        assert!(ran.stderr.matches("does not compile").count() <= 1 && !case.path("k.o").exists());
    }
}

#[test]
fn an_empty_variable_does_not_name_the_current_folder() {
    let ran = Case::new().sh("mkdir bin; printf '#!/bin/sh\ntouch ran\n' >bin/ptxas; chmod +x bin/ptxas
        env -u UNIBIN_PTXAS CUDA_HOME= CUDA_PATH= packager compile $P/basic.c --arch sm_80 -o k.o; ls");
    assert_eq!(ran.split_whitespace().collect::<Vec<_>>(), ["bin", "k.o"]);
}
