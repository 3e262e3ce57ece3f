//! Feeds libFuzzer's inputs to the parser that `FUZZ_TARGET` names. `fuzz/run` builds and starts it.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set");
    unibin_tests::parsers::ALL.iter().find(|(known, _)| *known == name).expect("the target is known").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
