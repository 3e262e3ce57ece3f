//! Loads, stores and atomics, and the state spaces.

use super::WARP;
use super::arithmetic::compute;
use super::group::Running;
use super::program::{Compute, DYNAMIC_SHARED, Instruction, Kind, Module, Operation, Space, Type};
use crate::memory::{Memory, Range, number, part, stray};
use crate::{Fault, Result, lanes};

/// Where shared and local memory appear among generic addresses.
pub const fn window(space: Space) -> u64 {
    match space {
        Space::Shared => 0xa000_0000_0000_0000,
        Space::Local => 0xb000_0000_0000_0000,
        Space::Global | Space::Generic | Space::Parameter => 0,
    }
}

/// A block's shared memory.
#[derive(Default)]
pub struct Shared {
    pub variables: Vec<u8>,
    pub dynamic: Vec<u8>,
}

/// The memory that a warp can reach.
pub struct Spaces<'a> {
    pub module: &'a Module,
    pub global: &'a mut Memory,
    pub shared: &'a mut Shared,
    pub local: &'a mut [Vec<u8>; WARP],
}

/// What the last lane has touched, since the next one is likely to touch it too.
pub struct Recent(Range, std::ops::Range<u64>);

impl Recent {
    pub const NOTHING: Self = Self(Range::EMPTY, 0..0);
}

impl Spaces<'_> {
    #[inline(always)]
    pub fn bytes(
        &mut self,
        space: Space,
        address: u64,
        size: usize,
        lane: usize,
        recent: &mut Recent,
    ) -> Result<&mut [u8]> {
        const SHARED: u64 = window(Space::Shared) >> 60;
        const LOCAL: u64 = window(Space::Local) >> 60;
        if address & (size as u64 - 1) != 0 {
            return Err(misaligned(address, size));
        }
        let (space, address) = match (space, address >> 60) {
            (Space::Generic, SHARED) => (Space::Shared, address - window(Space::Shared)),
            (Space::Generic, LOCAL) => (Space::Local, address - window(Space::Local)),
            (Space::Parameter, _) if address >> 20 == 0 => (Space::Local, address),
            _ => (space, address),
        };
        match space {
            Space::Local => part(&mut self.local[lane % WARP], address, size, "local"),
            Space::Shared if address >= DYNAMIC_SHARED => {
                part(&mut self.shared.dynamic, address - DYNAMIC_SHARED, size, "shared")
            }
            Space::Shared => {
                let holds = |range: &std::ops::Range<u64>| range.start <= address && address + size as u64 <= range.end;
                if !holds(&recent.1) {
                    let found = self.module.shared.iter().find(|range| holds(range));
                    recent.1 = found.ok_or_else(|| stray(address, size, "shared"))?.clone();
                }
                part(&mut self.shared.variables, address, size, "shared")
            }
            _ => self.global.bytes(address, size, &mut recent.0),
        }
    }
}

#[cold]
fn misaligned(address: u64, size: usize) -> Fault {
    Fault::new(Fault::MISALIGNED, format!("a misaligned access to {size} bytes at {address:#x}"))
}

impl Running<'_, '_> {
    /// `frame` is where the function's local memory starts.
    pub fn access(&mut self, instruction: &Instruction, mask: u32, base: usize, frame: usize) -> Result {
        match instruction.how.types[0].bits {
            8 => self.access_as::<1>(instruction, mask, base, frame),
            16 => self.access_as::<2>(instruction, mask, base, frame),
            32 => self.access_as::<4>(instruction, mask, base, frame),
            _ => self.access_as::<8>(instruction, mask, base, frame),
        }
    }

    fn access_as<const SIZE: usize>(
        &mut self,
        instruction: &Instruction,
        mask: u32,
        base: usize,
        frame: usize,
    ) -> Result {
        let Instruction { space, access: (mut address, is_in_frame, ref values), .. } = *instruction;
        address.plus = address.plus.wrapping_add(if is_in_frame { frame as u64 } else { 0 });
        let (rows, kind) = (&mut self.rows[base..], Type { bits: 8 * SIZE as u32, ..instruction.how.types[0] });
        let (spaces, mut recent) = (&mut self.spaces, Recent::NOTHING);
        let loaded = |bytes: &[u8]| kind.widen(number(&bytes[..SIZE])) as u64;
        let store = |bytes: &mut [u8], value: u64| bytes[..SIZE].copy_from_slice(&value.to_le_bytes()[..SIZE]);
        macro_rules! for_lanes {
            ($count:expr, |$lane:ident, $bytes:ident| $work:expr) => {
                for $lane in lanes(mask).map(|lane| lane % WARP) {
                    let found = spaces.bytes(space, address.get(rows, $lane), SIZE * $count, $lane, &mut recent);
                    let $bytes = found.inspect_err(|_| self.culprit = Some($lane))?;
                    $work;
                }
            };
        }
        match (instruction.operation, &values[..]) {
            // Such as a kernel's parameter, which is the same for all.
            (Operation::Load, &[target]) if address.keep == 0 && !is_in_frame && mask == !0 => {
                rows[target.row] = [loaded(spaces.bytes(space, address.plus, SIZE, 0, &mut recent)?); WARP];
            }
            (Operation::Load, &[target]) => for_lanes!(1, |lane, bytes| rows[target.row][lane] = loaded(bytes)),
            (Operation::Store, &[value]) => for_lanes!(1, |lane, bytes| store(bytes, value.get(rows, lane))),
            (Operation::Load, _) => for_lanes!(values.len(), |lane, bytes| {
                values
                    .iter()
                    .zip(bytes.chunks_exact(SIZE))
                    .for_each(|(target, bytes)| rows[target.row][lane] = loaded(bytes))
            }),
            (Operation::Atomic(what), [target, given @ ..]) => for_lanes!(1, |lane, bytes| {
                let (old, given) =
                    (loaded(bytes), [given[0], given[given.len() - 1]].map(|source| source.get(rows, lane)));
                let mut how = instruction.how;
                // In global memory, this one flushes subnormal numbers to zero.
                how.flags.flush = (what, kind.kind, SIZE) == (Compute::Add, Kind::Float, 4)
                    && space != Space::Shared
                    && address.get(rows, lane) >> 60 == 0;
                store(bytes, compute(what, how, [old, given[0], given[1], 0], &mut false).ok_or("no such atomic")?);
                rows[target.row][lane] = old;
            }),
            _ => for_lanes!(values.len(), |lane, bytes| {
                values
                    .iter()
                    .zip(bytes.chunks_exact_mut(SIZE))
                    .for_each(|(value, bytes)| store(bytes, value.get(rows, lane)))
            }),
        }
        Ok(())
    }
}
