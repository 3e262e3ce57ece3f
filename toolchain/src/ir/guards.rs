//! The guards that LLVM's optimiser puts around the stores in a region's sequential code.
//!
//! The optimiser lets every thread of a team run that code, and only the first thread store. It puts a barrier after
//! such a store, but none before it. So a slow thread may load a value that has already been overwritten.
//!
//! Each guard starts by asking for the thread's number, and `library/parallel.c` makes that call a barrier. This mends
//! the guards that are added at the link too. Clang asks for the number in other places, where there must be no barrier.

use std::collections::BTreeSet;

use unibin_format::Target;

const STARTS_GUARD: &str = "@__kmpc_get_hardware_thread_id_in_block()";
/// The barrier at the end of a guard. It is given the number that the guard has asked for.
const ENDS_GUARD: &str = "@__kmpc_barrier_simple_spmd(";

/// Returns the IR `text` with only its guards calling the library for the thread's number, or `None` if nothing calls it.
pub fn with_other_calls_replaced(text: &str, target: &Target) -> Option<String> {
    if !text.contains(STARTS_GUARD) {
        return None;
    }
    let intrinsic = match target {
        Target::Amd(_) => "@llvm.amdgcn.workitem.id.x()",
        _ => "@llvm.nvvm.read.ptx.sreg.tid.x()",
    };
    let mut result = String::new();
    for function in text.split_inclusive("\n}\n") {
        let barriers = function.lines().filter(|line| line.contains(ENDS_GUARD));
        let of_guards = BTreeSet::from_iter(barriers.flat_map(|line| line.split([' ', ')'])));
        for line in function.split_inclusive('\n') {
            match line.trim_start().split_once(" = ") {
                Some((value, _)) if !of_guards.contains(value) => result += &line.replace(STARTS_GUARD, intrinsic),
                _ => result += line,
            }
        }
    }
    if !text.contains(intrinsic) {
        result += &format!("declare i32 {intrinsic}\n");
    }
    Some(result)
}
