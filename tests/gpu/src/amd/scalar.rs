//! The instructions that a wave runs once for all its lanes: scalar arithmetic and control flow.

use super::listing::{Action, Parsed};
use super::operand::{Operand, Place, Value, bit_field, compare, formulas, found, outcomes_named};
use super::wave::{EXEC, PRIVATE_WINDOW, SHARED_WINDOW, State, VCC, Wave};
use crate::Fault;

/// Those that have a 16-bit constant, and the instructions that do the same with any operand.
const WITH_CONSTANT: [(&str, &str); 3] = [("movk_i32", "mov_b32"), ("addk_i32", "add_i32"), ("mulk_i32", "mul_i32")];

pub fn decode(name: &str, parsed: &mut Parsed<'_>) -> Option<Action> {
    let operands = &mut parsed.operands;
    let general = WITH_CONSTANT.iter().find(|pair| pair.0 == name).map(|pair| pair.1);
    if (general.is_some() || name.starts_with("cmpk_"))
        && let Place::Literal(bits) = operands[1].place
    {
        operands[1].place = Place::Integer(if name.ends_with("u32") { bits.into() } else { (bits as i16).into() });
    }
    if matches!(name, "addk_i32" | "mulk_i32" | "bitset0_b32" | "bitset1_b32") {
        operands.insert(0, operands[0]);
    }
    let name = general.unwrap_or(name);
    if let Some((condition, kind)) =
        ["cmp_", "cmpk_"].iter().find_map(|start| name.strip_prefix(start)?.split_once('_'))
    {
        let outcomes = outcomes_named(condition)?;
        return formulas! { kind, once(operands);
            "i32" => |a: i32, b: i32| compare(outcomes, a, b),
            "u32" => |a: u32, b: u32| compare(outcomes, a, b),
            "u64" => |a: u64, b: u64| compare(outcomes, a, b),
        };
    }
    arithmetic(name, operands).or_else(|| logic(name, operands)).or_else(|| control(name, parsed))
}

/// A source that the text leaves out is the condition code. So is a result that is a `bool`, or a second result.
fn once<A: Value, B: Value, C: Value, R: Value>(
    operands: &[Operand],
    formula: impl Fn(A, B, C) -> R + Send + Sync + 'static,
) -> Option<Action> {
    let (target, sources) = (*operands.first()?, &operands[usize::from(R::BITS > 1)..]);
    let [a, b, c] = [0, 1, 2].map(|index| sources.get(index).copied().unwrap_or(Place::ConditionCode.into()));
    act(move |wave| {
        let result = formula(
            A::from_raw(wave.uniform::<A>(&a)),
            B::from_raw(wave.uniform::<B>(&b)),
            C::from_raw(wave.uniform::<C>(&c)),
        );
        if R::BITS == 1 {
            wave.condition = result.raw() != 0
        } else {
            wave.set(&target, result.raw())
        }
        if R::HAS_FLAG {
            wave.condition = result.flag();
        }
    })
}

pub fn act(work: impl Fn(&mut Wave) + Send + Sync + 'static) -> Option<Action> {
    Some(Box::new(move |wave, _| {
        work(wave);
        Ok(())
    }))
}

/// A result that sets the condition code unless it is 0.
fn tested<T: Value>(value: T) -> (T, bool) {
    (value, value.raw() != 0)
}

fn carried(sum: i64) -> (u32, bool) {
    (sum as u32, sum >> 32 != 0)
}

fn arithmetic(name: &str, operands: &[Operand]) -> Option<Action> {
    formulas! { name, once(operands);
        "mov_b32" => |a: u32| a,
        "mov_b64" => |a: u64| a,
        "cselect_b32" => |a: u32, b: u32, c: bool| if c { a } else { b },
        "cselect_b64" => |a: u64, b: u64, c: bool| if c { a } else { b },
        "add_u32" => |a: u32, b: u32| a.overflowing_add(b),
        "sub_u32" => |a: u32, b: u32| a.overflowing_sub(b),
        "add_i32" => |a: i32, b: i32| a.overflowing_add(b),
        "sub_i32" => |a: i32, b: i32| a.overflowing_sub(b),
        "addc_u32" => |a: u32, b: u32, c: bool| carried(i64::from(a) + i64::from(b) + i64::from(c)),
        "subb_u32" => |a: u32, b: u32, c: bool| carried(i64::from(a) - i64::from(b) - i64::from(c)),
        "lshl1_add_u32" => |a: u32, b: u32| carried((i64::from(a) << 1) + i64::from(b)),
        "lshl2_add_u32" => |a: u32, b: u32| carried((i64::from(a) << 2) + i64::from(b)),
        "lshl3_add_u32" => |a: u32, b: u32| carried((i64::from(a) << 3) + i64::from(b)),
        "lshl4_add_u32" => |a: u32, b: u32| carried((i64::from(a) << 4) + i64::from(b)),
        "mul_i32" => |a: u32, b: u32| a.wrapping_mul(b),
        "mul_hi_u32" => |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32,
        "mul_hi_i32" => |a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32,
        "min_i32" => |a: i32, b: i32| (a.min(b), a < b),
        "min_u32" => |a: u32, b: u32| (a.min(b), a < b),
        "max_i32" => |a: i32, b: i32| (a.max(b), a > b),
        "max_u32" => |a: u32, b: u32| (a.max(b), a > b),
        "abs_i32" => |a: i32| tested(a.wrapping_abs()),
        "sext_i32_i8" => |a: u32| i32::from(a as i8),
        "sext_i32_i16" => |a: u32| i32::from(a as i16),
        "lshl_b32" => |a: u32, b: u32| tested(a.wrapping_shl(b)),
        "lshl_b64" => |a: u64, b: u32| tested(a.wrapping_shl(b)),
        "lshr_b32" => |a: u32, b: u32| tested(a.wrapping_shr(b)),
        "lshr_b64" => |a: u64, b: u32| tested(a.wrapping_shr(b)),
        "ashr_i32" => |a: i32, b: u32| tested(a.wrapping_shr(b)),
        "ashr_i64" => |a: i64, b: u32| tested(a.wrapping_shr(b)),
        "not_b32" => |a: u32| tested(!a),
        "not_b64" => |a: u64| tested(!a),
        "bfe_u32" => |a: u32, b: u32| tested(bit_field(a.into(), b & 31, b >> 16 & 127, false) as u32),
        "bfe_i32" => |a: i32, b: u32| tested(bit_field(a.into(), b & 31, b >> 16 & 127, true) as u32),
        "bfe_u64" => |a: u64, b: u32| tested(bit_field(a.into(), b & 63, b >> 16 & 127, false)),
        "bfe_i64" => |a: i64, b: u32| tested(bit_field(a.into(), b & 63, b >> 16 & 127, true)),
        "bfm_b32" => |a: u32, b: u32| (1u32.wrapping_shl(a) - 1).wrapping_shl(b),
        "bfm_b64" => |a: u32, b: u32| (1u64.wrapping_shl(a) - 1).wrapping_shl(b),
        "brev_b32" => |a: u32| a.reverse_bits(),
        "brev_b64" => |a: u64| a.reverse_bits(),
        "bcnt1_i32_b32" => |a: u32| tested(a.count_ones()),
        "bcnt1_i32_b64" => |a: u64| tested(a.count_ones()),
        "ff1_i32_b32" => |a: u32| found(a.trailing_zeros(), 32),
        "ff1_i32_b64" => |a: u64| found(a.trailing_zeros(), 64),
        "flbit_i32_b32" => |a: u32| found(a.leading_zeros(), 32),
        "flbit_i32_b64" => |a: u64| found(a.leading_zeros(), 64),
        "flbit_i32" => |a: i32| found((a ^ a >> 31).leading_zeros(), 32),
        "bitset0_b32" => |a: u32, b: u32| a & !1u32.wrapping_shl(b),
        "bitset1_b32" => |a: u32, b: u32| a | 1u32.wrapping_shl(b),
        "bitcmp0_b32" => |a: u32, b: u32| a.wrapping_shr(b) & 1 == 0,
        "bitcmp1_b32" => |a: u32, b: u32| a.wrapping_shr(b) & 1 == 1,
        "bitcmp0_b64" => |a: u64, b: u32| a.wrapping_shr(b) & 1 == 0,
        "bitcmp1_b64" => |a: u64, b: u32| a.wrapping_shr(b) & 1 == 1,
        "pack_ll_b32_b16" => |a: u32, b: u32| a & 0xffff | b << 16,
        "pack_lh_b32_b16" => |a: u32, b: u32| a & 0xffff | b & !0xffff,
        "pack_hh_b32_b16" => |a: u32, b: u32| a >> 16 | b & !0xffff,
    }
}

/// The bitwise instructions, and those that apply one to the execution mask.
fn logic(name: &str, operands: &[Operand]) -> Option<Action> {
    let (operation, form) = name.split_once('_')?;
    let apply: fn(u64, u64) -> u64 = match operation {
        "and" => |a, b| a & b,
        "or" => |a, b| a | b,
        "xor" => |a, b| a ^ b,
        "andn2" => |a, b| a & !b,
        "orn2" => |a, b| a | !b,
        "nand" => |a, b| !(a & b),
        "nor" => |a, b| !(a | b),
        "xnor" => |a, b| !(a ^ b),
        _ => return None,
    };
    if let ("saveexec_b64", &[saved, source]) = (form, operands) {
        return act(move |wave| {
            let (old, new) = (wave.exec(), apply(wave.uniform::<u64>(&source), wave.exec()));
            wave.set(&saved, old);
            wave.set_pair(EXEC, new);
            wave.condition = new != 0;
        });
    }
    formulas! { form, once(operands);
        "b32" => |a: u32, b: u32| tested(apply(a.into(), b.into()) as u32),
        "b64" => |a: u64, b: u64| tested(apply(a, b)),
    }
}

fn control(name: &str, parsed: &mut Parsed<'_>) -> Option<Action> {
    let [first, second] = [0, 1].map(|index| parsed.operands.get(index).copied().unwrap_or(Place::Off.into()));
    let branch = |is_taken: fn(&Wave) -> bool| {
        act(move |wave| {
            let distance = if is_taken(wave) { 4 * i64::from(wave.uniform::<u32>(&first) as i16) } else { 0 };
            wave.next = wave.next.wrapping_add_signed(distance);
        })
    };
    match name {
        "branch" => branch(|_| true),
        "cbranch_scc0" => branch(|wave| !wave.condition),
        "cbranch_scc1" => branch(|wave| wave.condition),
        "cbranch_vccz" => branch(|wave| wave.pair(VCC) == 0),
        "cbranch_vccnz" => branch(|wave| wave.pair(VCC) != 0),
        "cbranch_execz" => branch(|wave| wave.exec() == 0),
        "cbranch_execnz" => branch(|wave| wave.exec() != 0),
        "getpc_b64" => act(move |wave| wave.set(&first, wave.next)),
        "setpc_b64" => act(move |wave| wave.next = wave.uniform::<u64>(&first)),
        "swappc_b64" => act(move |wave| {
            let target = wave.uniform::<u64>(&second);
            wave.set(&first, wave.next);
            wave.next = target;
        }),
        "barrier" => act(|wave| wave.state = State::AtBarrier),
        "endpgm" => act(|wave| wave.state = State::Ended),
        "trap" => Some(Box::new(|_, _| Err(Fault::new(Fault::TRAP, "a trap")))),
        "sleep" => Some(Box::new(|_, team| {
            team.accesses = 0;
            Ok(())
        })),
        "memtime" | "memrealtime" => Some(Box::new(move |wave, team| {
            wave.set(&first, team.instructions);
            Ok(())
        })),
        "set_gpr_idx_on" => {
            let modes = parsed.take("gpr_idx(")?;
            let is_indexed = ["DST", "SRC0"].map(|mode| usize::from(modes.contains(mode)));
            act(move |wave| {
                wave.indexing = is_indexed.map(|is_it| is_it * (wave.uniform::<u32>(&first) as usize & 0xff))
            })
        }
        "set_gpr_idx_off" => act(|wave| wave.indexing = [0; 2]),
        // Before LLVM 16, this is how code finds the windows.
        "getreg_b32" if parsed.take("hwreg(HW_REG_SH_MEM_BASES").is_some() && parsed.take("16)").is_some() => {
            let window = if second.place == Place::Integer(16) { SHARED_WINDOW } else { PRIVATE_WINDOW };
            act(move |wave| wave.set(&first, window >> 48))
        }
        _ => None,
    }
}
