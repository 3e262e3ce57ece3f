//! The wrapper with each linker, and each way of giving it objects.

use unibin_tests::{Case, Machine};

use crate::{FEW, named};

/// `main.o` prints what kernels a and b store. `ca.o`, `cb.o` and `cc.o` call the kernels in `a.o`, `b.o` and `c.o`.
pub fn parts() -> Case {
    let case = Case::new();
    case.kernels("a.o", &named("a", 1, FEW)).kernels("b.o", &named("b", 2, FEW)).kernels("c.o", &named("c", 3, FEW));
    case.write("main.c", "#include <stdio.h>\nint a_value(void), b_value(void);\nint main(void) { printf(\"%d%d\", a_value(), b_value()); return 42; }");
    case.sh("cc $W -g -c main.c; for k in a b c; do cc $W -g -fPIC -ffunction-sections -DNAME=$k -c $P/caller.c -o c$k.o; done");
    case
}

/// `file` has one table, with exactly `kernels`; and `app` gives the right answer on the host and on a simulated GPU.
#[track_caller]
pub fn check(case: &Case, script: &str, file: &str, kernels: &str) {
    case.sh("rm -f app");
    assert_eq!(case.on(&Machine::bare(), script).stderr, "", "{script}");
    assert_eq!(
        (case.listed(file, "entries", "name"), case.listed(file, "bundles", "format")),
        (kernels.into(), "1.0".into()),
        "{script}"
    );
    let ran = case.passes(&Machine::of("sm_80"), "./app || UNIBIN_DEVICE=host ./app");
    assert_eq!((&*ran.stdout, ran.events("launch").len()), ("1212", 2), "{script}");
    assert_eq!(case.sh("find . -name '.unibin-*'"), "");
}

fn works_with(linker: &str) {
    let case = parts();
    case.write("outer.rsp", "\"main.o\"\r\n@'in ner.rsp'\n")
        .write("in ner.rsp", "ca.o 'cb.o' sub\\ dir/a.o \"sub dir/b.o\" -o app");
    case.write("hide.map", "{ local: *; };").write("only.map", "{ global: *_value; local: *; };");
    case.write("lib/libscript.so", "INPUT(-lk)").write("linker.rsp", "a.o b.o");
    case.sh("mkdir 'sub dir'; cp a.o b.o 'sub dir'; ar rcs lib/libk.a c.o a.o b.o; ar rcsT thin.a c.o a.o b.o
        ar rcs one.a a.o cb.o c.o; ar rcs two.a ca.o b.o cc.o; packager pack a.o c.o -o ac.o; ar rcs ac.a ac.o b.o");
    let link = format!("linker-wrapper cc -fuse-ld={linker}");
    // lld cannot read GCC's bytecode; the others load a plug-in for either compiler's.
    let lto = if linker == "lld" { "clang-19" } else { "gcc" };
    for (script, kernels) in [
        ("$LINK $O a.o b.o -pie -o app", "a b"),
        ("$LINK $O a.o b.o -no-pie -o app", "a b"),
        ("$LINK $O a.o b.o c.o -Wl,--gc-sections -o app", "a b c"),
        ("$LINK $O a.o b.o a.o -Wl,--as-needed -lm -o app", "a b"),
        ("$LINK $O a.o b.o -Wl,--version-script=hide.map -rdynamic -o app", "a b"),
        ("$LINK -r ca.o a.o b.o -o partial.o; $LINK main.o cb.o partial.o c.o -o app", "a b c"),
        ("$LINK @outer.rsp", "a b"),
        ("$LINK $O -Wl,@linker.rsp -oapp", "a b"),
        ("$LINK $O -Llib -lk -o app", "a b"),
        ("$LINK $O -L lib -l:libk.a -Wl,--gc-sections -o app", "a b"),
        ("$LINK $O -Llib -lscript -o app", "a b"),
        ("$LINK $O thin.a -o app", "a b"),
        ("$LINK $O ac.a -Wl,--gc-sections -o app", "a b c"),
        ("$LINK main.o -Wl,--start-group one.a two.a -Wl,--end-group -o app", "a b"),
        ("echo 'GROUP(two.a)' >inner.ld; $LINK main.o -Wl,-\\( one.a inner.ld -Wl,-\\) -o app", "a b"),
        ("$LINK $O -Wl,--whole-archive lib/libk.a -Wl,--no-whole-archive -o app", "a b c"),
        ("$LINK $O a.o b.o -o app; strip app", "a b"),
        ("$LINK $O a.o b.o -o app; llvm-strip --strip-sections app", "a b"),
        (
            "$LINK $O a.o b.o -o app; objcopy --only-keep-debug app app.debug; objcopy -S --add-gnu-debuglink=app.debug app",
            "a b",
        ),
        (
            &format!(
                "for k in a b; do {lto} -flto -O2 -DNAME=$k -c $P/caller.c -o l$k.o; done
            linker-wrapper {lto} -fuse-ld={linker} -flto -O2 main.c la.o lb.o lib/libk.a -o app"
            ),
            "a b",
        ),
    ] {
        check(&case, &format!("LINK='{link}' O='main.o ca.o cb.o'; {script}"), "app", kernels);
    }
    // GNU ld has no such flag.
    if linker != "bfd" {
        check(&case, &format!("{link} main.o ca.o cb.o a.o b.o -Wl,--icf=all,--gc-sections -o app"), "app", "a b");
    }
    let shared = format!(
        "{link} -shared ca.o cb.o -Llib -lk -Wl,--version-script=only.map -o libv.so; {link} main.o ./libv.so -o app"
    );
    check(&case, &shared, "libv.so", "a b");

    for flag in ["-static", "-static-pie"].iter().filter(|&&flag| flag == "-static" || linker != "gold") {
        case.fails(
            &Machine::bare(),
            &format!("{link} {flag} main.o ca.o cb.o a.o b.o -o static"),
            &["a fully static program cannot", "without -static"],
        );
        assert!(!case.path("static").exists());
    }

    case.kernels("other.o", &named("a", 9, FEW)).sh("ar rcs other.a other.o");
    let repeat = format!("{link} main.o ca.o cb.o a.o b.o -Wl,--whole-archive other.a -Wl,--no-whole-archive -o twice");
    case.fails(&Machine::bare(), &repeat, &["kernel `a` is defined twice", "\n  a.o\n", "\n  other.a(other.o)\n"]);

    // A member that was taken for its kernel keeps its host code in the second link.
    case.write(
        "hello.c",
        "#include <stdio.h>\n__attribute__((constructor)) static void hello(void) { puts(\"hello\"); }",
    );
    case.sh(&format!(
        "cc -c hello.c; ld -r hello.o a.o -o both.o; ar rcs both.a both.o; {link} main.o ca.o cb.o b.o both.a -o app"
    ));
    assert_eq!(case.passes(&Machine::bare(), "./app").stdout, "hello\n12");

    // A version script, and a map, make the linker record its output's name.
    case.write("named.map", "V1 { global: *_value; local: *; };");
    let versioned = format!(
        "{link} -shared ca.o a.o b.o -Wl,--version-script=named.map,-Map=v.map -o libv.so; cat libv.so v.map | sha256sum"
    );
    assert_eq!(case.sh(&versioned), case.sh(&versioned));

    // No wrapper: the bundles stay side by side.
    case.sh(&format!(
        "cc -fuse-ld={linker} main.o ca.o cb.o a.o b.o -Wl,--gc-sections $(pkg-config --libs unibin) -o app"
    ));
    assert_eq!(
        (case.passes(&Machine::of("sm_80"), "./app").stdout, case.listed("app", "bundles", "format")),
        ("12".into(), "1.0 1.0".into())
    );

    let twice = format!(
        "for d in x 'y z/w'; do mkdir -p \"$d\"; cp *.o \"$d\"; (cd \"$d\"; {link} main.o ca.o cb.o a.o b.o -o \"$PWD/app\"); done"
    );
    case.sh(&format!("{twice}; cmp x/app 'y z/w/app'"));
}

#[test]
fn gnu_ld() {
    works_with("bfd");
}

#[test]
fn gold() {
    works_with("gold");
}

#[test]
fn lld() {
    works_with("lld");
}

#[test]
fn mold() {
    works_with("mold");
}
