//! `packager list`, `extract`, `verify` and `devices`.

use unibin_tests::{Case, Machine};

use crate::{FEW, named};

#[test]
fn every_kind_of_file_is_read() {
    let case = Case::new();
    case.kernels("a.o", &named("a", 1, FEW)).kernels("b.o", &named("b", 2, FEW));
    case.sh("packager pack a.o b.o -o k.unibin; packager pack a.o -o 1; packager pack b.o -o 2; cat 1 2 >joined; ld -r a.o b.o -o k.o
        cc -c $P/by_name.c; ar rc k.a a.o by_name.o b.o; mkdir lib; ar rcT lib/thin.a a.o b.o; linker-wrapper cc -shared a.o b.o -o k.so
        linker-wrapper cc by_name.o a.o b.o -o app; llvm-strip --strip-sections app -o bare; packager extract k.unibin -o expected");
    for file in ["k.unibin", "joined", "k.o", "k.a", "lib/thin.a", "k.so", "app", "bare"] {
        assert_eq!(case.listed(file, "entries", "name"), "a b", "{file}");
        assert_eq!(case.sh(&format!("packager verify {file}")), "ok: the tables and all 6 images match their hashes\n");
        case.sh(&format!("rm -rf out; packager extract {file} -o out; diff -r out expected"));
    }
    let table = case.sh("packager list bare | tr -s ' '");
    assert!(
        table.contains("\nb gfx90a hsaco both ")
            && table.contains("\na kernel a both (8@0, 4@8)\n")
            && table.contains("needs: glibc 2."),
        "{table}"
    );
    assert_eq!(case.on(&Machine::bare(), "packager list app --json | true").stderr, "");
}

#[test]
fn files_with_no_whole_bundle_say_why() {
    let case = Case::new();
    case.kernels("k.o", &named("k", 1, FEW));
    case.sh("packager pack k.o -o k; head -c -1 k >cut; linker-wrapper cc $P/by_name.c k.o -o app; objcopy --only-keep-debug app debug
        packager extract k -o x --arch sm_80; cp x/* loose; head -c 5000 app >cut-app");
    let mut bytes = case.read("k");
    let place = bytes.len() - 100;
    bytes[place] ^= 1;
    case.write("altered", bytes);
    for (command, words) in [
        ("list cut", "cut: the bundle is cut short"),
        ("list cut-app", "cut short"),
        ("list /bin/sh", "/bin/sh: there is no unibin bundle"),
        ("verify loose", "it is a loose sm_80 image"),
        ("list debug", "only debug information"),
        ("extract k -o out --arch sm_90", "no image for sm_90\nhelp: it has sm_80, gfx90a, x86-64"),
        ("extract altered -o out", "altered: the x86-64 image is damaged"),
    ] {
        case.fails(&Machine::bare(), &format!("packager {command}"), &[words]);
    }
    assert_eq!(case.sh("ls -A out"), "");
}

#[test]
fn names_stay_text() {
    let case = Case::new();
    case.sh("cc -shared -fPIC $P/basic.c -o k.so; packager pack $'k.so,module=../../up\\e[2J\\xc2\\x9b' -o k");
    assert_eq!(case.sh("packager extract k -o out"), "out/0.______up__2J_.x86-64.so\n");
    assert!(
        case.sh("packager list k; packager list k --json")
            .bytes()
            .all(|byte| byte == b'\n' || (32..127).contains(&byte))
    );
    assert_eq!(case.listed("k", "images", "module"), "../../up\x1b[2J\u{9b}");
}

#[test]
fn devices_shows_what_the_loader_sees() {
    let (case, machine) = (Case::new(), Machine::of("sm_86,gfx90a:xnack-:sramecc+"));
    let table = case.on(&machine, "packager devices | tr -s ' '").stdout;
    assert!(
        table.contains("nvidia sm_86 Simulated NVIDIA 4 4.3 GB CUDA 13.0\namd gfx90a:sramecc+:xnack- Simulated AMD"),
        "{table}"
    );
    let json: serde_json::Value = serde_json::from_str(&case.on(&machine, "packager devices --json").stdout).unwrap();
    assert!(json["devices"][0]["target"] == "sm_86" && json["devices"][2]["type"] == "host");
}
