//! A wave's registers, and the memory that it can reach.

use super::WAVE;
use super::operand::{Operand, Place, Value};
use crate::memory::Memory;

pub const VCC: usize = 106;
pub const M0: usize = 124;
pub const EXEC: usize = 126;
/// Where the team's and the lane's own memory appear among flat addresses.
pub const SHARED_WINDOW: u64 = 1 << 48;
pub const PRIVATE_WINDOW: u64 = 2 << 48;
/// Where buffer instructions find a wave's scratch memory: the resource's address, and the wave's offset from that.
pub const SCRATCH_ADDRESS: u64 = 0x7000_0000;
pub const SCRATCH_OFFSET: u32 = 0x10_0000;

/// One register of every lane.
pub type Row = [u32; WAVE];

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    AtBarrier,
    Ended,
}

pub struct Wave {
    pub state: State,
    /// The address of the next instruction.
    pub next: u64,
    pub scalars: [u32; 128],
    pub condition: bool,
    pub rows: Vec<Row>,
    pub first_accumulator: usize,
    /// While `s_set_gpr_idx_on` holds: what is added to the number of a move's target, and to that of its source.
    pub indexing: [usize; 2],
    /// Each lane's private memory in turn.
    pub scratch: Vec<u8>,
}

/// What the waves of a team share while one of them has its turn.
pub struct Team<'a> {
    pub global: &'a mut Memory,
    pub shared: &'a mut [u8],
    /// How many more accesses that other waves could see it may make.
    pub accesses: u32,
    pub instructions: u64,
    /// The lane that a fault is in, if it is in one alone.
    pub culprit: Option<usize>,
}

const ZEROS: Row = [0; WAVE];
const LANE_NUMBERS: Row = {
    let (mut row, mut lane) = (ZEROS, 0);
    while lane < WAVE {
        (row[lane], lane) = (lane as u32, lane + 1);
    }
    row
};

/// An operand, made ready to be read for any lane.
pub struct Reader<'a> {
    halves: [&'a Row; 2],
    constant: u64,
    field: Option<(u32, u32, bool)>,
    kept: u64,
    flipped: u64,
}

impl Reader<'_> {
    #[inline(always)]
    pub fn get<T: Value>(&self, lane: usize) -> T {
        let high = if T::BITS == 64 { u64::from(self.halves[1][lane % WAVE]) << 32 } else { 0 };
        let raw = u64::from(self.halves[0][lane % WAVE]) | high | self.constant;
        let raw = match self.field {
            _ if T::BITS == 1 => return T::from_raw(raw >> lane),
            Some((first, bits, true)) => ((raw << (64 - first - bits)) as i64 >> (64 - bits)) as u64,
            Some((first, bits, false)) => raw << (64 - first - bits) >> (64 - bits),
            None => raw,
        };
        T::from_raw(raw & self.kept ^ self.flipped)
    }
}

impl Wave {
    #[inline]
    pub fn pair(&self, first: usize) -> u64 {
        u64::from(self.scalars[first]) | u64::from(self.scalars[(first + 1) % 128]) << 32
    }

    #[inline]
    pub fn set_pair(&mut self, first: usize, value: u64) {
        (self.scalars[first], self.scalars[first + 1]) = (value as u32, (value >> 32) as u32);
    }

    #[inline]
    pub fn exec(&self) -> u64 {
        self.pair(EXEC)
    }

    /// The index in `rows` of an operand that is a vector register.
    #[inline]
    pub fn row(&self, operand: &Operand) -> Option<usize> {
        match operand.place {
            Place::Vector(first) => Some(first),
            Place::Accumulator(first) => Some(self.first_accumulator + first),
            _ => None,
        }
    }

    /// The bits of an operand that is the same for all lanes.
    #[inline(always)]
    pub fn uniform<T: Value>(&self, operand: &Operand) -> u64 {
        match operand.place {
            Place::Scalar(first) if T::BITS == 64 || T::BITS == 1 => self.pair(first),
            Place::Scalar(first) => self.scalars[first].into(),
            Place::Integer(value) => value as u64,
            Place::Float(value) if T::BITS == 64 => value.to_bits(),
            Place::Float(value) => (value as f32).to_bits().into(),
            Place::Literal(bits) if T::BITS == 64 && T::IS_FLOAT => u64::from(bits) << 32,
            Place::Literal(bits) if T::IS_SIGNED => bits as i32 as u64,
            Place::Literal(bits) => bits.into(),
            Place::ConditionCode => self.condition.into(),
            _ => 0,
        }
    }

    #[inline(always)]
    pub fn reader<T: Value>(&self, operand: &Operand) -> Reader<'_> {
        let halves = match self.row(operand) {
            Some(first) => {
                [&self.rows[first], if T::BITS == 64 && operand.words > 1 { &self.rows[first + 1] } else { &ZEROS }]
            }
            None if operand.place == Place::LaneNumber => [&LANE_NUMBERS, &ZEROS],
            None => [&ZEROS; 2],
        };
        let sign = 1 << T::BITS.saturating_sub(1);
        Reader {
            halves,
            constant: self.uniform::<T>(operand),
            field: operand.field.map(|(first, bits)| (first, bits, operand.extends_sign)),
            kept: if operand.is_absolute { !sign } else { !0 },
            flipped: if operand.is_negated { sign } else { 0 },
        }
    }

    /// Sets one or two scalar registers.
    #[inline]
    pub fn set(&mut self, operand: &Operand, value: u64) {
        match operand.place {
            Place::Scalar(first) if operand.words > 1 => self.set_pair(first, value),
            Place::Scalar(first) => self.scalars[first] = value as u32,
            _ => panic!("{operand:?} is no scalar register"),
        }
    }
}
