//! From an instruction's name, such as `mad.lo.cc.u32`, to what it does.

use super::program::{Compute, Flags, How, Instruction, Kind, Operation, Rounding, Space, Type, Warp};

pub fn type_named(name: &str) -> Option<Type> {
    let (kind, bits) = match name.split_at_checked(1)? {
        ("p", "red") => (Kind::Unsigned, "1"),
        ("b" | "u", bits) => (Kind::Unsigned, bits),
        ("s", bits) => (Kind::Signed, bits),
        ("f", bits @ ("32" | "64")) => (Kind::Float, bits),
        _ => return None,
    };
    Some(Type { kind, bits: bits.parse().ok().filter(|bits| *bits <= 64)? })
}

fn compute_named(name: &str) -> Option<Compute> {
    use Compute::*;
    #[rustfmt::skip]
    const NAMES: &[(&str, Compute)] = &[
        ("add", Add), ("addc", Add), ("sub", Sub), ("subc", Sub), ("mul", Mul), ("mad", Mad), ("madc", Mad), ("fma", Mad),
        ("div", Div), ("rem", Rem), ("neg", Neg), ("abs", Abs), ("min", Min), ("max", Max), ("and", And), ("or", Or),
        ("xor", Xor), ("not", Not), ("shl", Shl), ("shr", Shr), ("clz", Clz), ("popc", Popc), ("bfe", Bfe), ("bfi", Bfi),
        ("selp", Select), ("copysign", Copysign), ("sqrt", Sqrt), ("rsqrt", Rsqrt), ("rcp", Rcp), ("ex2", Ex2),
        ("lg2", Lg2), ("cvt", Convert), ("exch", Exchange), ("cas", Cas), ("inc", Increment), ("dec", Decrement),
        ("sin", Sin), ("cos", Cos), ("mov", Move), ("brev", Brev), ("bfind", Bfind), ("prmt", Prmt), ("mul24", Mul24),
    ];
    NAMES.iter().find(|known| known.0 == name).map(|known| known.1)
}

fn comparison_named(name: &str) -> Option<Compute> {
    let name = [("lo", "lt"), ("ls", "le"), ("hi", "gt"), ("hs", "ge")]
        .iter()
        .find(|pair| pair.0 == name)
        .map_or(name, |pair| pair.1);
    let names = ["", "lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"];
    names.iter().position(|known| *known == name).map(|outcomes| Compute::Compare(outcomes as u8))
}

fn warp_named(name: &str) -> Option<Warp> {
    use Warp::*;
    let names = [
        ("up", Up),
        ("down", Down),
        ("bfly", Butterfly),
        ("idx", Index),
        ("ballot", Ballot),
        ("all", All),
        ("any", Any),
    ];
    names.iter().find(|known| known.0 == name).map(|known| known.1)
}

/// Takes the first modifier that `known` recognises.
fn take<T>(modifiers: &mut Vec<&str>, known: impl Fn(&str) -> Option<T>) -> Option<T> {
    let (place, value) = modifiers.iter().enumerate().find_map(|(place, word)| Some((place, known(word)?)))?;
    modifiers.remove(place);
    Some(value)
}

/// The instruction, without its guard and operands. `None` if any part of its name is not known.
pub fn decode(name: &str, line: usize) -> Option<Instruction> {
    let mut modifiers: Vec<_> = name.split('.').collect();
    let (stem, rest) = (modifiers.remove(0), &mut modifiers);
    let has = |rest: &mut Vec<&str>, wanted: &str| take(rest, |word| (word == wanted).then_some(())).is_some();
    let operation = match stem {
        "alloca" => Operation::Alloca,
        "shf" if has(rest, "l") => Operation::Compute(Compute::FunnelLeft),
        "shf" if has(rest, "r") => Operation::Compute(Compute::FunnelRight),
        "ld" | "ldu" => Operation::Load,
        "st" => Operation::Store,
        "cvta" if has(rest, "to") => Operation::FromGeneric,
        "cvta" => Operation::ToGeneric,
        "isspacep" => Operation::IsIn,
        "bra" => Operation::Branch,
        "call" => Operation::Call,
        "ret" => Operation::Return,
        "exit" => Operation::Exit,
        "trap" => Operation::Trap,
        "membar" | "fence" | "nanosleep" => Operation::Fence,
        "activemask" => Operation::ActiveMask,
        "bar" if has(rest, "warp") => Operation::Warp(Warp::Sync),
        "bar" | "barrier" => Operation::Barrier { aligned: stem == "bar" || has(rest, "aligned") },
        "shfl" | "vote" if has(rest, "sync") => Operation::Warp(take(rest, warp_named)?),
        "atom" | "red" => Operation::Atomic(take(rest, compute_named)?),
        "setp" => Operation::Compute(take(rest, comparison_named)?),
        _ => Operation::Compute(compute_named(stem)?),
    };
    let result = take(rest, type_named).unwrap_or(Type { kind: Kind::Unsigned, bits: 32 });
    let types = [result, take(rest, type_named).unwrap_or(result)];
    let space = take(rest, |word| match word {
        "global" | "const" => Some(Space::Global),
        "shared" => Some(Space::Shared),
        "local" => Some(Space::Local),
        "param" => Some(Space::Parameter),
        _ => None,
    });
    let rounding = take(rest, |word| {
        let modes = [("rn", Rounding::Nearest), ("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)];
        modes.into_iter().find(|mode| mode.0 == word.trim_end_matches('i')).map(|mode| (mode.1, word.ends_with('i')))
    });
    let (rounding, to_integer) = rounding.unwrap_or((Rounding::Nearest, false));
    let carry_in = matches!(stem, "addc" | "subc" | "madc");
    let [high, wide, carry_out, flush, saturate] = ["hi", "wide", "cc", "ftz", "sat"].map(|word| has(rest, word));
    let saturate = saturate || has(rest, "clamp");
    // These ask for less than is done here, or say what the operands show.
    let harmless =
        "lo approx full uni sync volatile nc v2 v4 gl sys cta gpu wrap relaxed acquire release acq_rel sc weak";
    let rounds_as_asked = rounding == Rounding::Nearest
        || to_integer
        || ["add", "sub", "mul", "cvt"].contains(&stem)
        || (stem, result.bits) == ("fma", 32);
    let saturates_as_asked = !saturate || result.kind == Kind::Float || stem == "shf";
    let is_known = rest.iter().all(|word| harmless.split(' ').any(|known| known == *word));
    let how = How { types, rounding, flags: Flags { high, wide, carry_in, carry_out, flush, saturate, to_integer } };
    let (space, (guard, operands, action, access)) = (space.unwrap_or(Space::Generic), Default::default());
    let instruction = Instruction { operation, how, space, guard, operands, action, access, line };
    (is_known && rounds_as_asked && saturates_as_asked).then_some(instruction)
}
