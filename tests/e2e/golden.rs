//! Bundles written by earlier releases open, whole, in this one. The files in `golden/` are never changed.

use unibin_tests::{Case, Machine};

#[test]
fn version_1_opens_and_runs() {
    let case = Case::new();
    case.sh("packager extract $ROOT/tests/golden/v1.0.unibin -o .; sha256sum --quiet -c $ROOT/tests/golden/v1.0.sha256
        linker-wrapper cc $P/by_name.c $ROOT/tests/golden/v1.0.unibin -o app");
    assert_eq!(case.listed("app", "entries", "name"), "k k");
    assert_eq!(case.passes(&Machine::bare(), "./app k || ./app k --offload-model=acc").stdout, "100200");
}
