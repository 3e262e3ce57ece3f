//! `packager prune`.

use unibin_tests::{Case, Machine};

use crate::named;

/// As [`parts`](crate::linkers::parts), with other targets; and `filler.o`, a megabyte for the host that does not compress.
fn case() -> Case {
    let case = crate::linkers::parts();
    case.kernels("a.o", &named("a", 1, "sm_70,sm_80,sm_86,ptx,gfx90a:xnack+,gfx90a:xnack-,gfx906,x86-64"));
    case.kernels("b.o", &named("b", 2, "sm_80,gfx90a,x86-64"));
    case.sh("cc -shared -fPIC -DNAME=filler -DVALUE=1 $P/named.c -o filler.so; head -c 1M /dev/urandom >>filler.so
        packager compile $P/named.c -DNAME=filler -DVALUE=1 --arch sm_80 -o gpu.o; packager pack filler.so gpu.o -o filler.o");
    case
}

#[test]
fn what_is_kept_is_decided_for_each_kernel() {
    let case = case();
    case.sh("packager pack a.o b.o -o k.unibin; packager pack k.unibin -o k.o");
    for (keep, targets) in [
        ("sm_86", "sm_86 sm_80"),
        ("'RTX 4090,host'", "sm_86 x86-64 sm_80 x86-64"),
        ("MI250X", "gfx90a:xnack- gfx90a:xnack+ gfx90a"),
        ("gfx90a:xnack- --keep ptx", "sm_70 gfx90a:xnack- gfx90a"),
        ("H100", "sm_70 x86-64"),
    ] {
        for (from, to) in [("k.unibin", "out.unibin"), ("k.o", "out.o")] {
            let ran = case
                .on(&Machine::bare(), &format!("packager prune {from} --keep {keep} -o {to}; packager verify {to}"));
            let sorted =
                |text: &str| text.split(' ').collect::<std::collections::BinaryHeap<_>>().into_sorted_vec().join(" ");
            assert_eq!(sorted(&case.listed(to, "images", "target")), sorted(targets), "{keep}");
            assert_eq!(ran.stderr.contains("has no image of `b`"), keep == "H100");
            assert!(case.read(to).len() < case.read(from).len());
        }
    }
    case.sh("packager prune k.o --keep sm_86 -o k.o; linker-wrapper cc main.o ca.o cb.o k.o -o app 2>/dev/null; ld -r ca.o a.o -o mixed.o");
    assert_eq!(case.passes(&Machine::of("sm_86"), "./app").stdout, "12");
    case.fails(
        &Machine::bare(),
        "packager prune k.o --keep gfx1100 -o none.o",
        &["k.o", "none of its images", "sm_80, sm_86"],
    );
    case.fails(&Machine::bare(), "packager prune mixed.o --keep sm_80 -o none.o", &["mixed.o", "host code too"]);
    assert!(!case.path("none.o").exists());
}

#[test]
fn modules_are_pruned_apart_and_compressed_as_hard_as_before() {
    let case = Case::new();
    case.sh("packager compile $P/named.c,module=one -DNAME=k -DVALUE=1 --arch sm_70,sm_80,sm_86 -o one
        packager compile $P/named.c,module=two -DNAME=k -DVALUE=2 --arch sm_90,x86-64 -o two; packager pack one two --compress max -o both");
    let ran = case.on(
        &Machine::bare(),
        "packager prune both --keep sm_70,sm_80 -o kept; packager pack kept --compress max -o again; cmp kept again",
    );
    assert!(ran.stderr.contains("sm_80 has no image of `k`"));
    assert_eq!(case.listed("kept", "images", "target"), "sm_70 sm_80 x86-64");
}

#[test]
fn a_linked_program_shrinks_and_no_address_moves() {
    let case = case();
    for flags in ["-fuse-ld=bfd", "-fuse-ld=bfd -no-pie -s", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=lld -shared"] {
        let main = if flags.ends_with("-shared") { "" } else { "main.o" };
        case.sh(&format!("linker-wrapper cc {flags} {main} ca.o cb.o a.o b.o filler.o -o whole 2>/dev/null; packager prune whole --keep sm_86 -o small"));
        let saved = case.read("whole").len() - case.read("small").len();
        assert!((1 << 20..(1 << 20) + 40_000).contains(&saved), "{flags}: {saved}");
        let [before, after] = ["whole", "small"]
            .map(|file| case.sh(&format!("nm {file}; nm -D {file}; readelf -a {file} 2>&1 >/dev/null")));
        assert_eq!(before, after);
        let run = if main.is_empty() { "cc main.o ./small -o app; ./app" } else { "./small" };
        for script in [run.to_owned(), format!("strip small; {run}")] {
            assert_eq!(case.passes(&Machine::of("sm_86"), &script).stdout, "12", "{flags}");
        }
    }
    case.sh("cc main.o ca.o cb.o a.o b.o $SDK/lib/libunibin.a -o several; linker-wrapper cc -fuse-ld=mold main.o ca.o cb.o a.o b.o -o molded 2>/dev/null");
    for file in ["several", "molded"] {
        case.fails(
            &Machine::bare(),
            &format!("packager prune {file} --keep sm_86 -o none"),
            &[file, "link it again", "-fuse-ld=bfd"],
        );
    }
}
