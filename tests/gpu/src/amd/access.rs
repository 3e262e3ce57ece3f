//! Loads, stores and atomics, in global memory, the team's (LDS) and each lane's own (scratch).

use super::WAVE;
use super::listing::{Action, Parsed};
use super::operand::{Operand, Place, Value, bit_field};
use super::scalar::act;
use super::wave::{PRIVATE_WINDOW, SCRATCH_ADDRESS, SCRATCH_OFFSET, SHARED_WINDOW, Team, Wave};
use crate::memory::{Range, number, part};
use crate::{Fault, Result, lanes};

#[derive(Clone, Copy, PartialEq)]
enum Space {
    Global,
    Flat,
    Shared,
    Scratch,
}

/// The terms of an address.
#[derive(Clone, Copy)]
struct Address {
    space: Space,
    vector: Operand,
    scalar: Operand,
    offset: i64,
    /// For a buffer instruction, which compilers use only for scratch memory.
    resource: Option<Operand>,
}

/// How much is moved, and to or from which part of a register.
#[derive(Clone, Copy)]
struct Width {
    bytes: usize,
    is_signed: bool,
    /// Only 16 bits of the register are used, from this one on.
    half: Option<u32>,
}

pub fn decode(family: &str, name: &str, parsed: &mut Parsed<'_>) -> Option<Action> {
    let (verb, rest) = name.split_once('_')?;
    let offset = parsed.take_number("offset:");
    let operand = |index: usize| parsed.operands.get(index).copied().unwrap_or(Place::Off.into());
    let (space, address_operands) = match family {
        "s" => return scalar_load(operand(0), operand(1), operand(2), offset),
        "ds" if verb == "bpermute" => return gather(operand(0), operand(1), operand(2), offset),
        "ds" => (Space::Shared, 1),
        "flat" => (Space::Flat, 1),
        "global" => (Space::Global, 2),
        "scratch" => (Space::Scratch, 2),
        "buffer" if verb != "atomic" => (Space::Scratch, 3),
        _ => return None,
    };
    let is_load = verb == "load" || verb.starts_with("read");
    let has_result =
        is_load || name.contains("_rtn") || verb == "atomic" && parsed.operands.len() == address_operands + 2;
    // A buffer instruction names its data first, even if it stores.
    let (vector, data) = if has_result || family == "buffer" { (1, 2) } else { (0, 1) };
    let (stored, second) = (operand(if family == "buffer" { 0 } else { data }), operand(data + 1));
    let (target, vector, resource) = (operand(0), operand(vector), (family == "buffer").then(|| operand(2)));
    let scalar = if address_operands > 1 { *parsed.operands.last()? } else { Place::Off.into() };
    let address = Address { space, vector, scalar, offset, resource };
    parsed.take("offen");
    match verb {
        "load" | "read" => transfer(address, width(rest)?, vec![(0, target)], true),
        "store" | "write" => transfer(address, width(rest)?, vec![(0, stored)], false),
        "read2" | "read2st64" | "write2" | "write2st64" => {
            let width = width(rest)?;
            let step = width.bytes as i64 * if verb.ends_with("st64") { 64 } else { 1 };
            let registers = if is_load { [target, target.word(width.bytes / 4)] } else { [stored, second] };
            let offsets = ["offset0:", "offset1:"].map(|name| step * parsed.take_number(name));
            transfer(address, width, offsets.into_iter().zip(registers).collect(), is_load)
        }
        "atomic" => {
            let bytes = if rest.ends_with("_x2") || rest.ends_with("f64") { 8 } else { 4 };
            let compared = if rest.starts_with("cmpswap") {
                Operand { words: bytes / 4, ..stored.word(bytes / 4) }
            } else {
                stored
            };
            atomic(
                address,
                rest.trim_end_matches("_x2"),
                bytes,
                has_result.then_some(target),
                [Operand { words: bytes / 4, ..stored }, compared],
            )
        }
        _ => {
            let (kind, bits) = rest.trim_start_matches("rtn_").split_at_checked(1)?;
            let operation = match (verb, kind) {
                (_, "f") => format!("{verb}_f{bits}"),
                ("min" | "max", "i") => format!("s{verb}"),
                ("min" | "max", _) => format!("u{verb}"),
                _ => verb.replace("wrxchg", "swap").replace("cmpst", "cmpswap"),
            };
            let sources = if verb == "cmpst" { [second, stored] } else { [stored; 2] };
            atomic(address, &operation, bits.parse::<usize>().ok()? / 8, has_result.then_some(target), sources)
        }
    }
}

fn width(name: &str) -> Option<Width> {
    let (name, half) =
        name.split_once("_d16").map_or((name, None), |(name, rest)| (name, Some(if rest == "_hi" { 16 } else { 0 })));
    let bytes = match name {
        "ubyte" | "sbyte" | "byte" => 1,
        "ushort" | "sshort" | "short" => 2,
        "dword" => 4,
        _ => name.strip_prefix("dwordx").map_or_else(
            || Some(name[1..].parse::<usize>().ok()? / 8),
            |count| Some(4 * count.parse::<usize>().ok()?),
        )?,
    };
    Some(Width { bytes, is_signed: matches!(name, "sbyte" | "sshort" | "i8" | "i16"), half })
}

impl Address {
    /// The address in each active lane.
    fn in_lanes(&self, wave: &Wave) -> Result<[u64; WAVE]> {
        let scalar = if self.space == Space::Global {
            wave.uniform::<u64>(&self.scalar)
        } else {
            wave.uniform::<u32>(&self.scalar)
        };
        let base = match self.resource {
            // The lanes' words are interleaved, so a scalar offset counts 64 bytes for each of a lane's.
            Some(resource) => {
                let start = (wave.uniform::<u64>(&resource) & ((1 << 48) - 1))
                    .wrapping_sub(SCRATCH_ADDRESS + u64::from(SCRATCH_OFFSET));
                if start != 0 {
                    return Err(Fault::new(Fault::ILLEGAL_ADDRESS, "a buffer that is not this wave's scratch memory"));
                }
                (scalar as i32 / WAVE as i32) as u64
            }
            None => scalar,
        };
        let (vector, mut addresses) = (wave.reader::<u64>(&self.vector), [0; WAVE]);
        lanes(wave.exec()).for_each(|lane| {
            addresses[lane] = vector.get::<u64>(lane).wrapping_add(base).wrapping_add_signed(self.offset)
        });
        Ok(addresses)
    }
}

impl Team<'_> {
    #[inline(always)]
    fn bytes<'a>(
        &'a mut self,
        scratch: &'a mut [u8],
        space: Space,
        (address, size): (u64, usize),
        lane: usize,
        last: &mut Range,
    ) -> Result<&'a mut [u8]> {
        self.culprit = Some(lane);
        let (low, window) = (u64::from(address as u32), address >> 32 << 32);
        if space == Space::Shared || (space, window) == (Space::Flat, SHARED_WINDOW) {
            part(self.shared, low, size, "shared")
        } else if space == Space::Scratch || (space, window) == (Space::Flat, PRIVATE_WINDOW) {
            let each = scratch.len() / WAVE;
            part(&mut scratch[lane * each..][..each], low, size, "scratch")
        } else {
            self.global.bytes(address, size, last)
        }
    }

    fn finish_access(&mut self, space: Space) -> Result {
        (self.culprit, self.accesses) = (None, self.accesses.saturating_sub((space != Space::Scratch).into()));
        Ok(())
    }
}

/// Each of the `pieces` is a further offset, and the registers that go with it.
fn transfer(address: Address, width: Width, pieces: Vec<(i64, Operand)>, is_load: bool) -> Option<Action> {
    Some(Box::new(move |wave, team| {
        let (addresses, mut last) = (address.in_lanes(wave)?, Range::EMPTY);
        for (offset, registers) in &pieces {
            let first = wave.row(registers).ok_or("the data is not in vector registers")?;
            for lane in lanes(wave.exec()) {
                let place = (addresses[lane].wrapping_add_signed(*offset), width.bytes);
                let (bytes, rows) =
                    (team.bytes(&mut wave.scratch, address.space, place, lane, &mut last)?, &mut wave.rows[first..]);
                for (word, row) in bytes.as_chunks_mut::<4>().0.iter_mut().zip(rows.iter_mut()) {
                    if is_load { row[lane] = u32::from_le_bytes(*word) } else { *word = row[lane].to_le_bytes() }
                }
                if width.bytes < 4 {
                    move_narrow(bytes, &mut rows[0][lane], width, is_load);
                }
            }
        }
        team.finish_access(address.space)
    }))
}

fn move_narrow(bytes: &mut [u8], register: &mut u32, width: Width, is_load: bool) {
    if is_load {
        let value = bit_field(number(bytes).into(), 0, 8 * width.bytes as u32, width.is_signed) as u32;
        *register = width.half.map_or(value, |first| *register & !(0xffff << first) | (value & 0xffff) << first);
    } else {
        bytes.copy_from_slice(&(*register >> width.half.unwrap_or(0)).to_le_bytes()[..width.bytes]);
    }
}

/// `sources` are the value, and for a swap what the old one is compared with.
fn atomic(
    address: Address,
    operation: &str,
    size: usize,
    target: Option<Operand>,
    sources: [Operand; 2],
) -> Option<Action> {
    fn signed(value: u64, size: usize) -> i64 {
        bit_field(value.into(), 0, 8 * size as u32, true) as i64
    }
    let update: fn(u64, u64, u64, usize) -> u64 = match operation {
        "swap" => |_, new, _, _| new,
        "cmpswap" => |old, new, expected, _| if old == expected { new } else { old },
        "add" => |old, new, _, _| old.wrapping_add(new),
        "sub" => |old, new, _, _| old.wrapping_sub(new),
        "umin" => |old, new, _, _| old.min(new),
        "umax" => |old, new, _, _| old.max(new),
        "smin" => |old, new, _, size| signed(old, size).min(signed(new, size)) as u64,
        "smax" => |old, new, _, size| signed(old, size).max(signed(new, size)) as u64,
        "and" => |old, new, _, _| old & new,
        "or" => |old, new, _, _| old | new,
        "xor" => |old, new, _, _| old ^ new,
        "inc" => |old, limit, _, _| if old >= limit { 0 } else { old + 1 },
        "dec" => |old, limit, _, _| if old == 0 || old > limit { limit } else { old - 1 },
        "add_f32" => |old, new, _, _| (f32::from_raw(old) + f32::from_raw(new)).raw(),
        "min_f32" => |old, new, _, _| f32::from_raw(old).min(f32::from_raw(new)).raw(),
        "max_f32" => |old, new, _, _| f32::from_raw(old).max(f32::from_raw(new)).raw(),
        "add_f64" => |old, new, _, _| (f64::from_raw(old) + f64::from_raw(new)).raw(),
        "min_f64" => |old, new, _, _| f64::from_raw(old).min(f64::from_raw(new)).raw(),
        "max_f64" => |old, new, _, _| f64::from_raw(old).max(f64::from_raw(new)).raw(),
        _ => return None,
    };
    Some(Box::new(move |wave, team| {
        let (addresses, mut last) = (address.in_lanes(wave)?, Range::EMPTY);
        for lane in lanes(wave.exec()) {
            let [new, expected] = sources.map(|source| wave.reader::<u64>(&source).get(lane));
            let bytes = team.bytes(&mut wave.scratch, address.space, (addresses[lane], size), lane, &mut last)?;
            if !addresses[lane].is_multiple_of(size as u64) {
                return Err(Fault::new(Fault::MISALIGNED, format!("a misaligned atomic at {:#x}", addresses[lane])));
            }
            let old = number(bytes);
            bytes.copy_from_slice(&update(old, new, expected, size).to_le_bytes()[..size]);
            if let Some(first) = target.and_then(|target| wave.row(&target)) {
                (0..size / 4).for_each(|half| wave.rows[first + half][lane] = (old >> (32 * half)) as u32);
            }
        }
        team.finish_access(address.space)
    }))
}

/// Compilers widen these, so words that lie past the end of an allocation are garbage and no fault.
fn scalar_load(target: Operand, base: Operand, distance: Operand, offset: i64) -> Option<Action> {
    let Place::Scalar(first) = target.place else { return None };
    Some(Box::new(move |wave, team| {
        let distance =
            if let Place::Integer(value) = distance.place { value as u64 } else { wave.uniform::<u32>(&distance) };
        let (start, mut last) =
            (wave.uniform::<u64>(&base).wrapping_add(distance).wrapping_add_signed(offset) & !3, Range::EMPTY);
        team.global.bytes(start, 1, &mut last)?;
        let (size, mut words) =
            ((last.start + last.size - start).min(4 * target.words as u64) as usize, [crate::GARBAGE; 64]);
        words[..size].copy_from_slice(team.global.bytes(start, size, &mut last)?);
        for (register, word) in wave.scalars[first..first + target.words].iter_mut().zip(words.as_chunks().0) {
            *register = u32::from_le_bytes(*word);
        }
        team.finish_access(Space::Global)
    }))
}

/// Each lane reads the value of the lane that it names. An inactive one gives 0.
fn gather(target: Operand, index: Operand, values: Operand, offset: i64) -> Option<Action> {
    act(move |wave| {
        let [target, index, values] =
            [target, index, values].map(|operand| wave.row(&operand).expect("it is a vector register"));
        let (exec, index, values) = (wave.exec(), wave.rows[index], wave.rows[values]);
        for lane in lanes(exec) {
            let other = index[lane].wrapping_add(offset as u32) as usize / 4 % WAVE;
            wave.rows[target][lane] = if exec >> other & 1 != 0 { values[other] } else { 0 };
        }
    })
}
