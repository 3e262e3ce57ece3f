//! Finding the reductions for which clang generates wrong GPU code.
//!
//! Clang copies each variable between warps four bytes at a time. It then takes any bytes that are left from the
//! variable's start instead of its end.

use std::collections::BTreeMap;

/// Whether the function `name`, whose lines are `body`, is such a copy with bytes left over.
pub fn has_wrong_tail<'a>(name: &str, body: impl Iterator<Item = &'a str>) -> bool {
    name.starts_with("_omp_reduction_inter_warp_copy_func") && copies_in_two_widths(body)
}

/// Whether a function reads one item of a list of pointers in pieces of different widths.
fn copies_in_two_widths<'a>(body: impl Iterator<Item = &'a str>) -> bool {
    let (mut definitions, mut widths) = (BTreeMap::new(), BTreeMap::new());
    for (value, instruction) in body.filter_map(|line| line.trim_start().split_once(" = ")) {
        let instruction =
            instruction.split(", align").next().unwrap_or_default().split(", !").next().unwrap_or_default();
        definitions.insert(value, instruction);
        let piece = ["load i8", "load i16", "load i32", "getelementptr i32"].into_iter().find_map(|start| {
            Some((start.split(' ').next_back()?, instruction.strip_prefix(start)?.strip_prefix(", ptr ")?))
        });
        let Some((width, operands)) = piece else { continue };
        let item =
            operands.split(',').next().and_then(|pointer| definitions.get(pointer)?.strip_prefix("load ptr, ptr "));
        // Unoptimised code works out the place in the list anew each time, so the instruction stands for its value.
        let place = item.map(|place| definitions.get(place).copied().unwrap_or(place));
        if place.is_some_and(|place| *widths.entry(place).or_insert(width) != width) {
            return true;
        }
    }
    false
}
