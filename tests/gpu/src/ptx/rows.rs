//! Computing for all lanes of a warp at once. A row is one register of every lane.

use super::WARP;
use super::arithmetic::compute;
use super::program::{Compute, Compute::*, Flags, How, Kind, Operand, Rounding, Type};
use crate::lanes;

pub type Row = [u64; WARP];
/// Changes a function's rows in the lanes of a mask.
pub type Action = Box<dyn Fn(&mut [Row], u32)>;

const CARRY: usize = 0;
/// With more lanes than this, it is quicker to compute them all.
const FEW_LANES: u32 = 6;

/// A register, a constant, or their sum, in a form that is read without a branch.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub row: usize,
    /// All ones if the row counts, and otherwise 0.
    pub keep: u64,
    pub plus: u64,
}

impl Source {
    pub fn of(operand: &Operand) -> Option<Self> {
        match operand {
            &Operand::Register(row) => Some(Self { row, keep: !0, plus: 0 }),
            &Operand::Constant(plus) => Some(Self { row: 0, keep: 0, plus }),
            Operand::Address(base, offset) => {
                Self::of(base).map(|base| Self { plus: base.plus.wrapping_add(*offset), ..base })
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub fn get(self, rows: &[Row], lane: usize) -> u64 {
        (rows[self.row][lane % WARP] & self.keep).wrapping_add(self.plus)
    }
}

/// The action that sets `target` to `formula` of the sources.
pub fn each(target: usize, sources: [Source; 4], formula: impl Fn([u64; 4]) -> u64 + 'static) -> Action {
    Box::new(move |rows, mask| {
        let [a, b, c, d] = sources;
        if mask.count_ones() <= FEW_LANES {
            for lane in lanes(mask) {
                rows[target][lane % WARP] =
                    formula([a.get(rows, lane), b.get(rows, lane), c.get(rows, lane), d.get(rows, lane)]);
            }
            return;
        }
        let mut values = [0; WARP];
        for (lane, value) in values.iter_mut().enumerate() {
            *value = formula([a.get(rows, lane), b.get(rows, lane), c.get(rows, lane), d.get(rows, lane)]);
        }
        for lane in lanes(!mask) {
            values[lane % WARP] = rows[target][lane % WARP];
        }
        rows[target] = values;
    })
}

const fn plain(result: Type, source: Type) -> How {
    let flags = Flags {
        high: false,
        wide: false,
        carry_in: false,
        carry_out: false,
        flush: false,
        saturate: false,
        to_integer: false,
    };
    How { types: [result, source], rounding: Rounding::Nearest, flags }
}

const PRED: Type = Type { kind: Kind::Unsigned, bits: 1 };
const U16: Type = Type { kind: Kind::Unsigned, bits: 16 };
const U32: Type = Type { kind: Kind::Unsigned, bits: 32 };
const U64: Type = Type { kind: Kind::Unsigned, bits: 64 };
const S32: Type = Type { kind: Kind::Signed, bits: 32 };
const S64: Type = Type { kind: Kind::Signed, bits: 64 };
const F32: Type = Type { kind: Kind::Float, bits: 32 };
const F64: Type = Type { kind: Kind::Float, bits: 64 };

const fn wide(kind: Type) -> How {
    How { flags: Flags { wide: true, ..plain(kind, kind).flags }, ..plain(kind, kind) }
}

const fn high(kind: Type) -> How {
    How { flags: Flags { high: true, ..plain(kind, kind).flags }, ..plain(kind, kind) }
}

/// The action of a computing instruction; `None` if there is no such operation for the type.
///
/// The common ones get a copy of `compute` in which the operation and the type are constants.
pub fn action(what: Compute, how: How, target: usize, sources: [Source; 4]) -> Option<Action> {
    compute(what, how, [0; 4], &mut false)?;
    macro_rules! special {
        ($how:expr => $($what:expr),*) => {$(
            if (what, how) == ($what, $how) {
                return Some(each(target, sources, |values| compute($what, const { $how }, values, &mut false).unwrap_or(0)));
            }
        )*};
    }
    macro_rules! for_types {
        ($($kind:ident)* => $list:tt) => {$( for_types!(@one $kind $list); )*};
        (@one $kind:ident [$($what:expr),*]) => { special!(plain($kind, $kind) => $($what),*) };
    }
    if what == Move {
        return Some(each(target, sources, |values| values[0]));
    }
    for_types!(U16 U32 U64 S32 S64 F32 F64 => [Select, Compare(1), Compare(2), Compare(3), Compare(4), Compare(5), Compare(6)]);
    for_types!(U32 U64 S32 S64 F32 F64 => [Add, Sub, Mul, Mad, Div, Min, Max, Neg, Abs]);
    for_types!(U32 U64 S32 S64 => [Rem, Shl, Shr]);
    for_types!(PRED U16 U32 U64 => [And, Or, Xor, Not]);
    for_types!(F32 F64 => [Sqrt, Compare(8), Compare(9), Compare(11), Compare(12), Compare(13), Compare(14)]);
    special!(wide(U32) => Mul, Mad);
    special!(wide(S32) => Mul, Mad);
    special!(high(U32) => Mul);
    special!(high(S32) => Mul);
    special!(plain(U64, U32) => Convert);
    special!(plain(S64, S32) => Convert);
    special!(plain(U32, U64) => Convert);
    special!(plain(F32, S32) => Convert);
    special!(plain(F64, S32) => Convert);
    special!(plain(F64, F32) => Convert);
    special!(plain(F32, F64) => Convert);
    Some(Box::new(move |rows, mask| {
        for lane in lanes(mask) {
            let mut carry = rows[CARRY][lane] == 1;
            rows[target][lane] =
                compute(what, how, sources.map(|source| source.get(rows, lane)), &mut carry).unwrap_or(0);
            rows[CARRY][lane] = carry.into();
        }
    }))
}
