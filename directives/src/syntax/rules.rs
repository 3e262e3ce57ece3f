//! Which clauses each directive takes, and what each clause takes.

use std::ops::RangeInclusive;

use super::Kind;

/// Longer names come first, since the first that fits is taken.
pub const DIRECTIVES: [(&str, Kind, bool); 20] = [
    ("parallel loop", Kind::Parallel, true),
    ("kernels loop", Kind::Kernels, true),
    ("serial loop", Kind::Serial, true),
    ("enter data", Kind::EnterData, false),
    ("exit data", Kind::ExitData, false),
    ("parallel", Kind::Parallel, false),
    ("kernels", Kind::Kernels, false),
    ("serial", Kind::Serial, false),
    ("loop", Kind::Loop, true),
    ("data", Kind::Data, false),
    ("update", Kind::Update, false),
    ("host_data", Kind::HostData, false),
    ("declare", Kind::Declare, false),
    ("routine", Kind::Routine, false),
    ("atomic", Kind::Atomic, false),
    ("cache", Kind::Cache, false),
    ("wait", Kind::Wait, false),
    ("init", Kind::Init, false),
    ("set", Kind::Set, false),
    ("shutdown", Kind::Shutdown, false),
];

const STRUCTURED: &str = "copy copyin copyout create no_create present deviceptr attach";
const OTHER_DATA: &str = "delete detach self device device_resident link";
const COMPUTE: &str = "async wait device_type if self default";
const SIZES: &str = "num_gangs num_workers vector_length";
const OWN_COPIES: &str = "private firstprivate reduction";
const LOOP: &str = "collapse gang worker vector seq independent auto tile device_type private reduction";
const BARE: &str = "seq independent auto finalize if_present nohost read write update capture";
const MAY_BE_BARE: &str = "async wait self gang worker vector";
const SINGLE: &str = "if default async num_workers vector_length collapse bind device_num default_async routine";

pub const MODIFIERS: [&str; 10] =
    ["readonly", "zero", "always", "alwaysin", "alwaysout", "force", "num", "static", "dim", "length"];
pub const OPERATORS: [&str; 9] = ["+", "*", "max", "min", "&", "|", "^", "&&", "||"];

fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|word| word == name)
}

pub fn names_data(name: &str) -> bool {
    lists(STRUCTURED, name) || lists(OTHER_DATA, name)
}

/// The clauses that a directive takes.
pub fn clauses(kind: Kind, has_loop: bool) -> impl Iterator<Item = &'static str> {
    let own: &[&str] = match kind {
        Kind::Parallel => &[STRUCTURED, COMPUTE, SIZES, OWN_COPIES],
        Kind::Kernels => &[STRUCTURED, COMPUTE, SIZES],
        Kind::Serial => &[STRUCTURED, COMPUTE, OWN_COPIES],
        Kind::Data => &[STRUCTURED, "if default async wait device_type"],
        Kind::EnterData => &["copyin create attach if async wait"],
        Kind::ExitData => &["copyout delete detach finalize if async wait"],
        Kind::Update => &["self device if if_present async wait device_type"],
        Kind::HostData => &["use_device if if_present"],
        Kind::Declare => &["copy copyin copyout create present deviceptr device_resident link"],
        Kind::Routine => &["gang worker vector seq bind nohost device_type"],
        Kind::Atomic => &["read write update capture if"],
        Kind::Wait => &["async if"],
        Kind::Init | Kind::Shutdown => &["device_type device_num if"],
        Kind::Set => &["default_async device_type device_num if"],
        Kind::Loop | Kind::Cache => &[],
    };
    own.iter().copied().chain(has_loop.then_some(LOOP)).flat_map(|list| list.split(' '))
}

/// Today's name for a clause.
pub fn modern(name: &str) -> &str {
    match name {
        "pcopy" | "pcopyin" | "pcopyout" | "pcreate" => &name[1..],
        "dtype" => "device_type",
        "host" => "self",
        _ => name.strip_prefix("present_or_").unwrap_or(name),
    }
}

/// How many arguments a clause takes.
pub fn arguments(name: &str) -> RangeInclusive<usize> {
    let most = if lists(SINGLE, name) { 1 } else { usize::MAX };
    if lists(BARE, name) { 0..=0 } else { usize::from(!lists(MAY_BE_BARE, name))..=most }
}

/// Clauses of which a directive takes at most one.
pub const RIVALS: [&[&str]; 3] =
    [&["seq", "independent", "auto"], &["read", "write", "update", "capture"], &["collapse", "tile"]];
