//! Operands as the disassembler prints them, and the types that instructions take them as.

use super::wave::{EXEC, M0, PRIVATE_WINDOW, SHARED_WINDOW, VCC};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Scalar(usize),
    Vector(usize),
    Accumulator(usize),
    Integer(i64),
    Float(f64),
    /// 32 bits that follow the instruction. Of a double they are the upper half.
    Literal(u32),
    ConditionCode,
    /// Not a real operand: each lane's own number.
    LaneNumber,
    Off,
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub place: Place,
    /// How many registers it takes up.
    pub words: usize,
    pub is_negated: bool,
    pub is_absolute: bool,
    /// The first bit and the number of bits that count, if not all do.
    pub field: Option<(u32, u32)>,
    pub extends_sign: bool,
}

impl From<Place> for Operand {
    fn from(place: Place) -> Self {
        Self { place, words: 1, is_negated: false, is_absolute: false, field: None, extends_sign: false }
    }
}

pub fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    Some(sign * digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| i64::from_str_radix(hex, 16)).ok()?)
}

impl Operand {
    pub fn parse(word: &str) -> Option<Self> {
        let within = |start, end| Self::parse(word.strip_prefix(start)?.strip_suffix(end)?);
        if let Some(value) = integer(word) {
            return Some(
                if word.starts_with("0x") { Place::Literal(value as u32) } else { Place::Integer(value) }.into(),
            );
        } else if word.contains('.')
            && let Ok(value) = word.parse()
        {
            return Some(Place::Float(value).into());
        } else if let Some(inner) = within("-", "").or_else(|| within("neg(", ")")) {
            return Some(Self { is_negated: true, ..inner });
        } else if let Some(inner) = within("|", "|") {
            return Some(Self { is_absolute: true, ..inner });
        } else if let Some(inner) = within("sext(", ")") {
            return Some(Self { extends_sign: true, ..inner });
        }
        for (name, first) in [("vcc", VCC), ("exec", EXEC), ("flat_scratch", 102)] {
            match word.strip_prefix(name) {
                Some("") => return Some(Self { words: 2, ..Place::Scalar(first).into() }),
                Some(half @ ("_lo" | "_hi")) => return Some(Place::Scalar(first + usize::from(half == "_hi")).into()),
                _ => {}
            }
        }
        let place = match word {
            "m0" => Place::Scalar(M0),
            "off" => Place::Off,
            "src_scc" => Place::ConditionCode,
            "src_shared_base" => Place::Integer(SHARED_WINDOW as i64),
            "src_private_base" => Place::Integer(PRIVATE_WINDOW as i64),
            _ => {
                let (file, numbers) = word.split_at_checked(1)?;
                let numbers = numbers.trim_matches(['[', ']']);
                let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
                let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
                let place =
                    [Place::Scalar(first), Place::Vector(first), Place::Accumulator(first)]["sva".find(file)?];
                return Some(Self { words: last - first + 1, ..place.into() });
            }
        };
        Some(place.into())
    }

    /// One register of several. Of a constant, every word but the first is 0.
    pub fn word(self, index: usize) -> Self {
        let place = match self.place {
            Place::Scalar(first) => Place::Scalar(first + index),
            Place::Vector(first) => Place::Vector(first + index),
            Place::Accumulator(first) => Place::Accumulator(first + index),
            Place::Integer(value) if index > 0 => Place::Integer(value >> 32),
            _ if index > 0 => Place::Integer(0),
            constant => constant,
        };
        Self { place, words: 1, ..self }
    }
}

/// What an instruction takes or gives. A `bool` is one bit of a lane mask, or the condition code.
pub trait Value: Copy + 'static {
    const BITS: u32;
    const IS_FLOAT: bool = false;
    const IS_SIGNED: bool = false;
    /// Whether it is a result with a carry or a condition code.
    const HAS_FLAG: bool = false;

    fn from_raw(raw: u64) -> Self;
    fn raw(self) -> u64;
    fn flag(self) -> bool {
        false
    }
}

macro_rules! values {
    ($($type:ty: $bits:expr, $($trait:ident)?, $from:expr, $raw:expr;)*) => {$(
        impl Value for $type {
            const BITS: u32 = $bits;
            $(const $trait: bool = true;)?

            #[inline(always)]
            fn from_raw(raw: u64) -> Self {
                ($from as fn(u64) -> Self)(raw)
            }

            #[inline(always)]
            fn raw(self) -> u64 {
                ($raw as fn(Self) -> u64)(self)
            }
        }
    )*};
}

values! {
    (): 0, , (|_| ()), (|()| 0);
    bool: 1, , (|raw| raw & 1 != 0), u64::from;
    u16: 16, , (|raw| raw as u16), u64::from;
    i16: 16, IS_SIGNED, (|raw| raw as i16), (|value| (value as u16).into());
    u32: 32, , (|raw| raw as u32), u64::from;
    i32: 32, IS_SIGNED, (|raw| raw as i32), (|value| (value as u32).into());
    u64: 64, , (|raw| raw), (|value| value);
    i64: 64, IS_SIGNED, (|raw| raw as i64), (|value| value as u64);
    f32: 32, IS_FLOAT, (|raw| f32::from_bits(raw as u32)), (|value| value.to_bits().into());
    f64: 64, IS_FLOAT, f64::from_bits, f64::to_bits;
}

impl<T: Value> Value for (T, bool) {
    const BITS: u32 = T::BITS;
    const IS_FLOAT: bool = T::IS_FLOAT;
    const HAS_FLAG: bool = true;

    fn from_raw(raw: u64) -> Self {
        (T::from_raw(raw), false)
    }

    #[inline(always)]
    fn raw(self) -> u64 {
        self.0.raw()
    }

    #[inline(always)]
    fn flag(self) -> bool {
        self.1
    }
}

/// Finds `name` among lines of the form `"name" => |a: u32, b: u32| formula,` and gives the formula to `build`.
macro_rules! formulas {
    ($name:expr, $build:ident($given:expr); $($($known:literal)|+ => |$($input:ident: $type:ty),*| $formula:expr,)*) => {
        match $name {
            $($($known)|+ => $build($given, formulas!(@three [$($input: $type),*] $formula)),)*
            _ => None,
        }
    };
    (@three [$a:ident: $A:ty] $formula:expr) => { move |$a: $A, (), ()| $formula };
    (@three [$a:ident: $A:ty, $b:ident: $B:ty] $formula:expr) => { move |$a: $A, $b: $B, ()| $formula };
    (@three [$($input:ident: $type:ty),*] $formula:expr) => { move |$($input: $type),*| $formula };
}
pub(super) use formulas;

/// Whether a comparison holds. `outcomes` has a bit for each way that makes it true: less, equal, greater, unordered.
#[inline(always)]
pub fn compare<T: PartialOrd>(outcomes: u8, a: T, b: T) -> bool {
    outcomes >> a.partial_cmp(&b).map_or(3, |order| order as i8 + 1) & 1 != 0
}

pub fn outcomes_named(condition: &str) -> Option<u8> {
    let names = ["f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"];
    let condition =
        [("ne", "lg"), ("t", "tru")].iter().find(|pair| pair.0 == condition).map_or(condition, |pair| pair.1);
    names.iter().position(|name| *name == condition).map(|place| place as u8)
}

/// `width` bits of `value` from `first` on, with their sign if `value` is signed.
pub fn bit_field(value: i128, first: u32, width: u32, is_signed: bool) -> u64 {
    let top = (value >> first).checked_shl(128 - width.min(64)).unwrap_or(0);
    if is_signed {
        top.wrapping_shr(128 - width.min(64)) as u64
    } else {
        (top as u128).wrapping_shr(128 - width.min(64)) as u64
    }
}

/// A count of leading or trailing bits, which is all ones if it has met no other bit.
pub fn found(count: u32, bits: u32) -> u32 {
    if count >= bits { u32::MAX } else { count }
}
