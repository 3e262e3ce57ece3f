//! Device code beyond the 2 GiB that x86-64 code can reach.

use unibin_tests::{Case, Machine};

#[test]
#[ignore = "slow: writes tens of gigabytes"]
fn three_gigabytes_link_and_run_in_little_memory() {
    let case = Case::new();
    case.write(
        "main.cpp",
        "#include <cstdio>\nextern \"C\" int k0_value(), k5_value();\n\
        int main() { try { throw k0_value(); } catch (int first) { printf(\"%d%d\", first, k5_value()); } return 42; }",
    );
    // The limit is on private writable memory, which the heap is part of. The system's tools are let off.
    case.write("unlimited", "#!/bin/bash\nulimit -Sd unlimited; exec \"$@\"");
    case.sh("chmod +x unlimited; c++ $W -c main.cpp
        for i in 0 1 2 3 4 5; do
            cc -shared -fPIC -DNAME=k$i -DVALUE=$i $P/named.c -o k$i.so; head -c 500M /dev/urandom >>k$i.so
            cc -DNAME=k$i -c $P/caller.c -o c$i.o
        done
        (ulimit -Sd 262144; packager pack k[0-4].so -o big.o; packager pack k5.so -o last.o; packager verify big.o); rm k?.so");
    for (linker, works) in [("bfd", true), ("lld", true), ("gold", true), ("mold", false)] {
        let link = format!(
            "ulimit -Sd 262144; linker-wrapper ./unlimited c++ -fuse-ld={linker} main.o c0.o c5.o big.o last.o -o app"
        );
        let ran = case.try_on(&Machine::bare(), &link);
        if works || ran.status == 0 {
            assert_eq!(
                (ran.status, case.passes(&Machine::bare(), "./app").stdout),
                (0, "05".into()),
                "{linker}: {}",
                ran.stderr
            );
            assert!(case.list("app")["bundles"][0]["size"].as_u64().unwrap() > 3_000_000_000);
            case.sh("rm app");
        } else {
            assert!(ran.stderr.contains("link with GNU ld") && !case.path("app").exists(), "{linker}: {}", ran.stderr);
        }
        eprintln!("{linker}: {}", if ran.status == 0 { "links and runs" } else { "refused" });
    }
}
