//! The harness that every end-to-end test and the benchmarks share: the installed tools, a folder to work in, one cache
//! of compiled kernels, and simulated machines.

mod case;
mod fixtures;
mod machine;
pub mod parsers;

pub use case::{Case, Ran};
pub use fixtures::{ALL_TARGETS, kernels, real_libraries, root, sdk, tool};
pub use machine::Machine;
