//! What the computing instructions give. A value is held in 64 bits, of which its type says how many count.

use std::cmp::Ordering;

use super::program::{Compute, Compute::*, How, Kind, Rounding, Type};

impl Type {
    /// The value of the bits that count.
    #[inline(always)]
    pub fn widen(self, bits: u64) -> i128 {
        let unused = 64 - self.bits;
        if self.kind == Kind::Signed {
            ((bits << unused) as i64 >> unused).into()
        } else {
            (bits << unused >> unused).into()
        }
    }

    #[inline(always)]
    fn float(self, bits: u64) -> f64 {
        if self.bits == 32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    #[inline(always)]
    fn float_bits(self, value: f64) -> u64 {
        if self.bits == 32 { (value as f32).to_bits().into() } else { value.to_bits() }
    }
}

/// `None` if the operation does not exist for the type. All of it is inlined, so that `rows` can specialise it.
#[inline(always)]
pub fn compute(what: Compute, how: How, sources: [u64; 4], carry: &mut bool) -> Option<u64> {
    let ([result, source], [a, b, c, _]) = (how.types, sources);
    match what {
        Select => Some(if c & 1 != 0 { a } else { b }),
        Exchange => Some(b),
        Cas => Some(if source.widen(a) == source.widen(b) { c } else { a }),
        Move => Some(a),
        Convert if source.kind != Kind::Float && result.kind == Kind::Float => {
            let whole = source.widen(a);
            let nearest = match (result.bits, source.kind) {
                (32, Kind::Signed) => (whole as i64 as f32).into(),
                (32, _) => (whole as u64 as f32).into(),
                (_, Kind::Signed) => whole as i64 as f64,
                _ => whole as u64 as f64,
            };
            Some(result.float_bits(round(how, nearest, || (whole - nearest as i128) as f64)))
        }
        _ if source.kind == Kind::Float => floating(what, how, [a, b, c].map(|bits| source.float(bits))),
        _ => integer(what, how, sources, carry),
    }
}

#[inline(always)]
fn compare(outcomes: u8, order: Option<Ordering>) -> u64 {
    u64::from(outcomes >> order.map_or(3, |order| order as i8 + 1) & 1)
}

#[inline(always)]
fn integer(what: Compute, how: How, raw: [u64; 4], carry: &mut bool) -> Option<u64> {
    let ([result, source], flags) = (how.types, how.flags);
    let (a, b, bits) = (source.widen(raw[0]), source.widen(raw[1]), source.bits);
    let unsigned = |value: i128| Type { kind: Kind::Unsigned, bits }.widen(value as u64);
    let product = || a.wrapping_mul(b) >> if flags.high { bits } else { 0 };
    let carry_in = i128::from(flags.carry_in && *carry);
    let mut with_carry = |sum: i128| {
        *carry = if flags.carry_out { sum >> bits != 0 } else { *carry };
        sum
    };
    let (shift, field) = ((raw[1] as u32).min(bits), |raw: u64| (raw as u32 & 0xff).min(bits));
    let value = match what {
        Mul if flags.wide => return Some(product() as u64),
        Mad if flags.wide => return Some((product() as u64).wrapping_add(raw[2])),
        Add => with_carry(unsigned(a) + unsigned(b) + carry_in),
        Sub => with_carry(unsigned(a) - unsigned(b) - carry_in),
        Mul => product(),
        Mad => with_carry(unsigned(product()) + unsigned(raw[2].into()) + carry_in),
        Mul24 if !flags.high => [raw[0], raw[1]].map(|raw| Type { bits: 24, ..source }.widen(raw)).iter().product(),
        Div | Rem if b == 0 => -1,
        Div if source.kind == Kind::Signed => (a as i64).wrapping_div(b as i64).into(),
        Rem if source.kind == Kind::Signed => (a as i64).wrapping_rem(b as i64).into(),
        Div => (a as u64 / b as u64).into(),
        Rem => (a as u64 % b as u64).into(),
        Neg => -a,
        Abs => a.abs(),
        Min => a.min(b),
        Max => a.max(b),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        Shl => a << shift,
        Shr => a >> shift,
        Clz => ((unsigned(a) as u64).leading_zeros() + bits - 64).into(),
        Brev => ((a as u64).reverse_bits() >> (64 - bits)).into(),
        Bfind => ((if a < 0 { !a } else { a }) as u64).checked_ilog2().map_or(0xffff_ffff, i128::from),
        FunnelLeft | FunnelRight => {
            let count = if flags.saturate { (raw[2] as u32).min(32) } else { raw[2] as u32 % 32 };
            (b << 32 | a) >> if what == FunnelLeft { 32 - count } else { count }
        }
        Prmt => {
            let byte = |choice: u64| {
                let byte = ((b << 32 | a) >> (choice % 8 * 8)) as i8;
                i128::from((if choice & 8 != 0 { byte >> 7 } else { byte }) as u8)
            };
            (0..4).map(|index| byte(raw[2] >> (4 * index)) << (8 * index)).sum()
        }
        Popc => unsigned(a).count_ones().into(),
        Bfe if field(raw[2]) == 0 => 0,
        Bfe => Type { bits: field(raw[2]), ..source }.widen((a >> field(raw[1])) as u64),
        Bfi => {
            let mask = ((1 << field(raw[3])) - 1) << field(raw[2]);
            b & !mask | a << field(raw[2]) & mask
        }
        Increment if a >= b => 0,
        Increment => a + 1,
        Decrement if a == 0 || a > b => b,
        Decrement => a - 1,
        Convert => a,
        Compare(outcomes) => return Some(compare(outcomes, Some(a.cmp(&b)))),
        _ => return None,
    };
    Some(result.widen(value as u64) as u64)
}

/// Works in `f64`. For one `f32` operation other than `fma`, rounding twice gives what rounding once would.
#[inline(always)]
fn floating(what: Compute, how: How, sources: [f64; 3]) -> Option<u64> {
    let ([result, source], flags) = (how.types, how.flags);
    let tiny = if source.bits == 32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    let flush = |value: f64| if flags.flush && value.abs() < tiny { 0f64.copysign(value) } else { value };
    let [a, b, c] = sources.map(flush);
    let narrow = |value: f64| result.float(result.float_bits(value));
    let sum = |nearest: f64, x: f64, y: f64| {
        let rough = x + y;
        round(how, nearest, || (rough - nearest) + ((x - (rough - (rough - x))) + (y - (rough - x))))
    };
    let value = match what {
        Add => sum(narrow(a + b), a, b),
        Sub => sum(narrow(a - b), a, -b),
        Mad if source.bits == 32 => sum((a as f32).mul_add(b as f32, c as f32).into(), a * b, c),
        Mad => a.mul_add(b, c),
        Mul => round(how, narrow(a * b), || a.mul_add(b, -narrow(a * b))),
        Div => a / b,
        Neg => -a,
        Abs => a.abs(),
        Min => a.min(b),
        Max => a.max(b),
        Copysign => b.copysign(a),
        Sqrt => a.sqrt(),
        Rsqrt => a.sqrt().recip(),
        Rcp => a.recip(),
        Ex2 => a.exp2(),
        Lg2 => a.log2(),
        Sin => a.sin(),
        Cos => a.cos(),
        Convert if !flags.to_integer => round(how, narrow(a), || a - narrow(a)),
        Convert => [a.round_ties_even(), a.trunc(), a.floor(), a.ceil()][how.rounding as usize],
        Compare(outcomes) => return Some(compare(outcomes, a.partial_cmp(&b))),
        _ => return None,
    };
    Some(match result.kind {
        Kind::Float if flags.saturate => result.float_bits(if value > 0.0 { value.min(1.0) } else { 0.0 }),
        Kind::Float => result.float_bits(flush(value)),
        Kind::Signed => (value as i128).clamp(-1 << (result.bits - 1), (1 << (result.bits - 1)) - 1) as u64,
        Kind::Unsigned => (value as i128).clamp(0, (1 << result.bits) - 1) as u64,
    })
}

/// A result in the instruction's rounding mode, given the `nearest` and by how much the exact one exceeds that.
#[inline(always)]
fn round(how: How, nearest: f64, excess: impl FnOnce() -> f64) -> f64 {
    let upwards = match how.rounding {
        Rounding::Nearest => return nearest,
        Rounding::Zero => nearest < 0.0,
        mode => mode == Rounding::Up,
    };
    let excess = excess();
    match (upwards, how.types[0].bits) {
        (true, 32) if excess > 0.0 => (nearest as f32).next_up().into(),
        (false, 32) if excess < 0.0 => (nearest as f32).next_down().into(),
        (true, _) if excess > 0.0 => nearest.next_up(),
        (false, _) if excess < 0.0 => nearest.next_down(),
        _ => nearest,
    }
}
