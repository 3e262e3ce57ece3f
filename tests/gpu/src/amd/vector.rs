//! The instructions that compute in each lane that the execution mask has.

use std::f64::consts::TAU;

use super::WAVE;
use super::listing::{Action, Parsed};
use super::operand::{Operand, Place, Value, bit_field, compare, formulas, found, outcomes_named};
use super::scalar::act;
use super::wave::Wave;
use crate::lanes;

// SAFETY: declared as in math.h.
unsafe extern "C" {
    safe fn ldexp(value: f64, exponent: i32) -> f64;
    safe fn frexp(value: f64, exponent: &mut i32) -> f64;
}

pub fn decode(name: &str, parsed: &mut Parsed<'_>) -> Option<Action> {
    // These have a source that the text leaves out.
    match name {
        "mac_f32" | "fmac_f32" | "fmac_f64" => parsed.operands.push(parsed.operands[0]),
        "mbcnt_lo_u32_b32" | "mbcnt_hi_u32_b32" => parsed.operands.push(Place::LaneNumber.into()),
        _ => {}
    }
    if let Some(name) = name.strip_prefix("cmp_") {
        comparison(name, parsed)
    } else if let Some(name) = name.strip_prefix("pk_") {
        packed(name, parsed)
    } else if name.contains("_f32") || name.contains("_f64") {
        floating(name, parsed)
    } else if parsed.take("clamp").is_some() {
        saturating(name, parsed)
    } else {
        across_lanes(name, &parsed.operands).or_else(|| integer(name, parsed))
    }
}

/// The part of a register that a modifier such as `src0_sel:BYTE_1` names.
fn field(parsed: &mut Parsed<'_>, modifier: &str) -> Option<(u32, u32)> {
    let (unit, number) = parsed.take(modifier)?.split_once('_')?;
    let bits = if unit == "BYTE" { 8 } else { 16 };
    Some((bits * number.parse::<u32>().ok()?, bits))
}

/// A result that is a `bool`, or a second result, goes to a lane mask.
fn each<A: Value, B: Value, C: Value, R: Value>(
    parsed: &mut Parsed<'_>,
    formula: impl Fn(A, B, C) -> R + Send + Sync + 'static,
) -> Option<Action> {
    let [target, flags] = [0, usize::from(R::HAS_FLAG)].map(|index| parsed.operands[index]);
    let source =
        |index: usize| parsed.operands.get(1 + usize::from(R::HAS_FLAG) + index).copied().unwrap_or(Place::Off.into());
    let [mut a, mut b, c] = [0, 1, 2].map(source);
    (a.field, b.field) = (field(parsed, "src0_sel:"), field(parsed, "src1_sel:"));
    let (part, rest) = (field(parsed, "dst_sel:"), parsed.take("dst_unused:UNUSED_"));
    let preserves = (rest != Some("SEXT")).then_some(rest == Some("PRESERVE"))?;
    let factors = [("mul:2", 2.0), ("mul:4", 4.0), ("div:2", 0.5)].into_iter();
    let factor =
        factors.filter(|_| R::IS_FLOAT).find(|(name, _)| parsed.take(name).is_some()).map(|(_, factor)| factor);
    let clamps = R::IS_FLOAT && parsed.take("clamp").is_some();
    act(move |wave| {
        let (exec, mut results, mut mask) = (wave.exec(), [0; WAVE], 0);
        let (a, b, c) = (wave.reader::<A>(&a), wave.reader::<B>(&b), wave.reader::<C>(&c));
        let compute = |lane: usize| {
            let result = formula(a.get(lane), b.get(lane), c.get(lane));
            results[lane] = result.raw();
            mask |= u64::from(if R::BITS == 1 { result.raw() != 0 } else { result.flag() }) << lane;
        };
        for_active(exec, compute);
        if factor.is_some() || clamps {
            for_active(exec, |lane| results[lane] = modify(results[lane], R::BITS, factor.unwrap_or(1.0), clamps));
        }
        if R::BITS > 1 {
            write(wave, &target, &mut results, part.map(|(first, bits)| (first, bits, preserves)));
        }
        if R::BITS == 1 || R::HAS_FLAG {
            wave.set(&flags, mask);
        }
    })
}

#[inline(always)]
fn for_active(exec: u64, work: impl FnMut(usize)) {
    if exec == !0 { (0..WAVE).for_each(work) } else { lanes(exec).for_each(work) }
}

/// Applies the output modifiers to a floating-point result.
fn modify(raw: u64, bits: u32, factor: f64, clamps: bool) -> u64 {
    let value = factor * if bits == 32 { f32::from_raw(raw).into() } else { f64::from_raw(raw) };
    let value = if !clamps {
        value
    } else if value > 0.0 {
        value.min(1.0)
    } else {
        0.0
    };
    if bits == 32 { (value as f32).raw() } else { value.raw() }
}

/// `part` is the first bit and the number of bits that are written, and whether the others are preserved.
fn write(wave: &mut Wave, target: &Operand, results: &mut [u64; WAVE], part: Option<(u32, u32, bool)>) {
    let (exec, first) = (wave.exec(), wave.row(target).expect("the target is a vector register"));
    if let Some((start, bits, preserves)) = part {
        let (within, old) = (((1 << bits) - 1) << start, &wave.rows[first]);
        for_active(exec, |lane| {
            results[lane] = results[lane] << start & within | if preserves { u64::from(old[lane]) & !within } else { 0 }
        });
    }
    for (half, row) in wave.rows[first..first + target.words].iter_mut().enumerate() {
        for_active(exec, |lane| row[lane] = (results[lane] >> (32 * half)) as u32);
    }
}

/// These move data between lanes, or between registers that are chosen as they run.
fn across_lanes(name: &str, operands: &[Operand]) -> Option<Action> {
    let [target, source, which] = [0, 1, 2].map(|index| operands.get(index).copied().unwrap_or(Place::Off.into()));
    let chosen = move |wave: &Wave| wave.uniform::<u32>(&which) as usize % WAVE;
    let read = move |wave: &Wave, lane| wave.reader::<u32>(&source).get::<u32>(lane);
    match (name, target.place, source.place) {
        ("readlane_b32", ..) => act(move |wave| wave.set(&target, read(wave, chosen(wave)).into())),
        ("readfirstlane_b32", ..) => {
            act(move |wave| wave.set(&target, read(wave, wave.exec().trailing_zeros() as usize % WAVE).into()))
        }
        ("writelane_b32", Place::Vector(row), _) => act(move |wave| {
            let lane = chosen(wave);
            wave.rows[row][lane] = read(wave, 0);
        }),
        ("swap_b32", Place::Vector(one), Place::Vector(other)) => act(move |wave| {
            for lane in lanes(wave.exec()) {
                (wave.rows[one][lane], wave.rows[other][lane]) = (wave.rows[other][lane], wave.rows[one][lane]);
            }
        }),
        ("mov", Place::Vector(row), _) => act(move |wave| {
            let source = if wave.row(&source).is_some() { source.word(wave.indexing[1]) } else { source };
            let (reader, mut values) = (wave.reader::<u32>(&source), [0; WAVE]);
            for_active(wave.exec(), |lane| values[lane] = reader.get(lane));
            let (exec, row) = (wave.exec(), &mut wave.rows[row + wave.indexing[0]]);
            for_active(exec, |lane| row[lane] = values[lane]);
        }),
        _ => None,
    }
}

fn low_24<T: Into<i64>>(value: T, is_signed: bool) -> i64 {
    bit_field(value.into().into(), 0, 24, is_signed) as i64
}

fn carried(sum: i64) -> (u32, bool) {
    (sum as u32, sum >> 32 != 0)
}

fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

/// Each byte of `choices` picks a byte of the pair, the sign of one of its halves, or a constant.
fn permute(pair: u64, choices: u32) -> u32 {
    u32::from_le_bytes(choices.to_le_bytes().map(|choice| match choice {
        0..8 => (pair >> (8 * choice)) as u8,
        8..12 => 0u8.wrapping_sub((pair >> (16 * (choice - 8) + 15)) as u8 & 1),
        12 => 0,
        _ => 0xff,
    }))
}

fn integer(name: &str, parsed: &mut Parsed<'_>) -> Option<Action> {
    if name == "mov_b32" && parsed.modifiers.is_empty() {
        return across_lanes("mov", &parsed.operands);
    }
    let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    formulas! { name, each(parsed);
        "mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => |a: u32| a,
        "mov_b64" => |a: u64| a,
        "cndmask_b32" => |a: u32, b: u32, c: bool| if c { b } else { a },
        "add_u32" | "add_i32" => |a: u32, b: u32| a.wrapping_add(b),
        "sub_u32" | "sub_i32" => |a: u32, b: u32| a.wrapping_sub(b),
        "subrev_u32" => |a: u32, b: u32| b.wrapping_sub(a),
        "add_co_u32" => |a: u32, b: u32| a.overflowing_add(b),
        "sub_co_u32" => |a: u32, b: u32| a.overflowing_sub(b),
        "subrev_co_u32" => |a: u32, b: u32| b.overflowing_sub(a),
        "addc_co_u32" => |a: u32, b: u32, c: bool| carried(i64::from(a) + i64::from(b) + i64::from(c)),
        "subb_co_u32" => |a: u32, b: u32, c: bool| carried(i64::from(a) - i64::from(b) - i64::from(c)),
        "subbrev_co_u32" => |a: u32, b: u32, c: bool| carried(i64::from(b) - i64::from(a) - i64::from(c)),
        "add3_u32" => |a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c),
        "xad_u32" => |a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c),
        "sad_u32" => |a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c),
        "lshl_add_u32" => |a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c),
        "lshl_add_u64" => |a: u64, b: u32, c: u64| (a << (b & 7)).wrapping_add(c),
        "add_lshl_u32" => |a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c),
        "mul_lo_u32" => |a: u32, b: u32| a.wrapping_mul(b),
        "mul_hi_u32" => |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32,
        "mul_hi_i32" => |a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32,
        "mul_u32_u24" | "mad_u32_u24" => |a: u32, b: u32, c: u32| (low_24(a, false) * low_24(b, false) + i64::from(c)) as u32,
        "mul_i32_i24" | "mad_i32_i24" => |a: u32, b: u32, c: u32| (low_24(a, true) * low_24(b, true) + i64::from(c)) as u32,
        "mul_hi_u32_u24" => |a: u32, b: u32| ((low_24(a, false) * low_24(b, false)) >> 32) as u32,
        "mul_hi_i32_i24" => |a: u32, b: u32| ((low_24(a, true) * low_24(b, true)) >> 32) as u32,
        "mad_u64_u32" => |a: u32, b: u32, c: u64| (u64::from(a) * u64::from(b)).overflowing_add(c),
        "mad_i64_i32" => |a: i32, b: i32, c: i64| (i64::from(a) * i64::from(b)).overflowing_add(c),
        "min_u32" => |a: u32, b: u32| a.min(b),
        "min_i32" => |a: i32, b: i32| a.min(b),
        "max_u32" => |a: u32, b: u32| a.max(b),
        "max_i32" => |a: i32, b: i32| a.max(b),
        "min3_u32" => |a: u32, b: u32, c: u32| a.min(b).min(c),
        "min3_i32" => |a: i32, b: i32, c: i32| a.min(b).min(c),
        "max3_u32" => |a: u32, b: u32, c: u32| a.max(b).max(c),
        "max3_i32" => |a: i32, b: i32, c: i32| a.max(b).max(c),
        "med3_u32" => |a: u32, b: u32, c: u32| median(a, b, c),
        "med3_i32" => |a: i32, b: i32, c: i32| median(a, b, c),
        "and_b32" => |a: u32, b: u32| a & b,
        "or_b32" | "or3_b32" => |a: u32, b: u32, c: u32| a | b | c,
        "xor_b32" => |a: u32, b: u32| a ^ b,
        "xnor_b32" => |a: u32, b: u32| !(a ^ b),
        "not_b32" => |a: u32| !a,
        "and_or_b32" => |a: u32, b: u32, c: u32| a & b | c,
        "lshl_or_b32" => |a: u32, b: u32, c: u32| a.wrapping_shl(b) | c,
        "lshlrev_b32" => |a: u32, b: u32| b.wrapping_shl(a),
        "lshrrev_b32" => |a: u32, b: u32| b.wrapping_shr(a),
        "ashrrev_i32" => |a: u32, b: i32| b.wrapping_shr(a),
        "lshlrev_b64" => |a: u32, b: u64| b.wrapping_shl(a),
        "lshrrev_b64" => |a: u32, b: u64| b.wrapping_shr(a),
        "ashrrev_i64" => |a: u32, b: i64| b.wrapping_shr(a),
        "alignbit_b32" => |a: u32, b: u32, c: u32| (pair(a, b) >> (c & 31)) as u32,
        "alignbyte_b32" => |a: u32, b: u32, c: u32| (pair(a, b) >> (8 * (c & 3))) as u32,
        "perm_b32" => |a: u32, b: u32, c: u32| permute(pair(a, b), c),
        "bfe_u32" => |a: u32, b: u32, c: u32| bit_field(a.into(), b & 31, c & 31, false) as u32,
        "bfe_i32" => |a: i32, b: u32, c: u32| bit_field(a.into(), b & 31, c & 31, true) as u32,
        "bfi_b32" => |a: u32, b: u32, c: u32| a & b | !a & c,
        "bfm_b32" => |a: u32, b: u32| (1u32.wrapping_shl(a) - 1).wrapping_shl(b),
        "bfrev_b32" => |a: u32| a.reverse_bits(),
        "bcnt_u32_b32" => |a: u32, b: u32| a.count_ones().wrapping_add(b),
        "mbcnt_lo_u32_b32" => |a: u32, b: u32, lane: u32| (u64::from(a) & ((1 << lane) - 1)).count_ones().wrapping_add(b),
        "mbcnt_hi_u32_b32" => |a: u32, b: u32, lane: u32| (pair(a, 0) & ((1 << lane) - 1)).count_ones().wrapping_add(b),
        "ffbh_u32" => |a: u32| found(a.leading_zeros(), 32),
        "ffbh_i32" => |a: i32| found((a ^ a >> 31).leading_zeros(), 32),
        "ffbl_b32" => |a: u32| found(a.trailing_zeros(), 32),
        "add_u16" | "add_i16" => |a: u16, b: u16| a.wrapping_add(b),
        "sub_u16" | "sub_i16" => |a: u16, b: u16| a.wrapping_sub(b),
        "subrev_u16" => |a: u16, b: u16| b.wrapping_sub(a),
        "mul_lo_u16" | "mad_u16" | "mad_legacy_u16" => |a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c),
        "min_u16" => |a: u16, b: u16| a.min(b),
        "min_i16" => |a: i16, b: i16| a.min(b),
        "max_u16" => |a: u16, b: u16| a.max(b),
        "max_i16" => |a: i16, b: i16| a.max(b),
        "min3_u16" => |a: u16, b: u16, c: u16| a.min(b).min(c),
        "min3_i16" => |a: i16, b: i16, c: i16| a.min(b).min(c),
        "max3_u16" => |a: u16, b: u16, c: u16| a.max(b).max(c),
        "max3_i16" => |a: i16, b: i16, c: i16| a.max(b).max(c),
        "med3_u16" => |a: u16, b: u16, c: u16| median(a, b, c),
        "med3_i16" => |a: i16, b: i16, c: i16| median(a, b, c),
        "lshlrev_b16" => |a: u32, b: u16| b.wrapping_shl(a),
        "lshrrev_b16" => |a: u32, b: u16| b.wrapping_shr(a),
        "ashrrev_i16" => |a: u32, b: i16| b.wrapping_shr(a),
    }
}

/// The integer instructions with `clamp`.
fn saturating(name: &str, parsed: &mut Parsed<'_>) -> Option<Action> {
    formulas! { name, each(parsed);
        "add_u32" => |a: u32, b: u32| a.saturating_add(b),
        "sub_u32" => |a: u32, b: u32| a.saturating_sub(b),
        "add_i32" => |a: i32, b: i32| a.saturating_add(b),
        "sub_i32" => |a: i32, b: i32| a.saturating_sub(b),
        "add_u16" => |a: u16, b: u16| a.saturating_add(b),
        "sub_u16" => |a: u16, b: u16| a.saturating_sub(b),
    }
}

fn split(value: f64) -> (f64, i32) {
    let mut exponent = 0;
    (frexp(value, &mut exponent), exponent)
}

/// 53 bits of 2/π, from where the reduction of `angle` needs them, for the step `segment` of it.
fn bits_of_two_over_pi(angle: f64, segment: u32) -> f64 {
    const DIGITS: &str = "a2f9836e4e441529fc2757d1f534ddc0db6295993c439041fe5163abdebbc561b7246e3a424dd2e006492eea09d1921c\
        fe1deb1cb129a73ee88235f52ebb4484e99c7026b45f7e413991d639835339f49c845f8bbdf9283b1ff897ffde05980fef2f118b5a0a6d1f\
        6d367ecf27cb09b74f463f669e5fea2d7527bac7ebe5f17b3d0739f78a5292ea6bfb5fb11f8d5d0856033046fc7b6babf0";
    let exponent = (angle.to_bits() >> 52 & 0x7ff) as usize;
    let first = 53 * (segment as usize & 31) + exponent.saturating_sub(1077);
    let bit = |place: usize| {
        DIGITS.as_bytes().get(place / 4).and_then(|&digit| char::from(digit).to_digit(16)).unwrap_or(0)
            >> (3 - place % 4)
            & 1
    };
    let bits = (first..first + 53).fold(0u64, |bits, place| bits << 1 | u64::from(bit(place)));
    ldexp(bits as f64, if exponent >= 1968 { 128 } else { 0 } - 53 - first as i32)
}

/// A division is five instructions. Here the last gives the exact quotient, whatever the others have made.
fn floating(name: &str, parsed: &mut Parsed<'_>) -> Option<Action> {
    formulas! { name, each(parsed);
        "add_f32" => |a: f32, b: f32| a + b,
        "add_f64" => |a: f64, b: f64| a + b,
        "sub_f32" => |a: f32, b: f32| a - b,
        "subrev_f32" => |a: f32, b: f32| b - a,
        "mul_f32" => |a: f32, b: f32| a * b,
        "mul_f64" => |a: f64, b: f64| a * b,
        "mad_f32" | "mac_f32" | "madak_f32" | "madmk_f32" => |a: f32, b: f32, c: f32| a * b + c,
        "fma_f32" | "fmac_f32" | "fmaak_f32" | "fmamk_f32" | "div_fmas_f32" => |a: f32, b: f32, c: f32| a.mul_add(b, c),
        "fma_f64" | "fmac_f64" | "div_fmas_f64" => |a: f64, b: f64, c: f64| a.mul_add(b, c),
        "div_scale_f32" => |a: f32| (a, false),
        "div_scale_f64" => |a: f64| (a, false),
        "div_fixup_f32" => |_quotient: f32, b: f32, c: f32| c / b,
        "div_fixup_f64" => |_quotient: f64, b: f64, c: f64| c / b,
        "min_f32" => |a: f32, b: f32| a.min(b),
        "min_f64" => |a: f64, b: f64| a.min(b),
        "max_f32" => |a: f32, b: f32| a.max(b),
        "max_f64" => |a: f64, b: f64| a.max(b),
        "min3_f32" => |a: f32, b: f32, c: f32| a.min(b).min(c),
        "max3_f32" => |a: f32, b: f32, c: f32| a.max(b).max(c),
        "med3_f32" => |a: f32, b: f32, c: f32| a.min(b).max(a.max(b).min(c)),
        "rcp_f32" | "rcp_iflag_f32" => |a: f32| a.recip(),
        "rcp_f64" => |a: f64| a.recip(),
        "sqrt_f32" => |a: f32| a.sqrt(),
        "sqrt_f64" => |a: f64| a.sqrt(),
        "rsq_f32" => |a: f32| f64::from(a).sqrt().recip() as f32,
        "rsq_f64" => |a: f64| a.sqrt().recip(),
        "exp_f32" => |a: f32| a.exp2(),
        "log_f32" => |a: f32| a.log2(),
        "sin_f32" => |a: f32| (f64::from(a) * TAU).sin() as f32,
        "cos_f32" => |a: f32| (f64::from(a) * TAU).cos() as f32,
        "trig_preop_f64" => |a: f64, b: u32| bits_of_two_over_pi(a, b),
        "trunc_f32" => |a: f32| a.trunc(),
        "trunc_f64" => |a: f64| a.trunc(),
        "floor_f32" => |a: f32| a.floor(),
        "floor_f64" => |a: f64| a.floor(),
        "ceil_f32" => |a: f32| a.ceil(),
        "ceil_f64" => |a: f64| a.ceil(),
        "rndne_f32" => |a: f32| a.round_ties_even(),
        "rndne_f64" => |a: f64| a.round_ties_even(),
        "fract_f32" => |a: f32| (a - a.floor()).clamp(0.0, 1f32.next_down()),
        "fract_f64" => |a: f64| (a - a.floor()).clamp(0.0, 1f64.next_down()),
        "ldexp_f32" => |a: f32, b: i32| ldexp(a.into(), b) as f32,
        "ldexp_f64" => |a: f64, b: i32| ldexp(a, b),
        "frexp_mant_f32" => |a: f32| split(a.into()).0 as f32,
        "frexp_mant_f64" => |a: f64| split(a).0,
        "frexp_exp_i32_f32" => |a: f32| split(a.into()).1,
        "frexp_exp_i32_f64" => |a: f64| split(a).1,
        "cvt_f32_f64" => |a: f64| a as f32,
        "cvt_f64_f32" => |a: f32| f64::from(a),
        "cvt_f32_i32" => |a: i32| a as f32,
        "cvt_f32_u32" => |a: u32| a as f32,
        "cvt_f64_i32" => |a: i32| f64::from(a),
        "cvt_f64_u32" => |a: u32| f64::from(a),
        "cvt_i32_f32" => |a: f32| a as i32,
        "cvt_u32_f32" => |a: f32| a as u32,
        "cvt_i32_f64" => |a: f64| a as i32,
        "cvt_u32_f64" => |a: f64| a as u32,
        "cvt_f32_ubyte0" => |a: u32| f32::from(a as u8),
        "cvt_f32_ubyte1" => |a: u32| f32::from((a >> 8) as u8),
        "cvt_f32_ubyte2" => |a: u32| f32::from((a >> 16) as u8),
        "cvt_f32_ubyte3" => |a: u32| f32::from((a >> 24) as u8),
    }
}

/// The bit that stands for a number's class: two kinds of NaN, then from negative to positive infinity.
fn class(category: std::num::FpCategory, is_negative: bool, is_quiet: bool) -> u32 {
    use std::num::FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};
    let rank = [Zero, Subnormal, Normal, Infinite].iter().position(|known| *known == category).unwrap_or(0) as u32;
    1 << if category == Nan {
        is_quiet.into()
    } else if is_negative {
        5 - rank
    } else {
        6 + rank
    }
}

fn comparison(name: &str, parsed: &mut Parsed<'_>) -> Option<Action> {
    let (condition, kind) = name.split_once('_')?;
    let Some(outcomes) = outcomes_named(condition) else {
        return formulas! { name, each(parsed);
            "class_f32" => |a: f32, b: u32| b & class(a.classify(), a.is_sign_negative(), a.to_bits() >> 22 & 1 != 0) != 0,
            "class_f64" => |a: f64, b: u32| b & class(a.classify(), a.is_sign_negative(), a.to_bits() >> 51 & 1 != 0) != 0,
        };
    };
    formulas! { kind, each(parsed);
        "u16" => |a: u16, b: u16| compare(outcomes, a, b),
        "i16" => |a: i16, b: i16| compare(outcomes, a, b),
        "u32" => |a: u32, b: u32| compare(outcomes, a, b),
        "i32" => |a: i32, b: i32| compare(outcomes, a, b),
        "u64" => |a: u64, b: u64| compare(outcomes, a, b),
        "i64" => |a: i64, b: i64| compare(outcomes, a, b),
        "f32" => |a: f32, b: f32| compare(outcomes, a, b),
        "f64" => |a: f64, b: f64| compare(outcomes, a, b),
    }
}

/// These compute two halves at once. Modifiers say which half of each source goes into each half of the result.
fn packed(name: &str, parsed: &mut Parsed<'_>) -> Option<Action> {
    fn both<A: Value, B: Value, C: Value>(
        parsed: &mut Parsed<'_>,
        formula: impl Fn(A, B, C) -> A + Send + Sync + 'static,
    ) -> Option<Action> {
        let mut list = |name, usual| {
            let text = parsed.take(name);
            [0, 1, 2].map(|index| {
                text.and_then(|text| text.as_bytes().get(1 + 2 * index)).map_or(usual, |&digit| digit == b'1')
            })
        };
        let (is_high, is_negated) =
            ([list("op_sel:", false), list("op_sel_hi:", true)], [list("neg_lo:", false), list("neg_hi:", false)]);
        let source = |half: usize, index: usize| {
            // A move takes its upper half from its second source.
            let (half, index) = if parsed.name == "v_pk_mov_b32" { (0, half) } else { (half, index) };
            let (whole, is_high) =
                (parsed.operands.get(1 + index).copied().unwrap_or(Place::Off.into()), is_high[half][index]);
            let part = if A::BITS == 32 {
                whole.word(is_high.into())
            } else {
                Operand { field: Some((16 * u32::from(is_high), 16)), ..whole }
            };
            Operand { is_negated: is_negated[half][index], ..part }
        };
        let (target, sources) = (parsed.operands[0], [0, 1].map(|half| [0, 1, 2].map(|index| source(half, index))));
        act(move |wave| {
            let mut results = [0; WAVE];
            for (half, [a, b, c]) in (0..).zip(&sources) {
                let (a, b, c) = (wave.reader::<A>(a), wave.reader::<B>(b), wave.reader::<C>(c));
                for_active(wave.exec(), |lane| {
                    results[lane] |= formula(a.get(lane), b.get(lane), c.get(lane)).raw() << (half * A::BITS)
                });
            }
            write(wave, &target, &mut results, None);
        })
    }
    formulas! { name, both(parsed);
        "mov_b32" => |a: u32| a,
        "add_f32" => |a: f32, b: f32| a + b,
        "mul_f32" => |a: f32, b: f32| a * b,
        "fma_f32" => |a: f32, b: f32, c: f32| a.mul_add(b, c),
        "add_u16" | "add_i16" => |a: u16, b: u16| a.wrapping_add(b),
        "sub_u16" | "sub_i16" => |a: u16, b: u16| a.wrapping_sub(b),
        "mul_lo_u16" | "mad_u16" => |a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c),
        "min_u16" => |a: u16, b: u16| a.min(b),
        "min_i16" => |a: i16, b: i16| a.min(b),
        "max_u16" => |a: u16, b: u16| a.max(b),
        "max_i16" => |a: i16, b: i16| a.max(b),
        "lshlrev_b16" => |a: u16, b: u16| b.wrapping_shl(a.into()),
        "lshrrev_b16" => |a: u16, b: u16| b.wrapping_shr(a.into()),
        "ashrrev_i16" => |a: i16, b: i16| b.wrapping_shr(a as u32),
    }
}
